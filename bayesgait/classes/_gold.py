"""What gold classes show that labels cannot: how often the whole crowd is wrong."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import betaincinv
from torch import Tensor

from bayesgait.classes._consensus import Consensus, fit_consensus
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._dependence import Dependence
from bayesgait.core._ids import Index
from bayesgait.core._settings._classes import ClassSettings
from bayesgait.runs._record import interval
from bayesgait.runs._summary import counted

SETTLED = 0.05
"""The crowd's error counts as measured when its 90% interval reaches no further than this to either side."""
_FOLDS, _NODES = 5, 2000


@dataclass(frozen=True, eq=False)
class GoldEvidence:
    """The evidence on the misleading rate, whose Beta ``prior`` this holds.

    Attributes
    ----------
    apparent : (I, C)
        P(apparent class), apart from the item's own gold.
    gold, labels : (I,) long
        Each item's known class or -1, and its number of labels.
    """

    dependence: Dependence
    apparent: Tensor
    gold: Tensor
    labels: Tensor
    prior: tuple[float, float]

    @classmethod
    def of(cls, votes: Votes, consensus: Consensus, prior: tuple[float, float]) -> Self:
        crowd, dependence = consensus.crowd, consensus.crowd.dependence
        assert dependence is not None
        apparent = dependence.joint(replace(votes, gold=None), crowd.matrices, consensus.expected).sum(1)
        gold = votes.item.new_full((votes.items,), -1) if votes.gold is None else votes.gold
        return cls(dependence, apparent, gold, votes.item.bincount(minlength=votes.items), prior)

    def draw_rates(self, count: int) -> Tensor:
        """(S,) from the misleading rate's posterior on a fine grid. Without gold, that is its prior."""
        # Cells of equal prior mass, and cells of equal width, for gold that goes far against the prior.
        even = np.linspace(0, 1, _NODES + 1)
        edges = np.union1d(even, betaincinv(*self.prior, even))
        rates = torch.from_numpy(edges[1:] + edges[:-1]).clamp(2e-9, 2 - 2e-9) / 2
        known = (self.gold >= 0).nonzero()[:, 0]
        plain = self.apparent[known, self.gold[known]]
        misled = (self.apparent[known] @ self.dependence.misled()).gather(1, self.gold[known, None])[:, 0]
        density = torch.distributions.Beta(*rates.new_tensor(self.prior)).log_prob(rates)
        density += torch.cat([plain.lerp(misled, part[:, None]).log().sum(1) for part in rates.split(100)])
        mass = (density + torch.from_numpy(np.diff(edges)).log()).softmax(0)
        return rates[torch.multinomial(mass, count, replacement=True)].float()

    def information(self) -> NDArray[np.float64]:
        """(I,) the Fisher information about that rate in each item's true class, or 0 if it is known."""
        slope = self.apparent @ self.dependence.misled() - self.apparent
        information = (slope.square() / self.dependence.true_probabilities(self.apparent)).sum(1)
        return torch.where((self.labels > 0) & (self.gold < 0), information + 1e-9, 0).numpy()

    def pick(self, count: int, allowed: NDArray[np.bool_], random: np.random.Generator) -> Index:
        """Positions of items, each taken with a chance in proportion to its information.

        The most informative are those that the crowd is surest of. Taking only those would flatter it, so
        the sample is systematic over the classes and the degrees of certainty.
        """
        weight, (chance, label) = self.information() * allowed, self.apparent.max(1)
        order = np.lexsort((chance.numpy(), label.numpy()))
        order = order[weight[order] > 0]
        if count >= len(order):
            return random.permutation(order)
        share, certain = weight[order], np.zeros(len(order), dtype=bool)
        while (share := share * (count - certain.sum()) / share.sum()).max() > 1:
            certain |= share > 1
            share[certain] = 0
        marks = random.random() + np.arange(count - certain.sum())
        return random.permutation(np.append(order[certain], order[np.searchsorted(share.cumsum(), marks)]))

    def findings(self, rates: Tensor, level: float) -> list[str]:
        """The summary's lines, from (S,) draws of the rate."""
        dependence, known, information = self.dependence, int((self.gold >= 0).sum()), self.information()
        moved = float(dependence.shares @ (1 - dependence.misled().diagonal()))
        wrong = moved * float(dependence.misleading_rate)
        low, high = np.quantile(moved * rates.numpy(), interval(level))
        lacking = (moved * 1.645 / SETTLED) ** 2 - 1 / max(float(rates.var(correction=0)), 1e-12)
        each = np.square(information).sum() / information.sum() if information.any() else math.inf
        needed = min(10 * math.ceil(lacking / each / 10), int(np.count_nonzero(information)))
        claim = f"the whole crowd takes {wrong:.0%} of items for another class ({low:.0%} to {high:.0%})"
        hard = f"Hard items, on which annotators err together: {1 - float(dependence.difficulty[0]):.0%}."
        lines = [hard] if self.labels.max() > 2 else []  # With fewer labels it is only the prior's share.
        lines += [
            f"From {counted(known, 'gold item')}: {claim}."
            if known
            else f"Assumed, since labels cannot show it: {claim}.",
        ]
        if needed > 0:
            items = counted(needed, "more item" if known else "item")
            lines.append(
                f"  The true classes of about {items} would settle that: "
                "`suggest --for-gold` picks them, and `fit --gold` reads them."
            )
        return lines


def held_out_gold(
    votes: Votes, consensus: Consensus, settings: ClassSettings, *, with_inputs: bool
) -> tuple[Tensor, Tensor]:
    """The (G,) gold items that anything else speaks of, and their (G, C) probabilities without their gold.

    The annotators and the misleading rate are fitted again without each fifth of the gold. What inputs say of
    an item is its ``expected`` class, which has not seen its own labels or gold.
    """
    assert votes.gold is not None
    labelled = votes.item.bincount(minlength=votes.items) > 0
    known = ((votes.gold >= 0) & (labelled | with_inputs)).nonzero()[:, 0]
    chances = consensus.probabilities[known]
    for fold in range(min(_FOLDS, len(known))):
        rest = replace(votes, gold=votes.gold.index_fill(0, known[fold::_FOLDS], -1))
        priors = consensus.expected[None] if with_inputs else None
        refit = fit_consensus(rest, settings, with_inputs=with_inputs, priors=priors)[0]
        found, dependence = refit.probabilities[known[fold::_FOLDS]], refit.crowd.dependence
        chances[fold::_FOLDS] = found if dependence is None else dependence.true_probabilities(found)
    return known, chances
