"""Replicating a fit's labels from its posterior, one draw at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesgait.checks._alarms import Outcome
from bayesgait.checks._questions import Questions
from bayesgait.core._ids import Index
from bayesgait.core._progress import Progress
from bayesgait.runs._fit import Fit
from bayesgait.runs._predictive import sample_answers

_OBSERVED_DRAWS = 25
_LEAST_CHANCE = 0.02


@dataclass(frozen=True, eq=False)
class Draw:
    """One posterior draw, by its ``number``, with each row's (N, K) ``probabilities`` under it."""

    number: int
    probabilities: np.ndarray

    @cached_property
    def _logs(self) -> tuple[np.ndarray, np.ndarray]:
        logs = np.log(self.probabilities + np.float32(_LEAST_CHANCE))
        return logs, np.einsum("nk,nk->n", logs, self.probabilities)

    def surprise(self, answers: Index) -> np.ndarray:
        """(N,) minus each answer's log probability, floored so that none dominates, less its expectation."""
        logs, usual = self._logs
        return usual - logs[np.arange(len(answers)), answers]

    def residuals(self, answers: Index, rows: Index) -> np.ndarray:
        """(rows, K) the answer, one-hot, less its expectation."""
        residuals = -self.probabilities.take(rows, 0)
        residuals[np.arange(len(rows)), answers[rows]] += 1
        return residuals


class Discrepancy(Protocol):
    """A statistic of the answers *and* the draw, which is measured on the real labels under many draws."""

    def measure(self, answers: Index, draw: Draw) -> np.ndarray:
        """(J,) values."""

    def outcomes(self, observed: np.ndarray, replicated: np.ndarray) -> list[Outcome]:
        """The checks, from the (J,) mean over draws for the real labels and the replicates' (S, J)."""


def replicate_count(labels: int) -> int:
    return int(np.clip(5_000_000 // labels, 50, 200))


def replicate(
    fit: Fit,
    questions: Questions,
    discrepancies: list[Discrepancy],
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[np.ndarray, list[Outcome], np.ndarray]:
    """The (1 + S, N) answers, the real ones first; the discrepancies' checks; and the (N,) real surprise."""
    real, count = questions.labels.answer, replicate_count(len(questions.labels))
    tables = np.empty((1 + count, len(real)), dtype=np.min_scalar_type(-questions.size))
    tables[0] = real
    observed: list[list[np.ndarray]] = [[] for _ in discrepancies]
    replicated: list[list[np.ndarray]] = [[] for _ in discrepancies]
    surprise, stride = np.zeros(len(real)), count // _OBSERVED_DRAWS
    for done, number in enumerate(np.arange(count) * fit.posterior.draw_count // count):
        probabilities = fit.posterior.label_probabilities(fit.labels, slice(number, number + 1))[0].numpy()
        probabilities = probabilities.astype(np.float32, order="C").clip(min=0)
        if questions.turned.any():
            probabilities[questions.turned] = probabilities[questions.turned, ::-1]
        draw = Draw(int(number), probabilities)
        tables[1 + done] = answers = sample_answers(probabilities, rng)
        for at, discrepancy in enumerate(discrepancies):
            replicated[at].append(discrepancy.measure(answers, draw))
            if done % stride == 0:
                observed[at].append(discrepancy.measure(real, draw))
        if done % stride == 0:
            surprise += draw.surprise(real)
        progress("Replicating the labels", done + 1, count)
    outcomes = [
        outcome
        for discrepancy, own, copies in zip(discrepancies, observed, replicated, strict=True)
        for outcome in discrepancy.outcomes(np.mean(own, 0), np.stack(copies))
    ]
    return tables, outcomes, surprise / len(range(0, count, stride))
