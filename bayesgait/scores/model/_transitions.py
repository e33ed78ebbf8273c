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


class TransitionPrior(dist.TorchDistribution):
    """(K, K) matrices whose row y is Dirichlet(kappa e_y + c), unless the annotator is careless.

    Half of the ``careless`` share have the weight on the opposite grade, and half have none. Without them,
    one such annotator lowers kappa for everyone, and it takes hundreds of labels to see a reversed scale.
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

    def _log_shares(self) -> Tensor:
        """(3,) or (H, 3): faithful, reversed and erratic."""
        faithful = torch.eye(3, device=self.concentration.device)[0]
        shares = faithful * (1 - 1.5 * self.careless) + self.careless / 2
        return (
            shares if self.trusted is None else torch.where(self.trusted[:, None], faithful, shares)
        ).log()

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        nothing = self.concentration.new_zeros(self.shape(sample_shape))
        return self.given(nothing)

    def given(self, counts: Tensor) -> Tensor:
        """A draw from the posterior, after (..., K, K) ``counts`` of perceived grade and answer."""
        kappa = self.concentration.detach()[..., None, None]
        chances = self._by_kind(counts).detach().softmax(-1)[..., None, None, :]
        uniform = torch.rand_like(chances[..., 0])
        diagonal = torch.eye(self.event_shape[0], device=kappa.device)
        peak = diagonal * (uniform < chances[..., 0]) + diagonal.flip(0) * (uniform > 1 - chances[..., 1])
        return dist.Dirichlet(kappa * peak + BASE + counts).sample()

    def jumped(self, now: Tensor, log_likelihood: Callable[[Tensor], Tensor]) -> Tensor:
        """Each of the (C, H, K, K) matrices or one of a few fresh ones, in proportion to its weight.

        This is iterated importance resampling (Andrieu et al. 2010). Each kind of annotator is tried equally
        often. ``log_likelihood`` gives (C, H) for such matrices.
        """
        even = TransitionPrior(self.concentration, now.shape[-1], 2 / 3 * (self.careless > 0), self.trusted)
        tried = torch.cat([now[None], even.expand(now.shape[:2]).sample((_TRIES,)).clamp_min(1e-12)])
        logs = self.log_prob(tried) - even.log_prob(tried) + torch.stack([*map(log_likelihood, tried)])
        chosen = (logs - torch.empty_like(logs).exponential_().log()).argmax(0)
        return tried.take_along_dim(chosen[None, ..., None, None], 0)[0]

    def log_evidence(self, counts: Tensor) -> Tensor:
        """The log probability of the ``counts`` with the matrix summed out, but for a term without kappa."""
        return self._by_kind(counts).logsumexp(-1)

    def _by_kind(self, counts: Tensor) -> Tensor:
        """(..., 3) faithful, reversed, erratic: the log prior, plus the evidence beside an erratic one's."""
        kappa = self.concentration[..., None]

        def gain(seen: Tensor, base: float) -> Tensor:
            raised = torch.lgamma(kappa + base + seen) - torch.lgamma(kappa + base)
            return (raised - torch.lgamma(base + seen) + math.lgamma(base)).sum(-1)

        rows = gain(counts.sum(-1), self.event_shape[0] * BASE)
        peaked = [gain(table.diagonal(0, -2, -1), BASE) - rows for table in (counts, counts.flip(-1))]
        return torch.stack([*peaked, 0 * rows], -1) + self._log_shares()

    def log_prob(self, value: Tensor) -> Tensor:
        grades, kappa = self.event_shape[0], self.concentration[..., None]
        diagonal = torch.eye(grades, device=value.device, dtype=value.dtype)
        patterns = torch.stack([diagonal, diagonal.flip(0), 0 * diagonal], -1).flatten(0, 1)
        logs = (value + 1e-30).log().flatten(-2)
        peaked = torch.lgamma(kappa + grades * BASE) - torch.lgamma(kappa + BASE)
        flat = math.lgamma(grades * BASE) - grades * math.lgamma(BASE)
        beside_flat = (peaked + (math.lgamma(BASE) - math.lgamma(grades * BASE))) * patterns.sum(0)
        kinds = kappa * (logs @ patterns) + beside_flat + (self._log_shares() + grades * flat)
        return kinds.logsumexp(-1) + (BASE - 1) * logs.sum(-1)
