"""The score-based baselines of Shehata et al.: RankNet, DRA and SQCL, and their greedy thresholds.

The paper names these losses without formulas, so they are reconstructions. Each takes score differences and
labels squeezed to -1, 0 and 1.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels
from bayesgait.shehata._objective import PairObjective
from bayesgait.shehata._pairs import PairBatch

Loss = Callable[[Tensor, Tensor], Tensor]
_MARGIN = 1.0


def ranknet(difference: Tensor, sign: Tensor) -> Tensor:
    """Binary cross-entropy, with a tie as a half."""
    return functional.binary_cross_entropy_with_logits(difference, (sign + 1) / 2, reduction="none")


def dra(difference: Tensor, sign: Tensor) -> Tensor:
    """The signed linear contrastive loss."""
    return torch.where(sign == 0, difference.square() / 2, (_MARGIN - sign * difference).relu())


def sqcl(difference: Tensor, sign: Tensor) -> Tensor:
    """The signed quadratic contrastive loss."""
    return torch.where(sign == 0, difference, (_MARGIN - sign * difference).relu()).square() / 2


class RankingObjective(PairObjective):
    """For each attribute, network 0 learns the majority's labels, and network 1 + a annotator a's."""

    outputs = 1
    signs: Tensor

    def __init__(self, loss: Loss, labels: Labels, device: torch.device) -> None:
        super().__init__()
        self.loss, self.variants = loss, 1 + len(labels.annotators)
        self.register_buffer("signs", torch.tensor(labels.scale, device=device).sign().float())

    def differences(self, outputs: Tensor, batch: PairBatch) -> tuple[Tensor, Tensor]:
        """Eq. 1: (R, B) by the majority's network, and (N,) by each label's annotator's, as they saw it."""
        first, second = outputs[:, :, 0].chunk(2, -1)
        every = first - second
        own = every.take(
            (batch.attribute * self.variants + 1 + batch.annotator) * every.shape[2] + batch.place
        )
        return every[:, 0], torch.where(batch.flipped, -own, own)

    def forward(self, outputs: Tensor, batch: PairBatch) -> Tensor:
        common, own = self.differences(outputs, batch)
        majority = (self.loss(common, self.signs[batch.majority]) * batch.real).sum(1)
        totals = functional.pad(majority[:, None], (0, self.variants - 1)).flatten()
        network = batch.attribute * self.variants + 1 + batch.annotator
        return totals.index_add(0, network, self.loss(own, self.signs[batch.answer])).view(len(outputs), -1)


def greedy_thresholds(differences: np.ndarray, answers: Index, grades: int) -> np.ndarray:
    """(K - 1,) rising cuts, such that ``np.searchsorted(cuts, differences)`` matches many of the answers.

    From the cuts that reproduce the answers' frequencies, each in turn moves to its best place between its
    neighbours, until no move gains anything.
    """
    values, place = np.unique(differences, return_inverse=True)
    counts = np.zeros((len(values) + 1, grades), dtype=np.int64)
    np.add.at(counts, (place + 1, answers), 1)
    below = counts.cumsum(0)  # Row j counts the answers at the j smallest values.
    cuts = np.searchsorted(below.sum(1), np.concatenate([[0], below[-1].cumsum()]))
    moved = True
    while moved:
        moved = False
        for cut in range(1, grades):
            low, high = cuts[cut - 1], cuts[cut + 1] + 1
            gain = below[low:high, cut - 1] - below[low:high, cut]
            if gain.max() > gain[cuts[cut] - low]:
                cuts[cut], moved = low + gain.argmax(), True
    return np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])[cuts[1:-1]]
