"""Many short Hamiltonian chains that move at once, and a diagnostic that suits them."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

Density = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From (C, size) points to their (C,) log densities and the gradients."""


class Target(Protocol):
    """A posterior in coordinates where it is roughly standard normal."""

    def start(self, chains: int, copies: int = 1) -> Tensor:
        """(chains, size) first points. Each run of ``copies`` of them is the same."""

    def density(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """As :data:`Density`. It may change at each :meth:`advance`."""

    def advance(self, points: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Take any Gibbs steps. Gives a draw of every site, and the points to go on from."""


def hmc_step(density: Density, points: Tensor, step: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """One trajectory of ``length`` leapfrog steps for each chain, and its chance of being accepted.

    Each has a step size of its own, so that a chain in a narrow place gets out of it.
    """
    step = step * (0.4 + 0.9 * torch.rand_like(points[:, :1]))
    momentum = torch.randn_like(points)
    value, gradient = density(points)
    before, moved = value - 0.5 * momentum.square().sum(1), points
    for leap in range(length):
        momentum = torch.addcmul(momentum, step, gradient, value=1.0 if leap else 0.5)
        moved = torch.addcmul(moved, step, momentum)
        value, gradient = density(moved)
    gain = value - 0.5 * torch.addcmul(momentum, step, gradient, value=0.5).square().sum(1) - before
    acceptance = torch.where(gain.isfinite(), gain.clamp_max(0).exp(), 0)
    return torch.where((torch.rand_like(gain) < acceptance)[:, None], moved, points), acceptance


def nested_rhat(draws: Tensor, copies: int) -> Tensor:
    """(J,) of (chains, draws, J), where each run of ``copies`` chains set out from one point.

    The R-hat of Margossian et al. (2024). It asks whether groups of chains still remember where they began,
    which the usual R-hat cannot tell from a short chain's noise.
    """
    groups = draws.unflatten(0, (-1, copies))
    means = groups.mean(2)
    within = groups.var(2).mean(1) if draws.shape[1] > 1 else 0
    within = within + (means.var(1) if copies > 1 else 0)
    return (1 + means.mean(1).var(0) / torch.as_tensor(within).mean(0).clamp_min(1e-30)).sqrt()
