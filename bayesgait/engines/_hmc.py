"""One Hamiltonian trajectory of several chains, in coordinates that are roughly standard normal."""

from collections.abc import Callable

import torch
from torch import Tensor

_ACCEPTANCE = 0.75

Density = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From (C, size) points to their (C,) log densities and the gradients."""


def tuned(step: Tensor, acceptance: Tensor, sweeps: int) -> Tensor:
    """The step, moved towards the right acceptance by less and less as the ``sweeps`` go by."""
    return step * ((acceptance.mean() - _ACCEPTANCE) / (1 + sweeps / 4)).exp()


def hmc_step(density: Density, points: Tensor, step: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """One trajectory of ``length`` leapfrog steps for each chain; its chance of acceptance; its gradient.

    Each has a step size of its own, so that a chain in a narrow place gets out of it.
    """
    step = step * (0.3 + torch.rand_like(points[:, :1]))
    momentum = torch.randn_like(points)
    value, gradient = density(points)
    before, moved, first = value - 0.5 * momentum.square().sum(1), points, gradient
    for leap in range(length):
        momentum = torch.addcmul(momentum, step, gradient, value=1.0 if leap else 0.5)
        moved = torch.addcmul(moved, step, momentum)
        value, gradient = density(moved)
    gain = value - 0.5 * torch.addcmul(momentum, step, gradient, value=0.5).square().sum(1) - before
    acceptance = torch.where(gain.isfinite(), gain.clamp_max(0).exp(), 0)
    taken = (torch.rand_like(gain) < acceptance)[:, None]
    return torch.where(taken, moved, points), acceptance, torch.where(taken, gradient, first)
