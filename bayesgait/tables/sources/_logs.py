"""The logs of jsPsych and PsychoPy, in which only some of the rows are trials that were answered."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._errors import name_list
from bayesgait.tables._headers import ANSWER_NAMES, key
from bayesgait.tables._json import cell_text
from bayesgait.tables._numbers import number
from bayesgait.tables._reading import Reading
from bayesgait.tables._roles import item_columns
from bayesgait.tables._source import Source, select_rows
from bayesgait.tables._table import Cells, Mask, map_cells

_PARTICIPANTS = ("participant", "participantid", "subject", "subjectid", "subjid", "prolificpid", "runid")
# Before version 7, jsPsych had a column for each sort of plugin.
_RESPONSES = ("response", "responses", "buttonpressed", "keypress")
_COMPONENTS = ("response", "clicked_name", "keys")
_MEDIA = r"\.(?:mp4|m4v|webm|mov|avi|mkv|mpe?g|og[gv]|gif|png|jpe?g|bmp|svg|webp|tiff?|wav|mp3)"
_FILE = re.compile(rf"[^<>]+{_MEDIA}(\?\S*)?", re.IGNORECASE)
_SRC = re.compile(r"""\bsrc\s*=\s*(?:"([^"]+)"|'([^']+)'|([^\s>]+))""", re.IGNORECASE)
_NO_RESPONSE = ("", "null", "None", "[]")
# The digits, the letters, and the digits of the number pad.
_KEY_CODES: dict[float, str] = {code: chr(code).lower() for code in (*range(48, 58), *range(65, 91))}
_KEY_CODES |= {96 + digit: str(digit) for digit in range(10)}
_OUTSIDE = "outside the trials"


def read_jspsych(table: Source, reading: Reading) -> Source | None:
    """The screens that ask about an item, with a column for each question of a page."""
    at = {name: column for column, name in enumerate(table.keys)}
    responses = [at[name] for name in _RESPONSES if name in at]
    is_log = "trialtype" in at and responses and {"stimulus", "trialindex", "rt"} & set(at)
    if not is_log or _has_plain_columns(table, reading):
        return None
    stimulus = at.get("stimulus")
    # By convention `task` marks the kind of screen. Elsewhere it is a name for the item.
    inputs = [c for name, c in at.items() if c not in responses and (name != "task" or stimulus is None)]
    table, questions = _plain_responses(table, responses)
    answers = [table.named(name) for name in reading.named_answers] or responses + questions
    own = item_columns(replace(table, inputs=inputs), reading)
    items = own or ([] if stimulus is None else [stimulus])
    if stimulus is not None and items == [stimulus]:
        table = _with_files(table, stimulus, at["trialtype"], _filled(table, responses + questions + answers))
    table = select_rows(table, reading)
    table = table.skip(~_filled(table, items), _OUTSIDE)
    table = table.skip(~_asking(table, answers, at["trialtype"], reading), _OUTSIDE)
    if stimulus is not None and items == [stimulus]:
        table.refuse(
            pd.isna(map_cells(table.columns[stimulus], _file_shown)) & _filled(table, answers),
            "the stimulus {} shows several files. Record each in a column of its own, and name "
            "them with --column first=NAME --column second=NAME.",
            table.columns[stimulus],
        )
    plugins = pd.unique(table.columns[at["trialtype"]])
    if not own and len(plugins) > 1 and "trialtype" not in map(key, reading.where):
        table.fail(
            f"its answers come from several kinds of trial: {name_list(plugins, 12)}. "
            "Keep those to read with --where trial_type=VALUE."
        )
    outputs = table.filled(questions) or table.filled(responses) or responses[:1]
    return _source(table, "jsPsych", inputs, outputs, items)


def _plain_responses(table: Source, responses: list[int]) -> tuple[Source, list[int]]:
    """The table with plain responses, and the columns added for the questions of pages that ask several."""
    questions: dict[str, Cells] = {}
    for at in responses:
        forms = map_cells(table.columns[at], lambda cell: f if isinstance(f := _literal(cell), dict) else {})
        for field in dict.fromkeys(field for form in forms for field in form):
            cells = np.array([_response(cell_text(form.get(field))) for form in forms], dtype=object)
            questions[f"response.{field}"] = cells
        cells = np.where(forms.astype(bool), "", map_cells(table.columns[at], _response))
        if table.keys[at] == "keypress":
            cells = map_cells(cells, lambda code: _KEY_CODES.get(number(code), code))
        table = table.with_cells(at, cells)
    count = len(table.header)
    return table.replace_columns([], questions), list(range(count, count + len(questions)))


def _with_files(table: Source, stimulus: int, plugin: int, answered: Mask) -> Source:
    """Put each clip's file in ``stimulus``, also on the screens that usually follow a clip.

    A new column, ``screen``, counts from the clip. A log whose stimuli are not files is left as it is.
    """
    cells = table.columns[stimulus]
    files = map_cells(cells, _file_shown)
    files, rows = np.where(pd.isna(files), cells, files), np.arange(len(table))
    clip = np.maximum.accumulate(np.where(files != "", rows, -1))
    kinds = pd.Series(cells).groupby([table.columns[plugin], rows - clip], sort=False)
    # A screen whose own stimulus changes is about that, and not about the clip before it.
    usual = (2 * kinds.transform("size") > (files != "").sum()) & (kinds.transform("nunique") == 1)
    follows = usual.to_numpy() & (files == "") & (clip >= 0)
    if not (answered & (follows | (files != ""))).any():
        return table
    table = table.with_cells(stimulus, np.where(follows, files[clip], files))
    added = follows.any() and "screen" not in table.keys
    return table.replace_columns([], {"screen": map_cells(rows - clip, str)} if added else {})


def _asking(table: Source, answers: list[int], plugin: int, reading: Reading) -> Mask:
    """The rows that put the question. A screen whose response never varies has only a button to go on."""
    screens = table.columns[-1] if table.header[-1] == "screen" else np.full(len(table), "0", dtype=object)
    given = pd.DataFrame({at: table.columns[at] for at in answers})
    kinds = given.where(given != "").groupby([table.columns[plugin], screens], sort=False)
    variety = kinds.transform("nunique").max(axis=1).to_numpy()
    rows = variety >= min(2, variety.max(initial=0))
    found = sorted(set(screens[rows]))
    if len(found) < 2 or "screen" in map(key, reading.named_columns):
        return rows
    cause = f"the screens {name_list(found)} hold answers, counted from each clip's own, which is '0'"
    if variety[screens == "0"].max(initial=0) < max(2, variety.max()):
        table.fail(f"{cause}. Choose with --where screen=N, or pass --column attribute=screen.")
    table.warn(f"{cause}. That one is read. Choose with --where screen=N.")
    return rows & (screens == "0")


def read_psychopy(table: Source, reading: Reading) -> Source | None:
    """The rows of a loop over items. Components log as name.field, so other columns are conditions."""
    names = [str(name) for name in table.header]
    loops = [name for name in names if name.lower().endswith((".thisn", ".thistrialn"))]
    if not (loops or "psychopyversion" in map(key, names)) or _has_plain_columns(table, reading):
        return None
    # Each participant has a file, and its columns come in the order in which they were first logged.
    logged = {name for name in names if "." in name}
    table.refuse(
        np.any([map_cells(cells, logged.__contains__, bool) for cells in table.columns], axis=0),
        "this is the header of a file with other columns. Join files by column name, as pandas.concat does.",
    )
    table = select_rows(table, reading)
    inputs = [at for at, name in enumerate(names) if name not in logged]
    media = [at for at in inputs if _holds_files(table.columns[at])]
    items = item_columns(replace(table, inputs=inputs), reading) or (media if len(media) == 1 else [])
    table = table.skip(~_filled(table, items), _OUTSIDE)
    outputs: list[int] = []
    for field in _COMPONENTS:
        found = [at for at, name in enumerate(names) if name.lower().endswith(f".{field}")]
        for at in found:
            table = table.with_cells(at, map_cells(table.columns[at], _response))
        outputs = outputs or table.filled(found)
    return _source(table, "PsychoPy", inputs, outputs, items)


def _has_plain_columns(table: Source, reading: Reading) -> bool:
    """A log to which the user has added columns for the item and the answer is an ordinary table."""
    if reading.named_answers or not ANSWER_NAMES & set(table.keys):
        return False
    items = [table.keys[at] for at in item_columns(table, reading)]
    return bool(items) and "task" not in items


def _source(table: Source, tool: str, inputs: list[int], outputs: list[int], items: list[int]) -> Source:
    people = table.filled(table.keys.index(name) for name in _PARTICIPANTS if name in table.keys)
    defaults = {role: found[0] for role, found in (("annotator", people), ("item", items)) if found}
    return replace(table, tool=tool, defaults=defaults, inputs=inputs, outputs=outputs, graded=outputs)


def _filled(table: Source, columns: list[int]) -> Mask:
    return np.any([table.columns[at] != "" for at in columns] or [np.ones(len(table))], axis=0)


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
        files = ["".join(groups) for groups in _SRC.findall(str(cell))] or [str(cell)]
    files = [file for file in files if _FILE.fullmatch(file)]
    # One clip may be offered in several formats.
    if len({file.rsplit(".", 1)[0] for file in files}) > 1:
        return None
    return files[0] if files else ""
