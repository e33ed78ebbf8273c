"""The evidence lower bound of a Pyro model and guide."""

from collections.abc import Callable, Mapping
from typing import Any

import pyro.distributions as dist
import torch
from pyro.distributions.util import is_identically_one, scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import biject_to
from torch.distributions.constraints import Constraint

from bayesgait.core._errors import InputError
from bayesgait.engines._gaussians import Gaussians, joint_log_densities

_STAND_IN_SD = 0.2


def negative_elbo(model: Callable[..., Any], guide: Callable[..., Any], *args: Any) -> Tensor:
    """One draw's estimate, for a reparameterised guide.

    It equals ``pyro.infer.Trace_ELBO``'s, which would build two traces and copy every site's term from the
    device at every step.
    """
    with _Tally() as proposed:
        guide(*args)
    return proposed.total() - log_joint(model, proposed.values, *args)


def log_joint(model: Callable[..., Any], values: Mapping[str, Tensor], *args: Any) -> Tensor:
    """The model's log density, with every latent site at its given value."""
    with _Tally(values) as scored:
        model(*args)
    return scored.total()


class _Tally(Messenger):
    """Adds up the sites' log densities, at the ``given`` values if there are any."""

    def __init__(self, given: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self._given = given
        self._terms: list[Tensor] = []
        self._gaussians: list[tuple[Gaussians, Tensor]] = []
        self.values: dict[str, Tensor] = {}

    def total(self) -> Tensor:
        return torch.stack([*self._terms, *joint_log_densities(self._gaussians)]).sum()

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        if self._given is None or site["is_observed"]:
            return
        if site["name"] in self._given:
            site["value"], site["done"] = self._given[site["name"]], True
        elif not site_is_subsample(site):
            raise InputError(f"The guide does not sample the model's site {site['name']!r}.")

    def _pyro_post_sample(self, site: dict[str, Any]) -> None:
        self.values[site["name"]] = value = site["value"]
        if site_is_subsample(site) or site["infer"].get("_deterministic"):
            return
        if site["is_observed"] and self._given is not None and site["name"] in self._given:
            self._terms.append(_stand_in(site["fn"].support, self._given[site["name"]], value))
        known = site["fn"]
        whole = site["mask"] is None and is_identically_one(site["scale"])
        if isinstance(known, Gaussians) and whole and value.shape == known.shape():
            self._gaussians.append((known, value))
            return
        own_draw = isinstance(known, dist.Delta) and self._given is None and not site["is_observed"]
        density = known.log_density if own_draw else known.log_prob(value)
        density = scale_and_mask(density, site["scale"], site["mask"])
        self._terms.append(density.sum() if density.dim() else density)


def _stand_in(support: Constraint, drawn: Tensor, fixed: Tensor) -> Tensor:
    """A log density for a guide's draw of a site that the user has fixed.

    The model never sees that draw, so any density leaves the posterior of the rest as it is. This one keeps
    the draw near the fixed value, and lets one guide and one sampler serve whatever is fixed.
    """
    transform = biject_to(support)
    free = transform.inv(drawn)
    distance = (free - transform.inv(fixed.expand_as(drawn))) / _STAND_IN_SD
    return -0.5 * distance.square().sum() - transform.log_abs_det_jacobian(free, drawn).sum()
