"""Independent normals for the posterior of the annotators: the chains' start, and GEM's default M-step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from bayesgait.classes._consensus import Sites
from bayesgait.classes._data import ClassData
from bayesgait.classes._density import POINTS, Density
from bayesgait.classes._model import default_model
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._logits import FIXED_HABIT, typical_skill
from bayesgait.core._runtime import Convergence, Runtime, draw_count, isolated
from bayesgait.core._settings import Settings
from bayesgait.core._settings._classes import ClassSettings
from bayesgait.core._settings._svi import SVISettings
from bayesgait.engines._optimiser import optimise

STAGE = "Labels alone"
_STEPS, _RATE, FIRST_SD = 120, 0.15, 0.25
_SWAY = 0.2
"""Another start is worth trying if the annotators whom it distrusts gave this share of the labels."""
_USUAL_DRAWS = 320


@dataclass(frozen=True, eq=False)
class MeanField:
    """``mean`` and ``sd`` are (size,), in the coordinates of ``density``."""

    density: Density
    mean: Tensor
    sd: Tensor

    def improved(self, runtime: Runtime, steps: int, rate: float) -> tuple[Self, Convergence]:
        """Climb the ELBO. The noise is the same in every call, so that the results can be compared."""
        mean, log_sd = parameters = nn.ParameterList([self.mean.clone(), self.sd.log()])

        @torch.no_grad()
        def loss() -> Tensor:
            shift = _mirrored(POINTS, mean) * log_sd.exp()
            value, gradient = self.density(mean + shift)
            mean.grad, log_sd.grad = -gradient.mean(0), -(gradient * shift).mean(0) - 1
            return -value.mean() - log_sd.sum()

        with isolated(torch.initial_seed(), mean.device):
            report = optimise(
                loss,
                parameters,
                stage=STAGE,
                settings=SVISettings(learning_rate=rate),
                runtime=Runtime(runtime.device, runtime.progress),  # It is too short to need snapshots.
                steps=steps,
            )
        return type(self)(self.density, mean.detach(), log_sd.detach().exp()), report

    def draws(self, count: int) -> Sites:
        """(count, ...) by site, in mirrored pairs, and from the same noise in every call."""
        with isolated(torch.initial_seed(), self.mean.device):
            return self.density.draws(self.mean + self.sd * _mirrored(count, self.mean))

    def draw_count(self, settings: Settings) -> int:
        votes = self.density.data.votes
        size = len(self.mean) + votes.items + 2 * votes.classes**2
        return settings.draws or min(_USUAL_DRAWS, draw_count(None, size))


def _mirrored(count: int, like: Tensor) -> Tensor:
    noise = torch.randn(-(-count // 2), len(like), device=like.device)
    return torch.stack([noise, -noise], dim=1).flatten(0, 1)[:count]


def approximate(votes: Votes, settings: ClassSettings, runtime: Runtime) -> tuple[MeanField, Convergence]:
    """Fit the labels alone from each start that they suggest, and keep the one with the highest ELBO."""
    density = Density(default_model(settings), ClassData(votes, dtype=torch.float32))
    usual = _usual(votes, settings)
    means = [density.point(usual | start) for start in _starts(votes)]
    fits = [
        MeanField(density, mean, torch.full_like(mean, FIRST_SD)).improved(runtime, _STEPS, _RATE)
        for mean in means
    ]
    best, report = max(fits, key=lambda fit: fit[1].trace[-1])
    report.details["starts"] = [own.trace[-1] for _, own in fits]
    return best, report


def _usual(votes: Votes, settings: ClassSettings) -> Sites:
    """The centre of the prior, for the sites where that is not zero, and the answers' own shares."""
    given = votes.answer_counts().sum(0)
    weights = {
        "reluctance": settings.reluctance_prior,
        "inattentive": settings.inattentive_prior,
        "difficulty": settings.difficulty_prior,
        "misleading_rate": settings.misleading_prior,
        "hard_misleading_rate": settings.hard_misleading_prior,
    }
    values = {name: alpha / (alpha + beta) for name, (alpha, beta) in weights.items()}
    values |= {"skill": typical_skill(settings, votes.classes), "ability": 1}
    return {name: given.new_tensor(value) for name, value in values.items()} | {
        "frequencies": given + settings.frequency_prior,
        "accuracy": given.new_tensor(0.8),
    }


def _starts(votes: Votes) -> Iterator[Sites]:
    """Changes to the centre of the prior. From there alone, the majority would always be believed."""
    yield {}
    given = votes.answer_counts()
    own = given.sum(1)
    usage = given / own.clamp(min=1)[:, None]

    # Those who give mostly one answer may be ignoring the items. "Mostly" is relative: a class may be rare.
    variety = torch.where(own >= 5, 1 - usage.square().sum(1), torch.nan)
    tried = 0.0
    for share in (0.0, 0.3, 0.6):
        constant = variety <= share * variety.nan_to_num().max() + 1e-9
        sway = float(votes.workload[constant].sum())
        if sway >= max(_SWAY, tried + _SWAY / 2):
            tried = sway
            yield {
                "ability": (~constant).to(own),
                "habit": torch.where(constant[:, None], FIXED_HABIT * (usage - 1 / votes.classes), 0.0),
            }

    # Gold classes may show that much of the crowd is wrong.
    if votes.gold is not None:
        known = votes.gold[votes.item]
        checked, right = (known >= 0).to(own), (known == votes.answer).to(own)
        marks = torch.stack([right - checked / votes.classes, checked * 0.7 * (1 - 1 / votes.classes)], dim=1)
        beyond_chance, usual_share = own.new_ones(len(own), 2).index_add_(0, votes.annotator, marks).unbind(1)
        ability = beyond_chance / usual_share
        if float(votes.workload[ability < 0.3].sum()) >= _SWAY:
            yield {"ability": ability}
