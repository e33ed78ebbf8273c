"""Rows of a CSV or TSV file, whatever its encoding, separator and line ends."""

import csv
import io
import re
from collections.abc import Collection, Hashable, Iterator
from itertools import chain, islice
from typing import BinaryIO

import chardet

from bayesgait.core._errors import InputError, warn
from bayesgait.tables._headers import SAMPLE_ROWS, find_header, known_names, width
from bayesgait.tables._limits import MAX_ROWS
from bayesgait.tables._table import Rows

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_WIDE = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "cp1252", *_WIDE)
_SAMPLE_BYTES = 2**28
_BLOCK = 2**22
_DECLARED = re.compile(r'"?sep=([,;\t|])"?[,;\t|]*\s*', re.IGNORECASE)
_ACCENT_IN_UTF8 = re.compile(rb"\xc3[\x80-\xbf]")


def decode(file: BinaryIO, name: str, size: int, encoding: str | None) -> io.TextIOWrapper:
    """The file as text, after one quick pass that checks its encoding and its length."""
    encoding = encoding or _detect(file.read(min(size, _SAMPLE_BYTES)), name)
    file.seek(0)
    try:
        text, lines = io.TextIOWrapper(file, encoding=encoding, newline=""), 0
        while block := text.read(_BLOCK):
            if "\0" in block:
                raise InputError(f"{name} is not a table of text. Save it as CSV or .xlsx.")
            lines += block.count("\n") or block.count("\r")
            if lines > MAX_ROWS + SAMPLE_ROWS:
                raise InputError(f"{name} has more than {MAX_ROWS:,} rows, which is the limit.")
    except LookupError:
        raise InputError(f"--encoding: {encoding!r} is not a known encoding.") from None
    except UnicodeError:
        raise InputError(f"{name} is not text in {encoding}. Save it as UTF-8, or pass --encoding.") from None
    text.seek(0)
    return text


def _detect(sample: bytes, name: str) -> str:
    found = chardet.detect(
        sample.rstrip(b"\x1a"), include_encodings=_ENCODINGS, max_bytes=_SAMPLE_BYTES, compat_names=False
    )["encoding"]
    if found == "cp1252" and not sample.isascii():
        if _ACCENT_IN_UTF8.search(sample):
            raise InputError(
                f"{name} mixes UTF-8 with another encoding. Save all of it as UTF-8, or pass --encoding."
            )
        warn(f"{name} is not UTF-8, so it was read as Windows-1252. If names look wrong, pass --encoding.")
    return found if found and found != "ascii" else "utf-8"


def delimited_rows(text: io.TextIOWrapper, name: str, named: Collection[Hashable]) -> tuple[Rows, str]:
    """The rows, and the separator that was found between their cells."""
    # Joined files bring byte-order marks of their own, and DOS ends a file with Ctrl-Z.
    lines = (line.lstrip("\ufeff").rstrip("\x1a") for line in text)
    head = list(islice(lines, 2 * SAMPLE_ROWS))
    if head and (declared := _DECLARED.fullmatch(head[0])):
        head[0], separator = "\n", declared[1]
    else:
        separator = max(SEPARATORS, key=lambda candidate: _merit(head, candidate, named))
    return _rows(chain(head, lines), name, separator), separator


def _merit(lines: list[str], separator: str, named: Collection[Hashable]) -> tuple[int, float, int]:
    """How well a separator explains the first lines: familiar names first, then rows of one length."""
    try:
        parsed = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = list(islice((row for row in parsed if width(row)), SAMPLE_ROWS))
    except csv.Error:
        return -1, 0, 0
    if not rows:  # The lines hold nothing but this separator.
        return 1, 0, 0
    header, *body = rows[find_header(rows, named) :]
    regular = sum(len(row) == len(header) for row in body) / max(len(body), 1)
    return known_names(header, named), regular * (len(header) > 1), len(header)


def _rows(lines: Iterator[str], name: str, separator: str) -> Rows:
    # A lenient reader would let one stray quotation mark swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, row {number}: a quotation mark is not closed where the cell ends, "
            f"or a cell is too long ({error})."
        ) from None
