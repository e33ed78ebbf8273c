"""Long and Hua's choice of items, and of three annotators for each."""

import numpy as np
from numpy.typing import NDArray

from bayesgait.active._beliefs import BOTH, Active, Panel
from bayesgait.active._criteria import (
    DensityGraph,
    Floats,
    combine,
    correct_as_printed,
    correct_likelihood,
    entropy,
    margin,
)
from bayesgait.active._qlearning import Criteria
from bayesgait.core._ids import Index

ANNOTATORS_PER_ITEM = 3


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
