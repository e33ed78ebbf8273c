"""The prior on an annotator's transition matrix."""

import math
from collections.abc import Callable
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

BASE = 0.5
"""c, the Dirichlet weight on every entry."""
_TRIES = 3
_RUNGS, _FALL = 4, 3.0
"""The kinds of annotator who lapse, and the factor by which kappa falls from each to the next."""


class TransitionPrior(dist.TorchDistribution):
    """(K, K) matrices whose row y is Dirichlet(kappa e_y + c), unless the annotator is careless.

    Half of the ``careless`` share have the weight on the opposite grade, and half have none. Without them,
    one such annotator lowers kappa for everyone, and it takes hundreds of labels to see a reversed scale.
    The same share of the rest lapse: they have a third of kappa, or a ninth, and so on. Without them, someone
    who slips now and then among careful people would have to be erratic.
    """

    arg_constraints: ClassVar[dict] = {}
    support = constraints.independent(constraints.simplex, 1)

    def __init__(
        self,
        concentration: Tensor,
        grades: int,
        careless: float,
        trusted: Tensor | None = None,
        batch_shape: tuple[int, ...] = (),
    ) -> None:
        """Annotators who are ``trusted`` are never careless."""
        self.concentration, self.careless, self.trusted = concentration, careless, trusted
        super().__init__(torch.Size(batch_shape), torch.Size((grades, grades)), validate_args=False)

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> "TransitionPrior":
        return TransitionPrior(
            self.concentration, self.event_shape[0], self.careless, self.trusted, batch_shape
        )

    def _kinds(self) -> tuple[Tensor, Tensor]:
        """(J, K, K) each kind's multiple of kappa on each entry, and (J,) or (H, J) its log prior.

        They are: reversed, erratic, faithful, and those who lapse.
        """
        kappa, careless = self.concentration, self.careless
        kind = torch.arange(3 + _RUNGS, device=kappa.device, dtype=kappa.dtype)
        diagonal = torch.eye(self.event_shape[0], device=kappa.device, dtype=kappa.dtype)
        peaks = torch.where((kind == 0)[:, None, None], diagonal.flip(0), diagonal)
        heights = _FALL ** (2 - kind).clamp_max(0) * (kind != 1)
        shares = torch.where(kind == 2, 1 - careless, careless / _RUNGS) * (1 - careless)
        shares = torch.where(kind < 2, careless / 2, shares)
        if self.trusted is not None:
            shares = torch.where(self.trusted[:, None], kind == 2, shares)
        return peaks * heights[:, None, None], shares.log()

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        nothing = self.concentration.new_zeros(self.shape(sample_shape))
        return self.given(nothing)

    def given(self, counts: Tensor) -> Tensor:
        """A draw from the posterior, after (..., K, K) ``counts`` of perceived grade and answer."""
        peaks = self._kinds()[0][_choose(self._by_kind(counts).detach(), -1)]
        return dist.Dirichlet(self.concentration.detach()[..., None, None] * peaks + BASE + counts).sample()

    def jumped(self, now: Tensor, log_likelihood: Callable[[Tensor], Tensor]) -> Tensor:
        """Each of the (C, H, K, K) matrices or one of a few fresh ones, in proportion to its weight.

        This is iterated importance resampling (Andrieu et al. 2010). Faithful, lapsing, reversed and erratic
        annotators are tried equally often. ``log_likelihood`` gives (C, H) for such matrices.
        """
        even = TransitionPrior(self.concentration, now.shape[-1], 0.5 * (self.careless > 0), self.trusted)
        tried = torch.cat([now[None], even.expand(now.shape[:2]).sample((_TRIES,)).clamp_min(1e-12)])
        logs = self.log_prob(tried) - even.log_prob(tried) + torch.stack([*map(log_likelihood, tried)])
        return tried.take_along_dim(_choose(logs, 0)[None, ..., None, None], 0)[0]

    def log_evidence(self, counts: Tensor) -> Tensor:
        """The log probability of the ``counts`` with the matrix summed out, but for a term without kappa."""
        return self._by_kind(counts).logsumexp(-1)

    def _by_kind(self, counts: Tensor) -> Tensor:
        """(..., J) each kind's log prior, plus its evidence beside an erratic one's."""
        peaks, log_shares = self._kinds()
        weights = self.concentration[..., None, None] * peaks.sum(-1)

        def gain(seen: Tensor, base: float) -> Tensor:
            raised = torch.lgamma(weights + base + seen) - torch.lgamma(weights + base)
            return (raised - torch.lgamma(base + seen) + math.lgamma(base)).sum(-1)

        at_peaks = torch.einsum("...yk,jyk->...jy", counts, peaks.sign())
        rows = gain(counts.sum(-1)[..., None, :], self.event_shape[0] * BASE)
        return gain(at_peaks, BASE) - rows + log_shares

    def log_prob(self, value: Tensor) -> Tensor:
        grades, kappa, (peaks, log_shares) = self.event_shape[0], self.concentration[..., None], self._kinds()
        logs, weights = (value + 1e-30).log().flatten(-2), kappa * peaks[:, 0].sum(-1)
        row = torch.lgamma(weights + grades * BASE) - torch.lgamma(weights + BASE)
        constant = torch.add(log_shares - grades * (grades - 1) * math.lgamma(BASE), row, alpha=grades)
        kinds = torch.addcmul(constant, kappa, logs @ peaks.flatten(1).T.to(logs.dtype))
        return kinds.logsumexp(-1) + (BASE - 1) * logs.sum(-1)


def _choose(logs: Tensor, dim: int) -> Tensor:
    """A position along ``dim``, in proportion to the exponentials."""
    return (logs - torch.empty_like(logs).exponential_().log()).argmax(dim)
