"""Tastes: what one annotator sees in one item beyond its score, in every question about it.

A *cell* is an annotator, an item and an attribute. Only cells that occur in two labels or more get a value.
One that occurs once is summed out into that label's noise, which is exact.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bayesgait.scores._bins import pick

USUAL_EXCESS = 0.05
_HABIT = 2**32


@dataclass(frozen=True, eq=False)
class Cells:
    """(C,) each cell's set of habits, its position in the flattened (I, R) scores, and its attribute."""

    habit: Tensor
    node: Tensor
    attribute: Tensor

    @classmethod
    def of(cls, keys: Tensor, attributes: int) -> Self:
        """From rising :func:`cell_keys`."""
        return cls(keys // _HABIT, keys % _HABIT, keys % _HABIT % attributes)

    def __len__(self) -> int:
        return len(self.node)

    @property
    def keys(self) -> Tensor:
        return cell_keys(self.habit, self.node)

    def place(self, habit: Tensor, node: Tensor) -> Tensor:
        """(N,) positions among what can be perceived: the C cells, and after them the plain scores."""
        wanted, keys = cell_keys(habit, node), self.keys
        at = torch.searchsorted(keys, wanted).clamp_max(len(self) - 1)
        return torch.where(keys[at] == wanted, at, len(self) + node)


def cell_keys(habit: Tensor, node: Tensor) -> Tensor:
    return habit * _HABIT + node


def repeated_cells(habit: np.ndarray, sides: list[np.ndarray]) -> np.ndarray:
    """The keys of the cells that get a value; none if the labels cannot tell a taste from a score.

    That takes someone who sees an item twice, and someone else who sees it too.
    """
    counted = sides[0] != sides[1] if len(sides) == 2 else slice(None)
    keys, times = np.unique([(habit * _HABIT + side)[counted] for side in sides], return_counts=True)
    nodes = keys % _HABIT
    return keys[times > 1] if (np.bincount(nodes)[nodes[times > 1]] > 1).any() else keys[:0]


def taste_sizes(sites: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """``taste_scale`` (..., R), the usual sd of tastes; and ``taste_size`` (..., H), each one's multiple.

    A few may have far larger tastes than usual, but nobody has smaller ones. Otherwise a group who agree with
    each other would pass for the consensus, and outweigh everyone else.
    """
    size = 1 + USUAL_EXCESS * sites["log_taste"].exp()
    return {"taste_scale": sites["taste_ratio"] * sites["score_scale"], "taste_size": size}


def taste_sd(sizes: Mapping[str, Tensor], habit: Tensor, attribute: Tensor) -> Tensor:
    """(..., n) the prior sd of these cells' tastes."""
    scale = sizes["taste_scale"]
    if scale.shape[-1] == 1:
        return pick(scale * sizes["taste_size"], habit)
    return pick(scale, attribute) * pick(sizes["taste_size"], habit)
