"""Fitting classes: the labels alone, then the encoder, then the kernel, then EP or SVI over the inputs."""

from dataclasses import dataclass, field, fields, replace

import pyro
import torch
from torch import Tensor, nn

from bayesgait.classes._classifier import Classifier, DenseClassifier, SparseClassifier, leading_axes
from bayesgait.classes._consensus import Consensus, fit_consensus
from bayesgait.classes._data import ClassData
from bayesgait.classes._encoder import train_class_encoder
from bayesgait.classes._kernel import Basis, ClassKernel
from bayesgait.classes._posterior import ClassPosterior
from bayesgait.classes._request import choose_engine, is_custom, read_model, read_votes
from bayesgait.classes._restart import earlier_kernel, earlier_probabilities, earlier_sites, resumable_basis
from bayesgait.classes._result import ClassFit
from bayesgait.classes._svi import fit_jointly, fit_sparse
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._flip import PAPER_BOUNDS
from bayesgait.classes.ep._gem import fit_gem
from bayesgait.classes.ep._kernel import learn_kernel
from bayesgait.core._errors import name_list, warn
from bayesgait.core._ids import Ids, positions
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
    draws: dict[str, Tensor] = field(default_factory=dict)
    sketch: Tensor | None = None


def fit_classes(job: Job) -> ClassFit:
    # Pyro's autoguides register their parameters in its store. This one is the fit's own.
    with pyro.get_param_store().scope():
        return _fit(job)


def _fit(job: Job) -> ClassFit:
    labels, items, votes = read_votes(job)
    job = read_model(replace(job, labels=labels), votes)
    engine, settings = choose_engine(job, votes), job.settings
    first, report = fit_consensus(
        votes,
        settings.classes,
        with_inputs=job.inputs is not None,
        start=earlier_probabilities(job, items, votes),
    )
    stages, inputs = [], None
    if job.inputs is None and engine == "ep":
        outcome = _Outcome(first, [report])
    elif job.inputs is None:
        found = fit_jointly(
            ClassData(votes), 1.0, first, settings, job.runtime, job.model, job.guide, job.conditioned
        )
        outcome = _Outcome(found.consensus, found.stages, draws=found.draws)
    else:
        training = job.inputs if job.inputs.items == items else job.inputs.select(items)
        if isinstance(training, Silhouettes) and settings.encoder.train:
            stages.append(_train_encoder(job, training, votes, first))
        inputs, blocks = InputMap.learn(
            training, encoder=job.encoder, settings=settings.encoder, runtime=job.runtime
        )
        with all_threads(votes.items >= _MANY_ITEMS):
            kernel, learned_from = earlier_kernel(job, blocks, votes.items) or (
                learn_kernel(
                    blocks, votes, settings.classes, crowd=first.crowd, progress=job.runtime.progress
                ),
                votes.items,
            )
        points = kernel.points(blocks).to(job.runtime.device)
        del blocks, training
        with all_threads(votes.items >= _MANY_ITEMS):
            if engine == "ep":
                outcome = _run_ep(job, items, votes, first, kernel, learned_from, points)
            else:
                outcome = _run_svi(job, votes, first, kernel, learned_from, points)
        assert outcome.classifier is not None
        axes = leading_axes(points)
        outcome.classifier.tensors["axes"] = axes.cpu()
        outcome = replace(outcome, sketch=(points @ axes).float().cpu())
    _warn_at_bound(job, outcome.consensus)
    return _assemble(job, engine, items, votes, inputs, replace(outcome, stages=stages + outcome.stages))


def _train_encoder(job: Job, walks: Silhouettes, votes: Votes, first: Consensus) -> Convergence:
    def encode(encoder: nn.Module, places: list[int]) -> Tensor:
        return encode_sample(encoder, walks, places, job.settings.encoder, job.runtime.device)

    assert job.encoder is not None
    with all_threads():
        return train_class_encoder(
            job.encoder, encode, votes, first.crowd.log_weights, job.settings, job.runtime
        )


def _run_ep(
    job: Job,
    items: Ids,
    votes: Votes,
    first: Consensus,
    kernel: ClassKernel,
    learned_from: int,
    points: Tensor,
) -> _Outcome:
    start = earlier_sites(job, items, kernel)
    found = fit_gem(
        kernel.matrix(points),
        votes,
        job.settings.classes,
        start=start,
        first=first.crowd,
        progress=job.runtime.progress,
    )
    sites, report = found.sites, found.report
    tensors = {part.name: getattr(sites, part.name) for part in fields(sites)}
    classifier = DenseClassifier(
        kernel,
        float(found.rate),
        learned_from,
        tensors | {"points": points[sites.items], "posterior": found.beta},
    )
    classifier.gaussian = found.gaussian.cpu()
    back = sites.items.argsort()
    crowd = replace(found.crowd, log_weights=found.crowd.log_weights[back])
    details = {
        "skipped_updates": report.skipped,
        "clipped_precisions": report.clipped,
        "changes": list(report.changes),
        "outlier_prior": sites.beta_prior.tolist(),
    }
    stage = Convergence("EP", report.converged, report.sweeps, "log evidence", list(report.evidence), details)
    return _Outcome(
        Consensus(found.expected[back], sites.probabilities[back], sites.outlier[back], crowd),
        [stage],
        classifier,
    )


def _run_svi(
    job: Job, votes: Votes, first: Consensus, kernel: ClassKernel, learned_from: int, points: Tensor
) -> _Outcome:
    settings, custom = job.settings, is_custom(job)
    basis, runtime = resumable_basis(Basis.learn(kernel.name, points, settings.classes.inducing), job.runtime)
    data = ClassData(votes, *basis.evaluate(points, torch.float64 if custom else torch.float32))
    noise = settings.classes.noise or max(kernel.noise, _SVI_NOISE)
    if custom:
        found = fit_jointly(data, noise, first, settings, runtime, job.model, job.guide, job.conditioned)
    else:
        found = fit_sparse(data, noise, first, settings, runtime)
    assert found.mean is not None
    assert found.sd is not None
    rate, (alpha, beta) = found.rate, settings.classes.outlier_prior
    if settings.classes.outliers and settings.classes.predict_outliers == "prior":
        rate = alpha / (alpha + beta)
    tensors = {"inducing": basis.inducing, "projection": basis.projection, "mean": found.mean, "sd": found.sd}
    classifier = SparseClassifier(replace(kernel, noise=found.noise), rate, learned_from, tensors)
    return _Outcome(found.consensus, found.stages, classifier, found.draws)


def _warn_at_bound(job: Job, consensus: Consensus) -> None:
    if job.settings.classes.annotators != "paper":
        return
    stuck = (consensus.crowd.accuracy < PAPER_BOUNDS[0] + 1e-3).tolist()
    if all(stuck):
        warn(
            "Under Eq. 4 as printed, every accuracy fell to the bound, where labels count for nothing: the "
            "classes are guesses. This crowd is too often wrong for it. Set classes.annotators = 'flip'."
        )
    elif any(stuck):
        names = [name for name, low in zip(job.labels.annotators, stuck, strict=True) if low]
        warn(
            f"The accuracies of {name_list(names)} are at Eq. 4's bound of {PAPER_BOUNDS[0]}, "
            "so their labels are ignored. classes.annotators = 'flip' can use less accurate annotators."
        )


def _assemble(
    job: Job, engine: str, items: Ids, votes: Votes, inputs: InputMap | None, outcome: _Outcome
) -> ClassFit:
    consensus, classifier = outcome.consensus, outcome.classifier
    others: Ids = ()
    unlabelled = [consensus.probabilities[:0].cpu()]
    sketches = [] if outcome.sketch is None else [outcome.sketch]
    if job.inputs is not None and inputs is not None and classifier is not None:
        others = tuple(
            item
            for item, at in zip(job.inputs.items, positions(items, job.inputs.items), strict=True)
            if at < 0
        )
        for begin in range(0, len(others), _ROWS):
            blocks = inputs.apply(job.inputs.select(others[begin : begin + _ROWS]), job.runtime)[0]
            unlabelled.append(classifier.predict(blocks))
            sketches.append(classifier.sketch(blocks))
    tensors = {
        "expected": consensus.expected,
        "probabilities": consensus.probabilities,
        "outlier": consensus.outlier,
        "unlabelled": torch.cat(unlabelled),
        "sketch": torch.cat(sketches) if sketches else None,
        "gold": votes.gold,
        **prefixed(consensus.crowd.tensors(), "crowd."),
        **prefixed(outcome.draws, "draws."),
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
