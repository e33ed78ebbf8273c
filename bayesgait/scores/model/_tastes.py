"""Tastes: what one annotator sees in one item beyond its score, in every question about it.

A *cell* is an annotator, an item and an attribute. Only cells that occur in two labels or more get a value.
One that occurs once is summed out into that label's noise, which is exact.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from bayesgait.scores.model._bins import pick
from bayesgait.scores.model._blocks import Block, Picks, Shared
from bayesgait.scores.study._layout import Questions

if TYPE_CHECKING:
    from bayesgait.scores.model._data import Table

USUAL_EXCESS = 0.05
SIGNS = np.array([[1.0], [-1.0]])
"""Of the first and the second item of a comparison."""
_HABIT = 2**32
_RATIO, _LOG_SD = 0.3, math.hypot(1.0, 0.7)


class Tastes(Block):
    """Their sd is the usual one for the attribute, times the annotator's own multiple."""

    def sd(self, sites: Mapping[str, Tensor]) -> Tensor:
        assert self.habit is not None
        sizes = {"taste_scale": sites["taste_scale"], "taste_size": taste_size(sites)}
        return taste_sd(sizes, self.habit, self.attribute)

    def unknown_variance(self, terms: Mapping[str, Tensor], table: "Table") -> Tensor:
        return taste_sd(terms, table.habit, table.attribute).square()


def habits_of(questions: Questions, attributes: int, *, per_attribute: bool) -> np.ndarray:
    """(N,) each question's set of habits, and negative for an unknown annotator."""
    return questions.annotator * attributes + questions.attribute if per_attribute else questions.annotator


def cell_keys(questions: Questions, attributes: int, *, per_attribute: bool) -> np.ndarray:
    """(sides, N)."""
    habit = habits_of(questions, attributes, per_attribute=per_attribute)
    return habit * _HABIT + np.stack(questions.sides) * attributes + questions.attribute


def taste_block(
    asked: Sequence[Questions], attributes: int, scale: float, *, per_attribute: bool
) -> Tastes | None:
    """None if the labels cannot tell a taste from a score.

    That takes someone who sees an item twice, and someone else who sees it too.
    """

    def cells(questions: Questions) -> tuple[np.ndarray, np.ndarray]:
        """Their keys and weights. An item beside itself cancels."""
        keys = cell_keys(questions, attributes, per_attribute=per_attribute)
        return keys, SIGNS[: len(keys)] * ((keys[0] != keys[-1]) | (len(keys) == 1))

    seen = np.concatenate([keys[weights != 0] for keys, weights in map(cells, asked)])
    keys, times = np.unique(seen, return_counts=True)
    nodes = keys % _HABIT
    if not (np.bincount(nodes)[nodes[times > 1]] > 1).any():
        return None
    keys = keys[times > 1]

    def design(questions: Questions) -> Picks:
        wanted, weights = cells(questions)
        at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return Picks.of(np.where(keys[at] == wanted, at, -1), weights)

    node = torch.from_numpy(keys % _HABIT)
    spread = Shared("taste_scale", (attributes,), _RATIO * scale, _LOG_SD, in_unit=True)
    habit = torch.from_numpy(keys // _HABIT)
    return Tastes(
        "taste", (len(keys),), spread, node % attributes, plate="cells", design=design, node=node, habit=habit
    )


def taste_size(sites: Mapping[str, Tensor]) -> Tensor:
    """(..., H) the sd of each annotator's tastes, as a multiple of the usual one.

    A few may have far larger tastes than usual, but nobody has smaller ones. Otherwise a group who agree with
    each other would pass for the consensus, and outweigh everyone else.
    """
    return 1 + USUAL_EXCESS * sites["log_taste"].exp()


def taste_sd(sizes: Mapping[str, Tensor], habit: Tensor, attribute: Tensor) -> Tensor:
    """(..., n) the prior sd of these cells' tastes."""
    scale = sizes["taste_scale"]
    if scale.shape[-1] == 1:
        return pick(scale * sizes["taste_size"], habit)
    return pick(scale, attribute) * pick(sizes["taste_size"], habit)
