"""Dividing labels into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels
from bayesgait.scores.study._study import with_ids

USUAL_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Folds:
    """Whole units are held out together: annotators, or items in their (I,) ``groups``.

    ``of_unit`` (U,) is each one's fold.
    """

    groups: Index | None
    of_unit: Index

    def __len__(self) -> int:
        return int(self.of_unit.max()) + 1

    def units(self, labels: Labels) -> Index:
        """(N, 2) each row's, which is the same one twice but in a comparison."""
        if self.groups is None:
            return np.column_stack([labels.annotator] * 2)
        second = labels.item if labels.second is None else labels.second
        return self.groups[np.column_stack([labels.item, second])]

    def split(self, labels: Labels, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """(N,) the training and the held-out rows.

        A comparison across the divide is neither. A ranking is cut in two, and each part keeps its order.
        """
        inside = self.of_unit[self.units(labels)] == fold
        return _in_order(labels, ~inside.any(1)), _in_order(labels, inside.all(1))


def _in_order(labels: Labels, rows: np.ndarray) -> np.ndarray:
    """The rows, but for those of rankings that are left with a single rank."""
    if labels.ranking is None:
        return rows
    ranks = pd.Series(labels.answer).where(rows).groupby(labels.ranking).transform("nunique")
    return rows & (ranks > 1).to_numpy()


def make_folds(
    tables: Sequence[Labels], by: str, groups: Index | None, count: int | None, seed: int
) -> Folds:
    """The ``tables`` have the same ids."""
    folds = Folds(groups, np.zeros(0, np.int64))
    sizes = np.bincount(np.concatenate([folds.units(table).ravel() for table in tables]))
    count = min(USUAL_FOLDS, len(sizes)) if count is None else count
    if len(sizes) < 2:
        raise InputError(f"There is only one {by}, so none can be held out.")
    if not 2 <= count <= len(sizes):
        raise InputError(f"--folds must be from 2 to {len(sizes):,}, the number of {by} ids; not {count}.")
    # The largest first, each into the emptiest fold, and at random among equals.
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    of_unit, filled = np.empty(len(sizes), np.int64), np.zeros(count)
    for unit in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        of_unit[unit] = filled.argmin()
        filled[of_unit[unit]] += sizes[unit]
    return replace(folds, of_unit=np.arange(count) if count == len(sizes) else of_unit)


def subset(labels: Labels, rows: np.ndarray) -> Labels:
    """These rows, with no trace of the other rows' items, annotators and ranks."""
    own = labels.select(rows)
    if own.ranking is not None:
        ranks = pd.Series(own.answer).groupby(own.ranking).rank("dense").to_numpy(np.int64) - 1
        own = replace(own, answer=ranks, ranking=np.unique(own.ranking, return_inverse=True)[1])
    sides = own.item if own.second is None else np.append(own.item, own.second)
    items = tuple(own.items[at] for at in np.unique(sides))
    annotators = tuple(own.annotators[at] for at in np.unique(own.annotator))
    return replace(with_ids(own, items, annotators, own.attributes), skipped={}, abstentions={})
