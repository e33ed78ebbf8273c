"""The blocks of a study: which terms its labels, its formula and the user's own terms call for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from pyro.distributions import Normal
from torch import Tensor

from bayesgait.scores.model._blocks import Block, Fixed, Picks, Shared
from bayesgait.scores.model._tastes import SIGNS, habits_of
from bayesgait.scores.model._terms import Term, covariate_of
from bayesgait.scores.study._formula import Group
from bayesgait.scores.study._layout import WIDE, Layout, Questions
from bayesgait.scores.study._study import Study

GROUP_SD, GROUP_LOG_SD = 0.6, 1.0
_STRATA_LOG_SD, _UNEVEN = 0.7, 0.05
SomeBlock = TypeVar("SomeBlock", bound=Block)


def by_attribute(
    name: str, levels: Sequence[Any], attributes: int, spread: Shared | float, **more: Any
) -> Block:
    """A block with a value for each level and attribute."""
    attribute = torch.arange(len(levels) * attributes, device="cpu") % attributes
    more = {"plate": f"{name}_level", "levels": tuple(map(str, levels))} | more
    return (Block if isinstance(spread, Shared) else Fixed)(
        name, (len(levels), attributes), spread, attribute, **more
    )


def every_node(
    items: Sequence[Any], described: pd.DataFrame, attributes: int, wanted: np.ndarray | None = None
) -> Questions:
    """A question about each attribute of each item, or of those ``wanted``, to nobody in particular."""
    item, attribute = np.divmod(
        nodes(np.arange(len(items)) if wanted is None else wanted, attributes).numpy(), attributes
    )
    return Questions(tuple(items), described, (item,), np.full(len(item), -1), attribute)


def score_blocks(study: Study, priors: Mapping[str, str]) -> Iterator[Block]:
    """``x_i b + subject(i) + visit(i)``, and the means of cohorts."""
    layout, attributes = study.layout, len(study.labels.attributes)

    def effects(questions: Questions) -> np.ndarray:
        return layout.effects.standard(layout.item_columns(questions.described), priors)[questions.sides[0]]

    if layout.effects.names:
        yield _fixed("coefficient", layout.effects.names, effects, attributes)
    for group in layout.groups:
        if layout.of_items(group.columns):
            yield _random(group, layout, [layout.described], attributes)
    # Items that the table does not describe have a level each, and so say nothing of effects or subjects.
    outside = np.where(layout.inside, -1, (~layout.inside).cumsum() - 1)
    spread = Shared("sd_outside", (attributes,), 2 * GROUP_SD, GROUP_LOG_SD, in_unit=True)
    cohort = np.array(study.cohorts, dtype=np.int64) - 1
    for name, level, sd in (("outside", outside, spread), ("cohort", cohort, WIDE)):
        if (level >= 0).any():
            design = partial(_of_levels, level, attributes)
            yield by_attribute(name, range(1, level.max() + 2), attributes, sd, design=design)


def seen_blocks(study: Study, priors: Mapping[str, str]) -> Iterator[Block]:
    """``z_n c`` and ``context_ci``: the formula's terms that are not of items alone."""
    layout, attributes = study.layout, len(study.labels.attributes)

    def shifts(questions: Questions) -> np.ndarray:
        return layout.shifts.standard(layout.shift_columns(questions), priors)

    if layout.shifts.names:
        yield _fixed("shift_coefficient", layout.shifts.names, shifts, attributes)
    for group in layout.groups:
        if not layout.of_items(group.columns):
            yield _random(group, layout, layout.training_rows(group), attributes)


def exposure(layout: Layout, asked: Questions, annotators: int) -> np.ndarray:
    """(A, P) each annotator's mean of the standardised columns of the items' effects."""
    columns = layout.effects.standard(layout.item_columns(layout.described), {})[asked.sides[0]]
    return (
        pd.DataFrame(columns).groupby(asked.annotator).mean().reindex(range(annotators)).fillna(0).to_numpy()
    )


def panel_block(study: Study, asked: Questions, suffix: str) -> Iterator[Block]:
    """Raters who mostly saw one arm or visit may be more severe than the others, and not by chance.

    So their severity may follow what they were shown. An effect then rests only on raters who saw both its
    groups, and on items that link the panels.
    """
    means = exposure(study.layout, asked, len(study.labels.annotators))
    if (uneven := means[asked.annotator].std(0) > _UNEVEN).any():
        means = np.vstack([means, 0 * means[:1]])[:, uneven]
        names = np.array(study.layout.effects.names)[uneven]
        yield _fixed(
            f"panel{suffix}", names, lambda rows: means[rows.annotator], len(study.labels.attributes)
        )


def _fixed(name: str, terms: Any, columns: Callable[[Questions], np.ndarray], attributes: int) -> Block:
    def design(questions: Questions) -> Picks:
        return Picks.of(
            np.arange(len(terms))[:, None] * attributes + questions.attribute, columns(questions).T
        )

    return by_attribute(name, terms, attributes, WIDE, design=design)


def _of_levels(level: np.ndarray, attributes: int, questions: Questions) -> Picks:
    own = np.append(level, -1)[questions.sides[0].clip(max=len(level))]
    return Picks.of(own.clip(min=0) * attributes + questions.attribute, (own >= 0) * 1.0)


def _random(group: Group, layout: Layout, training: list[pd.DataFrame], attributes: int) -> Block:
    rows = pd.concat(training).dropna(subset=list(group.columns))
    first = rows.drop_duplicates(list(group.by)).sort_values(list(group.by))
    levels = pd.MultiIndex.from_frame(first[list(group.by)].astype(object))
    centre, sd = (rows[group.slope].mean(), rows[group.slope].std()) if group.slope else (0, 1)

    def design(questions: Questions) -> Picks:
        index, weight = [], []
        for side in layout.sides_of(questions, group.by):
            own = layout.rows(questions, group.columns, side)
            at = levels.get_indexer(pd.MultiIndex.from_frame(own[list(group.by)].astype(object)))
            index.append(np.where(at >= 0, at * attributes + questions.attribute, -1))
            slope = ((own[group.slope] - centre) / sd).fillna(1) if group.slope else np.ones(len(at))
            weight.append(SIGNS[side] * np.asarray(slope))
        return Picks.of(np.stack(index), np.stack(weight))

    name, arm = group.name.replace("/", "_"), layout.arm if group.by_arm else None
    shape = (attributes,) if arm is None else (len(arms(layout)), attributes)
    spread = Shared(f"sd_{name}", shape, GROUP_SD, GROUP_LOG_SD, in_unit=True)
    block = by_attribute(
        f"by_{name}",
        [":".join(map(str, level)) for level in levels],
        attributes,
        spread,
        design=design,
        term=group,
    )
    if arm is not None:
        block = replace(block, group=nodes(arm_of(layout, first), attributes))
    # People respond unevenly, so they spread out after a first visit. Where most are at the end of a
    # scale, that would pass for a change in their mean.
    if len(group.by) > 1 and group.by[0] == layout.subject and set(group.by[1:]) <= set(layout.within):
        visit = first.groupby(list(group.by[1:]), observed=True).ngroup().to_numpy()
        block = stratified(block, f"log_size_{name}", visit)
    if "item" in group.by and group.slope is None:
        block = replace(
            block, node=nodes(pd.Index(layout.described["item"]).get_indexer(first["item"]), attributes)
        )
    return block


def stratified(block: SomeBlock, site: str, stratum: np.ndarray) -> SomeBlock:
    """With another sd in each stratum, given the (J,) strata of its levels."""
    attributes = block.shape[1]
    strata = Shared(site, (int(stratum.max()) + 1, attributes), prior=Normal(0.0, _STRATA_LOG_SD))
    return replace(block, strata=strata, stratum=nodes(stratum, attributes))


def arm_of(layout: Layout, described: pd.DataFrame) -> np.ndarray:
    """Each item's position among the arms. One that has none counts with the first."""
    return pd.Index(arms(layout)).get_indexer(described[layout.arm].astype(object)).clip(min=0)


def arms(layout: Layout) -> list[Any]:
    return layout.described[layout.arm].dropna().sort_values().unique().tolist()


def nodes(level: np.ndarray, attributes: int) -> Tensor:
    """(J R,) the flat positions of these (J,) levels, for every attribute."""
    return torch.from_numpy((level[:, None] * attributes + np.arange(attributes)).ravel())


def term_block(term: Term, shape: tuple[int, ...], attributes: int, *, per_attribute: bool) -> Block:
    """A user's term, whose values have this shape."""
    size, items = int(np.prod(shape)), shape[0] if term.dims == ("item",) else 0
    by_attribute = term.dims in (("item",), ("attribute",)) or (bool(term.dims) and per_attribute)
    attribute = np.arange(size) % attributes if by_attribute else np.full(size, attributes)

    def design(questions: Questions) -> Picks:
        sides, count = np.stack(questions.sides), len(questions.sides)
        weight = covariate_of(term, questions.items, sides)
        habit = np.where(
            questions.annotator < 0, -1, habits_of(questions, attributes, per_attribute=per_attribute)
        )
        node = np.where(sides < items, sides * attributes + questions.attribute, -1)
        places = {(): 0 * node, ("attribute",): questions.attribute, ("annotator",): habit, ("item",): node}
        index = 0 * sides + places[term.dims]
        if term.role in ("gain", "boundary"):
            weight = weight / count
        elif term.role == "offset" and term.covariate is None and not items:
            index, weight = index[:1], weight[:1]
        elif term.role != "noise":
            weight = weight * SIGNS[:count]
        return Picks.of(index.clip(min=0), weight * (index >= 0))  # A new item or annotator has the usual 0.

    spread: Shared | float = term.spread
    if isinstance(term.prior, torch.distributions.Normal):
        spread = float(term.prior.scale)
    elif term.prior is None and term.dims in (("annotator",), ("item",)):
        spread = Shared(
            f"{term.name.removeprefix('log_')}_spread", (), term.spread, in_unit=term.role == "signal"
        )
    plate = {("annotator",): "annotators", ("item",): "items"}.get(term.dims)
    return Block(
        term.name, shape, spread, torch.from_numpy(attribute), role=term.role, plate=plate, design=design
    )


def of_nodes(attributes: int, items: int, questions: Questions) -> Picks:
    """The design of a block with a value for each of the study's own items."""
    sides = np.stack(questions.sides)
    return Picks.of(
        np.where(sides < items, sides * attributes + questions.attribute, -1), SIGNS[: len(sides)]
    )
