"""How tall the walkers are."""

import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.inputs._columns import read_columns
from bayesgait.inputs._folders import spelt
from bayesgait.tables._headers import key
from bayesgait.tables._numbers import number


def read_heights(source: Any, items: Sequence[Hashable]) -> list[float | None]:
    """Each item's height in metres. In a table, an id such as ``ann`` also stands for ``ann/pass01``."""
    if source is None:
        return [None] * len(items)
    if isinstance(source, Mapping):
        source = pd.DataFrame({"item": list(source), "height": list(source.values())})
    if not isinstance(source, pd.DataFrame | os.PathLike) and np.isfinite(metres := number(source)):
        return [_checked(metres, "--height")] * len(items)
    if not isinstance(source, pd.DataFrame) and not os.path.exists(str(source)):
        raise InputError(f"--height is metres, such as 1.72, or a table's file; {str(source)!r} is neither.")
    name, table = read_columns(source)
    column = next((own for own in table.select_dtypes(float) if key(own) in ("height", "heightm")), None)
    if column is None:
        raise InputError(f"{name} needs a column `height` of numbers, in metres. It has {name_list(table)}.")
    known = {spelt(item): value for item, value in table[column].dropna().items()}
    found: list[float | None] = []
    for path in map(PurePosixPath, map(spelt, items)):
        own = next((id_ for id_ in map(str, (path, *path.parents)) if id_ in known), None)
        found.append(None if own is None else _checked(known[own], f"{name}: the height of {own!r}"))
    if not any(found):
        raise InputError(f"{name} has the heights of {name_list(known, 3)}, not of {name_list(items, 3)}.")
    return found


def _checked(metres: float, what: str) -> float:
    if not 0.5 <= metres <= 2.5:
        raise InputError(f"{what} must be in metres, from 0.5 to 2.5; not {metres:g}.")
    return metres
