"""Whether a table's labels agree at all, and who uses the scale which way round."""

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from scipy.stats import chi2

from bayesgait.scores.model._data import Table
from bayesgait.scores.model._observation import Terms

_FEWEST_LABELS = 10
_LEVEL = 0.01
_RELIABLE, _POWER = 0.5, 5.0
"""Labels that correlated so well would show this many sds of agreement, or the test says nothing."""


def slope_of(transition: torch.Tensor) -> torch.Tensor:
    """(...) of the answer on the grade perceived: 1 for the identity, 0 for guesses, -1 if reversed."""
    steps = torch.linspace(-1, 1, transition.shape[-1], device=transition.device, dtype=transition.dtype)
    return transition.flatten(-2) @ steps.outer(steps).flatten() / steps.square().sum()


def directions(terms: Terms, data: Table) -> np.ndarray:
    """(H,) 1 or -1 for those whose labels clearly go with the scores or against them, and 0 for the rest."""
    if "transition" not in terms:
        return np.ones(data.habits)
    slope = slope_of(terms["transition"].mean(0))
    strength = slope.abs() * terms["acuity"].median(0)[0]
    clear = (slope.abs() > 0.3) & (strength > 0.3) & (data.workload >= _FEWEST_LABELS)
    return (slope.sign() * clear).numpy()


def holds_no_signal(data: Table, way: np.ndarray) -> bool:
    """Whether labels of the same item agree no better than chance, in a table that could show it.

    It is the score test for a variance of zero: the sum of products of labels that share an item, each taken
    about the middle, and turned round if their ``way`` is negative. No fitted score enters it.
    """
    assert data.answer is not None
    group = (data.habit * data.attributes + data.attribute).numpy()
    answer, sizes = data.answer.numpy(), np.bincount(group)[group]
    values = answer - (data.grades - 1) / 2
    if data.second is None:
        attribute = data.attribute.numpy()
        values = answer - (np.bincount(attribute, answer) / np.bincount(attribute).clip(min=1))[attribute]
        # Severity is no signal, but the mean of an annotator's few ratings is mostly the items'.
        values = values - (sizes >= _FEWEST_LABELS) * np.bincount(group, values)[group] / sizes
    values = values * np.where(way < 0, -1, 1)[data.habit.numpy()]
    rows, shape = np.arange(len(data)), (len(data), data.items * data.attributes)
    design = csr_array(shape)
    for sign, side in zip((1.0, -1.0), data.sides, strict=False):
        design = design + csr_array((np.full(len(data), sign), (rows, side.numpy())), shape)
    own = abs(design).sum(1) * values**2
    agreement = np.square(design.T @ values).sum() - own.sum()
    pairs = (design.T @ diags_array(values**2) @ design).power(2).sum() - np.square(own).sum()
    if pairs <= 0:
        return False
    sd = np.sqrt(2 * pairs)
    expected = _RELIABLE * pairs / own.mean()
    freedom = 2 * (own.sum() / sd) ** 2
    return bool(expected > _POWER * sd and chi2.sf(freedom * (1 + agreement / own.sum()), freedom) > _LEVEL)
