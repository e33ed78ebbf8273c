"""A table of cells from a file or a DataFrame, which remembers where each row came from."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.tables._headers import ALIASES, bare, key
from bayesgait.tables._numbers import number

Cells = NDArray[np.object_]
Mask = NDArray[np.bool_]
Rows = Iterator[tuple[int, list[str]]]
"""Each row's number, as an editor shows it, and its cells."""
_SUMMARIES = ("total", "totals", "grandtotal", "sum", "average", "mean")
_SPREADSHEET_ERRORS = {"#NAME?", "#REF!", "#VALUE!", "#N/A", "#DIV/0!", "#NUM!", "#NULL!"}


class Memo(dict[Any, Any]):
    """A function's results by argument. Looking one up is several times quicker than pandas' factorize."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, cell: Any) -> Any:
        result = self[cell] = self._function(cell)
        return result


def map_cells(cells: NDArray[Any], function: Callable[[Any], Any], dtype: type = object) -> NDArray[Any]:
    """Apply a function to a column, calling it once for each distinct value."""
    return np.fromiter(map(Memo(function).__getitem__, cells), dtype, len(cells))


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of cells. A blank is ``""``; other cells are text, or a DataFrame's own values.

    ``numbers`` (N,) says where each row stands in the file, for messages. Columns go by position,
    because a header may repeat a name or leave one out. ``skipped`` counts the rows left out, by reason.
    """

    name: str
    header: list[Hashable]
    form: str
    separator: str | None = None
    unit: str = "row"
    columns: list[Cells] = field(default_factory=list)
    numbers: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    skipped: Counter[str] = field(default_factory=Counter)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, name: str) -> Cells:
        return self.columns[self.header.index(name)]

    def get(self, name: str, default: str = "") -> Cells:
        """A column, or the default throughout if it is missing or empty."""
        return self[name] if self.is_filled(name) else np.full(len(self), default, object)

    def is_filled(self, name: str) -> bool:
        return name in self.header and bool((self[name] != "").any())

    @cached_property
    def keys(self) -> list[str]:
        """The `key` of each column's name."""
        return [key(name) for name in self.header]

    def keep(self, rows: Mask) -> Self:
        return self if rows.all() else self.take(rows)

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, columns=[cells[rows] for cells in self.columns], numbers=self.numbers[rows])

    def skip(self, rows: Mask, reason: str) -> Self:
        return replace(self.keep(~rows), skipped=self.skipped + Counter({reason: int(rows.sum())}))

    def with_cells(self, at: int, cells: Cells) -> Self:
        return replace(self, columns=[*self.columns[:at], cells, *self.columns[at + 1 :]])

    def filled(self, columns: Iterable[int]) -> list[int]:
        """Those of the columns that are not empty."""
        return [at for at in columns if (self.columns[at] != "").any()]

    def replace_columns(self, old: Collection[int], new: Mapping[str, Cells]) -> Self:
        """The table without the columns at ``old``, and with ``new`` ones at its end."""
        kept = [at for at in range(len(self.header)) if at not in old]
        return replace(
            self,
            header=[*(self.header[at] for at in kept), *new],
            columns=[*(self.columns[at] for at in kept), *new.values()],
        )

    def grid(self, columns: Iterable[int]) -> pd.DataFrame:
        """The columns' numbers, under their positions, with NaN for any other cell."""
        return pd.DataFrame({at: map_cells(self.columns[at], number, float) for at in columns}, dtype=float)

    def refuse(self, rows: Mask, cause: str, cells: Cells | None = None) -> None:
        """Raise if any row is marked, naming the first. ``{}`` in the cause stands for its cell."""
        if rows.any():
            first, count = int(rows.argmax()), len(pd.unique(self.numbers[rows]))
            if cells is not None:
                cause = cause.replace("{}", repr(str(cells[first])[:80]), 1)
            more = f" (and {count - 1:,} more)" if count > 1 else ""
            raise InputError(f"{self.name}, {self.unit} {self.numbers[first]}{more}: {cause}")

    def fail(self, cause: str) -> NoReturn:
        raise InputError(f"{self.name}: {cause}")

    def warn(self, cause: str) -> None:
        warn(f"{self.name}: {cause}")

    def check_distinct(self, names: Iterable[Hashable], what: str = "columns") -> None:
        if twice := [name for name, count in Counter(map(str, names)).items() if count > 1]:
            self.fail(f"several {what} are named {twice[0]!r}.")

    def listed(self, columns: Iterable[int] | None = None) -> str:
        names = self.header if columns is None else [self.header[at] for at in columns]
        return name_list((str(name)[:60] for name in names), 12)

    def find(
        self,
        tiers: Iterable[Collection[str]],
        role: str,
        advice: str = "Keep one.",
        among: Iterable[int] | None = None,
    ) -> int | None:
        """The one column named in the earliest tier that names any."""
        columns = range(len(self.header)) if among is None else among
        keys = {at: key(bare(self.header[at])) for at in columns}
        for tier in tiers:
            found = [at for at, name in keys.items() if name in tier]
            if len(found) > 1:
                self.fail(f"{self.listed(found)} could each be the {role} column. {advice}")
            if found:
                return found[0]
        return None

    def named(self, name: Hashable) -> int:
        """The column that the user means: by its exact name, or else without case, punctuation or prefix."""
        for form in (str, key, lambda text: key(bare(text))):
            found = [at for at, given in enumerate(self.header) if form(given) == form(name)]
            if len(found) > 1:
                self.fail(f"several columns are named {name!r}.")
            if found:
                return found[0]
        self.fail(f"no column {name!r}. The columns are {self.listed()}.")

    def item_column(self) -> int:
        """The column of ids in a table about items."""
        found = self.find((*ALIASES["item"], ("id",)), "item")
        if found is None and self.keys[:1] == [""]:
            return 0
        if found is None:
            self.fail(
                f"no column 'item'. Give that name to the column of ids; the columns are {self.listed()}."
            )
        return found

    def ids(self, cells: Cells, what: str, *, once: bool = False) -> Cells:
        """Check a column of ids, which may have to be listed only ``once``."""
        distinct = set(cells)
        if "" in distinct:
            self.refuse(cells == "", f"the {what} is blank.")
        if distinct & _SPREADSHEET_ERRORS:
            broken = map_cells(cells, _SPREADSHEET_ERRORS.__contains__, bool)
            self.refuse(broken, f"the {what} is {{}}: a spreadsheet replaced it with an error.", cells)
        if what == "item" and len(cells) and key(cells[-1]) in _SUMMARIES and (cells == cells[-1]).sum() == 1:
            self.warn(f"the last row, {cells[-1]!r}, is read as an item. Is it a summary?")
        if any(isinstance(id_, float) for id_ in distinct):
            cells = map_cells(cells, int_if_whole)
        if once:
            self.refuse(
                pd.Index(map_cells(cells, str)).duplicated(), f"the {what} {{}} is listed twice.", cells
            )
        return cells

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(dict(enumerate(self.columns)), dtype=object).infer_objects()
        return frame.set_axis(self.header, axis=1)


def int_if_whole(value: Any) -> Any:
    """Undo pandas' turning integers into floats in a column with gaps."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
