"""Generalised EM, in the order of Long and Hua's section 3.3: EP to convergence, and then the M-step."""

from functools import partial

from torch import Tensor

from bayesgait.classes._annotator_fits import AnnotatorFit, maximise
from bayesgait.classes.ep._run import EP, Sites
from bayesgait.core._progress import Progress, silent
from bayesgait.engines._dirichlet import log_beta

PRIOR_BOUNDS = (0.5, 100.0)
"""Left free, alpha and beta chase rho's posterior and grow without limit."""


def fit_gem(
    covariance: Tensor, annotators: AnnotatorFit, *, start: Sites | None = None, progress: Progress = silent
) -> EP:
    """Fit the robust multi-class GP under a given kernel, and revise the ``annotators`` in place.

    An M-step between EP's sweeps would judge the annotators by a classifier that has not yet learned from
    them. Under Eq. 4 as printed, they never recover from that. ``start`` only shortens the first run of EP.
    """
    settings = annotators.settings.classes
    found = EP(covariance, annotators.votes, settings, start).run(annotators.log_weights, progress)
    for _ in range(settings.max_sweeps):
        settled = annotators.revise(found.expected, float(found.beta[0] / found.beta.sum()))
        if settings.learn_outlier_prior and settings.outliers:
            best = maximise(partial(prior_bound, found.beta), found.beta_prior, PRIOR_BOUNDS)
            # The sites' share of a may be negative, and the posterior has to stay proper.
            found.beta_prior = best.maximum(found.beta_prior - found.beta / 2)
        found.run(annotators.log_weights, progress)
        if settled:
            return found
    found.converged = False
    return found


def prior_bound(posterior: Tensor, prior: Tensor) -> Tensor:
    """Eq. 13's E[log Beta(rho | alpha, beta)], counted once. Both arguments are (2,)."""
    return (prior - 1) @ (posterior.digamma() - posterior.sum().digamma()) - log_beta(prior)
