"""A normal model of subjects within groups, given a Gaussian likelihood for the subjects' values."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

_SPREADS = np.geomspace(0.003, 10, 60)
_LOG_RATIOS = np.linspace(-2, 2, 11)
_LOG_RATIO_SD = 1.0
_WIDE = 20.0
"""The prior sd of a group's mean, in units of the scores' own sd."""


@dataclass(frozen=True, eq=False)
class GroupDraws:
    """Posterior draws: the (S, G) groups' ``means`` and ``spreads``, and the (S, P) subjects' ``values``."""

    means: np.ndarray
    spreads: np.ndarray
    values: np.ndarray


def fit_groups(
    precision: np.ndarray,
    pull: np.ndarray,
    group: np.ndarray,
    unit: float,
    count: int,
    rng: np.random.Generator,
) -> GroupDraws:
    """value_p ~ Normal(mean_g, spread_g^2) for the (P,) ``group`` of each subject, one or two groups in all.

    The values and means are integrated out exactly, and the spreads on a grid. Their common size has
    Jeffreys's prior, which gives Student's interval when the values are exact. ``unit`` is the scores' sd.
    """
    design = np.eye(group.max() + 1)[group]
    log_ratios = _LOG_RATIOS if design.shape[1] > 1 else np.zeros(1)
    factors = np.exp(np.outer(log_ratios, [-0.5, 0.5]))[:, : design.shape[1]]
    grids = [_Grid(precision, pull, design, factor[group], unit) for factor in factors]
    weights = (
        np.stack([grid.log_posterior for grid in grids]) - 0.5 * (log_ratios[:, None] / _LOG_RATIO_SD) ** 2
    )
    chosen = rng.choice(weights.size, count, p=softmax(weights.ravel()))
    ratio, size = np.divmod(np.sort(chosen), len(_SPREADS))
    means, values = zip(*(grid.draw(size[ratio == at], rng) for at, grid in enumerate(grids)), strict=True)
    parts = np.concatenate(means), unit * _SPREADS[size, None] * factors[ratio], np.concatenate(values)
    order = rng.permutation(count)
    return GroupDraws(*(part[order] for part in parts))


class _Grid:
    """Every common size of the spreads, at one ratio between them, in the likelihood's eigenvectors."""

    def __init__(
        self, precision: np.ndarray, pull: np.ndarray, design: np.ndarray, factor: np.ndarray, unit: float
    ) -> None:
        information, axes = np.linalg.eigh(factor[:, None] * precision * factor)
        self._back = factor[:, None] * axes
        self._pull, self._design = self._back.T @ pull, axes.T @ (design / factor[:, None])
        self._variance = (unit * _SPREADS[:, None]) ** 2
        information = information.clip(min=0)
        self._kept = kept = 1 / (1 + self._variance * information)  # The share of a value left to its group.
        weights = np.einsum("pg,wp,ph->wgh", self._design, kept * information, self._design)
        self._covariance = np.linalg.inv(weights + np.eye(design.shape[1]) / (_WIDE * unit) ** 2)
        evidence = (kept * self._pull) @ self._design
        self._mean = np.einsum("wgh,wh->wg", self._covariance, evidence)
        self.log_posterior = 0.5 * (
            (np.log(kept) + self._variance * kept * self._pull**2).sum(1)
            + (self._mean * evidence).sum(1)
            + np.linalg.slogdet(self._covariance)[1]
            + np.log(np.square(1 - kept).sum(1) + 1e-300)
        )

    def draw(self, size: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Means and values, at these positions on the grid."""
        roots, kept, variance = (
            np.linalg.cholesky(self._covariance)[size],
            self._kept[size],
            self._variance[size],
        )
        means = self._mean[size] + np.einsum("sgh,sh->sg", roots, rng.standard_normal(roots.shape[:2]))
        centre = kept * (means @ self._design.T + variance * self._pull)
        return means, (centre + np.sqrt(kept * variance) * rng.standard_normal(kept.shape)) @ self._back.T
