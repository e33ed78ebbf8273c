"""Who answered which question: what the checks need of a table, whatever its answers."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesgait.checks._alpha import units
from bayesgait.core._ids import Ids, Index
from bayesgait.core._labels import Labels, attribute_scales


def named(ids: Ids, index: Index) -> np.ndarray:
    """The ids at these positions, each keeping its own type."""
    return np.fromiter(ids, dtype=object, count=len(ids))[index]


def with_total(values: np.ndarray) -> np.ndarray:
    """(A, ...) -> (A + 1, ...): each annotator's, and then everyone's."""
    return np.concatenate([values, values.sum(0, keepdims=True)])


def pairs_within(group: Index) -> tuple[Index, Index]:
    """Every two positions, the earlier first, that hold the same value of the sorted ``group``."""
    place = np.arange(len(group))
    later = np.searchsorted(group, group, side="right") - place - 1
    left = np.repeat(place, later)
    return left, left + 1 + np.arange(len(left)) - np.repeat(later.cumsum() - later, later)


def place_within(group: Index) -> Index:
    """How many earlier positions hold the same value of the sorted ``group``."""
    return np.arange(len(group)) - np.searchsorted(group, group)


class Questions:
    """A table's rows, grouped.

    Attributes
    ----------
    labels
        The table. If it always lists the winner on one side, its sides are an answer rather than part of the
        question, and so its pairs are put in the order of their ids.
    turned : (N,) bool
        The rows that this reversed.
    question, swapped : (N,)
        See :func:`bayesgait.checks._alpha.units`.
    grades : (K,)
        The scale as whole numbers; for classes, their positions.
    subject : (I,)
        Whose each item is. By default every item is a subject.
    names : (A + 1,)
        The annotators, and None for everyone.
    """

    def __init__(self, labels: Labels, *, sided: bool = False, subject: Index | None = None) -> None:
        """``sided`` takes the sides as they are, whatever the answers."""
        self.size = len(labels.scale)
        self.ordered = labels.kind != "classes"
        self.grades = np.array(labels.scale if self.ordered else range(self.size), dtype=float)
        self.question, swapped = units(labels)
        given = self.grades[labels.answer]
        self.sided = sided or (
            labels.second is not None and labels.sided and bool((given > 0).any() and (given < 0).any())
        )
        self.turned, self.swapped = swapped & (not self.sided), swapped & self.sided
        if labels.second is not None and not self.sided:
            labels = replace(
                labels,
                item=np.minimum(labels.item, labels.second),
                second=np.maximum(labels.item, labels.second),
                answer=np.where(self.turned, self.size - 1 - labels.answer, labels.answer),
            )
        self.labels, self.subject = labels, np.arange(len(labels.items)) if subject is None else subject
        self.count = int(self.question.max()) + 1
        self.annotators = len(labels.annotators)
        self.names = np.fromiter((*labels.annotators, None), dtype=object)
        self.workload = np.bincount(labels.annotator, minlength=self.annotators)

    @cached_property
    def numbers(self) -> np.ndarray:
        """(R, K) :attr:`grades` in each attribute's own numbers, such as 1.5."""
        labels = self.labels
        if not self.ordered:
            return self.grades[None]
        scales = enumerate(np.array(scale, dtype=float) for scale in attribute_scales(labels))
        return np.array([np.interp(self.grades, scale, labels.grade_values(at)) for at, scale in scales])

    @cached_property
    def votes(self) -> tuple[Index, Index]:
        """A vote is one annotator's rows for one question: each vote's first row, and each row's vote."""
        key = self.question * self.annotators + self.labels.annotator
        return np.unique(key, return_index=True, return_inverse=True)[1:]

    @cached_property
    def sides(self) -> tuple[Index, Index]:
        """Each mention of an item: its row, and its place in the flattened (I, R). Second items last."""
        labels = self.labels
        items = labels.item if labels.second is None else np.concatenate([labels.item, labels.second])
        rows = np.arange(len(items)) % len(labels)
        return rows, items * len(labels.attributes) + labels.attribute[rows]

    def facing(self, values: np.ndarray) -> np.ndarray:
        """(N,) grades as they bear on each of :attr:`sides`."""
        return values if self.labels.second is None else np.concatenate([values, -values])

    def aligned(self, answers: Index) -> Index:
        """(N,) positions on the scale, as if every pair had been shown in the order of its ids."""
        return np.where(self.swapped, self.size - 1 - answers, answers)

    def by_annotator(self, values: np.ndarray) -> np.ndarray:
        """(A,) sums of (N,) values."""
        return np.bincount(self.labels.annotator, values, self.annotators)
