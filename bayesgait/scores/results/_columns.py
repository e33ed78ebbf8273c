"""The columns of a table that summarises draws."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._ids import take
from bayesgait.runs._record import interval


def grid(**ids: Sequence[Hashable]) -> pd.DataFrame:
    """A row for every combination of the ids, in the order of a flattened array with those axes."""
    places = np.indices([len(own) for own in ids.values()]).reshape(len(ids), -1)
    return pd.DataFrame({name: take(ids[name], at) for name, at in zip(ids, places, strict=True)})


def described(name: str, draws: Any, level: float, prefix: str = "") -> dict[str, Any]:
    """The mean and the interval of each value of an array or tensor of (S, ...) draws, flattened."""
    values = np.asarray(draws).reshape(len(draws), -1)
    lower, upper = np.quantile(values, interval(level), axis=0).astype(float)
    return {name: values.mean(0, dtype=float), f"{prefix}lower": lower, f"{prefix}upper": upper}
