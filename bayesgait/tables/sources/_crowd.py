"""MTurk, Toloka and Label Studio: which columns were shown, which were answered, and which rows count."""

from collections import Counter

import numpy as np
import pandas as pd

from bayesgait.tables._headers import ANSWER_NAMES, is_input, is_output, key
from bayesgait.tables._json import control
from bayesgait.tables._reading import Reading
from bayesgait.tables._source import Source
from bayesgait.tables._table import Table, map_cells
from bayesgait.tables.sources._mturk import join_buttons, stack_items, unpack_answers

_RULED_OUT = {"rejected": "rejected", "skipped": "skipped", "expired": "expired", "active": "unfinished"}
_STUDIO_OWN = {
    *("id", "annotator", "annotationid", "createdat", "updatedat"),
    *("leadtime", "agreement", "history", "wascancelled"),
}


def read_crowd(table: Table, reading: Reading) -> Source | None:
    """The export of a platform, with a row for each item and a column for each question."""
    keys = [key(name) for name in table.header]
    if "answertaskanswers" in keys:
        table = unpack_answers(table, keys.index("answertaskanswers"))
    elif "annotationid" in keys and "annotator" in keys and ("leadtime" in keys or "id" in keys):
        inputs, outputs = _label_studio(table, keys)
        return Source(table, "Label Studio", inputs=inputs, outputs=outputs)
    if not any(map(is_input, table.header)):
        return None
    given = set(table.header)
    table, stacked = join_buttons(table, reading.named_columns), list[str]()
    # Where the item's column is named in full, as in item=Input.url, the numbered inputs are not items.
    if not {key(name) for name in reading.item_columns} & set(map(key, table.header)):
        single_items = reading.kind not in (None, "comparisons")
        table, stacked = stack_items(table, reading.named_columns, single_items=single_items)
    asked = [at for at, name in enumerate(table.header) if not stacked or name in stacked]
    inputs = [at for at in asked if is_input(table.header[at])]
    outputs = [at for at in asked if is_output(table.header[at])]
    made = [at for at in outputs if table.header[at] not in given]
    tool = "Label Studio" if "wascancelled" in keys else "MTurk or Toloka"
    return Source(table, tool, inputs=inputs, outputs=outputs, graded=made)


def _label_studio(table: Table, keys: list[str]) -> tuple[list[int], list[int]]:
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


def without_ruled_out(table: Table, is_export: bool, skipped: Counter[str]) -> Table:
    """The table without the rows that the platform or the requester ruled out."""
    for at, name in enumerate(map(key, table.header)):
        if name == "assignmentstatus":
            for status, reason in _RULED_OUT.items():
                table = table.skip(map_cells(table.columns[at], key) == status, reason, skipped)
        elif name == "wascancelled":
            table = table.skip(
                np.isin(map_cells(table.columns[at], key), ("true", "1")), "cancelled", skipped
            )
        elif name == "reject" and is_export:
            table = table.skip(table.columns[at] != "", "rejected", skipped)
    return table
