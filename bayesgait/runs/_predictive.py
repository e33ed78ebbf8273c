"""Sampling and scoring the training labels under a fit's draws."""

import numpy as np

from bayesgait.core._ids import Index
from bayesgait.runs._posterior import Posterior


def sample_answers(probabilities: np.ndarray, rng: np.random.Generator) -> Index:
    """(..., K) probabilities -> (...) positions on the scale."""
    # Just short of the total, so that rounding never reaches a last answer that cannot be given.
    left = rng.random(probabilities.shape[:-1], dtype=np.float32) * (1 - 1e-5) * probabilities.sum(-1)
    answers = np.zeros(left.shape, dtype=np.int64)
    for column in np.moveaxis(probabilities, -1, 0)[:-1]:
        left -= column
        answers += left >= 0
    return answers


def log_likelihoods(posterior: Posterior, draws: Index) -> np.ndarray:
    """(S, Q) float32 for one table, in the form that leave-one-out needs.

    An item's latent class is summed out. A column is a label, or a whole ranking.
    """
    labels = posterior.labels
    column = (
        np.arange(len(labels))
        if labels.ranking is None
        else np.unique(labels.ranking, return_inverse=True)[1]
    )
    found = np.empty((len(draws), column.max() + 1), dtype=np.float32)
    for row, number in zip(found, draws, strict=True):
        row[:] = np.bincount(column, posterior.log_likelihood(slice(number, number + 1))[0].numpy())
    return found
