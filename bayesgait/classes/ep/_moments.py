"""Moments of the tilted distribution: a cavity times one item's exact factor.

With the class and the outlier switch summed out, that factor is (1 - rho) w[argmax s] + rho mean(w).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from bayesgait.classes._argmax import argmax_grid, with_outliers

RESOLVED = 1e-7
"""A smaller normaliser, relative to the largest w, is lost in the quadrature's truncation."""


class Tilted(NamedTuple):
    """Moments for I items.

    Attributes
    ----------
    log_normaliser : (I,)
        log Z: how well the other items predict this item's labels.
    mean, variance : (I, C)
        Of the scores.
    probabilities : (I, C)
        q(y).
    expected : (I, C)
        P(y) under the cavity alone.
    outlier : (I,)
        q(z = 1), the Bernoulli site.
    usable : (I,) bool
        Whether the moments are accurate enough to update a site with.
    """

    log_normaliser: Tensor
    mean: Tensor
    variance: Tensor
    probabilities: Tensor
    expected: Tensor
    outlier: Tensor
    usable: Tensor


def tilt(mean: Tensor, variance: Tensor, rate: Tensor, log_weights: Tensor) -> Tilted:
    """Tilt the (I, C) Gaussian cavities by the (I, C) log w. ``rate`` (I,) is the cavity's mean of rho."""
    sd = variance.sqrt()
    z, hazard, mass = argmax_grid(mean, sd)
    density = hazard * mass
    wins = density.sum(-1)
    peak = log_weights.amax(-1, keepdim=True)
    weights = (log_weights - peak).exp()
    rate = rate.unsqueeze(-1)
    expected = with_outliers(wins / wins.sum(-1, keepdim=True), rate)
    joint = weights * expected
    normaliser = joint.sum(-1, keepdim=True)

    # Z's first two derivatives in each mean, in sds. A score enters through its own density when it wins,
    # and through its CDF when a rival does. A constant in w has no derivative, so it is left out.
    excess = weights - weights.amin(-1, keepdim=True)
    own = excess.unsqueeze(-1) * hazard
    rivals = (own.sum(-2, keepdim=True) - own).mul_(sd.unsqueeze(-1))
    pull = (excess.unsqueeze(-1) * z).sub_(rivals).mul_(density)
    share = (1 - rate) / normaliser
    first = share * pull.sum(-1)
    second = share * ((pull * z).sum(-1) - excess * wins)
    shrink = 1 + second - first.square()
    return Tilted(
        log_normaliser=(normaliser.log() + peak)[:, 0],
        mean=mean + sd * first,
        variance=variance * shrink,
        probabilities=joint / normaliser,
        expected=expected,
        outlier=(rate * weights.mean(-1, keepdim=True) / normaliser)[:, 0],
        usable=(normaliser[:, 0] > RESOLVED) & (shrink > 0).all(-1),
    )


def tilt_rate(cavity: Tensor, outlier: Tensor) -> Tensor:
    """(I, 2) the Beta with the tilted mean and variance of rho, from (I, 2) cavities and (I,) q(z = 1)."""
    a, b = cavity.unbind(-1)
    total = a + b + 1
    mean = (a + outlier) / total
    # E[rho^2] - E[rho]^2, arranged so that nothing cancels.
    variance = (mean * (1 - mean) + outlier * (1 - outlier) / total) / (total + 1)
    size = mean * (1 - mean) / variance - 1
    return torch.stack([mean * size, (1 - mean) * size], dim=-1)
