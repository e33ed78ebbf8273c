"""Items that nobody judged: what the study's blocks and the GP say of them, and what they leave open."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._ids import Index
from bayesgait.runs._record import Located
from bayesgait.scores.model._blocks import Block, Picks, Shared
from bayesgait.scores.model._declare import arm_of, every_node

if TYPE_CHECKING:
    from bayesgait.scores.results._draws import ScoreDraws

Designs = list[tuple[Block, Picks]]


@dataclass(frozen=True, eq=False)
class Unknowns:
    """New items' (S, J, R) scores as what is ``known`` of them, plus ``parts`` that are standard normal.

    A part gives the items' (J,) levels, of which each has one value, and the sds by which that is multiplied.
    So the items of one new subject share that subject's value. The last is the items' own.
    """

    known: Tensor
    parts: list[tuple[np.ndarray, Tensor]]

    @classmethod
    def of(cls, posterior: "ScoreDraws", new: Located, *, to_update: bool = False) -> Self:
        """``to_update`` turns the spread between the draws into parts too, so that labels can narrow it."""
        rows, designs = _designs(posterior, new)
        score, lasting, own = _prediction(posterior, new, rows, designs)
        parts = list(_new_levels(posterior, rows, designs))
        if to_update:
            centred = score - posterior.centre
            variance, mean = torch.var_mean(centred, 0, correction=0)
            common = torch.minimum(centred.mean(1).var(0, correction=0), variance)
            score, lasting = posterior.centre + mean, lasting + variance - common
            parts.append((np.zeros(len(rows), dtype=np.int64), common.sqrt()))
        # What the inputs leave open is taken to be common to a subject's items, whose inputs are alike.
        parts.append((_levels(rows, [posterior.study.subject or "item"]), lasting.sqrt()))
        parts.append((np.arange(len(rows)), own.sqrt()))
        return cls(score, [(level, sd.expand_as(score)) for level, sd in parts])

    @property
    def size(self) -> int:
        return sum(int(level.max()) + 1 for level, _ in self.parts) * self.known.shape[2]

    def noise(self) -> Tensor:
        """(S, size) draws of the parts before any label, in mirrored pairs. The caller seeds torch."""
        half = torch.randn(((len(self.known) + 1) // 2, self.size), device="cpu")
        return torch.stack([half, -half], 1).flatten(0, 1)[: len(self.known)]

    def scores(self, noise: Tensor, draws: Index | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """(S, J, R) the scores at some draws' ``noise``, and the same without their own parts."""
        values = noise.unflatten(1, (-1, self.known.shape[2]))
        every = zip(
            self.parts, values.split([int(level.max()) + 1 for level, _ in self.parts], 1), strict=True
        )
        *shared, own = (sd[draws] * value[:, level] for (level, sd), value in every)
        expected = sum(shared, self.known[draws])
        return expected + own, expected


def _designs(posterior: "ScoreDraws", new: Located) -> tuple[pd.DataFrame, Designs]:
    """The new items' variables; and the blocks of the score, with their designs onto those items."""
    labels, attributes = posterior.labels, len(posterior.labels.attributes)
    items, known = (*labels.items, *new.items), len(labels.items)
    every = posterior.study.layout.describe(items, new.table)
    blocks = [block for block, _ in posterior.prepared.parts if block.name in posterior.shared]
    nodes, rows = every_node(items, every, attributes), slice(known * attributes, None)
    return every[known:], [(block, block.design(nodes).rows(rows)) for block in blocks if block.design]


def _prediction(
    posterior: "ScoreDraws", new: Located, rows: pd.DataFrame, designs: Designs
) -> tuple[Tensor, Tensor, Tensor]:
    """(S, J, R) draws from the known levels and the GP; the variance that these leave; and the own part's."""
    shared, regression = posterior.shared, posterior.regression
    shape = (posterior.draw_count, len(new.items), len(posterior.labels.attributes))
    own, lasting = shared["score_scale"].square()[:, None], torch.zeros(shape, device="cpu")
    parts = []
    for block, design in designs:
        values = block.flat(shared[block.name])
        parts.append(design(values).view(shape))
        if block.name == "coefficient":  # An item that is not described may be like any of the study's.
            known = next(onto for own, onto in posterior.prepared.parts if own is block)(values)
            blank = rows.isna().any(axis=1).to_numpy()
            lasting += torch.tensor(blank)[:, None] * known.view(shape[0], -1, shape[2]).var(1, keepdim=True)
    if regression is not None and new.blocks is not None:
        score, remainder = regression(new.blocks)
        parts, lasting, own = [*parts, score], lasting + remainder, regression.own[:, None]
    if not parts:
        return posterior.centre.expand(shape), lasting, own
    return sum(parts[1:], parts[0]) - shared.get("location", 0 * own[:, 0])[:, None], lasting, own


def _new_levels(
    posterior: "ScoreDraws", rows: pd.DataFrame, designs: Designs
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """For each group term: the items' (J,) levels, and the (S, J, R) sds of those that the fit lacks."""
    layout = posterior.study.layout
    for block, design in designs:
        if design.unknown is None or not isinstance(block.spread, Shared) or block.term is None:
            continue
        sd = posterior.shared[block.spread.name]
        if block.strata is not None:  # Taken over all visits, since a new item's may be a new one.
            relative = block.shaped(block.relative_sd(posterior.shared)).square().mean(1).sqrt()
            sd = sd * (relative[:, None] if sd.dim() == 3 else relative)
        if sd.dim() == 3:
            unknown = torch.tensor(rows[layout.arm].isna().to_numpy())[:, None]
            sd = torch.where(unknown, sd.square().mean(1, True).sqrt(), sd[:, arm_of(layout, rows)])
        weight = design.unknown.sqrt().view(len(rows), -1)
        if slope := block.term.slope:
            below = rows[slope] < layout.described[slope].mean()
            weight = weight * torch.tensor(np.where(below, -1, 1))[:, None]
        yield _levels(rows, list(block.term.by)), weight * (sd if sd.dim() == 3 else sd[:, None])


def _levels(rows: pd.DataFrame, names: list[str]) -> np.ndarray:
    """An item with a blank has a level of its own."""
    level = rows.groupby(names, sort=False, observed=True).ngroup()
    return pd.factorize(level.where(level >= 0, -1 - np.arange(len(rows))))[0]
