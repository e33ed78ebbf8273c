"""Pyro's NUTS on a :class:`Target`, one chain after another, each of which a resumed fit keeps."""

from typing import Any

import torch
from pyro.infer import NUTS
from torch import Tensor

from bayesgait.core._runtime import Runtime, isolated
from bayesgait.core._settings import Settings
from bayesgait.engines._hmc import Target, warm_up

STAGE = "Sampling by NUTS"
_PILOTS, _PILOT_SWEEPS, _PILOT_LEAPS = 8, 45, 8
Sites = dict[str, Tensor]


def run_chains(target: Target, settings: Settings, runtime: Runtime) -> tuple[Sites, int, list[float]]:
    """Every site's draws on the CPU, chain after chain; the divergences; and one chain's log density."""
    options = settings.nuts
    length = options.warmup + options.draws

    # A few short chains, run together, scale the coordinates better than one chain's warm-up could.
    first, step = warm_up(
        target, target.start(_PILOTS), min(_PILOT_SWEEPS, options.warmup), _PILOT_LEAPS, lambda _: None
    )
    held = target.held

    def potential(point: Sites) -> Tensor:
        """The target has its own gradient, which this hands to autograd."""
        flat = point["flat"]
        value, gradient = target.density(step * flat.detach()[None])
        return (flat.detach() - flat) @ (step * gradient[0]) - value[0]

    def run_chain(chain: int) -> tuple[Sites, dict[str, Any]]:
        kernel = NUTS(
            potential_fn=potential,
            step_size=1.0,
            adapt_mass_matrix=False,
            target_accept_prob=options.target_accept,
            max_tree_depth=options.max_tree_depth,
        )
        with isolated(settings.seed + 1 + chain, runtime.device):
            pilot = slice(chain % _PILOTS, chain % _PILOTS + 1)
            target.held = tuple(value[pilot] for value in held)
            point = kernel.initial_params = {"flat": first[pilot][0] / step}
            kernel.setup(options.warmup)
            kept, trace = [], []
            for sweep in range(length):
                sites, points = target.advance(step * kernel.sample(point)["flat"].detach()[None])
                point = {"flat": points[0] / step}
                kernel.clear_cache()  # The Gibbs steps have moved the point.
                if sweep >= options.warmup:
                    kept.append({name: value.cpu() for name, value in sites.items()})
                    if len(kept) % max(1, options.draws // 100) == 0:
                        trace.append(-potential(point).item())
                runtime.progress(STAGE, chain * length + sweep + 1, options.chains * length)
        return _joined(kept), {"divergences": len(kernel.diagnostics()["divergences"]), "trace": trace}

    runs = []
    for chain in range(options.chains):
        runs.append(runtime.checkpoint.load(f"chain {chain}") or run_chain(chain))
        runtime.checkpoint.save(f"chain {chain}", *runs[-1])
    divergences = sum(facts["divergences"] for _, facts in runs)
    return _joined([draws for draws, _ in runs]), divergences, runs[0][1]["trace"]


def _joined(parts: list[Sites]) -> Sites:
    return {name: torch.cat([part[name] for part in parts]) for name in sorted(parts[0])}
