"""Quick linear readings of the labels: scores, and how each annotator goes with the others."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bayesgait.scores.inference._design import Design, LinearGaussian
from bayesgait.scores.model._data import Table

REVERSED = -2.5
"""The agreement, in sds, below which an annotator is taken to reverse the scale."""
_ROUNDS, _SIFTING_ROUNDS = 4, 12
_PRIOR_LABELS = 4.0
_COMPARED = 40
_SHARES = (0.5, 0.4, 0.1)
"""Of faithful, guessing and reversed annotators, for a table in which many are guessing."""


@dataclass(frozen=True, eq=False)
class Reading:
    """Ridge regression of the labels' normal scores, with these (H,) slopes for the annotators.

    Attributes
    ----------
    score : (U,)
    fitted, others : (N,)
        Each label's fitted signal, and roughly what that would be without the label itself.
    products, squares, agreement : (H,)
        Sums of ``others`` times the labels and times itself, and the first of those in sds.
    """

    slope: Tensor
    score: Tensor
    fitted: Tensor
    others: Tensor
    products: Tensor
    squares: Tensor
    agreement: Tensor

    @property
    def kinds(self) -> Tensor:
        """(H, 3) the log odds that each annotator is faithful, guessing or reversed."""
        sign = self.products.new_tensor([1, 0, -1])
        gain = sign * self.products[:, None] - 0.5 * sign.abs() * self.squares[:, None]
        return gain + self.products.new_tensor(_SHARES).log()

    @property
    def _upheld(self) -> Tensor:
        """:attr:`kinds`, but for the kind that contradicts the slope which the annotator was read with."""
        return self.kinds.masked_fill(self.slope[:, None] * self.slope.new_tensor([1, 0, -1]) < 0, -torch.inf)

    @property
    def evidence(self) -> float:
        """How well the labels predict each other, in nats beyond guessing."""
        return float(self._upheld.logsumexp(-1).sum())

    def informative(self, data: Table) -> float:
        """The share of the labels that come from annotators who probably do not guess."""
        return float(data.workload[self._upheld.softmax(-1)[:, 1] < 0.2].sum() / data.workload.sum())


def reweighted(data: Table, design: Design, target: Tensor) -> Reading:
    """Everyone starts alike, and then counts by their slope on what the others say."""
    found = _read(data, design, target, torch.ones_like(data.workload))
    for _ in range(_ROUNDS - 1):
        size = found.squares.sum().clamp_min(1e-9)
        typical, prior = (found.products.abs().sum() / size).clamp_min(0.1), _PRIOR_LABELS * size / len(data)
        # Capped, or one emphatic annotator would set the scores alone and then seem to contradict the rest.
        slope = ((found.products.abs() / typical + prior) / (found.squares + prior)).clamp_max(1.5)
        doubtful = torch.where(found.products < 0, prior / (found.squares + prior), slope)
        found = _read(data, design, target, torch.where(found.agreement < REVERSED, -slope, doubtful))
    return found


def sifted(data: Table, design: Design, target: Tensor) -> Reading:
    """Each annotator counts by their chance of not guessing, starting from those who agree best."""
    found = _read(data, design, target, _agreeing(data, target))
    for _ in range(_SIFTING_ROUNDS):
        chances = found.kinds.softmax(-1)
        found = _read(data, design, target, 0.3 * found.slope + 0.7 * (chances[:, 0] - chances[:, 2]))
    return found


def self_agreement(data: Table, target: Tensor) -> Tensor:
    """(H,) how many sds the products of an annotator's own labels of the same item add up to."""
    found = torch.zeros_like(data.workload)
    if (load := data.load("taste")) is None:
        return found
    tastes, design = load
    centred = (
        target
        - (found.index_add(0, data.habit, target) / data.workload.clamp_min(1))[data.habit] * data.sided
    )
    total, squares, fourths = (
        found.new_zeros(tastes.size).index_add(
            0, design.index.flatten(), (design.weight * centred).flatten() ** power
        )
        for power in (1, 2, 4)
    )
    products, variance = (
        found.index_add(0, tastes.habit, part)  # type: ignore[arg-type]
        for part in (total**2 - squares, 2 * (squares**2 - fourths))
    )
    return products / variance.clamp_min(1e-9).sqrt()


def _agreeing(data: Table, target: Tensor) -> Tensor:
    """(H,) the leading eigenvector of the busiest annotators' mutual agreement, and 0 for the rest."""
    busiest = data.workload.argsort(descending=True, stable=True)[:_COMPARED]
    size = data.items * data.attributes
    place = torch.full_like(data.workload, len(busiest), dtype=torch.int64)
    place[busiest] = torch.arange(len(busiest), device=place.device)
    views = target.new_zeros((len(busiest) + 1) * size)
    for sign, side in zip((1, -1), data.sides, strict=False):
        views.index_add_(0, place[data.habit] * size + side, target, alpha=sign)
    views = views.view(-1, size)[:-1]
    if data.second is None:  # An annotator's severity is no agreement.
        views = views - views.sum(1, True) / (views != 0).sum(1, True).clamp_min(1) * (views != 0)
    agreement = (views @ views.T) / (views.square() @ views.square().T).sqrt().clamp_min(1e-9)
    vector = torch.linalg.eigh(agreement.fill_diagonal_(0))[1][:, -1]
    vector = vector * torch.where(vector.sum() < 0, -1, 1) / vector.abs().max()
    return target.new_zeros(data.habits).index_copy_(0, busiest, vector)


def _read(data: Table, design: Design, target: Tensor, slope: Tensor) -> Reading:
    own = slope[data.habit]
    gaussian = LinearGaussian(design, own.square()[:, None], slope.new_ones((design.size, 1)))
    score = gaussian.solve(design.totals((own * target)[:, None]))
    fitted, spread = design.signals(score)[:, 0], design.signals(1 / gaussian.diagonal, squared=True)[:, 0]
    # The diagonal overstates a label's leverage in a small graph, which would make agreement look reversed.
    leverage = (spread * own.square() * (1 if data.second is None else 1 - 1 / data.items)).clamp_max(0.4)
    others = fitted - leverage / (1 - leverage) * (target / own.where(own.abs() > 1e-3, 1e-3) - fitted)
    products, squares, variance = (
        torch.zeros_like(slope).index_add_(0, data.habit, values)
        for values in (target * others, others.square(), (target * others).square())
    )
    return Reading(
        slope, score[:, 0], fitted, others, products, squares, products / variance.sqrt().clamp_min(1e-9)
    )
