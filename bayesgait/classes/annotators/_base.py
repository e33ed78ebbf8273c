"""The seam between the annotators and everything else: the Pyro model, the engines and the posterior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import torch
from torch import Tensor

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._dependence import Dependence
from bayesgait.classes.annotators._matrices import Dense, Factored, Matrices
from bayesgait.core._runtime import Convergence

ROUNDS_PER_SWEEP = 5
"""A step that needs no factorisation is so cheap that ``max_sweeps`` allows this many."""


@dataclass(frozen=True, eq=False)
class Crowd:
    """What is known of the annotators.

    Attributes
    ----------
    accuracy : (A,)
        eps, the chance of a right answer.
    tally : (A, 2)
        A Beta posterior of eps: right and wrong answers, the prior's included.
    mistakes : (C, C)
        Where the crowd's wrong answers go.
    log_weights : (I, C)
        log w, the likelihood of an item's labels under each class: the apparent one, if there is dependence.
    values
        The annotator model's own estimates, by name. They include ``confusion`` or its factors.
    """

    accuracy: Tensor
    tally: Tensor
    mistakes: Tensor
    log_weights: Tensor
    values: dict[str, Tensor]

    @property
    def matrices(self) -> Matrices:
        return matrices_in(self.values)

    @property
    def confusion(self) -> Tensor:
        """(A, C, C) P(answer | class), over easy and hard items together. Rows sum to 1."""
        return self.perception @ self.matrices.dense()

    @property
    def perception(self) -> Tensor:
        """(C, C) P(perceived class | class): the identity, unless some items are hard."""
        if self.dependence is None:
            return torch.ones_like(self.mistakes[0]).diag()
        return self.dependence.perception()

    @property
    def dependence(self) -> Dependence | None:
        if "misleading_rate" not in self.values:
            return None
        return Dependence(*(self.values[part.name] for part in fields(Dependence)))

    def tensors(self) -> dict[str, Tensor]:
        return self.values | {part.name: getattr(self, part.name) for part in fields(self)[:-1]}

    @classmethod
    def restore(cls, tensors: dict[str, Tensor]) -> Self:
        values = dict(tensors)
        named = {part.name: values.pop(part.name) for part in fields(cls)[:-1]}
        return cls(**named, values=values)


def matrices_in(values: dict[str, Tensor]) -> Matrices:
    if "confusion" in values:
        return Dense(values["confusion"])
    return Factored(*(values[f"{part.name}_odds"] for part in fields(Factored)))


def as_values(matrices: Matrices) -> dict[str, Tensor]:
    """The inverse of :func:`matrices_in`."""
    if isinstance(matrices, Dense):
        return {"confusion": matrices.confusion}
    return {f"{part.name}_odds": getattr(matrices, part.name) for part in fields(matrices)}


class Beliefs(NamedTuple):
    """An E-step's (I, C) results: P(y) before each item's own labels, q(y), and q(y, z = 1)."""

    expected: Tensor
    probabilities: Tensor
    outlying: Tensor


class Start(NamedTuple):
    """A first estimate, and its (I, C) q(y). ``search`` is given if that is already the labels' own fit."""

    crowd: Crowd
    probabilities: Tensor
    search: Convergence | None = None


class AnnotatorModel(ABC):
    """How labels come about given the classes: its sites, their likelihood, and their estimation."""

    @abstractmethod
    def sample_confusion(self, votes: Votes, like: Tensor) -> Tensor:
        """Pyro's sites, up to (..., A, C, C) ``confusion``. ``like`` is a zero of the dtype and device."""

    def sample_dependence(self, votes: Votes, confusion: Tensor, shares: Tensor) -> Dependence | None:
        """Pyro's sites for what ties an item's labels together, if anything does."""
        return None

    def log_weights(self, votes: Votes, confusion: Tensor, dependence: Dependence | None) -> Tensor:
        """(..., I, C) log w."""
        if dependence is None:
            return votes.log_weights(confusion)
        return dependence.log_weights(votes, Dense(confusion))

    def start(self, votes: Votes, guess: Tensor | None, earlier: Crowd | None = None) -> Start:
        """It may use an (I, C) ``guess`` of q(y), and an ``earlier`` estimate of these annotators."""
        guess = votes.shares() if guess is None else guess
        return Start(self.update(votes, None, Beliefs(guess, guess, torch.zeros_like(guess))), guess)

    @abstractmethod
    def update(self, votes: Votes, crowd: Crowd | None, beliefs: Beliefs) -> Crowd:
        """One M-step."""

    @abstractmethod
    def draw(self, votes: Votes, crowd: Crowd, expected: Tensor, classes: Tensor) -> dict[str, Tensor]:
        """(S, ...) posterior draws on the CPU, one for each draw of the (S, I) classes."""


def accuracy_prior(classes: int) -> tuple[float, float]:
    """The Beta prior of an accuracy: worth four labels, and centred 60% of the way from chance to 1."""
    mean = 0.6 + 0.4 / classes
    return 4 * mean, 4 * (1 - mean)


def outside_plates(value: Tensor, event_dim: int) -> Tensor:
    """Keep a batch of draws off the plates' dimension, where ``Predictive`` puts those that it is given."""
    return value.unsqueeze(1) if value.ndim == event_dim + 1 else value


def without_plates(value: Tensor, event_dim: int) -> Tensor:
    """A site outside the plates, with only its draws before its own dimensions."""
    return outside_plates(value, event_dim).squeeze(-1 - event_dim) if value.ndim > event_dim else value
