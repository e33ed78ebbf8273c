"""How much an annotator's answer tells about a signal: a difference of scores or, for ratings, a score."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from bayesgait.active._beliefs import Floats, entropy
from bayesgait.core._ids import Index
from bayesgait.scores.model._observation import Observation, Terms
from bayesgait.scores.results._verdicts import response_curves

_SIGNALS, _MEANS, _SDS, _NODES = 97, 33, 7, 15


@dataclass(frozen=True, eq=False)
class Precisions:
    """A table over Gaussian beliefs about the signal, so that no question needs a quadrature of its own.

    An entry is the precision w of the Gaussian measurement that would tell as much as the answer does: the
    information is log(1 + w variance) / 2. Unlike the information, w varies slowly with the variance.

    Attributes
    ----------
    values : (cells, S, A)
        Under each draw of the annotators' habits.
    """

    means: Floats
    log_sds: Floats
    values: Floats

    @classmethod
    def tabulate(
        cls, habits: Terms, attribute: int, mean: Floats, variance: Floats, observation: Observation
    ) -> Self:
        """Cover the (N,) beliefs ``mean`` and ``variance``."""
        means = np.linspace(mean.min(), mean.max() + 1e-6, _MEANS)
        log_sds = np.linspace(np.log(variance.min()), np.log(variance.max()) + 1e-6, _SDS) / 2
        centre, sd = (part.ravel() for part in np.meshgrid(means, np.exp(log_sds), indexing="ij"))
        nodes, mass = np.polynomial.hermite_e.hermegauss(_NODES)
        signals = np.linspace(means[0] - 3.5 * sd.max(), means[-1] + 3.5 * sd.max(), _SIGNALS)
        # Quadrature and linear interpolation are both linear in the curve, so they make one matrix.
        at = (centre[:, None] + sd[:, None] * nodes).clip(signals[0], signals[-1])
        hats = (1 - np.abs(at[..., None] - signals) / (signals[1] - signals[0])).clip(min=0)
        weights = (mass / mass.sum()) @ hats
        grid = torch.tensor(signals, dtype=torch.float32, device="cpu")
        curves = response_curves(habits, grid, attribute, observation).double().clamp_min(0).numpy()
        told = np.stack([entropy(weights @ draw) - entropy(draw) @ weights.T for draw in curves])
        return cls(means, log_sds, (np.expm1(2 * told.clip(min=0)) / sd**2).transpose(2, 0, 1))

    def cells(self, mean: Floats, variance: Floats) -> Index:
        """(N,) the nearest cell to each belief."""
        row, column = (
            np.rint(np.interp(value, axis, np.arange(len(axis)))).astype(np.int64)
            for value, axis in ((mean, self.means), (np.log(variance) / 2, self.log_sds))
        )
        return row * _SDS + column


def through_tastes(precision: Floats, variance: Floats, evidence: Floats) -> tuple[Floats, Floats]:
    """One more answer, as a measurement of the scores: its slope on each side's, and its precision.

    An annotator perceives a score plus a taste of this ``variance``, and an answer measures that with this
    ``precision``. Their earlier answers about each side have measured it with the precision ``evidence``
    (sides, ...). Given the score, those answers predict all but ``slope`` of the taste's variance, and of any
    change in the score. So all of one person's answers about an item add up to at most 1 / variance.
    """
    slope = 1 / (1 + variance * evidence)
    return slope, precision / (1 + precision * variance * slope.sum(0))
