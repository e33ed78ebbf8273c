"""The check for two annotators who agree more than their tastes explain, as when one copies."""

import numpy as np

from bayesgait.checks._alarms import FEWEST, TOO_FEW, Family, skipped
from bayesgait.checks._questions import Questions, pairs_within, place_within
from bayesgait.checks._replication import Draw
from bayesgait.core._ids import Index

_SCANNED = 10_000_000
_COMPARED = 1_000_000
_LEAST_KEPT = 50
_BLOCK = 50_000
SIZE_ONLY = "in size, not direction"


class PairAgreement:
    """The share of their common questions to which two annotators give the same answer.

    Most of that share's noise comes from how typical each one's own answers were. So what is replicated is
    the inner product of their residuals, and the rest of the share is held at its real value.
    """

    def __init__(self, questions: Questions, rng: np.random.Generator) -> None:
        self._questions = questions
        labels, rows = questions.labels, questions.votes[0]
        rows = rows[np.bincount(questions.question[rows])[questions.question[rows]] > 1]
        workload = np.bincount(labels.annotator[rows], minlength=questions.annotators)
        rows = rows[workload[labels.annotator[rows]] >= FEWEST]
        rows, self._left_out = _affordable(questions, rows, workload)
        left, right = (rows[side] for side in pairs_within(questions.question[rows]))
        key = labels.annotator[left] * questions.annotators + labels.annotator[right]
        kept, self._dropped = _choose(key, rng)
        self._rows, places = np.unique(np.stack([left[kept], right[kept]]), return_inverse=True)
        self._left, self._right = places.reshape(2, -1)
        keys, self._pair, self._shared = np.unique(key[kept], return_inverse=True, return_counts=True)
        self._who, self._other = np.divmod(keys, questions.annotators)
        self._real = np.zeros((len(self._rows), questions.size), np.float32)

    def measure(self, answers: Index, draw: Draw) -> np.ndarray:
        residuals = draw.residuals(answers, self._rows)
        swapped = self._questions.swapped[self._rows]
        residuals[swapped] = residuals[swapped, ::-1]
        if answers is self._questions.labels.answer:
            self._real += residuals
        products = np.empty(len(self._pair))
        for start in range(0, len(products), _BLOCK):
            left, right = (
                residuals.take(side[start : start + _BLOCK], 0) for side in (self._left, self._right)
            )
            products[start : start + _BLOCK] = np.einsum("nk,nk->n", left, right)
        return np.bincount(self._pair, products) / self._shared

    def _size_only(self) -> np.ndarray:
        """(J,) pairs whose errors are alike in how large a difference is, and clearly less in its direction.

        Copying makes both alike. The size alone comes from a shared way of using the scale.
        """
        grades, alike = self._questions.grades, []
        for values in (np.abs(grades), np.sign(grades)):
            errors = self._real @ values
            left, right = errors[self._left], errors[self._right]
            cross, one, other = (np.bincount(self._pair, part) for part in (left * right, left**2, right**2))
            alike.append(cross / np.sqrt(one * other + 1e-9))
        size, direction = alike
        graded = len(set(np.abs(grades))) > 1
        return graded & (direction < size / 2) & (size - direction > 2 * np.sqrt(2 / self._shared))

    def families(self, values: np.ndarray) -> list[Family]:
        check, labels = "pair_agreement", self._questions.labels
        if not len(self._pair):
            return [skipped(check, TOO_FEW, detail=f"no two annotators share {FEWEST} questions")]
        given = self._questions.aligned(labels.answer)[self._rows]
        same = np.bincount(self._pair, given[self._left] == given[self._right]) / self._shared
        keys = {"annotator": self._questions.names[self._who], "other": self._questions.names[self._other]}
        if labels.second is not None:
            keys["detail"] = np.where(self._size_only(), np.array(SIZE_ONLY, dtype=object), np.nan)
        # Copying does the most harm and leaves the faintest trace, so it gets more of the alarms' budget.
        found = Family(check, self._shared, same + (values - values[0]), keys, 0.7, one_sided=True, weight=5)
        lost = {"least busy annotators": self._left_out, "pairs that share least": self._dropped}
        details = (f"the {count:,} {what}" for what, count in lost.items() if count)
        return [found, *(skipped(check, "too many pairs", detail=detail) for detail in details)]


def _affordable(questions: Questions, rows: Index, workload: Index) -> tuple[Index, int]:
    """The votes of as many of the busiest annotators as can be paired up, and how many that omits."""
    rank = np.argsort(np.argsort(-workload, kind="stable"))[questions.labels.annotator[rows]]
    order = np.lexsort((rank, questions.question[rows]))
    cost = np.bincount(rank[order], place_within(questions.question[rows][order])).cumsum()
    count = int(np.searchsorted(cost, _SCANNED, side="right"))
    return rows[rank < count], len(cost) - count


def _choose(key: Index, rng: np.random.Generator) -> tuple[Index, int]:
    """Which meetings of two annotators to use, and how many pairs with enough meetings had to go.

    Over the budget, each pair keeps a sample of its questions; then the pairs that share least are dropped.
    """
    _, pair, shared = np.unique(key, return_inverse=True, return_counts=True)
    shared[shared < FEWEST] = 0
    if shared.sum() <= _COMPARED:
        return np.flatnonzero(shared[pair]), 0
    most = max(_LEAST_KEPT, _COMPARED // int(np.count_nonzero(shared)))
    order = np.argsort(-shared, kind="stable")
    dropped = order[(shared[order].clip(max=most).cumsum() > _COMPARED) & (shared[order] > 0)]
    shared[dropped] = 0
    meetings = rng.permutation(np.flatnonzero(shared[pair]))
    meetings = meetings[np.argsort(pair[meetings], kind="stable")]
    return np.sort(meetings[place_within(pair[meetings]) < most]), len(dropped)
