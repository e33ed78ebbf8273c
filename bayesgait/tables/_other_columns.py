"""The columns of a label table that have no role, kept so that a formula can name them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait.core._errors import InputError
from bayesgait.tables._numbers import NO_NUMBER, Numbers, number
from bayesgait.tables._table import Cells, Table, map_cells

# 007 and 7 are two ids, and a float would round a long one.
_CODE = re.compile(r"0\d+|\d{16,}")


def other_columns(table: Table, spare: Iterable[int], rows: NDArray[Any]) -> pd.DataFrame | None:
    """The ``spare`` columns at ``rows``, but for those that are empty or have no name of their own."""
    names = [str(name) for name in table.header]
    kept = {
        names[at]: _typed(table.columns[at], table.separator)[rows]
        for at in spare
        if names[at] and names.count(names[at]) == 1 and (table.columns[at] != "").any()
    }
    return pd.DataFrame(kept) if kept else None


def _typed(cells: Cells, separator: str | None) -> NDArray[Any]:
    """A column of numbers as numbers, and any other as text. A blank is missing."""
    texts = []
    for cell in map(str, pd.unique(cells)):
        if cell.lower() not in NO_NUMBER:
            if np.isnan(number(cell)) or _CODE.fullmatch(cell):
                return _text(cells)
            texts.append(cell)
    numbers = Numbers("", separator)
    values = dict(zip(texts, numbers.parse(texts, ""), strict=True))
    try:
        numbers.finish()
    except InputError:  # 1,234 may be either of two numbers.
        return _text(cells)
    found = map_cells(cells, lambda cell: values.get(str(cell), np.nan), float)
    whole = (found % 1 == 0) & (np.abs(found) < 1e15)
    return found.astype(np.int64) if whole.all() else found


def _text(cells: Cells) -> Cells:
    return map_cells(cells, lambda cell: str(cell) or None)
