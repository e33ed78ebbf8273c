"""From the guide to the posterior: Markov chains, which run until their diagnostics pass.

Each sweep is one Hamiltonian trajectory and the Gibbs steps. Both leave the exact posterior unchanged.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings import Settings
from bayesgait.engines._chains import Metric, trajectory, warm_up
from bayesgait.engines._nuts import nuts_step
from bayesgait.scores.inference._coordinates import split
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.inference._mixing import Mixing, judge
from bayesgait.scores.inference._target import ScoreTarget
from bayesgait.scores.model._blocks import Sites
from bayesgait.scores.model._model import ScoreModel

CHAINS, DRAWS = 4, 600
_JUDGED = 150
"""Draws of each chain that the diagnostics read. With fewer, some of many R-hats are high by chance."""
_LENGTH, _MOST_LEAPS = 3.0, 24
"""Of a trajectory: long enough for the sds of blocks, which have to carry their values along."""
_ACCEPTANCE, _DIVERGENT = 0.85, 0.02
_TENSORS = ("points", "step", "events", "drift")


@dataclass
class _State:
    """``kept`` holds every ``stride``-th sweep, so that memory does not grow with the chains' length.

    Each is (C, n), with the sites end to end. Copying one to the CPU is the only wait for the device.
    """

    points: Tensor
    metric: Metric
    step: Tensor
    events: Tensor
    drift: Tensor
    solver_steps: int | None
    look: int
    sweeps: int = 0
    stride: int = 1
    kept: list[Tensor] = field(default_factory=list)


def run_chains(
    model: ScoreModel, guide: ScoreGuide, count: int, *, stage: str, settings: Settings, runtime: Runtime
) -> tuple[Convergence, Sites]:
    """The report, and at least ``count`` draws of every site, on the CPU, chain after chain."""
    nuts, options = settings.nuts if settings.engine == "nuts" else None, settings.chains
    chains, warmup = (nuts.chains, nuts.warmup) if nuts else (CHAINS, options.warmup)
    each = (nuts and nuts.draws) or math.ceil(count / chains)
    limit = max(each, (nuts and nuts.draws) or options.max_sweeps)
    judged, target = max(each, _JUDGED), ScoreTarget(model, guide, chains)

    def warmed(done: int) -> None:
        runtime.progress(stage, done, warmup + each)

    wanted = nuts.target_accept if nuts else _ACCEPTANCE
    if (state := _restored(stage, target, runtime)) is None:
        found = warm_up(target, target.start, target.metric, warmup, _leaps, warmed, wanted)
        drift = torch.randn((chains, len(found[1].scale)), device=runtime.device)
        state = _State(*found, 0 * found[2], drift, max(target.gibbs.needed, default=None), each)
    target.gibbs.steps = state.solver_steps
    leaps, data = _leaps(state.step), guide.data.to("cpu")
    while True:
        while state.sweeps < state.look:
            if nuts:
                points, events = nuts_step(
                    target, state.points, state.metric, state.step, nuts.max_tree_depth
                )
            else:
                points, events = trajectory(
                    target, state.points, state.metric, state.step, leaps, drift=state.drift
                )
            sites, state.points = target.advance(points)
            state.sweeps, state.events = state.sweeps + 1, state.events + events.mean()
            if state.sweeps % state.stride == 0:
                state.kept.append(
                    torch.cat([sites[name].reshape(chains, -1) for name in target.shapes], 1).cpu()
                )
            if len(state.kept) == 2 * (judged + judged // 5):
                state.kept, state.stride = state.kept[1::2], 2 * state.stride
            runtime.progress(stage, warmup + state.sweeps, warmup + state.look)
            if runtime.checkpoint.due():
                _snapshot(stage, state, runtime)
        mixing = judge(model, _spaced(state.kept, judged, target), data, chains, options.r_hat)
        if state.sweeps >= limit or (more := mixing.sweeps_wanted(state.sweeps)) is None:
            break
        state.look = min(limit, more)
    runtime.progress(stage, warmup + state.sweeps, warmup + state.sweeps)
    report = _report(stage, state, mixing, warmup, chains, nuts=nuts is not None)
    return report, _spaced(state.kept, each, target)


def _leaps(step: Tensor) -> int:
    return min(_MOST_LEAPS, math.ceil(_LENGTH / float(step)))


def _spaced(kept: list[Tensor], count: int, target: ScoreTarget) -> Sites:
    """Up to ``count`` draws of each chain. Of a longer run, the first sixth is taken for more warm-up."""
    later = kept[-max(count, 5 * len(kept) // 6) :]
    count = min(count, len(later))
    chosen = [later[-1 - at * len(later) // count] for at in reversed(range(count))]
    return {
        name: own.clone() for name, own in split(torch.stack(chosen, 1).flatten(0, 1), target.shapes).items()
    }


def _report(
    stage: str, state: _State, mixing: Mixing, warmup: int, chains: int, *, nuts: bool
) -> Convergence:
    details: dict[str, Any] = {
        "chains": chains,
        "rhat": mixing.r_hat,
        "ess": mixing.ess,
        "worst": mixing.worst,
    }
    details |= {"unmixed": mixing.unmixed, "warmup": warmup}
    rate = float(state.events) / state.sweeps
    details |= {"divergences": round(rate * state.sweeps * chains)} if nuts else {"acceptance": rate}
    converged = mixing.passes and not (nuts and rate > _DIVERGENT)
    return Convergence(stage, converged, warmup + state.sweeps, "log density", [], details)


def _snapshot(stage: str, state: _State, runtime: Runtime) -> None:
    tensors = {f"kept/{at}": sweep for at, sweep in enumerate(state.kept)}
    tensors |= {f"root/{at}": root for at, root in enumerate(state.metric.roots)}
    tensors |= {name: getattr(state, name) for name in _TENSORS} | {"scale": state.metric.scale}
    facts = {name: getattr(state, name) for name in ("solver_steps", "look", "sweeps", "stride")}
    runtime.checkpoint.save(stage, tensors | runtime.random_state(), facts)


def _restored(stage: str, target: ScoreTarget, runtime: Runtime) -> _State | None:
    if (found := runtime.checkpoint.load(stage)) is None:
        return None
    (tensors, facts), first = found, target.metric
    runtime.restore_random_state(tensors)
    kept = [tensors[f"kept/{at}"].clone() for at in range(sum(key.startswith("kept/") for key in tensors))]
    scale, *roots = (
        tensors[name].to(runtime.device)
        for name in ("scale", *(f"root/{at}" for at in range(len(first.roots))))
    )
    facts |= {name: tensors[name].to(runtime.device).clone() for name in _TENSORS}
    return _State(metric=Metric(scale, first.valleys, first.linked, roots), kept=kept, **facts)
