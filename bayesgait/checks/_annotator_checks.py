"""Checks of each annotator alone: confusion, use of the grades, left/right bias and drift."""

from dataclasses import dataclass

import numpy as np

from bayesgait.checks._alarms import FEWEST, Family, Outcome, Skipped
from bayesgait.checks._others import Others
from bayesgait.checks._questions import Questions, named
from bayesgait.checks._replication import Draw
from bayesgait.core._ids import Ids, Index
from bayesgait.runs._record import INTERVAL


@dataclass(frozen=True, eq=False)
class Confusion:
    """(A, K, K) counts: rows are the others' consensus, columns the answer. ``replicated`` is a mean."""

    observed: np.ndarray
    replicated: np.ndarray


def check_confusion(questions: Questions, tables: np.ndarray) -> tuple[list[Outcome], Confusion]:
    """The share of a confusion table that would have to move for it to be the typical one."""
    size, others = questions.size, Others(questions)
    shape = (questions.annotators, size, size)
    consensus = np.stack([others(answers.astype(np.int64)).astype(tables.dtype) for answers in tables])

    def counts(table: int) -> np.ndarray:
        cells = (questions.labels.annotator * size + consensus[table]) * size + tables[table]
        return np.bincount(cells[consensus[table] >= 0], minlength=np.prod(shape)).reshape(shape)

    # The real table is part of the typical one, as each replicate is: all are then judged alike.
    observed = counts(0)
    typical = sum((counts(table) for table in range(1, len(tables))), observed) / len(tables)
    labels = typical.sum((1, 2))
    enough = labels >= FEWEST
    own, pooled = typical[enough], typical.sum(0)
    distances = np.zeros((len(tables), questions.annotators + 1))
    for table, row in enumerate(distances):
        found = counts(table)
        row[:-1][enough] = np.abs(found[enough] - own).sum((1, 2)) / (2 * labels[enough])
        row[-1] = np.abs(found.sum(0) - pooled).sum() / max(1, 2 * labels.sum())
    outcomes = _each_and_all("confusion", questions, labels, distances[0], distances[1:], one_sided=True)
    return outcomes, Confusion(observed, (typical * len(tables) - observed) / (len(tables) - 1))


@dataclass(frozen=True, eq=False)
class Usage:
    """(A + 1, K) shares of each answer, everyone's last, and the replicates' mean and 90% interval."""

    observed: np.ndarray
    expected: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def check_grade_use(questions: Questions, tables: np.ndarray, words: Ids) -> tuple[list[Outcome], Usage]:
    """The share of labels that each answer has."""
    labels, size = questions.labels, questions.size
    workload = np.append(questions.workload, len(labels))
    shares = np.empty((len(tables), len(workload), size), dtype=np.float32)
    for found, answers in zip(shares, tables, strict=True):
        counts = np.bincount(labels.annotator * size + answers, minlength=found[:-1].size).reshape(-1, size)
        found[:] = np.vstack([counts, counts.sum(0)]) / workload.clip(min=1)[:, None]
    names = named((*labels.annotators, None), np.arange(len(workload)))
    few = workload < FEWEST
    outcomes: list[Outcome] = [Skipped("grade_use", workload[few], keys={"annotator": names[few]})]
    everyone = np.arange(len(workload)) == questions.annotators
    for chosen in (~few & ~everyone, ~few & everyone):
        # With two answers, the second share says nothing more.
        who, answer = np.nonzero(chosen[:, None] & (np.arange(size) >= (size == 2)))
        values = shares[:, who, answer]
        keys = {"annotator": names[who], "detail": named(words, answer)}
        outcomes.append(Family("grade_use", workload[who], values[0], values[1:], 1 / workload[who], keys))
    return outcomes, Usage(shares[0].copy(), shares[1:].mean(0), *np.quantile(shares[1:], INTERVAL, axis=0))


def check_sides(questions: Questions, tables: np.ndarray) -> list[Outcome]:
    """The share of labels that favour the first item, less the share that favour the second."""
    if not questions.sided:
        return [Skipped("side_bias", np.array([len(questions.labels)]), "the winner is always on one side")]
    signs = np.sign(questions.grades)
    values = np.stack(
        [_means(questions.by_annotator(signs[answers]), questions.workload) for answers in tables]
    )
    return _each_and_all("side_bias", questions, questions.workload, values[0], values[1:])


class Drift:
    """Each annotator's later labels less their earlier ones, in mean surprise and mean residual grade."""

    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        labels = questions.labels
        self._weights = np.zeros(len(labels))
        self._labels = np.zeros(questions.annotators)
        if labels.time is None:
            return
        rows = np.flatnonzero(np.isfinite(labels.time))
        rows = rows[np.lexsort((labels.time[rows], labels.annotator[rows]))]
        who, time = labels.annotator[rows], labels.time[rows]
        counts = np.bincount(who, minlength=questions.annotators)
        middle = time[(counts.cumsum() - counts + counts // 2)[who]]
        # Labels given at one moment stay together, on whichever side makes the halves more even.
        before, after = (np.bincount(who, side, len(counts)) for side in (time < middle, time > middle))
        late = np.where((before >= after)[who], time >= middle, time > middle)
        later = np.bincount(who, late, len(counts))
        # The harmonic mean of the halves' sizes, doubled: the number of labels, if the halves are even.
        self._labels = 4 * later * (counts - later) / counts.clip(min=1)
        self._weights[rows] = np.where(
            late, 1 / later.clip(min=1)[who], -1 / (counts - later).clip(min=1)[who]
        )

    def measure(self, answers: Index, draw: Draw) -> np.ndarray:
        questions = self._questions
        if questions.labels.time is None:
            return np.zeros(0)
        values = [draw.surprise(answers)]
        if questions.ordered:
            values.append(questions.grades[answers] - draw.probabilities @ questions.grades)
        gaps = (questions.by_annotator(self._weights * value) for value in values)
        return np.stack([_means(gap * self._labels, self._labels) for gap in gaps])

    def outcomes(self, observed: np.ndarray, replicated: np.ndarray) -> list[Outcome]:
        questions = self._questions
        if questions.labels.time is None:
            return [Skipped("drift", np.zeros(1), "no time column")]
        return [
            outcome
            for at, detail in enumerate(("surprise", "grade")[: len(observed)])
            for outcome in _each_and_all(
                "drift", questions, self._labels, observed[at], replicated[:, at], detail=detail, reach=2.0
            )
        ]


def _means(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(A + 1,) each annotator's mean, then everyone's."""
    return np.append(totals, totals.sum()) / np.append(counts, counts.sum()).clip(min=1)


def _each_and_all(
    check: str,
    questions: Questions,
    labels: np.ndarray,
    observed: np.ndarray,
    replicated: np.ndarray,
    *,
    detail: str | None = None,
    reach: float = 1.0,
    one_sided: bool = False,
) -> list[Outcome]:
    """One family for the annotators and one for them all together, whose value is the last of the (A + 1,).

    One label moves a value by about ``reach`` over the number of labels.
    """
    labels = np.append(labels, labels.sum()).round()
    names = named((*questions.labels.annotators, None), np.arange(len(labels)))
    few, everyone = labels < FEWEST, np.arange(len(labels)) == questions.annotators
    outcomes: list[Outcome] = [
        Family(
            check,
            labels[chosen],
            observed[chosen],
            replicated[:, chosen],
            reach / labels[chosen],
            {"annotator": names[chosen], "detail": detail},
            negligible=0.02 * reach,
            one_sided=one_sided,
        )
        for chosen in (~few & everyone, ~few & ~everyone)
    ]
    return [*outcomes, Skipped(check, labels[few], keys={"annotator": names[few], "detail": detail})]
