"""Whether the chains have mixed, judged on what a run reports and in the unit that it reports it in."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bayesgait.engines._diagnostics import effective_draws, r_hat
from bayesgait.scores.model._blocks import Block, Shared, Sites
from bayesgait.scores.model._data import SUFFIX, ScoreData
from bayesgait.scores.model._likelihood import HABITS
from bayesgait.scores.model._model import ScoreModel, with_fixed
from bayesgait.scores.model._unit import reported

_FEW_VALUES = 200
"""Of a larger variable, the lowest estimate of an ESS is mostly the estimate's own noise."""
_AT_ONCE = 4096
_WORTH_WAITING = 500
"""Sweeps. See :attr:`Mixing.unmixed`."""
_POOLED = {*(f"{name}_spread" for name in ("acuity", "width", "spacing", "offset", "taste")), "concentration"}
"""These sum up the annotators' habits, and so cannot mix before all of those have."""


@dataclass(frozen=True)
class Mixing:
    """The largest R-hat and the smallest ESS of the reported quantities, and the ``worst`` one's name.

    Attributes
    ----------
    unmixed
        The sets of habits, of any table, that have not mixed. An odd annotator's answers can often be
        explained in several ways: by low acuity or large tastes, or by another width and transition matrix.
        Chains pass between those only rarely, and all give much the same response curve and the same scores.
        So the chains wait for these only if that will not take long, or not double their length.
    habits
        Their largest R-hat.
    """

    limit: float
    r_hat: float
    ess: float
    worst: str
    habits: float = 1.0
    unmixed: tuple[int, ...] = ()

    @property
    def passes(self) -> bool:
        return self.r_hat < self.limit and self.ess >= 5 / (self.limit - 1)

    @property
    def shortfall(self) -> float:
        """Roughly how many times as long the chains must be to pass; or, if they do, for the habits to."""
        by_r_hat = ((self.habits if self.passes else self.r_hat) ** 2 - 1) / (self.limit**2 - 1)
        return max(by_r_hat, 5 / (self.limit - 1) / max(self.ess, 1))

    def sweeps_wanted(self, sweeps: int) -> int | None:
        """How long the chains should be at the next look; None if they may stop."""
        if self.passes and (not self.unmixed or self.shortfall > max(2, _WORTH_WAITING / sweeps)):
            return None
        return round(sweeps * min(max(1.1 * self.shortfall, 1.2), 1.5)) + 1


@torch.no_grad()
def judge(model: ScoreModel, sites: Sites, data: ScoreData, chains: int, limit: float) -> Mixing:
    """``sites`` has the draws sweep after sweep."""
    watched: dict[str, Tensor] = {}
    habits: list[tuple[Tensor, Tensor]] = []
    sites, personal = with_fixed(sites, data), [block.name for block in data.personal]
    for table, (terms, shared) in zip(data.tables, reported(model, sites, data, personal), strict=True):
        score = shared.pop("score", terms.pop("score"))
        centre = score.mean(1, True)
        own = shared | terms | {"score": (score := score - centre)}
        own["spread of the scores"] = score.std(1, correction=0)
        if "boundaries" in own and table.observation.absolute:
            own["boundaries"] = own["boundaries"] - centre.mT
        own |= {name: own[name] - centre for name in ("subject_score",) if name in own}
        everyone = torch.arange(table.habits, device="cpu")
        for name in (name for name in HABITS if name in own):
            found = r_hat(_by_chain(own.pop(name), chains))
            habits.append((found, everyone.repeat_interleave(len(found) // table.habits)))
        habits += [_of_personal(block, sites, own, chains) for block in data.personal]
        watched |= {name + table.suffix: value for name, value in own.items() if value.numel()}

    of_habits, whose = map(torch.cat, zip(*habits, strict=True))
    unmixed = whose[of_habits >= limit].unique().tolist()
    if unmixed:
        watched = {name: own for name, own in watched.items() if name.partition(SUFFIX)[0] not in _POOLED}
    r_hats = {
        name: float(r_hat(_by_chain(values, chains)).nan_to_num(9).max()) for name, values in watched.items()
    }
    few = torch.cat([_by_chain(own, chains) for own in watched.values() if own[0].numel() <= _FEW_VALUES], 2)
    worst, ess = max(r_hats, key=r_hats.__getitem__), float(effective_draws(few).nan_to_num(0, 1e6).min())
    return Mixing(limit, r_hats[worst], ess, worst, float(of_habits.max()), tuple(unmixed))


def _by_chain(values: Tensor, chains: int) -> Tensor:
    return values.reshape(len(values) // chains, chains, -1).transpose(0, 1)


def _of_personal(block: Block, sites: Sites, in_unit: Sites, chains: int) -> tuple[Tensor, Tensor]:
    """Its values' R-hats, and whose they are. They are too many to put into the unit all at once."""
    assert isinstance(block.spread, Shared)
    assert block.habit is not None
    gain = in_unit[block.spread.name] / sites[block.spread.name]
    parts = zip(sites[block.name].split(_AT_ONCE, 1), block.attribute.split(_AT_ONCE), strict=True)
    return torch.cat([r_hat(_by_chain(part * gain[:, at], chains)) for part, at in parts]), block.habit
