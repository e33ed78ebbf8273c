"""The mode of a posterior over named sites, by L-BFGS."""

from collections.abc import Callable, Mapping

import numpy as np
import pyro.distributions as dist
import torch
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult, minimize
from torch import Tensor
from torch.distributions import constraints

_FLAT = 0.02
"""The search ends where no coordinate is further than this from its own optimum, in standard errors."""
_REACH = 100.0


def find_mode(
    log_likelihood: Callable[[dict[str, Tensor]], Tensor],
    priors: Mapping[str, dist.Distribution],
    start: Mapping[str, Tensor],
    information: Mapping[str, Tensor],
    steps: int,
) -> tuple[dict[str, Tensor], list[float]]:
    """The sites' values after at most so many steps, and the log density at the start and after each.

    The density is that of the logs of positive values, and of the logits of shares. For a Beta or a Dirichlet
    posterior that mode is the mean. ``information`` is a rough curvature for each value, which sets its unit.
    """
    supports = {name: _element_support(prior) for name, prior in priors.items()}
    origin = torch.cat([_unconstrain(start[name], supports[name]).flatten() for name in priors])
    unit = torch.cat([information[name].rsqrt().expand_as(start[name]).flatten() for name in priors])
    sizes = [start[name].numel() for name in priors]

    trace: list[float] = []

    def at(point: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        values, terms = {}, []
        free = (origin + unit * point).clamp(-_REACH, _REACH)
        for (name, prior), part in zip(priors.items(), free.split(sizes), strict=True):
            values[name], jacobian = _constrain(part.view_as(start[name]), supports[name])
            terms.append(prior.log_prob(values[name]).sum() + jacobian)
        return values, torch.stack(terms).sum()

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        with torch.enable_grad():
            moving = origin.new_tensor(point).requires_grad_()
            values, prior = at(moving)
            total = -(prior + log_likelihood(values))
            if not trace:
                trace.append(-total.item())
            return total.item(), torch.autograd.grad(total, moving)[0].cpu().numpy()

    def note(intermediate_result: OptimizeResult) -> None:
        trace.append(-float(intermediate_result.fun))

    options = {"maxiter": steps, "gtol": _FLAT, "ftol": 0.0}
    found = minimize(loss, np.zeros(len(origin)), jac=True, method="L-BFGS-B", callback=note, options=options)
    return at(origin.new_tensor(found.x))[0], trace


def _element_support(prior: dist.Distribution) -> constraints.Constraint:
    support = prior.support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def _unconstrain(value: Tensor, support: constraints.Constraint) -> Tensor:
    if support is constraints.real:
        return value
    return value.logit() if support is constraints.unit_interval else value.log()


def _constrain(free: Tensor, support: constraints.Constraint) -> tuple[Tensor, Tensor | float]:
    """The value, and the log of the Jacobian."""
    if support is constraints.real:
        return free, 0.0
    if support is constraints.unit_interval:
        value = free.clamp(-30, 30).sigmoid()
        return value, (value * (1 - value)).log().sum()
    logs = free.log_softmax(-1) if support is constraints.simplex else free
    return logs.exp(), logs.sum()
