"""Correcting a small fit's variational draws by short Markov chains that start from them.

Few labels hardly fix the size of the scores against the noise. A variational fit then takes that size too
small, and is too sure of it. Each sweep here is one Hamiltonian trajectory for the smooth sites and a Gibbs
step for the transition matrices. Both leave the exact posterior unchanged, and all chains move at once.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from bayesgait.core._runtime import Runtime
from bayesgait.engines._elbo import log_joint
from bayesgait.scores._coordinates import DENSE_SCORES
from bayesgait.scores._data import ScoreData
from bayesgait.scores._gibbs import HeldMatrices, is_conjugate
from bayesgait.scores._guide import ScoreGuide
from bayesgait.scores._guide_parts import Sites
from bayesgait.scores._model import ScoreModel

STAGE = "Correcting the draws"
DRAWS = 500
_LABELS_AT_ONCE, _CHAINS = 25_000, (16, 50)
_WARM_UP, _LEAPS = 20, 5
_ACCEPTANCE, _LEAST_ACCEPTANCE = 0.75, 0.4
_MOST_ENTRIES = 20_000


def can_refine(model: ScoreModel, data: ScoreData, guide: ScoreGuide, most_labels: int) -> bool:
    small = (
        len(data) <= most_labels
        and guide.graph.size <= DENSE_SCORES
        and data.habits * data.grades**2 <= _MOST_ENTRIES
    )
    return small and is_conjugate(model, data, guide)


def refine(
    model: ScoreModel, data: ScoreData, guide: ScoreGuide, count: int, runtime: Runtime
) -> tuple[Sites, float]:
    """``count`` draws of every site, on the CPU and in no order; and the share of trajectories accepted.

    If the chains hardly move, the draws are the guide's.
    """
    chains = min(max(_LABELS_AT_ONCE // len(data), _CHAINS[0]), _CHAINS[1])
    coordinates = HeldMatrices(model, data, guide)
    points = coordinates.start(chains)

    def density(points: Tensor) -> tuple[Tensor, Tensor]:
        points = points.detach().requires_grad_()
        sites, jacobian = coordinates(points)
        total = jacobian + torch.vmap(lambda one: log_joint(model, one, data))(sites)
        return total.detach(), torch.autograd.grad(total.sum(), points)[0]

    step, accepted = points.new_tensor(0.4), points.new_zeros(())
    sweeps, kept = _WARM_UP + math.ceil(count / chains), []
    for sweep in range(sweeps):
        points, acceptance = hmc_step(density, points, step)
        sites, points = coordinates.advance(points)
        if sweep < _WARM_UP:
            step = step * ((acceptance.mean() - _ACCEPTANCE) / (1 + sweep / 5)).exp()
        else:
            kept.append(sites)
            accepted = accepted + acceptance.mean()
        runtime.progress(STAGE, sweep + 1, sweeps)
    if (share := float(accepted) / len(kept)) < _LEAST_ACCEPTANCE:
        return guide.draw(count), share
    # Shuffled, because every nth draw might otherwise come from one chain.
    order = torch.randperm(len(kept) * chains, device="cpu")[:count]
    return {name: torch.cat([sites[name] for sites in kept]).cpu()[order] for name in kept[0]}, share


def hmc_step(
    density: Callable[[Tensor], tuple[Tensor, Tensor]], points: Tensor, step: Tensor
) -> tuple[Tensor, Tensor]:
    """One trajectory for each chain, and its chance of being accepted.

    Each has a step size of its own, so that a chain in a narrow place gets out of it.
    """
    step = step * (0.4 + 0.9 * torch.rand_like(points[:, :1]))
    momentum = torch.randn_like(points)
    value, gradient = density(points)
    before, moved = value - 0.5 * momentum.square().sum(1), points
    for _ in range(_LEAPS):
        momentum = momentum + 0.5 * step * gradient
        moved = moved + step * momentum
        value, gradient = density(moved)
        momentum = momentum + 0.5 * step * gradient
    gain = value - 0.5 * momentum.square().sum(1) - before
    acceptance = torch.where(gain.isfinite(), gain.clamp_max(0).exp(), 0)
    return torch.where((torch.rand_like(gain) < acceptance)[:, None], moved, points), acceptance
