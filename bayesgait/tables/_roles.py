"""Finding the mapping: each role goes as the user says, else by a familiar name, else as the source says."""

import re
from collections.abc import Iterable
from typing import NoReturn, cast

import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._labels import ANSWER_COLUMN, ITEM_COLUMNS, Kind
from bayesgait.tables import _guesses as guess
from bayesgait.tables._headers import ALIASES, ANSWER_NAMES, bare, key
from bayesgait.tables._mapping import Answers, Layout, Named, Roles, column_entries, for_shell
from bayesgait.tables._reading import ANSWER_ROLES, ITEM_ROLES, ROLES, Reading
from bayesgait.tables._source import Source
from bayesgait.tables._table import Cells, Table, map_cells


def find_layout(source: Source, reading: Reading) -> Layout:
    """The layout that the user gave. Else a survey tool's export is a survey, unless a column has items."""
    given = [name for name in ("wide", "survey", "counts") if getattr(reading, name)]
    if len(given) > 1:
        raise InputError(
            f"Pass --{given[0]} or --{given[1]}, not both: each says what the columns stand for."
        )
    if given:
        return cast(Layout, given[0])
    # Google Forms gives a quiz its Score.
    has_answers = reading.named_answers or (ANSWER_NAMES - {"score"}) & set(map(key, source.table.header))
    if not has_answers and guess.win_counts(source.table):
        return "counts"
    if not source.survey or reading.item_columns or len(item_columns(source, reading)) == 1:
        return "long"
    # With no column of answers, walk1 and walk2 are two items and not a pair.
    return "long" if has_answers and len(reading.answer_columns) < 2 else "survey"


def find_roles(source: Source, layout: Layout, reading: Reading, *, answered: bool = True) -> Roles:
    """Match columns to roles. ``answered`` is False for queries, which need no answer column."""
    finder, table = _Finder(source, reading, layout), source.table
    roles = finder.survey_roles() if layout == "survey" else finder.roles(answered)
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
    return roles


def item_columns(source: Source, reading: Reading) -> list[int]:
    """The columns that the user, or a familiar name, gives as the item or the pair."""
    finder = _Finder(source, reading, "wide" if reading.wide else "long")
    finder.find_items()
    return [at for role, at in finder.found().items() if role in ITEM_ROLES]


def item_ids(table: Table, cells: Cells, role: str, pattern: str | None) -> Cells:
    """A checked column of item ids, cut out of longer text if a pattern is given."""
    cells = table.ids(cells, "item" if role == "item" else f"{role} item")
    if pattern is None:
        return cells
    search = _compile(pattern).search
    ids = map_cells(cells, lambda cell: (m[min(1, m.re.groups)] or "") if (m := search(str(cell))) else "")
    table.refuse(ids == "", "--id-pattern finds no id in {}.", cells)
    sources = pd.Series(cells).groupby(ids).unique()
    for id_, merged in sources[sources.map(len) > 1].head(1).items():
        warn(f"{table.name}: --id-pattern makes one item, {id_!r}, of {name_list(merged, 2)}.")
    return ids


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(f"--id-pattern {pattern!r} is not a regular expression: {error}.") from None


class _Finder:
    """Gives out the roles. In ``at``, None marks one that the user switched off."""

    def __init__(self, source: Source, reading: Reading, layout: Layout) -> None:
        self.source, self.table, self.reading, self.layout = source, source.table, reading, layout
        self.given, self.kind = reading.columns or {}, reading.kind
        if self.kind is not None and self.kind not in ITEM_COLUMNS:
            raise InputError(f"--kind must be comparisons, ratings, classes or rankings, not {self.kind!r}.")
        if len(reading.named_answers) > max(1, len(reading.answer_columns)):
            raise InputError("Name the answers with --answers or with one --column, not both.")
        if any(self.given.get(role) for role in ("rank", "choice", "ranking")):
            self.kind = self.kind or "rankings"
        self.at: dict[str, int | None] = {}
        for role, name in self.given.items():
            if role not in ROLES:
                raise InputError(f"--column: {role!r} is not one of {', '.join(ROLES)}.")
            at = None if name in (None, "") else self.table.named(name)
            self.at["label" if role in ANSWER_ROLES else role] = at
        self.answers: Named = [(given, self.table.named(name)) for given, name in reading.answer_columns]
        used = self.used()
        if twice := [column for column in used if used.count(column) > 1]:
            self.table.fail(f"the column {self.table.listed(twice[:1])} is given two roles.")
        self.by_alias("annotator")
        self.by_alias("attribute")

    def used(self) -> list[int]:
        return [at for at in self.at.values() if at is not None] + [at for _, at in self.answers]

    def free(self, among: Iterable[int] | None = None) -> list[int]:
        used = set(self.used())
        return [at for at in (range(len(self.table.header)) if among is None else among) if at not in used]

    def found(self) -> dict[str, int]:
        return {role: at for role, at in self.at.items() if at is not None and role != "label"}

    def paired(self) -> bool:
        return bool({"first", "second", "winner", "loser"} & set(self.found()))

    def by_default(self, role: str) -> None:
        if self.source.defaults.get(role) in self.free():
            self.at.setdefault(role, self.source.defaults[role])

    def by_alias(self, role: str, among: list[int] | None = None, names: str | None = None) -> None:
        advice = f"Keep one, or choose with --column {role}=NAME."
        if role not in self.at:
            found = self.table.find(ALIASES[names or role], role, advice, self.free(among))
            self.at |= {} if found is None else {role: found}

    def find_items(self) -> None:
        inputs = self.source.inputs
        if self.kind in (None, "comparisons") and not {"item", "winner", "loser"} & set(self.at):
            self.by_alias("first", inputs)
            self.by_alias("second", inputs)
            if not {"first", "second"} & set(self.at):
                self.at |= guess.pair(self.table, self.free(inputs), self.layout, numbered=inputs is None)
        if {"first", "second"} <= set(self.at) or {"winner", "loser"} & set(self.found()):
            return
        self.by_alias("item", inputs)
        if "item" in self.at and self.kind != "comparisons" and not {"first", "second"} & set(self.given):
            # Beside an item column, one column called "left" or "second" is something else.
            self.at = {role: at for role, at in self.at.items() if role not in ("first", "second")}
        if not self.paired():
            self.by_default("item")
            if inputs is not None and len(self.free(inputs)) == 1:
                self.at.setdefault("item", self.free(inputs)[0])
            elif self.layout != "long" and 0 in self.free() and key(self.table.header[0]) in ("", "id"):
                self.at.setdefault("item", 0)

    def roles(self, answered: bool) -> Roles:
        """The roles in a table whose rows are about items."""
        self.by_alias("time")
        self.by_default("annotator")
        self.find_items()
        won = bool({"winner", "loser"} & set(self.found()))
        if won and answered and "count" not in self.at:
            self.at |= guess.tally(self.table, self.free())
        answers = self.long_answers(answered, won) if self.layout == "long" else self.grid_answers(won)
        kind = cast(Kind, self.kind or guess.kind(self.source, self.draft(answers), self.reading, answered))
        if kind == "rankings":
            self.by_alias("ranking")
        needed = ("winner", "loser") if won and kind == "comparisons" else ITEM_COLUMNS[kind]
        allowed = {*needed, "ranking"} if kind == "rankings" else set(needed)
        for role in {*ITEM_ROLES, "ranking"} & set(self.found()) - allowed:
            if role in self.given:
                self.table.fail(f"--column {role}=NAME cannot be used in this table of {kind}.")
            del self.at[role]
        for role in needed:
            if role not in self.found() and (self.layout == "long" or role != "item"):
                self.ask(role)
        if not answers and answered and "winner" not in self.found():
            self.ask(ANSWER_COLUMN[kind])
        return Roles(self.layout, kind, self.found(), answers)

    def draft(self, answers: list[Answers]) -> Roles:
        """The roles so far, for a guess at the kind to go by."""
        return Roles(self.layout, "classes", self.found(), answers)

    def long_answers(self, answered: bool, won: bool) -> list[Answers]:
        if len(self.answers) > 1 or (self.answers and self.answers[0][0] is not None):
            return self.named("attribute", self.answers)
        if self.answers:
            return [Answers(self.answers[0][1])]
        outputs = self.free(self.source.outputs)
        keys = {at: key(self.table.header[at]) for at in self.free()}
        own = [at for at, name in keys.items() if self.kind and name == ANSWER_COLUMN[self.kind]]
        if not won and len(outputs or own) == 1:
            self.at.setdefault("label", (outputs or own)[0])
        if not (won or outputs) and (answered or self.kind is None):
            self.by_alias("label")
            if self.kind is None and not self.paired():
                self.by_alias("label", names="rank")
        return [] if (label := self.at.get("label")) is None else [Answers(label)]

    def grid_answers(self, won: bool) -> list[Answers]:
        """A column for each annotator of a wide sheet, or for each answer that a table of counts tallies."""
        flag, role = (f"--{self.layout}", "annotator" if self.layout == "wide" else "label")
        if self.layout == "wide" and "annotator" in self.found():
            self.table.fail(
                "it has an annotator column, but --wide means one column for each annotator. "
                "For a row for each annotator and a column for each item, pass --survey in its place."
            )
        if self.at.get("label") is not None or won or (role == "label" and "count" in self.found()):
            self.table.fail(f"{flag} means a column for each {role}, and this table has just one of answers.")
        if role == "label" and (first := self.at.get("first")) is not None:
            return self.named(role, self.answers or guess.sides_counted(self.table, self.candidates(), first))
        if role == "label" and "item" not in self.found():
            self.ask("item")
        chosen = self.answers or guess.grid(self.source, self.draft([]), self.candidates(), self.reading)
        return self.named(role, chosen)

    def candidates(self) -> list[int]:
        """The columns that may hold a grid's answers."""
        filtered = {self.table.named(name) for name in self.reading.where or ()} | set(self.source.own)
        free = [at for at in self.free() if at not in filtered and key(self.table.header[at])]
        return self.table.filled(free) if len(self.table) else free

    def named(self, role: str, columns: Named) -> list[Answers]:
        header = self.table.header
        names = [given or (bare(header[at]) if role == "attribute" else header[at]) for given, at in columns]
        texts = pd.Index([str(name) for name in names])
        if texts.has_duplicates:
            self.table.fail(f"several answer columns are named {texts[texts.duplicated()][0]!r}.")
        return [Answers(at, {role: name}, given) for name, (given, at) in zip(names, columns, strict=True)]

    def survey_roles(self) -> Roles:
        """The roles in a table whose columns are about items."""
        for role in (*ITEM_ROLES, *ANSWER_ROLES):
            if self.given.get(role):
                raise InputError(
                    f"--column {role}=NAME cannot be used in a survey, where each item has a column. "
                    "Name those with --answers, or with --id-pattern."
                )
        if "annotator" not in self.at:
            self.at["annotator"] = guess.respondents(self.source, self.free())
        pattern, columns = self.reading.id_pattern, self.answers
        if not (pattern or columns):
            columns = guess.grid(self.source, self.draft([]), self.candidates(), self.reading)
            pattern = guess.repeated_questions(self.table, [at for _, at in columns])
        answers = self.by_pattern(columns, pattern) if pattern else self.named("item", columns)
        if not answers:
            self.ask("label")
        kind = cast(Kind, self.kind or guess.kind(self.source, self.draft(answers), self.reading, True))
        if ITEM_COLUMNS[kind][0] not in answers[0].ids:
            groups = " and ".join(f"(?P<{role}>...)" for role in ITEM_COLUMNS[kind])
            self.table.fail(f"a survey of {kind} needs --id-pattern with {groups}, to split its names.")
        return Roles("survey", kind, self.found(), answers, pattern)

    def by_pattern(self, named: Named, pattern: str) -> list[Answers]:
        """The columns whose names, or else whose wordings, the pattern matches, with their ids."""
        compiled, table = _compile(pattern), self.table
        groups: dict[str, int] = dict(compiled.groupindex)
        if not set(groups) & {"item", "first", "second"}:
            unnamed = [at for at in range(1, compiled.groups + 1) if at not in groups.values()] or [0]
            groups = dict(zip(("item", "attribute"), unnamed, strict=False)) | groups
        if set(groups) - {"attribute", "ranking"} not in ({"item"}, {"first", "second"}):
            raise InputError(
                "In a survey, --id-pattern has the group item, or first and second, and may have attribute "
                f"and ranking, as in '(?P<item>.+)_(?P<attribute>.+)'. This one has {name_list(groups)}."
            )
        given = {at: name for name, at in named} or dict.fromkeys(self.candidates())
        for names in (table.header, self.source.wordings or table.header):
            if matches := {at: m for at in given if (m := compiled.search(str(given[at] or names[at])))}:
                break
        if not matches or len(matches) < len(named):
            table.fail(f"--id-pattern finds no id in {table.listed(sorted(given.keys() - matches))}.")
        answers, seen = [], dict[tuple[str, ...], list[int]]()
        for at, match in matches.items():
            ids = {role: (match[group] or "").strip() for role, group in groups.items()}
            if not all(ids.values()):
                table.fail(f"a group of --id-pattern is empty in {table.listed([at])}.")
            answers.append(Answers(at, ids, given[at]))
            seen.setdefault(tuple(ids.values()), []).append(at)
        if same := next((columns for columns in seen.values() if len(columns) > 1), None):
            warn(
                f"{table.name}: --id-pattern makes {table.listed(same)} repeats of one question. "
                "If they ask about different attributes, add a group (?P<attribute>...)."
            )
        return answers

    def ask(self, role: str) -> NoReturn:
        """Refuse a table that lacks a column, with the mapping so far and the flags that would supply it."""
        plain = self.source.inputs is None and self.layout == "long"
        cause, advice, among = f"no column {role!r}", f"--column {role}=NAME", self.source.inputs
        if role in ANSWER_ROLES:
            advice, among = "--answers NAME, once for each attribute", list(self.source.outputs)
            cause = "several columns may hold the answers" if len(among) > 1 else cause
            if plain and "annotator" not in self.at:
                advice += "; pass --wide for a column per annotator, or --counts for votes per answer"
        elif role in ("item", "first") and self.kind in (None, "comparisons"):
            advice += ", or a pair with --column first=NAME --column second=NAME" * (role == "item")
            advice += ", or --column winner=NAME --column loser=NAME"
        if role == "item" and plain:
            advice += "; for a row for each annotator and a column for each item, pass --survey"
        tried = for_shell(column=column_entries(self.table, self.found(), self.reading))
        self.table.fail(
            f"{cause}. Name it with {advice}. {f'So far the mapping is {tried}. ' if tried else ''}"
            f"The {'candidates' if among else 'columns'} are {self.table.listed(among or None)}."
        )
