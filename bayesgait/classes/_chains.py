"""The posterior from labels alone, by Hamiltonian chains that run until they agree."""

import torch
from pyro.ops.stats import split_gelman_rubin
from torch import Tensor

from bayesgait.classes._consensus import Sites, with_accuracy
from bayesgait.classes._density import POINTS
from bayesgait.classes._mean_field import MeanField
from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings import Settings
from bayesgait.engines._hmc import hmc_step, tuned
from bayesgait.engines._ridges import Ridges

STAGE = "Sampling by HMC"
_WINDOWS = (4, 8, 8)
"""Sweeps of the warm-up. The ridges are measured again between windows."""
_DISTANCE, _LEAPS = 2.0, (7, 20)
"""A trajectory goes about so many sds, within these numbers of steps, times the chains' ``reach``."""
_MOST_REACH = 4
_FEWEST = 50
_LONGEST = 6
"""The chains stop at so many times ``max_sweeps``."""
_RHAT = 1.1


class _Chains:
    """The chains move in coordinates where the posterior is roughly standard normal.

    A crowd has long ridges: its bias against everyone's habits, or its skill against everyone's ability.
    """

    def __init__(self, guide: MeanField) -> None:
        self.guide, noise = guide, torch.randn(POINTS, len(guide.sd), device=guide.sd.device)
        self.ridges = Ridges.find(self._standardised, noise * guide.density.shared())
        self.points, self.step = self.ridges.stretch(noise, -1), noise.new_tensor(0.2)
        self.reach = 1.0
        self._known: tuple[Tensor, Tensor] | None = None

    def _standardised(self, points: Tensor) -> tuple[Tensor, Tensor]:
        value, gradient = self.guide.density(torch.addcmul(self.guide.mean, self.guide.sd, points))
        return value, gradient * self.guide.sd

    def _density(self, points: Tensor) -> tuple[Tensor, Tensor]:
        value, gradient = self._standardised(self.ridges.stretch(points))
        return value, self.ridges.stretch(gradient)

    def sweep(self) -> tuple[Tensor, Tensor]:
        """One trajectory of each chain: its chance of acceptance, and the gradient where it ends up."""
        seen = [self._known or self._density(self.points)]

        def density(points: Tensor) -> tuple[Tensor, Tensor]:
            if points is not self.points:
                seen[1:] = [self._density(points)]
            return seen[-1]

        leaps = round(self.reach * float((_DISTANCE / self.step).clamp(*_LEAPS)))
        moved, acceptance, gradient = hmc_step(density, self.points, self.step, leaps)
        value = torch.where((moved == self.points).all(1), seen[0][0], seen[1][0])
        self.points, self._known = moved, (value, gradient)
        return acceptance, gradient

    def warm_up(self) -> None:
        for window, sweeps in enumerate(_WINDOWS, 1):
            gradients = []
            for sweep in range(sweeps):
                acceptance, gradient = self.sweep()
                self.step = tuned(self.step, acceptance, sweep)
                gradients.append(gradient)
            if window < len(_WINDOWS):
                standardised = self.ridges.stretch(self.points)
                self.ridges = self.ridges.narrowed(torch.cat(gradients))
                self.points, self._known = self.ridges.stretch(standardised, -1), None

    def positions(self) -> Tensor:
        """(POINTS, size) in the density's own coordinates."""
        return torch.addcmul(self.guide.mean, self.guide.sd, self.ridges.stretch(self.points))


def run_chains(guide: MeanField, settings: Settings, runtime: Runtime) -> tuple[Sites, Convergence]:
    """Draws, chain after chain. The chains grow by half until what the fit reports has a low R-hat."""
    chains, limit = _Chains(guide), _LONGEST * settings.classes.max_sweeps
    chains.warm_up()
    goal = count = min(max(_FEWEST, -(-guide.draw_count(settings) // POINTS)), limit)
    kept: list[Tensor] = []
    sweeps, spacing = 0, 1
    while True:
        accepted = []
        while sweeps < goal:
            accepted.append(chains.sweep()[0])
            sweeps += 1
            runtime.progress(STAGE, sweeps, goal)
            if sweeps % spacing == 0:
                kept.append(chains.positions())
            if len(kept) == 2 * count:
                kept, spacing = kept[1::2], 2 * spacing
        even = [kept[at * len(kept) // count] for at in range(count)]
        draws = with_accuracy(guide.density.draws(torch.stack(even, 1).flatten(0, 1)), None)
        rhat = _largest_rhat(draws)
        if rhat < _RHAT or sweeps == limit:
            break
        # What mixes slowly is wider than it was measured to be, so trajectories lengthen too.
        goal, chains.reach = min(goal + goal // 2, limit), min(goal / count, _MOST_REACH)
        chains.step = tuned(chains.step, torch.cat(accepted), 0)
    trace = [float(guide.density(points)[0].mean()) for points in even[:: max(1, count // 16)]]
    details = {
        "chains": POINTS,
        "rhat": rhat,
        "step_size": float(chains.step),
        "acceptance": float(torch.cat(accepted).mean()),
    }
    return draws, Convergence(STAGE, rhat < _RHAT, sweeps, "log density", trace, details)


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
