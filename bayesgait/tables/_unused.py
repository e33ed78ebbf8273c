"""Warnings about columns that were not read, but that could change what the rows mean."""

import shlex
from collections.abc import Collection

import numpy as np
import pandas as pd

from bayesgait.core._errors import warn
from bayesgait.tables._answers import TIES
from bayesgait.tables._headers import ANSWER_NAMES, COUNTS, key, words
from bayesgait.tables._numbers import number
from bayesgait.tables._reading import Reading
from bayesgait.tables._roles import Roles
from bayesgait.tables._table import Table

_COUNT_WORDS = {*COUNTS, "n", "times", "votes", "weight", "weights"}
_MARGIN_WORDS = {
    "degree",
    "margin",
    "strength",
    "difference",
    "diff",
    "tie",
    "tied",
    "draw",
    "outcome",
    "result",
}
_SIDE_WORDS = {"swapped", "swap", "flipped", "flip", "reversed", "reverse"}
_FILTER_WORDS = {"exclude", "excluded", "valid", "invalid", "discard", "practice", "catch", "attention"}
_FILTER_VALUES = {"practice", "warmup", "catch", "attention", "attentioncheck", "excluded", "invalid"}
# Such columns tell repeats apart, or identify a row, and do not change what an answer means.
_ORDER_WORDS = {
    *("round", "session", "repeat", "repetition", "rep", "trial", "block", "order", "batch", "pass", "run"),
    *("id", "index", "date", "day", "week", "month", "year", "time", "rt", "seconds", "duration"),
    *("trials", "this", "split", "fold", "task", "comment", "comments", "note", "notes"),
}
_FEW_VALUES = 12


def warn_of_unused(table: Table, roles: Roles, reading: Reading, bookkeeping: Collection[int]) -> None:
    """Warn of each column that has no role and may need one, but for a survey tool's ``bookkeeping``."""
    settled = {*(reading.columns or ()), *(["label"] if reading.names_answers else [])}
    filtered = {key(name) for name in reading.where or ()}
    spare = []
    used = roles.used
    for at, name in enumerate(table.header):
        if at in used or not key(name) or key(name) in filtered:
            continue
        if at not in bookkeeping and (advice := _advice(table, at, set(table.columns[at]), roles, settled)):
            warn(f"{table.name}: the column {table.listed([at])} is not used. {advice}")
        else:
            spare.append(at)
    if spare and not roles.grid and "annotator" not in {*roles.at, *settled}:
        warn(
            f"{table.name} has no annotator column, so all labels count as one person's. "
            f"If one of {table.listed(spare)} says who answered, pass --column annotator=NAME."
        )


def _advice(table: Table, at: int, values: set[object], roles: Roles, settled: set[str]) -> str | None:
    name = table.header[at]
    said, shown = words(name), shlex.quote(str(name))
    if said & _COUNT_WORDS and len(said - {"of", "num", "number", "total"} - _COUNT_WORDS) == 0:
        sizes = np.array([number(value) for value in values - {""}])
        if "count" not in {*settled, *roles.at} and (sizes >= 0).any() and (sizes != 1).any():
            return f"If it says how many times each answer was given, pass --column count={shown}."
        return None
    if len(values) < 2:
        return None
    few = {key(value) for value in values} if len(values) <= _FEW_VALUES else set()
    if few & _FILTER_VALUES or (said & _FILTER_WORDS and few):
        return f"If it marks rows to leave out, keep the others with --where {shown}=VALUE."
    if roles.winner_first and "label" not in settled:
        small = few and all(0 <= number(value) < _FEW_VALUES for value in values - {""})
        unexplained = small and not said & _ORDER_WORDS and "annotator" in roles.at
        if said & {*_MARGIN_WORDS, *ANSWER_NAMES} or few & set(TIES) or unexplained:
            return (
                "Each row is read as one plain win. If it says by how much the winner won, "
                f"with 0 for a tie, pass --answers {shown}."
            )
    if roles.kind == "comparisons" and said & _SIDE_WORDS and few and not roles.winner_first:
        return "Each answer is read as being about the first and second items as the table lists them."
    if key(name) in {*ANSWER_NAMES, "response"} and "label" not in settled and len(roles.answers) == 1:
        return f"The answers are {table.listed([roles.answers[0].at])}. To choose, pass --answers NAME."
    if (
        "attribute" not in {*settled, *roles.at}
        and not said & _ORDER_WORDS
        and _splits_repeats(table, at, roles)
    ):
        return (
            "Rows that differ only in it are read as repeats of one question. If they are different "
            f"questions, pass --column attribute={shown}, or keep one with --where {shown}=VALUE."
        )
    return None


def _splits_repeats(table: Table, at: int, roles: Roles) -> bool:
    """Whether annotators answered most questions more than once, and this column tells the answers apart."""
    if "annotator" not in roles.at and not roles.grid:
        return False
    asked = [column for role, column in roles.at.items() if role in ("item", "first", "second", "annotator")]
    rows = pd.DataFrame({column: pd.factorize(table.columns[column])[0] for column in (*asked, at)})
    if not asked or rows[at].max() >= len(rows) / 2:
        return False
    repeated = rows.duplicated(asked, keep=False)
    return repeated.mean() > 0.5 and rows[repeated].duplicated(keep=False).mean() < 0.1
