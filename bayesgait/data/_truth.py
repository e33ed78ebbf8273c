"""Reading tables about items."""

from typing import Any

import pandas as pd

from bayesgait.data._first import plain


def read_truth(source: Any) -> pd.DataFrame:
    table = plain(source)
    return table.astype({"score": float}) if "score" in table else table


def read_items(source: Any) -> pd.DataFrame:
    return plain(source)
