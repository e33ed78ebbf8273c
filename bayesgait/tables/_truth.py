"""Tables about items: their true classes or scores, or anything else."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._labels import DEFAULT_ATTRIBUTE
from bayesgait.tables._headers import ALIASES, key
from bayesgait.tables._numbers import NO_NUMBER, Numbers
from bayesgait.tables._spelling import fold, fold_class, merge_twins, plain_classes
from bayesgait.tables._table import Table, map_cells, read_table

_LABEL = (("label",), ("truelabel", "truth", "gold", "class"))
_SCORE = (("score",), ("truescore",))


def read_items(source: Any) -> pd.DataFrame:
    """A table with one row for each item: ``item``, and any other columns, as text if from a file."""
    table = _with_items(source)
    items = table.columns[table.header.index("item")]
    table.refuse(
        pd.Series(map_cells(items, str)).duplicated().to_numpy(), "the item {} is listed twice.", items
    )
    return table.to_frame()


def read_truth(source: Any) -> pd.DataFrame:
    """``item, label`` or ``item, attribute, score``, and any other columns. Blank truths are left out."""
    table = _with_items(source)
    header, columns = list(table.header), list(table.columns)
    found = {
        name: table.find(tiers, name)
        for name, tiers in (("label", _LABEL), ("score", _SCORE), ("attribute", ALIASES["attribute"]))
    }
    for name, at in found.items():
        if at is not None:
            header[at] = name
    if found["score"] is not None:
        truth = found["score"]
        known = ~map_cells(columns[truth], lambda cell: fold(cell) in NO_NUMBER, bool)
    elif found["label"] is not None:
        truth = found["label"]
        known = columns[truth] != ""
    else:
        table.fail(
            f"no column 'label' (true classes) or 'score' (true scores). The columns are {table.listed()}."
        )
    table = replace(table, header=header).keep(known)
    if not len(table):
        table.fail(f"its column {header[truth]!r} is blank.")
    frame = table.to_frame()
    if found["label"] is not None:
        labels = plain_classes(table.columns[found["label"]])
        frame["label"] = pd.Series(merge_twins(labels, table.name, "class", fold_class)).infer_objects()
    if found["score"] is not None:
        frame["score"] = _scores(table, table.columns[truth])
        at = found["attribute"]
        frame["attribute"] = DEFAULT_ATTRIBUTE
        if at is not None:
            frame["attribute"] = merge_twins(
                table.ids(table.columns[at], "attribute"), table.name, "attribute"
            )
    keys = frame[[name for name in ("item", "attribute") if name in frame]].astype(str)
    repeats = keys.assign(truth=frame[header[truth]]).duplicated().to_numpy()
    clash = keys.duplicated().to_numpy() & ~repeats
    table.refuse(clash, f"the item {{}} already has another {header[truth]}.", frame["item"].to_numpy())
    return frame[~repeats].reset_index(drop=True)


def _scores(table: Table, cells: np.ndarray) -> np.ndarray:
    numbers = Numbers(table.name, table.separator)
    rows = zip(cells, table.numbers, strict=True)
    scores = np.concatenate([numbers.parse([str(cell)], f"{table.unit} {row}") for cell, row in rows])
    table.refuse(~np.isfinite(scores), "the score {} is not a plain number.", cells)
    numbers.finish()
    return scores


def _with_items(source: Any) -> Table:
    table = read_table(source)
    table = table.keep(~table.repeated_header())
    at = table.item_column()
    if not len(table):
        table.fail("it has a header but no rows.")
    header, columns = list(table.header), list(table.columns)
    header[at], columns[at] = "item", table.ids(columns[at], "item")
    named = [column for column, name in enumerate(header) if key(name)]
    names = pd.Index([str(header[column]) for column in named])
    if names.has_duplicates:
        table.fail(f"several columns are named {names[names.duplicated()][0]!r}.")
    return replace(table, header=[header[i] for i in named], columns=[columns[i] for i in named])
