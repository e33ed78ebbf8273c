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
    size, paired = len(labels.scale), labels.second is not None
    unit, swapped = units(labels)
    tables = answers.reshape(-1, len(labels))
    alpha = np.full((len(tables), len(labels.attributes)), np.nan)
    for attribute in range(len(labels.attributes)):
        rows = np.flatnonzero((labels.attribute == attribute) & (labels.item != labels.second))
        _, first, vote, repeats = np.unique(
            unit[rows] * len(labels.annotators) + labels.annotator[rows],
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        _, question, voters = np.unique(unit[rows][first], return_inverse=True, return_counts=True)
        weight = np.where(voters > 1, 1 / np.maximum(voters - 1, 1), 0)[question[vote]]
        share = np.sqrt(weight) / repeats[vote]
        for draw, table in enumerate(tables):
            given = np.where(swapped[rows], size - 1 - table[rows], table[rows])
            together = csr_array((share, (question[vote], given)), shape=(len(voters), size))
            alone = csr_array((share, (vote, given)), shape=(len(repeats), size))
            coincidences = (together.T @ together - alone.T @ alone).toarray()
            if paired:
                coincidences = coincidences + coincidences[::-1, ::-1]
            alpha[draw, attribute] = _alpha(coincidences, ordinal=labels.kind != "classes")
    return alpha.reshape(*answers.shape[:-1], -1)


def _alpha(coincidences: Floats, *, ordinal: bool) -> float:
    """Alpha from the (K, K) matrix of coincidences."""
    totals = coincidences.sum(0)
    ranks = totals.cumsum() - totals / 2
    distance = np.subtract.outer(ranks, ranks) ** 2 if ordinal else 1 - np.eye(len(totals))
    expected = totals @ distance @ totals
    if expected < 1e-9:
        return np.nan
    return float(1 - (totals.sum() - 1) * (coincidences * distance).sum() / expected)
