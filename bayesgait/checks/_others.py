"""What the *other* annotators make of each row's question, and how each departs from that, with no model."""

import numpy as np

from bayesgait.checks._alarms import FEWEST, Family
from bayesgait.checks._questions import Questions, named
from bayesgait.core._ids import Index

CLEAR = 3.3
"""Standard errors from zero, beyond which a trait is named."""
_SWEEPS, _NOTABLE = 30, 0.15


class Others:
    """Maps a table's answers to each row's consensus of the other annotators.

    For classes that is the commonest answer, and for grades the grade nearest their mean. Where nobody else
    judged a pair, the mean is the difference of its items' mean grades in the others' comparisons.
    """

    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self._vote = questions.votes[1]
        self._voices = _without_own(questions.question, self._vote, None)
        self._lone = self._voices == 0
        self._infer = questions.labels.second is not None and bool(self._lone.any())
        if self._infer:
            rows, self._item = questions.sides
            key = self._item * questions.annotators + questions.labels.annotator[rows]
            self._own = np.unique(key, return_inverse=True)[1]
            self._mentions = _without_own(self._item, self._own, None)

    def __call__(self, answers: Index) -> Index:
        """(N,) positions on the scale; -1 where there is no consensus."""
        return self._nearest_grade(answers) if self._questions.ordered else self._commonest(answers)

    def _commonest(self, answers: Index) -> Index:
        question, size = self._questions.question, self._questions.size
        counts = np.bincount(question * size + answers, minlength=self._questions.count * size)
        own = np.bincount(self._vote * size + answers, minlength=len(self._questions.votes[0]) * size)
        counts = counts.reshape(-1, size)[question] - own.reshape(-1, size)[self._vote]
        first, last = counts.argmax(1), size - 1 - counts[:, ::-1].argmax(1)
        return np.where((first == last) & ~self._lone, first, -1)

    def _nearest_grade(self, answers: Index) -> Index:
        questions, grades = self._questions, self._questions.grades
        total = _without_own(questions.question, self._vote, grades[questions.aligned(answers)])
        mean, known = np.where(questions.swapped, -total, total) / self._voices.clip(min=1), ~self._lone
        if self._infer:
            totals = _without_own(self._item, self._own, questions.facing(grades[answers]))
            first, second = (totals / self._mentions.clip(min=1)).reshape(2, -1)
            mean = np.where(known, mean, first - second)
            known = known | (self._mentions > 0).reshape(2, -1).all(0)
        # A mean halfway between two grades goes outwards, so that neither end of the scale is favoured.
        outwards = np.sign(np.round(mean - grades.mean(), 9))
        nearest = np.searchsorted((grades[1:] + grades[:-1]) / 2, mean + 1e-7 * outwards)
        return np.where(known & ((outwards != 0) | (len(grades) % 2 == 1)), nearest, -1)


def _without_own(group: Index, own: Index, values: np.ndarray | None) -> np.ndarray:
    return np.bincount(group, values)[group] - np.bincount(own, values)[own]


def severity(questions: Questions, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(A, R) how much higher than the (A,) ``counted`` annotators' mean each one rates the same items.

    It is in the scale's own numbers, from a fit of item plus annotator, and comes with where it is clear:
    beyond chance, and large beside the sd of the ratings.
    """
    labels, rows = questions.labels, questions.votes[0]
    rows = rows[counted[labels.annotator[rows]]]
    item, attribute = np.unique(questions.question[rows], return_inverse=True)[1], labels.attribute[rows]
    shape, voters = (questions.annotators, len(labels.attributes)), np.bincount(item)[item]
    cell, rating = (
        labels.annotator[rows] * shape[1] + attribute,
        questions.numbers[attribute, labels.answer[rows]],
    )

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape)

    effect, free = np.zeros(shape), totals(1 - 1 / voters)
    for _ in range(_SWEEPS):
        left = rating - effect.ravel()[cell]
        left -= np.bincount(item, left)[item] / voters
        effect += totals(left) / totals(1.0 * (voters > 1)).clip(min=1)
    effect -= (effect * free).sum(0) / free.sum(0).clip(min=1)
    noise = np.sqrt(totals(left**2).sum(0) / free.sum(0).clip(min=1) / free.clip(min=1))
    spread = [np.std(rating[attribute == at]) if free[:, at].any() else 0 for at in range(shape[1])]
    least = np.maximum(CLEAR * noise, _NOTABLE * np.array(spread))
    return effect, (np.abs(effect) > least) & (free > FEWEST / 2)


def check_following(questions: Questions, tables: np.ndarray) -> Family:
    """The correlation of each annotator's grades with the others' mean, on each of several attributes.

    Those who clearly go against the rest have no voice in that mean, or it could be nothing but noise.
    """
    labels, (rows, item) = questions.labels, questions.sides
    cell, size = labels.annotator * len(labels.attributes) + labels.attribute, len(labels.attributes)
    own = np.unique(item * questions.annotators + labels.annotator[rows], return_inverse=True)[1]

    def correlations(answers: Index, voice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grade, voices = questions.grades[answers], _without_own(item, own, voice[cell[rows]])
        mean = _without_own(item, own, questions.facing(grade) * voice[cell[rows]]) / voices.clip(min=1)
        known = (voices > 0).reshape(-1, len(labels)).all(0)
        x, y = grade[known], np.subtract.reduce(mean.reshape(-1, len(labels)))[known]
        n, *sums = (np.bincount(cell[known], part, len(voice)) for part in (None, x, y, x * y, x * x, y * y))
        x, y, xy, xx, yy = sums / n.clip(min=1)
        return (xy - x * y) / np.sqrt(((xx - x * x) * (yy - y * y)).clip(min=1e-9)), n

    real, count = correlations(tables[0], np.ones(questions.annotators * size))
    voice = 1.0 * (real * np.sqrt(count) > -CLEAR)
    enough = np.flatnonzero((count := correlations(tables[0], voice)[1]) >= FEWEST)
    values = np.stack([correlations(answers, voice)[0][enough] for answers in tables])
    keys = {
        "annotator": named(labels.annotators, enough // size),
        "attribute": named(labels.attributes, enough % size),
    }
    return Family("following", count[enough], values, keys, reach=3, negligible=0.2)
