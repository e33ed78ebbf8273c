"""The optional column that says when each answer was given."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait.tables._numbers import number
from bayesgait.tables._table import Cells

# MTurk writes "Tue Mar 05 10:00:00 PST 2024", and pandas knows neither zone.
_PACIFIC = {" PST ": " -0800 ", " PDT ": " -0700 "}
_DAY_AND_MONTH = r"^(\d\d?)[/.-](\d\d?)[/.-]"


def read_times(cells: Cells) -> NDArray[np.float64] | None:
    """(N,) numbers as they are, and dates as seconds; None unless all can be read, in one way only."""
    codes, distinct = pd.factorize(cells)
    texts = pd.Series([str(cell) for cell in distinct], dtype=object)
    if not np.isnan(number(texts[0])):
        values = np.fromiter(map(number, texts), np.float64)
        return None if np.isnan(values).any() else values[codes]
    # pandas would take a duration such as 01:30 for a moment of today.
    if not texts.str.contains(r"(?<![.\d])\d{4}|\.\d\d?\.\d{4}").all():
        return None
    texts = texts.replace(_PACIFIC, regex=True)
    try:
        moments = [
            pd.to_datetime(texts, format="mixed", dayfirst=dayfirst, utc=True) for dayfirst in _orders(texts)
        ]
    except (ValueError, OverflowError):
        return None
    readings = [(found - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy() for found in moments]
    # Whether 01/02 is in January matters only if it changes the order.
    if not readings or any((np.argsort(other) != np.argsort(readings[0])).any() for other in readings[1:]):
        return None
    return readings[0][codes]


def _orders(texts: pd.Series) -> list[bool]:
    """The values of ``dayfirst`` that suit the whole column. pandas alone would choose cell by cell."""
    first, second = texts.str.extract(_DAY_AND_MONTH).astype(float).max()
    if np.isnan(first):
        return [False]
    dotted = re.match(r"\d+\.", texts[0])
    return [True] * int(second <= 12) + [False] * int(first <= 12 and not dotted)
