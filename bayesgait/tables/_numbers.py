"""Numbers as people type them, without guessing what 1,234 means."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayesgait.core._errors import InputError

NO_NUMBER = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "\u2013", "\u2014", "."})
_SIGNS = str.maketrans(dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\u2014\uff0d", "-") | {"\uff0b": "+"})
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_SPACED = re.compile(r"[+-]?\d{1,3}([ \u00a0\u202f\u2009'\u2019]\d{3})+([.,]\d*)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def _tidy(text: str) -> str:
    text = text.strip().translate(_SIGNS)
    return re.sub(r"[^\d.,+-]", "", text) if _SPACED.fullmatch(text) else text


def number(value: object) -> float:
    """A cell's number, with a point or a comma for decimals; NaN if it holds no finite one."""
    text = _tidy(str(value))
    found = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
    return found if math.isfinite(found) else math.nan


class Numbers:
    """Reads the numbers of one table, and at the end checks that its decimal mark was beyond doubt."""

    def __init__(self, name: str, separator: str | None) -> None:
        self._name = name
        self._separator = separator
        # For each mark: where it was first seen, and whether any use of it rules out thousands.
        self._seen: dict[str, tuple[str, str]] = {}
        self._certain: set[str] = set()

    def parse(self, cells: Sequence[str], where: str) -> NDArray[np.float64]:
        """The cells' values, with NaN for those that hold no number. True is 1 and false is 0."""
        joined = "".join(cells)
        for mark in ".,":
            if mark not in self._certain and mark in joined:
                marked = [_tidy(cell) for cell in cells if mark in cell and not math.isnan(number(cell))]
                if marked:
                    self._seen.setdefault(mark, (where, marked[0]))
                if not all(map(_GROUPED.fullmatch, marked)):
                    self._certain.add(mark)
        if "_" not in joined:  # Python would read 1_2 as 12.
            plain = [cell.replace(",", ".") for cell in cells] if "," in joined else cells
            try:
                return np.fromiter(map(float, plain), np.float64, len(cells))
            except ValueError:
                pass
        truths = {"true": 1.0, "false": 0.0}
        return np.array([truths.get(cell.strip().lower(), number(cell)) for cell in cells])

    def finish(self) -> None:
        if len(self._seen) == 2:
            (where, point), (elsewhere, comma) = self._seen["."], self._seen[","]
            raise InputError(
                f"{self._name}: {where} has {point!r} but {elsewhere} has {comma!r}. "
                "Use one decimal mark throughout, and no thousands separator."
            )
        for mark, (where, cell) in self._seen.items():
            usual = "," if self._separator == ";" else "."
            if mark != usual and mark not in self._certain:
                raise InputError(
                    f"{self._name}, {where}: in {cell!r} the {mark!r} may mark decimals or thousands. "
                    "Save the table with commas between cells, decimal points and no thousands separator."
                )
