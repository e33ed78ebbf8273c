"""Generalised EM, in the order of Long and Hua's section 3.3: EP to convergence, and then the M-step."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from bayesgait.classes._annotator_fits import AnnotatorFit
from bayesgait.classes.ep._run import Posterior, Report, Sites, run_ep
from bayesgait.core._progress import Progress, silent
from bayesgait.engines._dirichlet import log_beta

PRIOR_BOUNDS = (0.5, 100.0)
"""Left free, alpha and beta chase rho's posterior and grow without limit."""


def fit_gem(
    covariance: Tensor,
    annotators: AnnotatorFit,
    *,
    start: Posterior | Sites | None = None,
    progress: Progress = silent,
) -> Posterior:
    """Fit the robust multi-class GP under a given kernel, and revise the ``annotators`` in place.

    An M-step between EP's sweeps would judge the annotators by a classifier that has not yet learned from
    them. Under Eq. 4 as printed, they never recover from that.

    ``start`` only shortens the first run of EP; see :func:`run_ep`. The report covers all the runs.
    """
    votes, settings = annotators.votes, annotators.settings.classes
    found = run_ep(covariance, votes, annotators.log_weights, settings, start=start, progress=progress)
    reports, settled = [found.report], False
    while not settled and len(reports) <= settings.max_sweeps:
        settled = annotators.revise(found.expected, float(found.beta[0] / found.beta.sum()))
        if settings.learn_outlier_prior and settings.outliers:
            prior = _maximise_prior(found.sites.beta_prior, found.beta)
            settings = settings.model_copy(update={"outlier_prior": tuple(prior.tolist())})
        found = run_ep(covariance, votes, annotators.log_weights, settings, start=found, progress=progress)
        reports.append(found.report)
    report = Report(
        converged=settled and found.report.converged,
        skipped=sum(own.skipped for own in reports),
        clipped=found.report.clipped,
        changes=tuple(change for own in reports for change in own.changes),
        evidence=tuple(value for own in reports for value in own.evidence),
    )
    return replace(found, report=report)


def prior_bound(prior: Tensor, posterior: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 13's E[log Beta(rho | alpha, beta)], counted once, and its gradient. Both arguments are (2,)."""
    expected = posterior.digamma() - posterior.sum().digamma()
    return (prior - 1) @ expected - log_beta(prior), expected - prior.digamma() + prior.sum().digamma()


def _maximise_prior(prior: Tensor, posterior: Tensor) -> Tensor:
    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        value, gradient = prior_bound(prior.new_tensor(point), posterior)
        return -value.item(), -gradient.cpu().numpy()

    found = minimize(loss, prior.cpu().numpy(), jac=True, method="L-BFGS-B", bounds=[PRIOR_BOUNDS] * 2)
    # The sites' share of a may be negative, and the posterior has to stay proper.
    return prior.new_tensor(found.x).maximum(prior - posterior / 2)
