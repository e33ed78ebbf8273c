"""The comparisons or ratings with the greatest expected information about the scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesgait.active._beliefs import BOTH, Active
from bayesgait.active._candidates import candidate_pairs
from bayesgait.active._criteria import Floats
from bayesgait.active._pool import NOBODY, Pool, Question
from bayesgait.active._precision import Precisions
from bayesgait.core._ids import Index
from bayesgait.scores._likelihood import Terms
from bayesgait.scores._observation import Observation

INTRODUCTION = 10
"""An annotator with fewer labels gets an equal share of the batch until they have this many."""
_USUAL_PRECISION = 0.4
"""What an answer that is still to come is expected to add, in the unit that ambiguity fixes."""
_BRIDGE = 1e6
_BLOCK = 4_000_000


@dataclass(frozen=True, eq=False)
class ScoreBeliefs:
    """The posterior over a pool's U = I R nodes, ``item * R + attribute``, and its A annotators.

    Attributes
    ----------
    mean : (U,)
    deviations : (U, S)
        Draws of the centred scores, less their mean.
    residual : (U,)
        The variance of an unlabelled item's score that the draws leave out.
    habits
        For each attribute, its position in the fit, and some draws of the annotators' habits for it.
    crowding : (U,)
        The density of scores around each, relative to the densest place.
    experience : (A,)
        Labels given so far.
    """

    mean: Floats
    deviations: NDArray[np.float32]
    residual: Floats
    habits: list[tuple[int, Terms]]
    crowding: Floats
    experience: Index
    observation: Observation

    def variance(self, first: Index, second: Index | None = None) -> Floats:
        """(N,) of scores or of their differences, with the correlations that the comparison graph gives."""
        size, found = max(1, _BLOCK // self.deviations.shape[1]), []
        for start in range(0, len(first), size):
            rows = slice(start, start + size)
            draws = self.deviations[first[rows]]
            if second is not None:
                draws -= self.deviations[second[rows]]
            found.append(np.einsum("ns,ns->n", draws, draws) / draws.shape[1])
        residual = self.residual[first] + (0 if second is None else self.residual[second])
        return (np.concatenate(found) + residual).clip(min=1e-6)


def choose_scores(
    beliefs: ScoreBeliefs, pool: Pool, count: int, random: np.random.Generator, active: Active = BOTH
) -> list[Question]:
    """Up to ``count`` questions, best first, which are also recorded in ``pool``.

    The topic is the one where its best available annotator's information would settle the ranking most. It
    goes to whoever tells most about it under a fresh draw of the annotators' habits (Thompson sampling).
    """
    if pool.paired and max(map(len, pool.members())) < 2:
        return []
    owed = np.minimum(INTRODUCTION - beliefs.experience, -(-count // len(pool.annotators))).clip(min=0)
    chosen: list[Question] = []
    node_variance = beliefs.variance(np.arange(len(beliefs.mean)))
    left = 1 / (
        1 / node_variance + _USUAL_PRECISION * np.bincount(pool.waiting, minlength=len(node_variance))
    )
    wanted, exhaustive = 4 * count, False
    while len(chosen) < count and pool.room.any() and not exhaustive:
        batch = _Batch(beliefs, pool, wanted, node_variance, left, random, active)
        while len(chosen) < count and (index := batch.best()) is not None:
            free = np.flatnonzero(pool.available(*batch.topic(index)))
            if owed[free].any() and active.annotators:
                free = free[owed[free] == owed[free].max()]
            draws = batch.precisions(index)
            luck = draws[random.integers(len(draws), size=len(free)), free] + 1e-12 * random.random(len(free))
            person = int(free[luck.argmax()] if active.annotators else random.choice(free))
            owed[person] = max(owed[person] - 1, 0)
            chosen.append(batch.ask(index, person))
        # Rarely, the sampled pairs run out before the pool does.
        exhaustive = not pool.paired or wanted > len(pool.items) ** 2
        wanted = 4 * max(wanted, len(batch.first))
    return chosen


class _Batch:
    """N candidate topics, whose values fall as the batch fills for what its answers are expected to tell.

    As in ASAP (Mikhailiuk et al. 2020), that update treats the scores as independent, so it touches only the
    candidates that share an item with the question. ``left`` (U,) is the nodes' variance after it.
    """

    def __init__(
        self,
        beliefs: ScoreBeliefs,
        pool: Pool,
        wanted: int,
        node_variance: Floats,
        left: Floats,
        random: np.random.Generator,
        active: Active,
    ) -> None:
        self.pool, self.left, self.random, self.active = pool, left, random, active
        self.attributes = attributes = len(pool.attributes)
        self.crowding = beliefs.crowding
        self.parts = pool.parts() if pool.paired else None
        self.group = (pool.groups[:, None] * attributes + np.arange(attributes)).ravel()
        if self.parts is None:
            self.first = self.second = random.permutation(len(left))
            mean, self.variance = beliefs.mean[self.first], node_variance[self.first]
        else:
            groups = [items * attributes + at for items in pool.members() for at in range(attributes)]
            self.first, self.second = candidate_pairs(groups, beliefs.mean, self.parts, wanted, random)
            swap = random.random(len(self.first)) < 0.5
            self.first[swap], self.second[swap] = self.second[swap], self.first[swap]
            mean = beliefs.mean[self.first] - beliefs.mean[self.second]
            self.variance = beliefs.variance(self.first, self.second)
            self.begun = np.bincount(self.group, self.parts.compared) > 0
        self.unit = self.variance / (node_variance[self.first] + node_variance[self.second])
        self.cell, tables = np.zeros(len(mean), dtype=np.int64), []
        for at, (place, habits) in enumerate(beliefs.habits):
            rows = self.first % attributes == at
            table = Precisions.tabulate(habits, place, mean[rows], self.variance[rows], beliefs.observation)
            self.cell[rows] = table.cells(mean[rows], self.variance[rows]) + at * len(table.values)
            tables.append(table.values)
        self.table = np.concatenate(tables)
        self.expected = self.table.mean(1)
        self.value = np.zeros(len(mean))
        self.times = np.zeros(len(mean))
        self.luck = random.random(len(mean))
        self._reprice()

    def topic(self, index: int) -> tuple[int, int, int]:
        first, attribute = divmod(int(self.first[index]), self.attributes)
        return first, int(self.second[index]) // self.attributes if self.pool.paired else NOBODY, attribute

    def precisions(self, index: int) -> Floats:
        """(S, A)."""
        return self.table[self.cell[index]]

    def best(self) -> int | None:
        """A candidate is first priced for the best annotator of all, and checked only when it comes top."""
        while self.value[index := int(self.value.argmax())] > -np.inf:
            free = self.pool.available(*self.topic(index))
            precision = self.expected[self.cell[index], free].max(initial=-np.inf)
            if precision == self.precision[index]:
                return index
            self.precision[index] = precision
            self._value(np.array([index]))
        return None

    def ask(self, index: int, person: int) -> Question:
        question = Question(*self.topic(index), person)
        self.pool.ask(question)
        nodes = np.unique([self.first[index], self.second[index]])
        precision, variance = self.expected[self.cell[index], person], self.left[nodes]
        self.left[nodes] -= precision * variance**2 / (1 + precision * variance.sum())
        self.times[index] += 1
        self.luck[index] *= self.random.random()
        changed = np.zeros(len(self.left), dtype=bool)
        changed[nodes] = True
        if self.parts is not None:
            changed[self.parts.join(*nodes)] = True
            if not self.begun[group := self.group[nodes[0]]]:
                self.begun[group] = True
                changed[self.group == group] = True
        if self.pool.room[person]:
            self._value(np.flatnonzero(changed[self.first] | changed[self.second]))
        else:
            self._reprice()
        return question

    def _reprice(self) -> None:
        self.precision = self.expected[:, self.pool.room > 0].max(1, initial=-np.inf)[self.cell]
        self._value(np.arange(len(self.value)))

    def _value(self, rows: Index) -> None:
        first, second, precision = self.first[rows], self.second[rows], self.precision[rows]
        variance = self.unit[rows] * (self.left[first] + self.left[second])
        value = self.luck[rows]
        if self.active.items:
            # The expected fall in each score's variance, weighted by how many ranks that moves.
            share = precision.clip(min=0) / (1 + precision.clip(min=0) * variance)
            value = share * sum(
                self.crowding[side] * (self.unit[rows] * self.left[side]) ** 2 for side in (first, second)
            )
        if self.parts is not None and self.active.items:
            # Join up the graph's parts. Start no new one, and repeat no pair, while anything else is left.
            one, other = self.parts.compared[first], self.parts.compared[second]
            value = value + _BRIDGE * (one & other & (self.parts.part[first] != self.parts.part[second]))
            value = value - _BRIDGE * (~one & ~other & self.begun[self.group[first]])
            value = value - 2 * _BRIDGE * self.times[rows]
        self.value[rows] = np.where(precision > -np.inf, value, -np.inf)
