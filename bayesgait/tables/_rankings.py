"""Rankings, and choices of the best and the worst, as ranks."""

import numpy as np
import pandas as pd

from bayesgait.tables._numbers import NO_NUMBER, number
from bayesgait.tables._spelling import fold
from bayesgait.tables._table import Mask, Table, map_cells

_UNRANKED = 1e9
_CHOICES = {"best": 1.0, "worst": 2 * _UNRANKED}


def unanswered(table: Table) -> Mask:
    """The rows of rankings in which nothing is filled in. In any other, a blank is an item left unranked."""
    cells = table.by_name()
    blank = pd.Series(map_cells(cells["label"], lambda cell: fold(cell) in NO_NUMBER, bool))
    keys = [cells[role] for role in ("ranking", "annotator", "attribute") if role in cells]
    return blank.groupby(keys or np.zeros(len(blank)), sort=False).transform("all").to_numpy(bool)


def read_ranks(table: Table, clean: pd.DataFrame, *, delimited: bool) -> pd.DataFrame:
    """``clean`` with ``ranking`` and ``rank``. Unless ``delimited``, nothing marks the rankings."""
    cells = table.by_name()
    texts = map_cells(cells["label"], fold)
    read = (lambda text: _CHOICES.get(text, np.nan)) if set(texts) & set(_CHOICES) else number
    ranks = map_cells(texts, lambda text: _UNRANKED if text in NO_NUMBER else read(text), float)
    table.refuse(
        ~(ranks >= 1),
        "{} is no rank. Ranks start at 1 for the item that has most, or else are best and worst. "
        "An item that was shown but not ranked is left blank.",
        cells["label"],
    )
    clean = clean.assign(
        ranking=table.ids(cells["ranking"], "ranking") if "ranking" in cells else 0, rank=ranks
    )
    keys = [role for role in ("ranking", "annotator", "attribute") if role in clean]
    mark = " If these are several rankings, mark them with --column ranking=NAME or, in a survey, with "
    mark += "the group (?P<ranking>...) of --id-pattern."
    twice = clean.duplicated([*keys, "item"]).to_numpy()
    table.refuse(twice, "the item {} is twice in one ranking." + mark, clean["item"].to_numpy())
    tied = clean.duplicated([*keys, "rank"]).to_numpy() & (ranks != _UNRANKED) & (not delimited)
    table.refuse(tied, f"the rank {{}} is given twice.{mark} If it is a tie, pass --column ranking=.", texts)
    table.refuse(
        clean.groupby(keys, sort=False)["rank"].transform("nunique").to_numpy() < 2,
        "this ranking orders nothing: it has one item, or all have one rank. Remove it, or clear its ranks.",
    )
    return clean
