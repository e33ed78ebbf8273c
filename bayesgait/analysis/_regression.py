"""Linear regression of values that are known only through a Gaussian likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from scipy.stats import wishart

DRAWS = 8_000
_RESIDUALS = np.geomspace(0.01, 5, 400)
_SHARES = np.sin(np.linspace(0, np.pi / 2, 161)[1::2]) ** 2


@dataclass(frozen=True, eq=False)
class Evidence:
    """The likelihood ``exp(pull @ z - information @ z**2 / 2)`` of I values, in the coordinates ``z``.

    ``axes`` (I, I) turn the values into those; None if they are the values themselves. ``unit`` is the
    values' rough sd.
    """

    information: np.ndarray
    pull: np.ndarray
    axes: np.ndarray | None
    unit: float

    @classmethod
    def joint(cls, precision: np.ndarray, pull: np.ndarray, unit: float) -> "Evidence":
        information, axes = np.linalg.eigh(precision)
        return cls(information.clip(min=0), axes.T @ pull, axes, unit)


def regress(
    evidence: Evidence, measures: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of the (S, P) standardised coefficients of (I, P) measures, and of the (S,) share unexplained.

    The values, the intercept and the coefficients are integrated out exactly, and the two variances on a
    grid. The coefficients have Zellner's prior, scaled so that the share explained is uniform beforehand.
    """
    count, width = measures.shape
    standard = (measures - measures.mean(0)) / measures.std(0)
    root = np.linalg.cholesky(standard.T @ standard / count)
    design = np.column_stack([np.ones(count), np.linalg.solve(root, standard.T).T])
    design = design if evidence.axes is None else evidence.axes.T @ design
    information, pull = evidence.information * evidence.unit**2, evidence.pull * evidence.unit
    residual = _RESIDUALS[:, None] ** 2
    kept = 1 / (1 + residual * information)
    gram = np.array([design.T @ (design * own[:, None]) for own in kept * information])
    moments = (kept * pull) @ design
    fit = 0.5 * (np.log(kept) + residual * kept * pull**2).sum(1)
    # The intercept has a wide prior, and is eliminated.
    level = gram[:, 0, 0] + 1e-3
    fit += 0.5 * (moments[:, 0] ** 2 / level - np.log(level))
    share = gram[:, 1:, 0] / level[:, None]
    values, vectors = np.linalg.eigh(gram[:, 1:, 1:] - share[:, :, None] * gram[:, None, 0, 1:])
    along = np.einsum("gpq,gp->gq", vectors, moments[:, 1:] - share * moments[:, :1])

    prior = (residual * _SHARES / (1 - _SHARES) / width)[..., None]
    variance = prior / (1 + prior * values[:, None].clip(min=0))
    weights = fit[:, None] + 0.5 * (np.log(variance / prior) + variance * along[:, None] ** 2).sum(2)
    weights += 0.5 * np.log(_SHARES * (1 - _SHARES))
    # A log-normal prior on the total sd, about the unit.
    weights -= 0.5 * (0.5 * np.log(residual / (1 - _SHARES))) ** 2
    size, part = np.divmod(rng.choice(weights.size, DRAWS, p=softmax(weights.ravel())), len(_SHARES))
    own = variance[size, part]
    turned = own * along[size] + np.sqrt(own) * rng.standard_normal(own.shape)
    white = np.empty_like(turned)
    for at in np.unique(size):
        white[size == at] = turned[size == at] @ vectors[at].T

    # These items are a sample, so the measures' own variances and correlations are uncertain too.
    scatter = wishart(count - 1, np.eye(width) / (count - 1)).rvs(DRAWS // 8, rng).reshape(-1, width, width)
    explained = np.einsum(
        "bsp,spq,bsq->bs", white.reshape(8, -1, width), scatter, white.reshape(8, -1, width), optimize=True
    )
    spreads = np.tile(np.sqrt(((root @ scatter) * root).sum(2)), (8, 1))
    total = explained.ravel() + residual[size, 0]
    return np.linalg.solve(root.T, white.T).T * spreads / np.sqrt(total)[:, None], residual[size, 0] / total
