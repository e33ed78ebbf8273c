"""Stochastic variational inference for the class model, on inducing points and mini-batches of items."""

import math
from dataclasses import replace

import torch
from pyro import poutine
from torch import Tensor, nn

from bayesgait.classes._annotator_fits import AnnotatorFit
from bayesgait.classes._argmax import argmax_probabilities, with_outliers
from bayesgait.classes._classifier import Classifier, SparseClassifier
from bayesgait.classes._consensus import Consensus, Sites, with_accuracy
from bayesgait.classes._custom import checked_values
from bayesgait.classes._data import ClassData
from bayesgait.classes._guide import ClassGuide
from bayesgait.classes._kernel import Basis, ClassKernel
from bayesgait.classes._model import default_model
from bayesgait.classes._request import is_custom
from bayesgait.classes.annotators._sites import site_values
from bayesgait.core._checkpoint import Checkpoint
from bayesgait.core._errors import InputError
from bayesgait.core._runtime import Convergence, Runtime, draw_count
from bayesgait.engines._elbo import negative_elbo
from bayesgait.engines._optimiser import ROUND, optimise
from bayesgait.runs._job import Job

_LEAST_START = 0.03
"""The least white noise that SVI starts from: near a hard argmax its gradients are nearly all noise."""
_SETTLED = 0.03
"""SVI is not run again if the M-step moved the items' label weights by less, in total variation."""
_PER_ITEM = ("expected", "apparent_probabilities", "class_probabilities")


class SVI(nn.Module):
    """Called, it gives minus the ELBO of the job's model and guide, on a fresh mini-batch.

    ``data.residual`` leaves out the white noise, which is a point estimate. It has a log-normal prior around
    ``noise``: with few items, the ELBO would rather drown the GP in noise than pay for its weights.
    """

    def __init__(self, job: Job, data: ClassData, first: Consensus, noise: float = 1.0) -> None:
        super().__init__()
        settings = job.settings.classes
        self._job, self._data, self._log_start = job, data, math.log(noise)
        self._size = settings.batch_size if data.basis is not None else data.votes.items
        learned = settings.noise is None and data.basis is not None
        self.log_noise = nn.Parameter(data.zero() + math.log(noise), requires_grad=learned)
        with torch.no_grad():
            example = self._prepared()
        self.model = default_model(settings) if job.model is None else job.model
        self._conditioned = poutine.condition(
            self.model, checked_values(job.conditioned, self.model, example)
        )
        if job.guide is not None:
            job.guide(example)  # An autoguide makes its parameters on its first call.
            if not list(job.guide.parameters()):
                raise InputError("The guide has no parameters. Make it a torch module that holds them.")
        self.guide = ClassGuide(self._conditioned, example, first) if job.guide is None else job.guide
        if self._size < data.votes.items and isinstance(self.guide, ClassGuide) and self.guide.local:
            raise InputError(
                f"The site '{self.guide.local[0]}' has a value for each item. Give a guide that handles "
                f"mini-batches, or set classes.batch_size to {data.votes.items:,} or more."
            )

    @property
    def noise(self) -> Tensor:
        return self.log_noise.exp() + 1e-6

    def _prepared(self, batch: Tensor | None = None) -> ClassData:
        data, rows = self._data, slice(None) if batch is None else batch
        if data.basis is None or data.residual is None:
            return data
        return replace(data, batch=batch, basis=data.basis[rows], residual=data.residual[rows] + self.noise)

    def forward(self) -> Tensor:
        votes, batch = self._data.votes, None
        if self._size < votes.items:
            batch = torch.randint(votes.items, (self._size,), device=votes.item.device)
        bound = negative_elbo(self._conditioned, self.guide, self._prepared(batch))
        return bound + (self.log_noise - self._log_start).square() / 2

    def _optimise(self, stage: str, slower: float = 1.0) -> Convergence:
        items, svi, runtime = self._data.votes.items, self._job.settings.svi, self._job.runtime
        # A step size is kept for long enough to see each item about once.
        patience = max(2, math.ceil(items / (self._size * ROUND)))
        svi = svi.model_copy(update={"learning_rate": svi.learning_rate * slower})
        return optimise(
            self, self, stage=stage, settings=svi, runtime=runtime, tolerance=1e-3 * items, patience=patience
        )

    def in_turns(self, annotators: AnnotatorFit) -> tuple[Consensus, list[Convergence], float]:
        """Variational GEM: SVI for the GP and rho with the annotators held fixed, and their M-step after it.

        A step's cost is then independent of the numbers of labels and annotators. Gives rho's mean too.
        """
        settings, guide, stages, zero = self._job.settings.classes, self.guide, [], self._data.zero()
        assert isinstance(guide, ClassGuide)

        def rates(count: int) -> Tensor:
            return guide.draws("outlier_rate", count).detach() if settings.outliers else zero.repeat(count)

        for stage, slower in (("SVI", 0.4), ("SVI with the annotators revised", 0.1)):
            seen = annotators.log_weights.softmax(1)
            self._data = replace(self._data, log_weights=annotators.log_weights.to(zero))
            stages.append(self._optimise(stage, slower))
            with torch.no_grad():
                rate = float(rates(1000).mean())
                expected = _cavities(self._prepared(), *guide.moments("weights"), rate, seen)
            for _ in range(settings.max_sweeps):
                if annotators.revise(expected, rate):
                    break
            if float((annotators.log_weights.softmax(1) - seen).abs().sum(1).mean()) / 2 < _SETTLED:
                break
        consensus = annotators.consensus(expected)
        consensus.draws["outlier_rate"] = rates(len(consensus.draws["accuracy"]))
        return consensus, stages, rate

    def jointly(self) -> tuple[Consensus, list[Convergence]]:
        """SVI over every site at once, which any model and guide allow. The results come from traces."""
        report, votes = self._optimise("SVI"), self._data.votes
        size = votes.items * (votes.classes + 1) + votes.annotators * votes.classes**2
        draws, totals = self._trace_draws(draw_count(self._job.settings.draws, size))
        needed = ["frequencies"] if self._data.basis is None else ["weights", "outlier_rate"]
        needed += [] if "right_odds" in draws else ["confusion"]
        if missing := [name for name in (*needed, *_PER_ITEM) if name not in draws | totals]:
            raise InputError(
                f"The model lacks the site '{missing[0]}', which ClassModel documents and a fit reads."
            )
        expected, apparent, true = (totals[name].double() for name in _PER_ITEM)
        return Consensus(expected, apparent, true, with_accuracy(draws, expected)), [report]

    @torch.no_grad()
    def _trace_draws(self, count: int) -> tuple[Sites, Sites]:
        """Draws of the sites, and means over draws of the per-item ones."""
        data, draws = self._prepared(), []
        totals: Sites = {}
        for _ in range(count):
            model = poutine.replay(self._conditioned, poutine.trace(self.guide).get_trace(data))
            values = site_values(poutine.trace(model).get_trace(data))
            for name in values.keys() & _PER_ITEM:
                totals[name] = totals.get(name, 0) + values.pop(name) / count
            draws.append({name: value.float() for name, value in values.items()})
        return {name: torch.stack([own[name] for own in draws]) for name in draws[0]}, totals


def fit_sparse(
    job: Job, annotators: AnnotatorFit, kernel: ClassKernel, points: Tensor
) -> tuple[Consensus, list[Convergence], Classifier]:
    """The GP on inducing points among the (I, D) ``points``."""
    settings, custom = job.settings.classes, is_custom(job)
    basis, runtime = _resumable(Basis.learn(kernel.name, points, settings.inducing), job.runtime)
    data = ClassData(annotators.votes, *basis.evaluate(points, torch.float64 if custom else torch.float32))
    data = data if custom else replace(data, log_weights=annotators.log_weights.float())
    noise = settings.noise or max(kernel.noise, _LEAST_START)
    svi = SVI(replace(job, runtime=runtime), data, annotators.first_consensus(), noise)
    if custom:
        consensus, stages = svi.jointly()
        weights, rate = consensus.draws["weights"], float(consensus.draws["outlier_rate"].mean())
        mean, sd = weights.mean(0), weights.std(0)
    else:
        assert isinstance(svi.guide, ClassGuide)
        consensus, stages, rate = svi.in_turns(annotators)
        mean, sd = svi.guide.moments("weights")
    outlier = (rate * (consensus.apparent / consensus.expected).mean(1)).clamp(max=1)  # rho mean(w) / Z
    if settings.outliers and settings.predict_outliers == "prior":
        rate = settings.outlier_prior[0] / sum(settings.outlier_prior)
    tensors = {"inducing": basis.inducing, "projection": basis.projection, "mean": mean, "sd": sd}
    classifier = SparseClassifier(replace(kernel, noise=svi.noise.item()), rate, tensors)
    return replace(consensus, outlier=outlier), stages, classifier


def _resumable(basis: Basis, runtime: Runtime) -> tuple[Basis, Runtime]:
    """The basis that SVI's snapshots have their weights on, which is this one if the fit is new.

    Eigenvectors differ between machines in sign, and where eigenvalues are close, in direction. If the
    inducing points have moved too, with the kernel or the encoder, the snapshots are of no use.
    """
    found = runtime.checkpoint.load("Basis")
    if found is None:
        runtime.checkpoint.save("Basis", {"inducing": basis.inducing, "projection": basis.projection}, {})
        return basis, runtime
    inducing, projection = (found[0][name].to(basis.inducing) for name in ("inducing", "projection"))
    if inducing.shape == basis.inducing.shape and torch.allclose(inducing, basis.inducing, atol=1e-4):
        return Basis(basis.name, inducing, projection), runtime
    return basis, replace(runtime, checkpoint=Checkpoint())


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
