"""Feature vectors of items, and similarities between them."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, positions
from bayesgait.tables._matrix import read_matrix


@dataclass(frozen=True, eq=False)
class Features:
    """(I, D) finite ``values``, with a row for each of ``items`` and a name for each column."""

    items: Ids
    values: NDArray[np.floating]
    columns: tuple[str, ...]

    def select(self, ids: Iterable[Hashable]) -> Self:
        """The rows of these items, in this order."""
        ids = tuple(ids)
        return replace(self, items=ids, values=_rows(self.items, self.values, ids, "features"))


@dataclass(frozen=True, eq=False)
class Similarity:
    """(I, J) similarities of ``items`` to the items in ``columns``."""

    items: Ids
    columns: Ids
    values: NDArray[np.floating]

    def select(self, ids: Iterable[Hashable]) -> Self:
        """The rows of these items, in this order, with every column."""
        ids = tuple(ids)
        return replace(self, items=ids, values=_rows(self.items, self.values, ids, "similarities"))


def _rows(items: Ids, values: NDArray[np.floating], wanted: Ids, what: str) -> NDArray[np.floating]:
    rows = positions(items, wanted)
    if lacking := [id_ for id_, row in zip(wanted, rows, strict=True) if row < 0]:
        raise InputError(
            f"There are no {what} for {len(lacking):,} of the {len(wanted):,} items: {name_list(lacking)}. "
            f"The table of {what} has {name_list(items, 3)}."
        )
    return values if np.array_equal(rows, np.arange(len(items))) else values[rows]


def read_features(source: Any) -> Features:
    """Read a table of ``item`` and then numbers, or .npz with ``item`` and ``features``."""
    if isinstance(source, Features):
        return source
    items, columns, values = read_matrix(source, ("features",))
    return Features(items, values, tuple(map(str, columns)))


def read_similarity(source: Any) -> Similarity:
    """Read ``item`` and a column per item, or .npz with ``item``, ``kernel`` and perhaps ``columns``.

    Where rows and columns are the same items, the columns are put in the order of the rows.
    """
    if isinstance(source, Similarity):
        return source
    items, columns, values = read_matrix(source, ("kernel", "similarity"))
    order = positions(columns, items)
    if len(columns) == len(items) and (order >= 0).all():
        return Similarity(items, items, values[:, order])
    return Similarity(items, columns, values)
