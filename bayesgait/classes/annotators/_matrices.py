"""The annotators' confusion matrices, whole or in factors. A row is a class, and a column an answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

ODDS = ("right_odds", "wrong_odds", "preference_odds")
"""The sites that hold matrices in factors."""


@dataclass(frozen=True, eq=False)
class Dense:
    """(..., A, C, C) matrices."""

    confusion: Tensor

    def dense(self) -> Tensor:
        return self.confusion

    def columns(self, annotator: Tensor, answer: Tensor) -> Tensor:
        """(..., N, C) the likelihood of each of N answers under each class."""
        return self.confusion.mT.flatten(-3, -2).index_select(
            -2, annotator * self.confusion.shape[-1] + answer
        )

    def answers(self, annotator: Tensor, classes: Tensor) -> Tensor:
        """(..., N, C) the distribution of N annotators' answers, to (..., N, C) distributions of classes."""
        chances = classes[..., 0, None] * self.confusion[..., annotator, 0, :]
        for true in range(1, classes.shape[-1]):
            chances += classes[..., true, None] * self.confusion[..., annotator, true, :]
        return chances

    def right_answers(self, perception: Tensor) -> Tensor:
        """(..., A, C) the chance of naming each class, after a (..., C, C) ``perception`` of it."""
        return (self.confusion.mT * perception.unsqueeze(-3)).sum(-1)

    def mean(self, weights: Tensor) -> Tensor:
        """(..., C, C) the sum under (..., A) weights."""
        return (weights[..., None, None] * self.confusion).sum(-3)


@dataclass(frozen=True, eq=False)
class Factored:
    """Matrices that are never built, for tables with too many annotators and classes. See :class:`Dense`.

    Annotator j's odds of answer t to class c are ``(right[j, c] if t == c else wrong[c, t]) *
    preference[j, t]``. ``right`` and ``preference`` are (..., A, C); ``wrong`` is (..., C, C), diagonal 0.
    """

    right: Tensor
    wrong: Tensor
    preference: Tensor

    @cached_property
    def _totals(self) -> Tensor:
        return self.preference @ self.wrong.mT + self.right * self.preference

    def dense(self) -> Tensor:
        odds = (self.right.diag_embed() + self.wrong.unsqueeze(-3)) * self.preference.unsqueeze(-2)
        return odds / self._totals.unsqueeze(-1)

    def columns(self, annotator: Tensor, answer: Tensor) -> Tensor:
        classes = self.wrong.shape[-1]
        right, preference = (
            part.flatten(-2).index_select(-1, annotator * classes + answer)[..., None]
            for part in (self.right, self.preference)
        )
        odds = self.wrong.mT.index_select(-2, answer) + nn.functional.one_hot(answer, classes) * right
        return odds * preference / self._totals.index_select(-2, annotator)

    def answers(self, annotator: Tensor, classes: Tensor) -> Tensor:
        scaled = classes / self._totals[..., annotator, :]
        odds = scaled @ self.wrong + scaled * self.right[..., annotator, :]
        return odds * self.preference[..., annotator, :]

    def right_answers(self, perception: Tensor) -> Tensor:
        undone = self._totals.reciprocal() @ (perception * self.wrong.mT).mT
        direct = perception.diagonal(0, -2, -1).unsqueeze(-2) * self.right / self._totals
        return (direct + undone) * self.preference

    def mean(self, weights: Tensor) -> Tensor:
        scaled = weights[..., None] / self._totals
        right = (scaled * self.right * self.preference).sum(-2)
        return self.wrong * (scaled.mT @ self.preference) + right.diag_embed()


Matrices = Dense | Factored


def matrices_in(values: Mapping[str, Tensor]) -> Matrices:
    return Dense(values["confusion"]) if "confusion" in values else Factored(*(values[name] for name in ODDS))


def off_diagonal(classes: int, like: Tensor) -> Tensor:
    """(C, C) ones, with zeros on the diagonal."""
    return 1 - torch.eye(classes, dtype=like.dtype, device=like.device)
