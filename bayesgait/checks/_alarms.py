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
    """J checks of one kind, which share one part of :data:`LEVEL`.

    Attributes
    ----------
    labels, observed : (J,)
        How much each check rests on, and its value.
    replicated : (S, J)
    step : (J,) or float
        About how far one label can move the value.
    keys
        What each check is about, under the names in :data:`KEYS`.
    negligible
        A gap from the replicates' mean that raises no alarm, however sure it is.
    one_sided
        Whether only a high value is a misfit.
    weight
        The size of its part, beside the other families'.
    """

    check: str
    labels: np.ndarray
    observed: np.ndarray
    replicated: np.ndarray
    step: np.ndarray | float
    keys: Mapping[str, Any] = field(default_factory=dict)
    negligible: float = 0.02
    one_sided: bool = False
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Skipped:
    """Checks that could not be made, and why."""

    check: str
    labels: np.ndarray
    why: str = TOO_FEW
    keys: Mapping[str, Any] = field(default_factory=dict)


Outcome = Family | Skipped


def judge(outcomes: Sequence[Outcome], tables: int = 1) -> pd.DataFrame:
    """The rows of ``checks.csv`` for one of a run's ``tables`` of labels, alarms first."""
    outcomes = [outcome for outcome in outcomes if len(outcome.labels)]
    total = tables * sum(outcome.weight for outcome in outcomes if isinstance(outcome, Family))
    parts = []
    for outcome in outcomes:
        rows = range(len(outcome.labels))
        keys = {"check": outcome.check, **outcome.keys}
        columns = {name: pd.Series(keys.get(name), index=rows, dtype=object) for name in KEYS}
        if isinstance(outcome, Family):
            found = _judge(outcome, outcome.weight / total)
        else:
            found = dict.fromkeys(_NUMBERS, np.nan) | {"alarm": False, "status": outcome.why}
        parts.append(pd.DataFrame(columns | {"labels": outcome.labels.astype(np.int64)} | found))
    table = pd.concat(parts, ignore_index=True)
    order = np.argsort(table["tail"].where(table["alarm"], 2.0).to_numpy(), kind="stable")
    return table.iloc[order].reset_index(drop=True)


def _judge(family: Family, share: float) -> dict[str, Any]:
    replicated = family.replicated.astype(float)
    count, mean = len(replicated), replicated.mean(0)
    squares = np.square(replicated - mean).sum(0)
    score = _score(family, family.observed - mean, squares / (count - 1), count)
    tail = np.minimum(1, stdtr(count - 1, -score) * (1 if family.one_sided else 2))

    # Each replicate, scored against the others as the real labels were.
    gaps = (replicated - mean) * count / (count - 1)
    others = (squares - gaps * (replicated - mean)).clip(min=0) / (count - 2)
    worst = np.sort(_score(family, gaps, others, count - 1).max(1))
    beaten = 1 - np.searchsorted(worst, score) / count

    adjusted = np.minimum(1, np.maximum(len(tail) * tail, beaten) / share)
    large = np.abs(family.observed - mean) > family.negligible
    lower, upper = np.quantile(replicated, INTERVAL, axis=0)
    numbers = dict(zip(_NUMBERS, (family.observed, mean, lower, upper, tail, adjusted), strict=True))
    status = np.where(adjusted > LEVEL, "ok", np.where(large, "alarm", "negligible"))
    return numbers | {"alarm": status == "alarm", "status": status}


def _score(family: Family, gap: np.ndarray, variance: np.ndarray, count: int) -> np.ndarray:
    """A normal score: the gap over its sd when steps are small, and a Poisson count's when they are not."""
    steps = (np.abs(gap) / family.step - 0.5).clip(min=0)
    # Replicates that all agree still leave room for the next one to differ by a step.
    spread = (variance / np.square(family.step) + 1 / count) * (1 + 1 / count)
    score = np.sqrt(2 * ((spread + steps) * np.log1p(steps / spread) - steps).clip(min=0))
    return score * np.sign(gap) if family.one_sided else score
