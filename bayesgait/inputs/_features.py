"""Feature vectors of items, and similarities between them."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids, absent, positions
from bayesgait.inputs._base import Arrays, Inputs, Learned, digest, places_of
from bayesgait.inputs._columns import read_columns
from bayesgait.tables._matrix import read_matrix


@dataclass(frozen=True, eq=False)
class _Table(Inputs):
    """(I, D) ``values``, with a row for each of ``items`` and a name for each column.

    Columns whose names start with one of ``coded`` are one-hot, so any of them that is absent is zero.
    """

    is_table = True
    items: Ids
    values: NDArray[np.floating]
    columns: Ids
    coded: tuple[str, ...] = ()

    def select(self, ids: Iterable[Hashable]) -> Self:
        ids = tuple(ids)
        rows = places_of(self.items, ids, "features" if self.kind == "features" else "similarities")
        whole = np.array_equal(rows, np.arange(len(self.items)))
        return replace(self, items=ids, values=self.values if whole else self.values[rows])

    def digest(self) -> str:
        return digest(self.items, self.columns, self.values)

    def _in_columns(self, columns: tuple[str, ...]) -> np.ndarray:
        missing = [name for name in absent(columns, self.columns) if not str(name).startswith(self.coded)]
        if missing:
            raise InputError(f"The {self.kind} table lacks the training columns {name_list(missing)}.")
        where = positions(self.columns, columns)
        values = self.values[:, where]
        values[:, where < 0] = 0
        return values


class Features(_Table):
    """Their blocks are ``raw`` and ``standard``: the columns as given, and standardised.

    A blank counts as its column's mean. A column with blanks in training gets a second one that marks them,
    so that an item with a blank lies as far from the others as one with an unknown value would.
    """

    kind = "features"

    def learn(self) -> tuple[tuple[str, ...], Arrays]:
        blank, names = np.isnan(self.values), np.array(list(map(str, self.columns)), object)
        if (empty := blank.all(0)).all():
            raise InputError("The features of the labelled items are all blank.")
        if empty.any():
            warn(f"The features {name_list(names[empty])} are blank for every item, and are left out.")
        values = self.values[:, ~empty] if empty.any() else self.values
        varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
        constants: dict[str, Any] = {
            "centre": np.nanmean(values, axis=0, dtype=np.float64),
            "spread": np.where(varies, np.nanstd(values, axis=0, dtype=np.float64), 1.0),
        } | ({"gappy": blank.any(0)[~empty]} if blank.any() else {})
        return tuple(names[~empty]), constants

    def blocks(self, learned: Learned, runtime: object) -> Arrays:
        new = [name for name in absent(self.columns, learned.columns) if str(name).startswith(self.coded)]
        if new:
            warn(f"No training item had {name_list(new)}, so these count as none of the known values.")
        values, spread = self._in_columns(learned.columns), learned.constants["spread"].astype(np.float32)
        # Centring comes before the cast, or a column such as a timestamp would lose its detail.
        centred = np.subtract(values, learned.constants["centre"], out=np.empty(values.shape, np.float32))
        if (gappy := learned.constants.get("gappy")) is not None:
            centred = np.hstack([centred, np.isnan(centred[:, gappy]) * spread[gappy]])
            spread = np.r_[spread, spread[gappy]]
        return {"raw": np.nan_to_num(centred, copy=False), "standard": centred / spread}

    def newly_blank(self, learned: Learned) -> np.ndarray:
        """(I,) whether an item lacks a value that every training item had."""
        blank = np.isnan(self._in_columns(learned.columns))
        return (blank & ~learned.constants.get("gappy", np.False_)).any(1)


class Similarity(_Table):
    """Similarities to the items in ``columns``. The dot products of the block ``similarity`` are these."""

    kind = "kernel"

    def learn(self) -> tuple[tuple[str, ...], Arrays]:
        """The matrix's Nyström map, scaled to a mean diagonal of 1; negative eigenvalues go."""
        import torch

        columns = tuple(map(str, self.items))
        matrix = self._in_columns(columns).astype(float, copy=False)
        if not np.allclose(matrix, matrix.T, rtol=1e-3, atol=1e-4 * np.abs(matrix).max()):
            raise InputError("The similarity matrix is not symmetric.")
        # NumPy's solver gives the vectors other signs, and would change what a seed reproduces.
        values, vectors = (part.numpy() for part in torch.linalg.eigh(torch.from_numpy(matrix)))
        if values[-1] <= 0 or -values[0] > 0.5 * values[-1] or matrix.diagonal().mean() <= 0:
            raise InputError(
                "The similarity matrix is far from positive definite. Is it a matrix of distances? "
                "Give similarities, such as exp(-distance**2)."
            )
        kept = values > 1e-8 * values[-1]
        scale = values[kept].sum() / len(values)
        projection = vectors[:, kept] / np.sqrt(values[kept] * scale)
        return columns, {"projection": projection, "diagonal": np.ones(())}

    def blocks(self, learned: Learned, runtime: object) -> Arrays:
        # What the training items cannot express of a new item goes in a last column, where they have zero.
        inside = self._in_columns(learned.columns) @ learned.constants["projection"]
        outside = np.sqrt((learned.constants["diagonal"] - np.square(inside).sum(1)).clip(min=0))
        outside[positions(learned.columns, self.items) >= 0] = 0
        return {"similarity": np.c_[inside, outside].astype(np.float32)}


def read_features(
    source: Any, *, items: Iterable[Hashable] | None = None, one_hot: bool | Iterable[str] = False
) -> Features:
    """Read feature vectors.

    Parameters
    ----------
    source
        A table (path or DataFrame) of ``item`` and then numbers; .npz with ``item`` and ``features``; an
        (I, D) array; or a tuple of such an array and its ids. A blank or NaN is a value that is not known.
    items
        The ids of an array's rows.
    one_hot
        Turn the columns of text, or else those named, into a column ``name=value`` of 0 and 1 for each value.
    """
    if isinstance(source, tuple) and len(source) == 2 and items is None:
        source, items = source if np.ndim(source[0]) == 2 else source[::-1]
    if items is not None or isinstance(source, np.ndarray):
        source = _array_table(source, items)
    if isinstance(source, Features) and not one_hot:
        return source
    coded: list[str] = []
    if one_hot:
        named = () if one_hot is True else (one_hot,) if isinstance(one_hot, str) else (*map(str, one_hot),)
        name, table = read_columns(source, text=named)
        if lacking := absent(named, table.columns):
            raise InputError(f"{name} has no columns {name_list(lacking)} to code.")
        coded = list(named or table.select_dtypes(exclude=float))
        source = pd.get_dummies(table, columns=coded, prefix_sep="=", dtype=float).reset_index()
    ids, columns, values = read_matrix(source, ("features",), blanks=True)
    return Features(ids, values, tuple(map(str, columns)), tuple(f"{column}=" for column in coded))


def _array_table(values: Any, items: Iterable[Hashable] | None) -> pd.DataFrame:
    ids = [] if items is None else list(items)
    if items is None or np.ndim(values) != 2 or len(ids) != len(values):
        raise InputError(
            "An array of features is (items, columns), with an id for each row: features=(array, ids)."
        )
    return pd.DataFrame(np.asarray(values)).rename(columns=str).assign(item=pd.Series(ids, dtype=object))


def read_similarity(source: Any) -> Similarity:
    """Read ``item`` and a column per item, or .npz with ``item``, ``kernel`` and perhaps ``columns``.

    Where rows and columns are the same items, the columns are put in the order of the rows.
    """
    if isinstance(source, Similarity):
        return source
    items, columns, values = read_matrix(source, ("kernel", "similarity"))
    order = positions(columns, items)
    if len(columns) == len(items) and (order >= 0).all():
        return Similarity(items, values[:, order], items)
    return Similarity(items, values, columns)
