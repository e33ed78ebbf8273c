"""Feature vectors and similarities of items."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesgait._errors import InputError, some
from bayesgait.data._first import plain
from bayesgait.data._ids import Ids, positions


@dataclass(frozen=True, eq=False)
class Features:
    items: Ids
    values: NDArray[np.floating]
    columns: tuple[str, ...]

    def select(self, ids: Iterable[Hashable]) -> Self:
        ids = tuple(ids)
        rows = positions(self.items, ids)
        if (rows < 0).any():
            raise InputError(
                f"No row for the items {some(i for i, r in zip(ids, rows, strict=True) if r < 0)}."
            )
        return replace(self, items=ids, values=self.values[rows])


@dataclass(frozen=True, eq=False)
class Similarity:
    items: Ids
    columns: Ids
    values: NDArray[np.floating]

    def select(self, ids: Iterable[Hashable]) -> Self:
        rows = Features(self.items, self.values, ()).select(ids)
        return replace(self, items=rows.items, values=rows.values)


def read_features(source: Any) -> Features:
    if isinstance(source, Features):
        return source
    table = plain(source)
    values = table.drop(columns="item")
    return Features(tuple(table["item"]), values.to_numpy(float), tuple(map(str, values.columns)))


def read_similarity(source: Any) -> Similarity:
    if isinstance(source, Similarity):
        return source
    features = read_features(source)
    return Similarity(features.items, features.columns, features.values)
