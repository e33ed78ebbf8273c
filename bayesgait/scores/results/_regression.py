"""Scores of items that nobody judged, from their inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from bayesgait.inputs._input_map import prefixed, section
from bayesgait.scores.model._kernel import ScoreBasis

_ITEMS = 4096
_OF_THE_BASIS = ("projection", "centre", "norm")


@dataclass(frozen=True, eq=False)
class ScoreRegression:
    """A GP's basis, with draws in the scores' unit.

    They are of its (S, R, M) ``weights``; of the (S, R) factor on the variance that the basis leaves out, the
    ``finest``; and of the (S, R) variance of an item's ``own`` part.
    """

    basis: ScoreBasis
    weights: Tensor
    finest: Tensor
    own: Tensor

    def __call__(self, blocks: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """(S, J, R) draws of the GP, and of the variance that they leave out."""
        scores, remainders = [], []
        for parts in zip(*(block.split(_ITEMS) for block in blocks.values()), strict=True):
            design, remainder = self.basis(dict(zip(blocks, parts, strict=True)))
            scores.append(torch.einsum("rjm,srm->sjr", design, self.weights))
            remainders.append(remainder.T)
        return torch.cat(scores, 1), torch.cat(remainders) * self.finest[:, None]

    def state(self) -> dict[str, Tensor]:
        own = {name: getattr(self, name) for name in ("weights", "finest", "own")}
        own |= {name: getattr(self.basis, name) for name in _OF_THE_BASIS}
        return own | prefixed(self.basis.hyper, "hyper.") | prefixed(self.basis.inducing, "inducing.")

    @classmethod
    def restore(cls, tensors: dict[str, Tensor]) -> Self:
        parts = (tensors[name] for name in _OF_THE_BASIS)
        basis = ScoreBasis(section(tensors, "hyper."), section(tensors, "inducing."), *parts)
        return cls(basis, tensors["weights"], tensors["finest"], tensors["own"])
