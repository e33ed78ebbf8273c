"""From the guide to the posterior: Markov chains, which run until their diagnostics pass.

Each sweep is one Hamiltonian trajectory and the Gibbs steps. Both leave the exact posterior unchanged.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings import Settings
from bayesgait.engines._chains import Metric, trajectory, warm_up
from bayesgait.engines._nuts import nuts_step
from bayesgait.inputs._input_map import prefixed, section
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.inference._kept import Kept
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
_EXACT = 1000
"""Coordinates. The warm-up of more begins with the usual error in energy for each so many."""
_SLOW, _BATCH = 4, 5
"""Chains that fall short by this factor warm up once more, on the means of batches of so many draws."""
_TENSORS, _OF_METRIC = ("points", "step", "events", "drift"), ("scale", "valleys", "pace")


@dataclass
class _State:
    """The chains are judged next when they are ``look`` sweeps past their ``warmup``."""

    points: Tensor
    metric: Metric
    step: Tensor
    events: Tensor
    drift: Tensor
    solver_steps: int | None
    look: int
    warmup: int
    sweeps: int = 0


def run_chains(
    model: ScoreModel, guide: ScoreGuide, count: int, *, stage: str, settings: Settings, runtime: Runtime
) -> tuple[Convergence, Sites]:
    """The report, and at least ``count`` draws of every site, on the CPU, chain after chain."""
    nuts, options = settings.nuts if settings.engine == "nuts" else None, settings.chains
    chains, warmup = (nuts.chains, nuts.warmup) if nuts else (CHAINS, options.warmup)
    each = (nuts and nuts.draws) or math.ceil(count / chains)
    limit = warmup + max(each, (nuts and nuts.draws) or options.max_sweeps)
    judged, target = max(each, _JUDGED), ScoreTarget(model, guide, chains)
    first = each if settings.draws else min(judged, limit - warmup)

    def warmed(points: Tensor, metric: Metric, before: int) -> _State:
        def done(sweeps: int) -> None:
            runtime.progress(stage, before + sweeps, before + warmup + first)

        target.gibbs.steps, wanted = None, nuts.target_accept if nuts else _ACCEPTANCE
        target.gibbs.needed.clear()
        slack = max(1, points.shape[1] / _EXACT)
        points, metric, step = warm_up(target, points, metric, warmup, _leaps, done, wanted, slack)
        drift = torch.randn((chains, len(metric.scale)), device=runtime.device)
        solver_steps = max(target.gibbs.needed, default=None)
        return _State(points, metric, step, 0 * step, drift, solver_steps, first, before + warmup)

    data = guide.data.to("cpu")
    state, kept = _restored(stage, runtime) or (
        warmed(target.start, target.metric, 0),
        Kept.empty(target.shapes, judged, chains, data),
    )
    while True:
        target.gibbs.steps, leaps = state.solver_steps, _leaps(state.step)
        wanted = set(kept.wanted(state.look))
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
            if state.sweeps in wanted:
                kept.add(state.sweeps, sites)
            runtime.progress(stage, state.warmup + state.sweeps, state.warmup + state.look)
            if runtime.checkpoint.due():
                _snapshot(stage, state, kept, runtime)
        mixing = judge(model, kept.draws(), data, chains, options.r_hat)
        spent = state.warmup + state.sweeps
        if spent >= limit or (more := mixing.sweeps_wanted(state.sweeps)) is None:
            break
        first_look = spent == warmup + first and limit >= 2 * spent
        if first_look and not mixing.passes and mixing.shortfall > _SLOW:
            state = warmed(state.points, state.metric.widened(_batch_means(kept, target)), spent)
            kept.sweeps.clear()
        else:
            state.look = min(limit - state.warmup, more)
            kept.thin(state.look)
    runtime.progress(stage, spent, spent)
    return _report(stage, state, mixing, nuts=nuts is not None), kept.taken(each)


def _leaps(step: Tensor) -> int:
    return min(_MOST_LEAPS, math.ceil(_LENGTH / float(step)))


def _batch_means(kept: Kept, target: ScoreTarget) -> Tensor:
    """(n, size) points, in which what mixes quickly has averaged out."""
    batches = (kept.draws(slice(at, at + _BATCH)) for at in range(0, len(kept.sweeps), _BATCH))
    sites = ({name: value.to(target.start) for name, value in own.items()} for own in batches)
    return torch.cat([target.located(own).unflatten(0, (-1, len(target.start))).mean(0) for own in sites])


def _report(stage: str, state: _State, mixing: Mixing, *, nuts: bool) -> Convergence:
    chains, rate = len(state.points), float(state.events) / state.sweeps
    details: dict[str, Any] = {"chains": chains, "warmup": state.warmup, "unmixed": mixing.unmixed}
    details |= {"rhat": mixing.r_hat, "ess": mixing.ess, "worst": mixing.worst}
    details |= {"divergences": round(rate * state.sweeps * chains)} if nuts else {"acceptance": rate}
    converged = mixing.passes and not (nuts and rate > _DIVERGENT)
    return Convergence(stage, converged, state.warmup + state.sweeps, "log density", [], details)


def _snapshot(stage: str, state: _State, kept: Kept, runtime: Runtime) -> None:
    lists = {"linked": state.metric.linked, "roots": state.metric.roots}
    tensors = {f"{name}/{at}": one for name, own in lists.items() for at, one in enumerate(own)}
    tensors |= {name: getattr(state, name) for name in _TENSORS}
    tensors |= {name: getattr(state.metric, name) for name in _OF_METRIC}
    facts = {name: getattr(state, name) for name in ("solver_steps", "look", "warmup", "sweeps")}
    tensors |= prefixed(kept.sites, "kept/") | runtime.random_state()
    runtime.checkpoint.save(stage, tensors, facts | {"kept": kept.sweeps})


def _restored(stage: str, runtime: Runtime) -> tuple[_State, Kept] | None:
    if (found := runtime.checkpoint.load(stage)) is None:
        return None
    tensors, facts = found
    runtime.restore_random_state(tensors)

    def listed(name: str) -> list[Tensor]:
        own = section(tensors, f"{name}/")
        return [own[str(at)].to(runtime.device) for at in range(len(own))]

    metric: dict[str, Any] = {name: listed(name) for name in ("linked", "roots")}
    metric |= {name: tensors[name].to(runtime.device) for name in _OF_METRIC}
    facts |= {name: tensors[name].to(runtime.device) for name in _TENSORS}
    kept = Kept(section(tensors, "kept/"), facts.pop("kept"))
    return _State(metric=Metric(**metric), **facts), kept
