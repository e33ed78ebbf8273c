"""The comparisons or ratings with the greatest expected information about the scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, lil_array

from bayesgait.active._beliefs import BOTH, Active, Floats
from bayesgait.active._candidates import candidate_pairs
from bayesgait.active._pool import NOBODY, Pool, Question
from bayesgait.active._precision import Precisions, through_tastes
from bayesgait.core._ids import Index
from bayesgait.scores.model._observation import Observation, Terms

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
        Of the signals: the scores, plus any terms of the user's own that are perceived with them.
    deviations : (U, S)
        Draws of the centred signals, less their mean.
    habits
        For each attribute, its position in the fit, and some draws of the annotators' habits for it,
        without their tastes.
    crowding : (U,)
        The density of scores around each, relative to the densest place.
    experience : (A,)
        Labels given so far.
    taste_variance : (R, A)
        That of each annotator's tastes, if the model has any.
    exposure : (U, A)
        With tastes, how often each annotator has judged each node, or has been asked to.
    subject : (U,)
        The same for one subject's nodes of one attribute, if there are subjects.
    """

    mean: Floats
    deviations: NDArray[np.float32]
    habits: list[tuple[int, Terms]]
    crowding: Floats
    experience: Index
    observation: Observation
    taste_variance: Floats | None = None
    exposure: coo_array | None = None
    subject: Index | None = None

    def variance(self, first: Index, second: Index | None = None) -> Floats:
        """(N,) of scores or of their differences, with the correlations that the comparison graph gives."""
        size, found = max(1, _BLOCK // self.deviations.shape[1]), []
        for start in range(0, len(first), size):
            rows = slice(start, start + size)
            draws = self.deviations[first[rows]]
            if second is not None:
                draws -= self.deviations[second[rows]]
            found.append(np.einsum("ns,ns->n", draws, draws) / draws.shape[1])
        return np.concatenate(found).clip(min=1e-6)

    def kin(self, node: int) -> tuple[Index, Floats]:
        """Its subject's other nodes, and the share of each one's variance that knowing it would take away."""
        nodes = np.flatnonzero([] if self.subject is None else self.subject == self.subject[node])
        nodes = nodes[nodes != node]
        draws, own = self.deviations[nodes], self.deviations[node]
        return nodes, np.square(draws @ own) / (np.square(draws).sum(1) * (own @ own) + 1e-12)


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
    batch = _Batch(beliefs, pool, random, active)
    wanted, exhaustive = 4 * count, False
    while len(chosen) < count and pool.room.any() and not exhaustive:
        batch.draw_candidates(wanted)
        while len(chosen) < count and (index := batch.best()) is not None:
            free = np.flatnonzero(pool.available(*batch.topic(index)))
            if owed[free].any() and active.annotators:
                free = free[owed[free] == owed[free].max()]
            free = random.permutation(free)
            person = int(free[batch.gains(index)[free].argmax() if active.annotators else 0])
            owed[person] = max(owed[person] - 1, 0)
            chosen.append(batch.ask(index, person))
        # Rarely, the sampled pairs run out before the pool does.
        exhaustive = not pool.paired or wanted > len(pool.items) ** 2
        wanted = 4 * max(wanted, len(batch.value))
    return chosen


class _Batch:
    """N candidate topics, whose values fall as the batch fills for what its answers are expected to tell.

    As in ASAP (Mikhailiuk et al. 2020), that update treats subjects as independent, so it touches only the
    candidates that share one with the question. ``left`` (U,) is the nodes' variance after it.

    An answer counts as a Gaussian measurement of ``slope`` times each side's score, with some ``precision``.
    Each candidate holds these for its best annotator, as last checked; until then, for an ideal one.
    """

    def __init__(
        self, beliefs: ScoreBeliefs, pool: Pool, random: np.random.Generator, active: Active
    ) -> None:
        self.beliefs, self.pool, self.random, self.active = beliefs, pool, random, active
        self.attributes = len(pool.attributes)
        self.group = (pool.groups[:, None] * self.attributes + np.arange(self.attributes)).ravel()
        self.node_variance = beliefs.variance(np.arange(len(beliefs.mean)))
        awaited = np.bincount(pool.waiting, minlength=len(beliefs.mean))
        self.left = 1 / (1 / self.node_variance + _USUAL_PRECISION * awaited)
        self.exposure = None if beliefs.exposure is None else lil_array(beliefs.exposure)

    def draw_candidates(self, wanted: int) -> None:
        """Replace the candidates. What the batch's questions are expected to tell is kept."""
        beliefs, pool, random, attributes = self.beliefs, self.pool, self.random, self.attributes
        self.parts = pool.parts() if pool.paired else None
        if self.parts is None:
            self.sides = random.permutation(len(self.left))[None]
            mean, variance = beliefs.mean[self.sides[0]], self.node_variance[self.sides[0]]
        else:
            groups = [items * attributes + at for items in pool.members() for at in range(attributes)]
            pairs = np.stack(candidate_pairs(groups, beliefs.mean, self.parts, wanted, random))
            self.sides = np.where(random.random(pairs.shape[1]) < 0.5, pairs[::-1], pairs)
            mean = beliefs.mean[self.sides[0]] - beliefs.mean[self.sides[1]]
            variance = beliefs.variance(*self.sides)
            self.begun = np.bincount(self.group, self.parts.compared) > 0
        self.correlated = variance / self.node_variance[self.sides].sum(0)
        self.cell, tables = np.zeros(len(mean), dtype=np.int64), []
        self.usual = np.zeros((attributes, len(pool.annotators)))
        for at, (place, habits) in enumerate(beliefs.habits):
            rows = self.sides[0] % attributes == at
            table = Precisions.tabulate(habits, place, mean[rows], variance[rows], beliefs.observation)
            cells = table.cells(mean[rows], variance[rows])
            self.cell[rows] = cells + at * len(table.values)
            counts = np.bincount(cells, minlength=len(table.values))
            self.usual[at] = counts @ table.values.mean(1) / len(cells)
            tables.append(table.values)
        self.table = np.concatenate(tables)
        self.expected = self.table.mean(1)
        self.slope = np.ones(self.sides.shape)
        self.precision = self.expected[:, pool.room > 0].max(1)[self.cell]
        self.open = np.ones(len(mean), dtype=bool)
        self.value, self.times = np.zeros((2, len(mean)))
        self.chance = random.random(len(mean))
        self._value(np.arange(len(mean)))

    def topic(self, index: int) -> tuple[int, int, int]:
        (first, *second), attribute = np.divmod(self.sides[:, index], self.attributes)
        return int(first), int(second[0]) if second else NOBODY, int(attribute[0])

    def best(self) -> int | None:
        """The best candidate whose value survives a check. After each failure, more are checked at once."""
        width, widest = 1, min(len(self.value), max(1, _BLOCK // 8 // len(self.pool.annotators)))
        while (before := self.value[index := int(self.value.argmax())]) > -np.inf:
            self._check(np.array([index]))
            if self.value[index] >= before:
                return index
            self._check(np.argpartition(-self.value, width - 1)[:width])
            width = min(2 * width, widest)
        return None

    def gains(self, index: int) -> Floats:
        """(A,) of asking each annotator, under a fresh draw of each one's habits."""
        rows, draws = np.array([index]), self.table[self.cell[index]]
        drawn = draws[self.random.integers(len(draws), size=draws.shape[1]), np.arange(draws.shape[1])]
        return self._gain(rows, *self._measurement(rows, drawn[None]))[0]

    def ask(self, index: int, person: int) -> Question:
        question, rows, nodes = Question(*self.topic(index), person), np.array([index]), self.sides[:, index]
        self.pool.ask(question)
        slope, precision = (part[..., 0, person] for part in self._measurement(rows))
        variance = self.left[nodes]
        self.left[nodes] -= precision * (slope * variance) ** 2 / (1 + precision * (slope**2 @ variance))
        if self.exposure is not None:
            for node in nodes:
                self.exposure[node, person] += 1
        self.times[index] += 1
        self.chance[index] *= self.random.random()
        changed = np.zeros(len(self.left), dtype=bool)
        for node, settled in zip(nodes, 1 - self.left[nodes] / variance, strict=True):
            kin, share = self.beliefs.kin(node)
            self.left[kin] *= 1 - settled * share
            changed[[node, *kin]] = True
        if self.parts is not None:
            changed[self.parts.join(*nodes)] = True
            if not self.begun[group := self.group[nodes[0]]]:
                self.begun[group] = True
                changed[self.group == group] = True
        self._value(np.flatnonzero(changed[self.sides].any(0)))
        return question

    def _measurement(self, rows: Index, precision: Floats | None = None) -> tuple[Floats, Floats]:
        """(sides, M, A) slopes and (M, A) precisions, from each answer's ``precision`` without tastes."""
        precision = self.expected[self.cell[rows]] if precision is None else precision
        sides = self.sides[:, rows]
        if self.exposure is None or self.beliefs.taste_variance is None:
            return np.ones((len(sides), *precision.shape)), precision
        attribute = sides[0] % self.attributes
        evidence = self.exposure[sides.ravel()].toarray().reshape(*sides.shape, -1) * self.usual[attribute]
        return through_tastes(precision, self.beliefs.taste_variance[attribute], evidence)

    def _gain(self, rows: Index, slope: Floats, precision: Floats) -> Floats:
        """(M, A) the expected fall in each side's variance, weighted by how many ranks that moves."""
        sides = self.sides[:, rows, None]
        variance = self.correlated[rows, None] * self.left[sides]
        fall = precision * (slope * variance) ** 2 / (1 + precision * (slope**2 * variance).sum(0))
        return (self.beliefs.crowding[sides] * fall).sum(0)

    def _check(self, rows: Index) -> None:
        """Value these candidates by the best annotator who can still be asked."""
        free = np.array([self.pool.available(*self.topic(index)) for index in rows])
        slope, precision = self._measurement(rows)
        best = np.arange(len(rows)), np.where(free, self._gain(rows, slope, precision), -1).argmax(1)
        self.slope[:, rows], self.precision[rows] = slope[:, *best], precision[best]
        self.open[rows] = free[best]
        self._value(rows)

    def _value(self, rows: Index) -> None:
        value = self.chance[rows]
        if self.active.items:
            value = self._gain(rows, self.slope[:, rows, None], self.precision[rows, None])[:, 0]
        if self.parts is not None and self.active.items:
            # Join up the graph's parts. Start no new one, and repeat no pair, while anything else is left.
            first, second = self.sides[:, rows]
            one, other = self.parts.compared[first], self.parts.compared[second]
            value = value + _BRIDGE * (one & other & (self.parts.part[first] != self.parts.part[second]))
            value = value - _BRIDGE * (~one & ~other & self.begun[self.group[first]])
            value = value - 2 * _BRIDGE * self.times[rows]
        self.value[rows] = np.where(self.open[rows], value, -np.inf)
