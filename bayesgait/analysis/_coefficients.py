"""The textbook coefficients of agreement. Units and raters are numbered without gaps."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsqr
from scipy.special import fdtri

from bayesgait.core._ids import Index

_FEWEST_LABELS = 10


class Anova(NamedTuple):
    """Mean squares, their degrees of freedom, and the multiples of each variance that they hold."""

    items: float
    error: float
    free_items: int
    free_error: int
    per_item: float
    raters: float
    free_raters: int = 1
    per_rater: float = np.inf  # Without a finite value, the raters' severity counts for nothing.

    def icc(self) -> float:
        signal = (self.items - self.error) / self.per_item
        total = signal + (self.raters - self.error) / self.per_rater + self.error
        return max(-1.0, signal / total) if total > 1e-9 else np.nan

    def interval(self, ends: tuple[float, float]) -> list[float]:
        """Shrout and Fleiss's, with Satterthwaite's degrees of freedom for the denominator."""
        value = max(0.0, self.icc())
        weight = self.per_item * value / self.per_rater
        terms = np.array([weight * self.raters, (1 + (self.per_item - 1) * value - weight) * self.error])
        free = terms.sum() ** 2 / (terms**2 / [self.free_raters, self.free_error]).sum()
        return [self._replace(items=self.items / fdtri(self.free_items, free, at)).icc() for at in ends[::-1]]


def _squares_within(group: Index, values: np.ndarray) -> float:
    return float(np.square(values - (np.bincount(group, values) / np.bincount(group))[group]).sum())


def anovas(item: Index, rater: Index, rating: np.ndarray) -> dict[str, Anova]:
    """For each form of ICC that the design allows, from at most one row for each item and rater.

    In an incomplete table each factor is adjusted for the other (Henderson's third method).
    """
    count, items, raters = len(rating), item.max() + 1, rater.max() + 1
    if not 1 < items < count:
        return {}
    inside, size = _squares_within(item, rating), (count - np.square(np.bincount(item)).sum() / count)
    between, error = (count * rating.var() - inside) / (items - 1), max(inside / (count - items), 1e-12)
    found = {"ICC(1,1)": Anova(between, error, items - 1, count - items, size / (items - 1), error)}
    link = csr_array((np.ones(count), (item, items + rater)), shape=(items + raters,) * 2)
    parts = connected_components(link, directed=False)[0]
    free_items, free_raters, free_error = items - parts, raters - parts, count - items - raters + parts
    if min(free_items, free_raters, free_error) < 1:
        return found
    columns = np.concatenate([item, items + rater])
    design = csr_array((np.bincount(columns)[columns] ** -0.5, (np.tile(np.arange(count), 2), columns)))
    residual = lsqr(design, rating - rating.mean(), atol=1e-9, btol=1e-9, iter_lim=2000)[3] ** 2
    between = max(0.0, _squares_within(rater, rating) - residual) / free_items
    error, severity = max(residual / free_error, 1e-12), max(0.0, inside - residual) / free_raters
    both = Anova(between, error, free_items, free_error, (count - raters) / free_items, severity, free_raters)
    return found | {"ICC(2,1)": both._replace(per_rater=(count - items) / free_raters), "ICC(3,1)": both}


def kappas(unit: Index, rater: Index, answer: Index, grades: np.ndarray) -> dict[str, float]:
    """Of units with two raters or more. Cohen's kappas are over all pairs of raters (Conger's).

    Their chance is each rater's own use of the grades; or everyone's, for one who saw a few of many units.
    """
    size, seen = len(grades), csr_array((np.ones(len(unit)), (unit, rater)))
    given, used = (
        np.bincount(by * size + answer, minlength=(by.max() + 1) * size).reshape(-1, size) * 1.0
        for by in (unit, rater)
    )
    voters, workload = given.sum(1), used.sum(1)
    used[workload < min(_FEWEST_LABELS, len(given))] = used.sum(0)
    used /= used.sum(1, keepdims=True)
    chance, distance = seen @ used, np.abs(grades - grades[:, None])

    def beyond(observed: float, expected: float) -> float:
        return 1 - observed / expected if expected > 1e-9 else np.nan

    def cohen(weights: np.ndarray) -> float:
        expected = (chance @ weights * chance).sum() - workload @ (used @ weights * used).sum(1)
        return beyond((given @ weights * given).sum(), expected)

    same = np.mean((given * (given - 1)).sum(1) / (voters * (voters - 1)))
    return {
        "kappa_quadratic": cohen(distance**2),
        "kappa_linear": cohen(distance),
        "kappa_cohen": cohen(1 - np.eye(size)),
        "kappa_fleiss": beyond(1 - same, 1 - np.square((given / voters[:, None]).mean(0)).sum()),
        "percent_agreement": same,
    }
