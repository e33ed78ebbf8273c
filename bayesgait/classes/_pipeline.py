"""Fitting classes: the labels alone; or with inputs the encoder, then the kernel, then EP or SVI."""

from dataclasses import dataclass, replace

import pyro
import torch
from torch import Tensor, nn

from bayesgait.classes._annotator_fits import AnnotatorFit, start_annotators
from bayesgait.classes._chains import run_chains
from bayesgait.classes._classifier import Classifier, DenseClassifier, SparseClassifier, leading_axes
from bayesgait.classes._consensus import Consensus, average
from bayesgait.classes._data import ClassData
from bayesgait.classes._density import POINTS
from bayesgait.classes._encoder import train_class_encoder
from bayesgait.classes._kernel import Basis, ClassKernel
from bayesgait.classes._mean_field import approximate
from bayesgait.classes._posterior import ClassPosterior
from bayesgait.classes._request import choose_engine, is_custom, read_model, read_votes
from bayesgait.classes._restart import earlier_sites, resumable_basis
from bayesgait.classes._result import ClassFit
from bayesgait.classes._svi import fit_jointly, fit_sparse
from bayesgait.classes._votes import Votes
from bayesgait.classes.ep._gem import fit_gem
from bayesgait.classes.ep._kernel import learn_kernel
from bayesgait.core._ids import Ids, absent
from bayesgait.core._runtime import Convergence, all_threads
from bayesgait.inputs._input_map import InputMap, prefixed
from bayesgait.inputs.silhouettes._clips import encode_sample
from bayesgait.inputs.silhouettes._read import Silhouettes
from bayesgait.runs._job import Job

_SVI_NOISE = 0.03
"""The least white noise that SVI starts from: near a hard argmax its gradients are nearly all noise."""
_ROWS = 8192
_MANY_ITEMS = 500
"""From here on, the GP's matrix products gain from several threads."""


@dataclass(frozen=True)
class _Outcome:
    consensus: Consensus
    stages: list[Convergence]
    classifier: Classifier | None = None
    outlier: Tensor | None = None
    sketch: Tensor | None = None


def fit_classes(job: Job) -> ClassFit:
    # Pyro's autoguides register their parameters in its store. This one is the fit's own.
    with pyro.get_param_store().scope():
        return _fit(job)


def _fit(job: Job) -> ClassFit:
    labels, items, votes = read_votes(job)
    job = read_model(replace(job, labels=labels), votes)
    engine, settings = choose_engine(job, votes), job.settings
    if job.inputs is None:
        return _assemble(job, engine, items, votes, None, _labels_alone(job, engine, votes))
    annotators, stages = start_annotators(votes, settings, job.runtime), []
    training = job.inputs if job.inputs.items == items else job.inputs.select(items)
    if isinstance(training, Silhouettes) and settings.encoder.train:
        stages.append(_train_encoder(job, training, votes, annotators.log_weights))
    inputs, blocks = InputMap.learn(
        training, encoder=job.encoder, settings=settings.encoder, runtime=job.runtime
    )
    with all_threads(votes.items >= _MANY_ITEMS):
        kernel = learn_kernel(blocks, votes, annotators.log_weights, settings.classes, job.runtime.progress)
        points = kernel.points(blocks).to(job.runtime.device)
        del blocks, training
        if engine == "ep":
            outcome = _run_ep(job, items, annotators, kernel, points)
        else:
            outcome = _run_svi(job, annotators, kernel, points)
    assert outcome.classifier is not None
    axes = leading_axes(points)
    outcome.classifier.tensors["axes"] = axes.cpu()
    outcome = replace(outcome, sketch=(points @ axes).float().cpu(), stages=stages + outcome.stages)
    return _assemble(job, engine, items, votes, inputs, outcome)


def _labels_alone(job: Job, engine: str, votes: Votes) -> _Outcome:
    settings = job.settings
    guide, start = approximate(votes, settings.classes, job.runtime)
    count = guide.draw_count(settings)
    if engine == "svi":
        first = average(votes, settings.classes, guide.draws(count))
        found = fit_jointly(ClassData(votes), 1.0, first, job)
        return _Outcome(found.consensus, found.stages)
    draws, report = run_chains(guide, settings, job.runtime)
    consensus = average(votes, settings.classes, draws)
    # The chains are never so short as a small request for draws would make them.
    kept = torch.arange(count := -(-count // POINTS) * POINTS, device="cpu") * len(draws["accuracy"]) // count
    return _Outcome(
        replace(consensus, draws={name: own[kept] for name, own in draws.items()}), [start, report]
    )


def _train_encoder(job: Job, walks: Silhouettes, votes: Votes, log_weights: Tensor) -> Convergence:
    def encode(encoder: nn.Module, places: list[int]) -> Tensor:
        return encode_sample(encoder, walks, places, job.settings.encoder, job.runtime.device)

    assert job.encoder is not None
    with all_threads():
        return train_class_encoder(job.encoder, encode, votes, log_weights, job.settings, job.runtime)


def _run_ep(job: Job, items: Ids, annotators: AnnotatorFit, kernel: ClassKernel, points: Tensor) -> _Outcome:
    start = earlier_sites(job, items, kernel, annotators.log_weights)
    found = fit_gem(kernel.matrix(points), annotators, start=start, progress=job.runtime.progress)
    sites, report = found.sites, found.report
    tensors = vars(sites) | {"points": points[sites.items], "posterior": found.beta}
    classifier = DenseClassifier(kernel, float(found.rate), tensors)
    classifier.gaussian = found.gaussian.cpu()
    details = {
        "skipped_updates": report.skipped,
        "clipped_precisions": report.clipped,
        "changes": list(report.changes),
        "outlier_prior": sites.beta_prior.tolist(),
    }
    stage = Convergence("EP", report.converged, report.sweeps, "log evidence", list(report.evidence), details)
    return _Outcome(
        annotators.consensus(found.expected), [stage], classifier, sites.outlier[sites.items.argsort()]
    )


def _run_svi(job: Job, annotators: AnnotatorFit, kernel: ClassKernel, points: Tensor) -> _Outcome:
    settings, custom = job.settings, is_custom(job)
    basis, runtime = resumable_basis(Basis.learn(kernel.name, points, settings.classes.inducing), job.runtime)
    data = ClassData(annotators.votes, *basis.evaluate(points, torch.float64 if custom else torch.float32))
    noise = settings.classes.noise or max(kernel.noise, _SVI_NOISE)
    if custom:
        first = annotators.first_consensus()
        found = fit_jointly(data, noise, first, replace(job, runtime=runtime))
    else:
        found = fit_sparse(data, noise, annotators, settings, runtime)
    assert found.mean is not None
    assert found.sd is not None
    rate, (alpha, beta) = found.rate, settings.classes.outlier_prior
    if settings.classes.outliers and settings.classes.predict_outliers == "prior":
        rate = alpha / (alpha + beta)
    tensors = {"inducing": basis.inducing, "projection": basis.projection, "mean": found.mean, "sd": found.sd}
    classifier = SparseClassifier(replace(kernel, noise=found.noise), rate, tensors)
    return _Outcome(found.consensus, found.stages, classifier, found.consensus.outlier(found.rate))


def _assemble(
    job: Job, engine: str, items: Ids, votes: Votes, inputs: InputMap | None, outcome: _Outcome
) -> ClassFit:
    consensus, classifier = outcome.consensus, outcome.classifier
    others: Ids = ()
    unlabelled = [consensus.apparent[:0].cpu()]
    sketches = [] if outcome.sketch is None else [outcome.sketch]
    if job.inputs is not None and inputs is not None and classifier is not None:
        others = absent(job.inputs.items, items)
        for begin in range(0, len(others), _ROWS):
            blocks = inputs.apply(job.inputs.select(others[begin : begin + _ROWS]), job.runtime)[0]
            unlabelled.append(classifier.predict(blocks))
            sketches.append(classifier.sketch(blocks))
    tensors = {
        "expected": consensus.expected,
        "probabilities": consensus.apparent,
        "true": consensus.true,
        "outlier": 0 * consensus.true[:, 0] if outcome.outlier is None else outcome.outlier,
        "unlabelled": torch.cat(unlabelled),
        "sketch": torch.cat(sketches) if sketches else None,
        "gold": votes.gold,
        **prefixed(consensus.crowd().tensors(), "crowd."),
        **prefixed(consensus.draws, "draws."),
        **prefixed(classifier.tensors if classifier else {}, "classifier."),
    }
    facts = {
        "other_items": [*items[len(job.labels.items) :], *others],
        "classifier": classifier and classifier.facts(),
        "conditioned": list(job.conditioned),
    }
    present = {name: value for name, value in tensors.items() if value is not None}
    posterior = ClassPosterior(job.record(engine, outcome.stages, inputs), present, facts, job.model)
    # This one has EP's covariances at hand, where a restored one computes them when first asked.
    posterior.classifier = classifier
    return ClassFit(posterior)
