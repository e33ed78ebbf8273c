"""Dividing labels into folds."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Index, encode, positions
from bayesgait.core._labels import Labels
from bayesgait.tables._truth import read_items

USUAL_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Folds:
    """Whole units, which are items, annotators or groups of items, are held out together.

    ``units`` (N, 2) are each label's, the same one twice but in a comparison. ``of_unit`` (U,) is its fold.
    """

    by: str
    units: Index
    of_unit: Index

    def __len__(self) -> int:
        return int(self.of_unit.max()) + 1

    def split(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """(N,) the training and the held-out labels. A comparison across the divide is neither."""
        inside = self.of_unit[self.units] == fold
        return ~inside.any(1), inside.all(1)


def make_folds(
    labels: Labels, *, by: str, items: Any, group: str | None, count: int | None, seed: int
) -> Folds:
    if (items is None) != (group is None):
        raise InputError("--group names a column of the table of --items, so give both or neither.")
    if by not in ("item", "annotator") or (by == "annotator" and group is not None):
        raise InputError(
            f"Folds are by 'item', which --group may gather, or else by 'annotator'; not {by!r}."
        )
    if by == "annotator":
        units = np.column_stack([labels.annotator] * 2)
    else:
        units = np.column_stack([labels.item, labels.item if labels.second is None else labels.second])
        if group is not None:
            by, units = group, _groups(labels, items, group)[units]
    sizes = np.bincount(units.ravel())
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
    return Folds(by, units, np.arange(count) if count == len(sizes) else of_unit)


def _groups(labels: Labels, source: Any, group: str) -> Index:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "The table of items"
    table = read_items(source)
    if group not in table:
        raise InputError(f"{name} has no column {group!r}. Its columns are {name_list(table.columns, 12)}.")
    cells = [
        "" if blank else str(cell).strip()
        for cell, blank in zip(table[group], table[group].isna(), strict=True)
    ]
    own = ["" if at < 0 else cells[at] for at in positions(table["item"], labels.items)]
    if lacking := [item for item, cell in zip(labels.items, own, strict=True) if not cell]:
        raise InputError(f"{name} gives no {group!r} for the labelled items {name_list(lacking)}.")
    return encode([cell.casefold() for cell in own])[1]


def subset(labels: Labels, rows: np.ndarray) -> Labels:
    """These rows, with no trace of the other rows' items and annotators."""
    own = labels.select(rows)
    items, sides = np.unique(
        [own.item] if own.second is None else [own.item, own.second], return_inverse=True
    )
    annotators, annotator = np.unique(own.annotator, return_inverse=True)
    return replace(
        own,
        items=tuple(labels.items[at] for at in items),
        annotators=tuple(labels.annotators[at] for at in annotators),
        item=sides[0],
        second=None if own.second is None else sides[1],
        annotator=annotator,
        skipped={},
        abstentions={},
    )
