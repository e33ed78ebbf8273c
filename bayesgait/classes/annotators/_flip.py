"""One accuracy for each annotator: Long and Hua's Eq. 4, normalised or as printed."""

import pyro
import pyro.distributions as dist
from torch import Tensor

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._matrices import Dense, Matrices, off_diagonal
from bayesgait.core._settings._classes import ClassSettings

BOUNDS = {
    "flip": (1e-4, 1 - 1e-4),
    # Below an accuracy of one half, Eq. 4 as printed makes a class that nobody chose the likeliest.
    "paper": (0.5, 0.999),
    # A lone annotator's errors cannot be told from outliers. They may only contradict themselves.
    "trusted": (1 - 1e-6, 1 - 1e-6),
}
"""The range of an accuracy, under each kind of flip."""


def flip_kind(settings: ClassSettings, votes: Votes, *, with_inputs: bool) -> str | None:
    """None for the default matrices. Without inputs, a lone annotator has those, and the prior's accuracy."""
    if votes.lone and (with_inputs or settings.annotators != "dependent"):
        return "trusted"
    return settings.annotators if settings.annotators in BOUNDS else None


def accuracy_prior(classes: int) -> tuple[float, float]:
    """The Beta prior of an accuracy: worth four labels, and centred 60% of the way from chance to 1."""
    mean = 0.6 + 0.4 / classes
    return 4 * mean, 4 * (1 - mean)


def sample_flip(kind: str, votes: Votes, like: Tensor) -> Tensor:
    """(A, C, C) the site ``confusion``, from the site ``accuracy``."""
    (low, high), (hits, misses) = BOUNDS[kind], accuracy_prior(votes.classes)
    with pyro.plate("annotators", votes.annotators, dim=-1, device=like.device):
        if kind == "trusted":
            accuracy = like.new_full((1,), high)
        elif kind == "paper":
            accuracy = pyro.sample("accuracy", dist.Uniform(like + low, like + high))
        else:
            accuracy = pyro.sample("accuracy", dist.Beta(like + hits, like + misses))
        return pyro.deterministic("confusion", flip_matrix(accuracy, votes.classes), event_dim=2)


def flip_matrix(accuracy: Tensor, classes: int, *, normalised: bool = True) -> Tensor:
    """(..., A, C, C) each of the (..., A) accuracies on the diagonal, and the rest spread evenly.

    Eq. 4 as printed is not ``normalised``: it has 1 - eps in every other cell, so it is only a factor.
    """
    right, others = accuracy[..., None, None], off_diagonal(classes, accuracy)
    return right * (1 - others) + (1 - right) * others / (classes - 1 if normalised else 1)


def likelihood_of(matrices: Matrices, settings: ClassSettings) -> Matrices:
    """What labels are weighed by: the matrices themselves, unless Eq. 4 is taken as printed."""
    if settings.annotators != "paper":
        return matrices
    confusion = matrices.dense()
    return Dense(flip_matrix(confusion[..., 0, 0], confusion.shape[-1], normalised=False))
