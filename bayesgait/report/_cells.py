"""The report's tables, as text."""

from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._ids import positions
from bayesgait.report._contents import Contents
from bayesgait.report._pictures import strip
from bayesgait.report._style import shortened

_IDS = ("item", "annotator", "other", "class", "runner-up", "subject")
_LONGEST = 120
_PHONE, _WRAPPED = 40, 12
"""Letters across a phone, and in a column of text that is wrapped there."""


class Table:
    """The first ``rows`` of a frame's ``total``, with ``walks`` beside its items if the report has them.

    ``numeric`` columns are aligned right and never broken. A phone shows a ``wide`` table's rows as cards.
    """

    def __init__(self, contents: Contents, frame: pd.DataFrame, most: int = 30) -> None:
        self.total, frame, known = len(frame), frame[:most], contents.walks
        if len(contents.fit.labels.attributes) == 1 or list(frame.get("attribute", [])[:1]) == ["all"]:
            frame = frame.drop(columns="attribute", errors="ignore")
        frame = frame.dropna(axis=1, how="all")
        self.columns, self.numeric, self.walks, texts, width = list(frame), [], [], [], 0
        for name, column in frame.items():
            number = column.dtype.kind in "iuf" and name not in _IDS
            texts.append(shortened((_text(value, number) for value in column.astype(object)), _LONGEST))
            self.numeric.append(number or name.endswith(("interval", "annotators", "an annotator")))
            longest = min(max(map(len, texts[-1])), _LONGEST if self.numeric[-1] else _WRAPPED)
            width += 1 + max(1, longest, *map(len, name.split()))
        if known is not None and "item" in frame:
            self.walks = [strip(known.picture(at)) for at in positions(known.items, frame["item"])]
        self.rows, self.wide = list(zip(*texts, strict=True)), bool(self.walks) or width > _PHONE


def _text(value: Any, number: bool) -> str:
    if pd.isna(value):
        return ""
    return str(value) if not number else f"{value:z.2f}" if isinstance(value, float) else f"{value:,}"


def intervals(lower: pd.Series, upper: pd.Series, digits: int = 2) -> list[str | None]:
    ends = zip(lower, upper, strict=True)
    return [None if np.isnan(low) else f"{low:z.{digits}f} to {high:z.{digits}f}" for low, high in ends]
