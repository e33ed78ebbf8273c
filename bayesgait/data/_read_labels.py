"""Reading a table of judgements."""

from typing import Any

import pandas as pd

from bayesgait.data._first import plain
from bayesgait.data._labels import ANSWER_COLUMN, Labels, make_labels


def read_labels(source: Any, *, kind: Any = None, scale: Any = None) -> Labels:
    if isinstance(source, Labels):
        return source
    table = plain(source)
    kind = kind or ("comparisons" if "first" in table else "ratings" if "rating" in table else "classes")
    if kind != "classes":
        table[ANSWER_COLUMN[kind]] = pd.to_numeric(table[ANSWER_COLUMN[kind]]).astype(int)
    return make_labels(kind, table, scale=scale)
