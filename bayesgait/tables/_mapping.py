"""The mapping: which column plays which part, and the flags that say so."""

import shlex
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bayesgait.core._labels import Kind
from bayesgait.tables._headers import key
from bayesgait.tables._reading import Reading, as_texts
from bayesgait.tables._table import Cells, Table

Layout = Literal["long", "wide", "survey", "counts"]
Named = list[tuple[str | None, int]]
"""Columns by position, each with the name that it was given, if any."""
# A longer list is printed only if it leaves out a column that might have been in it.
_MOST_LISTED = 30


@dataclass(frozen=True)
class Answers:
    """A column of answers, what its name stands for by role, and the name that the user gave it, if any."""

    at: int
    ids: Mapping[str, Hashable] = field(default_factory=dict)
    given: str | None = None


@dataclass(frozen=True)
class Roles:
    """How a table is read: the positions of its columns, ``at`` by role, and those of the ``answers``.

    With the roles ``winner`` and ``loser`` the answers, if there are any, say by how much the winner won.
    ``id_pattern`` is the one that splits a survey's names.
    """

    layout: Layout
    kind: Kind
    at: dict[str, int]
    answers: list[Answers]
    id_pattern: str | None = None

    @property
    def sided(self) -> bool:
        """Whether a pair is listed as it was shown, and not by its outcome or in a table of totals."""
        return "winner" not in self.at and not (self.layout == "counts" and "first" in self.at)

    @property
    def used(self) -> set[int]:
        return {*self.at.values(), *(answers.at for answers in self.answers)}

    def cells(self, table: Table) -> dict[str, Cells]:
        """The columns by role, with the winner as the first item and the loser as the second."""
        sides = {"winner": "first", "loser": "second"}
        return {sides.get(role, role): table.columns[at] for role, at in self.at.items()}


def as_flags(table: Table, roles: Roles, reading: Reading, spare: list[int]) -> str:
    """The flags that read the table in the same way, quoted for a shell. ``spare`` columns have no role."""
    columns = column_entries(table, roles.at, reading)
    if roles.layout == "long" and spare and "annotator" not in {*roles.at, *(reading.columns or ())}:
        columns.append("annotator=")
    named = [(column.given or "", str(table.header[column.at])) for column in roles.answers]
    listed = len(named) <= _MOST_LISTED or reading.answer_columns or table.filled(spare)
    scales = reading.scale if isinstance(reading.scale, Mapping) else {None: reading.scale}
    where = (reading.where or {}).items()
    return for_shell(
        **{roles.layout: roles.layout != "long"},
        kind=roles.kind,
        column=columns,
        answers=[f"{given}={name}" if given or "=" in name else name for given, name in named if listed],
        scale=[_scale_entry(name, as_texts(grades)) for name, grades in scales.items() if grades is not None],
        where=[f"{name}={value}" for name, values in where for value in as_texts(values) or [""]],
        missing=reading.missing_values,
        id_pattern=roles.id_pattern or reading.id_pattern,
        **{name: getattr(reading, name) for name in ("winner_ids", "keep_case", "sheet", "encoding")},
    )


def _scale_entry(attribute: Hashable, grades: list[str]) -> str:
    separator = ";" if any("," in grade for grade in grades) else ","
    return ("" if attribute is None else f"{attribute}=") + separator.join(grades)


def column_entries(table: Table, at: Mapping[str, int], reading: Reading) -> list[str]:
    """``ROLE=NAME`` for each role that has a named column, and ``ROLE=`` where the user switched one off."""
    entries = [f"{role}={table.header[at[role]]}" for role in at if key(table.header[at[role]])]
    return entries + [f"{role}=" for role, name in (reading.columns or {}).items() if name in (None, "")]


def for_shell(**options: Any) -> str:
    """Options as flags. A value that starts with a dash is joined by ``=``, or it would pass for a flag."""
    words = []
    for name, values in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(values, bool):
            words += [flag] * values
        else:
            words += [
                flag + ("=" if text[:1] == "-" else " ") + shlex.quote(text) for text in as_texts(values)
            ]
    return " ".join(words)
