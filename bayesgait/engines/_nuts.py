"""Pyro's NUTS on a :class:`Target`, one chain after another, each of which a resumed fit keeps."""

from collections.abc import Iterator
from typing import Any

import torch
from pyro.infer import NUTS
from torch import Tensor

from bayesgait.core._runtime import Runtime, isolated
from bayesgait.core._settings import Settings
from bayesgait.engines._hmc import Target, warm_up

STAGE = "Sampling by NUTS"
_PILOTS, _PILOT_SWEEPS, _PILOT_LEAPS = 8, 45, 8
_END = "end of chain "
Sites = dict[str, Tensor]
_Stretch = tuple[Sites, dict[str, Any]]
"""Part of a chain: its draws, with the state that it ended in under ``_END``; and facts about it."""


def run_chains(
    target: Target, settings: Settings, runtime: Runtime, draws: int
) -> Iterator[tuple[Sites, int, list[float]]]:
    """Lengthen every chain by ``draws``, for as long as the caller asks for more.

    Each time, it gives all the draws so far on the CPU, chain after chain; the divergences among them; and
    one chain's log density.
    """
    options = settings.nuts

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

    def run_chain(chain: int, earlier: list[_Stretch]) -> _Stretch:
        warmup = 0 if earlier else options.warmup
        length = warmup + draws
        if earlier:
            end, size = earlier[-1][0], earlier[-1][1]["step_size"]
            points, *state = (end[f"{_END}{at}"].to(runtime.device) for at in range(1 + len(held)))
        else:
            pilot, size = slice(chain % _PILOTS, chain % _PILOTS + 1), 1.0
            points, *state = (value[pilot] for value in (first, *held))
        kernel = NUTS(
            potential_fn=potential,
            step_size=size,
            adapt_step_size=not earlier,
            adapt_mass_matrix=False,
            target_accept_prob=options.target_accept,
            max_tree_depth=options.max_tree_depth,
        )
        with isolated(settings.seed + 1 + chain + options.chains * len(earlier), runtime.device):
            target.held = tuple(state)
            point = kernel.initial_params = {"flat": points[0] / step}
            kernel.setup(warmup)
            kept, trace = [], []
            for sweep in range(length):
                sites, points = target.advance(step * kernel.sample(point)["flat"].detach()[None])
                point = {"flat": points[0] / step}
                kernel.clear_cache()  # The Gibbs steps have moved the point.
                if sweep >= warmup:
                    kept.append({name: value.cpu() for name, value in sites.items()})
                    if len(kept) % max(1, draws // 100) == 0:
                        trace.append(-potential(point).item())
                stage = f"{STAGE}, part {len(earlier) + 1}" if earlier else STAGE
                runtime.progress(stage, chain * length + sweep + 1, options.chains * length)
        end = {f"{_END}{at}": value.cpu() for at, value in enumerate((points, *target.held))}
        divergences = len(kernel.diagnostics()["divergences"])
        facts = {"divergences": divergences, "trace": trace, "step_size": float(kernel.step_size)}
        return _joined(kept) | end, facts

    chains: list[list[_Stretch]] = [[] for _ in range(options.chains)]
    while True:
        for chain, own in enumerate(chains):
            key = f"chain {chain}, part {len(own) + 1}" if own else f"chain {chain}"
            own.append(runtime.checkpoint.load(key) or run_chain(chain, own))
            runtime.checkpoint.save(key, *own[-1])
        stretches = [stretch for own in chains for stretch in own]
        yield (
            _joined([sites for sites, _ in stretches]),
            sum(facts["divergences"] for _, facts in stretches),
            [value for _, facts in chains[0] for value in facts["trace"]],
        )


def _joined(parts: list[Sites]) -> Sites:
    names = sorted(name for name in parts[0] if not name.startswith(_END))
    return {name: torch.cat([part[name] for part in parts]) for name in names}
