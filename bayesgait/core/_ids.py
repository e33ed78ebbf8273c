"""Ids of items, annotators and classes. They keep the type they came with, and match by their text."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Ids = tuple[Hashable, ...]
Index = NDArray[np.int64]


def encode(column: Iterable[Hashable]) -> tuple[Ids, Index]:
    """The distinct ids, sorted by text so that the order of rows is immaterial, and each row's position."""
    codes, found = pd.factorize(pd.Series(column, dtype=object))
    ids = [id_.item() if isinstance(id_, np.generic) else id_ for id_ in found]
    by_text = {str(id_): id_ for id_ in reversed(ids)}
    ordered = tuple(by_text[text] for text in sorted(by_text))
    return ordered, positions(ordered, ids)[codes]


def positions(known: Sequence[Hashable], wanted: Iterable[Hashable]) -> Index:
    """Where each wanted id stands among the known ones, or -1."""
    place = {str(id_): position for position, id_ in enumerate(known)}
    return np.array([place.get(str(id_), -1) for id_ in wanted], dtype=np.int64)


def absent(wanted: Sequence[Hashable], known: Sequence[Hashable]) -> Ids:
    """The wanted ids that are not among the known ones, in their own order."""
    return tuple(id_ for id_, at in zip(wanted, positions(known, wanted), strict=True) if at < 0)


def take(ids: Sequence[Hashable], index: Index) -> pd.Series:
    """The ids at these positions, as a table's column."""
    return pd.Series(list(ids)).iloc[index].reset_index(drop=True)
