"""How alike each two annotators' errors are; and for classes, the check for factions that rests on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from bayesgait.checks._alarms import FEWEST, Family, Outcome, Skipped
from bayesgait.checks._questions import Questions
from bayesgait.checks._replication import Draw
from bayesgait.checks._views import Views
from bayesgait.core._ids import Index

_MOST_ANNOTATORS = 100
_LOUDEST = 3.0


@dataclass(frozen=True, eq=False)
class Likeness:
    """Of the B busiest annotators.

    Attributes
    ----------
    annotators : (B,)
        Their positions, ordered from one pole of the strongest pattern to the other.
    z : (B, B)
        About standard normal for annotators who err independently.
    loadings : (B,)
        Each one's part in that pattern; the squares sum to 1.
    """

    annotators: Index
    z: np.ndarray
    loadings: np.ndarray

    @classmethod
    def of(cls, annotators: Index, z: np.ndarray) -> Self:
        loadings = np.linalg.eigh(z.clip(-_LOUDEST, _LOUDEST))[1][:, -1]
        loadings = loadings * np.sign(loadings[np.abs(loadings).argmax()])
        order = np.argsort(-loadings)
        return cls(annotators[order], z[np.ix_(order, order)], loadings[order])


def _z(table: np.ndarray | csr_array, expected: np.ndarray | float = 0.0) -> np.ndarray:
    """(B, B) from (B, n) residuals, and their products' sums for independent annotators."""
    products, squares = (csr_array(part @ part.T).toarray() for part in (table, table * table))
    return (products - expected) / np.sqrt(squares + 1) * (1 - np.eye(len(products)))


def likeness_of_views(views: Views) -> Likeness | None:
    """For grades. Views are by item, so two annotators need no pair in common to be compared."""
    if len(views.annotators) < 3:
        return None
    busiest = np.argsort(-np.bincount(views.row), kind="stable")[:_MOST_ANNOTATORS]
    table = csr_array(((views.observed * np.sqrt(views.weight))[:, 0], (views.row, views.column)))
    # An item's views are centred, which alone would set everyone a little against everyone else.
    shares = views.weight / (views.by_column @ views.weight)[views.column]
    roots = csr_array((np.sqrt(shares)[:, 0], (views.row, views.column)))[busiest]
    variance = np.square(table.data).sum() / (1 - shares).sum()
    return Likeness.of(views.annotators[busiest], _z(table[busiest], -variance * (roots @ roots.T).toarray()))


class Factions:
    """The leading eigenvalue of the likeness of class labels, which grows when groups err together."""

    def __init__(self, questions: Questions) -> None:
        self._questions, item = questions, questions.labels.item
        busiest = np.argsort(-questions.workload, kind="stable")[:_MOST_ANNOTATORS]
        self._who = busiest[questions.workload[busiest] >= FEWEST]
        place = np.full(questions.annotators, -1)
        place[self._who] = np.arange(len(self._who))
        member, items = place[questions.labels.annotator], int(item.max()) + 1
        seen_by = np.bincount(np.unique((member * items + item)[member >= 0]) % items, minlength=items)
        self._rows = np.flatnonzero((member >= 0) & (seen_by[item] > 1))
        column = np.unique(item[self._rows], return_inverse=True)[1][:, None] * questions.size
        column = column + np.arange(questions.size)
        self._shape = (len(self._who), int(column.max(initial=0)) + 1)
        self._cells, self._cell = np.unique(
            (member[self._rows, None] * self._shape[1] + column).ravel(), return_inverse=True
        )
        self._enough = len(self._who) > 2 and np.count_nonzero(seen_by > 1) >= 5
        self._real: list[np.ndarray] = []

    def measure(self, answers: Index, draw: Draw) -> np.ndarray:
        if not self._enough:
            return np.zeros(0)
        totals = np.bincount(self._cell, draw.residuals(answers, self._rows).ravel())
        table = csr_array((totals, np.divmod(self._cells, self._shape[1])), shape=self._shape)
        z = _z(table.toarray() if 20 * len(totals) > np.prod(self._shape) else table)
        if answers is self._questions.labels.answer:
            self._real.append(z)
        # Clipping keeps one pair that copies from passing for a faction.
        return np.linalg.eigvalsh(z.clip(-_LOUDEST, _LOUDEST))[-1:]

    def outcomes(self, observed: np.ndarray, replicated: np.ndarray) -> list[Outcome]:
        labels = np.array([self._questions.workload[self._who].sum()])
        if not self._enough:
            return [Skipped("factions", labels)]
        # A largest eigenvalue has a skewness of about 0.3, as a count does whose step is 0.3 sds.
        step = 0.3 * max(float(replicated.std()), 0.1)
        return [Family("factions", labels, observed, replicated, step, one_sided=True)]

    def likeness(self) -> Likeness | None:
        """What the real labels showed, once they have been measured."""
        return Likeness.of(self._who, np.mean(self._real, 0)) if self._real else None
