"""Camps among annotators of scores: one or two factors that their views of the items share.

A view is taken to be ``loading[annotator] * effect[item]`` plus noise. A factor counts only if, learned from
some cells, it predicts the others better than it does in simulated tables without camps.
"""

from dataclasses import dataclass

import numpy as np

from bayesgait.checks._alarms import FEWEST, Family, Outcome, Skipped
from bayesgait.checks._questions import Questions
from bayesgait.checks._views import Views, summing

TOO_SPARSE = "too sparse"
REFERENCE = 0.5
"""The effects' prior sd, over the scores'. Two equal camps then differ by one sd of the scores."""
_FOLDS, _SWEEPS = 5, 12
_REPLICATES, _PLANTED = 80, 20
_FEWEST_ANNOTATORS, _FEWEST_ITEMS = 4, 5
_POWER = 0.8
_CLEAR = 3.0
_NEGLIGIBLE = 0.05


@dataclass(frozen=True, eq=False)
class Factor:
    """Of n tables: (B, n) loadings with a mean square of 1, their standard errors, and (U, n) effects."""

    loadings: np.ndarray
    errors: np.ndarray
    effects: np.ndarray

    def fitted(self, views: Views) -> np.ndarray:
        return self.loadings[views.row] * self.effects[views.column]


def fit_factor(views: Views, values: np.ndarray, weight: np.ndarray, rng: np.random.Generator) -> Factor:
    """Alternating ridge regressions, on each column of the (C, n) values."""
    weighted, row, column = weight * values, views.row, views.column
    loadings = rng.standard_normal((len(views.annotators), values.shape[1]), np.float32)
    for _ in range(_SWEEPS):
        each = loadings[row]
        effects = (views.by_column @ (weighted * each)) / (
            views.by_column @ (weight * each * each) + REFERENCE**-2
        )
        each = effects[column]
        precision = views.by_row @ (weight * each * each) + 1
        loadings = (views.by_row @ (weighted * each)) / precision
        loadings /= np.sqrt(np.square(loadings).mean(0)) + 1e-20
    return Factor(loadings, precision**-0.5, effects)


def leading_factors(views: Views, count: int, rng: np.random.Generator) -> list[Factor]:
    """Of the real views, each from what those before it leave."""
    factors, values = [], views.observed
    for _ in range(count):
        tries = np.repeat(values, _FOLDS, 1)
        found = fit_factor(views, tries, views.weight, rng)
        best = [(views.weight * np.square(tries - found.fitted(views))).sum(0).argmin()]
        factors.append(Factor(found.loadings[:, best], found.errors[:, best], found.effects[:, best]))
        values = values - factors[-1].fitted(views)
    return factors


def _held_out(views: Views, values: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(n,) how well a factor predicts held-out cells: a z-score, and the correlation that one unit of it is.

    An annotator's cells of one item are held out together, and are one term of the standard error. The two
    annotators who are predicted best are left out, so that a pair who copy cannot pass for a camp.
    """
    blocks = views.block.max() + 1
    owner = np.zeros(blocks, dtype=np.intp)
    owner[views.block] = views.row
    fold = np.argsort(np.lexsort((rng.random(blocks), owner)))[views.block] % _FOLDS
    predicted = np.zeros_like(values)
    for held in (fold == at for at in range(_FOLDS)):
        predicted[held] = fit_factor(views, values, views.weight * ~held[:, None], rng).fitted(views)[held]
    products = views.weight * values * predicted
    rank = (views.by_row @ products).argsort(0).argsort(0)
    kept = (rank < len(rank) - 2)[views.row]
    products = summing(views.block, blocks) @ (products * kept)
    error = np.sqrt(np.square(products).sum(0)) + 1e-20
    sizes = (np.sqrt((views.weight * kept * np.square(part)).sum(0)) for part in (values, predicted))
    return products.sum(0) / error, error / (next(sizes) * next(sizes) + 1e-20)


def check_camps(
    questions: Questions, views: Views, rng: np.random.Generator
) -> tuple[list[Outcome], list[Factor]]:
    """A check for each factor tried. A design that would miss camps of the reference size says so."""
    cells = np.array([len(views.row)])
    if len(questions.labels) < FEWEST:
        return [Skipped("factions", cells)], []
    if questions.annotators < _FEWEST_ANNOTATORS:
        return [Skipped("factions", cells, f"under {_FEWEST_ANNOTATORS} annotators")], []
    if len(views.annotators) < _FEWEST_ANNOTATORS or len(views.nodes) < _FEWEST_ITEMS:
        return [Skipped("factions", cells, TOO_SPARSE)], []
    factors = leading_factors(views, 2, rng)
    sides = rng.permuted(np.resize([1.0, -1.0], (_PLANTED, len(views.annotators))), axis=1).T
    camps = sides[views.row] * REFERENCE * rng.standard_normal((len(views.nodes), _PLANTED))[views.column]
    tables = [views.simulate(_REPLICATES, rng), views.observed, views.simulate(_PLANTED, rng, camps)]
    z, unit = _held_out(views, np.hstack(tables), rng)
    null, real, planted = z[:_REPLICATES], z[_REPLICATES], z[_REPLICATES + 1 :]
    bar = null.mean() + _CLEAR * null.std()
    outcomes: list[Outcome] = [_family(cells, "first", null, real, unit[_REPLICATES])]
    if real > bar:
        values = np.hstack([views.simulate(_REPLICATES, rng, factors[0].fitted(views)), views.observed])
        z, unit = _held_out(views, values - fit_factor(views, values, views.weight, rng).fitted(views), rng)
        outcomes.append(_family(cells, "second", z[:-1], z[-1], unit[-1]))
    elif np.mean(planted > bar) < _POWER:
        outcomes.append(Skipped("factions", cells, TOO_SPARSE))
    return outcomes, factors


def _family(cells: np.ndarray, which: str, null: np.ndarray, real: float, unit: float) -> Family:
    """The z-scores, as correlations with the real table's standard error."""
    step = 0.1 * max(float(null.std()), 0.1) * max(unit, 1e-6)  # A little skew.
    return Family(
        "factions",
        cells,
        np.array([real * unit]),
        null[:, None] * unit,
        step,
        {"detail": f"{which} factor"},
        _NEGLIGIBLE,
        one_sided=True,
        weight=3.0,
    )
