"""Reading any table: what a file is, where its header stands, and the rows below it; or a DataFrame."""

import io
import mimetypes
import os
import re
from array import array
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.tables._delimited import SEPARATORS, decode, delimited_rows
from bayesgait.tables._headers import ALIASES, SAMPLE_ROWS, find_header, key, width
from bayesgait.tables._json import json_rows
from bayesgait.tables._limits import MAX_BYTES, MAX_CELLS, MAX_COLUMNS, MAX_ROWS, MAX_WHOLE_BYTES
from bayesgait.tables._table import Cells, Memo, Rows, Table, map_cells
from bayesgait.tables._workbook import workbook_rows
from bayesgait.tables._write import unguard

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"PAR1\x15": "a Parquet file. Save it as CSV, or pass a DataFrame in Python",
    b"SQLite format 3\0": "an SQLite database, not a table of text",
}
_JSON = re.compile(r'\s*((\[\s*){1,2}[{\]]|\{\s*["}])')


def read_table(
    source: object, named: Collection[Hashable] = (), sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Read a path or a DataFrame, without its empty rows and its empty, nameless columns."""
    if isinstance(source, pd.DataFrame | pd.Series):
        if sheet is not None or encoding is not None:
            raise InputError("`sheet` and `encoding` are for files, and this table is a DataFrame.")
        frame = with_index(source)
        table = replace(frame_head(frame), columns=[frame_cells(column) for _, column in frame.items()])
        table = table.keep(sum((cells != "" for cells in table.columns), np.zeros(len(table))) > 0)
    else:
        with open_table(source, named, sheet, encoding) as (table, rows):
            table = _with_rows(table, rows)
    # Files that were joined repeat their header.
    repeats = np.arange(len(table) if len(table.header) > 1 else 0)
    for name, cells in zip(table.header, table.columns, strict=True):
        repeats = repeats[cells[repeats] == str(name)]
    return table.skip(np.isin(np.arange(len(table)), repeats), "repeating the header")


def _with_rows(table: Table, rows: Rows) -> Table:
    # Equal cells become one object, which saves memory and makes comparing them quick.
    cleaned, size = Memo(clean).__getitem__, len(table.header)
    cells, numbers = list[str](), array("q")
    for number, row in rows:
        numbers.append(number)
        cells += map(cleaned, row)
    columns = [np.fromiter(cells[at::size], object, len(numbers)) for at in range(size)]
    empty = {at for at in range(size) if not table.header[at] and (columns[at] == "").all()}
    return replace(table, columns=columns, numbers=np.array(numbers)).replace_columns(empty, {})


def with_index(frame: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """A DataFrame whose index is among its columns, if that index has a name or holds text."""
    frame = frame.to_frame("label" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    _check_size("the DataFrame", *frame.shape)
    names = list(frame.index.names)
    if all(name is not None and name not in frame.columns for name in names):
        return frame.reset_index()
    ours = {name for role in ("item", "first") for tier in ALIASES[role] for name in tier}
    if names == [None] and frame.index.dtype.kind not in "iu" and not ours & set(map(key, frame.columns)):
        return frame.rename_axis("item").reset_index()
    return frame


def frame_head(frame: pd.DataFrame) -> Table:
    """A DataFrame as a table, as yet without its cells."""
    rows = frame.index.to_numpy()
    return Table("the DataFrame", list(frame.columns), "DataFrame", unit="index", numbers=rows)


def frame_cells(column: pd.Series) -> Cells:
    cells = column.to_numpy(object, copy=True)
    cells[pd.isna(cells)] = ""
    try:
        return map_cells(cells, _plain)
    except TypeError:  # Lists and arrays cannot be hashed.
        return np.fromiter(map(str, cells), object, len(cells))


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return str(value).strip()
    return value.item() if isinstance(value, np.number | np.bool_) else value


def clean(cell: str) -> str:
    """A cell without outer spaces, our own guard against formulas, or Excel's ``="007"`` wrapper."""
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"') and cell.count('"') == 2:
        return cell[2:-1]
    return unguard(cell)


@contextmanager
def open_table(
    path: object, named: Collection[Hashable] = (), sheet: str | None = None, encoding: str | None = None
) -> Iterator[tuple[Table, Rows]]:
    """Open CSV, TSV, .xlsx or JSON, told apart by content. ``named`` are columns in the header.

    Gives the table without its cells, and the non-empty rows below the header, each as long as that.
    """
    with open_file(path) as file:
        name = str(path)
        head = file.read(16)
        file.seek(0)
        for mark, what in _OTHER_FORMATS.items():
            if head.startswith(mark):
                raise InputError(f"{name} is {what}.")
        if head.startswith(b"PK\x03\x04"):
            if encoding is not None:
                raise InputError(f"--encoding is for text files, and {name} is a workbook.")
            rows, title = workbook_rows(file, name, sheet, named)
            yield _below_header(name, rows, named, f"Excel sheet {title!r}")
            return
        if sheet is not None:
            raise InputError(f"--sheet is for .xlsx workbooks, and {name} is not one.")
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        with decode(file, name, size, encoding) as text:
            start = text.read(4096).lstrip("\ufeff")
            text.seek(0)
            if _JSON.match(start) or (start.strip() and name.lower().endswith(".json")):
                _check_bytes(name, size, MAX_WHOLE_BYTES)
                rows = json_rows(text.read().lstrip("\ufeff"), name)
                header = next(rows)[1]
                yield Table(name, list(header), "JSON", unit="record"), _even(name, rows, len(header))
            else:
                rows, separator = delimited_rows(text, name, named)
                form = f"{text.encoding.upper().removesuffix('-SIG')} text with {SEPARATORS[separator]}"
                yield _below_header(name, rows, named, form, separator)


def open_file(path: object) -> BinaryIO:
    """Open a file or a pipe so that it can be read twice, or say why not."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A table must be a path or a DataFrame, not {type(path).__name__}.")
    place = Path(os.path.expanduser(path))
    try:
        if place.is_dir():
            raise InputError(f"{path} is a folder, not a table.")
        kind = mimetypes.guess_type(place.name)[0] or ""
        if place.exists() and (kind.startswith("video/") or place.suffix.lower() in (".mkv", ".m4v", ".mts")):
            raise InputError(
                f"{path} is a video, not a table. To score it, run `bayesgait predict RUN --videos {path}`; "
                f"to get its silhouettes, `bayesgait extract {path} --out DIR`."
            )
        if place.is_file():
            _check_bytes(str(path), place.stat().st_size, MAX_BYTES)
            return place.open("rb")
        with place.open("rb") as pipe:
            content = pipe.read(MAX_WHOLE_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except OSError as error:
        raise InputError(f"{str(path)[:200]} cannot be read: {error.strerror}.") from None
    _check_bytes(str(path), len(content), MAX_WHOLE_BYTES)
    return io.BytesIO(content)


def _check_bytes(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{name} is larger than {limit >> 30} GiB, the limit for such a file.")


def _check_size(name: str, rows: int, columns: int) -> None:
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"{name} has more than {limit:,} {what}, which is the limit.")


def _below_header(
    name: str, rows: Rows, named: Collection[Hashable], form: str, separator: str | None = None
) -> tuple[Table, Rows]:
    head = list(islice(((number, row) for number, row in rows if width(row)), SAMPLE_ROWS))
    if not head:
        raise InputError(f"{name} is empty.")
    at = find_header([row for _, row in head], named)
    number, header = head[at]
    # Only in text does a row longer than the header mean that a cell was split.
    size = len(header) if separator else max(width(row) for _, row in head[at:])
    header = [clean(cell) for cell in (header + [""] * size)[:size]]
    _check_size(name, 0, size)
    form += f", header on row {number}" if at else ""
    return Table(name, list(header), form, separator), _even(name, chain(head[at + 1 :], rows), size)


def _even(name: str, rows: Rows, size: int) -> Rows:
    most = min(MAX_ROWS, MAX_CELLS // max(size, 1))
    count = 0
    for number, row in rows:
        # A rule of dashes, or the fence around a pasted table, is as empty as a blank row.
        if not (row and (row[0].strip().strip("-`") or "".join(row).strip().strip("-` "))):
            continue
        if len(row) != size:
            if width(row) > size:
                raise InputError(
                    f"{name}, row {number}: {width(row)} cells, but the header has {size}. "
                    "A cell that holds the separator, such as 1,5, needs quotation marks."
                )
            row = (row + [""] * size)[:size]
        count += 1
        if count > most:
            _check_size(name, count, size)
        yield number, row
