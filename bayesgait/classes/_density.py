"""The Pyro model's log density and its gradient, at several points of one flat, unconstrained vector."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import Tensor, nn
from torch.distributions import biject_to, constraints

from bayesgait.classes._data import ClassData
from bayesgait.classes._model import ClassModel
from bayesgait.classes.annotators._sites import latent_sites
from bayesgait.engines.replay._replayed import Replayed

POINTS = 4
"""So many go through the model at once: the chains, or the draws of a step of SVI."""


class _Site:
    """A latent site, and the map from its free coordinates to its values."""

    def __init__(self, site: Mapping[str, Any]) -> None:
        prior, value = site["fn"], site["value"]
        self.in_plate = bool(site["cond_indep_stack"])
        # Torch's stick-breaking has a gradient that branches on its values, which cannot be replayed.
        self.transform = None if prior.support is constraints.simplex else biject_to(prior.support)
        self._value_shape = value.shape
        self.shape = self.free(value).shape

    def free(self, value: Tensor) -> Tensor:
        value = value.expand(self._value_shape)
        if self.transform is None:
            return (value[..., :-1] / value[..., -1:]).log()
        return self.transform.inv(value)

    def value(self, free: Tensor) -> tuple[Tensor, Tensor]:
        """From (K, size) coordinates: the values, laid out for Pyro's plates, and their log Jacobians."""
        free = free.view(len(free), *[1] * (not self.in_plate), *self.shape)
        if self.transform is None:
            logs = nn.functional.pad(free, (0, 1)).log_softmax(-1)
            return logs.exp(), logs
        value = self.transform(free)
        return value, self.transform.log_abs_det_jacobian(free, value)


class Density:
    """Called with (POINTS, size) points, it gives their (POINTS,) log densities and the gradients.

    ``data.expected`` may be overwritten in place between calls.
    """

    def __init__(self, model: ClassModel, data: ClassData) -> None:
        self._model, self.data = model, data
        self.sites = {name: _Site(site) for name, site in latent_sites(model.sample_parameters, data).items()}
        self.sizes = [math.prod(site.shape) for site in self.sites.values()]
        self._replayed = Replayed(self._with_gradient, [] if data.expected is None else [data.expected])

    def point(self, values: Mapping[str, Tensor]) -> Tensor:
        """(size,) with these sites at these values, and the free coordinates of the others at zero."""
        like = self.data.zero()
        parts = [
            (site.free(values[name].to(like)) if name in values else like.expand(site.shape)).flatten()
            for name, site in self.sites.items()
        ]
        return torch.cat(parts)

    def shared(self) -> Tensor:
        """(size,) 1 for the coordinates that are no one annotator's, and 0 for the rest."""
        marks = self.data.zero().new_tensor([not site.in_plate for site in self.sites.values()])
        return marks.repeat_interleave(torch.tensor(self.sizes, device=marks.device))

    def carry(self, vector: Tensor, source: "Density", fill: float) -> Tensor:
        """A (size,) vector from one in the coordinates of ``source``. Sites that it lacks get ``fill``."""
        parts = dict(zip(source.sites, vector.split(source.sizes), strict=True))
        sizes = zip(self.sites, self.sizes, strict=True)
        return torch.cat([parts.get(name, vector.new_full((size,), fill)) for name, size in sizes])

    def _trace(
        self, function: Callable[[ClassData], Any], points: Tensor
    ) -> tuple[poutine.Trace, list[Tensor]]:
        parts = zip(self.sites.items(), points.split(self.sizes, 1), strict=True)
        mapped = {name: site.value(free) for (name, site), free in parts}
        given = poutine.condition(function, {name: value for name, (value, _) in mapped.items()})
        with pyro.validation_enabled(False):
            trace = poutine.util.prune_subsample_sites(poutine.trace(given).get_trace(self.data))
        return trace, [jacobian for _, jacobian in mapped.values()]

    def draws(self, points: Tensor) -> dict[str, Tensor]:
        """(K, ...) by site. ``deviation`` is as large as ``confusion``, which holds all that it says."""
        sites = self._trace(self._model.sample_parameters, points)[0].nodes
        found = {
            name: site["value"] if site["cond_indep_stack"] else site["value"].squeeze(1)
            for name, site in sites.items()
            if site["type"] == "sample" and name != "deviation"
        }
        if "confusion" in found:  # A lone annotator's is fixed.
            found["confusion"] = found["confusion"].expand(len(points), -1, -1, -1)
        return found

    def _with_gradient(self, points: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            trace, terms = self._trace(self._model, points)
            terms += [trace.nodes[name]["fn"].log_prob(trace.nodes[name]["value"]) for name in self.sites]
            terms.append(trace.nodes["likelihood"]["fn"].log_factor)
            # In float64, since a large total would round away the differences that a chain accepts by.
            total = torch.cat([term.flatten(1) for term in terms], 1).double().sum(1)
            return total.detach(), torch.autograd.grad(total.sum(), points)[0]

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor]:
        value, gradient = self._replayed(points.detach().requires_grad_())
        return value.clone(), gradient.clone()
