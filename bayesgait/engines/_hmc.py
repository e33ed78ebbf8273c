"""Many short Hamiltonian chains that move at once, and a diagnostic that suits them."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

_ACCEPTANCE, _STIFFEST = 0.75, 2.0

Density = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From (C, size) points to their (C,) log densities and the gradients."""


class Target(Protocol):
    """A posterior in coordinates where it is roughly standard normal."""

    held: tuple[Tensor, ...]
    """The (C, ...) state of the chains that is not in their points: what only Gibbs steps move."""

    def pace(self) -> Tensor:
        """(size,) a factor on each coordinate's steps: less than 1 for those that Gibbs steps move anyway."""

    def start(self, chains: int, copies: int = 1) -> Tensor:
        """(chains, size) first points. Each run of ``copies`` of them is the same."""

    def density(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """As :data:`Density`. It may change at each :meth:`advance`."""

    def advance(self, points: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Take any Gibbs steps. Gives a draw of every site, and the points to go on from."""


def warm_up(
    target: Target, points: Tensor, sweeps: int, length: int, done: Callable[[int], None]
) -> tuple[Tensor, Tensor]:
    """Run the chains, and learn a (size,) step from all of them together. Gives their points too.

    Twice, each coordinate's step is set between its spread and the inverse spread of its gradient, which
    for a Gaussian are its marginal and conditional sds.
    """
    size, scale, window = points.new_tensor(0.3), target.pace(), []
    for sweep in range(sweeps):
        points, acceptance, gradient = hmc_step(target.density, points, size * scale, length)
        window.append(torch.stack([points, gradient]))
        points = target.advance(points)[1]
        size = tuned(size, acceptance, len(window))
        if sweep + 1 in (sweeps // 4, 2 * sweeps // 3):
            spread, stiffness = torch.cat(window, 1).nan_to_num(0, 0, 0).std(1)
            balanced = (spread.clamp(0.3, 4) / stiffness.clamp_min(0.25)).sqrt()
            scale, window = target.pace() * torch.minimum(balanced, _STIFFEST / stiffness), []
        done(sweep + 1)
    return points, size * scale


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


def nested_rhat(draws: Tensor, copies: int) -> Tensor:
    """(J,) of (chains, draws, J), where each run of ``copies`` chains set out from one point.

    The R-hat of Margossian et al. (2024). It asks whether groups of chains still remember where they began,
    which the usual R-hat cannot tell from a short chain's noise.
    """
    groups = draws.unflatten(0, (-1, copies))
    means = groups.mean(2)
    within = groups.var(2, correction=min(1, draws.shape[1] - 1)).mean(1) + means.var(1)
    return (1 + means.mean(1).var(0) / within.mean(0).clamp_min(1e-30)).sqrt()
