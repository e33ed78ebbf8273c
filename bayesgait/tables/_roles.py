"""Which column plays which part in a table of labels or queries, and so what kind of table it is."""

import re
from dataclasses import dataclass
from typing import cast

import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._labels import ANSWER_COLUMN, ITEM_COLUMNS, Kind
from bayesgait.tables._headers import ALIASES, key
from bayesgait.tables._numbers import NO_NUMBER, number
from bayesgait.tables._platforms import Export, bare, control
from bayesgait.tables._reading import Reading
from bayesgait.tables._table import Cells, Table, map_cells

_ROLES = ("first", "second", "item", "annotator", "attribute", "label", "rating", "time")
_SIDES = (("first", "second"), ("left", "right"))
_NUMBERED_SIDES = (("a", "b"), ("1", "2"))
_NUMBERED_STEMS = ("item", "model", "walk", "video", "clip", "stimulus")


@dataclass(frozen=True)
class Roles:
    """Positions of columns: ``at`` by our names, and ``answers`` with the name that each stands for.

    Several answer columns stand for attributes or, in a wide sheet, for annotators.
    """

    kind: Kind
    at: dict[str, int]
    answers: list[tuple[object, int]]
    winner_first: bool


def find_roles(table: Table, export: Export | None, reading: Reading, *, answered: bool) -> Roles:
    """Match columns to roles. ``answered`` is False for queries, which need no answer column."""
    if reading.kind is not None and reading.kind not in ITEM_COLUMNS:
        raise InputError(f"--kind must be comparisons, ratings or classes, not {reading.kind!r}.")
    finder = _Finder(table, export, reading)
    for role in ("annotator", "attribute", "time"):
        finder.by_alias(role)
    finder.find_items()
    answers = finder.find_answers(answered)
    kind = cast(Kind, reading.kind or finder.infer_kind(answers))
    at = {role: column for role, column in finder.at.items() if column is not None and role != "label"}
    for role in {"first", "second", "item"} - set(ITEM_COLUMNS[kind]):
        at.pop(role, None)
    for role in ITEM_COLUMNS[kind]:
        if role not in at and not (reading.wide and role == "item" and answered):
            finder.ask(role)
    if not answers and answered and not finder.winner_first:
        finder.ask(ANSWER_COLUMN[kind])
    if kind == "classes" and ("attribute" in at or (len(answers) > 1 and not reading.wide)):
        table.fail(
            "a table of classes cannot have attributes: fit each from a table of its own. "
            "If the answers are ordered grades, pass --kind ratings."
        )
    if len(answers) > 1 and "attribute" in at and not reading.wide:
        table.fail("it has an attribute column, so --answers can name only one column.")
    spare = [column for column in finder.free() if key(table.header[column])]
    if answered and spare and not reading.wide and "annotator" not in finder.at:
        warn(
            f"{table.name} has no annotator column, so all labels count as one person's. "
            f"If one of {table.listed(spare)} says who answered, pass --column annotator=NAME."
        )
    return Roles(kind, at, answers, finder.winner_first)


def item_ids(table: Table, cells: Cells, role: str, pattern: str | None) -> Cells:
    """A checked column of item ids, cut out of longer text if a pattern is given."""
    cells = table.ids(cells, "item" if role == "item" else f"{role} item")
    if pattern is None:
        return cells
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise InputError(f"--id-pattern {pattern!r} is not a regular expression: {error}.") from None

    def cut(cell: object) -> str:
        match = search(str(cell))
        return (match[min(1, match.re.groups)] or "") if match else ""

    ids = map_cells(cells, cut)
    table.refuse(ids == "", "--id-pattern finds no id in {}.", cells)
    sources = pd.Series(cells).groupby(ids).unique()
    for id_, merged in sources[sources.map(len) > 1].head(1).items():
        warn(f"{table.name}: --id-pattern makes one item, {id_!r}, of {name_list(merged, 2)}.")
    return ids


class _Finder:
    def __init__(self, table: Table, export: Export | None, reading: Reading) -> None:
        self.table, self.export, self.reading = table, export, reading
        self.winner_first = False
        # None marks a role that the user switched off.
        self.at: dict[str, int | None] = {}
        for role, name in (reading.columns or {}).items():
            if role not in _ROLES:
                raise InputError(f"--column: {role!r} is not one of {', '.join(_ROLES)}.")
            self.at["label" if role == "rating" else role] = None if name in (None, "") else self.named(name)
        self.answers = [(given, self.named(name)) for given, name in reading.answer_columns]
        used = self.used()
        if twice := [column for column in used if used.count(column) > 1]:
            table.fail(f"the column {table.listed(twice[:1])} is given two roles.")
        if self.answers and "label" in self.at:
            raise InputError("Name the answers with --answers or with --column, not both.")

    def used(self) -> list[int]:
        return [at for at in self.at.values() if at is not None] + [at for _, at in self.answers]

    def free(self, among: list[int] | None = None) -> list[int]:
        used = set(self.used())
        return [at for at in (range(len(self.table.header)) if among is None else among) if at not in used]

    def named(self, name: object) -> int:
        for form in (str, key, lambda text: key(bare(text))):
            found = [at for at, given in enumerate(self.table.header) if form(given) == form(name)]
            if len(found) > 1:
                self.table.fail(f"several columns are named {name!r}.")
            if found:
                return found[0]
        self.table.fail(f"no column {name!r}. The columns are {self.table.listed()}.")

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
            if len(self.free(inputs)) == 1 and not self.paired():
                self.at["item"] = self.free(inputs)[0]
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
            names += [(stem + one, stem + two) for stem in _NUMBERED_STEMS for one, two in _NUMBERED_SIDES]
        pairs = {(at[one], at[two]) for one, two in names if one in at and two in at}
        if len(pairs) == 1 and "item" not in at:
            self.at["first"], self.at["second"] = pairs.pop()

    def find_answers(self, answered: bool) -> list[tuple[object, int]]:
        header = self.table.header
        if self.reading.wide and answered:
            if self.at.get("annotator") is not None:
                self.table.fail("it has an annotator column, but --wide means one column for each annotator.")
            filled = [at for at in self.free() if (self.table.columns[at] != "").any()]
            self.answers = self.answers or [(None, at) for at in filled if key(header[at])]
        elif not self.answers and not self.winner_first:
            outputs = self.export.outputs if self.export else None
            if outputs is not None and len(self.free(outputs)) == 1:
                self.at.setdefault("label", self.free(outputs)[0])
            elif outputs is None or "label" in self.at:
                self.choose_label(answered)
            label = self.at.get("label")
            return [] if label is None else [(None, label)]
        if len(self.answers) == 1 and not self.reading.wide:
            return list(self.answers)
        answers: list[tuple[object, int]] = [
            (given or (header[at] if self.reading.wide else bare(header[at])), at)
            for given, at in self.answers
        ]
        names = pd.Index([str(name) for name, _ in answers])
        if names.has_duplicates:
            self.table.fail(f"several answer columns are named {names[names.duplicated()][0]!r}.")
        return answers

    def choose_label(self, answered: bool) -> None:
        if self.reading.kind and "label" not in self.at:
            own = [at for at in self.free() if key(self.table.header[at]) == ANSWER_COLUMN[self.reading.kind]]
            if len(own) == 1:
                self.at["label"] = own[0]
        if answered or self.reading.kind is None:
            self.by_alias("label")

    def infer_kind(self, answers: list[tuple[object, int]]) -> str:
        columns = [self.table.columns[at] for _, at in answers]
        controls = {control(cells) for cells in columns} if self.export else set()
        if self.paired() or "selected" in controls:
            return "comparisons"
        names = {key(bare(self.table.header[at])) for _, at in answers}
        if (
            "rating" in (self.reading.columns or ())
            or "rating" in controls
            or names & {"rating", "grade", "score"}
        ):
            return "ratings"
        if self.reading.wide:
            values = {str(value).casefold() for cells in columns for value in pd.unique(cells)} - NO_NUMBER
            if values and not any(pd.isna(number(value)) for value in values):
                self.table.fail("its answers are numbers. Pass --kind ratings or --kind classes.")
        return "ratings" if not answers and self.at.get("attribute") is not None else "classes"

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
        among = (self.export.outputs if is_answer else self.export.inputs) if self.export else None
        which = "The candidates" if among else "The columns"
        self.table.fail(f"no column {role!r}. {advice}. {which} are {self.table.listed(among or None)}.")
