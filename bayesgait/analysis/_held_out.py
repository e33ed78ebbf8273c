"""Measures of out-of-fold predictions, with standard errors from a bootstrap of the units held out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from bayesgait.analysis._predictions import shares
from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels

_RESAMPLES = 300
Statistic = Callable[[np.ndarray], float]
"""Its value for given weights (N,) of the labels."""


@dataclass(frozen=True, eq=False)
class Answers:
    """Each row's (N,) ``loss``, and the (N, K) probabilities of the ``consensus``, which rankings lack."""

    loss: np.ndarray
    consensus: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        consensus = [part.consensus for part in parts if part.consensus is not None]
        return cls(np.concatenate([part.loss for part in parts]), np.vstack(consensus) if consensus else None)


def held_out_measures(
    labels: Labels, fold: Index, units: Index, models: Mapping[str, Answers], seed: int
) -> pd.DataFrame:
    """``model, measure, attribute, value, se``. ``units`` are (N, 2), and ``models`` come richest first."""
    share = shares(labels)

    def per_label(loss: np.ndarray) -> Statistic:
        return lambda weights: _mean(loss / share, weights * share)

    statistics: dict[tuple[str, str, object], Statistic] = {}
    statistics |= {(name, "log_loss", ""): per_label(own.loss) for name, own in models.items()}
    for one, other in pairwise(models):
        statistics[one, "gain", ""] = per_label(models[other].loss - models[one].loss)
    for name, answers in models.items():
        if answers.consensus is not None:
            for measure, attribute, statistic in _agreement(labels, fold, answers.consensus):
                statistics[name, measure, attribute] = statistic

    rng = np.random.default_rng(seed)
    distinct, units = np.unique(units, return_inverse=True)
    draws = []
    for _ in range(_RESAMPLES):
        first, second = rng.exponential(size=len(distinct))[units].T
        weights = np.where(units[:, 0] == units[:, 1], first, first * second)
        draws.append([statistic(weights) for statistic in statistics.values()])
    table = pd.DataFrame(list(statistics), columns=["model", "measure", "attribute"])
    table["value"] = [statistic(np.ones(len(labels))) for statistic in statistics.values()]
    # The Bayesian bootstrap's variance of a mean of U units is (U - 1) / (U + 1) of the unbiased one.
    table["se"] = np.std(draws, axis=0) * np.sqrt((len(distinct) + 1) / max(len(distinct) - 1, 1))
    return table


def _agreement(labels: Labels, fold: Index, consensus: np.ndarray) -> Iterator[tuple[str, object, Statistic]]:
    """The consensus against each question's held-out answers: their majority, or their mean."""
    answer = np.array(labels.scale, float)[labels.answer] if labels.kind != "classes" else labels.answer
    first, second, sign = labels.item, labels.item, np.ones(len(labels))
    if labels.second is not None:  # A pair is one question, whichever way round it was shown.
        first, second = np.minimum(first, labels.second), np.maximum(first, labels.second)
        sign = np.where(first == labels.item, 1, -1)
    keys = np.column_stack([labels.attribute, fold, first, second])
    distinct, question = np.unique(keys, axis=0, return_inverse=True)
    sizes = np.bincount(question)

    def per_question(values: np.ndarray) -> np.ndarray:
        return np.bincount(question, values) / sizes

    if labels.kind == "classes":
        votes = np.zeros((len(sizes), len(labels.scale)))
        np.add.at(votes, (question, answer), 1)
        top = votes == votes.max(1, keepdims=True)
        right = per_question((top / top.sum(1, keepdims=True))[question, consensus.argmax(1)])
        yield "accuracy", "", lambda weights: _mean(right, per_question(weights))
        return
    expected = consensus @ np.array(labels.scale, float)
    predicted, given = per_question(sign * expected), per_question(sign * answer)
    for at, name in enumerate(labels.attributes):
        rows, own = labels.attribute == at, distinct[:, 0] == at
        if not rows.any():
            continue
        # Predictions that differ only between folds rank nothing.
        varies = pd.Series(expected[rows]).groupby(fold[rows]).std().max() > 1e-3
        ranks = np.array([rankdata(predicted[own]), rankdata(given[own])])
        if varies and np.ptp(ranks, axis=1).all():
            yield "spearman", name, partial(_correlation, ranks, own, per_question)
        else:
            yield "spearman", name, lambda _: np.nan


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(values @ weights / weights.sum())


def _correlation(
    ranks: np.ndarray, own: np.ndarray, per_question: Callable[[np.ndarray], np.ndarray], weights: np.ndarray
) -> float:
    covariance = np.cov(ranks, aweights=per_question(weights)[own], ddof=0)
    return float(covariance[0, 1] / np.sqrt(covariance.diagonal().prod()))
