"""Tables about items: their true classes or scores, or anything else."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._labels import DEFAULT_ATTRIBUTE
from bayesgait.tables._file import read_table
from bayesgait.tables._headers import ALIASES
from bayesgait.tables._numbers import NO_NUMBER, Numbers
from bayesgait.tables._spelling import fold, fold_class, merge_twins, plain_classes
from bayesgait.tables._table import Table, map_cells

_TRUTH_NAMES = {
    "label": (("label",), ("truelabel", "truth", "gold", "class")),
    "score": (("score",), ("truescore",)),
    "attribute": ALIASES["attribute"],
}


def read_items(source: Any) -> pd.DataFrame:
    """A table with one row for each item: ``item``, and any other columns, as text if from a file."""
    return _with_items(source, once=True).to_frame()


def read_truth(source: Any) -> pd.DataFrame:
    """``item, label`` or ``item, attribute, score``, and any other columns. Blank truths are left out."""
    table = _with_items(source, once=False)
    roles = {table.find(tiers, role): role for role, tiers in _TRUTH_NAMES.items()}
    table = replace(table, header=[roles.get(at, name) for at, name in enumerate(table.header)])
    truth = "score" if "score" in table.header else "label"
    if truth not in table.header:
        table.fail(
            f"no column 'label' (true classes) or 'score' (true scores). The columns are {table.listed()}."
        )
    blanks = NO_NUMBER if truth == "score" else ()
    table = table.keep(map_cells(table[truth], lambda cell: cell != "" and fold(cell) not in blanks, bool))
    if not len(table):
        table.fail(f"its column {truth!r} is blank.")
    frame = table.to_frame()
    if "label" in frame:
        labels = merge_twins(plain_classes(table["label"]), table.name, "class", fold_class)
        frame["label"] = pd.Series(labels).infer_objects()
    if truth == "score":
        frame["score"], frame["attribute"] = _scores(table), DEFAULT_ATTRIBUTE
        if "attribute" in table.header:
            frame["attribute"] = merge_twins(
                table.ids(table["attribute"], "attribute"), table.name, "attribute"
            )
    keys = frame.filter(["item", "attribute"]).astype(str)
    repeats = keys.assign(truth=frame[truth]).duplicated().to_numpy()
    clash = keys.duplicated().to_numpy() & ~repeats
    table.refuse(clash, f"the item {{}} already has another {truth}.", table["item"])
    return frame[~repeats].reset_index(drop=True)


def _scores(table: Table) -> np.ndarray:
    numbers = Numbers(table.name, table.separator)
    rows = zip(table["score"], table.numbers, strict=True)
    scores = np.concatenate([numbers.parse([str(cell)], f"{table.unit} {row}") for cell, row in rows])
    table.refuse(~np.isfinite(scores), "the score {} is not a plain number.", table["score"])
    numbers.finish()
    return scores


def _with_items(source: Any, *, once: bool) -> Table:
    """The table's named columns, with its checked ids as ``item``."""
    table = read_table(source)
    item = table.item_column()
    if not len(table):
        table.fail("it has a header but no rows.")
    table = table.with_cells(item, table.ids(table.columns[item], "item", once=once))
    table = replace(table, header=[*table.header[:item], "item", *table.header[item + 1 :]])
    table = table.replace_columns([at for at, name in enumerate(table.keys) if not name], {})
    table.check_distinct(table.header)
    return table
