"""The roles of a survey's columns: who answered, and which item and attribute each name stands for."""

from collections import defaultdict
from collections.abc import Hashable
from typing import cast

import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._labels import ITEM_COLUMNS, Kind
from bayesgait.tables._headers import key
from bayesgait.tables._kind import declares_attributes, kind_of_numbers
from bayesgait.tables._reading import Reading
from bayesgait.tables._roles import Answers, Finder, Roles, check_attributes, compile_pattern
from bayesgait.tables._sheets import without_summaries
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._surveys import Survey, doubt_about_layout, find_questions, find_respondents
from bayesgait.tables._table import Table


def find_survey_roles(table: Table, survey: Survey, reading: Reading, known: set[str]) -> Roles:
    """Match a survey's columns to roles. ``known`` are the declared answers, folded."""
    if reading.wide:
        raise InputError("Pass --wide if each row is an item, or --survey if each is an annotator; not both.")
    finder = Finder(table, None, reading)
    for role in ("item", "first", "second", "label"):
        if finder.at.get(role) is not None:
            raise InputError(
                f"--column {role}=NAME cannot be used in a survey, where each item has a column. "
                "Name those with --answers, or with --id-pattern."
            )
    finder.by_alias("annotator")
    finder.by_alias("attribute")
    if "annotator" not in finder.at:
        finder.at["annotator"] = find_respondents(table, survey, finder.free())
    filtered = {table.named(name) for name in reading.where or ()}
    free = [at for at in finder.free() if at not in survey.own | filtered and key(table.header[at])]
    free = [at for at in free if (table.columns[at] != "").any() or not len(table)]
    if reading.id_pattern:
        answers = _by_pattern(table, survey, finder.answers, free, reading.id_pattern)
    else:
        columns = finder.answers or [(None, at) for at in _by_answers(finder, survey, free, known)]
        answers = finder.named_answers("item", columns)
    if not answers:
        table.fail(
            f"it has no columns of answers. Name each with --answers; the columns are {table.listed()}."
        )
    roles = Roles(_kind(table, answers, finder, reading), finder.found(), answers, grid=True)
    check_attributes(table, roles)
    return roles


def _by_answers(finder: Finder, survey: Survey, free: list[int], known: set[str]) -> list[int]:
    table, reading = finder.table, finder.reading
    declined = {fold_class(value) for value in reading.missing_values}
    asked, others = find_questions(table, survey, without_summaries(table, free, "item"), known, declined)
    if not reading.survey:
        if doubt := doubt_about_layout(table, asked, others, finder.at["annotator"]):
            table.fail(
                f"it looks like an export of {survey.tool}, but {doubt}. If each row is an annotator and "
                "each column an item, pass --survey. Otherwise name the item's column with "
                "--column item=NAME, and add --wide if each annotator has a column."
            )
        # REDCap's records are as often patients as raters.
        if survey.tool == "REDCap":
            warn(
                f"{table.name}: each record is read as an annotator, and {table.listed(asked[:2])} and so "
                "on as items. Pass --survey to confirm that, or --column item=NAME if the records are items."
            )
    if others:
        warn(
            f"{table.name}: not read as items, as they seem to ask something else: {table.listed(others)}. "
            "If they are items, declare the answers with --scale, or choose with --answers or --id-pattern."
        )
    _warn_of_mixed_questions(table, survey, asked)
    return asked


def _warn_of_mixed_questions(table: Table, survey: Survey, asked: list[int]) -> None:
    """Say so if the columns that are read as items do not seem to put one and the same question."""
    families = defaultdict(list)
    for at in asked:
        families[survey.form_of(at)].append(at)
    largest = max(families.values(), key=len, default=[])
    if len(families) < 2 or len(largest) < 2:
        return
    if all(len(family) == len(largest) for family in families.values()):
        warn(
            f"{table.name}: {table.listed(family[0] for family in families.values())} are read as different "
            "items. If they are attributes of one item, split the names with --id-pattern, "
            "as in '(?P<item>.+)_(?P<attribute>.+)'."
        )
    elif len(largest) > len(asked) / 2:
        warn(
            f"{table.name}: read as items, though they are not named or worded as the others are: "
            f"{table.listed(sorted(set(asked) - set(largest)))}. "
            "To choose the columns yourself, pass --answers or --id-pattern."
        )


def _by_pattern(
    table: Table, survey: Survey, named: list[tuple[str | None, int]], free: list[int], pattern: str
) -> list[Answers]:
    """The columns whose names, or else whose wordings, the pattern matches, with the ids cut out of them."""
    compiled = compile_pattern(pattern)
    groups: dict[str, int] = dict(compiled.groupindex)
    if not set(groups) & {"item", "first", "second"}:
        unnamed = [at for at in range(1, compiled.groups + 1) if at not in groups.values()] or [0]
        groups = dict(zip(("item", "attribute"), unnamed, strict=False)) | groups
    if set(groups) - {"attribute"} not in ({"item"}, {"first", "second"}):
        raise InputError(
            "In a survey, --id-pattern has the group item, or first and second, and may have attribute, "
            f"as in '(?P<item>.+)_(?P<attribute>.+)'. This one has {name_list(groups)}."
        )
    columns = [at for _, at in named] or free
    given = {at: name for name, at in named}
    for names in (table.header, survey.wordings):
        matches = {at: match for at in columns if (match := compiled.search(str(given.get(at) or names[at])))}
        if matches:
            break
    if not matches or (named and len(matches) < len(columns)):
        table.fail(f"--id-pattern finds no id in {table.listed(at for at in columns if at not in matches)}.")
    answers = []
    for at, match in matches.items():
        ids: dict[str, Hashable] = {role: (match[group] or "").strip() for role, group in groups.items()}
        if not all(ids.values()):
            table.fail(f"a group of --id-pattern is empty in {table.listed([at])}.")
        answers.append(Answers(at, ids))
    twice = pd.DataFrame([column.ids for column in answers]).duplicated(keep=False)
    if twice.any():
        same = [column.at for column in answers if column.ids == answers[twice.argmax()].ids]
        warn(
            f"{table.name}: --id-pattern makes {table.listed(same)} repeats of one question. "
            "If they ask about different attributes, add a group (?P<attribute>...)."
        )
    return answers


def _kind(table: Table, answers: list[Answers], finder: Finder, reading: Reading) -> Kind:
    ids = answers[0].ids
    if reading.kind:
        if ITEM_COLUMNS[reading.kind][0] not in ids:
            groups = " and ".join(f"(?P<{role}>...)" for role in ITEM_COLUMNS[reading.kind])
            table.fail(
                f"a survey of {reading.kind} needs --id-pattern with {groups}, to read its columns' names."
            )
        return cast(Kind, reading.kind)
    if "first" in ids:
        return "comparisons"
    several = len({column.ids.get("attribute") for column in answers}) > 1
    if several or finder.at.get("attribute") is not None or declares_attributes(reading):
        return "ratings"
    return kind_of_numbers(table, (table.columns[column.at] for column in answers), reading, graded=True)
