"""Why an item's labels are not independent given its class: some items are hard, and some mislead.

The crowd answers to an item's *apparent* class. On a hard item each annotator may perceive a look-alike of
that instead, and the true class of a misleading item is a look-alike too.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._matrices import Matrices, even_mistakes

LEVELS, HARDEST = 3, 0.45
"""An item's difficulty is its chance of being misperceived, at one of these even steps from 0. Past one half,
a hard item could not be told from an item of its look-alike."""


def difficulties(like: Tensor) -> Tensor:
    """(H,) the chance of being misperceived at each level."""
    return torch.arange(LEVELS, dtype=like.dtype, device=like.device) * (HARDEST / (LEVELS - 1))


def difficulty_prior(like: Tensor) -> Tensor:
    """(H,) the Dirichlet prior of the levels' shares: two items in three are easy."""
    return 1 + 3 * (difficulties(like) == 0).to(like.dtype)


@dataclass(frozen=True, eq=False)
class Dependence:
    """Leading dimensions are draws.

    Attributes
    ----------
    difficulty : (..., H)
        The share of items at each level.
    misleading_rate : (...)
    lookalikes : (..., C, C)
        What each class is taken for: where the crowd's wrong answers go. The diagonal is zero.
    shares : (..., C)
        Of the apparent classes.
    """

    difficulty: Tensor
    misleading_rate: Tensor
    lookalikes: Tensor
    shares: Tensor

    @classmethod
    def of(cls, votes: Votes, matrices: Matrices, difficulty: Tensor, rate: Tensor, shares: Tensor) -> Self:
        # Someone who ignores the items says nothing of which classes look alike.
        beyond_chance = matrices.diagonals().mean(-1) - 1 / votes.classes
        mean = matrices.mean(votes.workload.to(beyond_chance) * beyond_chance.square())
        wrong = (mean + 1e-12) * even_mistakes(votes.classes, mean, normalised=False)
        return cls(difficulty, rate, wrong / wrong.sum(-1, keepdim=True), shares)

    def float(self) -> Self:
        return type(self)(*(value.float() for value in vars(self).values()))

    def misled(self) -> Tensor:
        """(..., C, C) P(true | apparent) for a misleading item.

        A look-alike that is rarer than the apparent class is accepted only in proportion. Otherwise the
        mistakes about a common class would swamp a rare one.
        """
        shares = self.shares + 1e-9
        moved = self.lookalikes * (shares.unsqueeze(-2) / shares.unsqueeze(-1)).clamp(max=1)
        return moved + (1 - moved.sum(-1)).clamp(min=0).diag_embed()

    def truth(self) -> Tensor:
        """(..., C, C) P(true | apparent)."""
        rate = self.misleading_rate[..., None, None]
        return rate * self.misled() + ((1 - rate[..., 0]) * torch.ones_like(self.shares)).diag_embed()

    def perception(self) -> Tensor:
        """(C, C) P(perceived | apparent), for an item whose level is not known."""
        mistaken = self.difficulty @ difficulties(self.difficulty)
        return torch.ones_like(self.shares).diag().lerp(self.lookalikes, mistaken)

    def perceive(self, apparent: Tensor, level: Tensor) -> Tensor:
        """(..., I, C) what is perceived of items with these (..., I) apparent classes and levels."""
        plain = nn.functional.one_hot(apparent.long(), self.shares.shape[-1]).to(self.lookalikes)
        return plain + difficulties(plain)[level.long(), None] * (plain @ self.lookalikes - plain)

    def joint(self, votes: Votes, matrices: Matrices, expected: Tensor) -> Tensor:
        """(I, H, C) P(level, apparent class), where (I, C) ``expected`` is before the item's own labels."""
        terms = self.item_terms(votes, self.label_terms(votes, matrices)) + expected.log()[:, None]
        return terms.flatten(1).softmax(1).view_as(terms)

    def perceived(self, joint: Tensor) -> Tensor:
        """(..., I, C) what another annotator perceives, from (..., I, H, C) P(level, apparent class)."""
        mistaken = (joint * difficulties(joint)[:, None]).sum(-2)
        return joint.sum(-2) - mistaken + mistaken @ self.lookalikes

    def label_terms(self, votes: Votes, matrices: Matrices) -> Tensor:
        """(..., N, H, C) each label's log-likelihood at each level and apparent class."""
        annotator, answer, cell = votes.cells
        plain = matrices.columns(annotator, answer)
        change = (plain @ self.lookalikes.mT - plain).unsqueeze(-2)
        mixed = plain.unsqueeze(-2) + difficulties(plain)[:, None] * change
        return mixed.clamp(min=1e-30).log().index_select(-3, cell)

    def item_terms(self, votes: Votes, label_terms: Tensor) -> Tensor:
        """(..., I, H, C) log P(level, labels, gold class | apparent class)."""
        shape = (*label_terms.shape[:-3], votes.items, *label_terms.shape[-2:])
        terms = label_terms.new_zeros(shape).index_add(-3, votes.item, label_terms)
        terms = terms + self.difficulty.log()[..., None, :, None]
        if votes.gold is None:
            return terms
        known = self.truth().mT[..., votes.gold.clamp(min=0), :].log()
        return terms + (known * (votes.gold >= 0)[:, None]).unsqueeze(-2)

    def log_weights(self, votes: Votes, matrices: Matrices) -> Tensor:
        """(..., I, C) log w: the likelihood of an item's labels and gold under each apparent class."""
        return self.item_terms(votes, self.label_terms(votes, matrices)).logsumexp(-2)

    def held_out(self, votes: Votes, matrices: Matrices, expected: Tensor) -> Tensor:
        """(..., N, C) what each label's annotator perceived, judged by all but that label.

        ``expected`` (I, C) is P(apparent class) before the item's own labels.
        """
        own = self.label_terms(votes, matrices)
        others = (self.item_terms(votes, own) + expected.log().to(own)[:, None]).index_select(
            -3, votes.item
        ) - own
        return self.perceived(others.flatten(-2).softmax(-1).view_as(others))

    def true_probabilities(self, apparent: Tensor, gold: Tensor | None = None) -> Tensor:
        """(..., I, C) from the same of the apparent class, and the (I,) gold classes or -1."""
        true = apparent @ self.truth()
        if gold is None:
            return true
        known = gold[:, None] == torch.arange(true.shape[-1], device=gold.device)
        return torch.where(gold[:, None] >= 0, known.to(true.dtype), true)
