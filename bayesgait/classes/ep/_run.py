"""One run of EP to convergence, for given weights of the labels (Long and Hua's Algorithm 1)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from bayesgait.classes._votes import Votes
from bayesgait.classes.ep._gaussian import FLOOR, Gaussian
from bayesgait.classes.ep._moments import Tilted
from bayesgait.classes.ep._sweeps import Approximation
from bayesgait.core._errors import FitError
from bayesgait.core._progress import Progress, silent
from bayesgait.core._settings._classes import ClassSettings

FEW = 8
"""So many new items get their sites one by one, undamped, before the first sweep."""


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
    """The result of :func:`run_ep`.

    Attributes
    ----------
    beta : (2,)
        rho's Beta posterior.
    rate : ()
        The mean of rho that predictions use.
    log_evidence
        EP's approximation to the log probability of the labels.
    expected : (I, C)
        P(y) given the other items' labels alone. An item without labels has the others' mean.
    """

    sites: Sites
    gaussian: Gaussian
    beta: Tensor
    rate: Tensor
    log_evidence: float
    expected: Tensor
    report: Report


def run_ep(
    covariance: Tensor,
    votes: Votes,
    log_weights: Tensor,
    settings: ClassSettings,
    *,
    start: Posterior | Sites | None = None,
    progress: Progress = silent,
) -> Posterior:
    """Fit the scores and rho under a given kernel, in float64 on the covariance's device.

    Parameters
    ----------
    covariance : (I, I)
        The scores' prior covariance, white noise included, with a diagonal near 1. Items without
        labels are left out of the work.
    log_weights : (I, C)
        log w, the likelihood of each item's labels under each class.
    start
        An earlier result, or its ``sites``, in which items had the same positions. The items, their weights
        and the kernel may differ. It is not changed.
    """
    earlier = start.gaussian if isinstance(start, Posterior) else None
    start = start.sites if isinstance(start, Posterior) else start
    sites, known = _starting_sites(votes.informed(), log_weights, settings, start)
    items = sites.items
    log_weights = log_weights[items]
    gaussian = Gaussian(covariance[items][:, items].double(), sites.precision, sites.shift, earlier)
    state = Approximation(gaussian, sites.beta_prior if settings.outliers else None, sites.beta)
    if len(items) - known <= FEW:
        state.sweep_in_sequence(log_weights, 1.0, first=known)
    cavity, tilted = state.tilted(log_weights)
    damping, move = settings.damping, torch.zeros_like(_watched(tilted))
    changes: list[float] = []
    evidence: list[float] = []
    for sweep in range(settings.max_sweeps if len(items) else 0):
        before, last_move = _watched(tilted), move
        if settings.schedule == "parallel":
            state.sweep_in_parallel(cavity, tilted, damping)
        else:
            state.sweep_in_sequence(log_weights, damping)
        cavity, tilted = state.tilted(log_weights)
        move = _watched(tilted) - before
        # Measured at the first step size, or heavy damping would pass for convergence.
        changes.append(float(move.abs().max()) * settings.damping / damping)
        evidence.append(float(state.log_evidence(cavity, tilted)))
        if not math.isfinite(changes[-1]):
            raise FitError("EP diverged. Lower classes.damping, raise classes.noise, or use --engine svi.")
        progress("EP", sweep + 1, settings.max_sweeps)
        if changes[-1] < settings.tolerance:
            break
        damping = _adapted(damping, move, last_move, settings.damping)
    usual = (tilted.expected.sum(0) + 1 / votes.classes) / (len(items) + 1)
    beta = state.beta()
    source = sites.beta_prior if settings.outliers and settings.predict_outliers == "prior" else beta
    converged = not changes or changes[-1] < settings.tolerance
    return Posterior(
        sites=Sites(
            items,
            gaussian.precision,
            gaussian.shift,
            state.beta_sites,
            tilted.probabilities,
            tilted.outlier,
            sites.beta_prior,
        ),
        gaussian=gaussian,
        beta=beta,
        rate=source[0] / source.sum(),
        log_evidence=evidence[-1] if evidence else 0.0,
        expected=usual.repeat(votes.items, 1).index_copy(0, items, tilted.expected),
        report=Report(converged, int(state.skipped), int(state.clipped), tuple(changes), tuple(evidence)),
    )


def _watched(tilted: Tilted) -> Tensor:
    """What convergence is judged on. Sure labels fix q(y) at once, so predictions are watched too."""
    return torch.cat([tilted.probabilities, tilted.expected], dim=1)


def _adapted(damping: float, move: Tensor, last_move: Tensor, most: float) -> float:
    """Shorten the step while parallel updates undo each other, as near-identical items make them do."""
    undone = float(-(move * last_move).sum()) > 0.4 * float(last_move.square().sum())
    return max(0.6 * damping, min(0.05, most)) if undone else min(1.1 * damping, most)


def _starting_sites(
    items: Tensor, log_weights: Tensor, settings: ClassSettings, start: Sites | None
) -> tuple[Sites, int]:
    """Sites for these items, and how many of them, at the front, come from ``start``."""
    if start is not None:
        kept = torch.isin(start.items, items)
        items = torch.cat([start.items[kept], items[~torch.isin(items, start.items)]])
    shares = log_weights[items].softmax(1)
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
    if settings.outliers and bool((sites.beta_prior + start.beta[kept].sum(0) > 0).all()):
        sites.beta[:known] = start.beta[kept]
    return sites, known
