"""One accuracy for each annotator: Long and Hua's Eq. 4, normalised or as printed."""

import math

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._dependence import Dependence
from bayesgait.classes.annotators._matrices import Dense, Matrices, flip_matrix
from bayesgait.core._settings._classes import ClassSettings

SURE = 1 - 1e-6
"""The accuracy of a lone annotator. It is short of 1 so that they may contradict themselves."""
PAPER_BOUNDS = (0.5, 0.999)
"""Below an accuracy of one half, Eq. 4 as printed makes a class that nobody chose the likeliest."""


def accuracy_prior(classes: int) -> tuple[float, float]:
    """The Beta prior of an accuracy: worth four labels, and centred 60% of the way from chance to 1."""
    mean = 0.6 + 0.4 / classes
    return 4 * mean, 4 * (1 - mean)


class Flip:
    """Wrong answers are spread evenly over the other classes."""

    bounds = (1e-4, 1 - 1e-4)
    normalised = True

    def sample_accuracy(self, votes: Votes, like: Tensor) -> Tensor:
        hits, misses = accuracy_prior(votes.classes)
        return pyro.sample("accuracy", dist.Beta(like + hits, like + misses))

    def sample_confusion(self, votes: Votes, like: Tensor) -> Tensor:
        with pyro.plate("annotators", votes.annotators, dim=-1, device=like.device):
            matrices = flip_matrix(self.sample_accuracy(votes, like), votes.classes)
            return pyro.deterministic("confusion", matrices, event_dim=2)

    def log_weights(self, votes: Votes, accuracy: Tensor) -> Tensor:
        """(I, C) log w, the likelihood of an item's labels and gold under each class."""
        matrices = Dense(flip_matrix(accuracy, votes.classes, normalised=self.normalised))
        labels = Dependence.none(votes.classes, accuracy)
        return labels.item_terms(votes, labels.cell_terms(votes, matrices), labels.levels)[:, 0]

    @torch.enable_grad()
    def bound(
        self, votes: Votes, regular: Tensor, outlier: Tensor, accuracy: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The part of Eq. 13 that depends on the (A,) accuracies, and its gradient.

        ``regular`` (I, C) is q(y = c, z = 0) and ``outlier`` (I,) is q(z = 1). The flip adds its prior.
        """
        weights = self.log_weights(votes, accuracy := accuracy.detach().requires_grad_())
        value = (regular * weights).sum() + (outlier * (weights.logsumexp(1) - math.log(votes.classes))).sum()
        if self.normalised:
            hits, misses = accuracy_prior(votes.classes)
            value = value + (hits * accuracy.log() + misses * (1 - accuracy).log()).sum()
        return value.detach(), torch.autograd.grad(value, accuracy)[0]

    def maximise(self, votes: Votes, probabilities: Tensor, outlying: Tensor) -> Tensor:
        """(A,) the accuracies at the top of :meth:`bound`, for the (I, C) q(y) and q(y, z = 1)."""
        regular, outlier = (probabilities - outlying).clamp(min=0), outlying.sum(1)
        (low, high), tally = self.bounds, count_right(votes, probabilities)
        start = (tally[:, 0] / tally.sum(1)).clamp(low, high)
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

    def maximise(self, votes: Votes, probabilities: Tensor, outlying: Tensor) -> Tensor:
        return probabilities.new_full((1,), SURE)


def flip_model(settings: ClassSettings, votes: Votes, *, with_inputs: bool) -> Flip | None:
    """None for the default matrices. Without inputs, a lone annotator has those, and the prior's accuracy."""
    if votes.lone and (with_inputs or settings.annotators != "dependent"):
        return Trusted()
    return {"flip": Flip(), "paper": PrintedFlip()}.get(settings.annotators)


def likelihood_of(matrices: Matrices, settings: ClassSettings) -> Matrices:
    """What labels are weighed by: the matrices themselves, unless Eq. 4 is taken as printed."""
    if settings.annotators != "paper":
        return matrices
    confusion = matrices.dense()
    return Dense(flip_matrix(confusion[..., 0, 0], confusion.shape[-1], normalised=False))


def count_right(votes: Votes, probabilities: Tensor) -> Tensor:
    """(A, 2) the Beta posteriors of eps under (I, C) q(y): right and wrong answers, the prior's included."""
    right = probabilities[votes.item, votes.answer]
    tally = right.new_tensor(accuracy_prior(votes.classes)).repeat(votes.annotators, 1)
    return tally.index_add_(0, votes.annotator, torch.stack([right, (1 - right).clamp(min=0)], dim=1))
