"""The shapes that MTurk's forms give to answers: packed in JSON, a column per button, several items a row."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.tables._headers import bare, is_input, is_output, key
from bayesgait.tables._json import cell_text
from bayesgait.tables._table import Table, map_cells

_BUTTON = re.compile(r"(Answer\.[^.]+)\.(.+)", re.IGNORECASE)
_TICKS = {"true": True, "false": False, "": False}


def unpack_answers(table: Table, at: int) -> Table:
    """Spread ``Answer.taskAnswers`` over a column for each field."""
    packed = map_cells(table.columns[at], _task_answers)
    table.refuse(pd.isna(packed), "Answer.taskAnswers is not a JSON list that holds the answers.")
    fields = dict.fromkeys(field for answers in packed for field in answers)
    spread = {
        f"Answer.{field}": np.array([answers.get(field, "") for answers in packed], dtype=object)
        for field in fields
    }
    return table.replace_columns([at], spread)


def _task_answers(cell: Any) -> dict[str, str] | None:
    try:
        answers = json.loads(cell or "[{}]")[0].items()
    except (ValueError, TypeError, LookupError, AttributeError):
        return None
    flat = {}
    for field, value in answers:
        if not isinstance(value, dict):
            flat[field] = cell_text(value)
        elif list(value) not in (["on"], [field]) and all(
            isinstance(ticked, bool) for ticked in value.values()
        ):
            flat[field] = json.dumps({"choices": [choice for choice, ticked in value.items() if ticked]})
        else:
            flat |= {f"{field}.{part}": cell_text(inner) for part, inner in value.items()}
    return flat


def join_buttons(table: Table, named: Collection[Hashable]) -> Table:
    """Make one column of each group of radio buttons, such as ``Answer.grace.1`` to ``Answer.grace.5``."""
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    for at, name in enumerate(table.header):
        match = _BUTTON.fullmatch(str(name))
        if match and all(key(cell) in _TICKS for cell in pd.unique(table.columns[at])):
            question, choice = match.groups()
            # Buttons with names of their own arrive as Answer.limp.on, or as Answer.limp.limp.
            if choice in ("on", bare(question)):
                question, choice = "Answer.choice", bare(question)
            groups[question][choice] = at
    wanted = {key(bare(name)) for name in named}
    joined, used = {}, list[int]()
    for question, buttons in groups.items():
        if len(buttons) < 2 or wanted & {key(bare(table.header[at])) for at in buttons.values()}:
            continue
        ticks = [
            map_cells(table.columns[at], lambda cell: _TICKS[key(cell)], bool) for at in buttons.values()
        ]
        choices = np.array(list(buttons), dtype=object)
        joined[question] = np.array(
            [json.dumps({"choices": choices[row].tolist()}) for row in np.column_stack(ticks)], dtype=object
        )
        used += buttons.values()
    return table.replace_columns(used, joined) if joined else table


def stack_items(table: Table, named: Collection[Hashable], *, single_items: bool) -> tuple[Table, list[str]]:
    """Give a row to each item of a task that shows ``Input.video1``, ``Input.video2`` and so on.

    Returns the table and the names of its stacked columns, which have lost their numbers.
    ``single_items`` says that two numbered inputs are not the sides of one comparison.
    """
    wanted = {key(bare(name)) for name in named}
    inputs = _numbered(table, [at for at, name in enumerate(table.header) if is_input(name)])
    outputs = _numbered(table, [at for at, name in enumerate(table.header) if is_output(name)])
    shared = [set(one) for one in inputs.values() if any(set(one) == set(two) for two in outputs.values())]
    numbers = max(shared, key=len, default=set())
    shown = {stem: found for stem, found in inputs.items() if set(found) == numbers}
    answered = {stem: found for stem, found in outputs.items() if set(found) == numbers}
    stacks = shown | answered
    used = [at for found in stacks.values() for at in found.values()]
    if (
        len(numbers) < 2
        or len(set(used)) < len(used)
        or wanted & {key(bare(table.header[at])) for at in used}
    ):
        return table, []
    stems = [key(bare(stem)) for stem in shown]
    linked = any(stem in wanted or all(stem in key(bare(name)) for name in answered) for stem in stems)
    has_sides = any(re.search("left|first", stem) for stem in stems)
    if len(numbers) == 2 and not (single_items or linked or has_sides):
        return table, []
    stacked = {
        stem: np.column_stack([table.columns[found[number]] for number in sorted(numbers)]).ravel()
        for stem, found in stacks.items()
    }
    rest = table.replace_columns(used, {}).take(np.arange(len(table)).repeat(len(numbers)))
    return rest.replace_columns([], stacked), list(stacks)


def _numbered(table: Table, columns: list[int]) -> dict[str, dict[int, int]]:
    """Columns whose names differ in one number: for each name without it, the column of each number."""
    families: dict[str, dict[int, int]] = defaultdict(dict)
    for at in columns:
        name = str(table.header[at])
        for match in re.finditer(r"[_-]?(\d+)", name):
            families[name[: match.start()] + name[match.end() :]][int(match[1])] = at
    return families
