"""The logs of jsPsych and PsychoPy, in which only some of the rows are trials that were answered."""

import ast
import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._errors import name_list
from bayesgait.tables._headers import ANSWER_NAMES, key
from bayesgait.tables._json import cell_text
from bayesgait.tables._platforms import Export
from bayesgait.tables._reading import Reading
from bayesgait.tables._roles import find_item_columns
from bayesgait.tables._table import Cells, Mask, Table, map_cells

_PARTICIPANTS = ("participant", "participantid", "subject", "subjectid", "subjid", "prolificpid", "runid")
_RESPONSES = ("response", "responses", "buttonpressed", "keypress")
_COMPONENTS = ("response", "clicked_name", "keys")
_MEDIA = r"\.(?:mp4|m4v|webm|mov|avi|mkv|mpe?g|og[gv]|gif|png|jpe?g|bmp|svg|webp|tiff?|wav|mp3)"
_FILE = re.compile(rf"[^<>]+{_MEDIA}(\?\S*)?", re.IGNORECASE)
_SOURCE = re.compile(r"""\bsrc\s*=\s*(?:"([^"]+)"|'([^']+)'|([^\s>]+))""", re.IGNORECASE)
_NO_RESPONSE = ("", "null", "None", "[]")


def read_trial_log(table: Table, reading: Reading, skipped: Counter[str]) -> tuple[Table, Export | None]:
    """The trials of a log, and their layout. Any other table is returned as it is, with None."""
    keys = [key(name) for name in table.header]
    if "trialtype" in keys and set(keys) & set(_RESPONSES) and set(keys) & {"stimulus", "trialindex", "rt"}:
        read = _jspsych
    elif "psychopyversion" in keys or any(
        str(name).lower().endswith((".thisn", ".thistrialn")) for name in table.header
    ):
        read = _psychopy
    else:
        return table, None
    # A log to which the user has added plain columns for the item and the answer is an ordinary table.
    if set(keys) & ANSWER_NAMES and not reading.names_answers:
        items = find_item_columns(table, None, reading)
        if items and "task" not in (keys[at] for at in items):
            return table, None
    return read(table, reading, skipped)


def _jspsych(table: Table, reading: Reading, skipped: Counter[str]) -> tuple[Table, Export]:
    keys = [key(name) for name in table.header]
    response = next(keys.index(name) for name in _RESPONSES if name in keys)
    stimulus = keys.index("stimulus") if "stimulus" in keys else None
    # By convention `task` marks the kind of screen. Elsewhere it is a name for the item.
    inputs = [at for at, name in enumerate(keys) if at != response and (name != "task" or stimulus is None)]
    table = table.replace_columns([], _questions(table.columns[response]))
    own = find_item_columns(table, Export(inputs, [response]), reading)
    items = own or ([] if stimulus is None else [stimulus])
    table = _with_cells(table, response, map_cells(table.columns[response], _response))
    answered = table.columns[response] != "" if not reading.names_answers else np.ones(len(table), dtype=bool)
    trials = _filled(table, items)
    if stimulus is not None and items == [stimulus]:
        files = map_cells(table.columns[stimulus], _file_shown)
        if (answered & (files != "")).any():
            table.refuse(
                answered & pd.isna(files),
                "the stimulus {} shows several files. Record each in a column of its own, and name "
                "them with --column first=NAME --column second=NAME.",
                table.columns[stimulus],
            )
            table, trials = _with_cells(table, stimulus, files), (files != "") & ~pd.isna(files)
    plugins = pd.unique(table.columns[keys.index("trialtype")][trials & answered])
    if not own and len(plugins) > 1 and "trialtype" not in map(key, reading.where or ()):
        table.fail(
            f"its answers come from several kinds of trial: {name_list(plugins, 12)}. "
            "Keep those to read with --where trial_type=VALUE."
        )
    table = table.skip(~trials, "outside the trials", skipped)
    outputs = [at for at in range(len(keys), len(table.header)) if (table.columns[at] != "").any()] or [
        response
    ]
    return table, Export(inputs, outputs, _defaults(table, [] if own else items), graded=outputs)


def _psychopy(table: Table, reading: Reading, skipped: Counter[str]) -> tuple[Table, Export]:
    # Components and loops log as name.field, so the other columns are conditions and facts of the session.
    inputs = [at for at, name in enumerate(table.header) if "." not in str(name)]
    _refuse_other_headers(table)
    own = find_item_columns(table, Export(inputs, []), reading)
    media = [at for at in inputs if _holds_files(table.columns[at])]
    items = own or (media if len(media) == 1 else [])
    table = table.skip(~_filled(table, items), "outside the trials", skipped)
    outputs: list[int] = []
    for field in _COMPONENTS:
        found = [at for at, name in enumerate(table.header) if str(name).lower().endswith(f".{field}")]
        for at in found:
            table = _with_cells(table, at, map_cells(table.columns[at], _response))
        outputs = outputs or [at for at in found if (table.columns[at] != "").any()]
    return table, Export(inputs, outputs, _defaults(table, [] if own else items), graded=outputs)


def _refuse_other_headers(table: Table) -> None:
    """Each participant has a file, and its columns come in the order in which they were first logged."""
    names = {str(name) for name in table.header if "." in str(name)}
    rows = np.zeros(len(table), dtype=bool)
    for cells in table.columns:
        rows |= map_cells(cells, names.__contains__, bool)
    table.refuse(
        rows,
        "this is the header of a file with other columns. Join files by column name, as pandas.concat does.",
    )


def _defaults(table: Table, items: list[int]) -> dict[str, int]:
    keys = [key(name) for name in table.header]
    people = [keys.index(name) for name in _PARTICIPANTS if name in keys]
    people = [at for at in people if (table.columns[at] != "").any()]
    return {role: found[0] for role, found in (("annotator", people), ("item", items)) if found}


def _filled(table: Table, columns: list[int]) -> Mask:
    return (
        np.any([table.columns[at] != "" for at in columns], axis=0) if columns else np.ones(len(table), bool)
    )


def _with_cells(table: Table, at: int, cells: Cells) -> Table:
    return replace(table, columns=[*table.columns[:at], cells, *table.columns[at + 1 :]])


def _holds_files(cells: Cells) -> bool:
    values = set(cells) - {""}
    return len(values) > 1 and all(_FILE.fullmatch(str(value)) for value in values)


def _literal(cell: Any) -> Any:
    """The list or mapping in a cell, as JavaScript or Python printed it; otherwise the cell."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return parse(cell)
    return cell


def _questions(responses: Cells) -> dict[str, Cells]:
    """A column for each question on the pages that ask several."""
    forms = map_cells(responses, _form)
    fields = dict.fromkeys(field for form in forms for field in form)
    return {
        f"response.{field}": np.array([_response(cell_text(form.get(field))) for form in forms], dtype=object)
        for field in fields
    }


def _form(cell: Any) -> dict[Any, Any]:
    return form if isinstance(form := _literal(cell), dict) else {}


def _response(cell: Any) -> Any:
    """A plain answer. Several keys or ticks are marked as such, to be refused if the column is used."""
    value = _literal(cell)
    if isinstance(value, list):
        return json.dumps({"choices": value}, default=str) if value else ""
    return "" if cell in _NO_RESPONSE else cell


def _file_shown(cell: Any) -> str | None:
    """The file that a stimulus shows: empty if there is none, and None if there are several."""
    value = _literal(cell)
    if isinstance(value, list):
        files = [str(file) for file in value]
    else:
        files = ["".join(groups) for groups in _SOURCE.findall(str(cell))] or [str(cell)]
    files = [file for file in files if _FILE.fullmatch(file)]
    # One clip may be offered in several formats.
    if len({file.rsplit(".", 1)[0] for file in files}) > 1:
        return None
    return files[0] if files else ""
