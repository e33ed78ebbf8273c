"""The optional column that says when each answer was given."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait.tables._numbers import number
from bayesgait.tables._table import Cells

# MTurk writes "Tue Mar 05 10:00:00 PST 2024".
_ZONES = {"PST": "-0800", "PDT": "-0700", "GMT": "+0000", "UTC": "+0000"}
_MTURK = "%a %b %d %H:%M:%S %z %Y"
_CLOCKS = (" %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")
_DAYS = (
    "%d.%m.%Y",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
)


def read_times(cells: Cells) -> NDArray[np.float64] | None:
    """(N,) numbers as they are, and dates as seconds; None unless all can be read, in one way only."""
    codes, distinct = pd.factorize(cells)
    texts = pd.Series([str(cell) for cell in distinct], dtype=object)
    if not np.isnan(number(texts[0])):
        values = np.fromiter(map(number, texts), np.float64)
        return None if np.isnan(values).any() else values[codes]
    if re.search(" [A-Z]{3} ", texts[0]):
        texts = texts.map(lambda text: " ".join(_ZONES.get(word, word) for word in text.split()))
    readings = []
    for form in ("ISO8601", _MTURK, *(day + clock for day in _DAYS for clock in _CLOCKS)):
        try:
            moments = pd.to_datetime(texts, format=form, utc=True)
        except ValueError:
            continue
        if not moments.isna().any():
            readings.append((moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy())
            if form == "ISO8601":
                break
    # Whether 01/02 is in January matters only if it changes the order.
    if not readings or any((np.argsort(other) != np.argsort(readings[0])).any() for other in readings[1:]):
        return None
    return readings[0][codes]
