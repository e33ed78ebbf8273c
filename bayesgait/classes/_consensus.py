"""EM for the annotators when the classes' prior needs no factorisation.

Without inputs that prior is a Dirichlet, as in Bayesian Dawid-Skene. After SVI it is the sparse GP.
"""

from dataclasses import dataclass

from torch import Tensor

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._base import ROUNDS_PER_SWEEP, Beliefs, Crowd
from bayesgait.classes.annotators._choose import annotator_model
from bayesgait.core._runtime import Convergence
from bayesgait.core._settings._classes import ClassSettings


@dataclass(frozen=True)
class Consensus:
    """Beliefs about I items' classes (the apparent ones, if labels are dependent), and about the annotators.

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
    with_inputs: bool,
    start: Tensor | None = None,
    earlier: Crowd | None = None,
    priors: Tensor | None = None,
    rate: float = 0.0,
    stage: str = "Labels alone",
) -> tuple[Consensus, Convergence]:
    """Alternate q(y) with the annotators' M-step, from the (I, C) ``start`` and ``earlier``, if given.

    ``priors`` (S, I, C) is P(y) under posterior draws of a classifier whose outlier rate is ``rate``.
    """
    model = annotator_model(settings, votes, with_inputs=with_inputs)
    crowd, probabilities, search = model.start(votes, start, earlier)
    expected = outlying = probabilities
    trace: list[float] = []
    damping, move, change = 1.0, 0 * probabilities, 1.0
    search = search if priors is None else None
    fewest, most = 1 if earlier is None else 2, 1 if search else ROUNDS_PER_SWEEP * settings.max_sweeps
    while len(trace) < most and (len(trace) < fewest or change >= settings.tolerance):
        if trace:
            crowd = model.update(votes, crowd, Beliefs(expected, probabilities, outlying))
        weights = crowd.log_weights.softmax(1)
        if priors is None:
            expected = 1 + probabilities.sum(0) - probabilities
        else:
            # Each draw has already seen the item's labels. Dividing by their likelihood takes them out again.
            # Dependent labels' weights move too far for the latest to stand in for those that it saw.
            seen = earlier.log_weights.softmax(1) if earlier and earlier.dependence else weights
            likelihood = (priors * seen.to(priors)).sum(2, keepdim=True)
            expected = (priors / likelihood).mean(0).to(weights)
        expected = expected / expected.sum(1, keepdim=True)
        joint = expected.log() + crowd.log_weights
        outlying = weights * (rate / votes.classes) / (expected * weights).sum(1, keepdim=True)
        last_move, move = move, joint.softmax(1) - probabilities
        damping = adapt_damping(damping, move, last_move, 1.0)
        probabilities = probabilities + damping * move
        change = float(move.abs().max())
        trace.append(float(joint.logsumexp(1).sum()))
    report = Convergence(stage, change < settings.tolerance, len(trace), "held-out log-likelihood", trace)
    return Consensus(expected, joint.softmax(1), outlying.sum(1).clamp(max=1), crowd), search or report


def adapt_damping(damping: float, move: Tensor, last_move: Tensor, most: float) -> float:
    """Shorten the step while parallel updates undo each other, as near-identical items make them do."""
    undone = float(-(move * last_move).sum()) > 0.4 * float(last_move.square().sum())
    return max(0.6 * damping, min(0.05, most)) if undone else min(1.1 * damping, most)
