"""Which column plays which part in a table of labels or queries, and so what kind of table it is."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._labels import ANSWER_COLUMN, ITEM_COLUMNS, Kind
from bayesgait.tables._headers import ALIASES, COUNTS, bare, key
from bayesgait.tables._kind import declares_attributes, kind_of_numbers
from bayesgait.tables._numbers import number
from bayesgait.tables._platforms import Export, control
from bayesgait.tables._reading import Reading
from bayesgait.tables._sheets import without_summaries
from bayesgait.tables._table import Cells, Table, map_cells

_ROLES = ("first", "second", "item", "annotator", "attribute", "label", "rating", "time", "count")
_CLASS_NAMES = {"label", "class", "category"}
_SIDES = (("first", "second"), ("left", "right"))
_NUMBERED_SIDES = (("a", "b"), ("1", "2"))
_NUMBERED_STEMS = ("item", "model", "walk", "video", "clip", "stimulus")


@dataclass(frozen=True)
class Answers:
    """A column of answers, and what its name stands for: an attribute, an annotator or an item."""

    at: int
    ids: Mapping[str, Hashable] = field(default_factory=dict)


@dataclass(frozen=True)
class Roles:
    """Positions of columns: ``at`` by our names, and the ``answers``.

    In a ``grid``, a wide sheet or a survey, an empty cell is a question that was not put. With
    ``winner_first`` the first item won, and the answers, if there are any, say by how much.
    """

    kind: Kind
    at: dict[str, int]
    answers: list[Answers]
    winner_first: bool = False
    grid: bool = False

    @property
    def used(self) -> set[int]:
        return {*self.at.values(), *(answers.at for answers in self.answers)}


def find_roles(table: Table, export: Export | None, reading: Reading, *, answered: bool) -> Roles:
    """Match columns to roles. ``answered`` is False for queries, which need no answer column."""
    finder = Finder(table, export, reading)
    finder.find_sources()
    finder.find_items()
    if finder.winner_first and answered:
        finder.find_count()
    answers = finder.find_answers(answered)
    kind = cast(Kind, reading.kind or finder.infer_kind(answers, answered))
    at = finder.found()
    for role in {"first", "second", "item"} & set(at) - set(ITEM_COLUMNS[kind]):
        if role in (reading.columns or ()):
            table.fail(f"--column {role}=NAME cannot be used in a table of {kind}.")
        del at[role]
    for role in ITEM_COLUMNS[kind]:
        if role not in at and not (reading.wide and role == "item" and answered):
            finder.ask(role)
    if not answers and answered and not finder.winner_first:
        finder.ask(ANSWER_COLUMN[kind])
    roles = Roles(kind, at, answers, finder.winner_first, grid=reading.wide)
    check_attributes(table, roles)
    return roles


def find_item_columns(table: Table, export: Export | None, reading: Reading) -> list[int]:
    """The columns that the user, or a familiar name, gives as the item or the pair."""
    finder = Finder(table, export, reading)
    finder.find_sources()
    finder.find_items()
    return [at for role, at in finder.found().items() if role in ("item", "first", "second")]


def check_attributes(table: Table, roles: Roles) -> None:
    named = {answers.ids["attribute"] for answers in roles.answers if "attribute" in answers.ids}
    if roles.kind == "classes" and ("attribute" in roles.at or len(named) > 1):
        table.fail(
            "a table of classes cannot have attributes: fit each from a table of its own. "
            "If the answers are ordered grades, pass --kind ratings."
        )
    if named and "attribute" in roles.at:
        table.fail(
            f"{table.listed([roles.at['attribute']])} names the attributes, so the answer columns cannot. "
            "Give one column to --answers, or pass --column attribute= to do without it."
        )


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(f"--id-pattern {pattern!r} is not a regular expression: {error}.") from None


def item_ids(table: Table, cells: Cells, role: str, pattern: str | None) -> Cells:
    """A checked column of item ids, cut out of longer text if a pattern is given."""
    cells = table.ids(cells, "item" if role == "item" else f"{role} item")
    if pattern is None:
        return cells
    search = compile_pattern(pattern).search

    def cut(cell: object) -> str:
        match = search(str(cell))
        return (match[min(1, match.re.groups)] or "") if match else ""

    ids = map_cells(cells, cut)
    table.refuse(ids == "", "--id-pattern finds no id in {}.", cells)
    sources = pd.Series(cells).groupby(ids).unique()
    for id_, merged in sources[sources.map(len) > 1].head(1).items():
        warn(f"{table.name}: --id-pattern makes one item, {id_!r}, of {name_list(merged, 2)}.")
    return ids


class Finder:
    """Gives out roles, first as the user named them and then by familiar names."""

    def __init__(self, table: Table, export: Export | None, reading: Reading) -> None:
        if reading.kind is not None and reading.kind not in ITEM_COLUMNS:
            raise InputError(f"--kind must be comparisons, ratings or classes, not {reading.kind!r}.")
        if all((reading.columns or {}).get(role) for role in ("label", "rating")):
            raise InputError("Name the answers with --column label=NAME or --column rating=NAME, not both.")
        self.table, self.export, self.reading = table, export, reading
        self.winner_first = False
        # None marks a role that the user switched off.
        self.at: dict[str, int | None] = {}
        for role, name in (reading.columns or {}).items():
            if role not in _ROLES:
                raise InputError(f"--column: {role!r} is not one of {', '.join(_ROLES)}.")
            self.at["label" if role == "rating" else role] = None if name in (None, "") else table.named(name)
        self.answers = [(given, table.named(name)) for given, name in reading.answer_columns]
        used = self.used()
        if twice := [column for column in used if used.count(column) > 1]:
            table.fail(f"the column {table.listed(twice[:1])} is given two roles.")
        if self.answers and self.at.get("label") is not None:
            raise InputError("Name the answers with --answers or with --column, not both.")

    def used(self) -> list[int]:
        return [at for at in self.at.values() if at is not None] + [at for _, at in self.answers]

    def free(self, among: list[int] | None = None) -> list[int]:
        used = set(self.used())
        return [at for at in (range(len(self.table.header)) if among is None else among) if at not in used]

    def found(self) -> dict[str, int]:
        return {role: at for role, at in self.at.items() if at is not None and role != "label"}

    def by_default(self, role: str) -> None:
        if self.export and self.export.defaults.get(role) in self.free():
            self.at.setdefault(role, self.export.defaults[role])

    def find_sources(self) -> None:
        """Find who answered, about which attribute, and when."""
        for role in ("annotator", "attribute", "time"):
            self.by_alias(role)
        self.by_default("annotator")

    def find_count(self) -> None:
        """Find the tally in a table that lists each winner and loser once."""
        found = [at for at in self.free() if key(self.table.header[at]) in COUNTS]
        if "count" in self.at or len(found) != 1:
            return
        counts = map_cells(self.table.columns[found[0]], number, float)
        rows = self.table.replace_columns(found, {}).to_frame()
        # A stray cell is refused later, rather than let every row count once.
        is_tally = (
            2 * ((counts % 1 == 0) & (counts >= 0)).sum() > len(counts) and (np.diff(counts) != 1).any()
        )
        if is_tally and (counts != 1).any() and not rows.duplicated().any():
            self.at["count"] = found[0]
            warn(
                f"{self.table.name}: {self.table.listed(found)} is read as the number of such answers. "
                "If it is something else, pass --column count= with no name."
            )

    def by_alias(self, role: str, among: list[int] | None = None) -> None:
        if role in self.at:
            return
        names = [bare(name) for name in self.table.header] if self.export else self.table.header
        for tier in ALIASES[role]:
            found = [at for at in self.free(among) if key(names[at]) in tier]
            if len(found) > 1:
                self.table.fail(
                    f"{self.table.listed(found)} could each be the {role} column. "
                    f"Keep one, or choose with --column {role}=NAME."
                )
            if found:
                self.at[role] = found[0]
                return

    def find_items(self) -> None:
        inputs = self.export.inputs if self.export else None
        if self.reading.kind in (None, "comparisons") and "item" not in self.at:
            self.by_alias("first", inputs)
            self.by_alias("second", inputs)
            if not self.paired():
                self.find_pair(inputs)
        if "first" in self.at and "second" in self.at:
            return
        self.by_alias("item", inputs)
        if "item" in self.at:
            # Beside an item column, one column called "left" or "second" is something else.
            if self.reading.kind != "comparisons" and not {"first", "second"} & set(
                self.reading.columns or ()
            ):
                self.at = {role: at for role, at in self.at.items() if role not in ("first", "second")}
        elif inputs is not None:
            if not self.paired():
                self.by_default("item")
            if len(self.free(inputs)) == 1 and not self.paired():
                self.at.setdefault("item", self.free(inputs)[0])
        elif self.reading.wide and 0 in self.free() and key(self.table.header[0]) in ("", "id"):
            self.at["item"] = 0

    def paired(self) -> bool:
        return "first" in self.at or "second" in self.at

    def find_pair(self, inputs: list[int] | None) -> None:
        """Find columns such as winner and loser, image_left and image_right, or model_a and model_b."""
        at = {key(bare(self.table.header[column])): column for column in self.free(inputs)}
        if "winner" in at and "loser" in at:
            self.at |= {"first": at["winner"], "second": at["loser"]}
            self.winner_first = True
            return
        stems = {name.removeprefix(one).removesuffix(one) for name in at for one, _ in _SIDES}
        names = [(stem + one, stem + two) for stem in stems for one, two in _SIDES]
        names += [(one + stem, two + stem) for stem in stems for one, two in _SIDES]
        # On a platform, Input.video1 and Input.video2 may as well be two separate questions.
        if inputs is None:
            stems = {stem for stem in _NUMBERED_STEMS if stem + "3" not in at and stem + "c" not in at}
            names += [(stem + one, stem + two) for stem in stems for one, two in _NUMBERED_SIDES]
        pairs = {(at[one], at[two]) for one, two in names if one in at and two in at}
        if len(pairs) == 1 and "item" not in at:
            self.at["first"], self.at["second"] = pairs.pop()

    def find_answers(self, answered: bool) -> list[Answers]:
        if self.reading.wide and answered:
            return self.named_answers("annotator", self.annotator_columns())
        if not self.answers:
            if not self.winner_first:
                self.find_label(answered)
            label = self.at.get("label")
            return [] if label is None else [Answers(label)]
        given, at = self.answers[0]
        if len(self.answers) == 1 and given is None:
            return [Answers(at)]
        return self.named_answers("attribute", self.answers)

    def annotator_columns(self) -> list[tuple[str | None, int]]:
        if self.at.get("annotator") is not None:
            self.table.fail(
                "it has an annotator column, but --wide means one column for each annotator. "
                "For a row for each annotator and a column for each item, pass --survey in its place."
            )
        if self.at.get("label") is not None or self.winner_first:
            self.table.fail(
                "--wide means a column of answers for each annotator, and this table has just one."
            )
        if self.answers:
            return self.answers
        filled = [
            at for at in self.free() if (self.table.columns[at] != "").any() and key(self.table.header[at])
        ]
        if (
            not self.paired()
            and self.at.get("item") is None
            and len(pd.unique(self.table.columns[0])) == len(self.table) > 0
        ):
            self.table.fail(
                f"the column {self.table.listed([0])} looks like ids. If they are of items, pass --column "
                "item=NAME; if each row is one annotator's, pass --survey in place of --wide. "
                "Otherwise name each annotator's column with --answers."
            )
        return [(None, at) for at in without_summaries(self.table, filled, "annotator")]

    def named_answers(self, role: str, columns: list[tuple[str | None, int]]) -> list[Answers]:
        header = self.table.header
        names = [given or (header[at] if role == "annotator" else bare(header[at])) for given, at in columns]
        texts = pd.Index([str(name) for name in names])
        if texts.has_duplicates:
            self.table.fail(f"several answer columns are named {texts[texts.duplicated()][0]!r}.")
        return [Answers(at, {role: name}) for name, (_, at) in zip(names, columns, strict=True)]

    def find_label(self, answered: bool) -> None:
        outputs = self.free(self.export.outputs) if self.export else []
        if len(outputs) == 1:
            self.at.setdefault("label", outputs[0])
        if outputs:
            return
        if self.reading.kind and "label" not in self.at:
            own = [at for at in self.free() if key(self.table.header[at]) == ANSWER_COLUMN[self.reading.kind]]
            if len(own) == 1:
                self.at["label"] = own[0]
        if answered or self.reading.kind is None:
            self.by_alias("label")

    def infer_kind(self, answers: list[Answers], answered: bool) -> str:
        columns = [self.table.columns[column.at] for column in answers]
        controls = {control(cells) for cells in columns} if self.export else set()
        if self.paired() or "selected" in controls:
            return "comparisons"
        names = {key(bare(self.table.header[column.at])) for column in answers}
        if (
            "rating" in (self.reading.columns or ())
            or controls & {"rating", "number"}
            or names & {"rating", "grade", "score"}
            or declares_attributes(self.reading)
        ):
            return "ratings"
        if not answers and self.at.get("attribute") is not None:
            return "ratings"
        if "taxonomy" in controls or not answered:
            return "classes"
        named_as_classes = bool(names) and names <= _CLASS_NAMES
        graded = any(column.at in self.export.graded for column in answers) if self.export else False
        return kind_of_numbers(self.table, columns, self.reading, graded=graded, classes=named_as_classes)

    def ask(self, role: str) -> None:
        """Refuse a table that lacks a column, with the options that would supply it."""
        is_answer = role in ("label", "rating")
        if is_answer:
            advice = "Name it with --answers NAME, once for each attribute"
            if "annotator" not in self.at:
                advice += "; for a sheet with one column per annotator, pass --wide"
        elif role == "item" and self.reading.kind is None:
            advice = (
                "Name it with --column item=NAME, or a pair with --column first=NAME --column second=NAME"
            )
        else:
            advice = f"Name it with --column {role}=NAME"
        if role == "item" and not self.export:
            advice += "; for a row for each annotator and a column for each item, pass --survey"
        among = (self.export.outputs if is_answer else self.export.inputs) if self.export else None
        which = "The candidates" if among else "The columns"
        cause = (
            "several columns may hold the answers"
            if is_answer and among and len(among) > 1
            else f"no column {role!r}"
        )
        self.table.fail(f"{cause}. {advice}. {which} are {self.table.listed(among or None)}.")
