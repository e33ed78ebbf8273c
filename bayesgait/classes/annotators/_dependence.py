"""Why an item's labels are not independent given its class: some items are hard, and some mislead.

The crowd answers to an item's *apparent* class. On a hard item each annotator may perceive a look-alike of
that instead, and the true class of a misleading item is a look-alike too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._likeness import Likeness
from bayesgait.classes.annotators._matrices import Matrices, off_diagonal
from bayesgait.classes.annotators._sites import normal, record_shared, sample_shared
from bayesgait.core._settings._classes import ClassSettings

HARDEST = 0.4
"""A hard item's chance of being misperceived. Past one half, it could not be told from its look-alike."""
MOST_HARD = 0.5
"""The largest share of a class's items that are hard. If all could be, they would pass for poor labels."""
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Dependence:
    """For H levels of difficulty: 0 is clear, and 1 is hard. Leading dimensions are draws.

    Attributes
    ----------
    levels : (..., H, C)
        The share of each apparent class's items at each level.
    misleading : (..., H, C)
        The chance that such an item's true class is a look-alike.
    lookalikes : (..., C, C)
        What each class is taken for.
    """

    levels: Tensor
    misleading: Tensor
    lookalikes: Tensor

    @classmethod
    def none(cls, classes: int, like: Tensor) -> Self:
        """Independent labels: every item is clear, and none misleads."""
        others = off_diagonal(classes, like)
        return cls(like.new_ones(1, classes), like.new_zeros(1, classes), others / (classes - 1))

    @classmethod
    def among(cls, values: Mapping[str, Tensor], classes: int) -> Self:
        """From the values of a model's sites."""
        if "levels" not in values:
            return cls.none(classes, next(iter(values.values())))
        return cls(*(values[part.name] for part in fields(cls)))

    @property
    def independent(self) -> bool:
        return self.levels.shape[-2] == 1

    @property
    def _misperceived(self) -> Tensor:
        """(H, 1)"""
        return (
            HARDEST * torch.arange(self.levels.shape[-2], device=self.levels.device).to(self.levels)[:, None]
        )

    def _moved(self, joint: Tensor, chance: Tensor) -> Tensor:
        """(..., I, C) where (..., I, H, C) P(level, class) ends up, if it moves by (..., H, C) chance."""
        moved = (joint * chance.unsqueeze(-3)).sum(-2)
        return (joint.sum(-2) - moved).clamp(min=0) + moved @ self.lookalikes

    def perceived(self, joint: Tensor) -> Tensor:
        """(..., I, C) what another annotator perceives, from (..., I, H, C) P(level, apparent class)."""
        return self._moved(joint, self._misperceived)

    def true(self, joint: Tensor) -> Tensor:
        """(..., I, C) P(true class), from the same."""
        return self._moved(joint, self.misleading)

    def _by_class(self) -> Tensor:
        """(..., C, H, C) P(level, apparent class) for an item of each apparent class, without labels."""
        return self.levels.unsqueeze(-3) * (1 - off_diagonal(self.levels.shape[-1], self.levels))[:, None]

    def perception(self) -> Tensor:
        """(..., C, C) P(perceived | apparent), for an item whose level is not known."""
        return self.perceived(self._by_class())

    def truth(self) -> Tensor:
        """(..., C, C) P(true | apparent), likewise."""
        return self.true(self._by_class())

    def certain(self, apparent: Tensor, level: Tensor) -> Tensor:
        """(..., I, H, C) all the mass on these (..., I) apparent classes and levels."""
        levels, classes = self.levels.shape[-2:]
        states = nn.functional.one_hot(level.long() * classes + apparent.long(), levels * classes)
        return states.unflatten(-1, (levels, classes)).to(self.levels)

    def _log_likelihoods(self, columns: Tensor, chance: Tensor) -> Tensor:
        """(..., N, H, C) by level and apparent class, from (..., N, C) by the class that it may move to."""
        columns = columns.mT.contiguous()
        change = (self.lookalikes @ columns - columns).unsqueeze(-3)
        return ((columns + _TINY).unsqueeze(-3) + chance[..., None] * change).log().movedim(-1, -3)

    def cell_terms(self, votes: Votes, matrices: Matrices) -> Tensor:
        """(..., cells, H, C) the log-likelihood of each of the votes' cells, by level and apparent class."""
        return self._log_likelihoods(matrices.columns(*votes.cells[:2]), self._misperceived)

    def item_terms(
        self, votes: Votes, cell_terms: Tensor, expected: Tensor, batch: Tensor | None = None
    ) -> Tensor:
        """(..., I, H, C) log P(level, apparent class, labels, gold class), for all items or a ``batch``.

        ``expected`` (..., I or 1, C) is P(apparent class) before the item's own labels.
        """
        terms = votes.pool(cell_terms.movedim(-3, 0))
        if votes.gold is not None:
            items, classes = votes.known
            marks = nn.functional.one_hot(classes, votes.classes).to(terms)
            known = self._log_likelihoods(marks, self.misleading).expand(*terms.shape[1:-2], -1, -1, -1)
            terms = terms.index_add(0, items, known.movedim(-3, 0))
        # The items run along memory from here on: sums over a few adjacent numbers are several times slower.
        terms = (
            (terms if batch is None else terms[batch]).flatten(1).T.contiguous().view(*terms.shape[1:], -1)
        )
        prior = self.levels.log()[..., None] + expected.log().mT.unsqueeze(-3)
        return (terms + prior).movedim(-1, -3)

    def joint(self, votes: Votes, matrices: Matrices, expected: Tensor) -> Tensor:
        """(..., I, H, C) P(level, apparent class) given the labels and gold."""
        return normalised(self.item_terms(votes, self.cell_terms(votes, matrices), expected))

    def held_out(self, votes: Votes, matrices: Matrices, expected: Tensor) -> Tensor:
        """(..., N, C) the distribution of each label, judged by all but that label."""
        own = self.cell_terms(votes, matrices)
        others = self.item_terms(votes, own, expected).index_select(-3, votes.item)
        others = normalised(others - own.index_select(-3, votes.cells[2]))
        return matrices.answers(votes.annotator, self.perceived(others))


def log_total(terms: Tensor) -> Tensor:
    """(..., I) the log of the sum over (..., I, H, C) logarithms. Its gradient reuses the exponentials."""
    terms = terms.flatten(-2).mT
    peak = terms.detach().amax(-2)
    return (terms - peak.unsqueeze(-2)).exp().sum(-2).log() + peak


def normalised(terms: Tensor) -> Tensor:
    """(..., H, C) probabilities, from their logarithms up to a constant."""
    return terms.flatten(-2).mT.softmax(-2).mT.unflatten(-1, terms.shape[-2:])


def sample_dependence(settings: ClassSettings, likeness: Likeness) -> Dependence:
    """A class that is much like others has more hard items, and more clear ones that mislead.

    Clear and hard items each have a misleading rate, and each class its own departures from the two. So gold
    for doubtful items says little of the clear ones.
    """
    taken_for = likeness.similarity * likeness.log_balance.exp()
    exposure, like = taken_for.sum(-1), taken_for.new_zeros(())

    def log_odds(name: str, prior: tuple[float, float]) -> Tensor:
        """(..., C) from a shared rate, and each class's departure from it."""
        rate = sample_shared(name, dist.Beta(*like.new_tensor(prior)))
        own = sample_shared(f"{name}_by_class", normal(like, settings.class_sd, exposure.shape[-1]))
        return rate.logit(1e-6)[..., None] + own

    hard = MOST_HARD * (log_odds("difficulty", settings.difficulty_prior) + exposure.log()).sigmoid()
    when_clear = log_odds("misleading_rate", settings.misleading_prior) + exposure.log()
    when_hard = log_odds("hard_misleading_rate", settings.hard_misleading_prior)
    values = {
        "levels": torch.stack([1 - hard, hard], -2),
        "misleading": torch.stack(torch.broadcast_tensors(when_clear, when_hard), -2).sigmoid(),
        "lookalikes": (taken_for / exposure[..., None]).expand(*hard.shape, -1),
    }
    return Dependence(*(record_shared(name, value).to(like) for name, value in values.items()))
