"""Fitting classes: the labels alone; or with inputs the encoder, then the kernel, then EP or SVI."""

from dataclasses import replace

import pyro
import torch
from torch import Tensor

from bayesgait.classes._annotator_fits import AnnotatorFit, start_annotators
from bayesgait.classes._chains import run_chains
from bayesgait.classes._classifier import Classifier, DenseClassifier
from bayesgait.classes._consensus import Consensus, average
from bayesgait.classes._data import ClassData
from bayesgait.classes._encoder import train_class_encoder
from bayesgait.classes._kernel import ClassKernel
from bayesgait.classes._mean_field import approximate
from bayesgait.classes._posterior import ClassPosterior
from bayesgait.classes._request import choose_engine, read_model, read_votes
from bayesgait.classes._result import ClassFit
from bayesgait.classes._svi import SVI, fit_sparse
from bayesgait.classes._votes import Votes
from bayesgait.classes.ep._gem import fit_gem
from bayesgait.classes.ep._kernel import learn_kernel
from bayesgait.classes.ep._run import Sites
from bayesgait.core._ids import Ids, absent, positions
from bayesgait.core._runtime import Convergence, all_threads
from bayesgait.inputs._input_map import InputMap, prefixed
from bayesgait.inputs.silhouettes._read import Silhouettes
from bayesgait.runs._job import Job

_ROWS = 8192
_MANY_ITEMS = 500
"""From here on, the GP's matrix products gain from several threads."""


# Pyro's autoguides register their parameters in its store. This one is the fit's own.
@pyro.get_param_store().scope()
def fit_classes(job: Job) -> ClassFit:
    labels, items, votes = read_votes(job)
    job = read_model(replace(job, labels=labels), votes)
    engine, settings = choose_engine(job, votes), job.settings
    if job.inputs is None:
        return _result(job, engine, votes, items, *_labels_alone(job, engine, votes))
    annotators, stages = start_annotators(votes, settings, job.runtime), []
    training = job.inputs if job.inputs.items == items else job.inputs.select(items)
    if isinstance(training, Silhouettes) and settings.encoder.train:
        stages.append(train_class_encoder(job, training, votes, annotators.log_weights))
    inputs, blocks = InputMap.learn(
        training, encoder=job.encoder, settings=settings.encoder, runtime=job.runtime
    )
    with all_threads(votes.items >= _MANY_ITEMS):
        kernel = learn_kernel(blocks, votes, annotators.log_weights, settings.classes, job.runtime.progress)
        points = kernel.points(blocks).to(job.runtime.device)
        del blocks, training
        if engine == "ep":
            consensus, reports, classifier = _run_ep(job, items, annotators, kernel, points)
        else:
            consensus, reports, classifier = fit_sparse(job, annotators, kernel, points)
    others = absent(job.inputs.items, items)
    unlabelled, sketches = [consensus.apparent[:0].cpu()], [classifier.learn_sketch(points)]
    for begin in range(0, len(others), _ROWS):
        blocks = inputs.apply(job.inputs.select(others[begin : begin + _ROWS]), job.runtime)[0]
        unlabelled.append(classifier.predict(blocks))
        sketches.append(classifier.sketch(blocks))
    placed = {"unlabelled": torch.cat(unlabelled), "sketch": torch.cat(sketches)}
    return _result(
        job, engine, votes, (*items, *others), consensus, stages + reports, inputs, classifier, **placed
    )


def _labels_alone(job: Job, engine: str, votes: Votes) -> tuple[Consensus, list[Convergence]]:
    guide, start = approximate(votes, job.settings.classes, job.runtime)
    if engine == "svi":
        first = average(votes, job.settings.classes, guide.draws(guide.draw_count(job.settings)))
        return SVI(job, ClassData(votes), first).jointly()
    consensus, report = run_chains(guide, job.settings, job.runtime)
    return consensus, [start, report]


def _run_ep(
    job: Job, items: Ids, annotators: AnnotatorFit, kernel: ClassKernel, points: Tensor
) -> tuple[Consensus, list[Convergence], Classifier]:
    start = _earlier_sites(job, items, kernel, annotators.log_weights)
    found = fit_gem(kernel.matrix(points), annotators, start=start, progress=job.runtime.progress)
    details = {
        "skipped_updates": int(found.skipped),
        "clipped_precisions": int(found.clipped),
        "changes": found.changes,
        "outlier_prior": found.beta_prior.tolist(),
    }
    stage = Convergence("EP", found.converged, len(found.changes), "log evidence", found.evidence, details)
    own = {
        "points": points[found.items],
        "posterior": found.beta,
        "probabilities": found.moments.probabilities,
    }
    classifier = DenseClassifier(kernel, float(found.rate), found.sites._asdict() | own)
    classifier.gaussian = found.gaussian.cpu()
    outlier = found.moments.outlier[found.items.argsort()]
    return replace(annotators.consensus(found.expected), outlier=outlier), [stage], classifier


def _earlier_sites(job: Job, items: Ids, kernel: ClassKernel, log_weights: Tensor) -> Sites | None:
    """EP's sites in ``job.start``, at the items' new positions. Those of no use now are at -1.

    Only these are handed on, and only where the (I, C) ``log_weights`` still bear them out. Otherwise an
    earlier classifier could take the new labels for outliers, and end worse than a new one.
    """
    earlier = job.start.posterior if isinstance(job.start, ClassFit) else None
    if earlier is None or list(map(str, earlier.labels.scale)) != list(map(str, job.labels.scale)):
        return None
    dense = earlier.classifier
    if not isinstance(dense, DenseClassifier) or dense.kernel.lengths.keys() != kernel.lengths.keys():
        return None
    at = torch.from_numpy(positions(items, earlier.items))[dense.tensors["items"]]
    borne_out = log_weights.cpu()[at].argmax(1) == dense.tensors["probabilities"].argmax(1)
    sites = dense.tensors | {"items": torch.where(borne_out, at, -1)}
    return Sites(*(sites[name].to(log_weights.device) for name in Sites._fields))


def _result(
    job: Job,
    engine: str,
    votes: Votes,
    items: Ids,
    consensus: Consensus,
    stages: list[Convergence],
    inputs: InputMap | None = None,
    classifier: Classifier | None = None,
    **placed: Tensor,
) -> ClassFit:
    """``placed`` holds the classifier's classes for the ``unlabelled`` items, and its ``sketch`` of all."""
    tensors = {
        "expected": consensus.expected,
        "probabilities": consensus.apparent,
        "true": consensus.true,
        "outlier": 0 * consensus.true[:, 0] if consensus.outlier is None else consensus.outlier,
        "unlabelled": consensus.apparent[:0],
        **placed,
        **({} if votes.gold is None else {"gold": votes.gold}),
        **prefixed(consensus.crowd().tensors, "crowd."),
        **prefixed(consensus.draws, "draws."),
        **prefixed(classifier.tensors if classifier else {}, "classifier."),
        **prefixed({} if job.model is None else job.model.state_dict(), "model."),
    }
    facts = {
        "other_items": list(items[len(job.labels.items) :]),
        "classifier": classifier and classifier.facts(),
        "conditioned": list(job.conditioned),
    }
    posterior = ClassPosterior(job.record(engine, stages, inputs), tensors, facts, job.model)
    # This one has EP's covariances at hand, where a restored one computes them when first asked.
    posterior.classifier = classifier
    return ClassFit(posterior)
