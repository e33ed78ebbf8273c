"""Reading a table of questions."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesgait.data._first import plain
from bayesgait.data._labels import ITEM_COLUMNS, Kind


@dataclass(frozen=True, eq=False)
class Queries:
    kind: Kind
    table: pd.DataFrame
    columns: pd.DataFrame


def read_queries(source: Any, kind: Any = None, **reading: Any) -> Queries:
    table = plain(source)
    kind = kind or ("comparisons" if "first" in table else "ratings" if "rating" in table else "classes")
    return Queries(
        kind, table, table[[n for n in (*ITEM_COLUMNS[kind], "annotator", "attribute") if n in table]]
    )
