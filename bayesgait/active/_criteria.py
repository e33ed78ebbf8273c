"""The selection criteria of Long and Hua's section 4.

The paper takes the three for items from Ebert et al. (2012) without restating them, so their details here
are our choices.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.special import entr
from scipy.stats import rankdata

Floats = NDArray[np.float64]
NEIGHBOURS = 10
_BLOCK = 4_000_000


def entropy(probabilities: Floats) -> Floats:
    """(..., C) -> (...) in nats."""
    return entr(probabilities).sum(-1)


def margin(probabilities: Floats) -> Floats:
    """(I, C) -> (I,) the gap between the two likeliest classes."""
    top = np.partition(probabilities, -2, axis=-1)
    return top[:, -1] - top[:, -2]


def combine(uncertainty: Floats, density: Floats, beta: float) -> Floats:
    """(I,) beta rank(U) + (1 - beta) rank(D). Ranks, because the two have no common unit."""
    return beta * rankdata(uncertainty) + (1 - beta) * rankdata(density)


def correct_as_printed(accuracy: Floats, probabilities: Floats) -> Floats:
    """(A,) the paper's label-correct likelihood. It prefers the worst annotators if no class has 0.5."""
    top = probabilities.max()
    return accuracy * top + (1 - accuracy) * (1 - top)


def correct_likelihood(confusion: Floats, probabilities: Floats) -> Floats:
    """(A,) each annotator's chance of a right answer, from (A, C, C) matrices and the item's (C,) classes."""
    return confusion.diagonal(axis1=1, axis2=2) @ probabilities


@dataclass(frozen=True)
class DensityGraph:
    """The symmetric nearest-neighbour graph under Manhattan distance: (I, I) sparse Gaussian ``weights``."""

    weights: csr_array

    @classmethod
    def build(cls, points: Floats, neighbours: int = NEIGHBOURS) -> Self:
        """The Gaussian's width is the mean length of an edge. ``points`` is (I, D)."""
        count = len(points)
        neighbours = min(neighbours, count - 1)
        if not neighbours:
            return cls(csr_array((count, count)))
        everyone = torch.tensor(points, dtype=torch.float32, device="cpu")
        found, size = [], max(1, _BLOCK // count)
        for start in range(0, count, size):
            distances = torch.cdist(everyone[start : start + size], everyone, p=1)
            distances.diagonal(start).fill_(torch.inf)
            found.append(distances.topk(neighbours, largest=False))
        lengths, columns = (torch.cat(part).numpy().ravel() for part in zip(*found, strict=True))
        # The floor keeps an outlier's edges in the graph.
        values = np.exp(-0.5 * (lengths.astype(float) / (lengths.mean() or 1)) ** 2).clip(min=1e-100)
        rows = np.arange(count).repeat(neighbours)
        directed = coo_array((values, (rows, columns)), shape=(count, count)).tocsr()
        return cls(directed.maximum(directed.T).tocsr())

    def density(self) -> Floats:
        """(I,) each node's mean edge weight."""
        return self.weights.sum(1) / np.diff(self.weights.indptr).clip(min=1)

    def discount(self, density: Floats, picked: int) -> None:
        """Lower the density of a picked node's neighbours by its own, in place. None ever gains."""
        neighbours = self.weights.indices[self.weights.indptr[picked] : self.weights.indptr[picked + 1]]
        density[neighbours] -= max(density[picked], 0)
