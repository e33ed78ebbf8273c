"""The columns of a label table that have no role, kept so that a formula can name them."""

import re
from collections.abc import Iterable
from contextlib import suppress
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
    texts = [text for text in map(str, pd.unique(cells)) if text.lower() not in NO_NUMBER]
    if not any(np.isnan(number(text)) or _CODE.fullmatch(text) for text in texts):
        with suppress(InputError):  # 1,234 may be either of two numbers, and so stays text.
            numbers = Numbers("", separator)
            numbers.parse(texts, "")
            numbers.finish()
            values = map_cells(cells, number, float)
            return values.astype(np.int64) if ((values % 1 == 0) & (abs(values) < 1e15)).all() else values
    return map_cells(cells, lambda cell: str(cell) or None)
