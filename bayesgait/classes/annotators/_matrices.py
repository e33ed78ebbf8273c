"""The annotators' confusion matrices, whole or in factors. A row is a class, and a column an answer."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from bayesgait.core._ids import Index


@dataclass(frozen=True, eq=False)
class Dense:
    """(..., A, C, C) matrices."""

    confusion: Tensor

    def dense(self) -> Tensor:
        return self.confusion

    def select(self, draws: slice | Index) -> "Dense":
        return Dense(self.confusion[draws])

    def columns(self, annotator: Tensor, answer: Tensor) -> Tensor:
        """(..., N, C) the likelihood of each of N answers under each class."""
        return self.confusion.mT[..., annotator, answer, :]

    def answers(self, annotator: Tensor, classes: Tensor) -> Tensor:
        """(..., N, C) the distribution of N annotators' answers, to (..., N, C) distributions of classes."""
        chances = classes[..., 0, None] * self.confusion[..., annotator, 0, :]
        for true in range(1, classes.shape[-1]):
            chances += classes[..., true, None] * self.confusion[..., annotator, true, :]
        return chances

    def entries(self, answer: Tensor, perception: Tensor) -> Tensor:
        """(..., A, C) the chance of each class's own (A, C) answer, after a (C, C) ``perception`` of it."""
        columns = self.confusion.mT.gather(-2, answer[..., None].expand_as(self.confusion))
        return columns.mul_(perception).sum(-1)

    def diagonals(self) -> Tensor:
        """(..., A, C) the chances of right answers."""
        return self.confusion.diagonal(0, -2, -1)

    def mean(self, weights: Tensor) -> Tensor:
        """(..., C, C) the sum under (..., A) weights."""
        return (weights[..., None, None] * self.confusion).sum(-3)


@dataclass(frozen=True, eq=False)
class Factored:
    """Matrices that are never built, for tables with too many annotators and classes. See :class:`Dense`.

    Annotator j's odds of answer t to class c are ``(right[j, c] if t == c else wrong[c, t]) *
    preference[j, t]``. ``right`` and ``preference`` are (..., A, C); ``wrong`` is (C, C), with diagonal 0.
    """

    right: Tensor
    wrong: Tensor
    preference: Tensor

    @cached_property
    def _totals(self) -> Tensor:
        return self.preference @ self.wrong.T + self.right * self.preference

    def select(self, draws: slice | Index) -> "Factored":
        return Factored(self.right[draws], self.wrong, self.preference[draws])

    def dense(self) -> Tensor:
        odds = (self.right.diag_embed() + self.wrong) * self.preference.unsqueeze(-2)
        return odds / self._totals.unsqueeze(-1)

    def columns(self, annotator: Tensor, answer: Tensor) -> Tensor:
        hit = nn.functional.one_hot(answer, len(self.wrong))
        odds = self.wrong.T[answer] + hit * self.right[..., annotator, answer, None]
        return odds * self.preference[..., annotator, answer, None] / self._totals[..., annotator, :]

    def answers(self, annotator: Tensor, classes: Tensor) -> Tensor:
        scaled = classes / self._totals[..., annotator, :]
        odds = scaled @ self.wrong + scaled * self.right[..., annotator, :]
        return odds * self.preference[..., annotator, :]

    def entries(self, answer: Tensor, perception: Tensor) -> Tensor:
        """It leaves out the small chance that a wrong answer undoes a wrong perception."""
        true = torch.arange(len(self.wrong), device=answer.device)
        odds = torch.where(answer == true, self.right, self.wrong[true, answer]) * perception.diagonal()
        return odds * self.preference.gather(-1, answer.expand_as(self.preference)) / self._totals

    def diagonals(self) -> Tensor:
        return self.right * self.preference / self._totals

    def mean(self, weights: Tensor) -> Tensor:
        scaled = weights[..., None] / self._totals
        right = (scaled * self.right * self.preference).sum(-2)
        return self.wrong * (scaled.mT @ self.preference) + right.diag_embed()


Matrices = Dense | Factored


def right_answers(matrices: Matrices, annotators: int, shares: Tensor, perception: Tensor) -> Tensor:
    """(..., A) each annotator's chance of a right answer, where the classes have these (C,) shares."""
    own = torch.arange(len(shares), device=shares.device).expand(annotators, -1)
    return matrices.entries(own, perception) @ shares


def flip_matrix(accuracy: Tensor, mistakes: Tensor) -> Tensor:
    """(..., A, C, C) each of the (..., A) accuracies on the diagonal, and the rest shared as ``mistakes`` is.

    ``mistakes`` is (..., C, C) with a zero diagonal. Eq. 4 as printed has ones elsewhere, so that its rows
    sum to 1 only for two classes.
    """
    right = accuracy[..., None, None]
    identity = torch.eye(mistakes.shape[-1], dtype=accuracy.dtype, device=accuracy.device)
    return right * identity + (1 - right) * mistakes


def even_mistakes(classes: int, like: Tensor, *, normalised: bool = True) -> Tensor:
    """(C, C) mistakes that favour no class."""
    others = 1 - torch.eye(classes, dtype=like.dtype, device=like.device)
    return others / (classes - 1) if normalised else others


def around_diagonal(shares: Tensor) -> Tensor:
    """(..., C, C - 1) -> (..., C, C), with zeros on the diagonal."""
    return nn.functional.pad(shares.tril(-1), (0, 1)) + nn.functional.pad(shares.triu(), (1, 0))


def off_diagonal(matrix: Tensor) -> Tensor:
    """(C, C) -> (C, C - 1), the inverse of :func:`around_diagonal`."""
    return torch.tril(matrix[:, :-1], -1) + torch.triu(matrix[:, 1:])
