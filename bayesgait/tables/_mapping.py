"""The mapping: which column plays which part, and the flags that say so."""

import shlex
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bayesgait.core._labels import Kind
from bayesgait.tables._headers import ALIASES
from bayesgait.tables._reading import ANSWER_ROLES, Reading, as_texts
from bayesgait.tables._source import Source
from bayesgait.tables._table import Table

Layout = Literal["long", "wide", "survey", "counts"]
# A longer list is printed only if it leaves out a column that might have been in it.
_MOST_LISTED = 30


@dataclass(frozen=True)
class Answers:
    """A column of answers, the name that it was given, if any, and what its name stands for by role."""

    at: int
    given: str | None = None
    ids: Mapping[str, Hashable] = field(default_factory=dict)


class Roles:
    """How a table is read: the positions of its columns, ``at`` by role, and those of the ``answers``.

    It starts with what the user said, and `find_roles` completes it. With the roles ``winner`` and ``loser``
    the answers, if there are any, say by how much the winner won. ``id_pattern`` splits a survey's names.
    """

    kind: Kind

    def __init__(self, table: Source, reading: Reading, layout: Layout) -> None:
        self.table, self.reading, self.layout, self.id_pattern = table, reading, layout, reading.id_pattern
        given = {role: table.named(name) for role, name in reading.columns.items() if name not in (None, "")}
        self.answers = [Answers(given.pop(role)) for role in ANSWER_ROLES if role in given]
        self.answers += [Answers(table.named(column), name) for name, column in reading.answer_columns]
        self.at = given
        used = self.used
        if twice := [column for column in used if used.count(column) > 1]:
            table.fail(f"the column {table.listed(twice[:1])} is given two roles.")
        self.by_alias("annotator")
        self.by_alias("attribute")

    @property
    def used(self) -> list[int]:
        return [*self.at.values(), *(answers.at for answers in self.answers)]

    def free(self, among: Iterable[int] | None = None) -> list[int]:
        """The columns that have no role."""
        used = set(self.used)
        return [at for at in (range(len(self.table.header)) if among is None else among) if at not in used]

    def has(self, *roles: str) -> bool:
        return any(role in self.at for role in roles)

    def settled(self, *roles: str) -> bool:
        """Whether one of these roles has a column, or the user has said that it has none."""
        return self.has(*roles) or any(role in self.reading.columns for role in roles)

    def offer(self, role: str, at: int | None) -> None:
        """Give a role to a column, if both are still free."""
        if at is not None and not self.settled(role) and at not in self.used:
            self.at[role] = at

    def by_alias(self, role: str, among: list[int] | None = None) -> None:
        if not self.settled(role):
            self.offer(role, self.familiar(role, among))

    def familiar(self, role: str, among: list[int] | None = None) -> int | None:
        """The free column that has one of a role's usual names."""
        advice = f"Keep one, or choose with --column {role}=NAME."
        return self.table.find(ALIASES[role], role, advice, self.free(among))

    @property
    def sided(self) -> bool:
        """Whether a pair is listed as it was shown, and not by its outcome or in a table of totals."""
        return "winner" not in self.at and not (self.layout == "counts" and "first" in self.at)

    @property
    def item_pattern(self) -> str | None:
        """The pattern that cuts ids out of cells. A survey's is for the names of its columns."""
        return None if self.layout == "survey" else self.id_pattern

    def by_role(self) -> Table:
        """The columns under their roles, with the winner as the first item and the loser as the second."""
        sides, table = {"winner": "first", "loser": "second"}, self.table
        cells = {sides.get(role, role): table.columns[at] for role, at in self.at.items()}
        return table.replace_columns(range(len(table.header)), cells)

    def column_entries(self) -> list[str]:
        """``ROLE=NAME`` for each role that has a named column, and ``ROLE=`` for one that is switched off."""
        entries = [f"{role}={self.table.header[at]}" for role, at in self.at.items() if self.table.keys[at]]
        return entries + [f"{role}=" for role, name in self.reading.columns.items() if name in (None, "")]


def as_flags(roles: Roles, spare: list[int]) -> str:
    """The flags that read the table in the same way, quoted for a shell. ``spare`` columns have no role."""
    table, reading, columns = roles.table, roles.reading, roles.column_entries()
    if roles.layout == "long" and spare and not roles.settled("annotator"):
        columns.append("annotator=")
    named = [(column.given or "", str(table.header[column.at])) for column in roles.answers]
    listed = len(named) <= _MOST_LISTED or reading.answer_columns or table.filled(spare)
    scales = reading.scale if isinstance(reading.scale, Mapping) else {None: reading.scale}
    return for_shell(
        **{roles.layout: roles.layout != "long"},
        kind=roles.kind,
        column=columns,
        answers=[f"{given}={name}" if given or "=" in name else name for given, name in named if listed],
        scale=[_scale_entry(name, as_texts(grades)) for name, grades in scales.items() if grades is not None],
        where=[
            f"{name}={value}" for name, values in reading.where.items() for value in as_texts(values) or [""]
        ],
        missing=reading.missing_values,
        id_pattern=roles.id_pattern,
        **{name: getattr(reading, name) for name in ("winner_ids", "keep_case", "sheet", "encoding")},
    )


def _scale_entry(attribute: Hashable, grades: list[str]) -> str:
    separator = ";" if any("," in grade for grade in grades) else ","
    return ("" if attribute is None else f"{attribute}=") + separator.join(grades)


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
