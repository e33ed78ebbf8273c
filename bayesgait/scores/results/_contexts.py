"""Unused columns of a label table, such as a prompt or a camera, that change how each item is seen."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import chi2

from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels
from bayesgait.scores.model._likelihood import fisher_information, slopes, without
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.study._variables import column_named

_DRAWS, _SWEEPS = 8, 10
_MUCH, _LEVEL = 0.1, 1e-4
_RESTATES = 0.3


def context_cautions(posterior: ScoreDraws) -> list[str]:
    """The labels of one item in one context are not separate evidence about the item."""
    labels, study, found = posterior.labels, posterior.study, list[str]()
    if labels.columns is None or posterior.draw_count == 1:
        return found
    used = {column_named(labels.columns, name) for name in study.layout.variables}
    levels = {name: _levels(cells) for name, cells in labels.columns.items() if name not in used}
    levels = {name: level for name, level in levels.items() if _may_be_context(labels, level)}
    residuals = _residuals(posterior) if levels else np.zeros((2, 0))
    for name, level in levels.items():
        if (share := _explained(posterior, level, *residuals)) > _MUCH:
            term = f"(1|item:{name if str(name).isidentifier() else f'`{name}`'})"
            found.append(
                f"An item is judged differently from one {name!r} to another, which explains about "
                f"{share:.0%} of the disagreement. The fit ignores that column, so its intervals are too "
                f"narrow. Fit again with --formula '{' + '.join(filter(None, [study.formula, term]))}'."
            )
    return found


def _levels(cells: pd.Series) -> Index:
    """Blanks are -1."""
    return pd.factorize(cells.mask(cells.astype(str).str.strip() == ""))[0]


def _joint(*keys: Index) -> Index:
    """Numbers the combinations that occur."""
    found = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        found = pd.factorize(found * (key.max() + 1) + key)[0]
    return found


def _products(values: np.ndarray, same: Index, different: list[Index]) -> float:
    """The sum of products over the pairs of rows that agree in one key, and differ in each of the others."""
    return sum(
        (-1) ** count * float(np.square(np.bincount(_joint(same, *keys), values)).sum())
        for count in range(len(different) + 1)
        for keys in combinations(different, count)
    )


def _question(labels: Labels) -> Index:
    sides = np.sort([labels.item, labels.item if labels.second is None else labels.second], 0)
    return _joint(*sides, labels.attribute)


def _may_be_context(labels: Labels, level: Index) -> bool:
    """Not if it is constant or has blanks, or if it restates the question or the answer."""
    question, ones = _question(labels), np.ones(len(labels))
    if level.min() < 0 or level.max() == 0:
        return False
    # Among pairs of different questions: the shares with one level, with one answer, and with both.
    keys = 0 * level, level, labels.answer, _joint(level, labels.answer)
    every, *alike = (_products(ones, key, [question]) for key in keys)
    levels, answers, both = np.array(alike) / max(every, 1)
    if both - levels * answers >= _RESTATES * (min(levels, answers) - levels * answers):
        return False
    if labels.second is None:
        return True
    # Where a column names the winner, no item both wins and loses at one of its levels.
    sign = np.sign(np.array(labels.scale))[labels.answer]
    cell, sign = _joint(np.append(labels.item, labels.second), np.tile(level, 2)), np.append(sign, -sign)
    return bool(np.bincount(cell, sign > 0) @ np.bincount(cell, sign < 0))


def _residuals(posterior: ScoreDraws) -> np.ndarray:
    """(2, N) each label's slope and information along its signal. Tastes could absorb a context's effect."""
    data, found = without(posterior.data, "taste"), []
    for draw in posterior.thinned(_DRAWS):
        terms = {name: value[draw : draw + 1] for name, value in posterior.terms.items() if name != "taste"}
        found.append([measure(terms, data)[0].numpy() for measure in (slopes, fisher_information)])
    return np.mean(found, 0, dtype=float)


def _explained(posterior: ScoreDraws, level: Index, slope: np.ndarray, information: np.ndarray) -> float:
    """The correlation between residuals of one item at one level; 0 if chance could give as much.

    It is the score test for a variance of zero, on labels by different annotators, and in comparisons against
    different items. What a level adds to all items is taken out first, and so is each item's own mean.
    """
    labels, sides = posterior.labels, posterior.data.sides
    row, node = np.tile(np.arange(len(labels)), len(sides)), np.concatenate([side.numpy() for side in sides])
    residual, weight = slope[row] * np.repeat([1, -1][: len(sides)], len(labels)), information[row]
    side = np.arange(len(row)) // len(labels)
    for group in [_joint(level[row], labels.attribute[row], side), node] * _SWEEPS:
        residual = (
            residual - weight * (np.bincount(group, residual) / (np.bincount(group, weight) + 1e-9))[group]
        )
    cell = _joint(node, level[row])
    different = [labels.annotator[row], _question(labels)[row]][: len(sides)]
    own = np.square(residual).sum()
    found, variance, pairs = (_products(part, cell, different) for part in (residual, residual**2, weight))
    if variance <= 1e-9 * own**2 / len(row):
        return 0.0
    freedom = own**2 / variance
    if chi2.sf(freedom * (1 + found / own), freedom) > _LEVEL:
        return 0.0
    return min(1.0, found / pairs * len(sides) * np.square(information).sum() / np.square(slope).sum())
