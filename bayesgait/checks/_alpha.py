"""Krippendorff's alpha: agreement between annotators beyond chance, with no model."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels

Floats = NDArray[np.float64]


def units(labels: Labels) -> tuple[Index, NDArray[np.bool_]]:
    """Each row's question, numbered from 0, and whether the row shows its pair the other way round.

    A question is an attribute with an item, or with a pair of items in either order. Both arrays are (N,).
    """
    other = labels.item if labels.second is None else labels.second
    size = len(labels.items)
    key = (labels.attribute * size + np.minimum(labels.item, other)) * size + np.maximum(labels.item, other)
    return np.unique(key, return_inverse=True)[1], labels.item > other


def krippendorff_alpha(labels: Labels, answers: Index | None = None) -> Floats:
    """Alpha for each attribute: nominal for classes, ordinal for grades.

    An annotator's repeats share one vote, so agreeing with oneself earns nothing. Every pair counts in both
    orders, so the names of the items do not matter; an item compared with itself is left out.

    Parameters
    ----------
    answers : (..., N) int, optional
        Positions on the scale to use instead of the table's own, such as replicated labels.

    Returns
    -------
    (..., R) float
        NaN where no question has two annotators, or all their answers are the same.
    """
    answers = labels.answer if answers is None else np.asarray(answers)
    unit, swapped = units(labels)
    tables = answers.reshape(-1, len(labels))
    tables = np.where(swapped, len(labels.scale) - 1 - tables, tables)
    alpha = np.full((len(tables), len(labels.attributes)), np.nan)
    for attribute in range(len(labels.attributes)):
        rows = np.flatnonzero((labels.attribute == attribute) & (labels.item != labels.second))
        alpha[:, attribute] = alphas(unit[rows], labels.annotator[rows], tables[:, rows], labels)
    return alpha.reshape(*answers.shape[:-1], -1)


def alphas(unit: Index, rater: Index, tables: Index, labels: Labels) -> list[float]:
    """For each of the (S, n) tables of answers, which are of the kind and scale of ``labels``."""
    key, size = unit * len(labels.annotators) + rater, len(labels.scale)
    _, first, vote, repeats = np.unique(key, return_index=True, return_inverse=True, return_counts=True)
    _, question, voters = np.unique(unit[first], return_inverse=True, return_counts=True)
    weight = np.where(voters > 1, 1 / np.maximum(voters - 1, 1), 0)[question[vote]]
    share, found = np.sqrt(weight) / repeats[vote], []
    for given in tables:
        together = csr_array((share, (question[vote], given)), shape=(len(voters), size))
        alone = csr_array((share, (vote, given)), shape=(len(repeats), size))
        coincidences = (together.T @ together - alone.T @ alone).toarray()
        if labels.second is not None:
            coincidences = coincidences + coincidences[::-1, ::-1]
        found.append(_alpha(coincidences, ordinal=labels.kind != "classes"))
    return found


def _alpha(coincidences: Floats, *, ordinal: bool) -> float:
    """Alpha from the (K, K) matrix of coincidences."""
    totals = coincidences.sum(0)
    ranks = totals.cumsum() - totals / 2
    distance = np.subtract.outer(ranks, ranks) ** 2 if ordinal else 1 - np.eye(len(totals))
    expected = totals @ distance @ totals
    if expected < 1e-9:
        return np.nan
    return float(1 - (totals.sum() - 1) * (coincidences * distance).sum() / expected)
