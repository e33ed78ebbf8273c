"""The posterior from labels alone, by Hamiltonian chains that run until they agree."""

from dataclasses import replace

import torch
from pyro.ops.stats import split_gelman_rubin
from torch import Tensor

from bayesgait.classes._consensus import Consensus, Sites, average, with_accuracy
from bayesgait.classes._density import POINTS, Density
from bayesgait.classes._mean_field import MeanField
from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings import Settings
from bayesgait.engines._chains import Metric, trajectory, warm_up
from bayesgait.engines._ridges import find_ridges

STAGE = "Sampling by HMC"
_WARMUP, _ACCEPTANCE = 20, 0.7
_DISTANCE, _LEAPS = 2.0, (7, 20)
"""A trajectory goes about so many sds, within these numbers of steps, times the chains' ``reach``."""
_MOST_REACH = 4
_FEWEST = 50
_LONGEST = 6
"""The chains stop at so many times ``max_sweeps``."""
_RHAT = 1.1


class _Target:
    """No Gibbs step comes between two trajectories, so each starts from a density that is known already."""

    def __init__(self, density: Density, points: Tensor) -> None:
        self._density = density
        self._start = self._end = (points, *density(points))

    def density(self, points: Tensor) -> tuple[Tensor, Tensor]:
        self._end = self._start if points is self._start[0] else (points, *self._density(points))
        return self._end[1:]

    def advance(self, points: Tensor) -> tuple[Sites, Tensor]:
        (end, value, gradient), (_, old_value, old_gradient) = self._end, self._start
        taken = (points == end).all(1)
        self._start = points, value.where(taken, old_value), gradient.where(taken[:, None], old_gradient)
        return {}, points


def _leaps(step: Tensor, reach: float = 1.0) -> int:
    return round(reach * float((_DISTANCE / step).clamp(*_LEAPS)))


def run_chains(guide: MeanField, settings: Settings, runtime: Runtime) -> tuple[Consensus, Convergence]:
    """The draws are chain after chain. The chains grow by half until what the fit reports has a low R-hat."""
    density, noise = guide.density, torch.randn(POINTS, len(guide.sd), device=guide.sd.device)
    target = _Target(density, points := guide.mean + guide.sd * noise)
    # A crowd has long ridges: its bias against everyone's habits, or its skill against everyone's ability.
    metric = Metric.of(guide.sd, find_ridges(target, guide.mean, guide.sd, noise * density.shared()), [])
    points, metric, step = warm_up(target, points, metric, _WARMUP, _leaps, lambda _: None, _ACCEPTANCE)
    limit = _LONGEST * settings.classes.max_sweeps
    wanted = -(-guide.draw_count(settings) // POINTS)
    goal = count = min(max(_FEWEST, wanted), limit)
    kept: list[Tensor] = []
    sweeps, spacing, reach = 0, 1, 1.0
    while True:
        accepted = []
        while sweeps < goal:
            points, chance = trajectory(target, points, metric, step, _leaps(step, reach))
            target.advance(points)
            accepted.append(chance)
            sweeps += 1
            runtime.progress(STAGE, sweeps, goal)
            if sweeps % spacing == 0:
                kept.append(points)
            if len(kept) == 2 * count:
                kept, spacing = kept[1::2], 2 * spacing
        even = [kept[at * len(kept) // count] for at in range(count)]
        draws = with_accuracy(density.draws(torch.stack(even, 1).flatten(0, 1)), None)
        rhat, acceptance = _largest_rhat(draws), torch.cat(accepted).mean()
        if rhat < _RHAT or sweeps == limit:
            break
        # What mixes slowly is wider than it was measured to be, so trajectories lengthen too.
        goal, reach = min(goal + goal // 2, limit), min(goal / count, _MOST_REACH)
        step = step * (acceptance - _ACCEPTANCE).exp()
    trace = [float(density(points)[0].mean()) for points in even[:: max(1, count // 16)]]
    details = {"chains": POINTS, "rhat": rhat, "step_size": float(step), "acceptance": float(acceptance)}
    consensus = average(density.data.votes, settings.classes, draws)
    # The chains are never so short as a small request for draws would make them.
    thinned = torch.arange(wanted * POINTS, device="cpu") * count // wanted
    consensus = replace(consensus, draws={name: own[thinned] for name, own in draws.items()})
    return consensus, Convergence(STAGE, rhat < _RHAT, sweeps, "log density", trace, details)


def _largest_rhat(draws: Sites) -> float:
    """Of the classes' shares, the share of clear items, and nine in ten of the annotators' accuracies.

    Among hundreds of annotators the largest R-hat is mostly noise.
    """

    def rhat(values: Tensor) -> Tensor:
        return split_gelman_rubin(values.unflatten(0, (POINTS, -1))).nan_to_num(1.0)

    watched = [rhat(draws["frequencies"]).max(), rhat(draws["accuracy"]).quantile(0.9)]
    if "levels" in draws:
        watched.append(rhat((draws["levels"][:, 0] * draws["frequencies"]).sum(1)))
    return float(torch.stack(watched).max())
