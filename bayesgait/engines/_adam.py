"""Torch's Adam as a function. Its optimiser classes import the compiler, which takes over a second."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """A group has ``params``, and perhaps its own ``lr`` and ``weight_decay``. ``memory`` is beta 2."""

    def __init__(self, groups: Iterable[Mapping[str, Any]], rate: float, memory: float = 0.99) -> None:
        self._memory = memory
        self._groups = [
            (list(group["params"]), group.get("lr", rate), group.get("weight_decay", 0.0)) for group in groups
        ]
        self._moments = {
            parameter: (
                torch.zeros_like(parameter),
                torch.zeros_like(parameter),
                parameter.new_zeros(()).float(),
            )
            for parameters, *_ in self._groups
            for parameter in parameters
        }

    @torch.no_grad()
    def step(self, decay: float = 1.0) -> None:
        """Use the gradients, at ``decay`` times each group's rate, and clear them."""
        for parameters, rate, weight_decay in self._groups:
            if moving := [parameter for parameter in parameters if parameter.grad is not None]:
                # The kernel walks memory, so a gradient must be laid out as its parameter is.
                gradients: list[Any] = [_laid_out_as(parameter) for parameter in moving]
                means, squares, steps = map(list, zip(*map(self._moments.get, moving), strict=True))
                adam(
                    moving, gradients, means, squares, [], steps, fused=True,
                    lr=rate * decay, beta1=0.9, beta2=self._memory,
                    weight_decay=weight_decay, eps=1e-8, amsgrad=False, maximize=False,
                )  # fmt: skip
            for parameter in moving:
                parameter.grad = None

    def state(self) -> dict[str, Tensor]:
        """The moments themselves, by name: copy into them to resume."""
        return {
            f"{index}/{name}": value
            for index, moments in enumerate(self._moments.values())
            for name, value in zip(("exp_avg", "exp_avg_sq", "step"), moments, strict=True)
        }


def _laid_out_as(parameter: Any) -> Tensor:
    same = parameter.grad.stride() == parameter.stride()
    return parameter.grad if same else torch.empty_like(parameter).copy_(parameter.grad)
