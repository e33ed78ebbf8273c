"""JSON exports as rows, and the answers that Label Studio wraps in JSON inside a cell."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from bayesgait.core._errors import InputError
from bayesgait.tables._table import Rows

Record = dict[str, Any]
CONTROLS = ("choices", "selected", "rating", "number", "taxonomy")
"""The keys under which Label Studio's controls keep an answer."""
_WRAPPED = re.compile(r'\[?\s*\{\s*"')


def json_rows(text: str, name: str) -> Rows:
    """The header as row 0, then one row for each answer, numbered by its record in the file."""
    try:
        records = list(_records(_parse(text, name)))
    except (AttributeError, KeyError, TypeError):
        raise InputError(
            f"{name} is JSON, but not a Label Studio export, peerannot's answers or a list of records."
        ) from None
    header = list(dict.fromkeys(field for _, record in records for field in record))
    yield 0, header
    for number, record in records:
        yield number, [cell_text(record.get(field)) for field in header]


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)


def _parse(text: str, name: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> Record:
        record = dict(pairs)
        if len(record) < len(pairs):
            twice = next(field for field, value in pairs if record.pop(field, pairs) is pairs)
            raise InputError(f"{name}: the key {twice!r} appears twice in one JSON object.")
        return record

    decode = json.JSONDecoder(object_pairs_hook=unique, parse_constant=lambda _: None).decode
    try:
        return decode(text)
    except RecursionError:
        raise InputError(f"{name} is JSON that is nested too deeply to be a table.") from None
    except json.JSONDecodeError as error:
        try:
            return [decode(line) for line in text.split("\n") if line.strip()]
        except json.JSONDecodeError:
            raise InputError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}).") from None


def _records(content: Any) -> Iterator[tuple[int, Record]]:
    if isinstance(content, dict) and all(isinstance(answers, dict) for answers in content.values()):
        for number, (item, answers) in enumerate(content.items(), 1):
            for annotator, label in (answers or {"": None}).items():
                if isinstance(label, dict | list):
                    raise TypeError
                yield number, {"item": item, "annotator": annotator, "label": label}
        return
    if isinstance(content, dict) and isinstance(content.get("trials"), list):
        content = content["trials"]
    records = content if isinstance(content, list) else [content]
    # Servers that run jsPsych give a list of trials for each participant.
    if all(isinstance(part, list) for part in records):
        records = [record for part in records for record in part]
    for number, record in enumerate(records, 1):
        if isinstance(record.get("data"), dict):
            yield from ((number, row) for row in _label_studio(record))
        else:
            yield number, record


def _label_studio(task: Record) -> Iterator[Record]:
    """One record for each annotation, with data and controls named as MTurk names them."""
    shown = {"id": task.get("id")} | {f"Input.{field}": value for field, value in task["data"].items()}
    for annotation in task.get("annotations") or task.get("completions") or [{}]:
        who = annotation.get("completed_by")
        record = shown | {
            "annotator": who.get("email") or who.get("id") if isinstance(who, dict) else who,
            "created_at": annotation.get("created_at"),
            "was_cancelled": annotation.get("was_cancelled") or annotation.get("skipped"),
        }
        values: dict[str, list[Any]] = {}
        for result in annotation.get("result") or []:
            if result.get("type") in (*CONTROLS, "pairwise"):
                values.setdefault(f"Answer.{result['from_name']}", []).append(result["value"])
        yield record | values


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


def control(cells: Iterable[Any]) -> str | None:
    """Which of Label Studio's controls filled a column, if its cells say."""
    return next((values[0][0] for values in map(_values, dict.fromkeys(cells)) if values), None)


def plain_answer(cell: Any) -> Any:
    """The answer in a cell that may hold it as JSON; None if it holds several."""
    values = _values(cell)
    if values is None:
        return cell
    return None if len(values) > 1 else _text(values[0][1]) if values else ""
