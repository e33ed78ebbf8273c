"""Reading a table of questions: the rows of a labels table, with or without their answers."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesgait.core._labels import ITEM_COLUMNS, Kind
from bayesgait.tables._file import read_table, with_index
from bayesgait.tables._reading import Reading
from bayesgait.tables._roles import find_roles
from bayesgait.tables._source import Source
from bayesgait.tables._spelling import item_ids, merge_twins
from bayesgait.tables._table import int_if_whole, map_cells
from bayesgait.tables.sources._crowd import read_crowd


@dataclass(frozen=True, eq=False)
class Queries:
    """Questions, in the user's order.

    Attributes
    ----------
    table
        The user's rows and columns, for writing back.
    columns
        The same rows under our names: ``first`` and ``second``, or ``item``; ``annotator`` and
        ``attribute`` if the table fills them in. An annotator left blank in some rows is ``""``.
    """

    kind: Kind
    table: pd.DataFrame
    columns: pd.DataFrame

    def __len__(self) -> int:
        return len(self.columns)


def read_queries(source: Any, kind: str | None = None, **options: Any) -> Queries:
    """Read questions from a path or a DataFrame. ``options`` are those of `read_labels`."""
    if isinstance(source, Queries):
        return source
    reading = Reading(kind=kind, **options)
    frame = with_index(source).reset_index(drop=True) if isinstance(source, pd.DataFrame) else None
    given = read_table(
        source if frame is None else frame, reading.named_columns, reading.sheet, reading.encoding
    )
    table = read_crowd(Source.of(given), reading) or Source.of(given)
    if len(table) > len(given):  # Each item of a task has a row of its own now.
        given, frame = table, None
    if reading.names("count"):
        table.fail("--column count=NAME is for answers, and these are questions.")
    roles = find_roles(table, "long", reading, answered=False)
    if not len(table):
        table.fail("it has a header but no rows.")
    asked = roles.by_role()
    columns = {role: item_ids(asked, role, reading.id_pattern) for role in ITEM_COLUMNS[roles.kind]}
    if asked.is_filled("annotator"):
        columns["annotator"] = map_cells(asked["annotator"], int_if_whole)
    if asked.is_filled("attribute"):
        columns["attribute"] = asked.ids(asked["attribute"], "attribute")
    if not reading.keep_case:
        for role in {"annotator", "attribute"} & set(columns):
            columns[role] = merge_twins(columns[role], table.name, role)
    own = given.to_frame() if frame is None else frame.loc[given.numbers].reset_index(drop=True)
    return Queries(roles.kind, own, pd.DataFrame(columns, dtype=object).infer_objects())
