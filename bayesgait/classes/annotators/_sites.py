"""Writing and reading Pyro's sites. A shared one's value has only its draws before its own dimensions."""

from collections.abc import Callable
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor


def outside_plates(value: Tensor, event_dim: int) -> Tensor:
    """Keep a batch of draws off the plates' dimension, where ``Predictive`` puts those that it is given."""
    return value.unsqueeze(1) if value.ndim == event_dim + 1 else value


def without_plates(value: Tensor, event_dim: int) -> Tensor:
    return outside_plates(value, event_dim).squeeze(-1 - event_dim) if value.ndim > event_dim else value


def sample_shared(name: str, prior: dist.TorchDistribution) -> Tensor:
    return without_plates(pyro.sample(name, prior), prior.event_dim)


def record_shared(name: str, matrix: Tensor) -> Tensor:
    """A deterministic site with two dimensions of its own."""
    return without_plates(pyro.deterministic(name, outside_plates(matrix, 2), event_dim=2), 2)


def normal(like: Tensor, sd: float, *shape: int) -> dist.TorchDistribution:
    """Independent normals around ``like``."""
    return dist.Normal(like.expand(shape), like.new_full((), sd)).to_event(len(shape))


@torch.no_grad()
def latent_sites(model: Callable[[Any], Any], data: Any) -> dict[str, Any]:
    """The unobserved sites of one run of the model, each with its prior and a draw from it."""
    trace = poutine.util.prune_subsample_sites(poutine.trace(model).get_trace(data))
    return dict(trace.iter_stochastic_nodes())


def site_values(trace: poutine.Trace) -> dict[str, Tensor]:
    """The values of a trace's sample and deterministic sites."""
    sites = poutine.util.prune_subsample_sites(trace).nodes.items()
    return {name: site["value"] for name, site in sites if site["type"] == "sample" and site["value"].numel()}
