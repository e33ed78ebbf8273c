"""Class labels as tensors, and what they say about each item's class (Long and Hua's Eqs. 4 and 7)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from bayesgait.core._labels import Labels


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
    def lone(self) -> bool:
        """Whether there is one annotator, and nothing to compare them with."""
        return self.annotators == 1 and self.gold is None

    @cached_property
    def workload(self) -> Tensor:
        """(A,) each annotator's share of the labels."""
        return self.answer_counts().sum(1) / max(1, len(self.item))

    @cached_property
    def cells(self) -> tuple[Tensor, Tensor, Tensor]:
        """The annotators and answers of the distinct pairs of the two, and (N,) each label's pair."""
        pairs, cell = (self.annotator * self.classes + self.answer).unique(return_inverse=True)
        return pairs // self.classes, pairs % self.classes, cell

    def answer_counts(self) -> Tensor:
        """(A, C) how often each annotator gave each answer, in float64."""
        cell = self.annotator * self.classes + self.answer
        return cell.bincount(minlength=self.annotators * self.classes).view(-1, self.classes).double()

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
