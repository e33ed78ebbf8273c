"""Pyro's NUTS as one step of a :class:`Target`'s chains, in place of a trajectory of set length."""

import torch
from pyro.infer import NUTS
from torch import Tensor

from bayesgait.engines._chains import Metric, Target


def nuts_step(
    target: Target, points: Tensor, metric: Metric, step: Tensor, depth: int
) -> tuple[Tensor, Tensor]:
    """Each chain's next point, and whether its trajectory diverged."""
    moved, diverged, pace = [], [], metric.pace[None]
    for point in points.split(1):

        def potential(at: dict[str, Tensor], point: Tensor = point) -> Tensor:
            """The target has its own gradient, which this hands to autograd."""
            away = at["away"]
            value, gradient = target.density(point + metric.move(pace * away.detach()))
            return (away.detach() - away) @ (pace * metric.force(gradient))[0] - value[0]

        kernel = NUTS(
            potential_fn=potential,
            step_size=float(step * 0.4 * (1 + torch.rand_like(step))),  # Leapfrog needs shorter steps.
            adapt_step_size=False,
            adapt_mass_matrix=False,
            max_tree_depth=depth,
        )
        kernel.initial_params = {"away": torch.zeros_like(metric.scale)}
        kernel.setup(0)
        moved.append(point + metric.move(pace * kernel.sample(kernel.initial_params)["away"].detach()))
        diverged.append(len(kernel.diagnostics()["divergences"]) > 0)
    return torch.cat(moved), points.new_tensor(diverged)
