"""NUTS for the score model, started and preconditioned by SVI.

Where the model allows it, the transition matrices take a Gibbs step between trajectories.
"""

from typing import Any

import torch
from pyro.infer import NUTS
from torch import Tensor

from bayesgait.core._errors import InputError
from bayesgait.core._runtime import Convergence, Runtime, isolated
from bayesgait.core._settings import Settings
from bayesgait.engines._elbo import log_joint
from bayesgait.runs._arviz_adapter import chain_diagnostics
from bayesgait.scores._coordinates import Coordinates
from bayesgait.scores._data import ScoreData
from bayesgait.scores._gibbs import HeldMatrices, is_conjugate
from bayesgait.scores._guide import ScoreGuide
from bayesgait.scores._guide_parts import Sites
from bayesgait.scores._model import ScoreModel

STAGE = "Sampling by NUTS"
_LARGEST = 200_000
_R_HAT, _DIVERGENT = 1.05, 0.02


def check_size(data: ScoreData) -> None:
    size = 2 * data.items * data.attributes + data.habits * data.grades**2
    if size > _LARGEST:
        raise InputError(
            f"NUTS would take days over {size:,} unknowns (its limit is {_LARGEST:,}). Use --engine svi."
        )


class _AllSites:
    """The guide's coordinates, and after them those of the transition matrices.

    Each row of a matrix gets a free total, with a Gaussian density of its own, which makes the row's
    logarithms nearly independent.
    """

    def __init__(self, guide: ScoreGuide) -> None:
        self._smooth = Coordinates(guide)
        self.size, self._device = self._smooth.size, guide.score.device
        if guide.transitions:
            self._total_sd = (-0.5 * guide.transitions.log_total.T).exp()
            logs = guide.draw(200)["transition"].to(self._total_sd.device).log()
            logs = logs + (self._total_sd * torch.randn_like(logs[..., 0]))[..., None]
            self._scale, self._centre = torch.std_mean(logs, 0)
            self.size += self._centre.numel()

    def start(self, chains: int) -> Tensor:
        return 0.7 * torch.randn((chains, self.size), device=self._device)

    def advance(self, points: Tensor) -> tuple[Sites, Tensor]:
        return self(points)[0], points

    def __call__(self, points: Tensor) -> tuple[Sites, Tensor]:
        """The sites at (C, size) points, and what the change of coordinates adds to each log density."""
        sites, extra = self._smooth(points[:, : self._smooth.size])
        if self.size > self._smooth.size:
            white = points[:, self._smooth.size :].unflatten(1, self._centre.shape)
            free = torch.addcmul(self._centre, self._scale, white)
            totals = free.logsumexp(-1)
            logs = free - totals[..., None]
            sites["transition"] = logs.exp()
            extra = extra + logs.sum((1, 2, 3)) - 0.5 * (totals / self._total_sd).square().sum((1, 2))
        return sites, extra


def sample_nuts(
    model: ScoreModel, data: ScoreData, guide: ScoreGuide, *, settings: Settings, runtime: Runtime
) -> tuple[Convergence, Sites]:
    """The report, and every site's draws on the CPU, chain after chain."""
    options, gibbs = settings.nuts, guide.transitions and is_conjugate(model, data, guide)
    coordinates = HeldMatrices(model, data, guide) if gibbs else _AllSites(guide)
    length = options.warmup + options.draws

    def potential(point: dict[str, Tensor]) -> Tensor:
        sites, extra = coordinates(point["flat"][None])
        return -(log_joint(model, {name: value[0] for name, value in sites.items()}, data) + extra[0])

    def run_chain(chain: int) -> tuple[Sites, dict[str, Any]]:
        kernel = NUTS(
            potential_fn=potential,
            step_size=0.1,
            adapt_mass_matrix=False,
            target_accept_prob=options.target_accept,
            max_tree_depth=options.max_tree_depth,
        )
        with isolated(settings.seed + 1 + chain, runtime.device):
            point = kernel.initial_params = {"flat": coordinates.start(1)[0]}
            kernel.setup(options.warmup)
            kept, trace = [], []
            for step in range(length):
                sites, points = coordinates.advance(kernel.sample(point)["flat"].detach()[None])
                point = {"flat": points[0]}
                kernel.clear_cache()  # The potential has changed with the matrices.
                if step >= options.warmup:
                    kept.append({name: value.cpu() for name, value in sites.items()})
                    if len(kept) % max(1, options.draws // 100) == 0:
                        trace.append(-potential(point).item())
                runtime.progress(STAGE, chain * length + step + 1, options.chains * length)
        return _joined(kept), {"divergences": len(kernel.diagnostics()["divergences"]), "trace": trace}

    runs = []
    for chain in range(options.chains):
        runs.append(runtime.checkpoint.load(f"chain {chain}") or run_chain(chain))
        runtime.checkpoint.save(f"chain {chain}", *runs[-1])
    sites = _joined([draws for draws, _ in runs])
    divergences = sum(facts["divergences"] for _, facts in runs)
    return _diagnose(sites, options.chains, divergences, runs[0][1]["trace"]), sites


def _joined(parts: list[Sites]) -> Sites:
    return {name: torch.cat([part[name] for part in parts]) for name in sorted(parts[0])}


def _diagnose(sites: Sites, chains: int, divergences: int, trace: list[float]) -> Convergence:
    """Judged on what users read: the centred scores and the boundaries."""
    score = sites["score"] - sites["score"].mean(1, keepdim=True)
    watched = torch.cat([value.flatten(1) for value in (score, sites.get("gap", score))], 1)
    watched = watched[:, watched.std(0) > 0].unflatten(0, (chains, -1)).double()
    r_hat, ess = chain_diagnostics(watched.numpy()) if watched.numel() else (1.0, float(len(score)))
    details = {"chains": chains, "rhat": r_hat, "ess": ess, "divergences": divergences}
    converged = r_hat < _R_HAT and divergences <= _DIVERGENT * len(score)
    return Convergence(STAGE, converged, len(score), "log density", trace, details)
