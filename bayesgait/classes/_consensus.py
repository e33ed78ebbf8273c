"""The items' classes, averaged over posterior draws of the annotators."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._crowd import Crowd, crowd_means
from bayesgait.classes.annotators._dependence import Dependence
from bayesgait.classes.annotators._flip import flip_matrix, likelihood_of
from bayesgait.classes.annotators._matrices import matrices_in
from bayesgait.core._settings._classes import ClassSettings

Sites = dict[str, Tensor]
_BLOCK = 2_000_000


@dataclass(frozen=True)
class Consensus:
    """Beliefs about I items, and about the annotators.

    Attributes
    ----------
    expected : (I, C)
        P(apparent class) given everything but the item's own labels.
    apparent, true : (I, C)
        The posterior of the apparent class, and of the true one.
    draws
        (S, ...) by site, with the annotators' ``accuracy``.
    estimate : (A,) or None
        The accuracies, where they were maximised.
    outlier : (I,) or None
        q(z = 1), where there are inputs.
    """

    expected: Tensor
    apparent: Tensor
    true: Tensor
    draws: Sites
    estimate: Tensor | None = None
    outlier: Tensor | None = None

    @property
    def log_weights(self) -> Tensor:
        """(I, C) log w: what an item's labels say of its class, with the annotators integrated out."""
        return (self.apparent / self.expected).clamp(min=1e-30).log()

    def crowd(self) -> Crowd:
        means = crowd_means(self.draws, classes := self.true.shape[1])
        if self.estimate is not None:
            means |= {"accuracy": self.estimate, "confusion": flip_matrix(self.estimate, classes)}
        return Crowd(means)


def class_prior(draws: Mapping[str, Tensor], expected: Tensor | None) -> Tensor:
    """(..., I or 1, C) P(apparent class) under each draw: the classes' shares, or else what inputs say."""
    if "frequencies" in draws:
        return draws["frequencies"].unsqueeze(-2)
    assert expected is not None
    return expected.float()


def joints(
    votes: Votes, settings: ClassSettings, draws: Sites, expected: Tensor | None
) -> Iterator[tuple[Dependence, Tensor]]:
    """For one block of B draws after another: their dependence, and (B, I, H, C) P(level, apparent class)."""
    size = max(1, _BLOCK // (max(votes.items, len(votes.cells[0]), votes.classes) * votes.classes * 3))
    for begin in range(0, len(draws["accuracy"]), size):
        block = {name: value[begin : begin + size] for name, value in draws.items()}
        dependence, matrices = Dependence.among(block, votes.classes), matrices_in(block)
        prior = class_prior(block, expected)
        yield dependence, dependence.joint(votes, likelihood_of(matrices, settings), prior)


def with_accuracy(draws: Sites, expected: Tensor | None) -> Sites:
    """Add each annotator's chance of naming the apparent class, where that is not a site already."""
    if "accuracy" in draws:
        return draws
    shares = class_prior(draws, expected).mean(-2, keepdim=True)
    right = matrices_in(draws).right_answers(Dependence.among(draws, shares.shape[-1]).perception())
    return draws | {"accuracy": (right * shares).sum(-1)}


def average(votes: Votes, settings: ClassSettings, draws: Sites, expected: Tensor | None = None) -> Consensus:
    """``expected`` (I, C) comes from the inputs, if there are any."""
    draws, totals = with_accuracy(draws, expected), votes.item.new_zeros((), dtype=torch.float64)
    for dependence, joint in joints(votes, settings, draws, expected):
        totals = totals + torch.stack([joint.sum((0, 2)), dependence.true(joint).sum(0)]).double()
    if expected is None:
        expected = draws["frequencies"].mean(0).double().expand(votes.items, -1)
    apparent, true = totals / totals.sum(-1, keepdim=True)
    return Consensus(expected, apparent, votes.with_gold(true), draws)
