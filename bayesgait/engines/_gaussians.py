"""Normal and log-normal priors that cost a third of torch's, whose overhead would be most of a small fit."""

import copy
import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Gaussians(dist.TorchDistribution):
    """Independent values that are Normal(centre, scale), or whose logarithms are if ``positive``."""

    arg_constraints: ClassVar[dict] = {}
    has_rsample = True

    def __init__(
        self, centre: Tensor | float, scale: Tensor | float, device: torch.device, *, positive: bool = False
    ) -> None:
        self.centre, self.scale, self.device, self.positive = centre, scale, device, positive
        shape = torch.Size(np.broadcast_shapes(*(getattr(part, "shape", ()) for part in (centre, scale))))
        super().__init__(shape, validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        one = constraints.positive if self.positive else constraints.real
        return constraints.independent(one, len(self.event_shape))

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> Self:
        return self._shaped(batch_shape, self.event_shape)

    def to_event(self, count: int | None = None) -> Self:
        kept = 0 if count is None else len(self.batch_shape) - count
        return self._shaped(self.batch_shape[:kept], self.batch_shape[kept:] + self.event_shape)

    def _shaped(self, batch_shape: tuple[int, ...], event_shape: tuple[int, ...]) -> Self:
        shaped = copy.copy(self)
        dist.TorchDistribution.__init__(shaped, torch.Size(batch_shape), torch.Size(event_shape), False)
        return shaped

    def rsample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        value = self.centre + self.scale * torch.randn(self.shape(sample_shape), device=self.device)
        return value.exp() if self.positive else value

    def log_prob(self, value: Tensor) -> Tensor:
        free = value.log() if self.positive else value
        white = (free - self.centre) / self.scale
        log_scale = self.scale.log() if isinstance(self.scale, Tensor) else math.log(self.scale)
        rest = -LOG_ROOT_TWO_PI - log_scale
        density = torch.add(rest - free if self.positive else rest, white * white, alpha=-0.5)
        return density.sum(tuple(range(-len(self.event_shape), 0))) if self.event_shape else density


def joint_log_densities(sites: Sequence[tuple[Gaussians, Tensor]]) -> list[Tensor]:
    """Terms that add up to these values' log density. Sites of a kind are scored as one vector."""
    kinds: dict[tuple[bool, bool], list[tuple[Gaussians, Tensor]]] = {}
    for prior, value in sites:
        kinds.setdefault((prior.positive, isinstance(prior.scale, Tensor)), []).append((prior, value))
    terms = []
    for (positive, _), kind in kinds.items():
        free = torch.cat([value.flatten() for _, value in kind])
        free = free.log() if positive else free
        centre, scale = (
            torch.cat([_like(value, getattr(prior, name)).flatten() for prior, value in kind])
            for name in ("centre", "scale")
        )
        white, log_scale = (free - centre) / scale, scale.log()
        cost = 0.5 * white.square() + (log_scale + free if positive else log_scale)
        terms.append(-len(free) * LOG_ROOT_TWO_PI - cost.sum())
    return terms


def _like(value: Tensor, setting: Tensor | float) -> Tensor:
    if isinstance(setting, Tensor):
        return setting.expand_as(value)
    return torch.full(value.shape, setting, dtype=value.dtype, device=value.device)
