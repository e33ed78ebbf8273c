"""MTurk, Toloka and Label Studio: which columns were shown, which were answered, and which rows count."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.tables._headers import ANSWER_NAMES, bare, is_input, is_output, key
from bayesgait.tables._json import cell_text, control
from bayesgait.tables._reading import ITEM_ROLES, Reading
from bayesgait.tables._source import Source
from bayesgait.tables._table import map_cells

_BUTTON = re.compile(r"(Answer\.[^.]+)\.(.+)", re.IGNORECASE)
_TICKS = {"true": True, "false": False, "": False}
_RULED_OUT = {"rejected": "rejected", "skipped": "skipped", "expired": "expired", "active": "unfinished"}
_STUDIO_OWN = {
    *("id", "annotator", "annotationid", "createdat", "updatedat"),
    *("leadtime", "agreement", "history", "wascancelled"),
}


def read_crowd(table: Source, reading: Reading) -> Source | None:
    """The export of a platform, with a row for each item and a column for each question."""
    keys = table.keys
    if "answertaskanswers" in keys:
        table = _unpack_answers(table, keys.index("answertaskanswers"))
    elif "annotationid" in keys and "annotator" in keys and ("leadtime" in keys or "id" in keys):
        inputs, outputs = _label_studio(table, keys)
        return replace(table, tool="Label Studio", inputs=inputs, outputs=outputs)
    if not any(map(is_input, table.header)):
        return None
    given, wanted = set(table.header), {key(bare(name)) for name in reading.named_columns}
    table, stacked = _join_buttons(table, wanted), list[str]()
    # Where the item's column is named in full, as in item=Input.url, the numbered inputs are not items.
    if not {key(name) for name in reading.names(*ITEM_ROLES)} & set(table.keys):
        single_items = reading.kind not in (None, "comparisons")
        table, stacked = _stack_items(table, wanted, single_items=single_items)
    asked = [at for at, name in enumerate(table.header) if not stacked or name in stacked]
    inputs = [at for at in asked if is_input(table.header[at])]
    outputs = [at for at in asked if is_output(table.header[at])]
    made = [at for at in outputs if table.header[at] not in given]
    tool = "Label Studio" if "wascancelled" in keys else "MTurk or Toloka"
    return replace(table, tool=tool, inputs=inputs, outputs=outputs, graded=made)


def _label_studio(table: Source, keys: list[str]) -> tuple[list[int], list[int]]:
    """Its flat exports do not mark which columns are the task's data, and which the controls."""
    theirs = [at for at, name in enumerate(keys) if name not in _STUDIO_OWN]
    unsure = [at for at in theirs if not is_input(table.header[at])]
    task = table.columns[keys.index("id")] if "id" in keys else np.arange(len(table))
    # JSON-MIN lists the data, then the task's id, then the controls.
    divide = keys.index("id") if table.form == "JSON" and "id" in keys else -1
    controls = [at for at in unsure if at > divide]
    if controls and theirs[0] < divide < keys.index("annotator"):
        return [at for at in theirs if at not in controls], controls
    # Data never differs between the rows of one task, and is there even if nobody has answered.
    unanswered = table.columns[keys.index("annotationid")] == ""
    unsure = [at for at in unsure if (table.columns[at][unanswered] == "").all()]
    outputs = [
        at
        for at in unsure
        if control(table.columns[at]) or (pd.Series(table.columns[at]).groupby(task).nunique() > 1).any()
    ]
    by_name = [at for at in unsure if keys[at] in ANSWER_NAMES]
    if by_name and not outputs:
        # Data may be called "label" too, so any column whose values recur as answers do is a rival.
        tasks = len(pd.unique(task))
        outputs = [at for at in unsure if 1 < len(pd.unique(table.columns[at])) < tasks]
    outputs = sorted({*outputs, *by_name})
    return [at for at in theirs if at not in outputs], outputs or unsure


def without_ruled_out(table: Source) -> Source:
    """The table without the rows that the platform or the requester ruled out."""
    for at, name in enumerate(table.keys):
        if name == "assignmentstatus":
            for status, reason in _RULED_OUT.items():
                table = table.skip(map_cells(table.columns[at], key) == status, reason)
        elif name == "wascancelled":
            table = table.skip(np.isin(map_cells(table.columns[at], key), ("true", "1")), "cancelled")
        elif name == "reject" and table.inputs is not None:
            table = table.skip(table.columns[at] != "", "rejected")
    return table


def _unpack_answers(table: Source, at: int) -> Source:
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


def _join_buttons(table: Source, wanted: set[str]) -> Source:
    """Make one column of each group of radio buttons, such as ``Answer.grace.1`` to ``Answer.grace.5``.

    Columns that the user named, whose keys are ``wanted``, stay as they are.
    """
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    for at, name in enumerate(table.header):
        match = _BUTTON.fullmatch(str(name))
        if match and all(key(cell) in _TICKS for cell in pd.unique(table.columns[at])):
            question, choice = match.groups()
            # Buttons with names of their own arrive as Answer.limp.on, or as Answer.limp.limp.
            if choice in ("on", bare(question)):
                question, choice = "Answer.choice", bare(question)
            groups[question][choice] = at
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


def _stack_items(table: Source, wanted: set[str], *, single_items: bool) -> tuple[Source, list[str]]:
    """Give a row to each item of a task that shows ``Input.video1``, ``Input.video2`` and so on.

    Returns the table and the names of its stacked columns, which have lost their numbers.
    ``single_items`` says that two numbered inputs are not the sides of one comparison.
    """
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


def _numbered(table: Source, columns: list[int]) -> dict[str, dict[int, int]]:
    """Columns whose names differ in one number: for each name without it, the column of each number."""
    families: dict[str, dict[int, int]] = defaultdict(dict)
    for at in columns:
        name = str(table.header[at])
        for match in re.finditer(r"[_-]?(\d+)", name):
            families[name[: match.start()] + name[match.end() :]][int(match[1])] = at
    return families
