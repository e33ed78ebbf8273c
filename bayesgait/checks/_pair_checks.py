"""Checks that annotators err independently: two who copy, and groups with tastes of their own."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from bayesgait.checks._alarms import FEWEST, Family, Outcome, Skipped
from bayesgait.checks._questions import Questions, named, pairs_within, place_within
from bayesgait.checks._replication import Draw
from bayesgait.core._ids import Index

_SCANNED = 10_000_000
_COMPARED = 1_000_000
_LEAST_KEPT = 50
_BLOCK = 50_000
_FACTION_ANNOTATORS = 100
_LOUDEST = 3.0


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
        self._who = np.divmod(keys, questions.annotators)

    def measure(self, answers: Index, draw: Draw) -> np.ndarray:
        residuals = _residuals(answers, draw, self._rows)
        swapped = self._questions.swapped[self._rows]
        residuals[swapped] = residuals[swapped, ::-1]
        products = np.empty(len(self._pair))
        for start in range(0, len(products), _BLOCK):
            left, right = (
                residuals.take(side[start : start + _BLOCK], 0) for side in (self._left, self._right)
            )
            products[start : start + _BLOCK] = np.einsum("nk,nk->n", left, right)
        return np.bincount(self._pair, products) / self._shared

    def outcomes(self, observed: np.ndarray, replicated: np.ndarray) -> list[Outcome]:
        check, labels = "pair_agreement", self._questions.labels
        if not len(self._pair):
            return [
                Skipped(check, np.zeros(1), keys={"detail": f"no two annotators share {FEWEST} questions"})
            ]
        given = self._questions.aligned(labels.answer)[self._rows]
        same = np.bincount(self._pair, given[self._left] == given[self._right]) / self._shared
        keys = {
            name: named(labels.annotators, who)
            for name, who in zip(("annotator", "other"), self._who, strict=True)
        }
        # Copying does the most harm and leaves the faintest trace, so it gets more of the alarms' budget.
        shares, step = same - observed + replicated, 0.7 / self._shared
        outcomes: list[Outcome] = [
            Family(check, self._shared, same, shares, step, keys, one_sided=True, weight=5.0)
        ]
        for count, what in (
            (self._left_out, "least busy annotators"),
            (self._dropped, "pairs that share least"),
        ):
            if count:
                outcomes.append(
                    Skipped(check, np.zeros(1), "too many pairs", {"detail": f"the {count:,} {what}"})
                )
        return outcomes


def _residuals(answers: Index, draw: Draw, rows: Index) -> np.ndarray:
    """(rows, K) the answer, one-hot, less its expectation."""
    residuals = -draw.probabilities.take(rows, 0)
    residuals[np.arange(len(rows)), answers[rows]] += 1
    return residuals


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


@dataclass(frozen=True, eq=False)
class Tastes:
    """How alike the busiest annotators' residuals are.

    Attributes
    ----------
    annotators : (B,)
        Their positions, ordered from one pole of the strongest pattern to the other.
    likeness : (B, B)
        About standard normal for annotators who err independently.
    loadings : (B,)
        Each one's part in that pattern; the squares sum to 1.
    """

    annotators: Index
    likeness: np.ndarray
    loadings: np.ndarray


class Factions:
    """The leading eigenvalue of the annotators' likeness, which grows when groups of them err together.

    For grades, residuals are summed by item, so two annotators need no pair in common to be compared.
    """

    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        busiest = np.argsort(-questions.workload, kind="stable")[:_FACTION_ANNOTATORS]
        self._who = busiest[questions.workload[busiest] >= FEWEST]
        place = np.full(questions.annotators, -1)
        place[self._who] = np.arange(len(self._who))
        rows, topic = questions.sides
        member = place[questions.labels.annotator[rows]]
        topics = int(topic.max()) + 1
        seen_by = np.bincount(np.unique((member * topics + topic)[member >= 0]) % topics, minlength=topics)
        kept = (member >= 0) & (seen_by[topic] > 1)
        self._rows, self._signs = rows[kept], questions.facing(np.ones(len(questions.labels)))[kept]
        width = 1 if questions.ordered else questions.size
        column = np.unique(topic[kept], return_inverse=True)[1][:, None] * width + np.arange(width)
        self._shape = (len(self._who), int(column.max(initial=0)) + 1)
        self._cells, self._cell = np.unique(
            (member[kept, None] * self._shape[1] + column).ravel(), return_inverse=True
        )
        self._enough = len(self._who) > 2 and np.count_nonzero(seen_by > 1) >= 5
        self._real: list[np.ndarray] = []

    def measure(self, answers: Index, draw: Draw) -> np.ndarray:
        if not self._enough:
            return np.zeros(0)
        likeness = self._likeness(answers, draw)
        if answers is self._questions.labels.answer:
            self._real.append(likeness)
        # Clipping keeps one pair that copies from passing for a faction.
        return np.linalg.eigvalsh(likeness.clip(-_LOUDEST, _LOUDEST))[-1:]

    def _likeness(self, answers: Index, draw: Draw) -> np.ndarray:
        grades = self._questions.grades
        if self._questions.ordered:
            values = self._signs * (
                grades[answers[self._rows]] - draw.probabilities.take(self._rows, 0) @ grades
            )
        else:
            values = _residuals(answers, draw, self._rows).ravel()
        totals = np.bincount(self._cell, values)
        if 20 * len(totals) > np.prod(self._shape):
            table = np.zeros(self._shape)
            table.ravel()[self._cells] = totals
            products, squares = (part @ part.T for part in (table, table * table))
        else:
            sparse = csr_array((totals, np.divmod(self._cells, self._shape[1])), shape=self._shape)
            products, squares = ((part @ part.T).toarray() for part in (sparse, sparse * sparse))
        return products / np.sqrt(squares + 1) * (1 - np.eye(len(products)))

    def outcomes(self, observed: np.ndarray, replicated: np.ndarray) -> list[Outcome]:
        labels = np.array([self._questions.workload[self._who].sum()])
        if not self._enough:
            return [Skipped("factions", labels)]
        # A largest eigenvalue has a skewness of about 0.3, as a count does whose step is 0.3 sds.
        step = 0.3 * max(float(replicated.std()), 0.1)
        return [Family("factions", labels, observed, replicated, step, one_sided=True)]

    def tastes(self) -> Tastes | None:
        """What the real labels showed, once they have been measured."""
        if not self._real:
            return None
        likeness = np.mean(self._real, 0)
        loadings = np.linalg.eigh(likeness.clip(-_LOUDEST, _LOUDEST))[1][:, -1]
        loadings = loadings * np.sign(loadings[np.abs(loadings).argmax()])
        order = np.argsort(-loadings)
        return Tastes(self._who[order], likeness[np.ix_(order, order)], loadings[order])
