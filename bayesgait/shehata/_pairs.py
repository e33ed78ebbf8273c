"""Comparisons grouped by pair, which is the unit of Shehata et al.'s losses and metrics."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._ids import Index, take
from bayesgait.core._labels import Labels


@dataclass(frozen=True, eq=False)
class PairBatch:
    """B pairs of each attribute, with all their N labels.

    Attributes
    ----------
    items : (R, 2B)
        The first items, then the second.
    real : (R, B)
        False in the places that pad an attribute with fewer pairs.
    shares : (K, R, B)
        Eq. 8.
    majority : (R, B)
    attribute, place : (N,)
        Where each label's pair is.
    flipped : (N,)
        Whether the label's annotator saw the pair the other way round.
    annotator, answer : (N,)
        The answer is as it was given.
    """

    items: Tensor
    real: Tensor
    shares: Tensor
    majority: Tensor
    attribute: Tensor
    place: Tensor
    flipped: Tensor
    annotator: Tensor
    answer: Tensor


class Pairs:
    """The P distinct (attribute, pair of items), each the way round in which it first appears.

    Attributes
    ----------
    first, second, attribute : (P,)
    pair, flipped : (N,)
        Each label's pair, and whether its row has the sides swapped.
    answer : (N,)
        Each label's grade, turned to its pair's way round.
    shares : (P, K)
        The share of a pair's labels on each grade (Eq. 8).
    majority : (P,)
        The commonest grade. Of several: the nearest to the pair's mean, then the mildest, then the lower.
    """

    def __init__(self, labels: Labels) -> None:
        assert labels.second is not None
        self.labels = labels
        items, grades = len(labels.items), len(labels.scale)
        low, high = np.minimum(labels.item, labels.second), np.maximum(labels.item, labels.second)
        keys = (labels.attribute * items + low) * items + high
        _, row, self.pair, sizes = np.unique(keys, True, True, True)
        self.first, self.second, self.attribute = labels.item[row], labels.second[row], labels.attribute[row]
        self.flipped = labels.item != self.first[self.pair]
        self.answer = np.where(self.flipped, grades - 1 - labels.answer, labels.answer)
        counts = np.zeros((len(row), grades), dtype=np.int64)
        np.add.at(counts, (self.pair, self.answer), 1)
        self.shares, self.majority = counts / sizes[:, None], _majority(counts, np.array(labels.scale))
        self._rows = np.split(np.argsort(self.pair, kind="stable"), np.cumsum(sizes)[:-1])
        self._members = [np.flatnonzero(self.attribute == at) for at in range(len(labels.attributes))]

    def __len__(self) -> int:
        return len(self.first)

    def questions(self) -> pd.DataFrame:
        """The pairs as queries that name no annotator."""
        items, attributes = self.labels.items, self.labels.attributes
        sides = {"first": take(items, self.first), "second": take(items, self.second)}
        return pd.DataFrame(sides | {"attribute": take(attributes, self.attribute)})

    def steps(self, size: int) -> int:
        """Batches in an epoch."""
        return -(-max(map(len, self._members)) // size)

    def epoch(self, size: int, device: torch.device) -> Iterator[PairBatch]:
        """Every pair once, in an order from torch's generator, in even batches of at most ``size``."""
        steps = self.steps(size)
        shuffled = [own[torch.randperm(len(own), device="cpu").numpy()] for own in self._members]
        for step in range(steps):
            yield self._batch([own[step::steps] for own in shuffled], device)

    def whole(self, device: torch.device) -> PairBatch:
        """One batch, whose real places are the pairs in order."""
        return self._batch(self._members, device)

    @property
    def batch_places(self) -> Index:
        """(N,) where each label stands in :meth:`whole`."""
        return np.argsort(np.concatenate(self._rows))

    def _batch(self, members: list[Index], device: torch.device) -> PairBatch:
        lengths = np.array([len(own) for own in members])
        real = np.arange(lengths.max()) < lengths[:, None]
        padded = np.zeros(real.shape, dtype=np.int64)
        padded[real] = np.concatenate(members)
        by_pair = [self._rows[pair] for pair in padded[real]]
        rows, sizes = np.concatenate(by_pair), [len(own) for own in by_pair]
        fields = (
            np.concatenate([self.first[padded], self.second[padded]], 1),
            real,
            np.ascontiguousarray(self.shares[padded].transpose(2, 0, 1), dtype=np.float32),
            self.majority[padded],
            *(np.repeat(index, sizes) for index in real.nonzero()),
            self.flipped[rows],
            self.labels.annotator[rows],
            self.labels.answer[rows],
        )
        return PairBatch(*(torch.from_numpy(field).to(device, non_blocking=True) for field in fields))


def _majority(counts: Index, grades: Index) -> Index:
    from_mean = np.abs(grades * counts.sum(1, keepdims=True) - (counts @ grades)[:, None])
    return np.lexsort((np.broadcast_to(np.abs(grades), counts.shape), from_mean, -counts))[:, 0]
