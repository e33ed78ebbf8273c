"""The report's tables, as text."""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Table:
    """``numeric`` columns are aligned right and never broken. ``walks`` has a picture per row, if any.

    A table that was cut has fewer ``rows`` than its ``total``.
    """

    columns: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    walks: list[str]
    total: int

    @property
    def wide(self) -> bool:
        """Whether a phone must show each row as a card."""
        widths = (
            max(
                *map(len, name.split()),
                *(len(row[at]) if number else min(len(row[at]), _WRAPPED) for row in self.rows),
                1,
            )
            for at, (name, number) in enumerate(zip(self.columns, self.numeric, strict=True))
        )
        return bool(self.walks) or sum(width + 1 for width in widths) > _PHONE


def cells(contents: Contents, frame: pd.DataFrame, most: int = 30) -> Table:
    total, frame = len(frame), frame[:most]
    if len(contents.fit.labels.attributes) == 1 or list(frame.get("attribute", [])[:1]) == ["all"]:
        frame = frame.drop(columns="attribute", errors="ignore")
    frame = frame.dropna(axis=1, how="all")
    numbers = [frame[name].dtype.kind in "iuf" and name not in _IDS for name in frame]

    def text(value: Any, number: bool) -> str:
        if pd.isna(value):
            return ""
        return str(value) if not number else f"{value:z.2f}" if isinstance(value, float) else f"{value:,}"

    columns = [
        shortened((text(value, number) for value in frame[name].astype(object)), _LONGEST)
        for name, number in zip(frame, numbers, strict=True)
    ]
    walks, known = [], contents.extras.walks
    if known is not None and "item" in frame:
        walks = [strip(known.picture(at)) for at in positions(known.items, frame["item"])]
    numeric = [
        number or name.endswith(("interval", "annotators", "an annotator"))
        for name, number in zip(frame, numbers, strict=True)
    ]
    return Table(
        list(frame.columns), numeric, [list(row) for row in zip(*columns, strict=True)], walks, total
    )


def intervals(lower: pd.Series, upper: pd.Series, digits: int = 2) -> list[str | None]:
    ends = zip(lower, upper, strict=True)
    return [None if np.isnan(low) else f"{low:z.{digits}f} to {high:z.{digits}f}" for low, high in ends]
