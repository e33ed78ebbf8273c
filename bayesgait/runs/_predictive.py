"""Sampling and scoring the training labels under a fit's draws."""

import numpy as np
import torch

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
    """(S, N) float32, in the form that leave-one-out needs: an item's latent class is summed out."""
    labels = posterior.labels
    found = np.empty((len(draws), len(labels)), dtype=np.float32)
    answers = torch.tensor(labels.answer, device="cpu")[:, None]
    for row, number in zip(found, draws, strict=True):
        one = slice(number, number + 1)
        chances = posterior.held_out_probabilities(one)
        row[:] = chances[0].gather(1, answers)[:, 0].clamp(1e-12, 1).log().numpy()
    return found
