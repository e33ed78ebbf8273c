"""The class model's guide."""

from collections.abc import Callable

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import biject_to

from bayesgait.classes._consensus import Consensus
from bayesgait.classes._data import ClassData
from bayesgait.classes.annotators._sites import latent_sites

_PRECISION = 4.0
"""About what one item's labels tell of each of its scores, as EP's sites go."""


class ClassGuide(nn.Module):
    """Independent normals on the unconstrained values of whatever sites a model has.

    The sites of :class:`ClassModel` start at what the ``first`` consensus implies. ``local`` names the
    sites that have a value for each item.
    """

    def __init__(self, model: Callable[..., object], data: ClassData, first: Consensus | None = None) -> None:
        super().__init__()
        sites, starts = latent_sites(model, data), {} if first is None else _starting_values(first)
        plates = {name: [frame.name for frame in site["cond_indep_stack"]] for name, site in sites.items()}
        self.local = [name for name in sites if "items" in plates[name]]
        self._transforms = {name: biject_to(site["fn"].support) for name, site in sites.items()}
        self._units: dict[str, Tensor] = {}
        self.means, self.log_sds = nn.ParameterList(), nn.ParameterList()
        for name, transform in self._transforms.items():
            value, support = sites[name]["value"], sites[name]["fn"].support
            mean, start = torch.zeros_like(transform.inv(value)), starts.get(name)
            if start is not None and start.shape == value.shape and support.check(start.to(value)).all():
                mean = transform.inv(start.to(value))
            sd, self._units[name] = torch.full_like(mean, 0.2), torch.ones_like(mean)
            if name == "weights" and data.basis is not None and first is not None:
                mean, sd = _regress(data.basis, first.apparent)
                # Adam moves every parameter alike, so well-determined weights get a smaller unit.
                self._units[name] = sd.clone()
            self.means.append(mean / self._units[name])
            self.log_sds.append(sd.log())

    def _normal(self, name: str) -> dist.Normal:
        index = list(self._units).index(name)
        return dist.Normal(self.means[index] * self._units[name], self.log_sds[index].exp())

    def forward(self, data: ClassData) -> None:
        for name, transform in self._transforms.items():
            normal = self._normal(name)
            free = normal.rsample()
            value = transform(free)
            density = normal.log_prob(free).sum() - transform.log_abs_det_jacobian(free, value).sum()
            pyro.sample(name, dist.Delta(value, log_density=density, event_dim=value.ndim))

    def moments(self, name: str) -> tuple[Tensor, Tensor]:
        """The mean and sd of a site's unconstrained value."""
        normal = self._normal(name)
        return normal.loc.detach(), normal.scale.detach()

    def draws(self, name: str, count: int) -> Tensor:
        return self._transforms[name](self._normal(name).sample((count,)))


def _starting_values(first: Consensus) -> dict[str, Tensor]:
    starts, counts = {name: value.mean(0) for name, value in first.draws.items()}, first.apparent.sum(0) + 1
    return starts | {
        "accuracy": starts["accuracy"].clamp(0.01, 0.99),
        "frequencies": counts / counts.sum(),
        "outlier_rate": counts.new_full((), 0.02),
    }


def _regress(basis: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """The weights' posterior if the class probabilities were noisy scores. The basis is orthogonal."""
    targets = (probabilities - 1 / probabilities.shape[1]).to(basis)
    variance = 1 / (1 + _PRECISION * torch.linalg.vector_norm(basis, dim=0).square()[:, None])
    mean = _PRECISION * variance * (basis.T @ targets)
    return mean, variance.sqrt().expand_as(mean)
