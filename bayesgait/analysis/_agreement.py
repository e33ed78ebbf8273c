"""``agreement.csv``: Krippendorff's alpha and intraclass correlations, with intervals and no model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsqr
from scipy.special import fdtri, stdtrit

from bayesgait.checks._alpha import krippendorff_alpha
from bayesgait.checks._questions import Questions
from bayesgait.checks._table_checks import shared_rows
from bayesgait.core._ids import Index
from bayesgait.runs._record import INTERVAL

Estimate = tuple[float, float, float]
"""A value, and the ends of its interval."""
_UNKNOWN: Estimate = (np.nan, np.nan, np.nan)
_GROUPS = 30
_COLUMNS = ("attribute", "statistic", "value", "lower", "upper", "questions", "annotators", "k", "note")


def agreement_table(questions: Questions, seed: int) -> pd.DataFrame:
    return pd.DataFrame(list(_rows(questions, np.random.default_rng(seed))), columns=_COLUMNS)


def _rows(questions: Questions, rng: np.random.Generator) -> Iterator[tuple]:
    labels, shared, votes = questions.labels, shared_rows(questions), questions.votes[0]
    for at, attribute in enumerate(labels.attributes):
        rows = shared[labels.attribute[shared] == at]
        sizes = _distinct(questions.question[rows]), _distinct(labels.annotator[rows])
        alpha = _alpha(questions, rows, at, rng)
        note = "ordinal" if questions.ordered else "nominal"
        if np.isnan(alpha[0]):
            note = "every answer is the same" if len(rows) else "no question has two annotators"
        yield attribute, "krippendorff_alpha", *alpha, *sizes, np.nan, note
        if labels.kind != "ratings":
            continue
        rows = votes[labels.attribute[votes] == at]
        item, rater = (
            np.unique(ids[rows], return_inverse=True)[1] for ids in (labels.item, labels.annotator)
        )
        single, mean, raters = intraclass(item, rater, questions.grades[labels.answer[rows]])
        sizes = _distinct(item), _distinct(rater)
        note = "complete design" if len(rows) == sizes[0] * sizes[1] else "incomplete design"
        if np.isnan(single[0]):
            note = "too few ratings, or too little variation, to tell items from annotators"
        yield attribute, "ICC(2,1)", *single, *sizes, 1.0, note
        yield attribute, "ICC(2,k)", *mean, *sizes, raters, note


def _distinct(index: Index) -> int:
    return int(np.count_nonzero(np.bincount(index)))


def _alpha(questions: Questions, rows: Index, attribute: int, rng: np.random.Generator) -> Estimate:
    """The interval is a jackknife of log(1 - alpha), leaving out groups of questions."""

    def alpha(kept: Index) -> float:
        return float(krippendorff_alpha(questions.labels.select(kept))[attribute]) if len(kept) else np.nan

    value = alpha(rows)
    found, question = np.unique(questions.question[rows], return_inverse=True)
    groups = min(_GROUPS, len(found))
    if groups < 3 or not value < 1 - 1e-9:
        return value, np.nan, np.nan
    group = rng.permutation(len(found))[question] % groups
    # One label's worth of disagreement keeps the logarithm finite where the rest agree perfectly.
    offset = 1 + 1 / len(rows)
    parts = np.log(offset - np.nan_to_num([alpha(rows[group != out]) for out in range(groups)], nan=1.0))
    margin = stdtrit(groups - 1, INTERVAL[1]) * np.sqrt((groups - 1) * parts.var())
    lower, upper = offset - (offset - value) * np.exp([margin, -margin])
    return value, max(-1.0, float(lower)), min(1.0, float(upper))


def intraclass(item: Index, rater: Index, rating: np.ndarray) -> tuple[Estimate, Estimate, float]:
    """ICC(2,1), ICC(2,k) and k, from at most one row for each item and rater, both numbered without gaps.

    For a complete table these are Shrout and Fleiss's estimates and intervals. Otherwise each mean square is
    adjusted for the other factor (Henderson's third method), and k is the harmonic mean of raters per item.
    """
    count, items, raters = len(rating), item.max() + 1, rater.max() + 1
    k = float(1 / np.mean(1 / np.bincount(item)))
    link = csr_array((np.ones(count), (item, items + rater)), shape=(items + raters,) * 2)
    parts = connected_components(link, directed=False)[0]
    free_items, free_raters, free_error = items - parts, raters - parts, count - items - raters + parts
    if min(free_items, free_raters, free_error) < 1 or np.ptp(rating) == 0:
        return _UNKNOWN, _UNKNOWN, k
    columns = np.concatenate([item, items + rater])
    design = csr_array((np.bincount(columns)[columns] ** -0.5, (np.tile(np.arange(count), 2), columns)))
    residual = lsqr(design, rating - rating.mean(), atol=1e-12, btol=1e-12, iter_lim=2000)[3] ** 2

    def within(group: Index) -> float:
        return float(np.square(rating - (np.bincount(group, rating) / np.bincount(group))[group]).sum())

    error = max(residual / free_error, 1e-12)
    by_item = max(0.0, within(rater) - residual) / free_items
    by_rater = max(0.0, within(item) - residual) / free_raters
    per_item, per_rater = (count - raters) / free_items, (count - items) / free_raters

    def correlation(between: float) -> float:
        signal = (between - error) / per_item
        total = signal + (by_rater - error) / per_rater + error
        return max(-1.0, signal / total) if total > 0 else np.nan

    value = correlation(by_item)
    # Satterthwaite's degrees of freedom, for the mean square that the items' is compared with.
    weight = per_item * max(value, 0) / per_rater
    terms = np.array([weight * by_rater, (1 - max(value, 0) + weight * (per_rater - 1)) * error])
    free = terms.sum() ** 2 / (terms**2 / [free_raters, free_error]).sum()
    lower, upper = (correlation(by_item / fdtri(free_items, free, level)) for level in INTERVAL[::-1])

    def of_mean(single: float) -> float:
        return max(-1.0, k * single / max(1e-12, 1 + (k - 1) * single)) if np.isfinite(single) else np.nan

    return (value, lower, upper), (of_mean(value), of_mean(lower), of_mean(upper)), k
