"""Rows of an Excel workbook, as the text that the sheet shows."""

import warnings
import zipfile
from collections.abc import Collection, Hashable
from itertools import islice
from typing import Any, BinaryIO

from bayesgait.core._errors import InputError, import_extra, name_list
from bayesgait.tables._headers import SAMPLE_ROWS, key, known_names, width
from bayesgait.tables._limits import MAX_WHOLE_BYTES
from bayesgait.tables._table import Rows


def workbook_rows(
    file: BinaryIO, name: str, sheet: str | None, named: Collection[Hashable]
) -> tuple[Rows, str]:
    """The rows of the sheet that holds the table, and that sheet's title."""
    try:
        members = zipfile.ZipFile(file).infolist()
    except zipfile.BadZipFile:
        raise InputError(f"{name} is a damaged or incomplete workbook.") from None
    if not any(member.filename.startswith("xl/") for member in members):
        raise InputError(f"{name} is an archive, but not an .xlsx workbook. Save the table as CSV or .xlsx.")
    if sum(member.file_size for member in members) > MAX_WHOLE_BYTES:
        raise InputError(
            f"{name} unpacks to more than {MAX_WHOLE_BYTES >> 30} GiB, the limit. Save it as CSV."
        )
    openpyxl = import_extra("openpyxl", "excel")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions that we do not read.
            pages = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    except Exception as error:  # openpyxl has no error class of its own for a broken file.
        raise InputError(f"{name} cannot be read as a workbook: {error}") from None
    page = _choose(pages, name, sheet, named)
    return _rows(page, name), page.title


def _choose(pages: list[Any], name: str, sheet: str | None, named: Collection[Hashable]) -> Any:
    titles = name_list((page.title for page in pages), 12)
    if sheet is not None:
        found = [page for page in pages if page.title == sheet or key(page.title) == key(sheet)]
        if not found:
            raise InputError(f"{name} has no sheet {sheet!r}. Its sheets are {titles}.")
        return min(found, key=lambda page: page.title != sheet)
    heads = {page: [row for _, row in islice(_rows(page, name), SAMPLE_ROWS) if width(row)] for page in pages}
    used = [page for page in pages if heads[page]]
    tables = [page for page in used if any(known_names(row, named) for row in heads[page])] or used
    if not tables:
        raise InputError(f"{name} is empty.")
    if len(tables) > 1:
        raise InputError(
            f"{name} has several sheets: {titles}. Save the one to read as a file of its own "
            "or, for labels, choose it with --sheet."
        )
    return tables[0]


def _rows(page: Any, name: str) -> Rows:
    page.reset_dimensions()  # Some programs record a wrong size, which would cut the table short.
    try:
        for number, row in enumerate(page.iter_rows(), 1):
            yield number, [_text(cell) for cell in row]
    except Exception as error:
        raise InputError(f"{name}: the sheet {page.title!r} is damaged: {error}") from None


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and float(value).is_integer() and abs(value) < 1e15:
        # The number 7 under the format 000 is the id 007 on the screen.
        shown = cell.number_format or ""
        return str(int(value)).zfill(len(shown) if set(shown) == {"0"} else 0)
    return str(value)
