"""The annotators' side of GEM, for every engine: from beliefs about the classes to each label's weight."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from bayesgait.classes._votes import (
    CONCENTRATION,
    EASE,
    PAPER_BOUNDS,
    PREFERENCE,
    SURE,
    Votes,
    accuracy_prior,
    even_mistakes,
    flip_matrix,
    usual_matrix,
)
from bayesgait.core._settings._classes import AnnotatorModel

FLIP_BOUNDS = (1e-4, 1 - 1e-4)
LEAST_CONCENTRATION = 20.0
"""Labels sway each other through the classes that they imply, which drags kappa's estimate down. Below this,
held-out labels are predicted worse."""


@dataclass(frozen=True)
class Crowd:
    """What is known of the annotators.

    Attributes
    ----------
    accuracy : (A,)
        eps, the chance of a right answer.
    tally : (A, 2)
        The Beta posterior of eps: right and wrong answers, the prior's included.
    confusion : (A, C, C)
        Posterior mean of P(answer | class). Rows are classes, and sum to 1 under every annotator model.
    dirichlet : (A, C, C) or None
        The rows' Dirichlet posterior, where annotators have matrices of their own.
    concentration : ()
        kappa.
    mistakes : (C, C), ease : (C,), preference : (A, C)
        Where the crowd's wrong answers go, how easy each class is, and how readily each gives each answer.
    log_weights : (I, C)
        log w, the likelihood of an item's labels under each class.
    """

    accuracy: Tensor
    tally: Tensor
    confusion: Tensor
    dirichlet: Tensor | None
    concentration: Tensor
    mistakes: Tensor
    ease: Tensor
    preference: Tensor
    log_weights: Tensor


def update_crowd(
    votes: Votes,
    probabilities: Tensor,
    model: AnnotatorModel,
    *,
    outlying: Tensor | None = None,
    concentration: Tensor | None = None,
) -> Crowd:
    """One M-step, given q(y) as (I, C) ``probabilities`` and q(y, z = 1) as (I, C) ``outlying``."""
    belief = probabilities[votes.item]
    right = belief.gather(1, votes.answer[:, None])[:, 0]
    marks = torch.stack([right, (1 - right).clamp(min=0)], dim=1)
    tally = marks.new_tensor(accuracy_prior(votes.classes)).repeat(votes.annotators, 1)
    tally.index_add_(0, votes.annotator, marks)
    if concentration is None:
        concentration = tally.new_tensor(CONCENTRATION)
    if votes.trusted:
        accuracy = tally.new_full((1,), SURE)
    elif model == "confusion":
        return _update_matrices(votes, belief, right, tally, concentration)
    else:
        if outlying is None:
            outlying = torch.zeros_like(probabilities)
        regular = (probabilities - outlying).clamp(min=0)
        accuracy = _maximise_accuracy(votes, regular, outlying.sum(1), tally[:, 0] / tally.sum(1), model)
    mistakes = even_mistakes(votes.classes, accuracy)
    confusion = flip_matrix(accuracy, mistakes)
    weights = _flip_weights(votes, accuracy, "flip" if votes.trusted else model)
    neutral = torch.ones_like(confusion[:, 0])
    return Crowd(accuracy, tally, confusion, None, concentration, mistakes, neutral[0], neutral, weights)


def _update_matrices(
    votes: Votes, belief: Tensor, right: Tensor, tally: Tensor, concentration: Tensor
) -> Crowd:
    """Dirichlet rows around each annotator's usual matrix. ``belief`` (N, C) is q(y) at each label.

    A label is weighed by the matrix that the *other* labels give, as EP weighs a site by its cavity.
    Otherwise an annotator with few labels vouches for their own.
    """
    annotator, classes = votes.annotator, votes.classes
    cell = annotator * classes + votes.answer
    by_answer = belief.new_zeros(votes.annotators * classes, classes).index_add_(0, cell, belief)
    counts = by_answer.view(-1, classes, classes).mT
    errors = (counts.sum(0) + 1) * even_mistakes(classes, belief, normalised=False)
    accuracy, mistakes = tally[:, 0] / tally.sum(1), errors / errors.sum(1, keepdim=True)
    ease, preference = _match_margins(counts, accuracy, mistakes)
    usual = concentration * usual_matrix(accuracy, mistakes, ease, preference)

    # Take the label out of its annotator's preference and accuracy, and then out of its cell and row.
    given = counts.sum(1, keepdim=True) + PREFERENCE
    total = tally.sum(1)[:, None, None]
    prior = (usual * (1 - 1 / given) * total / (total - 1)).mT.flatten(0, 1).index_select(0, cell)
    hits, misses = tally.index_select(0, annotator).unbind(1)
    if_right, if_wrong = 1 - right / hits, 1 - (1 - right) / misses
    prior *= if_wrong[:, None].repeat(1, classes).scatter_(1, votes.answer[:, None], if_right[:, None])
    top = by_answer.index_select(0, cell).sub_(belief).clamp_(min=0).add_(prior)
    bottom = (concentration + counts.sum(2)).index_select(0, annotator).sub_(belief)
    weights = votes.pool((top / bottom).log_())

    # Half a Fisher-scoring step for log kappa on those held-out likelihoods, under its log-normal prior.
    slope = prior.div_(top).sub_(concentration / bottom).mul_(belief).sum(1)
    step = (slope.sum() - concentration.log() + math.log(CONCENTRATION)) / (slope.square().sum() + 1)
    concentration = (concentration * (0.5 * step).clamp(-0.5, 0.5).exp()).clamp(min=LEAST_CONCENTRATION)

    dirichlet = usual + counts
    confusion = dirichlet / dirichlet.sum(2, keepdim=True)
    return Crowd(accuracy, tally, confusion, dirichlet, concentration, mistakes, ease, preference, weights)


def _match_margins(counts: Tensor, accuracy: Tensor, mistakes: Tensor) -> tuple[Tensor, Tensor]:
    """Ease (C,) and preference (A, C), by iterative scaling towards the (A, C, C) counts' margins."""
    asked, given = counts.sum(2), counts.sum(1)
    right, total = counts.diagonal(0, 1, 2).sum(0), asked.sum(0)
    ease, preference = torch.ones_like(right), torch.ones_like(given)
    for _ in range(3):
        odds = (accuracy / (1 - accuracy))[:, None] * ease
        expected = (asked * odds / (1 + odds)).sum(0)
        # Two more right answers and two more wrong ones steady a rare class.
        ease = ease * (right + 2) / (expected + 2) * (total - expected + 2) / (total - right + 2)
    # The data outweigh any prior along the ridge between ease and class size, so two sds are a hard limit.
    ease = ease.clamp(math.exp(-2 * EASE), math.exp(2 * EASE))
    neutral = usual_matrix(accuracy, mistakes, ease, preference)
    for _ in range(5):
        exposure = neutral.mT @ (asked[..., None] / (neutral @ preference[..., None]))
        preference = (given + PREFERENCE) / (exposure[..., 0] + PREFERENCE)
    return ease, preference


def _flip_weights(votes: Votes, accuracy: Tensor, model: AnnotatorModel) -> Tensor:
    mistakes = even_mistakes(votes.classes, accuracy, normalised=model != "paper")
    return votes.log_weights(flip_matrix(accuracy, mistakes))


def accuracy_bound(
    votes: Votes, regular: Tensor, outlier: Tensor, accuracy: Tensor, model: AnnotatorModel
) -> tuple[Tensor, Tensor]:
    """The part of Eq. 13 that depends on the (A,) accuracies, and its gradient.

    ``regular`` (I, C) is q(y = c, z = 0) and ``outlier`` (I,) is q(z = 1). The flip adds its prior.
    """
    weights = _flip_weights(votes, accuracy, model)
    value = (regular * weights.nan_to_num(neginf=0.0)).sum()
    value = value + (outlier * (weights.logsumexp(1) - math.log(votes.classes))).sum()
    right = (regular + outlier[:, None] * weights.softmax(1))[votes.item, votes.answer]
    own = accuracy[votes.annotator]
    gradient = torch.zeros_like(accuracy).index_add_(
        0, votes.annotator, right / own - (1 - right) / (1 - own)
    )
    if model == "flip":
        hits, misses = accuracy_prior(votes.classes)
        value = value + (hits * accuracy.log() + misses * (1 - accuracy).log()).sum()
        gradient = gradient + hits / accuracy - misses / (1 - accuracy)
    return value, gradient


def _maximise_accuracy(
    votes: Votes, regular: Tensor, outlier: Tensor, start: Tensor, model: AnnotatorModel
) -> Tensor:
    low, high = PAPER_BOUNDS if model == "paper" else FLIP_BOUNDS
    start = start.clamp(low, high)
    # In units of its standard error every accuracy has the same curvature, and a few steps suffice.
    unit = (start * (1 - start) / (torch.bincount(votes.annotator, minlength=len(start)) + 1)).sqrt()

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        value, gradient = accuracy_bound(votes, regular, outlier, start.new_tensor(point) * unit, model)
        return -value.item(), -(gradient * unit).cpu().numpy()

    bounds = torch.stack([low / unit, high / unit], dim=1).tolist()
    found = minimize(
        loss, (start / unit).cpu().numpy(), jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-3}
    )
    return (start.new_tensor(found.x) * unit).clamp(low, high)
