"""A linear mixed model of values that are known only through a Gaussian likelihood.

The values and coefficients are integrated out exactly, and the random effects' sds by importance sampling.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.special import softmax, stdtrit
from scipy.stats import qmc

# Priors, in units of the values' own sd: of their mean, of the spread that each coefficient adds (Zellner's
# prior), and the scale of each random effect's half-Cauchy sd.
_MEAN_SD, _COEFFICIENT_SD, _SD_SCALE = 20.0, 3.0, 0.5
_FREEDOM, _WIDENED = 4, 1.2
"""Of the proposal, a Student's t about the posterior's mode."""


class MixedModel:
    """values = mean + fixed @ coefficients + the sum over k of random[k] @ Normal(0, sd_k^2).

    Parameters
    ----------
    precision, pull : (n, n), (n,)
        The values' likelihood is ``exp(pull @ values - values @ precision @ values / 2)``.
    fixed : (n, P)
        Without an intercept. Where columns depend on each other, only estimable coefficients mean anything.
    random
        K matrices of n rows. The last is usually the identity.
    unit
        The values' rough sd.
    """

    def __init__(
        self,
        precision: np.ndarray,
        pull: np.ndarray,
        fixed: np.ndarray,
        random: Sequence[np.ndarray],
        unit: float,
    ) -> None:
        count, self._unit, self._random = len(pull), unit, random
        information, axes = np.linalg.eigh(precision)
        kept = information > 1e-7 / unit**2
        # The likelihood is that of seeing root @ values with standard normal noise.
        self._root = np.sqrt(information[kept])[:, None] * axes.T[kept]
        self._seen = axes.T[kept] @ pull / np.sqrt(information[kept])
        sizes = fixed.std(0).clip(min=1e-12)
        left, singular, right = np.linalg.svd((fixed - fixed.mean(0)) / sizes, full_matrices=False)
        used, size = singular > 1e-8 * count, _COEFFICIENT_SD * unit * np.sqrt(count)
        # The mean and the coefficients are standard normal beforehand, on these columns.
        self._columns = np.column_stack([np.full(count, _MEAN_SD * unit), size * left[:, used]])
        self._to_coefficients = size * right[used] / singular[used, None] / sizes
        self._design = self._root @ self._columns
        self._base = np.eye(len(self._seen)) + self._design @ self._design.T
        self._parts = np.stack([seen @ seen.T for seen in (self._root @ part for part in random)])
        start = np.full(len(random), np.log(_SD_SCALE * unit))
        bounds = [(np.log(1e-4 * unit), np.log(100 * unit))] * len(random)
        self._mode = minimize(self._loss, start, jac=True, bounds=bounds, options={"gtol": 1e-2}).x

    def _covariance(self, log_sds: np.ndarray) -> np.ndarray:
        return self._base + np.tensordot(np.exp(2 * log_sds), self._parts, 1)

    def _log_prior(self, log_sds: np.ndarray) -> float:
        return -np.log(np.cosh(log_sds - np.log(_SD_SCALE * self._unit))).sum()

    def _loss(self, log_sds: np.ndarray) -> tuple[float, np.ndarray]:
        factor = cho_factor(self._covariance(log_sds), check_finite=False)
        inverse = cho_solve(factor, np.eye(len(self._seen)), check_finite=False)
        weights = inverse @ self._seen
        loss = np.log(factor[0].diagonal()).sum() + weights @ self._seen / 2 - self._log_prior(log_sds)
        slope = np.exp(2 * log_sds) * np.tensordot(self._parts, inverse - np.outer(weights, weights))
        return loss, slope + np.tanh(log_sds - np.log(_SD_SCALE * self._unit))

    def values(self) -> tuple[np.ndarray, np.ndarray]:
        """The values' (n,) means, and the sds of their distances from their average, at the likeliest sds."""
        prior = self._columns @ self._columns.T
        for part, log_sd in zip(self._random, self._mode, strict=True):
            prior += np.exp(2 * log_sd) * part @ part.T
        factor = np.linalg.cholesky(self._covariance(self._mode))
        gain = solve_triangular(factor, self._root @ prior, lower=True)
        spread = prior - gain.T @ gain
        variance = spread.diagonal() - 2 * spread.mean(0) + spread.mean()
        return gain.T @ solve_triangular(factor, self._seen, lower=True), np.sqrt(variance.clip(min=0))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """(S, P) coefficients and (S, K) sds, for an even S."""
        points, weights = self._proposals(rng)
        means, roots = [], []
        for at, log_sds in enumerate(points):
            factor = cho_factor(self._covariance(log_sds), lower=True, check_finite=False)[0]
            both = np.column_stack([self._seen, self._design])
            white = solve_triangular(factor, both, lower=True, check_finite=False)
            seen, design = white[:, 0], white[:, 1:]
            weights[at] += self._log_prior(log_sds) - np.log(factor.diagonal()).sum() - seen @ seen / 2
            values, vectors = np.linalg.eigh(np.eye(design.shape[1]) - design.T @ design)
            means.append(design.T @ seen)
            roots.append(vectors * np.sqrt(values.clip(min=0)))
        chosen = rng.choice(len(points), count // 2, p=softmax(weights))
        noise = np.zeros((len(chosen), self._design.shape[1]))
        for at in np.unique(chosen):
            noise[chosen == at] = rng.standard_normal(noise[chosen == at].shape) @ roots[at].T
        chosen = np.tile(chosen, 2)
        standard = np.array(means)[chosen] + np.concatenate([noise, -noise])
        return standard[:, 1:] @ self._to_coefficients, np.exp(points[chosen])

    def _proposals(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Log sds, and minus the log of their density. Many values pin the sds down, and so need few."""
        count = 2 ** int(np.clip(np.log2(4e9 / max(1, len(self._seen)) ** 3), 4, 7))
        shares = np.linalg.inv(self._covariance(self._mode)) @ self._parts
        shares *= np.exp(2 * self._mode)[:, None, None]
        curvature = 2 * np.einsum("kij,lji->kl", shares, shares) + np.eye(len(self._mode))
        steps = stdtrit(_FREEDOM, qmc.Sobol(len(self._mode), seed=rng).random(count).clip(1e-4, 1 - 1e-4))
        points = self._mode + _WIDENED * steps @ np.linalg.cholesky(np.linalg.inv(curvature)).T
        rarity = (_FREEDOM + 1) / 2 * np.log1p(steps**2 / _FREEDOM).sum(1)
        possible = points.max(1) < np.log(1e3 * self._unit)
        return points[possible], rarity[possible]
