"""The flags that say how to read a table of labels, shared by every command that reads one."""

import logging
import re
from collections.abc import Iterable
from typing import Any

from bayesgait.cli._console import note
from bayesgait.cli._flags import Command, Flag, flag, with_flags
from bayesgait.core._errors import InputError


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


# The reader logs each mapping that goes beyond our own column names, and every command shows it.
_LOG = logging.getLogger("bayesgait.tables")
_LOG.addHandler(_Notes())
_LOG.setLevel(logging.INFO)


def _repeated(name: str, metavar: str, help: str) -> Flag:
    return flag(name, list[str], metavar, f"{help} May be repeated.")


_FLAGS = {
    "kind": flag("--kind", str, "KIND", "comparisons, ratings, classes or rankings; else the columns tell."),
    "scale": _repeated(
        "--scale",
        "[ATTRIBUTE=]GRADES",
        "The possible answers, lowest first: -3..3, worse,same,better or, for one attribute, gait=0..4.",
    ),
    "columns": _repeated(
        "--column",
        "ROLE=NAME",
        "The table's name for item, first, second, winner, loser, annotator, attribute, label, rating, rank, "
        "choice, ranking, time or count.",
    ),
    "answers": _repeated("--answers", "[ATTRIBUTE=]NAME", "A column of answers, one for each attribute."),
    "wide": flag("--wide", bool, None, "Each annotator has a column."),
    "survey": flag("--survey", bool, None, "Each annotator has a row, and each item a column."),
    "counts": flag("--counts", bool, None, "Each answer has a column, with its number of votes."),
    "where": _repeated("--where", "COLUMN=VALUE", "Keep only the rows that have this value."),
    "missing": _repeated(
        "--missing", "VALUE", "A value that stands for no answer, such as 99 or 'cannot judge'."
    ),
    "winner_ids": flag("--winner-ids", bool, None, "A comparison's label is the winning item's id."),
    "id_pattern": flag(
        "--id-pattern",
        str,
        "REGEX",
        "Its first group cuts an item's id out of a URL or a path. In a survey, its groups item and "
        "attribute split a column's name.",
    ),
    "keep_case": flag("--keep-case", bool, None, "Keep apart names that differ only in case."),
    "sheet": flag("--sheet", str, "NAME", "The workbook's sheet that holds the table."),
    "encoding": flag("--encoding", str, "NAME", "The text's encoding, if not UTF-8, UTF-16 or Windows-1252."),
}

OF_QUERIES = ("kind", "scale", "columns", "id_pattern", "sheet", "encoding")


def with_table_options(command: Command) -> Command:
    """Add the reading flags to a command. Those given reach its parameter ``reading`` as keywords."""
    return with_flags(command, "reading", _FLAGS, _keywords)


def with_query_options(command: Command) -> Command:
    """As `with_table_options`, for a command whose table holds no answers."""
    return with_flags(command, "reading", {name: _FLAGS[name] for name in OF_QUERIES}, _keywords)


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    split: dict[str, Any] = {"scale": split_scales, "columns": _columns, "where": _where, "answers": _answers}
    return {name: split[name](value) if name in split else value for name, value in given.items() if value}


def split_scales(entries: Iterable[str]) -> str | dict[str | None, str]:
    """A repeated ``--scale``: one scale, or scales by attribute with any plain one under None."""
    scales: dict[str | None, str] = {}
    for entry in entries:
        name, _, grades = entry.partition("=")
        attribute = name.strip() if _names_attribute(entry) else None
        if attribute in scales:
            whom = "with no attribute" if attribute is None else f"for {attribute!r}"
            raise InputError(f"--scale is given twice {whom}. Name each attribute once, as in gait=0..4.")
        scales[attribute] = entry if attribute is None else grades
    return scales[None] if list(scales) == [None] else scales


def _names_attribute(entry: str) -> bool:
    """Tell ``gait=0..4`` from grades that hold the sign themselves: ``<,=,>`` or ``1=poor,2,3=good``."""
    if re.fullmatch(r"[^=]+=\s*[+-]?\d+\.\.[+-]?\d+\s*", entry):
        return True
    first, *others = re.split("[,;]", entry)
    if not re.match(r"[^=]*\w[^=]*=", first):
        return False
    return first.count("=") > 1 or not any(re.search(r"\w\s*=", grade) for grade in others)


def _where(entries: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for entry in entries:
        column, equals, value = (part.strip() for part in entry.partition("="))
        # Columns are matched without their punctuation, so phase!=practice would mean its opposite.
        if not column or not equals or column.endswith(("!", "<", ">", "~", "^")):
            raise InputError(f"--where takes COLUMN=VALUE, once for each value to keep, not {entry!r}.")
        values.setdefault(column, []).append(value)
    return values


def _answers(entries: list[str]) -> list[str] | dict[str, str]:
    """``=NAME`` gives no attribute, and so lets a column's name hold the sign itself."""
    if all(entry.startswith("=") or "=" not in entry for entry in entries):
        return [entry.removeprefix("=") for entry in entries]
    return split_pairs("--answers", entries)


def _columns(entries: list[str]) -> dict[str, str]:
    if bare := [entry for entry in entries if "=" not in entry]:
        raise InputError(f"--column takes ROLE=NAME, as in annotator=Participant, not {bare[0]!r}.")
    return split_pairs("--column", entries)


def split_pairs(option: str, entries: Iterable[str]) -> dict[str, str]:
    """A repeated ``KEY=VALUE`` option. A bare key is its own value."""
    pairs: dict[str, str] = {}
    for entry in entries:
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not name or name in pairs:
            raise InputError(
                f"{option} {entry!r}: the part before '=' must be there, and be given only once."
            )
        pairs[name] = value if equals else name
    return pairs
