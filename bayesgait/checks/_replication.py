"""Replicating a fit's labels from its posterior, one draw at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesgait.checks._alarms import Outcome
from bayesgait.checks._questions import Questions
from bayesgait.checks._tables import RankingsFit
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
    """The (1 + S, N) answers, the real ones first; the discrepancies' checks; and each score's surprise.

    That is (I R,) how much worse its labels fit than their replicates do, in the replicates' sds.
    """
    real, count = questions.labels.answer, replicate_count(len(questions.labels))
    tables = np.empty((1 + count, len(real)), dtype=np.min_scalar_type(-questions.size))
    tables[0] = real
    measures = [discrepancy.measure for discrepancy in discrepancies]
    rows, node = questions.sides
    measures.append(lambda answers, draw: np.bincount(node, draw.surprise(answers)[rows]))
    observed: list[list[np.ndarray]] = [[] for _ in measures]
    replicated: list[list[np.ndarray]] = [[] for _ in measures]
    for done, number in enumerate(np.arange(count) * fit.posterior.draw_count // count):
        answers, draw = _replicated(fit, questions, int(number), rng)
        tables[1 + done] = answers
        for measure, own, copies in zip(measures, observed, replicated, strict=True):
            copies.append(measure(answers, draw))
            if done % (count // _OBSERVED_DRAWS) == 0:
                own.append(measure(real, draw))
        progress("Replicating the labels", done + 1, count)
    excess, counts = np.mean(observed.pop(), 0) - np.mean(replicated[-1], 0), np.bincount(node)
    variance = counts * np.var(replicated.pop(), 0).sum() / counts.sum()
    outcomes = [
        outcome
        for discrepancy, own, copies in zip(discrepancies, observed, replicated, strict=True)
        for outcome in discrepancy.outcomes(np.mean(own, 0), np.stack(copies))
    ]
    return tables, outcomes, excess / np.sqrt(variance + 1e-12)


def _replicated(fit: Fit, questions: Questions, number: int, rng: np.random.Generator) -> tuple[Index, Draw]:
    if isinstance(fit, RankingsFit):
        answers, probabilities = fit.replicate(number)
        return answers, Draw(number, probabilities)
    chances = fit.posterior.label_probabilities(fit.posterior.labels, slice(number, number + 1))[0].numpy()
    probabilities = chances.astype(np.float32, order="C").clip(min=0)
    probabilities[questions.turned] = probabilities[questions.turned, ::-1]
    return sample_answers(probabilities, rng), Draw(number, probabilities)
