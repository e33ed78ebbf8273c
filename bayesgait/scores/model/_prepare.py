"""From a study to the model's argument: its tables, with the annotators' habits and the study's blocks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels, grade_mask, label_counts
from bayesgait.core._settings._scores import ScoreSettings
from bayesgait.scores.model import _declare
from bayesgait.scores.model._blocks import Block, Offsets, Own, Picks, Role, Shared
from bayesgait.scores.model._camps import camp_blocks
from bayesgait.scores.model._data import SUFFIX, ScoreData, Table
from bayesgait.scores.model._grades import Grades
from bayesgait.scores.model._observation import Observation
from bayesgait.scores.model._rankings import Rankings
from bayesgait.scores.model._tastes import habits_of, taste_block
from bayesgait.scores.model._terms import Term, is_gaussian
from bayesgait.scores.study._layout import Questions
from bayesgait.scores.study._study import Study

ACUITY_SPREAD, SPACING_SPREAD = 0.4, 0.1
_TOLD_BY_A_LABEL = 0.3
"""Roughly the Fisher information about a habit's logarithm."""


def prepare(study: Study, settings: ScoreSettings, terms: Sequence[Term] = ()) -> ScoreData:
    """On the CPU."""
    layout, labels, attributes = study.layout, study.labels, len(study.labels.attributes)
    asked = [layout.questions(table) for table in study.tables]
    tables = [_table(study, at, settings) for at in range(len(asked))]
    own = _own_part(study, settings)
    nodes = _declare.every_node(labels.items, layout.described, attributes)
    parts = [
        (block, block.design(nodes))
        for block in _declare.score_blocks(study, settings.priors)
        if block.design
    ]

    common = list(_declare.seen_blocks(study, settings.priors))
    habits: list[Block] = []
    workload = torch.stack([table.workload for table in tables]).sum(0)
    if settings.taste and (
        tastes := taste_block(asked, attributes, settings.score_scale, per_attribute=settings.per_attribute)
    ):
        common.append(tastes)
        # The usual prior on this spread would allow some tastes a million times the scores.
        habits.append(_habit("log_taste", Shared("taste_spread", (), 1.5, 0.25), "noise", 0.01 * workload))
    shapes = {
        (): (),
        ("attribute",): (attributes,),
        ("annotator",): (tables[0].habits,),
        ("item",): own.shape,
    }
    common += [
        _declare.term_block(term, shapes[term.dims], attributes, per_attribute=settings.per_attribute)
        for term in terms
    ]

    shared: list[Shared] = []
    if study.camps:
        sides, views, share = camp_blocks(tables[0], workload)
        habits, common, shared = [*habits, sides], [*common, views], [share]
    seen = list(common)
    for at, (table, questions) in enumerate(zip(tables, asked, strict=True)):
        sites, blocks = _of_a_table(study, at, table, settings, terms)
        loads = [(block, block.design(questions)) for block in (*common, *blocks) if block.design]
        tables[at] = replace(table, loads=tuple(loads), own=own if is_unrepeated(study) else None)
        shared += sites
        seen += blocks
    habits += [block for block in seen if block.role != "signal"]
    seen = [block for block in seen if block.role == "signal"]
    # A term with a prior that is not Gaussian about zero is no block, but one more shared site.
    apart = {term.name: term.prior for term in terms if not is_gaussian(term)}
    shared += [
        Shared(block.name, block.shape, prior=apart[block.name]) for block in common if block.name in apart
    ]
    habits, seen = ([block for block in blocks if block.name not in apart] for blocks in (habits, seen))
    every = (*habits, *(block for block, _ in parts), own, *seen)
    shared += [block.spread for block in every if isinstance(block.spread, Shared)]
    shared += [block.strata for block in every if block.strata is not None]
    subjects = None if study.subject is None else torch.from_numpy(layout.subjects(layout.described)[0])
    return ScoreData(tuple(tables), tuple(shared), tuple(habits), tuple(parts), own, tuple(seen), subjects)


def is_unrepeated(study: Study) -> bool:
    """Whether no item is rated twice. Its own part and the noise are then known only by their sum."""
    return len(study.tables) == 1 and study.labels.kind == "ratings" and label_counts(study.labels).max() <= 1


def _own_part(study: Study, settings: ScoreSettings) -> Own:
    layout, attributes = study.layout, len(study.labels.attributes)
    spread = Shared("score_scale", (attributes,), settings.score_scale, in_unit=True)
    if is_unrepeated(study):
        spread = Shared("score_scale", (attributes,), prior=dist.Beta(7.0, 3.0))
    elif layout.groups or layout.effects.names:  # The other blocks may leave little.
        spread = replace(spread, median=settings.score_scale / 2, log_sd=_declare.GROUP_LOG_SD)
    plain = _declare.by_attribute("score", study.labels.items, attributes, spread)
    own = Own("score", plain.shape, spread, plain.attribute, plate="items")
    if layout.arm is None:
        return own
    return _declare.stratified(own, "log_arm_size", _declare.arm_of(layout, layout.described))


def _observation(labels: Labels) -> Observation:
    if labels.kind == "classes":
        raise InputError(
            "The score model takes comparisons, ratings or rankings, and these labels are classes."
        )
    if labels.kind == "rankings":
        return Rankings(torch.tensor(grade_mask(labels)))
    if len(labels.scale) < 2:
        raise InputError(
            f"Every rating is {labels.scale[0]}, so the scale is unknown. Declare it with --scale."
        )
    return Grades.of(grade_mask(labels), paired=labels.second is not None)


def _table(study: Study, at: int, settings: ScoreSettings) -> Table:
    """One table's rows, without any blocks."""
    labels = study.tables[at]
    attributes, observation = len(labels.attributes), _observation(labels)
    named = positions(labels.annotators, settings.trusted)
    if (named < 0).any():
        raise InputError(
            f"There is no annotator {settings.trusted[int(named.argmin())]!r} to trust. They are "
            f"{name_list(labels.annotators)}."
        )
    own = attributes if settings.per_attribute else 1
    signs = np.sign(np.array(labels.scale))[labels.answer]
    nothing = torch.zeros(0, device="cpu")
    table = Table(
        observation,
        len(labels.items),
        attributes,
        len(labels.annotators) * own,
        *(nothing, None, nothing, nothing, None, (), nothing),
        sided=observation.absolute or (labels.sided and bool((signs > 0).any() and (signs < 0).any())),
        per_attribute=settings.per_attribute,
        suffix=f"{SUFFIX}{at + 1}" if at else "",
        trusted=torch.from_numpy(np.isin(np.arange(len(labels.annotators)), named).repeat(own))
        if len(named)
        else None,
    )
    table = asking(table, study.layout.questions(labels), labels)
    return replace(table, workload=table.habit.bincount(minlength=table.habits).float())


def asking(table: Table, questions: Questions, answered: Labels | None = None) -> Table:
    """The same table with other rows. Unknown annotators come after the known ones, as one."""
    first, *second = (
        torch.from_numpy(side * table.attributes + questions.attribute) for side in questions.sides
    )
    habit = habits_of(questions, table.attributes, per_attribute=table.per_attribute)
    return replace(
        table,
        items=len(questions.items),
        first=first,
        second=second[0] if second else None,
        attribute=torch.tensor(questions.attribute, device="cpu"),
        habit=torch.from_numpy(habit % (table.habits + (table.attributes if table.per_attribute else 1))),
        answer=None if answered is None else torch.tensor(answered.answer, device="cpu"),
        ranking=None if questions.ranking is None else torch.tensor(questions.ranking, device="cpu"),
        loads=tuple((block, block.design(questions)) for block, _ in table.loads if block.design),
    )


def _habit(name: str, spread: Shared, role: Role, labels: Tensor, plate: str = "annotators") -> Block:
    information = _TOLD_BY_A_LABEL * labels.flatten()
    return Block(
        name,
        tuple(labels.shape),
        spread,
        0 * information.long(),
        role=role,
        plate=plate,
        information=information,
    )


def _of_a_table(
    study: Study, at: int, table: Table, settings: ScoreSettings, terms: Sequence[Term]
) -> tuple[list[Shared], list[Block]]:
    """The sites and the blocks that a table has for itself."""
    labels, suffix, observation = study.tables[at], table.suffix, table.observation
    several = len(np.unique(labels.annotator)) > 1 or (table.per_attribute and table.attributes > 1)
    repeated = not is_unrepeated(study)  # Otherwise nothing shows how anyone errs.
    sites = observation.sites()
    sites += [Shared("concentration", median=settings.concentration)] * (settings.transitions and repeated)
    if at:
        sites.append(
            Shared("log_gain", (table.attributes,) * table.per_attribute, prior=dist.Normal(0.0, 1.0))
        )
    # The finer the scale, the more each label tells of its item's noise.
    counts = torch.from_numpy(label_counts(labels).T.copy()).float() * min(max(table.grades / 5, 1), 5)
    wanted: dict[str, tuple[bool, float, Role, Tensor, str]] = {
        "ambiguity": (settings.ambiguity and table.ranking is None, 0.15, "noise", counts, "items"),
        "acuity": (settings.acuity and several, ACUITY_SPREAD, "gain", table.workload, "annotators"),
        "width": (
            settings.width and several and "gap" in {site.name for site in sites},
            0.3,
            "boundary",
            table.workload,
            "annotators",
        ),
    }
    blocks = [
        _habit(f"log_{name}{suffix}", Shared(f"{name}_spread{suffix}", (), median), role, told, plate)
        for name, (used, median, role, told, plate) in wanted.items()
        if used and repeated
    ]
    if settings.width and several and isinstance(observation, Grades):
        blocks += _spacing(table, observation)
    leans = table.second is not None or (several and observation.absolute)
    if settings.offset and table.sided and leans:
        blocks.append(_offsets(table, linear=all(term.role != "gain" for term in terms)))
    blocks += _of_items(study, at, table)
    return [replace(site, name=site.name + suffix) for site in sites], blocks


def _spacing(table: Table, grades: Grades) -> Iterator[Block]:
    """People draw their own lines between "the same", "a little more" and "much more".

    With one gap the width says it all, and the grades of a long scale have too few labels each.
    """
    gaps = grades.layout.shape[1]
    if grades.paired and gaps > 1 and not grades.long:
        spread = Shared(f"spacing_spread{table.suffix}", (gaps,), SPACING_SPREAD)
        block = _habit(f"spacing{table.suffix}", spread, "boundary", table.workload[:, None].expand(-1, gaps))
        yield replace(block, group=torch.arange(block.size, device="cpu") % gaps)


def _offsets(table: Table, *, linear: bool) -> Block:
    """Where a user's term changes the acuity from row to row, an offset is no fixed amount of signal."""
    suffix, attributes = table.suffix, table.attributes

    def acuity(sites: Mapping[str, Tensor]) -> Tensor | None:
        logs, gain = sites.get(f"log_acuity{suffix}"), sites.get(f"log_gain{suffix}")
        if gain is None:
            return logs
        return with_gain(gain.new_zeros(table.habits) if logs is None else logs, gain, table)

    def design(questions: Questions) -> Picks:
        return Picks.of(habits_of(questions, attributes, per_attribute=table.per_attribute).clip(min=0))

    habit = torch.arange(table.habits, device="cpu")
    return Offsets(
        f"offset{suffix}",
        (table.habits,),
        Shared(f"offset_spread{suffix}", (), 0.2),
        habit % attributes if table.per_attribute else 0 * habit + attributes,
        role="signal" if linear else "offset",
        plate="annotators",
        design=design,
        folded=True,
        information=_TOLD_BY_A_LABEL * table.workload,
        habit=None if suffix else habit,
        acuity=acuity,
    )


def with_gain(logs: Tensor, gain: Tensor, table: Table) -> Tensor:
    """(..., H) log acuities, in a later table, whose annotators may all be sharper or duller."""
    return logs + (gain.tile(table.habits // table.attributes) if table.per_attribute else gain[..., None])


def _of_items(study: Study, at: int, table: Table) -> Iterator[Block]:
    """What a table adds to every score, and what its kind of question sees in each item."""
    suffix, attributes = table.suffix, table.attributes
    if table.observation.absolute:
        attribute = torch.arange(attributes, device="cpu")
        yield Block(f"location{suffix}", (attributes,), 2.0, attribute, design=_lowered, folded=True)
        yield from _declare.panel_block(study, study.layout.questions(study.tables[at]), suffix)
    if len(study.tables) > 1:
        spread = Shared(
            f"kind_spread{suffix}", (attributes,), _declare.GROUP_SD, _declare.GROUP_LOG_SD, in_unit=True
        )
        block = _declare.by_attribute(f"kind{suffix}", study.labels.items, attributes, spread, plate="items")
        design = partial(_declare.of_nodes, attributes, table.items)
        yield replace(
            block, levels=(), design=design, folded=True, node=torch.arange(block.size, device="cpu")
        )


def _lowered(questions: Questions) -> Picks:
    return Picks.of(questions.attribute, -1.0)
