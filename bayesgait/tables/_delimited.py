"""Rows of a CSV or TSV file, whatever its encoding, separator and line ends."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Hashable, Iterator
from itertools import chain, islice
from typing import BinaryIO

from bayesgait.core._errors import InputError, warn
from bayesgait.tables._headers import find_header, known_names, width
from bayesgait.tables._limits import MAX_ROWS

Rows = Iterator[tuple[int, list[str]]]
"""Each row's number, as an editor shows it, and its cells."""

SAMPLE_ROWS = 60
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BLOCK = 2**22
_DECLARED = re.compile(r'"?sep=([,;\t|])"?[,;\t|]*\s*', re.IGNORECASE)
_ACCENT_IN_UTF8 = re.compile(rb"\xc3[\x80-\xbf]")


def decode(file: BinaryIO, name: str, encoding: str | None) -> io.TextIOWrapper:
    """The file as text, after one quick pass that checks its encoding and its length."""
    head = file.read(4096)
    declared = encoding or next((codec for mark, codec in _MARKS if head.startswith(mark)), None)
    if not declared and head.count(0) > len(head) / 4:
        declared = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    for codec in [declared] if declared else ["utf-8", "cp1252"]:
        try:
            _scan(file, name, codec, guessed=codec == "cp1252" and not declared)
        except LookupError:
            raise InputError(f"--encoding: {codec!r} is not a known encoding.") from None
        except UnicodeError:
            continue
        if codec == "cp1252" and not declared:
            warn(
                f"{name} is not UTF-8, so it was read as Windows-1252. If names look wrong, pass --encoding."
            )
        file.seek(0)
        return io.TextIOWrapper(file, encoding=codec, newline="")
    raise InputError(
        f"{name} is not text in {declared or 'UTF-8 or Windows-1252'}. Save it as UTF-8, or pass --encoding."
    )


def _scan(file: BinaryIO, name: str, codec: str, *, guessed: bool) -> None:
    file.seek(0)
    "".encode(codec)  # Raises LookupError for codecs that are not for text, too.
    decoder = codecs.getincrementaldecoder(codec)()
    lines = 0
    while block := file.read(_BLOCK):
        text = decoder.decode(block)
        if "\0" in text:
            raise InputError(f"{name} is not a table of text. Save it as CSV or .xlsx.")
        if guessed and _ACCENT_IN_UTF8.search(block):
            raise InputError(
                f"{name} mixes UTF-8 with another encoding. Save all of it as UTF-8, or pass --encoding."
            )
        lines += text.count("\n") or text.count("\r")
        if lines > MAX_ROWS + SAMPLE_ROWS:
            raise InputError(f"{name} has more than {MAX_ROWS:,} rows, which is the limit.")
    decoder.decode(b"", final=True)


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
