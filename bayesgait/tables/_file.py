"""Opening any file of rows: what it is, where its header stands, and the rows below it."""

import io
import mimetypes
import os
import re
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from bayesgait.core._errors import InputError
from bayesgait.tables._delimited import SAMPLE_ROWS, SEPARATORS, Rows, decode, delimited_rows
from bayesgait.tables._headers import find_header, width
from bayesgait.tables._json import json_rows
from bayesgait.tables._limits import MAX_BYTES, MAX_CELLS, MAX_COLUMNS, MAX_ROWS, MAX_WHOLE_BYTES
from bayesgait.tables._workbook import workbook_rows
from bayesgait.tables._write import unguard

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"PAR1\x15": "a Parquet file. Save it as CSV, or pass a DataFrame in Python",
    b"SQLite format 3\0": "an SQLite database, not a table of text",
}
_JSON = re.compile(r'\s*((\[\s*){1,2}[{\]]|\{\s*["}])')


@dataclass(frozen=True)
class OpenTable:
    """An open table. ``rows`` are the non-empty rows below the header, each as long as the header."""

    name: str
    header: list[str]
    rows: Rows
    form: str
    separator: str | None = None
    unit: str = "row"


def clean(cell: str) -> str:
    """A cell without outer spaces, our own guard against formulas, or Excel's ``="007"`` wrapper."""
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"') and cell.count('"') == 2:
        return cell[2:-1]
    return unguard(cell)


@contextmanager
def open_table(
    path: object, *, named: Collection[Hashable] = (), sheet: str | None = None, encoding: str | None = None
) -> Iterator[OpenTable]:
    """Open CSV, TSV, .xlsx or JSON, told apart by content. ``named`` are columns in the header."""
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
                yield OpenTable(name, header, _even(name, rows, len(header)), "JSON", unit="record")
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


def check_size(name: str, rows: int, columns: int) -> None:
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"{name} has more than {limit:,} {what}, which is the limit.")


def _below_header(
    name: str, rows: Rows, named: Collection[Hashable], form: str, separator: str | None = None
) -> OpenTable:
    head = list(islice(((number, row) for number, row in rows if width(row)), SAMPLE_ROWS))
    if not head:
        raise InputError(f"{name} is empty.")
    at = find_header([row for _, row in head], named)
    number, header = head[at]
    # Only in text does a row longer than the header mean that a cell was split.
    size = len(header) if separator else max(width(row) for _, row in head[at:])
    header = [clean(cell) for cell in (header + [""] * size)[:size]]
    check_size(name, 0, size)
    form += f", header on row {number}" if at else ""
    return OpenTable(name, header, _even(name, chain(head[at + 1 :], rows), size), form, separator)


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
            check_size(name, count, size)
        yield number, row
