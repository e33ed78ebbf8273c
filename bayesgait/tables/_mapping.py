"""The mapping: which column plays which part, and the flags that say so."""

import shlex
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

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
    flags = [("--" + roles.layout, None)] * (roles.layout != "long") + [("--kind", roles.kind)]
    flags += column_flags(table, roles.at, reading)
    if roles.layout == "long" and spare and "annotator" not in {*roles.at, *(reading.columns or ())}:
        flags.append(("--column", "annotator="))
    if len(roles.answers) <= _MOST_LISTED or reading.answer_columns or table.filled(spare):
        for given, name in ((column.given or "", str(table.header[column.at])) for column in roles.answers):
            flags.append(("--answers", f"{given}={name}" if given or "=" in name else name))
    scales = reading.scale if isinstance(reading.scale, Mapping) else {None: reading.scale}
    for name, grades in scales.items():
        texts = as_texts(grades)
        listed = (";" if any("," in text for text in texts) else ",").join(texts)
        flags += [("--scale", listed if name is None else f"{name}={listed}")] * bool(texts)
    for name, values in (reading.where or {}).items():
        flags += [("--where", f"{name}={value}") for value in as_texts(values) or [""]]
    flags += [("--missing", value) for value in reading.missing_values]
    rest = {
        "--id-pattern": roles.id_pattern or reading.id_pattern,
        "--winner-ids": reading.winner_ids,
        "--keep-case": reading.keep_case,
        "--sheet": reading.sheet,
        "--encoding": reading.encoding,
    }
    flags += [(flag, None if value is True else str(value)) for flag, value in rest.items() if value]
    return for_shell(flags)


def column_flags(table: Table, at: Mapping[str, int], reading: Reading) -> list[tuple[str, str | None]]:
    """A ``--column`` for each role that has a named column, or that the user switched off."""
    off = {role: "" for role, name in (reading.columns or {}).items() if name in (None, "")}
    names = {role: table.header[at[role]] for role in sorted(at, key=at.__getitem__)}
    return [
        ("--column", f"{role}={name}") for role, name in (names | off).items() if key(name) or role in off
    ]


def for_shell(flags: Iterable[tuple[str, str | None]]) -> str:
    """Flags and their values. A value that starts with a dash needs ``=``, or it would pass for a flag."""
    return " ".join(
        flag if value is None else flag + ("=" if value.startswith("-") else " ") + shlex.quote(value)
        for flag, value in flags
    )
