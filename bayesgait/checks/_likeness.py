"""How alike each two annotators' errors are, and the check for factions that rests on it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from bayesgait.checks._alarms import FEWEST, TOO_FEW, TOO_SPARSE, Family, skipped
from bayesgait.checks._questions import Questions
from bayesgait.checks._replication import Draw
from bayesgait.core._ids import Index

_MOST_ANNOTATORS = 100
_LOUDEST = 3.0
_SHARED_ITEMS, _PARTNERS = 10, 3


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


def _z(table: np.ndarray | csr_array) -> np.ndarray:
    """(B, B) from (B, n) residuals."""
    products, squares = (csr_array(part @ part.T).toarray() for part in (table, table * table))
    return products / np.sqrt(squares + 1) * (1 - np.eye(len(products)))


class Factions:
    """The leading eigenvalue of the likeness, which grows when groups err together.

    Residuals are added up by item, so two annotators need no pair of items in common.
    """

    def __init__(self, questions: Questions) -> None:
        self._questions, (rows, node) = questions, questions.sides
        busiest = np.argsort(-questions.workload, kind="stable")[:_MOST_ANNOTATORS]
        self._who = busiest[questions.workload[busiest] >= FEWEST]
        place = np.full(questions.annotators, -1)
        place[self._who] = np.arange(len(self._who))
        member, nodes = place[questions.labels.annotator[rows]], int(node.max()) + 1
        seen_by = np.bincount(np.unique((member * nodes + node)[member >= 0]) % nodes, minlength=nodes)
        kept, width = (member >= 0) & (seen_by[node] > 1), 1 if questions.ordered else questions.size
        self._rows, self._sign = rows[kept], questions.facing(np.ones(len(questions.labels)))[kept]
        column = np.unique(node[kept], return_inverse=True)[1][:, None] * width + np.arange(width)
        self._shape = (len(self._who), int(column.max(initial=0)) + 1)
        self._cells, self._cell = np.unique(
            (member[kept, None] * self._shape[1] + column).ravel(), return_inverse=True
        )
        self._enough = len(self._who) > 2 and np.count_nonzero(seen_by > 1) >= 5
        # Many attributes of a few items say little about camps, and neither do different attributes of many.
        seen = (
            csr_array((self._sign**2, (member[kept], own)), (len(self._who) + 1, nodes)).sign()
            for own in (node[kept], node[kept] // len(questions.labels.attributes))
        )
        partners = (np.minimum(*((own @ own.T).toarray() for own in seen)) >= _SHARED_ITEMS).sum(1) - 1
        self._sparse = (partners >= _PARTNERS).sum() <= _PARTNERS < questions.annotators
        self._real: list[np.ndarray] = []

    def measure(self, answers: Index, draw: Draw) -> np.ndarray:
        if not self._enough:
            return np.zeros(0)
        residuals = draw.residuals(answers, self._rows)
        if self._questions.ordered:
            residuals = self._sign * (residuals @ self._questions.grades)
        totals = np.bincount(self._cell, residuals.ravel())
        table = csr_array((totals, np.divmod(self._cells, self._shape[1])), shape=self._shape)
        z = _z(table.toarray() if 20 * len(totals) > np.prod(self._shape) else table)
        if answers is self._questions.labels.answer:
            self._real.append(z)
        # Clipping keeps one pair that copies from passing for a faction.
        return np.linalg.eigvalsh(z.clip(-_LOUDEST, _LOUDEST))[-1:]

    def families(self, values: np.ndarray) -> list[Family]:
        labels = int(self._questions.workload[self._who].sum())
        sparse = [skipped("factions", TOO_SPARSE, labels)] if self._sparse else []
        if not self._enough:
            why = "under 3 annotators" if self._questions.annotators < 3 and labels else TOO_FEW
            return sparse or [skipped("factions", why, labels)]
        # A largest eigenvalue has a skewness of about 0.3, as a count does whose step is 0.3 sds.
        reach = 0.3 * max(float(values[1:].std()), 0.1) * labels
        return [Family("factions", np.array([labels]), values, reach=reach, one_sided=True), *sparse]

    def likeness(self) -> Likeness | None:
        """What the real labels showed, once they have been measured."""
        if not self._real:
            return None
        z = np.mean(self._real, 0)
        loadings = np.linalg.eigh(z.clip(-_LOUDEST, _LOUDEST))[1][:, -1]
        loadings = loadings * np.sign(loadings[np.abs(loadings).argmax()])
        order = np.argsort(-loadings)
        return Likeness(self._who[order], z[np.ix_(order, order)], loadings[order])
