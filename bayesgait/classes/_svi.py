"""Stochastic variational inference for the class model, on inducing points and mini-batches of items."""

import math
from dataclasses import dataclass, replace

import torch
from pyro import poutine
from torch import Tensor, nn

from bayesgait.classes._annotator_fits import AnnotatorFit
from bayesgait.classes._argmax import argmax_probabilities, with_outliers
from bayesgait.classes._consensus import Consensus, with_accuracy
from bayesgait.classes._custom import Conditioned
from bayesgait.classes._data import ClassData
from bayesgait.classes._guide import ClassGuide
from bayesgait.classes._model import ClassModel
from bayesgait.core._errors import InputError
from bayesgait.core._runtime import Convergence, Runtime, draw_count
from bayesgait.core._settings import Settings
from bayesgait.core._settings._classes import ClassSettings
from bayesgait.engines._elbo import negative_elbo
from bayesgait.engines._optimiser import ROUND, optimise
from bayesgait.runs._job import Job

_SETTLED = 0.03
"""SVI is not run again if the M-step moved the items' label weights by less, in total variation."""
_PER_ITEM = ("expected", "apparent_probabilities", "class_probabilities")


@dataclass(frozen=True)
class Variational:
    """The result of SVI.

    Attributes
    ----------
    mean, sd : (M, C) or None
        Of the basis functions' weights.
    noise, rate
        The white noise's variance, and the posterior mean of rho.
    """

    consensus: Consensus
    mean: Tensor | None
    sd: Tensor | None
    noise: float
    rate: float
    stages: list[Convergence]


def default_model(settings: ClassSettings) -> ClassModel:
    return ClassModel(**settings.model_dump())


class _Objective(nn.Module):
    """Minus the ELBO, on a fresh mini-batch.

    The white noise is a point estimate. It has a log-normal prior around its start: with few items, the
    ELBO would rather drown the GP in noise than pay for its weights.
    """

    def __init__(
        self, model: nn.Module, guide: nn.Module, data: ClassData, noise: float, settings: ClassSettings
    ):
        super().__init__()
        self.model, self.guide, self.data, self.size = model, guide, data, settings.batch_size
        self._log_start = math.log(noise)
        learned = settings.noise is None and data.basis is not None
        self.log_noise = nn.Parameter(data.zero() + math.log(noise), requires_grad=learned)

    def prepared(self, batch: Tensor | None = None) -> ClassData:
        data = self.data if batch is None else self.data.batched(batch)
        return data if data.residual is None else replace(data, residual=data.residual + self.noise())

    def noise(self) -> Tensor:
        return self.log_noise.exp() + 1e-6

    def batch(self) -> Tensor | None:
        votes = self.data.votes
        if votes.items <= self.size or self.data.basis is None:
            return None
        return torch.randint(votes.items, (self.size,), device=votes.item.device)

    def forward(self) -> Tensor:
        bound = negative_elbo(self.model, self.guide, self.prepared(self.batch()))
        return bound + (self.log_noise - self._log_start).square() / 2

    def optimise(self, stage: str, settings: Settings, runtime: Runtime, slower: float = 1.0) -> Convergence:
        items = self.data.votes.items
        # A step size is kept for long enough to see each item about once.
        patience = max(2, math.ceil(items / (self.size * ROUND))) if self.data.basis is not None else 2
        svi = settings.svi.model_copy(update={"learning_rate": settings.svi.learning_rate * slower})
        return optimise(
            self, self, stage=stage, settings=svi, runtime=runtime, tolerance=1e-3 * items, patience=patience
        )


def fit_sparse(
    data: ClassData, noise: float, annotators: AnnotatorFit, settings: Settings, runtime: Runtime
) -> Variational:
    """Variational GEM: SVI for the GP and rho with the annotators held fixed, and their M-step after it.

    A step's cost is then independent of the numbers of labels and annotators. ``data.residual`` leaves
    out the white noise, which starts at ``noise``.
    """
    assert data.basis is not None
    classes, first = settings.classes, annotators.first_consensus()
    model, stages = default_model(classes), []
    data = replace(data, log_weights=annotators.log_weights.to(data.basis))
    guide = ClassGuide(model, data, first)
    objective = _Objective(model, guide, data, noise, classes)
    for stage, slower in (("SVI", 0.4), ("SVI with the annotators revised", 0.1)):
        seen = annotators.log_weights.softmax(1)
        objective.data = replace(data, log_weights=annotators.log_weights.to(data.zero()))
        stages.append(objective.optimise(stage, settings, runtime, slower))
        with torch.no_grad():
            rate = float(guide.draws("outlier_rate", 1000).mean()) if classes.outliers else 0.0
            expected = _cavities(objective.prepared(), *guide.moments("weights"), rate, seen)
        for _ in range(classes.max_sweeps):
            if annotators.revise(expected, rate):
                break
        if float((annotators.log_weights.softmax(1) - seen).abs().sum(1).mean()) / 2 < _SETTLED:
            break
    consensus = annotators.consensus(expected)
    count = len(consensus.draws["accuracy"])
    rates = guide.draws("outlier_rate", count) if classes.outliers else data.zero().repeat(count)
    consensus.draws["outlier_rate"] = rates.detach()
    return Variational(consensus, *guide.moments("weights"), float(objective.noise().detach()), rate, stages)


def _cavities(data: ClassData, mean: Tensor, sd: Tensor, rate: float, seen: Tensor) -> Tensor:
    """(I, C) P(y) before each item's own labels, from antithetic draws of the weights.

    Each draw has already seen those labels, as the (I, C) weights ``seen``. Dividing by their likelihood
    takes them out again.
    """
    assert data.basis is not None
    assert data.residual is not None
    pairs = max(4, min(64, 2_000_000 // (len(data.basis) * mean.shape[1])))
    shifts = sd * torch.randn(pairs, *sd.shape, dtype=sd.dtype, device=sd.device)
    total = torch.zeros_like(seen)
    for shift in torch.cat([shifts, -shifts]):
        wins = argmax_probabilities(data.basis @ (mean + shift), data.residual[:, None])
        prior = with_outliers(wins + 1e-9, rate)
        total += prior / (prior * seen).sum(1, keepdim=True)
    return total / total.sum(1, keepdim=True)


def fit_jointly(data: ClassData, noise: float, first: Consensus, job: Job) -> Variational:
    """SVI over every site at once, which any model and guide allow. All results come from their traces."""
    settings, guide = job.settings, job.guide
    model = default_model(settings.classes) if job.model is None else job.model
    example = data if data.residual is None else replace(data, residual=data.residual + noise)
    if job.conditioned:
        model = Conditioned(model, job.conditioned, example)
    if guide is None:
        guide = ClassGuide(model, example, first)
    else:
        guide(example)  # An autoguide makes its parameters on its first call.
        if not list(guide.parameters()):
            raise InputError("The guide has no parameters. Make it a torch module that holds them.")
    objective = _Objective(model, guide, data, noise, settings.classes)
    if objective.batch() is not None and isinstance(guide, ClassGuide) and guide.local:
        raise InputError(
            f"The site '{guide.local[0]}' has a value for each item. Give a guide that handles "
            f"mini-batches, or set classes.batch_size to {data.votes.items:,} or more."
        )
    report = objective.optimise("SVI", settings, job.runtime)
    votes = data.votes
    count = draw_count(
        settings.draws, votes.items * (votes.classes + 1) + votes.annotators * votes.classes**2
    )
    with torch.no_grad():
        whole = objective.prepared()
        draws, totals = _trace_draws(model, guide, whole, count)
    needed = ["frequencies"] if data.basis is None else ["weights", "outlier_rate"]
    needed += [] if "right_odds" in draws else ["confusion"]
    if missing := [name for name in (*needed, *_PER_ITEM) if name not in draws | totals]:
        raise InputError(
            f"The model lacks the site '{missing[0]}', which ClassModel documents and a fit reads."
        )
    rate = 0.0 if data.basis is None else float(draws["outlier_rate"].mean())
    expected, apparent, true = (totals[name].double() for name in _PER_ITEM)
    consensus = Consensus(expected, apparent, true, with_accuracy(draws, expected))
    weights = draws.get("weights")
    mean, sd = (None, None) if weights is None else (weights.mean(0), weights.std(0))
    return Variational(consensus, mean, sd, float(objective.noise().detach()), rate, [report])


def site_values(trace: poutine.Trace) -> dict[str, Tensor]:
    """The values of a trace's sample and deterministic sites."""
    sites = poutine.util.prune_subsample_sites(trace).nodes.items()
    return {name: site["value"] for name, site in sites if site["type"] == "sample" and site["value"].numel()}


def _trace_draws(
    model: nn.Module, guide: nn.Module, data: ClassData, count: int
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Draws of the sites, and means over draws of the per-item ones."""
    draws: dict[str, list[Tensor]] = {}
    totals: dict[str, Tensor] = {}
    for _ in range(count):
        trace = poutine.trace(poutine.replay(model, poutine.trace(guide).get_trace(data))).get_trace(data)
        values = site_values(trace)
        for name in values.keys() & _PER_ITEM:
            totals[name] = totals.get(name, 0) + values.pop(name) / count
        for name, value in values.items():
            draws.setdefault(name, []).append(value.float())
    return {name: torch.stack(values) for name, values in draws.items()}, totals
