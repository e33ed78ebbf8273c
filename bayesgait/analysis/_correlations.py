"""How far two views of the same questions agree, beyond each annotator's noise and halo.

A view is an attribute, or a group of annotators. Only products of two different annotators' answers count:
their errors are independent, whereas one annotator who rates an item high on one attribute may rate it high
on the next. Each covariance of grades becomes the correlation of the normal variables that they were cut
from (a polychoric correlation), and Spearman's correction then takes out the noise.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import ndtri

from bayesgait.checks._questions import Questions
from bayesgait.core._ids import Index

RESAMPLES = 400
_TERMS = 40
_OWN_MEAN, _OWN_CUTS = 10, 20
"""The fewest labels that give an annotator a mean, and cuts between the grades, of their own."""
_MOST_CUTS = 150


def view_correlations(
    questions: Questions, view: Index, views: int, rng: np.random.Generator
) -> Iterator[tuple[int, int, dict[str, np.ndarray]]]:
    """For every two of the (N,) views, (1 + RESAMPLES,) values: the table's own, then a bootstrap of items.

    They are the ``raw`` correlation of mean answers, the ``correlation`` corrected, and the ``halo``: the
    correlation of one annotator's errors. Rows with a negative view are left out.
    """
    labels, rows = questions.labels, questions.votes[0]
    rows = rows[view[rows] >= 0]
    view, who = view[rows], labels.annotator[rows]
    first, second = labels.item[rows], (labels.item if labels.second is None else labels.second)[rows]
    pairs = np.minimum(first, second) * len(labels.items) + np.maximum(first, second)
    asked, question = np.unique(pairs, return_inverse=True)
    own = np.vstack([np.ones(len(labels.items)), rng.exponential(size=(RESAMPLES, len(labels.items)))])
    own = own[:, questions.subject]
    weights = own.astype(np.float32)[:, asked // len(labels.items)]
    if labels.second is not None:
        weights *= own[:, asked % len(labels.items)]

    grade, habit = questions.grades[labels.answer[rows]], who * views + view
    usual = (np.bincount(view, grade) / np.bincount(view).clip(min=1))[view]
    sizes = np.bincount(habit)[habit]
    centred = grade - np.where(sizes >= _OWN_MEAN, np.bincount(habit, grade)[habit] / sizes, usual)
    centred = np.where(questions.swapped[rows], -centred, centred)
    answer, found = questions.aligned(labels.answer)[rows], []
    for at in range(views):
        mine, shape = view == at, (len(asked), len(labels.annotators))
        cells = question[mine], who[mine]
        values, counts = (csr_array((part, cells), shape) for part in (centred[mine], np.ones(mine.sum())))
        kind = _kinds(counts.sum(0), questions.size)
        shape = len(asked), (kind.max() + 1) * questions.size
        column = kind[who[mine]] * questions.size + answer[mine]
        votes = csr_array((np.ones(mine.sum()), (question[mine], column)), shape)
        series = _hermite((weights @ votes).reshape(len(weights), -1, questions.size), questions.grades)
        kinds = csr_array((np.ones(len(kind)), (np.arange(len(kind)), kind)))
        found.append(_View(values, counts, weights, series, kinds))
    for one, other in combinations(range(views), 2):
        yield one, other, found[one].against(found[other])


def _kinds(workload: np.ndarray, grades: int) -> Index:
    """(A,) the busiest annotators have cuts of their own, and the rest share those of kind 0."""
    busiest = np.argsort(-workload, kind="stable")[: _MOST_CUTS // grades]
    own = np.isin(np.arange(len(workload)), busiest) & (workload >= _OWN_CUTS)
    return own * own.cumsum()


class _View:
    """(Q, A) centred answers and their counts, under (B, Q) weights.

    ``series`` (terms, B, G) is for each of the G kinds of annotator, which ``kinds`` (A, G) assigns.
    """

    def __init__(
        self, values: csr_array, counts: csr_array, weights: np.ndarray, series: np.ndarray, kinds: csr_array
    ) -> None:
        self.values, self.counts, self.weights = values, counts, weights
        self.series, self.kinds = series, kinds
        self.total, self.count = values.sum(1), counts.sum(1)
        self.mean = self._average(self.total, self.count)
        apart, together = self._covariances(self)
        self.noise, self.reliability = together - apart, self._latent(apart, self)

    def _average(self, totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
        total, count = (self.weights @ np.column_stack([totals, counts]).astype(np.float32)).T.astype(float)
        return total / np.where(count > 0, count, np.nan)

    def _covariances(self, other: "_View") -> tuple[np.ndarray, np.ndarray]:
        """Between different annotators' answers, and between one annotator's."""
        same, both = (self.values * other.values).sum(1), (self.counts * other.counts).sum(1)
        apart = self._average(self.total * other.total - same, self.count * other.count - both)
        return apart - self.mean * other.mean, self._average(same, both) - self.mean * other.mean

    def _latent(self, covariance: np.ndarray, other: "_View") -> np.ndarray:
        pairs = (self.counts @ self.kinds).T @ (other.counts @ other.kinds)
        itself = self.kinds.T @ diags_array((self.counts * other.counts).sum(0)) @ other.kinds
        pairs = (pairs - itself).toarray()
        return _solve_mehler(covariance, (self.series @ pairs * other.series).sum(-1) / max(1, pairs.sum()))

    def against(self, other: "_View") -> dict[str, np.ndarray]:
        apart, together = self._covariances(other)
        shared = (self.count * other.count > 0) * 1.0
        x, y = (view.total / view.count.clip(min=1) * shared for view in (self, other))

        def covariance(one: np.ndarray, two: np.ndarray) -> np.ndarray:
            return self._average(one * two, shared) - self._average(one, shared) * self._average(two, shared)

        latent = self._latent(apart, other)
        return {
            "correlation": _ratio(latent, self.reliability, other.reliability),
            "raw": _ratio(covariance(x, y), covariance(x, x), covariance(y, y)),
            "halo": _ratio(together - apart, self.noise, other.noise),
        }


def _ratio(covariance: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    product = np.where(np.minimum(one, other) > 1e-6, one * other, np.nan)
    return (covariance / np.sqrt(product)).clip(-1, 1)


def _hermite(counts: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """(terms, ...) the grade's series in Hermite polynomials of a normal variable, from (..., K) counts."""
    below = counts.astype(float).cumsum(-1)
    cuts = ndtri((below[..., :-1] / below[..., -1:].clip(min=1e-12)).clip(1e-12, 1 - 1e-12))
    before, term, series = 0 * cuts, np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi), []
    for order in range(1, _TERMS + 1):
        series.append(term @ np.diff(grades) / np.sqrt(order))
        before, term = term, (cuts * term - np.sqrt(order - 1) * before) / np.sqrt(order)
    return np.array(series)


def _solve_mehler(covariance: np.ndarray, products: np.ndarray) -> np.ndarray:
    """(B,) solves Mehler's formula, covariance = sum of products[n - 1] * correlation^n, by bisection."""
    found = 0 * covariance
    for step in 0.5 ** np.arange(1, 16):
        powers = np.broadcast_to(found, products.shape).cumprod(0)
        found = found + step * np.sign(covariance - (powers * products).sum(0))
    return found


def bootstrap_interval(values: np.ndarray, ends: tuple[float, float]) -> tuple[float, float, float]:
    """The table's value and its interval, which is everything if many resamples hold no agreement at all."""
    if np.isnan(values[0]):
        return np.nan, np.nan, np.nan
    lower = np.quantile(np.nan_to_num(values[1:], nan=-1), ends[0])
    upper = np.quantile(np.nan_to_num(values[1:], nan=1), ends[1])
    return float(values[0]), float(lower), float(upper)
