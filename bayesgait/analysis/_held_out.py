"""Measures of out-of-fold predictions, with standard errors from a bootstrap of the units held out."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from bayesgait.analysis._predictions import shares
from bayesgait.checks._alpha import units as questions_of
from bayesgait.core._ids import Index, positions
from bayesgait.core._labels import Labels

_RESAMPLES = 300
Statistic = Callable[[np.ndarray], float]
"""Its value for given weights (N,) of the labels."""


def held_out_measures(
    labels: Labels, fold: Index, units: Index, models: Mapping[str, pd.DataFrame], seed: int
) -> pd.DataFrame:
    """``model, measure, attribute, value, se``. ``units`` are (N, 2), and ``models`` come richest first.

    A model gives each row's ``loss``, and any consensus: an ``expected`` grade or a ``predicted`` class.
    """
    share, loss = shares(labels), {name: own["loss"].to_numpy() for name, own in models.items()}
    statistics: dict[tuple, Statistic]
    statistics = {(name, "log_loss", ""): _per_label(own, share) for name, own in loss.items()}
    for one, other in pairwise(models):
        statistics[one, "gain", ""] = _per_label(loss[other] - loss[one], share)
    for name, predictions in models.items():
        statistics |= {(name, *key): own for key, own in _agreement(labels, fold, predictions)}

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


def _agreement(labels: Labels, fold: Index, predictions: pd.DataFrame) -> Iterator[tuple[tuple, Statistic]]:
    """The consensus against each question's held-out answers: their majority, or their mean."""
    question, swapped = questions_of(labels)
    question = pd.factorize(question * (fold.max() + 1) + fold)[0]
    share = 1 / np.bincount(question)[question]  # Each question counts once.
    if "predicted" in predictions:
        votes = np.zeros((question.max() + 1, len(labels.scale)))
        np.add.at(votes, (question, labels.answer), 1)
        top = votes == votes.max(1, keepdims=True)
        right = (top / top.sum(1, keepdims=True))[question, positions(labels.scale, predictions["predicted"])]
        yield ("accuracy", ""), _per_label(right * share, share)
    for at in np.unique(labels.attribute) if "expected" in predictions else ():
        rows, given = labels.attribute == at, np.array(labels.scale, float)[labels.answer]
        both = pd.DataFrame({"expected": predictions["expected"].to_numpy(), "given": given})[rows]
        means = both.mul(np.where(swapped[rows], -1, 1), axis=0).groupby(question[rows]).mean()
        ranks = means.rank().loc[question[rows]].to_numpy().T
        # Predictions that differ only between folds rank nothing.
        varies = both["expected"].groupby(fold[rows]).std().max() > 1e-3 and np.ptp(ranks, axis=1).all()
        correlation = partial(_correlation, ranks, rows, share) if varies else lambda _: np.nan
        yield ("spearman", labels.attributes[at]), correlation


def _per_label(values: np.ndarray, share: np.ndarray) -> Statistic:
    """The mean over labels or questions, of which each row is a ``share`` and has that part of the value."""
    return lambda weights: float(values @ weights / (share @ weights))


def _correlation(ranks: np.ndarray, rows: np.ndarray, share: np.ndarray, weights: np.ndarray) -> float:
    covariance = np.cov(ranks, aweights=(share * weights)[rows], ddof=0)
    return float(covariance[0, 1] / np.sqrt(covariance.diagonal().prod()))
