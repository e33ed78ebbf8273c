"""What MTurk, Toloka and Label Studio add to a table: prefixes, statuses, and answers wrapped in JSON."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.tables._headers import ANSWER_NAMES, is_input, is_output, key
from bayesgait.tables._json import CONTROLS, cell_text
from bayesgait.tables._mturk import join_buttons, stack_items, unpack_answers
from bayesgait.tables._reading import Reading
from bayesgait.tables._table import Cells, Mask, Table, map_cells

_WRAPPED = re.compile(r'\[?\s*\{\s*"')
_UNUSABLE = ("rejected", "skipped", "expired", "active")
_STUDIO_OWN = {
    *("id", "annotator", "annotationid", "createdat", "updatedat"),
    *("leadtime", "agreement", "history", "wascancelled"),
}


@dataclass(frozen=True)
class Export:
    """The columns of a platform's export that say what was shown, and those that say what was answered.

    ``defaults`` are the columns for roles that neither the user nor a familiar name supplies.
    ``graded`` are the columns in which numbers are taken for ratings, and not for classes.
    """

    inputs: list[int]
    outputs: list[int]
    defaults: Mapping[str, int] = field(default_factory=dict)
    graded: Collection[int] = ()


def recognise(table: Table, reading: Reading) -> tuple[Table, Export | None]:
    """The table with a column for each question, and its layout if a platform made it."""
    keys = [key(name) for name in table.header]
    if "answertaskanswers" in keys:
        table = unpack_answers(table, keys.index("answertaskanswers"))
    elif "annotationid" in keys and "annotator" in keys and ("leadtime" in keys or "id" in keys):
        return table, _label_studio(table, keys)
    if not any(map(is_input, table.header)):
        return table, None
    given = set(table.header)
    table, stacked = join_buttons(table, reading.named_columns), list[str]()
    # Where the item's column is named in full, as in item=Input.url, the numbered inputs are not items.
    if not {key(name) for name in reading.item_columns} & set(map(key, table.header)):
        single_items = reading.kind in ("ratings", "classes")
        table, stacked = stack_items(table, reading.named_columns, single_items=single_items)
    asked = [at for at, name in enumerate(table.header) if not stacked or name in stacked]
    inputs = [at for at in asked if is_input(table.header[at])]
    outputs = [at for at in asked if is_output(table.header[at])]
    return table, Export(inputs, outputs, graded=[at for at in outputs if table.header[at] not in given])


def _label_studio(table: Table, keys: list[str]) -> Export:
    """Its flat exports do not mark which columns are the task's data, and which the controls."""
    theirs = [at for at, name in enumerate(keys) if name not in _STUDIO_OWN]
    unsure = [at for at in theirs if not is_input(table.header[at])]
    task = table.columns[keys.index("id")] if "id" in keys else np.arange(len(table))
    # JSON-MIN lists the data, then the task's id, then the controls.
    if (
        table.form == "JSON"
        and "id" in keys
        and theirs
        and theirs[0] < keys.index("id") < keys.index("annotator")
    ):
        unsure = [at for at in unsure if at > keys.index("id")] or unsure
        if unsure and unsure[0] > keys.index("id"):
            return Export([at for at in theirs if at not in unsure], unsure)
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
    return Export([at for at in theirs if at not in outputs], outputs or unsure)


def unusable(table: Table, export: Export | None) -> Iterator[tuple[str, Mask]]:
    """Rows that the platform or the requester ruled out, by reason."""
    for name, cells in zip(map(key, table.header), table.columns, strict=True):
        if name == "assignmentstatus":
            status = map_cells(cells, key)
            yield from (("unfinished" if word == "active" else word, status == word) for word in _UNUSABLE)
        elif name == "wascancelled":
            yield "cancelled", map_cells(cells, lambda cell: key(cell) in ("true", "1"), bool)
        elif name == "reject" and export:
            yield "rejected", cells != ""


def _values(cell: Any) -> list[tuple[str, Any]] | None:
    """The (control, value) pairs in a cell such as ``[{"rating": 4}]``; None for an ordinary cell."""
    if not (isinstance(cell, str) and _WRAPPED.match(cell)):
        return None
    try:
        content = json.loads(cell)
    except ValueError:
        return None
    results = [
        result for result in (content if isinstance(content, list) else [content]) if isinstance(result, dict)
    ]
    found = [(name, result[name]) for result in results for name in CONTROLS if name in result]
    if not found:
        return None
    return [(name, one) for name, value in found for one in (value if isinstance(value, list) else [value])]


def _text(value: Any) -> str:
    """An answer as text. One from a taxonomy is its path from the root."""
    return " > ".join(map(_text, value)) if isinstance(value, list) else cell_text(value).strip()


def control(cells: Cells) -> str | None:
    """Which of Label Studio's controls filled a column, if its cells say."""
    return next((values[0][0] for values in map(_values, pd.unique(cells)) if values), None)


def plain_answer(cell: Any) -> Any:
    """The answer in a cell that may hold it as JSON; None if it holds several."""
    values = _values(cell)
    if values is None:
        return cell
    return None if len(values) > 1 else _text(values[0][1]) if values else ""


def unwrap(table: Table, cells: Cells) -> Cells:
    answers = map_cells(cells, plain_answer)
    table.refuse(pd.isna(answers), "{} holds several answers, and a row can have only one.", cells)
    return answers
