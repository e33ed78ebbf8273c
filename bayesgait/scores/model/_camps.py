"""Camps: annotators who depart from the rest on the same items, and in the same way.

Each item has a ``camp_view``, which is what the camps dispute, and each annotator sees it times their own
``camp``: a number whose sign says which side they are on. Over the panel those numbers have a mean of 0 and a
variance of 1. So the labels tell the panel's mean view, and the population's differs from that by as much
as the camps' shares in a panel of this size can differ from the population's.
"""

from collections.abc import Mapping

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor

from bayesgait.scores.model._bins import pick
from bayesgait.scores.model._blocks import Block, Picks, Shared, Sites
from bayesgait.scores.model._data import Table
from bayesgait.scores.model._declare import GROUP_LOG_SD, GROUP_SD, of_nodes
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.study._layout import Questions


class Views(Block):
    def multiplier(self, terms: Mapping[str, Tensor], table: Table) -> Tensor:
        return pick(terms["camp"], table.habit)

    def unknown_variance(self, terms: Mapping[str, Tensor], table: Table) -> Tensor:
        return super().unknown_variance(terms, table) * self.multiplier(terms, table).square()


def camp_blocks(table: Table, workload: Tensor) -> tuple[Block, Block, Shared]:
    """The annotators' sides, the items' views, and how far the panel is from its population, in sds."""
    attributes, people = table.attributes, table.habits // table.sets
    told = 0.1 * workload.view(people, -1).sum(1)
    sides = Block("camp_side", (people,), 1.0, 0 * told.long(), role="noise", plate="panel", information=told)

    def design(questions: Questions) -> Picks:
        return of_nodes(attributes, table.items, questions)

    spread = Shared("camp_scale", (attributes,), GROUP_SD, GROUP_LOG_SD, in_unit=True)
    attribute = torch.from_numpy(np.arange(table.items * attributes) % attributes)
    views = Views("camp_view", (table.items, attributes), spread, attribute, plate="items", design=design)
    return sides, views, Shared("camp_share", prior=dist.StudentT(max(3.0, people - 1.0)))


def camps_of(sites: Mapping[str, Tensor], table: Table) -> Tensor:
    """(..., H) the factor on the views."""
    centred = sites["camp_side"] - sites["camp_side"].mean(-1, True)
    camp = centred * centred.square().mean(-1, True).rsqrt()
    return camp if table.sets == 1 else camp.repeat_interleave(table.sets, -1)


def for_the_population(terms: Terms, shared: Sites, table: Table) -> tuple[Terms, Sites]:
    """The same (S, ...) points of the likelihood, with scores that are the population's mean view.

    A draw and its mirror image are equally likely, so all are turned to give the larger camp the plus sign.
    """
    camp, view = terms["camp"], terms["camp_view"]
    usual = torch.linalg.svd(camp, full_matrices=False)[2][0]
    way = torch.where(camp @ usual * torch.where(usual.median() < 0, -1, 1) < 0, -1, 1)[:, None]
    camp, view = camp * way, view * way[..., None]
    mean = shared["camp_share"][:, None] / (table.habits // table.sets - 1) ** 0.5
    terms, shared = (
        own | {"score": own["score"] + mean[..., None] * view} if "score" in own else own
        for own in (terms, shared)
    )
    return terms | {"camp": camp - mean, "camp_view": view}, shared
