"""The check for annotators who change over time."""

import numpy as np

from bayesgait.checks._alarms import Family
from bayesgait.checks._questions import Questions, with_total
from bayesgait.checks._replication import Draw
from bayesgait.core._ids import Index


class Drift:
    """Each annotator's later labels less their earlier ones, in mean surprise and mean residual grade."""

    def __init__(self, questions: Questions, times: np.ndarray) -> None:
        self._questions, labels = questions, questions.labels
        rows = np.flatnonzero(np.isfinite(times))
        rows = rows[np.lexsort((times[rows], labels.annotator[rows]))]
        who, time = labels.annotator[rows], times[rows]
        counts = np.bincount(who, minlength=questions.annotators)
        middle = time[(counts.cumsum() - counts + counts // 2)[who]]
        # Labels given at one moment stay together, on whichever side makes the halves more even.
        before, after = (np.bincount(who, side, len(counts)) for side in (time < middle, time > middle))
        late = np.where((before >= after)[who], time >= middle, time > middle)
        later = np.bincount(who, late, len(counts))
        # The harmonic mean of the halves' sizes, doubled: the number of labels, if the halves are even.
        self._labels = with_total(4 * later * (counts - later) / counts.clip(min=1))
        self._weights = np.zeros(len(labels))
        self._weights[rows] = self._labels[who] / np.where(late, later[who], (later - counts)[who])

    def measure(self, answers: Index, draw: Draw) -> np.ndarray:
        questions, values = self._questions, [draw.surprise(answers)]
        if questions.ordered:
            values.append(questions.grades[answers] - draw.probabilities @ questions.grades)
        gaps = np.stack([with_total(questions.by_annotator(self._weights * value)) for value in values])
        return gaps / self._labels.clip(min=1)

    def families(self, values: np.ndarray) -> list[Family]:
        labels, names = self._labels.round(), self._questions.names
        return [
            Family("drift", labels, own, {"annotator": names, "detail": detail}, reach=2, negligible=0.04)
            for detail, own in zip(("surprise", "grade"), values.swapaxes(0, 1), strict=False)
        ]
