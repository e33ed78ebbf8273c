"""From a table in any layout to one with a row for each answer, under our own column names."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, warn
from bayesgait.core._ids import Index
from bayesgait.tables._doubts import check_header
from bayesgait.tables._guesses import without_summary_rows
from bayesgait.tables._headers import key
from bayesgait.tables._json import plain_answer
from bayesgait.tables._limits import MAX_ROWS
from bayesgait.tables._mapping import Roles
from bayesgait.tables._numbers import NO_NUMBER, Numbers, number
from bayesgait.tables._reading import ITEM_ROLES, Reading
from bayesgait.tables._roles import find_layout, find_roles, item_columns
from bayesgait.tables._source import Source, select_rows
from bayesgait.tables._table import Cells, Table, map_cells
from bayesgait.tables.sources._crowd import read_crowd, without_ruled_out
from bayesgait.tables.sources._logs import read_jspsych, read_psychopy
from bayesgait.tables.sources._surveys import read_form, read_qualtrics

# 007 and 7 are two ids, and a float would round a long one.
_CODE = re.compile(r"0\d+|\d{16,}")


class NoAnswersError(InputError):
    """A table is in order, but nobody has answered yet."""


def recognise(given: Table, reading: Reading) -> Roles:
    """The mapping of a table as its source gives it, which is without the rows that cannot be used."""
    table = _with_joined_ids(_source(Source.of(given), reading), reading)
    if table.tool is None:
        check_header(table, reading)
    layout = find_layout(table, reading)
    ids = [0] if layout == "survey" else item_columns(table, reading) if layout != "long" else []
    if len(ids) == 1 and table.header:
        table = without_summary_rows(table, ids[0])
    roles = find_roles(table, layout, reading)
    if not len(given):
        raise NoAnswersError(f"{table.name}: it has a header but no rows.")
    return roles


def _source(table: Source, reading: Reading) -> Source:
    source = read_qualtrics(table, reading) or (None if reading.survey else read_crowd(table, reading))
    # A log applies --where itself, once it knows which item each screen is about.
    may_be_log = not (source or reading.survey or reading.wide or reading.counts)
    if may_be_log and (log := read_jspsych(table, reading) or read_psychopy(table, reading)):
        return log
    return without_ruled_out(select_rows(source or read_form(table, reading) or table, reading))


def _with_joined_ids(table: Source, reading: Reading) -> Source:
    """Add the column that ``--column item=patient+visit`` names, with ids such as ``p1_2``."""
    name = str(reading.columns.get("item"))
    if "+" not in name or key(name) in table.keys:
        return table
    parts = [table.named(part) for part in name.split("+")]
    texts = [map_cells(table.ids(table.columns[at], str(table.header[at])), str) for at in parts]
    ids = np.array(["_".join(row) for row in zip(*texts, strict=True)], dtype=object)
    return replace(table.replace_columns([], {name: ids}), own={*table.own, *parts})


def long_rows(roles: Roles) -> Table:
    """A row for each answer: its cells by role, the answer in ``label``, and its place in ``row``.

    In a grid an empty cell is a question that was not put. A table of counts gives a row for each vote.
    """
    table = roles.table
    grid = np.column_stack([table.columns[one.at] for one in roles.answers] or [np.full(len(table), "1")])
    rows, columns = np.nonzero((grid != "") | (roles.layout == "long"))
    if roles.layout == "counts" or roles.has("count"):
        sizes = grid[rows, columns] if roles.layout == "counts" else table.columns[roles.at["count"]][rows]
        counts = _counts(table.take(rows), sizes)
        rows, columns = rows.repeat(counts), columns.repeat(counts)
    long, given = roles.by_role().take(rows), grid[rows, columns].astype(object)
    cells = {"row": rows, "label": map_cells(given, plain_answer)}
    long.refuse(pd.isna(cells["label"]), "{} holds several answers, and a row can have only one.", given)
    for role in roles.answers[0].ids if roles.answers else ():
        cells[role] = np.fromiter((one.ids[role] for one in roles.answers), object)[columns]
    if roles.layout == "survey" and not roles.settled("annotator"):
        cells["annotator"] = _places(table, rows)
    elif roles.layout == "wide" and not roles.has(*ITEM_ROLES):
        cells["item"] = _places(table, rows)
        if table.unit != "index":
            warn(f"{table.name} has no item column, so its rows are the items 1 to {len(table):,}.")
    return long.replace_columns([at for at, role in enumerate(long.header) if role in cells], cells)


def _places(table: Table, rows: Index) -> Cells:
    """Rows with no ids go by a DataFrame's index, or count from 1."""
    return table.numbers[rows].astype(object) if table.unit == "index" else map_cells(rows + 1, str)


def _counts(table: Table, cells: Cells) -> Index:
    """How many answers each row stands for."""
    counts = map_cells(cells, number, float)
    table.refuse(~((counts % 1 == 0) & (counts >= 0)), "the count {} is not a whole number from 0 up.", cells)
    thousands = map_cells(cells, lambda cell: bool(re.fullmatch(r"[1-9]\d{0,2}[.,]000", str(cell))), bool)
    table.refuse(thousands, "the count {} may be in thousands. Write it with digits alone.", cells)
    if counts.sum() > MAX_ROWS:
        table.fail(f"its counts add up to more than {MAX_ROWS:,} answers, which is the limit.")
    return counts.astype(np.int64)


def other_columns(table: Table, spare: list[int], rows: np.ndarray) -> pd.DataFrame | None:
    """The ``spare`` columns at ``rows``, for a formula to name, if they have names of their own."""
    names = [str(name) for name in table.header]
    kept = {
        names[at]: _typed(table.columns[at], table.separator)[rows]
        for at in table.filled(spare)
        if names[at] and names.count(names[at]) == 1
    }
    return pd.DataFrame(kept) if kept else None


def _typed(cells: Cells, separator: str | None) -> np.ndarray:
    """A column of numbers as numbers, and any other as text. A blank is missing."""
    texts = [text for text in map(str, pd.unique(cells)) if text.lower() not in NO_NUMBER]
    if not any(np.isnan(number(text)) or _CODE.fullmatch(text) for text in texts):
        with suppress(InputError):  # 1,234 may be either of two numbers, and so stays text.
            numbers = Numbers("", separator)
            numbers.parse(texts, "")
            numbers.finish()
            values = map_cells(cells, number, float)
            return values.astype(np.int64) if ((values % 1 == 0) & (abs(values) < 1e15)).all() else values
    return map_cells(cells, lambda cell: str(cell) or None)
