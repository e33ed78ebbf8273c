"""The model's log density over the coordinates, with its gradient, for any number of points at once."""

import torch
from torch import Tensor

from bayesgait.engines._elbo import log_joint
from bayesgait.engines.replay._replayed import Replayed
from bayesgait.scores.inference._coordinates import Coordinates
from bayesgait.scores.model._data import ScoreData
from bayesgait.scores.model._model import ScoreModel

_NUMBERS = 1_000_000
"""Points are taken together until their labels' grades are this many, which bounds the memory."""


class Density:
    """Gives (C,) values, their (C, size) gradients, and those of their sum for the model's own parameters."""

    def __init__(self, model: ScoreModel, coordinates: Coordinates) -> None:
        self._model, self._coordinates = model, coordinates
        self.parameters = [own for own in model.parameters() if own.requires_grad and own.numel()]
        self._together = max(
            1, _NUMBERS // sum(len(table) * table.grades for table in coordinates.data.tables)
        )
        self._replayed: dict[int, Replayed] = {}

    def __call__(self, points: Tensor, batch: ScoreData | None = None) -> list[Tensor]:
        """``batch`` is a mini-batch, to stand in for all the labels."""
        found = []
        for some in points.split(1 << (self._together.bit_length() - 1)):
            state = [*self._coordinates.state.values(), *self._model.parameters(), *self._model.buffers()]
            replayed = self._replayed.setdefault(len(some), Replayed(self._worked_out, state))
            some = some.detach().requires_grad_()
            found.append(
                [part.clone() for part in replayed(some)] if batch is None else self._worked_out(some, batch)
            )
        if len(found) == 1:
            return found[0]
        values, gradients, *own = zip(*found, strict=True)
        return [torch.cat(values), torch.cat(gradients), *(torch.stack(parts).sum(0) for parts in own)]

    @torch.enable_grad()
    def _worked_out(self, points: Tensor, data: ScoreData | None = None) -> list[Tensor]:
        sites, jacobian = self._coordinates(points)
        data = self._coordinates.data if data is None else data
        total = jacobian + torch.vmap(lambda one: log_joint(self._model, one, data))(sites)
        return [
            total.detach(),
            *torch.autograd.grad(total.sum(), [points, *self.parameters], materialize_grads=True),
        ]
