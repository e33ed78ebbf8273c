"""A table of cells from a file or a DataFrame, which remembers where each row came from."""

from array import array
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.tables._file import check_size, clean, open_table
from bayesgait.tables._headers import ALIASES, bare, key

Cells = NDArray[np.object_]
Mask = NDArray[np.bool_]
_SUMMARIES = ("total", "totals", "grandtotal", "sum", "average", "mean")
_SPREADSHEET_ERRORS = {"#NAME?", "#REF!", "#VALUE!", "#N/A", "#DIV/0!", "#NUM!", "#NULL!"}


class _Memo(dict[Any, Any]):
    """A function's results by argument. Looking one up is several times quicker than pandas' factorize."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, cell: Any) -> Any:
        result = self[cell] = self._function(cell)
        return result


def map_cells(cells: NDArray[Any], function: Callable[[Any], Any], dtype: type = object) -> NDArray[Any]:
    """Apply a function to a column, calling it once for each distinct value."""
    return np.fromiter(map(_Memo(function).__getitem__, cells), dtype, len(cells))


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of cells. A blank is ``""``; other cells are text, or a DataFrame's own values.

    ``numbers`` (N,) says where each row stands in the file, for messages. Columns go by position,
    because a header may repeat a name or leave one out.
    """

    name: str
    header: list[Hashable]
    columns: list[Cells]
    numbers: NDArray[Any]
    form: str
    separator: str | None = None
    unit: str = "row"

    def __len__(self) -> int:
        return len(self.numbers)

    def keep(self, rows: Mask) -> Self:
        return self if rows.all() else self.take(rows)

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, columns=[cells[rows] for cells in self.columns], numbers=self.numbers[rows])

    def skip(self, rows: Mask, reason: str, skipped: Counter[str]) -> Self:
        """Leave out the marked rows, and count them."""
        skipped[reason] += int(rows.sum())
        return self.keep(~rows)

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

    def by_name(self) -> dict[str, Cells]:
        return dict(zip(map(str, self.header), self.columns, strict=True))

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
        if found is None and self.header and not key(self.header[0]):
            return 0
        if found is None:
            self.fail(
                f"no column 'item'. Give that name to the column of ids; the columns are {self.listed()}."
            )
        return found

    def ids(self, cells: Cells, what: str) -> Cells:
        """Check a column of ids."""
        distinct = set(cells)
        if "" in distinct:
            self.refuse(cells == "", f"the {what} is blank.")
        if distinct & _SPREADSHEET_ERRORS:
            broken = map_cells(cells, _SPREADSHEET_ERRORS.__contains__, bool)
            self.refuse(broken, f"the {what} is {{}}: a spreadsheet replaced it with an error.", cells)
        if what == "item" and len(cells) and key(cells[-1]) in _SUMMARIES and (cells == cells[-1]).sum() == 1:
            warn(f"{self.name}: the last row, {cells[-1]!r}, is read as an item. Is it a summary?")
        return map_cells(cells, int_if_whole) if any(isinstance(id_, float) for id_ in distinct) else cells

    def repeated_header(self) -> Mask:
        """Rows that repeat the header, as they do where files were joined."""
        rows = np.arange(len(self) if len(self.header) > 1 else 0)
        for name, cells in zip(self.header, self.columns, strict=True):
            rows = rows[cells[rows] == str(name)]
        return np.isin(np.arange(len(self)), rows)

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(dict(enumerate(self.columns)), dtype=object).infer_objects()
        return frame.set_axis(self.header, axis=1)


def int_if_whole(value: Any) -> Any:
    """Undo pandas' turning integers into floats in a column with gaps."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def read_table(
    source: object, *, named: Collection[Hashable] = (), sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Read a path or a DataFrame, without its empty rows and its empty, nameless columns."""
    if isinstance(source, pd.DataFrame | pd.Series):
        if sheet is not None or encoding is not None:
            raise InputError("`sheet` and `encoding` are for files, and this table is a DataFrame.")
        return _from_frame(with_index(source))
    with open_table(source, named=named, sheet=sheet, encoding=encoding) as opened:
        size = len(opened.header)
        # Equal cells become one object, which saves memory and makes comparing them quick.
        cleaned = _Memo(clean).__getitem__
        cells: list[str] = []
        numbers = array("q")
        for number, row in opened.rows:
            numbers.append(number)
            cells += map(cleaned, row)
    columns = [np.fromiter(cells[at::size], object, len(numbers)) for at in range(size)]
    used = [at for at in range(size) if opened.header[at] or (columns[at] != "").any()]
    return Table(
        opened.name,
        [opened.header[at] for at in used],
        [columns[at] for at in used],
        np.array(numbers, dtype=np.int64),
        opened.form,
        opened.separator,
        opened.unit,
    )


def with_index(frame: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """A DataFrame whose index is among its columns, if that index has a name or holds text."""
    frame = frame.to_frame("label" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    check_size("the DataFrame", *frame.shape)
    names = list(frame.index.names)
    if all(name is not None and name not in frame.columns for name in names):
        return frame.reset_index()
    ours = {name for role in ("item", "first") for tier in ALIASES[role] for name in tier}
    if names == [None] and frame.index.dtype.kind not in "iu" and not ours & set(map(key, frame.columns)):
        return frame.rename_axis("item").reset_index()
    return frame


def _from_frame(frame: pd.DataFrame) -> Table:
    columns = []
    for at in range(frame.shape[1]):
        cells = frame.iloc[:, at].to_numpy(object, copy=True)
        cells[pd.isna(cells)] = ""
        try:
            columns.append(map_cells(cells, _plain))
        except TypeError:  # Lists and arrays cannot be hashed.
            columns.append(np.fromiter(map(str, cells), object, len(cells)))
    table = Table(
        "the DataFrame", list(frame.columns), columns, frame.index.to_numpy(), "DataFrame", unit="index"
    )
    filled = np.zeros(len(table), dtype=bool)
    for cells in columns:
        filled |= cells != ""
    return table.keep(filled)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return str(value).strip()
    return value.item() if isinstance(value, np.number | np.bool_) else value
