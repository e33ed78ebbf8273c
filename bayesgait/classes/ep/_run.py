"""Algorithm 1 of Long and Hua: take a cavity, match moments, damp the site's change, and sweep again."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from bayesgait.classes._votes import Votes
from bayesgait.classes.ep._gaussian import FLOOR, Gaussian
from bayesgait.classes.ep._moments import Tilted, tilt, tilt_rate
from bayesgait.core._errors import FitError
from bayesgait.core._progress import Progress, silent
from bayesgait.core._settings._classes import ClassSettings
from bayesgait.engines._dirichlet import log_beta

FEW = 8
"""So many new items get their sites one by one, undamped, before the first sweep."""
ALL = slice(None)


class Sites(NamedTuple):
    """All that a warm start needs: L items' positions, and their (L, C) Gaussian and (L, 2) Beta sites."""

    items: Tensor
    precision: Tensor
    shift: Tensor
    beta: Tensor


class Cavity(NamedTuple):
    """Q without each item's own site: (L, C) ``mean`` and ``variance``, and rho's (L, 2) ``beta``."""

    mean: Tensor
    variance: Tensor
    beta: Tensor


class EP:
    """Q(S, z, rho) of Eq. 11 under one kernel, in float64 on its device. Each run refines it in place.

    Parameters
    ----------
    covariance : (I, I)
        The scores' prior covariance, white noise included, with a diagonal near 1.
    start
        Earlier sites, in which items had the same positions. The items, their labels and the kernel may
        differ. They are not changed.

    Attributes
    ----------
    items : (L,) long
        Those that have a label or a known class. The others are left out of the work.
    beta_prior : (2,)
        alpha and beta.
    moments
        Of the L items, after the latest run.
    changes, evidence
        For each sweep so far: the largest move of a probability, and the log probability of the labels.
    skipped, clipped : () long
        Site updates left out so far, and negative precisions raised to the floor in the latest sweep.
    """

    moments: Tilted

    def __init__(
        self, covariance: Tensor, votes: Votes, settings: ClassSettings, start: Sites | None = None
    ) -> None:
        self._votes, self._settings, self.converged = votes, settings, True
        items, none = votes.informed(), covariance.new_zeros(0, votes.classes, dtype=torch.float64)
        start = start or Sites(items[:0], none, none, none[:, :2])
        kept, new = torch.isin(start.items, items), items[~torch.isin(items, start.items)]
        self.items, self._new = torch.cat([start.items[kept], new]), len(new)
        precision, shift, self._beta_sites = (
            nn.functional.pad(own[kept], (0, 0, 0, len(new)), value=blank)
            for own, blank in zip(start[1:], (FLOOR, 0.0, 0.0), strict=True)
        )
        self.gaussian = Gaussian(covariance[self.items][:, self.items].double(), precision, shift)
        self.beta_prior = none.new_tensor(settings.outlier_prior)
        if not (settings.outliers and bool((self.beta > 0).all())):
            self._beta_sites.zero_()
        self.skipped = self.clipped = items.new_zeros(())
        self.changes: list[float] = []
        self.evidence: list[float] = []

    @property
    def sites(self) -> Sites:
        return Sites(self.items, self.gaussian.precision, self.gaussian.shift, self._beta_sites)

    @property
    def beta(self) -> Tensor:
        """(2,) the Beta posterior of rho; (0, 1) without outliers."""
        if not self._settings.outliers:
            return self.beta_prior.new_tensor([0.0, 1.0])
        return self.beta_prior + self._beta_sites.sum(0)

    @property
    def rate(self) -> Tensor:
        """() the mean of rho that predictions use."""
        by_prior = self._settings.outliers and self._settings.predict_outliers == "prior"
        source = self.beta_prior if by_prior else self.beta
        return source[0] / source.sum()

    @property
    def expected(self) -> Tensor:
        """(I, C) P(y) given the other items' labels alone. An item without labels has the others' mean."""
        usual = (self.moments.expected.sum(0) + 1 / self._votes.classes) / (len(self.items) + 1)
        return usual.repeat(self._votes.items, 1).index_copy(0, self.items, self.moments.expected)

    def run(self, log_weights: Tensor, progress: Progress = silent) -> Self:
        """Sweep to convergence, given (I, C) log w, the likelihood of each item's labels under each class."""
        settings, log_weights = self._settings, log_weights[self.items]
        if self._new <= FEW:
            self._refine_in_turn(log_weights, 1.0, first=len(self.items) - self._new)
        cavity, tilted = self.tilted(log_weights)
        self._new, damping, move = 0, settings.damping, torch.zeros_like(_watched(tilted))
        for sweep in range(settings.max_sweeps if len(self.items) else 0):
            before, last_move, self.clipped = _watched(tilted), move, torch.zeros_like(self.clipped)
            if settings.schedule == "parallel":
                self.refine(cavity, tilted, damping)
            else:
                self._refine_in_turn(log_weights, damping)
            cavity, tilted = self.tilted(log_weights)
            move = _watched(tilted) - before
            # Measured at the first step size, or heavy damping would pass for convergence.
            self.changes.append(float(move.abs().max()) * settings.damping / damping)
            self.evidence.append(float(self.log_evidence(cavity, tilted)))
            if not math.isfinite(self.changes[-1]):
                raise FitError(
                    "EP diverged. Lower classes.damping, raise classes.noise, or use --engine svi."
                )
            progress("EP", sweep + 1, settings.max_sweeps)
            self.converged = self.changes[-1] < settings.tolerance
            if self.converged:
                break
            damping = _adapted(damping, move, last_move, settings.damping)
        self.moments = tilted
        return self

    def tilted(self, log_weights: Tensor, items: slice = ALL) -> tuple[Cavity, Tilted]:
        """The cavities of some of the L items, and their moments under the (L, C) log w."""
        mean, variance = self.gaussian.marginals(items)
        without = 1 / (1 / variance - self.gaussian.precision[items])
        beta = (self.beta - self._beta_sites[items]).maximum(0.01 * self.beta)
        cavity = Cavity(without * (mean / variance - self.gaussian.shift[items]), without, beta)
        return cavity, tilt(cavity.mean, without, beta[:, 0] / beta.sum(1), log_weights[items])

    def _refine_in_turn(self, log_weights: Tensor, damping: float, first: int = 0) -> None:
        """One site at a time from ``first`` on, updating Q after each, as Algorithm 1 is printed."""
        for item in range(first, len(log_weights)):
            one = slice(item, item + 1)
            self.refine(*self.tilted(log_weights, one), damping, one)

    def refine(self, cavity: Cavity, tilted: Tilted, damping: float, items: slice = ALL) -> None:
        """Move one site towards its tilted moments, or all of them at once."""
        gaussian, usable = self.gaussian, tilted.usable[:, None]
        before = gaussian.precision[items].clone()
        matched = torch.where(usable, 1 / tilted.variance - 1 / cavity.variance, before)
        self.skipped, self.clipped = self.skipped + (~usable).sum(), self.clipped + (matched < -FLOOR).sum()
        precision = before.lerp(matched.clamp(min=FLOOR), damping)
        if items is ALL:
            gaussian.revise_all(precision, (precision - before).abs() / (1 / cavity.variance + before))
        else:
            gaussian.revise(torch.full_like(precision, items.start, dtype=torch.long), precision)

        natural = cavity.mean / cavity.variance
        now = (natural + gaussian.shift[items]) / (1 / cavity.variance + before)
        target = torch.where(usable, now.lerp(tilted.mean, damping), now)
        gaussian.shift[items] = target * (1 / cavity.variance + gaussian.precision[items]) - natural
        if self._settings.outliers:
            change = tilt_rate(cavity.beta, tilted.outlier) - cavity.beta - self._beta_sites[items]
            # All items pull on the one rho together: never let them more than halve a or b at once.
            fall = (-change.sum(0) / self.beta).amax()
            self._beta_sites[items] += change * (0.5 / fall.clamp(min=0.5 / damping))

    def log_evidence(self, cavity: Cavity, tilted: Tilted) -> Tensor:
        """Step 7: the log integral of the prior times the sites, each scaled to its tilted normaliser."""
        gaussian = self.gaussian
        mean, variance = gaussian.marginals()
        whole = (gaussian.shift * mean).sum() - gaussian.log_determinant.sum()
        sites = cavity.mean.square() / cavity.variance - mean.square() / variance
        total = tilted.log_normaliser.sum() + (whole + (sites + (cavity.variance / variance).log()).sum()) / 2
        if not self._settings.outliers:
            return total
        posterior = log_beta(self.beta)
        return total + posterior - log_beta(self.beta_prior) + (log_beta(cavity.beta) - posterior).sum()


def _watched(tilted: Tilted) -> Tensor:
    """What convergence is judged on. Sure labels fix q(y) at once, so predictions are watched too."""
    return torch.cat([tilted.probabilities, tilted.expected], dim=1)


def _adapted(damping: float, move: Tensor, last_move: Tensor, most: float) -> float:
    """Shorten the step while parallel updates undo each other, as near-identical items make them do."""
    undone = float(-(move * last_move).sum()) > 0.4 * float(last_move.square().sum())
    return max(0.6 * damping, min(0.05, most)) if undone else min(1.1 * damping, most)
