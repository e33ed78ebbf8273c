"""``agreement.csv``: agreement between annotators and within them, with intervals and no model."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsqr
from scipy.special import fdtri, ndtri, stdtrit

from bayesgait.checks._alpha import krippendorff_alpha
from bayesgait.checks._questions import Questions, place_within
from bayesgait.checks._table_checks import shared_rows
from bayesgait.core._ids import Index
from bayesgait.runs._record import INTERVAL, interval

Estimate = tuple[float, float, float]
"""A value, and the ends of its interval."""
Ends = tuple[float, float]
"""The quantiles that bound an interval."""
_UNKNOWN: Estimate = (np.nan, np.nan, np.nan)
_GROUPS = 30
_FEWEST_LABELS = 10
MDC = float(ndtri(0.975) * np.sqrt(2))
_TOO_FEW = "too few ratings, or too little variation, to tell items from annotators"
COLUMNS = ("attribute", "statistic", "value", "lower", "upper", "questions", "annotators", "k", "note")


def agreement_table(questions: Questions, seed: int, level: float = 0.9) -> pd.DataFrame:
    rng, ends, labels = np.random.default_rng(seed), interval(level), questions.labels
    shared, rows = shared_rows(questions), []
    for at, attribute in enumerate(labels.attributes):
        own = labels.attribute == at
        found = [*_between(questions, shared[own[shared]], at, ends, rng)]
        if questions.ordered and len(again := repeated(questions, np.flatnonzero(own))):
            found += within(questions, again, ends, rng)
        rows += [(attribute, *row) for row in found]
    return pd.DataFrame(rows, columns=COLUMNS)


def _between(
    questions: Questions, rows: Index, attribute: int, ends: Ends, rng: np.random.Generator
) -> Iterator[tuple]:
    """``rows`` are the answers to the questions that several annotators had."""
    labels, sizes = questions.labels, _sizes(questions, rows)

    def alpha(kept: Index) -> float:
        return float(krippendorff_alpha(labels.select(kept))[attribute])

    found = _of_agreement(alpha, rows, questions.question, ends, rng)
    why = "every answer is the same" if len(rows) else "no question has two annotators"
    note = "ordinal" if questions.ordered else "nominal"
    yield "krippendorff_alpha", *found, *sizes, np.nan, why if np.isnan(found[0]) else note
    if labels.kind == "ratings":
        votes = questions.votes[0][labels.attribute[questions.votes[0]] == attribute]
        item, rater = _numbered(labels.item[votes]), _numbered(labels.annotator[votes])
        single, mean, raters = intraclass(item, rater, questions.grades[labels.answer[votes]], ends)
        counts = _sizes(questions, votes)
        note = "complete design" if len(votes) == counts[0] * counts[1] else "incomplete design"
        yield "ICC(2,1)", *single, *counts, 1.0, _TOO_FEW if np.isnan(single[0]) else note
        yield "ICC(2,k)", *mean, *counts, raters, _TOO_FEW if np.isnan(single[0]) else note
    if questions.ordered and not np.isnan(found[0]):
        first = np.intersect1d(rows, questions.votes[0])
        yield from _kappas_and_errors(questions, first, questions.question, labels.annotator, "", ends, rng)


def repeated(questions: Questions, rows: Index) -> Index:
    """Those rows whose annotator answered their question more than once."""
    vote = questions.votes[1]
    return rows[np.bincount(vote)[vote[rows]] > 1]


def within(questions: Questions, rows: Index, ends: Ends, rng: np.random.Generator) -> Iterator[tuple]:
    """Annotators' agreement with themselves, from :func:`repeated` rows. Showings stand for raters."""
    labels, vote = questions.labels, questions.votes[1]
    order = rows[np.lexsort((rows if labels.time is None else labels.time[rows], vote[rows]))]
    showing = np.zeros(len(labels), dtype=np.int64)
    showing[order] = place_within(vote[order])
    # Each annotator's showings are raters of their own, so that nobody's lean passes for agreement.
    rater = labels.annotator * (showing.max() + 1) + showing
    if labels.kind == "ratings":

        def pooled(kept: Index) -> float:
            rating = questions.grades[labels.answer[kept]]
            return intraclass(_numbered(vote[kept]), _numbered(rater[kept]), rating, ends)[0][0]

        if len(np.unique(labels.annotator[rows])) > 1:  # The formula would count each item many times over.
            found = _of_agreement(pooled, rows, questions.question, ends, rng)
        else:
            rating = questions.grades[labels.answer[rows]]
            found = intraclass(_numbered(vote[rows]), _numbered(rater[rows]), rating, ends)[0]
        note = _TOO_FEW if np.isnan(found[0]) else "from repeats"
        yield "ICC_within", *found, *_sizes(questions, rows), 1.0, note
    yield from _kappas_and_errors(questions, rows, vote, rater, "_within", ends, rng)


def _kappas_and_errors(
    questions: Questions,
    rows: Index,
    unit: Index,
    rater: Index,
    suffix: str,
    ends: Ends,
    rng: np.random.Generator,
) -> Iterator[tuple]:
    answer, sizes = questions.aligned(questions.labels.answer), _sizes(questions, rows)
    distance = np.abs(questions.grades - questions.grades[:, None])
    for name, weights in (("linear", distance), ("quadratic", distance**2)):

        def kappa(kept: Index, weights: np.ndarray = weights) -> float:
            return weighted_kappa(_numbered(unit[kept]), _numbered(rater[kept]), answer[kept], weights)

        found = _of_agreement(kappa, rows, questions.question, ends, rng)
        yield f"kappa_{name}{suffix}", *found, *sizes, np.nan, f"{name} weights"
    if questions.labels.kind == "ratings":

        def variance(kept: Index) -> float:
            group = _numbered(unit[kept])
            return _squares_within(group, questions.grades[answer[kept]]) / (len(kept) - group.max() - 1)

        error = np.sqrt(_jackknifed(variance, rows, questions.question, ends, rng))
        yield f"SEM{suffix}", *error, *sizes, 1.0, "standard error of measurement, in grades"
        yield f"MDC95{suffix}", *(MDC * error), *sizes, 1.0, "minimal detectable change, in grades"


def _numbered(index: Index) -> Index:
    return (np.bincount(index) > 0).cumsum()[index] - 1


def _sizes(questions: Questions, rows: Index) -> tuple[int, int]:
    return len(np.unique(questions.question[rows])), len(np.unique(questions.labels.annotator[rows]))


def _squares_within(group: Index, values: np.ndarray) -> float:
    return float(np.square(values - (np.bincount(group, values) / np.bincount(group))[group]).sum())


def _jackknifed(
    statistic: Callable[[Index], float], rows: Index, question: Index, ends: Ends, rng: np.random.Generator
) -> Estimate:
    """A positive statistic of rows. The interval is for its logarithm, leaving out groups of questions."""
    value = statistic(rows) if len(rows) else np.nan
    found, question = np.unique(question[rows], return_inverse=True)
    groups = min(_GROUPS, len(found))
    if groups < 3 or not value > 1e-9:
        return value, np.nan, np.nan
    group = rng.permutation(len(found))[question] % groups
    # One label's worth of disagreement keeps the logarithm finite where the rest agree perfectly.
    offset = 1 / len(rows)
    parts = np.log(offset + np.nan_to_num([statistic(rows[group != out]) for out in range(groups)]))
    margin = stdtrit(groups - 1, ends[1]) * np.sqrt((groups - 1) * parts.var())
    lower, upper = (offset + value) * np.exp([-margin, margin]) - offset
    return value, max(0.0, float(lower)), float(upper)


def _of_agreement(
    statistic: Callable[[Index], float], rows: Index, question: Index, ends: Ends, rng: np.random.Generator
) -> Estimate:
    """As :func:`_jackknifed`, for a statistic that is 1 when all agree."""
    value, least, most = _jackknifed(lambda kept: 1 - statistic(kept), rows, question, ends, rng)
    return 1 - value, float(np.maximum(-1.0, 1 - most)), 1 - least


def weighted_kappa(unit: Index, rater: Index, answer: Index, weights: np.ndarray) -> float:
    """Cohen's kappa with (K, K) weights of disagreement, over all pairs of raters of a unit (Conger's).

    Chance is each rater's own use of the grades; or everyone's, for one who saw a few of many units.
    """
    size, seen = len(weights), csr_array((np.ones(len(unit)), (unit, rater)))
    given, used = (
        np.bincount(by * size + answer, minlength=(by.max() + 1) * size).reshape(-1, size) * 1.0
        for by in (unit, rater)
    )
    workload = used.sum(1)
    used[workload < min(_FEWEST_LABELS, len(given))] = used.sum(0)
    used /= used.sum(1, keepdims=True)
    chance = seen @ used
    expected = (chance @ weights * chance).sum() - workload @ (used @ weights * used).sum(1)
    return 1 - (given @ weights * given).sum() / expected if expected > 1e-9 else np.nan


def intraclass(
    item: Index, rater: Index, rating: np.ndarray, ends: Ends = INTERVAL
) -> tuple[Estimate, Estimate, float]:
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

    error = max(residual / free_error, 1e-12)
    by_item = max(0.0, _squares_within(rater, rating) - residual) / free_items
    by_rater = max(0.0, _squares_within(item, rating) - residual) / free_raters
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
    lower, upper = (correlation(by_item / fdtri(free_items, free, level)) for level in ends[::-1])

    def of_mean(single: float) -> float:
        return max(-1.0, k * single / max(1e-12, 1 + (k - 1) * single)) if np.isfinite(single) else np.nan

    return (value, lower, upper), (of_mean(value), of_mean(lower), of_mean(upper)), k
