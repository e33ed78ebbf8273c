"""The Gaussian prior on scores when items have features, factorised once so that each step is linear in I."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints


@dataclass(frozen=True, eq=False)
class ItemCovariance:
    """Per attribute, ``basis @ basis.T + diag(residual)``, kept as ``S (1 + U diag(values) U.T) S``.

    Shapes: ``spread`` (the diagonal of S) is (R, I), ``vectors`` (R, I, M) and ``values`` (R, M).
    """

    spread: Tensor
    vectors: Tensor
    values: Tensor

    @classmethod
    def of(cls, basis: Tensor, residual: Tensor) -> Self:
        """From (R, I, M) and (R, I)."""
        spread = residual.sqrt()
        vectors, singular, _ = torch.linalg.svd(basis / spread[..., None], full_matrices=False)
        return cls(spread, vectors, singular.square())

    def to(self, dtype: torch.dtype) -> "ItemCovariance":
        return ItemCovariance(self.spread.to(dtype), self.vectors.to(dtype), self.values.to(dtype))

    def _power(self, columns: Tensor, exponent: float) -> Tensor:
        gain = ((1 + self.values) ** exponent - 1)[..., None]
        return columns + self.vectors @ (gain * (self.vectors.mT @ columns))

    # Each of these takes and gives (R, I, columns).

    def solve(self, columns: Tensor) -> Tensor:
        return self._power(columns / self.spread[..., None], -1) / self.spread[..., None]

    def colour(self, noise: Tensor) -> Tensor:
        """Turn white noise into draws with this covariance."""
        return self._power(noise, 0.5) * self.spread[..., None]

    def colour_inverse(self, noise: Tensor) -> Tensor:
        """Turn white noise into draws with the inverse covariance."""
        return self._power(noise, -0.5) / self.spread[..., None]

    def inverse_diagonal(self) -> Tensor:
        """(R, I)."""
        lost = (self.vectors.square() * (self.values / (1 + self.values))[:, None]).sum(-1)
        return (1 - lost).clamp_min(1e-6) / self.spread.square()

    def log_determinant(self) -> Tensor:
        """(R,)."""
        return 2 * self.spread.log().sum(-1) + self.values.log1p().sum(-1)


class ScoreProcess(dist.TorchDistribution):
    """(I, R) scores, each attribute's Gaussian with covariance ``scale**2 * covariance``."""

    arg_constraints: ClassVar[dict] = {}
    support = constraints.independent(constraints.real, 2)

    def __init__(self, covariance: ItemCovariance, scale: Tensor) -> None:
        self.covariance, self.scale = covariance, scale
        super().__init__(scale.shape[:-1], covariance.spread.T.shape, validate_args=False)

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> "ScoreProcess":
        return ScoreProcess(self.covariance, self.scale.expand(*batch_shape, -1))

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        shape = (*sample_shape, *self.batch_shape, *self.covariance.spread.shape, 1)
        noise = torch.randn(shape, device=self.scale.device, dtype=self.covariance.spread.dtype)
        return self.covariance.colour(noise)[..., 0].mT * self.scale.detach()[..., None, :]

    def log_prob(self, value: Tensor) -> Tensor:
        items = self.event_shape[0]
        columns = (value / self.scale[..., None, :]).mT[..., None]
        squares = (columns * self.covariance.solve(columns)).sum((-2, -1))
        constant = self.covariance.log_determinant() + items * math.log(2 * math.pi)
        return -(0.5 * (squares + constant) + items * self.scale.log()).sum(-1)
