"""Replicating a fit's labels from its posterior, one draw at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesgait.checks._alarms import Family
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

    def families(self, values: np.ndarray) -> list[Family]:
        """The checks, from (1 + S, J) values: the real labels' mean over draws, and then the replicates'."""


def replicate(
    fit: Fit,
    questions: Questions,
    checks: Sequence[Discrepancy],
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[np.ndarray, list[Family], np.ndarray]:
    """The (1 + S, N) answers, the real ones first; what the checks found; and each score's surprise.

    That is (I R,) how much worse its labels fit than their replicates do, in the replicates' sds.
    """
    real, (rows, node) = questions.labels.answer, questions.sides
    count, observed, replicated = int(np.clip(5_000_000 // len(real), 50, 200)), [], []
    tables = np.empty((1 + count, len(real)), dtype=np.min_scalar_type(-questions.size))
    tables[0] = real

    def measured(answers: Index, draw: Draw) -> list[np.ndarray]:
        return [
            np.bincount(node, draw.surprise(answers)[rows]),
            *(own.measure(answers, draw) for own in checks),
        ]

    for done, number in enumerate(np.arange(count) * fit.posterior.draw_count // count):
        answers, draw = _replicated(fit, questions, int(number), rng)
        tables[1 + done] = answers
        replicated.append(measured(answers, draw))
        if done % (count // _OBSERVED_DRAWS) == 0:
            observed.append(measured(real, draw))
        progress("Replicating the labels", done + 1, count)
    means = [np.mean(own, 0) for own in zip(*observed, strict=True)]
    surprise, *values = map(np.stack, zip(means, *replicated, strict=True))
    variance = np.bincount(node) * surprise[1:].var(0).sum() / len(node)
    found = [family for own, value in zip(checks, values, strict=True) for family in own.families(value)]
    return tables, found, (surprise[0] - surprise[1:].mean(0)) / np.sqrt(variance + 1e-12)


def _replicated(fit: Fit, questions: Questions, number: int, rng: np.random.Generator) -> tuple[Index, Draw]:
    if isinstance(fit, RankingsFit):
        answers, probabilities = fit.replicate(number)
        return answers, Draw(number, probabilities)
    chances = fit.posterior.label_probabilities(fit.posterior.labels, slice(number, number + 1))[0].numpy()
    probabilities = chances.astype(np.float32, order="C").clip(min=0)
    probabilities[questions.turned] = probabilities[questions.turned, ::-1]
    return sample_answers(probabilities, rng), Draw(number, probabilities)
