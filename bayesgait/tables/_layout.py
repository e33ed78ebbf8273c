"""From a table in any layout to one with a row for each answer, under our own column names."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, warn
from bayesgait.core._ids import Index
from bayesgait.tables._doubts import check_header
from bayesgait.tables._headers import key
from bayesgait.tables._json import plain_answer
from bayesgait.tables._limits import MAX_ROWS
from bayesgait.tables._mapping import Roles
from bayesgait.tables._numbers import number
from bayesgait.tables._reading import ITEM_ROLES, Reading
from bayesgait.tables._roles import find_layout, find_roles, item_columns
from bayesgait.tables._source import Source, select_rows
from bayesgait.tables._summaries import without_summary_rows
from bayesgait.tables._table import Cells, Table, map_cells
from bayesgait.tables.sources._crowd import read_crowd, without_ruled_out
from bayesgait.tables.sources._logs import read_jspsych, read_psychopy
from bayesgait.tables.sources._surveys import read_form, read_qualtrics


class NoAnswersError(InputError):
    """A table is in order, but nobody has answered yet."""


def recognise(table: Table, reading: Reading, skipped: Counter[str]) -> tuple[Source, Roles]:
    """A table's source and its mapping. Rows that hold no usable answer are counted in ``skipped``."""
    table = table.skip(table.repeated_header(), "repeating the header", skipped)
    source = _with_joined_ids(_source(table, reading, skipped), reading)
    if source.tool is None:
        check_header(source.table, reading)
    layout = find_layout(source, reading)
    ids = [0] if layout == "survey" else item_columns(source, reading) if layout != "long" else []
    if len(ids) == 1 and table.header:
        source = replace(source, table=without_summary_rows(source.table, ids[0], skipped))
    roles = find_roles(source, layout, reading)
    if not len(table):
        raise NoAnswersError(f"{table.name}: it has a header but no rows.")
    return source, roles


def _source(table: Table, reading: Reading, skipped: Counter[str]) -> Source:
    source = read_qualtrics(table, reading, skipped) or (
        None if reading.survey else read_crowd(table, reading)
    )
    if source is None and not (reading.survey or reading.wide or reading.counts):
        # A log applies --where itself, once it knows which item each screen is about.
        source = read_jspsych(table, reading, skipped) or read_psychopy(table, reading, skipped)
        if source:
            return source
    source = source or read_form(table, reading) or Source(table)
    table = select_rows(source.table, reading, skipped)
    return replace(source, table=without_ruled_out(table, source.inputs is not None, skipped))


def _with_joined_ids(source: Source, reading: Reading) -> Source:
    """Add the column that ``--column item=patient+visit`` names, with ids such as ``p1_2``."""
    table, name = source.table, str((reading.columns or {}).get("item"))
    if "+" not in name or key(name) in map(key, table.header):
        return source
    parts = [table.named(part) for part in name.split("+")]
    texts = [map_cells(table.ids(table.columns[at], str(table.header[at])), str) for at in parts]
    ids = np.array(["_".join(row) for row in zip(*texts, strict=True)], dtype=object)
    return replace(source, table=table.replace_columns([], {name: ids}), own={*source.own, *parts})


def long_rows(table: Table, roles: Roles, reading: Reading) -> Table:
    """A row for each answer: its cells by role, the answer in ``label``, and its place in ``row``.

    In a grid an empty cell is a question that was not put. A table of counts gives a row for each vote.
    """
    cells = roles.cells(table)
    # Rows with no ids go by a DataFrame's index, or count from 1.
    places = (
        table.numbers.astype(object) if table.unit == "index" else map_cells(np.arange(len(table)) + 1, str)
    )
    if roles.layout == "survey" and "annotator" not in {*cells, *(reading.columns or ())}:
        cells["annotator"] = places
    elif roles.layout == "wide" and not set(cells) & set(ITEM_ROLES):
        cells["item"] = places
        if table.unit != "index":
            warn(f"{table.name} has no item column, so its rows are the items 1 to {len(table):,}.")
    grid = np.column_stack(
        [table.columns[column.at] for column in roles.answers] or [np.full(len(table), "1")]
    )
    rows, columns = np.nonzero((grid != "") | (roles.layout == "long"))
    given = grid[rows, columns].astype(object)
    if roles.layout == "counts" or "count" in cells:
        counts = _counts(table.take(rows), given if roles.layout == "counts" else cells.pop("count")[rows])
        rows, columns, given = rows.repeat(counts), columns.repeat(counts), given.repeat(counts)
    table = replace(table, numbers=table.numbers[rows])
    cells = {role: column[rows] for role, column in cells.items()}
    cells |= {"row": rows, "label": map_cells(given, plain_answer)}
    table.refuse(pd.isna(cells["label"]), "{} holds several answers, and a row can have only one.", given)
    for role in roles.answers[0].ids if roles.answers else ():
        cells[role] = np.fromiter((column.ids[role] for column in roles.answers), object)[columns]
    return replace(table, header=list(cells), columns=list(cells.values()))


def _counts(table: Table, cells: Cells) -> Index:
    """How many answers each row stands for."""
    counts = map_cells(cells, number, float)
    table.refuse(~((counts % 1 == 0) & (counts >= 0)), "the count {} is not a whole number from 0 up.", cells)
    thousands = map_cells(cells, lambda cell: bool(re.fullmatch(r"[1-9]\d{0,2}[.,]000", str(cell))), bool)
    table.refuse(thousands, "the count {} may be in thousands. Write it with digits alone.", cells)
    if counts.sum() > MAX_ROWS:
        table.fail(f"its counts add up to more than {MAX_ROWS:,} answers, which is the limit.")
    return counts.astype(np.int64)
