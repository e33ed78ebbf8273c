"""Which of several independent Gaussian scores is the largest: the integral in Long and Hua's Eq. 12."""

import math

import torch
from torch import Tensor

NODES = 40
REACH = 6.0
"""Standard deviations that the grid covers. The mass beyond them is 1e-9."""
CHUNK = 400_000
"""Numbers in one block of :func:`argmax_probabilities`, so that its work stays in the cache."""


def argmax_grid(mean: Tensor, sd: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Lay one grid of Q nodes u for all C classes, so that the cost is linear in C. Arguments are (..., C).

    The largest score is above ``low``, and a class of spread s has no mass beyond ``low + 2 REACH s``.
    Steps that widen with the distance from ``low`` therefore resolve narrow and wide classes alike,
    which Gauss-Hermite nodes do not.

    Returns
    -------
    z, hazard : (..., C, Q)
        The nodes in each class's standard units; and f_c(u) / F_c(u), its density over its CDF.
    mass : (..., 1, Q)
        prod_k F_k(u) du, so that P_c = sum(hazard * mass).
    """
    with torch.no_grad():
        low = (mean - REACH * sd).amax(-1, keepdim=True)
        high = (mean + REACH * sd).amax(-1, keepdim=True)
        unit = REACH * sd.amin(-1, keepdim=True)
        step = torch.asinh((high - low) / unit) / NODES
        grown = torch.exp(step * (torch.arange(NODES, device=mean.device, dtype=mean.dtype) + 0.5))
        nodes = low + unit * (grown - 1 / grown) / 2
        widths = unit * step * (grown + 1 / grown) / 2
    # The cap changes nothing that a float can hold beside 1, and keeps slow subnormal numbers away.
    z = ((nodes.unsqueeze(-2) - mean.unsqueeze(-1)) / sd.unsqueeze(-1)).clamp(max=9.0)
    cdf = 0.5 * torch.erfc(z * -math.sqrt(0.5))
    hazard = torch.exp(-0.5 * z * z) / (cdf * (math.sqrt(2 * math.pi) * sd).unsqueeze(-1))
    log_all = cdf.log().sum(-2, keepdim=True).clamp(min=-40.0)
    return z, hazard, log_all.exp() * widths.unsqueeze(-2)


def argmax_probabilities(mean: Tensor, variance: Tensor) -> Tensor:
    """(..., C) the chance that each class has the highest score. Differentiable."""
    mean, variance = torch.broadcast_tensors(mean, variance)
    classes = mean.shape[-1]
    rows = max(1, CHUNK // (classes * NODES))
    parts = []
    for centre, sd in zip(
        mean.reshape(-1, classes).split(rows), variance.sqrt().reshape(-1, classes).split(rows), strict=True
    ):
        _, hazard, mass = argmax_grid(centre, sd)
        parts.append((hazard * mass).sum(-1))
    wins = torch.cat(parts).reshape(mean.shape)
    return wins / wins.sum(-1, keepdim=True)


def with_outliers(wins: Tensor, rate: Tensor | float) -> Tensor:
    """(..., C) Eq. 12: a share ``rate`` of the items takes any class, whatever its scores."""
    return (1 - rate) * wins + rate / wins.shape[-1]
