"""The items that a reader should look at: the most ambiguous, and the likeliest outliers."""

import numpy as np
import pandas as pd

from bayesgait.checks._evidence import Evidence
from bayesgait.checks._questions import Questions, named
from bayesgait.classes._result import ClassFit
from bayesgait.scores._result import ScoreFit


def notable_items(evidence: Evidence) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two tables of items, the most notable first."""
    fit, outliers = evidence.fit, _surprising(evidence.questions, evidence.surprise)
    if isinstance(fit, ScoreFit):
        table = fit.scores().query("labels > 0").dropna(subset="ambiguity").rename(columns={"mean": "score"})
        table = table[: len(table) * (table["ambiguity"].nunique() > 1)].sort_values(
            "ambiguity", ascending=False
        )
        return table[["item", "attribute", "ambiguity", "score", "labels"]], outliers
    assert isinstance(fit, ClassFit)
    table = fit.classes()[: len(fit.labels.items)].rename(
        columns={"label": "class", "runner_up": "runner-up"}
    )
    if table["outlier"].any():
        outliers = table.sort_values("outlier", ascending=False)[["item", "outlier", "class", "labels"]]
    doubtful = table.query("chance < 0.8").sort_values("chance")
    return doubtful[["item", "class", "chance", "runner-up", "labels"]], outliers


def _surprising(questions: Questions, score: np.ndarray) -> pd.DataFrame:
    """Items by their labels' total surprise, in standard deviations."""
    labels, counts = questions.labels, np.bincount(questions.sides[1])
    top = np.argsort(-score, kind="stable")[: np.count_nonzero(score > 0)]
    item, attribute = np.divmod(top, len(labels.attributes))
    ids = {"item": named(labels.items, item), "attribute": named(labels.attributes, attribute)}
    return pd.DataFrame(ids | {"surprise": score[top], "labels": counts[top]})
