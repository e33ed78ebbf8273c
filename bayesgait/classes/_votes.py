"""Class labels as tensors, and what they say about each item's class (Long and Hua's Eqs. 4 and 7)."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from bayesgait.core._labels import Labels

SURE = 1 - 1e-6
"""The accuracy of a lone annotator. It is short of 1 so that they may contradict themselves."""
PAPER_BOUNDS = (0.5, 0.999)
"""Below an accuracy of one half, Eq. 4 as printed makes a class that nobody chose the likeliest."""
CONCENTRATION = 30.0
"""Prior median of kappa: how many labels of a class it takes to outweigh an annotator's usual matrix."""
EASE = 0.2
"""The prior sd of a class's log ease. Labels can hardly tell a hard class from a large one: with its ease
left free, a class swallows the one that it is mistaken for."""
PREFERENCE = 5.0
"""Shape and rate of the Gamma prior on an annotator's preference for an answer."""


@dataclass(frozen=True)
class Votes:
    """N class labels.

    Attributes
    ----------
    item, annotator, answer : (N,) long
        Positions among the I items, A annotators and C classes.
    items, annotators, classes
        I, A and C. Any of them may be without labels.
    gold : (I,) long or None
        An item's known class, or -1.
    """

    item: Tensor
    annotator: Tensor
    answer: Tensor
    items: int
    annotators: int
    classes: int
    gold: Tensor | None = None

    @classmethod
    def from_labels(cls, labels: Labels, device: torch.device | str = "cpu") -> Self:
        item, annotator, answer = (
            torch.tensor(column, device=device) for column in (labels.item, labels.annotator, labels.answer)
        )
        return cls(item, annotator, answer, len(labels.items), len(labels.annotators), len(labels.scale))

    @property
    def trusted(self) -> bool:
        """With nobody to compare with, an annotator's errors cannot be told from outliers: assume none."""
        return self.annotators == 1 and self.gold is None

    def informed(self) -> Tensor:
        """Positions of the items that have a label or a known class, in rising order."""
        found = torch.bincount(self.item, minlength=self.items) > 0
        return (found if self.gold is None else found | (self.gold >= 0)).nonzero()[:, 0]

    def select(self, items: Tensor) -> Self:
        """The labels of these distinct items, which are numbered afresh in the order given."""
        place = self.item.new_full((self.items,), -1)
        place[items] = torch.arange(len(items), device=items.device)
        rows = place[self.item] >= 0
        return replace(
            self,
            item=place[self.item[rows]],
            annotator=self.annotator[rows],
            answer=self.answer[rows],
            items=len(items),
            gold=None if self.gold is None else self.gold[items],
        )

    def pool(self, per_label: Tensor) -> Tensor:
        """(..., I, C) log w: sum the (..., N, C) log-likelihoods by item, and apply the gold classes."""
        shape = (*per_label.shape[:-2], self.items, self.classes)
        total = per_label.new_zeros(shape).index_add(-2, self.item, per_label)
        if self.gold is None:
            return total
        gold = self.gold.unsqueeze(-1)
        return total.masked_fill(
            (gold >= 0) & (gold != torch.arange(self.classes, device=gold.device)), -torch.inf
        )

    def log_weights(self, confusion: Tensor) -> Tensor:
        """(..., I, C) log w under the (..., A, C, C) matrices, whose rows are true classes."""
        return self.pool(confusion.mT[..., self.annotator, self.answer, :].log())

    def shares(self) -> Tensor:
        """(I, C) each class's share of an item's labels, in float64; even for an item with none."""
        marks = torch.nn.functional.one_hot(self.answer, self.classes).double()
        counts = self.pool(marks).add(1e-9).clamp(min=0)
        return counts / counts.sum(-1, keepdim=True)


def accuracy_prior(classes: int) -> tuple[float, float]:
    """The Beta prior of an accuracy: worth four labels, and centred 60% of the way from chance to 1."""
    mean = 0.6 + 0.4 / classes
    return 4 * mean, 4 * (1 - mean)


def flip_matrix(accuracy: Tensor, mistakes: Tensor) -> Tensor:
    """(..., A, C, C) each of the (..., A) accuracies on the diagonal, and the rest shared as ``mistakes`` is.

    ``mistakes`` is (..., C, C) with a zero diagonal. Eq. 4 as printed has ones elsewhere, so that its rows
    sum to 1 only for two classes.
    """
    right = accuracy[..., None, None]
    identity = torch.eye(mistakes.shape[-1], dtype=accuracy.dtype, device=accuracy.device)
    return right * identity + (1 - right) * mistakes


def usual_matrix(accuracy: Tensor, mistakes: Tensor, ease: Tensor, preference: Tensor) -> Tensor:
    """(..., A, C, C) the prior mean of the confusion matrices.

    It is the flip matrix with the odds of a right answer multiplied by the class's ``ease`` (..., C), and the
    odds of each answer by the annotator's ``preference`` (..., A, C) for it.
    """
    odds = flip_matrix(accuracy, mistakes) * (1 + (ease - 1).diag_embed()) * preference.unsqueeze(-2)
    return odds / odds.sum(-1, keepdim=True)


def even_mistakes(classes: int, like: Tensor, *, normalised: bool = True) -> Tensor:
    """(C, C) mistakes that favour no class."""
    others = 1 - torch.eye(classes, dtype=like.dtype, device=like.device)
    return others / (classes - 1) if normalised else others
