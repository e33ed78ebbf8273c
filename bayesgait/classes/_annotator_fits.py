"""The annotators' side of a fit with inputs, which takes turns with the classifier (Long and Hua, 3.3)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from bayesgait.classes._consensus import Consensus, average
from bayesgait.classes._data import ClassData
from bayesgait.classes._density import Density
from bayesgait.classes._mean_field import FIRST_SD, MeanField, approximate
from bayesgait.classes._model import default_model
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._dependence import Dependence
from bayesgait.classes.annotators._flip import BOUNDS, accuracy_prior, flip_kind, flip_matrix
from bayesgait.classes.annotators._matrices import Dense
from bayesgait.core._runtime import Runtime, draw_count
from bayesgait.core._settings import Settings

_STEPS, _RATE, _DRAWS = 60, 0.1, 32
_ODDS_AGAINST_EVEN = math.log(20)


class AnnotatorFit(ABC):
    """It starts from the labels alone, never from an earlier fit, whose few labels may have misled it.

    Attributes
    ----------
    log_weights : (I, C)
        log w, the likelihood of each item's labels under each apparent class.
    """

    log_weights: Tensor

    def __init__(self, votes: Votes, settings: Settings) -> None:
        self.votes, self.settings = votes, settings

    def revise(self, expected: Tensor, rate: float) -> bool:
        """The M-step, given the (I, C) P(apparent class) before each item's own labels, and the mean of rho.

        It says whether the class probabilities moved by less than the tolerance, on average.
        """
        before = (expected.log() + self.log_weights).softmax(1)
        self._step(expected, before, rate)
        moved = ((expected.log() + self.log_weights).softmax(1) - before)[self.votes.informed()]
        return not len(moved) or float(moved.abs().sum(1).mean()) < self.settings.classes.tolerance

    @abstractmethod
    def _step(self, expected: Tensor, probabilities: Tensor, rate: float) -> None: ...

    @abstractmethod
    def consensus(self, expected: Tensor) -> Consensus:
        """With draws of the annotators as they stand."""

    def first_consensus(self) -> Consensus:
        """Before anything is known of the inputs."""
        shares = self.log_weights.softmax(1).mean(0)
        return self.consensus(shares.expand(self.votes.items, -1))


class Maximised(AnnotatorFit):
    """The paper's: one accuracy each, at the top of Eq. 13. The first comes from the shares of the votes."""

    def __init__(self, votes: Votes, settings: Settings, kind: str) -> None:
        super().__init__(votes, settings)
        self._bounds, self._normalised, shares = BOUNDS[kind], kind != "paper", votes.shares()
        self._step(shares, shares, 0.0)

    def _weigh(self, accuracy: Tensor) -> Tensor:
        """(I, C) log w, the likelihood of an item's labels and gold under each class."""
        votes, labels = self.votes, Dependence.none(self.votes.classes, accuracy)
        matrices = Dense(flip_matrix(accuracy, votes.classes, normalised=self._normalised))
        return labels.item_terms(votes, labels.cell_terms(votes, matrices), labels.levels)[:, 0]

    def bound(self, regular: Tensor, outlier: Tensor, accuracy: Tensor) -> Tensor:
        """The part of Eq. 13 that depends on the (A,) accuracies. The normalised flip adds its prior.

        ``regular`` (I, C) is q(y = c, z = 0) and ``outlier`` (I,) is q(z = 1).
        """
        weights, classes = self._weigh(accuracy), self.votes.classes
        hits, misses = accuracy_prior(classes) if self._normalised else (0, 0)
        value = (regular * weights).sum() + (outlier * (weights.logsumexp(1) - math.log(classes))).sum()
        return value + (hits * accuracy.log() + misses * (1 - accuracy).log()).sum()

    def _tally(self, probabilities: Tensor) -> Tensor:
        """(A, 2) the Beta posteriors of eps under (I, C) q(y): right and wrong answers, with the prior's."""
        votes, right = self.votes, probabilities[self.votes.item, self.votes.answer]
        tally = right.new_tensor(accuracy_prior(votes.classes)).repeat(votes.annotators, 1)
        return tally.index_add_(0, votes.annotator, torch.stack([right, (1 - right).clamp(min=0)], dim=1))

    def _step(self, expected: Tensor, probabilities: Tensor, rate: float) -> None:
        outlying = probabilities * (rate / self.votes.classes / expected).clamp(max=1)
        bound = partial(self.bound, (probabilities - outlying).clamp(min=0), outlying.sum(1))
        tally = self._tally(probabilities)
        start = (tally[:, 0] / tally.sum(1)).clamp(*self._bounds)
        # In units of its standard error every accuracy has the same curvature, and a few steps suffice.
        unit = (start * (1 - start) / (self.votes.answer_counts().sum(1) + 1)).sqrt()
        self.accuracy = maximise(bound, start, self._bounds, unit, flat=1e-3)
        self.log_weights = self._weigh(self.accuracy)

    def consensus(self, expected: Tensor) -> Consensus:
        """The draws are around the estimate, with the spread of the annotator's count of right answers."""
        votes, probabilities = self.votes, (expected.log() + self.log_weights).softmax(1)
        size = self._tally(probabilities).sum(1)
        count = draw_count(self.settings.draws, votes.items + votes.annotators * votes.classes**2)
        spread = torch.distributions.Beta(1 + size * self.accuracy, 1 + size * (1 - self.accuracy))
        accuracy = spread.sample((count,)).clamp(*self._bounds).float()
        draws = {"accuracy": accuracy, "confusion": flip_matrix(accuracy, votes.classes)}
        return Consensus(expected, probabilities, votes.with_gold(probabilities), draws, self.accuracy)


class Approximated(AnnotatorFit):
    """The default: a variational posterior of the Pyro model's other sites, given the classifier's word.

    Every step sets out from the fit of the labels alone, with the same noise. So it depends on nothing but
    ``expected``, and the turns can converge.
    """

    def __init__(self, votes: Votes, settings: Settings, runtime: Runtime) -> None:
        super().__init__(votes, settings)
        alone, self._runtime = approximate(votes, settings.classes, runtime)[0], Runtime(runtime.device)
        first = average(votes, settings.classes, alone.draws(_DRAWS))
        self._expected = first.expected.float().contiguous()
        data = ClassData(votes, expected=self._expected, dtype=torch.float32)
        density = Density(default_model(settings.classes), data)
        mean = density.carry(alone.mean, alone.density, 0)
        self._first = MeanField(density, mean, density.carry(alone.sd, alone.density, FIRST_SD))

        # The GP learns whatever shares its first labels imply, and the turns hardly move them. Its own prior
        # makes them even. So they start even if the labels allow that, by Schwarz's criterion.
        shares = (first.expected, torch.full_like(first.expected, 1 / votes.classes))
        (own, own_bound), (even, even_bound) = map(self._fit, shares)
        allowance = (votes.classes - 1) / 2 * math.log(1 + len(votes.informed()) / votes.classes)
        is_even = even_bound + allowance > own_bound + _ODDS_AGAINST_EVEN
        self._guide = even if is_even else own
        self.log_weights = self._average(shares[is_even], _DRAWS).log_weights

    def _fit(self, expected: Tensor) -> tuple[MeanField, float]:
        self._expected.copy_(expected)
        guide, report = self._first.improved(self._runtime, _STEPS, _RATE)
        return guide, report.trace[-1]

    def _step(self, expected: Tensor, probabilities: Tensor, rate: float) -> None:
        self._guide = self._fit(expected)[0]
        self.log_weights = self._average(expected, _DRAWS).log_weights

    def _average(self, expected: Tensor, count: int) -> Consensus:
        self._expected.copy_(expected)
        return average(self.votes, self.settings.classes, self._guide.draws(count), expected)

    def consensus(self, expected: Tensor) -> Consensus:
        count = self._guide.draw_count(self.settings)
        found = self._average(expected, max(count, _DRAWS))
        return replace(found, draws={name: value[:count] for name, value in found.draws.items()})


def start_annotators(votes: Votes, settings: Settings, runtime: Runtime) -> AnnotatorFit:
    kind = flip_kind(settings.classes, votes, with_inputs=True)
    return Approximated(votes, settings, runtime) if kind is None else Maximised(votes, settings, kind)


@torch.enable_grad()
def maximise(
    bound: Callable[[Tensor], Tensor],
    start: Tensor,
    limits: tuple[float, float],
    unit: Tensor | float = 1.0,
    flat: float = 1e-5,
) -> Tensor:
    """L-BFGS-B on a part of Eq. 13. It stops at a slope of ``flat`` for each ``unit``."""

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value = -bound((scaled := start.new_tensor(point).requires_grad_()) * unit)
        return value.item(), torch.autograd.grad(value, scaled)[0].cpu().numpy()

    first = (start / unit).cpu().numpy()
    bounds = torch.stack([torch.full_like(start, limit) / unit for limit in limits], dim=1).tolist()
    found = minimize(loss, first, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": flat})
    return (start.new_tensor(found.x) * unit).clamp(*limits)
