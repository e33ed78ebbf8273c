"""What MTurk, Toloka and Label Studio add to a table: prefixes, statuses, and answers wrapped in JSON."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.tables._headers import ALIASES, key
from bayesgait.tables._json import cell_text
from bayesgait.tables._table import Cells, Mask, Table, map_cells

_INPUT = re.compile(r"(input\s*[.:]|_data_)\s*", re.IGNORECASE)
_OUTPUT = re.compile(r"(answer\s*\.|output\s*:)\s*", re.IGNORECASE)
_WRAPPED = re.compile(r'\[?\s*\{\s*"')
_CONTROLS = ("choices", "selected", "rating", "number")
_UNUSABLE = ("rejected", "skipped", "expired", "active")
_STUDIO_OWN = {
    *("id", "annotator", "annotationid", "createdat", "updatedat"),
    *("leadtime", "agreement", "history", "wascancelled"),
}


@dataclass(frozen=True)
class Export:
    """The columns of a platform's export that say what was shown, and those that say what was answered."""

    inputs: list[int]
    outputs: list[int]


def bare(name: object) -> str:
    """A column's name without a platform's prefix."""
    prefix = _INPUT.match(str(name)) or _OUTPUT.match(str(name))
    return str(name)[prefix.end() if prefix else 0 :]


def recognise(table: Table) -> tuple[Table, Export | None]:
    """The table with MTurk's packed answers spread over columns, and its layout if a platform made it."""
    keys = [key(name) for name in table.header]
    if "answertaskanswers" in keys:
        table = _spread(table, keys.index("answertaskanswers"))
    elif "annotationid" in keys and "annotator" in keys and ("leadtime" in keys or "id" in keys):
        return table, _label_studio(table, keys)
    inputs = [at for at, name in enumerate(table.header) if _INPUT.match(str(name))]
    outputs = [at for at, name in enumerate(table.header) if _OUTPUT.match(str(name))]
    return table, Export(inputs, outputs) if inputs else None


def _label_studio(table: Table, keys: list[str]) -> Export:
    """Its CSV does not mark which columns are data; but data never differs between rows of one task."""
    theirs = [at for at, name in enumerate(keys) if name not in _STUDIO_OWN]
    task = table.columns[keys.index("id")] if "id" in keys else np.arange(len(table))

    def answered(at: int) -> bool:
        cells = table.columns[at]
        return not _INPUT.match(str(table.header[at])) and (
            any(keys[at] in tier for tier in ALIASES["label"])
            or control(cells) is not None
            or bool((pd.Series(cells).groupby(task).nunique() > 1).any())
        )

    outputs = [at for at in theirs if answered(at)]
    return Export([at for at in theirs if at not in outputs], outputs or theirs)


def _spread(table: Table, at: int) -> Table:
    packed = map_cells(table.columns[at], _task_answers)
    table.refuse(pd.isna(packed), "Answer.taskAnswers is not a JSON list that holds the answers.")
    fields = list(dict.fromkeys(field for answers in packed for field in answers))
    spread = [np.array([answers.get(field, "") for answers in packed], dtype=object) for field in fields]
    return replace(
        table,
        header=[*table.header[:at], *(f"Answer.{field}" for field in fields), *table.header[at + 1 :]],
        columns=[*table.columns[:at], *spread, *table.columns[at + 1 :]],
    )


def _task_answers(cell: Any) -> dict[str, str] | None:
    try:
        answers = json.loads(cell or "[{}]")[0].items()
    except (ValueError, TypeError, LookupError, AttributeError):
        return None
    flat = {}
    for field, value in answers:
        if not isinstance(value, dict):
            flat[field] = cell_text(value)
        elif all(isinstance(ticked, bool) for ticked in value.values()):
            flat[field] = json.dumps({"choices": [choice for choice, ticked in value.items() if ticked]})
        else:
            flat |= {f"{field}.{part}": cell_text(inner) for part, inner in value.items()}
    return flat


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
    found = [(name, result[name]) for result in results for name in _CONTROLS if name in result]
    if not found:
        return None
    return [(name, one) for name, value in found for one in (value if isinstance(value, list) else [value])]


def control(cells: Cells) -> str | None:
    """Which of Label Studio's controls filled a column, if its cells say."""
    return next((values[0][0] for values in map(_values, pd.unique(cells)) if values), None)


def unwrap(table: Table, cells: Cells) -> Cells:
    """The plain answers in a column that may hold them as JSON."""

    def plain(cell: Any) -> Any:
        values = _values(cell)
        if values is None:
            return cell
        return None if len(values) > 1 else cell_text(values[0][1]).strip() if values else ""

    answers = map_cells(cells, plain)
    table.refuse(pd.isna(answers), "{} holds several answers, and a row can have only one.", cells)
    return answers
