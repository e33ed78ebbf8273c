"""What tastes leave an annotator to tell about an item that they have judged before."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from bayesgait.active._criteria import Floats
from bayesgait.core._ids import Index


class Exposure:
    """Counts for U nodes by A annotators, kept only where they occur. A position of -1 is passed over."""

    def __init__(self, node: Index, annotator: Index, shape: tuple[int, int]) -> None:
        known = (node >= 0) & (annotator >= 0)
        self._earlier = csr_array((np.ones(known.sum()), (node[known], annotator[known])), shape)
        self._added: dict[int, list[int]] = {}

    def add(self, node: int, annotator: int) -> None:
        self._added.setdefault(node, []).append(annotator)

    def of(self, nodes: Index) -> Floats:
        """(..., A) for (...) nodes."""
        counts = self._earlier[nodes.ravel()].toarray()
        for row, node in zip(counts, nodes.ravel().tolist(), strict=True):
            if node in self._added:
                np.add.at(row, self._added[node], 1)
        return counts.reshape(*nodes.shape, -1)


@dataclass(frozen=True, eq=False)
class Tastes:
    """``variance`` (R, A) is that of each annotator's tastes. ``exposure`` grows as a batch is chosen."""

    variance: Floats
    exposure: Exposure


def through_tastes(precision: Floats, variance: Floats, evidence: Floats) -> tuple[Floats, Floats]:
    """One more answer, as a measurement of the scores: its slope on each side's, and its precision.

    An annotator perceives a score plus a taste of this ``variance``, and an answer measures that with this
    ``precision``. Their earlier answers about each side have measured it with the precision ``evidence``
    (sides, ...). Given the score, those answers predict all but ``slope`` of the taste's variance, and of any
    change in the score. So all of one person's answers about an item add up to at most 1 / variance.
    """
    slope = 1 / (1 + variance * evidence)
    return slope, precision / (1 + precision * variance * slope.sum(0))
