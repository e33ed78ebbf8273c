"""EM for the annotators when the classes' prior needs no factorisation.

Without inputs that prior is a Dirichlet, and this is Bayesian Dawid-Skene. After SVI it is the sparse GP.
"""

from dataclasses import dataclass

from torch import Tensor

from bayesgait.classes._crowd import Crowd, update_crowd
from bayesgait.classes._votes import Votes
from bayesgait.core._runtime import Convergence
from bayesgait.core._settings._classes import ClassSettings

_ROUNDS_PER_SWEEP = 5
"""A round here is so cheap that ``max_sweeps`` allows this many."""


@dataclass(frozen=True)
class Consensus:
    """Beliefs about I items' classes, and about the annotators.

    Attributes
    ----------
    expected : (I, C)
        P(y) given everything but the item's own labels.
    probabilities : (I, C)
        q(y).
    outlier : (I,)
        q(z = 1).
    """

    expected: Tensor
    probabilities: Tensor
    outlier: Tensor
    crowd: Crowd


def fit_consensus(
    votes: Votes,
    settings: ClassSettings,
    *,
    start: Tensor | None = None,
    priors: Tensor | None = None,
    rate: float = 0.0,
    stage: str = "Dawid-Skene",
) -> tuple[Consensus, Convergence]:
    """Alternate q(y) with the annotators' M-step, from the (I, C) ``start`` or the shares of the votes.

    ``priors`` (S, I, C) is P(y) under posterior draws of a classifier whose outlier rate is ``rate``.
    """
    probabilities = votes.shares() if start is None else start
    concentration = outlying = None
    trace: list[float] = []
    damping, move, change = 1.0, 0 * probabilities, 1.0
    while len(trace) < _ROUNDS_PER_SWEEP * settings.max_sweeps and (
        not trace or change >= settings.tolerance
    ):
        crowd = update_crowd(
            votes, probabilities, settings.annotators, outlying=outlying, concentration=concentration
        )
        concentration, weights = crowd.concentration, crowd.log_weights.softmax(1)
        if priors is None:
            expected = 1 + probabilities.sum(0) - probabilities
        else:
            # Each draw has already seen the item's labels. Dividing by their likelihood takes them out again.
            likelihood = (priors * weights.to(priors)).sum(2, keepdim=True)
            expected = (priors / likelihood).mean(0).to(weights)
        expected = expected / expected.sum(1, keepdim=True)
        joint = expected.log() + crowd.log_weights
        outlying = weights * (rate / votes.classes) / (expected * weights).sum(1, keepdim=True)
        last_move, move = move, joint.softmax(1) - probabilities
        damping = adapt_damping(damping, move, last_move, 1.0)
        probabilities = probabilities + damping * move
        change = float(move.abs().max())
        trace.append(float(joint.logsumexp(1).sum()))
    assert outlying is not None
    report = Convergence(stage, change < settings.tolerance, len(trace), "held-out log-likelihood", trace)
    return Consensus(expected, joint.softmax(1), outlying.sum(1).clamp(max=1), crowd), report


def adapt_damping(damping: float, move: Tensor, last_move: Tensor, most: float) -> float:
    """Shorten the step while parallel updates undo each other, as near-identical items make them do."""
    undone = float(-(move * last_move).sum()) > 0.4 * float(last_move.square().sum())
    return max(0.6 * damping, min(0.05, most)) if undone else min(1.1 * damping, most)
