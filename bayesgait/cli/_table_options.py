"""The flags that say how to read a table of labels, shared by every command that reads one."""

import logging
import re
from collections.abc import Iterable

from bayesgait.cli._console import note
from bayesgait.cli._flags import Flag, Group, repeated, split_pairs, switch
from bayesgait.core._errors import InputError


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


# The reader logs each mapping that goes beyond our own column names, and every command shows it.
_LOG = logging.getLogger("bayesgait.tables")
_LOG.addHandler(_Notes())
_LOG.setLevel(logging.INFO)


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


_FLAGS = {
    "kind": Flag(str, "KIND", "comparisons, ratings, classes or rankings; else the columns tell."),
    "scale": repeated(
        "[ATTRIBUTE=]GRADES",
        "The possible answers, lowest first: -3..3, worse,same,better or, for one attribute, gait=0..4.",
        parse=split_scales,
    ),
    "columns": repeated(
        "ROLE=NAME",
        "The table's name for item, first, second, winner, loser, annotator, attribute, label, rating, rank, "
        "choice, ranking, time or count.",
        name="--column",
        parse=_columns,
    ),
    "answers": repeated("[ATTRIBUTE=]NAME", "A column of answers, one for each attribute.", parse=_answers),
    "wide": switch("Each annotator has a column."),
    "survey": switch("Each annotator has a row, and each item a column."),
    "counts": switch("Each answer has a column, with its number of votes."),
    "where": repeated("COLUMN=VALUE", "Keep only the rows that have this value.", parse=_where),
    "missing": repeated("VALUE", "A value that stands for no answer, such as 99 or 'cannot judge'."),
    "winner_ids": switch("A comparison's label is the winning item's id."),
    "id_pattern": Flag(
        str,
        "REGEX",
        "Its first group cuts an item's id out of a URL or a path. In a survey, its groups item and "
        "attribute split a column's name.",
    ),
    "keep_case": switch("Keep apart names that differ only in case."),
    "sheet": Flag(str, "NAME", "The workbook's sheet that holds the table."),
    "encoding": Flag(str, "NAME", "The text's encoding, if not UTF-8, UTF-16 or Windows-1252."),
}
_OF_QUERIES = ("kind", "scale", "columns", "id_pattern", "sheet", "encoding")

READING = Group(_FLAGS)
QUERY_READING = Group({name: _FLAGS[name] for name in _OF_QUERIES})
