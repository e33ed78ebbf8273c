"""The prior on an annotator's transition matrix."""

import math
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

BASE = 0.5
"""c, the Dirichlet weight on every entry."""


class TransitionPrior(dist.TorchDistribution):
    """(K, K) matrices whose row y is Dirichlet(kappa e_y + c), unless the annotator is careless.

    Half of the ``careless`` share have the weight on the opposite grade, and half have none. Without them,
    one such annotator lowers kappa for everyone, and it takes hundreds of labels to see a reversed scale.
    """

    arg_constraints: ClassVar[dict] = {}
    support = constraints.independent(constraints.simplex, 1)

    def __init__(
        self, concentration: Tensor, grades: int, careless: float, batch_shape: tuple[int, ...] = ()
    ) -> None:
        self.concentration, self.careless = concentration, careless
        super().__init__(torch.Size(batch_shape), torch.Size((grades, grades)), validate_args=False)

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> "TransitionPrior":
        return TransitionPrior(self.concentration, self.event_shape[0], self.careless, batch_shape)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        nothing = self.concentration.new_zeros(self.shape(sample_shape))
        return self.given(nothing)

    def given(self, counts: Tensor) -> Tensor:
        """A draw from the posterior, after (..., K, K) ``counts`` of perceived grade and answer."""
        kappa = self.concentration.detach()[..., None, None]
        chances = self._by_kind(counts).detach().softmax(-1)[..., None, None, :]
        luck = torch.rand_like(chances[..., 0])
        diagonal = torch.eye(self.event_shape[0], device=kappa.device)
        peak = diagonal * (luck < chances[..., 0]) + diagonal.flip(0) * (luck > 1 - chances[..., 1])
        return dist.Dirichlet(kappa * peak + BASE + counts).sample()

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
        shares = counts.new_tensor([1 - self.careless, self.careless / 2, self.careless / 2])
        return torch.stack([*peaked, 0 * rows], -1) + shares.log()

    def log_prob(self, value: Tensor) -> Tensor:
        grades, kappa = self.event_shape[0], self.concentration
        diagonal = torch.eye(grades, device=value.device, dtype=value.dtype)
        patterns = torch.stack([torch.ones_like(diagonal), diagonal, diagonal.flip(0)], -1).flatten(0, 1)
        every, same, opposite = (value.clamp_min(1e-30).log().flatten(-2) @ patterns).unbind(-1)
        flat = (BASE - 1) * every + grades * (math.lgamma(grades * BASE) - grades * math.lgamma(BASE))
        peaked = grades * (
            torch.lgamma(kappa + grades * BASE)
            - torch.lgamma(kappa + BASE)
            + (math.lgamma(BASE) - math.lgamma(grades * BASE))
        )
        faithful = peaked + kappa * same
        if not self.careless:
            return flat + faithful
        backwards = peaked + kappa * opposite
        careless = math.log(self.careless / 2) + torch.nn.functional.softplus(backwards)
        return flat + torch.logaddexp(math.log1p(-self.careless) + faithful, careless)
