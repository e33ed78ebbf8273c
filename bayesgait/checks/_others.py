"""What the *other* annotators make of each row's question, with no model."""

import numpy as np

from bayesgait.checks._questions import Questions
from bayesgait.core._ids import Index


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
