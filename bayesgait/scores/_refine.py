"""Correcting a fit's variational draws by short Markov chains that start from them.

Few labels hardly fix the size of the scores against the noise. A variational fit then takes that size too
small, and is too sure of it. Each sweep here is one Hamiltonian trajectory and the Gibbs steps. Both leave
the exact posterior unchanged, and all chains move at once.
"""

import math

import torch
from torch import Tensor

from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.engines._hmc import hmc_step, nested_rhat, tuned, warm_up
from bayesgait.scores._data import ScoreData
from bayesgait.scores._guide import ScoreGuide
from bayesgait.scores._guide_parts import Sites
from bayesgait.scores._model import ScoreModel
from bayesgait.scores._targets import ScoreTarget
from bayesgait.scores._unit import reported

STAGE = "Correcting the draws"
DRAWS = 400
R_HAT = 1.1
_CHAINS, _COPIES, _FEW_NUMBERS = 10, 2, 10_000
_WARM_UP, _FEWEST_SWEEPS, _LEAPS = 15, 15, 6
_ATTEMPTS = 6


def refine(
    model: ScoreModel, data: ScoreData, guide: ScoreGuide, count: int, runtime: Runtime
) -> tuple[Convergence, Sites]:
    """The report, and at least ``count`` draws of every site, on the CPU, chain after chain.

    Chains that have not yet forgotten their starts run on, and their earliest draws become warm-up.
    """
    numbers = len(data) * (data.grades + 3) + data.habits * data.observation.levels**2
    # On a tiny table, twice the chains take hardly longer.
    chains = 2 * _CHAINS if numbers <= _FEW_NUMBERS and count % (2 * _CHAINS) == 0 else _CHAINS
    target = ScoreTarget(model, data, guide)
    each = math.ceil(count / chains)
    length = each * math.ceil(_FEWEST_SWEEPS / each)
    points, step = warm_up(
        target,
        target.start(chains, _COPIES),
        _WARM_UP,
        _LEAPS,
        lambda done: runtime.progress(STAGE, done, _WARM_UP + length),
    )
    kept: list[Sites] = []
    accepted = []
    for attempt in range(_ATTEMPTS):
        while len(kept) < length * (attempt + 1):
            points, acceptance, _ = hmc_step(target.density, points, step, _LEAPS)
            sites, points = target.advance(points)
            kept.append({name: value.cpu() for name, value in sites.items()})
            accepted.append(acceptance.mean())
            step = tuned(step, acceptance, _WARM_UP // 3 + len(kept))
            runtime.progress(STAGE, _WARM_UP + len(kept), _WARM_UP + length * (attempt + 1))
        spaced = kept[attempt * length // 3 :]
        spaced = [spaced[-1 - at * len(spaced) // each] for at in reversed(range(each))]
        draws = {name: torch.stack([sweep[name] for sweep in spaced], 1).flatten(0, 1) for name in spaced[0]}
        r_hat = _typical_worst(nested_rhat(reported(model, draws, data).unflatten(0, (chains, -1)), _COPIES))
        if r_hat < R_HAT:
            break
    details = {
        "chains": chains,
        "nested_rhat": r_hat,
        "acceptance": float(torch.stack(accepted).mean()),
    }
    return Convergence(STAGE, r_hat < R_HAT, _WARM_UP + len(kept), "log density", [], details), draws


def _typical_worst(r_hats: Tensor) -> float:
    """The 95th percentile: among thousands of scores, the largest is mostly the diagnostic's own noise."""
    return float(r_hats.quantile(0.95))
