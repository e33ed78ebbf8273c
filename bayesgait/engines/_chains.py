"""Hamiltonian Monte Carlo within Gibbs, for a few chains that move at once, run until they have mixed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

Sites = dict[str, Tensor]
_ACCEPTANCE = 0.8
_WINDOWS = (0.1, 0.25, 0.45, 0.75)
"""Shares of the warm-up, after each of which the metric is learned afresh."""
_OUTER = 0.211781
"""The share of a pair of leaps' force that acts at each of its ends (Blanes et al. 2014).

Leapfrog has a quarter. This loses far less energy at the same cost, so the leaps can be longer.
"""
_KEPT = 0.8
_VALLEYS, _VALLEY_SCALE = 16, 0.3


class Target(Protocol):
    """A posterior over (C, size) points."""

    def density(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The (C,) log densities, and their gradients."""

    def advance(self, points: Tensor) -> tuple[Sites, Tensor]:
        """Take any Gibbs steps. Gives a draw of every site, and the points to go on from."""


@dataclass(frozen=True, eq=False)
class Metric:
    """A linear map from velocities to points, under which the density curves about equally every way.

    It multiplies each (n, k) set of ``linked`` velocities by its (n, k, k) ``roots``, and then all by
    ``scale``. Beyond one for each coordinate, there is a velocity for each of the (E, size) ``valleys``:
    directions in which many coordinates can move far together, though none can alone. Each velocity takes
    its ``pace`` of a step. That is under 1 where the density now and then curves far more than usual.
    """

    scale: Tensor
    valleys: Tensor
    linked: Sequence[Tensor]
    roots: Sequence[Tensor]
    pace: Tensor

    @classmethod
    def of(
        cls, scale: Tensor, valleys: Tensor, linked: Sequence[Tensor], pace: Tensor | None = None
    ) -> "Metric":
        roots = [torch.eye(own.shape[1], device=scale.device).repeat(len(own), 1, 1) for own in linked]
        pace = torch.ones_like(scale) if pace is None else pace
        scale, pace = (pad(own, (0, len(valleys)), value=1) for own in (scale, pace))
        return cls(scale, valleys, linked, roots, pace)

    @cached_property
    def kept(self) -> Tensor:
        """How much of each velocity a drift carries on. It would only slow those that stand alone."""
        kept = torch.zeros_like(self.scale)
        kept[self.valleys.shape[1] :] = _KEPT
        for own in self.linked:
            kept[own] = _KEPT
        return kept

    def _mixed(self, vectors: Tensor, *, transposed: bool) -> Tensor:
        for own, root in zip(self.linked, self.roots, strict=True):
            some = vectors.T[own]
            mixed = torch.bmm(root.mT if transposed else root, some)
            vectors = vectors.index_copy(1, own.flatten(), mixed.flatten(0, 1).T)
        return vectors

    def move(self, velocity: Tensor) -> Tensor:
        own, along = (self._mixed(velocity, transposed=False) * self.scale).tensor_split(
            [self.valleys.shape[1]], 1
        )
        return torch.addmm(own, along, self.valleys)

    def force(self, gradient: Tensor) -> Tensor:
        return self._mixed(torch.cat([gradient, gradient @ self.valleys.T], 1) * self.scale, transposed=True)

    def widened(self, points: Tensor) -> "Metric":
        """With a valley along each direction in which these (n, size) points lie furthest apart.

        The forces cannot show such a direction: it is the one in which they are weakest.
        """
        sd, size = self.scale.clone(), points.shape[1]
        for own, root in zip(self.linked, self.roots, strict=True):
            sd[own] *= root.norm(dim=-1)
        whitened = (points - points.mean(0)).div_(len(points) ** 0.5 * sd[:size])
        valleys = torch.linalg.eigh(whitened @ whitened.T)[1][:, -_VALLEYS:].T @ whitened * sd[:size]
        new = torch.arange(len(valleys), device=sd.device)
        return Metric(
            pad(self.scale, (0, len(new)), value=_VALLEY_SCALE),
            torch.cat([self.valleys, valleys]),
            [*self.linked, len(sd) + new[None]],
            [*self.roots, torch.eye(len(new), device=sd.device)[None]],
            pad(self.pace, (0, len(new)), value=1),
        )

    def learned(self, squares: Tensor, products: Sequence[Tensor], count: float) -> "Metric":
        """From the mean squares and products of ``count`` forces, which estimate the mean curvature."""
        trust = count / (count + 10)
        scale, roots = self.scale * torch.lerp(torch.ones_like(squares), squares, trust).rsqrt(), []
        for own, root, product in zip(self.linked, self.roots, products, strict=True):
            sds = product.diagonal(0, 1, 2).clamp_min(1e-12).sqrt()
            correlation = product / sds[..., None] / sds[:, None] * (1 - (1 + count / own.shape[1]) ** -2)
            correlation.diagonal(0, 1, 2).fill_(1)
            values, vectors = torch.linalg.eigh(correlation)
            roots.append(
                root * (scale / self.scale)[own][:, None] @ (vectors * values.rsqrt()[:, None]) @ vectors.mT
            )
            scale[own] = self.scale[own]
        return replace(self, scale=scale, roots=roots)


def trajectory(
    target: Target,
    points: Tensor,
    metric: Metric,
    step: Tensor,
    leaps: int,
    forces: list[Tensor] | None = None,
    drift: Tensor | None = None,
    slack: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """Each chain's next point, and its chance of acceptance. Some of its ``forces`` go in that list.

    Each chain has a step size of its own, at random, so that one in a narrow place gets out of it. The leaps
    are rounded up to an even number.

    ``drift`` starts standard normal, and carries momentum from one trajectory to the next, in place
    (Horowitz 1991). What is far wider than a trajectory is long is then crossed in a line, not by diffusion.

    The error in energy is divided by ``slack``. Only a slack of 1 leaves the posterior exactly unchanged.
    """
    step = step * (0.4 + 0.8 * torch.rand_like(points[:, :1])) * metric.pace
    value, gradient = target.density(points)
    start = momentum = torch.randn_like(force := metric.force(gradient))
    if drift is not None:
        start = momentum = metric.kept * drift + (1 - metric.kept.square()).sqrt() * momentum
    before, moved = value - 0.5 * momentum.square().sum(1), points
    first, later = force, []
    for leap in range(leaps + leaps % 2):
        share = 2 - 4 * _OUTER if leap % 2 else (4 if leap else 2) * _OUTER
        momentum = torch.addcmul(momentum, step, force, value=share)
        moved = moved + metric.move(step * momentum)
        value, gradient = target.density(moved)
        force = metric.force(gradient)
        later += [force] * (forces is not None and leap % 4 == 1)
    momentum = torch.addcmul(momentum, step, force, value=2 * _OUTER)
    gain = (value - 0.5 * momentum.square().sum(1) - before) / slack
    acceptance = torch.where(gain.isfinite(), gain.clamp_max(0).exp(), 0)
    taken = (torch.rand_like(gain) < acceptance)[:, None]
    if forces is not None:
        forces += [first, *(torch.where(taken, force, first) for force in later)]
    if drift is not None:
        drift.copy_(torch.where(taken, momentum, -start))
    return torch.where(taken, moved, points), acceptance


def warm_up(
    target: Target,
    points: Tensor,
    metric: Metric,
    sweeps: int,
    leaps: Callable[[Tensor], int],
    done: Callable[[int], None],
    wanted: float = _ACCEPTANCE,
    slack: float = 1.0,
) -> tuple[Tensor, Metric, Tensor]:
    """Run the chains, and learn the metric and the step size from all of them together.

    ``leaps`` gives a trajectory's number of steps from their size. ``wanted`` is its chance of acceptance.

    The error in energy grows with the number of coordinates, and most while the chains are still falling
    towards the posterior. Exact trajectories would then creep, so these can begin with some ``slack``. It is
    gone after two thirds of the sweeps.
    """
    step, since = points.new_tensor(min(0.4, 2 * points.shape[1] ** -0.25)), 0
    squares, products, count, steps = 0 * metric.scale, [0 * root for root in metric.roots], 0, []
    for sweep in range(1, sweeps + 1):
        forces: list[Tensor] = []
        left = slack ** min(1, max(0, 2 - 3 * sweep / sweeps) / 0.4)
        length = leaps(step) if sweep > sweeps * _WINDOWS[0] else 4
        points, acceptance = trajectory(target, points, metric, step, length, forces, slack=left)
        points, since = target.advance(points)[1], since + 1
        step = step * ((acceptance.mean() - wanted) / (1 + min(since, sweep / 2) / 4)).exp()
        steps.append(step)
        seen = torch.cat(forces)
        squares, count = squares + seen.square().sum(0), count + len(seen)
        products = [own + seen.T[at] @ seen.T[at].mT for own, at in zip(products, metric.linked, strict=True)]
        if sweep in [round(share * sweeps) for share in _WINDOWS]:
            metric = metric.learned(squares / count, [own / count for own in products], count / 2)
            squares, products, count, since = 0 * squares, [0 * own for own in products], 0, 0
        done(sweep)
    return points, metric, torch.stack(steps[-max(1, since * 2 // 3) :]).log().mean().exp()
