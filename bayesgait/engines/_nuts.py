"""Pyro's NUTS on a :class:`Target`, one chain after another, each of which a resumed fit keeps."""

from typing import Any

import torch
from pyro.infer import NUTS
from torch import Tensor

from bayesgait.core._runtime import Runtime, isolated
from bayesgait.core._settings import Settings
from bayesgait.engines._hmc import Target

STAGE = "Sampling by NUTS"
Sites = dict[str, Tensor]


def run_chains(target: Target, settings: Settings, runtime: Runtime) -> tuple[Sites, int, list[float]]:
    """Every site's draws on the CPU, chain after chain; the divergences; and one chain's log density."""
    options = settings.nuts
    length = options.warmup + options.draws

    def potential(point: Sites) -> Tensor:
        """The target has its own gradient, which this hands to autograd."""
        flat = point["flat"]
        value, gradient = target.density(flat[None])
        return (flat.detach() - flat) @ gradient[0] - value[0]

    def run_chain(chain: int) -> tuple[Sites, dict[str, Any]]:
        kernel = NUTS(
            potential_fn=potential,
            step_size=0.1,
            adapt_mass_matrix=False,
            target_accept_prob=options.target_accept,
            max_tree_depth=options.max_tree_depth,
        )
        with isolated(settings.seed + 1 + chain, runtime.device):
            point = kernel.initial_params = {"flat": target.start(1)[0]}
            kernel.setup(options.warmup)
            kept, trace = [], []
            for step in range(length):
                sites, points = target.advance(kernel.sample(point)["flat"].detach()[None])
                point = {"flat": points[0]}
                kernel.clear_cache()  # The Gibbs steps have moved the point.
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
    divergences = sum(facts["divergences"] for _, facts in runs)
    return _joined([draws for draws, _ in runs]), divergences, runs[0][1]["trace"]


def _joined(parts: list[Sites]) -> Sites:
    return {name: torch.cat([part[name] for part in parts]) for name in sorted(parts[0])}
