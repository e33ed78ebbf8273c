"""Long and Hua's choice of items, and of three annotators for each, by the criteria of their section 4.

The paper takes the three for items from Ebert et al. (2012) without restating them, so their details here
are our choices.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.stats import rankdata

from bayesgait.active._beliefs import BOTH, Active, Floats, Panel, entropy
from bayesgait.active._qlearning import Criteria
from bayesgait.core._ids import Index

ANNOTATORS_PER_ITEM = 3
NEIGHBOURS = 10
_BLOCK = 4_000_000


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


def choose_by_criteria(
    probabilities: Floats,
    panel: Panel,
    allowed: NDArray[np.bool_],
    count: int,
    *,
    criteria: Criteria,
    graph: DensityGraph | None,
    taken: Index,
    room: Index,
    printed: bool,
    random: np.random.Generator,
    active: Active = BOTH,
    per_item: int = ANNOTATORS_PER_ITEM,
) -> list[tuple[int, int]]:
    """Up to ``count`` (item, annotator), best first. Items come round again only when all have been taken.

    Parameters
    ----------
    probabilities : (I, C)
    allowed : (I, A)
        The questions that may be asked.
    taken
        The items asked about so far.
    room : (A,)
        How many questions each annotator can take.
    printed
        Rank annotators exactly as the paper does. Otherwise their accuracies are drawn from the posterior,
        so that a bad start starves nobody, and the label-correct likelihood is the chance of a right answer.
    """
    allowed, room = allowed & (room > 0), room.copy()
    uncertainty = entropy(probabilities) if criteria.uncertainty == "entropy" else -margin(probabilities)
    density = np.zeros(len(allowed)) if graph is None else graph.density()
    visits = np.zeros(len(allowed), dtype=np.int64)

    def take(item: int) -> None:
        visits[item] += 1
        if graph is not None:
            graph.discount(density, item)

    for item in taken:
        take(item)
    chosen: list[tuple[int, int]] = []
    while len(chosen) < count and allowed.any():
        candidates = np.flatnonzero(allowed.any(1))
        candidates = random.permutation(candidates[visits[candidates] == visits[candidates].min()])
        best = combine(uncertainty[candidates], density[candidates], criteria.beta).argmax()
        item = int(candidates[best if active.items else 0])
        people = random.permutation(np.flatnonzero(allowed[item]))
        if active.annotators:
            merit = _merit(panel, probabilities[item], criteria.annotators, printed, random)
            people = people[np.argsort(-merit[people], kind="stable")]
        people = people[:per_item]
        chosen += [(item, int(person)) for person in people]
        room[people] -= 1
        allowed[item, people] = False
        allowed[:, room == 0] = False
        take(item)
    return chosen[:count]


def _merit(
    panel: Panel, probabilities: Floats, name: str, printed: bool, random: np.random.Generator
) -> Floats:
    if printed:
        return panel.accuracy if name == "rate" else correct_as_printed(panel.accuracy, probabilities)
    accuracy = random.beta(panel.tally[:, 0], panel.tally[:, 1])
    return accuracy if name == "rate" else correct_likelihood(panel.confusion_at(accuracy), probabilities)
