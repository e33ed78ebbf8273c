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
        kappa = self.concentration.detach()[..., None, None]
        luck = torch.rand((*sample_shape, *self.batch_shape, 1, 1), device=kappa.device)
        diagonal = torch.eye(self.event_shape[0], device=kappa.device)
        peak = diagonal * (luck >= self.careless) + diagonal.flip(0) * (luck < self.careless / 2)
        return dist.Dirichlet(kappa * peak + BASE).sample()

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
