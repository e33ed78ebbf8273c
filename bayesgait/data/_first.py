"""Plain CSV reading."""

from typing import Any

import pandas as pd

from bayesgait._errors import InputError
from bayesgait.data._write import unguard


def plain(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source.reset_index(drop=True)
    try:
        return pd.read_csv(source, dtype=object, keep_default_na=False).map(unguard)
    except (OSError, ValueError) as error:
        raise InputError(f"{source}: {error}") from None
