"""The annotators' side of a fit with inputs, which takes turns with the classifier (Long and Hua, 3.3)."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import torch
from torch import Tensor

from bayesgait.classes._consensus import Consensus, average
from bayesgait.classes._data import ClassData
from bayesgait.classes._density import Density
from bayesgait.classes._mean_field import FIRST_SD, MeanField, approximate
from bayesgait.classes._model import ClassModel
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._flip import Flip, count_right, flip_model
from bayesgait.classes.annotators._matrices import flip_matrix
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

    def __init__(self, votes: Votes, settings: Settings, model: Flip) -> None:
        super().__init__(votes, settings)
        self._model, shares = model, votes.shares()
        self._step(shares, shares, 0.0)

    def _step(self, expected: Tensor, probabilities: Tensor, rate: float) -> None:
        outlying = probabilities * (rate / self.votes.classes / expected).clamp(max=1)
        self.accuracy = self._model.maximise(self.votes, probabilities, outlying)
        self.log_weights = self._model.log_weights(self.votes, self.accuracy)

    def consensus(self, expected: Tensor) -> Consensus:
        """The draws are around the estimate, with the spread of the annotator's count of right answers."""
        votes, probabilities = self.votes, (expected.log() + self.log_weights).softmax(1)
        size = count_right(votes, probabilities).sum(1)
        count = draw_count(self.settings.draws, votes.items + votes.annotators * votes.classes**2)
        spread = torch.distributions.Beta(1 + size * self.accuracy, 1 + size * (1 - self.accuracy))
        accuracy = spread.sample((count,)).clamp(*self._model.bounds).float()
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
        density = Density(ClassModel(**settings.classes.model_dump()), data)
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
    flip = flip_model(settings.classes, votes, with_inputs=True)
    return Approximated(votes, settings, runtime) if flip is None else Maximised(votes, settings, flip)
