"""The items whose true classes are the most worth finding out."""

from typing import Any

import pandas as pd

from bayesgait.active._criteria import entropy
from bayesgait.active._request import listed_items, whole_number
from bayesgait.classes._result import ClassFit
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import take
from bayesgait.runs._fit import Fit


def gold_questions(fit: Fit | None, count: int, items: Any, seed: int, unused: list[str]) -> pd.DataFrame:
    """``item, label, gain`` with the labels blank. ``unused`` names options given that mean nothing here."""
    if not isinstance(fit, ClassFit):
        raise InputError("Items for gold are picked from a run of classes. Fit the class labels first.")
    if unused:
        raise InputError(f"Picking items for gold does not use {name_list(unused)}. Leave that out.")
    count, seed = whole_number(count, "count"), whole_number(seed, "seed", 0)
    picked = fit.posterior.items_for_gold(count, listed_items(items, None)[0], seed)
    if len(picked) < count:
        warn(f"Only {len(picked):,} of these items have labels and no gold class.")
    table = {
        "item": take(fit.posterior.items, picked),
        "label": pd.Series([None] * len(picked), dtype=object),
    }
    return pd.DataFrame(table).assign(gain=entropy(fit.posterior.probabilities.numpy()[picked]).round(4))
