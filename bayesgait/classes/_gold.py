"""What gold classes show that labels cannot: how often the whole crowd is wrong."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bayesgait.classes._consensus import Consensus, class_prior, joints
from bayesgait.classes._votes import Votes
from bayesgait.core._ids import Index
from bayesgait.core._settings._classes import ClassSettings
from bayesgait.runs._record import interval
from bayesgait.runs._summary import counted

SETTLED = 0.05
"""The crowd's error counts as measured when its interval reaches no further than this to either side."""
_SPOT_CHECKS = 0.25


def pick_for_gold(true: Tensor, allowed: NDArray[np.bool_], count: int, random: np.random.Generator) -> Index:
    """Positions among items with these (I, C) probabilities: the most doubtful first, and then spot checks.

    Only gold for clear items can show how often those mislead. So a quarter of the picks are spread evenly
    over the other items' classes and degrees of certainty.
    """
    order = random.permutation(np.flatnonzero(allowed))
    order = order[np.argsort(-torch.special.entr(true).sum(1).numpy()[order], kind="stable")]
    checks = int(_SPOT_CHECKS * count)
    if count >= len(order) or not checks:
        return order[:count]
    doubtful, rest = np.split(order, [count - checks])
    rest = rest[np.argsort(true.argmax(1).numpy()[rest], kind="stable")]
    marks = (random.random() + np.arange(checks)) * len(rest) / checks
    return np.append(doubtful, rest[marks.astype(np.int64)])


def crowd_error(votes: Votes, consensus: Consensus, level: float) -> list[str]:
    """The summary's lines on hard and misleading items, where the model has them."""
    draws = consensus.draws
    shares = class_prior(draws, consensus.expected).mean(-2, keepdim=True) * draws["levels"]
    moved = draws["misleading"] * (1 - draws["lookalikes"].diagonal(0, 1, 2))[:, None]
    wrong, hard = (shares * moved).sum((1, 2)).numpy(), 1 - float(shares[:, 0].sum(1).mean())
    low, high = np.quantile(wrong, interval(level))
    claim = f"the whole crowd takes {wrong.mean():.0%} of items for another class ({low:.0%} to {high:.0%})."
    # With fewer labels an item, the share of hard ones is only the prior's.
    lines = [f"Hard items, on which annotators err together: {hard:.0%}."] * bool(
        votes.item.bincount().max() > 2
    )
    if not (known := len(votes.known[0])):
        lines.append(f"Assumed, since labels cannot show it: {claim}")
    else:
        lines.append(f"From {counted(known, 'gold item')}: {claim}")
    if not known or high - low > 2 * SETTLED:
        lines.append(
            "  An expert's classes for some items would measure that, and settle the doubtful ones: "
            "`suggest --for-gold` picks them, and `fit --gold` reads them."
        )
    return lines


def held_out_gold(votes: Votes, items: Tensor, consensus: Consensus, settings: ClassSettings) -> Tensor:
    """(G, C) the probabilities of these gold items' classes, each as if its own were not known.

    Weighting a draw by the inverse of its chance of an item's gold class takes that out of the posterior.
    What inputs say of an item is its ``expected`` class, which has not seen its own labels or gold.
    """
    own = votes.select(items)
    assert own.gold is not None
    blocks = joints(replace(own, gold=None), settings, consensus.draws, consensus.expected[items])
    chances = torch.cat([dependence.true(joint) for dependence, joint in blocks]).double() + 1e-30
    of_gold = chances.gather(2, own.gold[:, None].expand(len(chances), -1, -1))
    return (chances * (-of_gold.log()).softmax(0)).sum(0)
