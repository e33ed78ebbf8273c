"""A table of items whose columns may hold text or blanks."""

import os
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.tables._numbers import NO_NUMBER, Numbers
from bayesgait.tables._truth import read_items


def read_columns(source: Any, text: tuple[str, ...] = ()) -> tuple[str, pd.DataFrame]:
    """The table's name, and its columns by item: floats with NaN for blanks, or text if none is a number.

    The columns named in ``text`` stay text, whatever they hold.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "The DataFrame"
    table = read_items(source).set_index("item").rename(columns=str)
    numbers, columns = Numbers(name, None), {}
    for column, given in table.items():
        cells = given.astype(object).where(given.notna(), "").map(lambda cell: str(cell).strip())
        values = numbers.parse(cells.tolist(), f"column {column!r}") if column not in text else np.nan
        words = ~np.isfinite(values) & ~cells.str.casefold().isin(NO_NUMBER).to_numpy()
        if column in text or (words.any() and not np.isfinite(values).any()):
            columns[column] = cells.to_numpy(object)
        elif words.any():
            raise InputError(
                f"{name}: the column {column!r} holds numbers, but {cells[words].iloc[0][:40]!r} for the "
                f"item {str(cells.index[words][0])!r}. Leave a cell blank where there is no number."
            )
        else:
            columns[column] = values
    numbers.finish()
    return name, pd.DataFrame(columns, index=table.index)
