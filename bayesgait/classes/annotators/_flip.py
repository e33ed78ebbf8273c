"""One accuracy for each annotator: Long and Hua's Eq. 4, normalised or as printed."""

import math
from collections.abc import Iterator

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._base import AnnotatorModel, Beliefs, Crowd, accuracy_prior
from bayesgait.classes.annotators._dependence import Dependence
from bayesgait.classes.annotators._matrices import even_mistakes, flip_matrix

SURE = 1 - 1e-6
"""The accuracy of a lone annotator. It is short of 1 so that they may contradict themselves."""
PAPER_BOUNDS = (0.5, 0.999)
"""Below an accuracy of one half, Eq. 4 as printed makes a class that nobody chose the likeliest."""


class Flip(AnnotatorModel):
    """Wrong answers are spread evenly over the other classes."""

    bounds = (1e-4, 1 - 1e-4)
    normalised = True

    def sample_accuracy(self, votes: Votes, like: Tensor) -> Tensor:
        hits, misses = accuracy_prior(votes.classes)
        return pyro.sample("accuracy", dist.Beta(like + hits, like + misses))

    def sample_confusion(self, votes: Votes, like: Tensor) -> Tensor:
        with pyro.plate("annotators", votes.annotators, dim=-1, device=like.device):
            matrices = flip_matrix(self.sample_accuracy(votes, like), even_mistakes(votes.classes, like))
            return pyro.deterministic("confusion", matrices, event_dim=2)

    def log_weights(self, votes: Votes, confusion: Tensor, dependence: Dependence | None) -> Tensor:
        return votes.log_weights(confusion) if self.normalised else self._weights(votes, confusion[..., 0, 0])

    def _weights(self, votes: Votes, accuracy: Tensor) -> Tensor:
        mistakes = even_mistakes(votes.classes, accuracy, normalised=self.normalised)
        return votes.log_weights(flip_matrix(accuracy, mistakes))

    def update(self, votes: Votes, crowd: Crowd | None, beliefs: Beliefs) -> Crowd:
        tally = count_right(votes, beliefs.probabilities)[1]
        accuracy = self.maximise(votes, beliefs, tally[:, 0] / tally.sum(1))
        mistakes = even_mistakes(votes.classes, accuracy)
        values = {"confusion": flip_matrix(accuracy, mistakes)}
        return Crowd(accuracy, tally, mistakes, self._weights(votes, accuracy), values)

    def bound(
        self, votes: Votes, regular: Tensor, outlier: Tensor, accuracy: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The part of Eq. 13 that depends on the (A,) accuracies, and its gradient.

        ``regular`` (I, C) is q(y = c, z = 0) and ``outlier`` (I,) is q(z = 1). The flip adds its prior.
        """
        weights = self._weights(votes, accuracy)
        value = (regular * weights.nan_to_num(neginf=0.0)).sum()
        value = value + (outlier * (weights.logsumexp(1) - math.log(votes.classes))).sum()
        right = (regular + outlier[:, None] * weights.softmax(1))[votes.item, votes.answer]
        own = accuracy[votes.annotator]
        gradient = torch.zeros_like(accuracy).index_add_(
            0, votes.annotator, right / own - (1 - right) / (1 - own)
        )
        if self.normalised:
            hits, misses = accuracy_prior(votes.classes)
            value = value + (hits * accuracy.log() + misses * (1 - accuracy).log()).sum()
            gradient = gradient + hits / accuracy - misses / (1 - accuracy)
        return value, gradient

    def maximise(self, votes: Votes, beliefs: Beliefs, start: Tensor) -> Tensor:
        """(A,) the accuracies at the top of :meth:`bound`."""
        regular, outlier = (beliefs.probabilities - beliefs.outlying).clamp(min=0), beliefs.outlying.sum(1)
        low, high = self.bounds
        start = start.clamp(low, high)
        # In units of its standard error every accuracy has the same curvature, and a few steps suffice.
        unit = (start * (1 - start) / (torch.bincount(votes.annotator, minlength=len(start)) + 1)).sqrt()

        def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            value, gradient = self.bound(votes, regular, outlier, start.new_tensor(point) * unit)
            return -value.item(), -(gradient * unit).cpu().numpy()

        bounds = torch.stack([low / unit, high / unit], dim=1).tolist()
        found = minimize(
            loss,
            (start / unit).cpu().numpy(),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"gtol": 1e-3},
        )
        return (start.new_tensor(found.x) * unit).clamp(low, high)

    def draw(self, votes: Votes, crowd: Crowd, expected: Tensor, classes: Tensor) -> dict[str, Tensor]:
        accuracy = torch.stack([drawn for drawn, _ in draw_accuracies(votes, classes)]).clamp(*self.bounds)
        confusion = flip_matrix(accuracy.float(), crowd.mistakes.float())
        return {"accuracy": accuracy.float(), "confusion": confusion.clamp_(min=1e-12)}


class PrintedFlip(Flip):
    """Eq. 4 as printed: 1 - eps for each mismatch. It is a factor, and sums to 1 only for two classes."""

    bounds = PAPER_BOUNDS
    normalised = False

    def sample_accuracy(self, votes: Votes, like: Tensor) -> Tensor:
        return pyro.sample("accuracy", dist.Uniform(like + self.bounds[0], like + self.bounds[1]))


class Trusted(Flip):
    """With nobody to compare with, an annotator's errors cannot be told from outliers: assume none."""

    bounds = (SURE, SURE)

    def sample_accuracy(self, votes: Votes, like: Tensor) -> Tensor:
        return like.new_full((1,), SURE)

    def maximise(self, votes: Votes, beliefs: Beliefs, start: Tensor) -> Tensor:
        return torch.full_like(start, SURE)


def count_right(votes: Votes, probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """(N,) the chance that each label is right under (I, C) q(y), and the (A, 2) Beta posteriors of eps."""
    right = probabilities[votes.item, votes.answer]
    tally = right.new_tensor(accuracy_prior(votes.classes)).repeat(votes.annotators, 1)
    return right, tally.index_add_(0, votes.annotator, torch.stack([right, (1 - right).clamp(min=0)], dim=1))


def draw_accuracies(votes: Votes, drawn: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each draw of the (S, I) classes: (A,) accuracies, and the (A, C, C) counts behind them."""
    classes, (hits, misses) = votes.classes, accuracy_prior(votes.classes)
    for true in drawn:
        cell = (votes.annotator * classes + true[votes.item]) * classes + votes.answer
        counts = cell.bincount(minlength=votes.annotators * classes**2).view(-1, classes, classes).double()
        right = counts.diagonal(0, 1, 2).sum(1)
        yield torch.distributions.Beta(hits + right, misses + counts.sum((1, 2)) - right).sample(), counts
