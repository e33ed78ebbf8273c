"""Class labels as tensors, and what they say about each item's class (Long and Hua's Eqs. 4 and 7)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from bayesgait.core._labels import Labels


class _Groups(NamedTuple):
    """Rows of a table, listed group after group, and where each group begins."""

    rows: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, rows: Tensor, group: Tensor, groups: int) -> Self:
        sizes = group.bincount(minlength=groups)
        return cls(rows[group.argsort(stable=True)], sizes.cumsum(0) - sizes)

    def sums(self, table: Tensor) -> Tensor:
        return torch.nn.functional.embedding_bag(self.rows, table.contiguous(), self.offsets, mode="sum")


class _Pooled(torch.autograd.Function):
    """A product with a sparse matrix of counts. Torch's own gradient would sort the labels at every call."""

    @staticmethod
    def forward(context: Any, table: Tensor, groups: _Groups, transposed: _Groups) -> Tensor:
        context.transposed = transposed
        return groups.sums(table.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed.sums(gradient), None, None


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

    @cached_property
    def known(self) -> tuple[Tensor, Tensor]:
        """(G,) the gold items, and their classes."""
        gold = self.item[:0] if self.gold is None else self.gold
        return (gold >= 0).nonzero()[:, 0], gold[gold >= 0]

    @cached_property
    def _groups(self) -> tuple[_Groups, _Groups]:
        annotator, _, cell = self.cells
        return _Groups.of(cell, self.item, self.items), _Groups.of(self.item, cell, len(annotator))

    def pool(self, by_cell: Tensor) -> Tensor:
        """(I, ...) the sums over each item's labels of a table with a row for each of :attr:`cells`."""
        return _Pooled.apply(by_cell.flatten(1), *self._groups).view(self.items, *by_cell.shape[1:])

    def shares(self) -> Tensor:
        """(I, C) each class's share of an item's labels, in float64; even for an item with none."""
        marks = torch.nn.functional.one_hot(self.cells[1], self.classes).double()
        counts = self.with_gold(self.pool(marks) + 1e-9)
        return counts / counts.sum(-1, keepdim=True)

    def with_gold(self, probabilities: Tensor) -> Tensor:
        """(..., I, C) the same, but certain where the class is known."""
        if self.gold is None:
            return probabilities
        certain = self.gold[:, None] == torch.arange(self.classes, device=self.gold.device)
        return torch.where(self.gold[:, None] >= 0, certain.to(probabilities.dtype), probabilities)
