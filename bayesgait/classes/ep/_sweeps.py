"""Algorithm 1 of Long and Hua: take a cavity, match moments, and damp the change of the site."""

from typing import NamedTuple

import torch
from torch import Tensor

from bayesgait.classes.ep._gaussian import FLOOR, Gaussian
from bayesgait.classes.ep._moments import Tilted, tilt, tilt_rate
from bayesgait.engines._dirichlet import log_beta

NEGLIGIBLE = 0.01
"""In a parallel sweep a site may keep its precision if its variance would move by a smaller share."""
LOW_RANK = 0.3
"""Up to this share of the sites, updating the covariance is cheaper than factorising it again."""
ALL = slice(None)


class Cavity(NamedTuple):
    """Q without each item's own site: (I, C) ``mean`` and ``variance``, and rho's (I, 2) ``beta``."""

    mean: Tensor
    variance: Tensor
    beta: Tensor


class Approximation:
    """Q(S, z, rho) of Eq. 11 during one EP run, changed in place.

    Attributes
    ----------
    beta_prior : (2,) or None
        alpha and beta; None fixes rho at 0.
    beta_sites : (I, 2)
        What each item adds to them.
    skipped, clipped : () long
        Site updates left out so far, and negative precisions raised to the floor in the latest sweep.
    """

    def __init__(self, gaussian: Gaussian, beta_prior: Tensor | None, beta_sites: Tensor) -> None:
        self.gaussian, self.beta_prior, self.beta_sites = gaussian, beta_prior, beta_sites.clone()
        self.skipped = torch.zeros((), dtype=torch.long, device=beta_sites.device)
        self.clipped = torch.zeros_like(self.skipped)

    def beta(self) -> Tensor:
        """(2,) the Beta posterior of rho; (0, 1) without outliers."""
        if self.beta_prior is None:
            return self.beta_sites.new_tensor([0.0, 1.0])
        return self.beta_prior + self.beta_sites.sum(0)

    def cavity(self, items: slice = ALL) -> Cavity:
        mean, variance = self.gaussian.marginals(items)
        without = 1 / (1 / variance - self.gaussian.precision[items])
        beta = self.beta() - self.beta_sites[items]
        if self.beta_prior is not None:
            beta = beta.maximum(0.01 * self.beta())
        return Cavity(without * (mean / variance - self.gaussian.shift[items]), without, beta)

    def tilted(self, log_weights: Tensor, items: slice = ALL) -> tuple[Cavity, Tilted]:
        cavity = self.cavity(items)
        rate = cavity.beta[:, 0] / cavity.beta.sum(1)
        return cavity, tilt(cavity.mean, cavity.variance, rate, log_weights[items])

    def sweep_in_parallel(self, cavity: Cavity, tilted: Tilted, damping: float) -> None:
        """Refine every site from the same Q, and then update Q once."""
        gaussian = self.gaussian
        self.clipped = torch.zeros_like(self.clipped)
        precision = self._propose_precision(cavity, tilted, damping, ALL)
        moved = (precision - gaussian.precision).abs() / (1 / cavity.variance + gaussian.precision)
        rank = int((moved > NEGLIGIBLE).sum(0).max())
        before = gaussian.precision.clone()
        if rank > LOW_RANK * len(precision):
            gaussian.precision = precision
            gaussian.factorise()
        elif rank:
            items = moved.topk(rank, dim=0).indices
            gaussian.revise(items, precision.gather(0, items))
        self._match_means(cavity, tilted, damping, ALL, before)

    def sweep_in_sequence(self, log_weights: Tensor, damping: float, first: int = 0) -> None:
        """Refine one site at a time from ``first`` on, updating Q after each, as Algorithm 1 is printed."""
        gaussian = self.gaussian
        self.clipped = torch.zeros_like(self.clipped)
        for item in range(first, len(log_weights)):
            one = slice(item, item + 1)
            cavity, tilted = self.tilted(log_weights, one)
            before = gaussian.precision[one].clone()
            precision = self._propose_precision(cavity, tilted, damping, one)
            gaussian.revise(torch.full_like(precision, item, dtype=torch.long), precision)
            self._match_means(cavity, tilted, damping, one, before)

    def _propose_precision(self, cavity: Cavity, tilted: Tilted, damping: float, items: slice) -> Tensor:
        old = self.gaussian.precision[items]
        matched = torch.where(tilted.usable[:, None], 1 / tilted.variance - 1 / cavity.variance, old)
        self.skipped = self.skipped + (~tilted.usable).sum()
        self.clipped = self.clipped + (matched < -FLOOR).sum()
        return old.lerp(matched.clamp(min=FLOOR), damping)

    def _match_means(
        self, cavity: Cavity, tilted: Tilted, damping: float, items: slice, before: Tensor
    ) -> None:
        """Move the means and rho towards the tilted ones. ``before`` is the cavity's site precision."""
        gaussian = self.gaussian
        precision = gaussian.precision[items]
        natural = cavity.mean / cavity.variance
        now = (natural + gaussian.shift[items]) / (1 / cavity.variance + before)
        target = torch.where(tilted.usable[:, None], now.lerp(tilted.mean, damping), now)
        gaussian.shift[items] = target * (1 / cavity.variance + precision) - natural
        if self.beta_prior is not None:
            change = tilt_rate(cavity.beta, tilted.outlier) - cavity.beta - self.beta_sites[items]
            # All items pull on the one rho together: never let them more than halve a or b at once.
            fall = (-change.sum(0) / self.beta()).amax()
            self.beta_sites[items] += change * (0.5 / fall.clamp(min=0.5 / damping))

    def log_evidence(self, cavity: Cavity, tilted: Tilted) -> Tensor:
        """Step 7: the log integral of the prior times the sites, each scaled to its tilted normaliser."""
        gaussian = self.gaussian
        mean, variance = gaussian.marginals()
        whole = (gaussian.shift * mean).sum() - gaussian.log_determinant.sum()
        sites = cavity.mean.square() / cavity.variance - mean.square() / variance
        total = tilted.log_normaliser.sum() + (whole + (sites + (cavity.variance / variance).log()).sum()) / 2
        if self.beta_prior is None:
            return total
        posterior = log_beta(self.beta())
        return total + posterior - log_beta(self.beta_prior) + (log_beta(cavity.beta) - posterior).sum()
