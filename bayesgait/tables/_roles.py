"""Finding the mapping: each role goes as the user says, else by a familiar name, else as the source says."""

import re
from dataclasses import replace
from typing import NoReturn, cast

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._labels import ANSWER_COLUMN, ITEM_COLUMNS
from bayesgait.tables import _guesses as guess
from bayesgait.tables._headers import ANSWER_NAMES, bare
from bayesgait.tables._mapping import Answers, Layout, Roles, for_shell
from bayesgait.tables._reading import ANSWER_ROLES, ITEM_ROLES, Reading
from bayesgait.tables._source import Source


def find_layout(table: Source, reading: Reading) -> Layout:
    """The layout that the user gave. Else a survey tool's export is a survey, unless a column has items."""
    given = [name for name in ("wide", "survey", "counts") if getattr(reading, name)]
    if len(given) > 1:
        raise InputError(
            f"Pass --{given[0]} or --{given[1]}, not both: each says what the columns stand for."
        )
    if given:
        return cast(Layout, given[0])
    # Google Forms gives a quiz its Score.
    has_answers = reading.named_answers or (ANSWER_NAMES - {"score"}) & set(table.keys)
    if not has_answers and guess.win_counts(table):
        return "counts"
    if not table.survey or reading.names(*ITEM_ROLES) or len(item_columns(table, reading)) == 1:
        return "long"
    # With no column of answers, walk1 and walk2 are two items and not a pair.
    return "long" if has_answers and len(reading.answer_columns) < 2 else "survey"


def find_roles(table: Source, layout: Layout, reading: Reading, *, answered: bool = True) -> Roles:
    """Match columns to roles. ``answered`` is False for queries, which need no answer column."""
    roles = Roles(table, reading, layout)
    if layout == "survey":
        _in_columns(roles)
    else:
        _in_rows(roles, answered)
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


def item_columns(table: Source, reading: Reading) -> list[int]:
    """The columns that the user, or a familiar name, gives as the item or the pair."""
    roles = Roles(table, reading, "wide" if reading.wide else "long")
    _find_items(roles)
    return [at for role, at in roles.at.items() if role in ITEM_ROLES]


def _find_items(roles: Roles) -> None:
    table, kind, inputs = roles.table, roles.reading.stated_kind, roles.table.inputs
    if kind in (None, "comparisons") and not roles.settled("item", "winner", "loser"):
        roles.by_alias("first", inputs)
        roles.by_alias("second", inputs)
        if not roles.settled("first", "second"):
            roles.at |= guess.pair(roles)
    if (roles.settled("first") and roles.settled("second")) or roles.has("winner", "loser"):
        return
    roles.by_alias("item", inputs)
    named_side = {"first", "second"} & set(roles.reading.columns)
    if roles.settled("item") and kind != "comparisons" and not named_side:
        # Beside an item column, one column called "left" or "second" is something else.
        roles.at = {role: at for role, at in roles.at.items() if role not in ("first", "second")}
    if not roles.has("first", "second"):
        roles.offer("item", table.defaults.get("item"))
        if inputs is not None and len(shown := roles.free(inputs)) == 1:
            roles.offer("item", shown[0])
        elif roles.layout != "long" and table.keys[:1] in ([""], ["id"]):
            roles.offer("item", 0)


def _in_rows(roles: Roles, answered: bool) -> None:
    """Complete the roles of a table whose rows are about items."""
    table, reading = roles.table, roles.reading
    roles.by_alias("time")
    roles.offer("annotator", table.defaults.get("annotator"))
    _find_items(roles)
    won = roles.has("winner", "loser")
    if won and answered and not roles.settled("count"):
        roles.offer("count", guess.tally(roles))
    roles.answers = _long_answers(roles, answered) if roles.layout == "long" else _grid_answers(roles)
    roles.kind = kind = reading.stated_kind or guess.kind(roles, answered)
    if kind == "rankings":
        roles.by_alias("ranking")
    needed = ("winner", "loser") if won and kind == "comparisons" else ITEM_COLUMNS[kind]
    allowed = {*needed, "ranking"} if kind == "rankings" else set(needed)
    for role in {*ITEM_ROLES, "ranking"} & set(roles.at) - allowed:
        if role in reading.columns:
            table.fail(f"--column {role}=NAME cannot be used in this table of {kind}.")
        del roles.at[role]
    for role in needed:
        if role not in roles.at and (roles.layout == "long" or role != "item"):
            _ask(roles, role)
    if not roles.answers and answered and "winner" not in roles.at:
        _ask(roles, ANSWER_COLUMN[kind])


def _long_answers(roles: Roles, answered: bool) -> list[Answers]:
    if len(roles.answers) > 1 or any(answers.given is not None for answers in roles.answers):
        return _named(roles, "attribute", roles.answers)
    if roles.answers or roles.settled(*ANSWER_ROLES) or roles.has("winner", "loser"):
        return roles.answers
    kind, outputs = roles.reading.stated_kind, roles.free(roles.table.outputs)
    own = [at for at in roles.free() if kind and roles.table.keys[at] == ANSWER_COLUMN[kind]]
    found = (outputs or own)[0] if len(outputs or own) == 1 else None
    if found is None and not outputs and (answered or kind is None):
        found = roles.familiar("label")
        if found is None and kind is None and not roles.has("first", "second"):
            found = roles.familiar("rank")
    return [] if found is None else [Answers(found)]


def _grid_answers(roles: Roles) -> list[Answers]:
    """A column for each annotator of a wide sheet, or for each answer that a table of counts tallies."""
    table, role = roles.table, "annotator" if roles.layout == "wide" else "label"
    if role == "annotator" and roles.has(role):
        table.fail(
            "it has an annotator column, but --wide means one column for each annotator. "
            "For a row for each annotator and a column for each item, pass --survey in its place."
        )
    rivals = ("winner", "loser", "count") if role == "label" else ("winner", "loser")
    if roles.reading.names(*ANSWER_ROLES) or roles.has(*rivals):
        table.fail(
            f"--{roles.layout} means a column for each {role}, and this table has just one of answers."
        )
    if role == "label" and not roles.has("first", "item"):
        _ask(roles, "item")
    find = guess.sides_counted if role == "label" and roles.has("first") else guess.grid
    return _named(roles, role, roles.answers or find(roles, _candidates(roles)))


def _candidates(roles: Roles) -> list[int]:
    """The columns that may hold a grid's answers."""
    table = roles.table
    filtered = {*map(table.named, roles.reading.where), *table.own}
    free = [at for at in roles.free() if at not in filtered and table.keys[at]]
    return table.filled(free) if len(table) else free


def _named(roles: Roles, role: str, columns: list[Answers]) -> list[Answers]:
    """The columns, with their names standing for a role."""
    header = list(map(bare, roles.table.header)) if role == "attribute" else roles.table.header
    names = [one.given or header[one.at] for one in columns]
    roles.table.check_distinct(names, "answer columns")
    return [replace(one, ids={role: name}) for name, one in zip(names, columns, strict=True)]


def _in_columns(roles: Roles) -> None:
    """Complete the roles of a survey, whose columns are about items."""
    for role in (*ITEM_ROLES, *ANSWER_ROLES):
        if roles.reading.names(role):
            raise InputError(
                f"--column {role}=NAME cannot be used in a survey, where each item has a column. "
                "Name those with --answers, or with --id-pattern."
            )
    roles.offer("annotator", guess.respondents(roles))
    if not (roles.id_pattern or roles.answers):
        roles.answers = guess.grid(roles, _candidates(roles))
        roles.id_pattern = guess.repeated_questions(roles.table, [answers.at for answers in roles.answers])
    pattern = roles.id_pattern
    roles.answers = _by_pattern(roles, pattern) if pattern else _named(roles, "item", roles.answers)
    if not roles.answers:
        _ask(roles, "label")
    roles.kind = kind = roles.reading.stated_kind or guess.kind(roles, answered=True)
    if ITEM_COLUMNS[kind][0] not in roles.answers[0].ids:
        groups = " and ".join(f"(?P<{role}>...)" for role in ITEM_COLUMNS[kind])
        roles.table.fail(f"a survey of {kind} needs --id-pattern with {groups}, to split its names.")


def _by_pattern(roles: Roles, pattern: str) -> list[Answers]:
    """The columns whose names, or else whose wordings, the pattern matches, with their ids."""
    compiled, table = re.compile(pattern), roles.table
    groups: dict[str, int] = dict(compiled.groupindex)
    if not set(groups) & {"item", "first", "second"}:
        unnamed = [at for at in range(1, compiled.groups + 1) if at not in groups.values()] or [0]
        groups = dict(zip(("item", "attribute"), unnamed, strict=False)) | groups
    if set(groups) - {"attribute", "ranking"} not in ({"item"}, {"first", "second"}):
        raise InputError(
            "In a survey, --id-pattern has the group item, or first and second, and may have attribute "
            f"and ranking, as in '(?P<item>.+)_(?P<attribute>.+)'. This one has {name_list(groups)}."
        )
    given = {one.at: one.given for one in roles.answers} or dict.fromkeys(_candidates(roles))
    for names in (table.header, table.wordings or table.header):
        if matches := {at: m for at in given if (m := compiled.search(str(given[at] or names[at])))}:
            break
    if not matches or len(matches) < len(roles.answers):
        table.fail(f"--id-pattern finds no id in {table.listed(sorted(given.keys() - matches))}.")
    answers, seen = [], dict[tuple[str, ...], list[int]]()
    for at, match in matches.items():
        ids = {role: (match[group] or "").strip() for role, group in groups.items()}
        if not all(ids.values()):
            table.fail(f"a group of --id-pattern is empty in {table.listed([at])}.")
        answers.append(Answers(at, given[at], ids))
        seen.setdefault(tuple(ids.values()), []).append(at)
    if same := next((columns for columns in seen.values() if len(columns) > 1), None):
        table.warn(
            f"--id-pattern makes {table.listed(same)} repeats of one question. "
            "If they ask about different attributes, add a group (?P<attribute>...)."
        )
    return answers


def _ask(roles: Roles, role: str) -> NoReturn:
    """Refuse a table that lacks a column, with the mapping so far and the flags that would supply it."""
    table = roles.table
    plain = table.inputs is None and roles.layout == "long"
    cause, advice, among = f"no column {role!r}", f"--column {role}=NAME", table.inputs
    if role in ANSWER_ROLES:
        advice, among = "--answers NAME, once for each attribute", list(table.outputs)
        cause = "several columns may hold the answers" if len(among) > 1 else cause
        if plain and not roles.settled("annotator"):
            advice += "; pass --wide for a column per annotator, or --counts for votes per answer"
    elif role in ("item", "first") and roles.reading.stated_kind in (None, "comparisons"):
        advice += ", or a pair with --column first=NAME --column second=NAME" * (role == "item")
        advice += ", or --column winner=NAME --column loser=NAME"
    if role == "item" and plain:
        advice += "; for a row for each annotator and a column for each item, pass --survey"
    tried = for_shell(column=roles.column_entries())
    table.fail(
        f"{cause}. Name it with {advice}. {f'So far the mapping is {tried}. ' if tried else ''}"
        f"The {'candidates' if among else 'columns'} are {table.listed(among or None)}."
    )
