"""Generalised EM (Long and Hua, section 3.3): EP sweeps, with the annotators' M-step between them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from bayesgait.classes._argmax import argmax_probabilities, with_outliers
from bayesgait.classes._consensus import adapt_damping
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._base import Beliefs, Crowd
from bayesgait.classes.annotators._choose import annotator_model
from bayesgait.classes.ep._gaussian import FLOOR, Gaussian
from bayesgait.classes.ep._moments import Tilted
from bayesgait.classes.ep._sweeps import Approximation
from bayesgait.core._errors import FitError
from bayesgait.core._progress import Progress, silent
from bayesgait.core._settings._classes import ClassSettings
from bayesgait.engines._dirichlet import log_beta

FEW = 8
"""So many new items get their sites one by one, undamped, before the first sweep."""
PRIOR_BOUNDS = (0.5, 100.0)
"""Left free, alpha and beta chase rho's posterior and grow without limit."""


@dataclass(frozen=True)
class Sites:
    """All that a warm start needs, for the L items that have a label or a known class.

    Attributes
    ----------
    items : (L,) long
        Their positions among all items.
    precision, shift : (L, C)
        The Gaussian sites.
    beta : (L, 2)
        The Beta sites.
    probabilities : (L, C)
        q(y).
    outlier : (L,)
        q(z = 1).
    beta_prior : (2,)
        alpha and beta.
    """

    items: Tensor
    precision: Tensor
    shift: Tensor
    beta: Tensor
    probabilities: Tensor
    outlier: Tensor
    beta_prior: Tensor


@dataclass(frozen=True)
class Report:
    """How a run went. ``changes`` and ``evidence`` have one entry per sweep."""

    converged: bool
    skipped: int
    clipped: int
    changes: tuple[float, ...]
    evidence: tuple[float, ...]

    @property
    def sweeps(self) -> int:
        return len(self.changes)


@dataclass(frozen=True)
class Posterior:
    """The result of :func:`fit_gem`.

    Attributes
    ----------
    beta : (2,)
        rho's Beta posterior.
    rate : ()
        The mean of rho that predictions use.
    log_evidence
        EP's approximation to the log probability of the labels.
    expected : (L, C)
        P(y) given the other items' labels alone.
    """

    sites: Sites
    gaussian: Gaussian
    crowd: Crowd
    beta: Tensor
    rate: Tensor
    log_evidence: float
    expected: Tensor
    report: Report

    def predict(self, cross: Tensor, variance: Tensor) -> Tensor:
        """(J, C) Eq. 12, from (J, I) covariances with all I items of the fit, and (J,) prior variances."""
        scores = self.gaussian.predict(cross[:, self.sites.items].double(), variance.double())
        return with_outliers(argmax_probabilities(*scores), self.rate)

    def probabilities(self, covariance: Tensor) -> Tensor:
        """(I, C) for every item of the fit: q(y) where there are labels, and Eq. 12 elsewhere."""
        known = self.sites.probabilities
        result = known.new_empty(len(covariance), known.shape[1])
        rest = torch.ones(len(covariance), dtype=torch.bool, device=known.device)
        rest[self.sites.items] = False
        result[self.sites.items] = known
        result[rest] = self.predict(covariance[rest], covariance.diagonal()[rest])
        return result


def fit_gem(
    covariance: Tensor,
    votes: Votes,
    settings: ClassSettings,
    *,
    start: Posterior | Sites | None = None,
    first: Crowd | None = None,
    crowd: Crowd | None = None,
    progress: Progress = silent,
) -> Posterior:
    """Fit the robust multi-class GP under a given kernel, in float64 on the covariance's device.

    Parameters
    ----------
    covariance : (I, I)
        The scores' prior covariance, white noise included, with a diagonal near 1. Items without
        labels are left out of the work.
    start
        An earlier result, or its ``sites``, in which items had the same positions. Labels, items and
        annotators may have been added since, and the kernel may differ. It is not changed.
    first
        An estimate of the annotators to begin from; by default ``start``'s.
    crowd
        Hold the annotators at this estimate, whose ``log_weights`` are (I, C): EP alone, with no M-step.
    """
    earlier = start.gaussian if isinstance(start, Posterior) else None
    sites, known = _starting_sites(votes, settings, start.sites if isinstance(start, Posterior) else start)
    items = sites.items
    votes = votes.select(items)
    gaussian = Gaussian(covariance[items][:, items].double(), sites.precision, sites.shift, earlier)
    state = Approximation(gaussian, sites.beta_prior if settings.outliers else None, sites.beta)
    model, learn = annotator_model(settings, votes, with_inputs=True), crowd is None
    if crowd is None:
        first = first or (start.crowd if isinstance(start, Posterior) else None)
        crowd = model.start(votes, sites.probabilities, first)[0]
    else:
        crowd = replace(crowd, log_weights=crowd.log_weights[items])
    if len(items) - known <= FEW:
        state.sweep_in_sequence(crowd.log_weights, 1.0, first=known)
    cavity, tilted = state.tilted(crowd.log_weights)
    damping, move = settings.damping, torch.zeros_like(_watched(tilted))
    changes: list[float] = []
    evidence: list[float] = []
    for sweep in range(settings.max_sweeps if len(items) else 0):
        before, last_move = _watched(tilted), move
        if settings.schedule == "parallel":
            state.sweep_in_parallel(cavity, tilted, damping)
        else:
            state.sweep_in_sequence(crowd.log_weights, damping)
        if learn:
            outlying = tilted.outlier[:, None] * crowd.log_weights.softmax(1)
            crowd = model.update(votes, crowd, Beliefs(tilted.expected, tilted.probabilities, outlying))
        cavity, tilted = state.tilted(crowd.log_weights)
        move = _watched(tilted) - before
        # Measured at the first step size, or heavy damping would pass for convergence.
        changes.append(float(move.abs().max()) * settings.damping / damping)
        evidence.append(float(state.log_evidence(cavity, tilted)))
        if not np.isfinite(changes[-1]):
            raise FitError("EP diverged. Lower classes.damping, raise classes.noise, or use --engine svi.")
        progress("EP", sweep + 1, settings.max_sweeps)
        if changes[-1] < settings.tolerance:
            break
        damping = adapt_damping(damping, move, last_move, settings.damping)
        if settings.learn_outlier_prior and state.beta_prior is not None:
            state.beta_prior = _maximise_prior(state.beta_prior, state.beta())
    beta = state.beta()
    beta_prior = sites.beta_prior if state.beta_prior is None else state.beta_prior
    source = beta_prior if settings.outliers and settings.predict_outliers == "prior" else beta
    converged = not changes or changes[-1] < settings.tolerance
    return Posterior(
        sites=Sites(
            items,
            gaussian.precision,
            gaussian.shift,
            state.beta_sites,
            tilted.probabilities,
            tilted.outlier,
            beta_prior,
        ),
        gaussian=gaussian,
        crowd=crowd,
        beta=beta,
        rate=source[0] / source.sum(),
        log_evidence=evidence[-1] if evidence else 0.0,
        expected=tilted.expected,
        report=Report(converged, int(state.skipped), int(state.clipped), tuple(changes), tuple(evidence)),
    )


def _watched(tilted: Tilted) -> Tensor:
    """What convergence is judged on. Sure labels fix q(y) at once, so predictions are watched too."""
    return torch.cat([tilted.probabilities, tilted.expected], dim=1)


def _starting_sites(votes: Votes, settings: ClassSettings, start: Sites | None) -> tuple[Sites, int]:
    """Sites for every informed item, and how many of them, at the front, come from ``start``."""
    items = votes.informed()
    if start is not None:
        kept = torch.isin(start.items, items)
        items = torch.cat([start.items[kept], items[~torch.isin(items, start.items)]])
    shares = votes.shares()[items]
    sites = Sites(
        items=items,
        precision=torch.full_like(shares, FLOOR),
        shift=torch.zeros_like(shares),
        beta=shares.new_zeros(len(items), 2),
        probabilities=shares,
        outlier=shares.new_zeros(len(items)),
        beta_prior=shares.new_tensor(settings.outlier_prior),
    )
    if start is None:
        return sites, 0
    known = int(kept.sum())
    for name in ("precision", "shift", "probabilities"):
        getattr(sites, name)[:known] = getattr(start, name)[kept]
    if settings.learn_outlier_prior:
        sites = replace(sites, beta_prior=start.beta_prior)
    if settings.outliers and bool((sites.beta_prior + start.beta[kept].sum(0) > 0).all()):
        sites.beta[:known] = start.beta[kept]
    return sites, known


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
