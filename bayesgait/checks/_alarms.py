"""From observed and replicated statistics to tail probabilities and alarms.

Thousands of checks need tails far smaller than a count of replicates can show, so each statistic is
standardised by its replicates. Two things keep that honest for small, skewed counts: the tail is Bennett's
rather than the normal's, and an alarm must also stand out among the replicates' own worst cases.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from bayesgait.runs._record import INTERVAL

LEVEL = 0.1
"""The most that the chance of any alarm may be, in a run whose labels follow the model."""
FEWEST = 15
"""Labels, shared questions or triples below which a check is not made."""
TOO_FEW, TOO_SPARSE = "too few labels", "too sparse"
KEYS = ("check", "annotator", "other", "attribute", "detail")
_NUMBERS = ("observed", "expected", "lower", "upper", "tail", "adjusted_tail")


@dataclass(frozen=True, eq=False)
class Family:
    """J checks of one kind. Those of single annotators share one part of :data:`LEVEL`, and the rest another.

    Attributes
    ----------
    labels : (J,)
        How much each check rests on. Under :data:`FEWEST`, it is not made.
    values : (1 + S, J)
        The real labels', and then the replicates'. None if no check could be made, and ``why`` says why.
    keys
        What each check is about, under the names in :data:`KEYS`.
    reach
        One label can move a value by about this over ``labels``.
    negligible
        A gap from the replicates' mean that raises no alarm, however sure it is.
    one_sided
        Whether only a high value is a misfit.
    weight
        The size of its parts, beside the other families'.
    """

    check: str
    labels: np.ndarray
    values: np.ndarray | None
    keys: Mapping[str, Any] = field(default_factory=dict)
    reach: float = 1.0
    negligible: float = 0.02
    one_sided: bool = False
    weight: float = 1.0
    why: str = TOO_FEW


def skipped(check: str, why: str, labels: int = 0, detail: str | None = None) -> Family:
    return Family(check, np.array([labels]), None, {"detail": detail}, why=why)


def judge(families: Sequence[Family], tables: int = 1) -> pd.DataFrame:
    """The rows of ``checks.csv`` for one of a run's ``tables`` of labels, alarms first."""
    parts = []
    for family in families:
        keys, rows = {"check": family.check, **family.keys}, range(len(family.labels))
        table = pd.DataFrame({name: pd.Series(keys.get(name), index=rows, dtype=object) for name in KEYS})
        table["labels"] = family.labels.round().astype(np.int64)
        made = (family.labels >= FEWEST) & (family.values is not None)
        parts += [(family, own, ok) for (ok, _), own in table.groupby([made, table["annotator"].notna()])]
    total = tables * sum(family.weight for family, _, made in parts if made)
    unmade = dict.fromkeys(_NUMBERS, np.nan) | {"alarm": False}
    table = pd.concat(
        own.assign(**_judge(family, own.index, total)) if made else own.assign(**unmade, status=family.why)
        for family, own, made in parts
    )
    order = np.argsort(table["tail"].where(table["alarm"], 2.0).to_numpy(), kind="stable")
    return table.iloc[order].reset_index(drop=True)


def _judge(family: Family, rows: pd.Index, total: float) -> dict[str, Any]:
    """``total`` is the weight of all the run's parts."""
    assert family.values is not None
    observed, replicated = family.values[0, rows], family.values[1:, rows].astype(float)
    step, share = family.reach / family.labels[rows], family.weight / total
    count, mean = len(replicated), replicated.mean(0)
    squares = np.square(replicated - mean).sum(0)
    score = _score(family, step, observed - mean, squares / (count - 1), count)
    tail = np.minimum(1, stdtr(count - 1, -score) * (1 if family.one_sided else 2))

    # Each replicate, scored against the others as the real labels were.
    gaps = (replicated - mean) * count / (count - 1)
    others = (squares - gaps * (replicated - mean)).clip(min=0) / (count - 2)
    worst = np.sort(_score(family, step, gaps, others, count - 1).max(1))
    beaten = 1 - np.searchsorted(worst, score) / count

    adjusted = np.minimum(1, np.maximum(len(tail) * tail, beaten) / share)
    large = np.abs(observed - mean) > family.negligible
    lower, upper = np.quantile(replicated, INTERVAL, axis=0)
    numbers = dict(zip(_NUMBERS, (observed, mean, lower, upper, tail, adjusted), strict=True))
    status = np.where(adjusted > LEVEL, "ok", np.where(large, "alarm", "negligible"))
    return numbers | {"alarm": status == "alarm", "status": status}


def _score(family: Family, step: np.ndarray, gap: np.ndarray, variance: np.ndarray, count: int) -> np.ndarray:
    """A normal score: the gap over its sd when steps are small, and a Poisson count's when they are not."""
    steps = (np.abs(gap) / step - 0.5).clip(min=0)
    # Replicates that all agree still leave room for the next one to differ by a step.
    spread = (variance / np.square(step) + 1 / count) * (1 + 1 / count)
    score = np.sqrt(2 * ((spread + steps) * np.log1p(steps / spread) - steps).clip(min=0))
    return score * np.sign(gap) if family.one_sided else score
