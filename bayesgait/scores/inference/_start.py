"""Where SVI and NUTS start: a weighted least-squares reading of the labels.

It puts the scores the right way up, and a reversed annotator in their own mode, which gradient steps from
the identity would reach slowly or not at all.
"""

import math
from itertools import product

import torch
from torch import Tensor

from bayesgait.engines._dirichlet import log_beta
from bayesgait.scores.inference._design import Design
from bayesgait.scores.inference._least_squares import REVERSED, reweighted, self_agreement, sifted
from bayesgait.scores.model._bins import bin_probabilities, pick
from bayesgait.scores.model._data import OF_A_TABLE, ScoreData, Table
from bayesgait.scores.model._grades import Grades
from bayesgait.scores.model._prepare import ACUITY_SPREAD, SPACING_SPREAD
from bayesgait.scores.model._transitions import BASE

_ROUNDS = 4
_SURELY, GUESSING = 0.95, -2.5
"""How sure it must be that someone guesses, and the log acuity that they then start with."""
_CONSISTENT, _OWN_TASTES = 5.0, 5.5
_MOST, _BETTER = 0.75, 1.05
_CONCENTRATION = 20.0
_WIDTHS, _OFFSETS = (1.0, 2.5, 0.5), (0.0, 1.0, -1.0)
_USUAL_ODDS = 18.0
"""The default prior's odds of an annotator who follows the scale against an erratic one."""


def rough_start(data: ScoreData, camps: dict[str, Tensor] | None = None) -> dict[str, Tensor]:
    """Values for the sites that the labels say much about at a glance, given any for the ``camps``."""
    start, scores, counts = dict[str, Tensor](), [], []
    for table in reversed(data.tables):
        design = Design.of_scores(data, table)
        spaced = any(block.name == f"spacing{table.suffix}" for block in data.habits)
        own = _read_table(table, design, camps, spaced=spaced)
        start |= {name + table.suffix * (name in OF_A_TABLE): value for name, value in own.items()}
        scores.append(own["score"])
        counts.append(
            design.totals(torch.ones_like(table.first[:, None]).float(), squared=True).view_as(scores[-1])
        )
    shares = torch.stack(counts) + 1e-6
    start["score"] = (torch.stack(scores) * shares).sum(0) / shares.sum(0)
    if data.parts:  # They take their share of the scores' variance.
        start["score_scale"] = start["score_scale"] / 2
    return start


def _read_table(
    data: Table, design: Design, camps: dict[str, Tensor] | None, *, spaced: bool
) -> dict[str, Tensor]:
    observation = data.observation
    cuts, target = normal_scores(data)
    if camps:  # Or the smaller camp would seem to guess, or to reverse the scale.
        target = target - camps["camp_side"][data.habit // data.sets] * data.scores(
            camps["camp_view"].flatten()
        )
    reading = reweighted(data, design, target)
    # Most annotators may be guessing, or cancel out. Those who agree best then give a better reading.
    if reading.informative(data) < _MOST:
        other = sifted(data, design, target)
        reading = other if other.evidence > max(reading.evidence, _BETTER * reading.evidence) else reading
    # Whoever is trusted, or else the majority of those who are not guessing, defines which way is up.
    clear = (reading.agreement.abs() > -REVERSED) | (reading.slope * reading.agreement.sign() > 0.5)
    way = reading.agreement.sign() * clear
    flip = -1.0 if way.sum() < 0 else 1.0
    if data.trusted is not None:
        flip = -1.0 if reading.agreement[data.trusted].sum() < 0 else 1.0
    score, fitted, others, slope = (
        flip * part for part in (reading.score, reading.fitted, reading.others, reading.slope)
    )
    slope = torch.where(flip * way < 0, -slope.abs(), slope.abs())
    guessing = reading.kinds.softmax(-1)[:, 1] > _SURELY
    guessing &= reading.agreement.abs() < -REVERSED
    own_view = guessing & (self_agreement(data, target) > _CONSISTENT)
    guessing &= ~own_view

    earnest = ~(apart := guessing | own_view)[data.habit] | apart.all()
    unexplained = (target - slope[data.habit] * fitted)[earnest].square().mean().sqrt().clamp(0.35, 1)
    unit = (1 if data.second is None else math.sqrt(2)) / unexplained
    unit = unit if data.own is None else 1 + 0 * unit  # With one label an item, the whole spread is the unit.
    score = (score * unit).view(data.items, data.attributes)
    start = {
        "score": score,
        "score_scale": score.square().mean(0).sqrt().clamp_min(0.7),
        "log_acuity": slope.abs().clamp(0.4, 2.5).log() / 2,
    }
    if isinstance(observation, Grades):
        start |= _boundary_sites(cuts * unit, observation)
        start |= _spacing_sites(data, observation) if spaced else {}
    if camps:
        view = camps["camp_view"] * unit
        start |= camps | {"camp_view": view, "camp_scale": view.square().mean(0).sqrt().clamp_min(0.1)}
    diagonal = torch.eye(observation.levels, device=target.device, dtype=target.dtype)
    careless = torch.ones_like(slope, dtype=torch.bool) if data.trusted is None else ~data.trusted
    rows = (
        _CONCENTRATION * torch.where((careless & (slope < 0))[:, None, None], diagonal.flip(0), diagonal)
        + BASE
    )
    erratic = torch.zeros_like(careless)
    if isinstance(observation, Grades) and observation.is_plain(rows):
        own = observation.row_boundaries(start | {"boundaries": cuts * unit}, data)
        erratic, counts = _erratic(data, others * unit, own.expand(-1, len(data)), rows)
        erratic &= careless & ~own_view
        rows = torch.where(erratic[:, None, None], counts + 1, rows)
    start["transition"] = rows / rows.sum(-1, keepdim=True)
    start["log_acuity"] = torch.where(guessing & careless, GUESSING, start["log_acuity"]) * ~erratic
    if own_view.any():  # They see little of the scores, and much of their own.
        start["log_acuity"] = torch.where(own_view, GUESSING / 2, start["log_acuity"])
        start |= {"log_taste": _OWN_TASTES * own_view, "taste_spread": target.new_full((), _OWN_TASTES / 2)}
    start["acuity_spread"] = start["log_acuity"].square().mean().sqrt().clamp_min(ACUITY_SPREAD)
    return {site: value.float() for site, value in start.items()}


def _boundary_sites(cuts: Tensor, observation: Grades) -> dict[str, Tensor]:
    """The sites that put the boundaries near these (R, K - 1) cuts."""
    usual = observation.usual_gap.to(cuts.dtype) if observation.long else torch.ones_like(cuts[:, :1])
    gap, location = usual.repeat(1, observation.layout.shape[1]), torch.zeros_like(cuts[:, 0])
    for attribute, has in enumerate(observation.has):
        own = cuts[attribute, has[:-1] & (observation.outside[attribute] == 0)]
        location[attribute] = own.mean()
        steps = own.diff() if observation.absolute else own[(len(own) + 1) // 2 :].diff(prepend=0 * own[:1])
        gap[attribute, : len(steps)] = steps
    sites = {"gap": (gap / usual).clamp(0.1, 5)} | ({"location": location} if observation.absolute else {})
    if observation.long:
        sites["gap_scale"] = sites["gap"].log().mean(1).exp()
        sites["gap"] = sites["gap"] / sites["gap_scale"][:, None]
    return sites


def _spacing_sites(data: Table, observation: Grades) -> dict[str, Tensor]:
    """Someone who gives a grade half as often as the panel does has about half its gap."""
    given = observation.within[data.attribute, :, data.answer]
    usual = given.new_zeros((data.attributes, given.shape[1])).index_add(0, data.attribute, given)
    usual = (usual / data.attribute.bincount(minlength=data.attributes)[:, None])[data.attribute]
    given, usual = (
        own.new_ones((data.habits, own.shape[1])).index_add(0, data.habit, own) for own in (given, usual)
    )
    spacing = (given / usual).sqrt() - 1
    return {"spacing": spacing, "spacing_spread": spacing.square().mean(0).sqrt().clamp_min(SPACING_SPREAD)}


def _erratic(data: Table, signal: Tensor, cuts: Tensor, usual: Tensor) -> tuple[Tensor, Tensor]:
    """(H,) whose answers are neither a scale nor a die; and (H, K, K) their counts by grade perceived.

    Three accounts of each annotator compete by their variational evidence: a matrix about the ``usual``
    weights, a free matrix, and uniform answers. The ``cuts`` are (K - 1, N).
    """
    assert data.answer is not None
    noise = 1.0 if data.second is None else math.sqrt(2)
    cuts, signal = (cuts / noise).float(), (signal / noise).float()
    cell, usual = data.habit * data.grades + data.answer, usual.float()
    free, counts = _evidence(cuts - signal, cell, torch.full_like(usual, BASE))
    # A free matrix's bound is the loosest, by about this much, since its rows are hard to tell apart.
    erratic = free > -data.workload * math.log(data.grades) - 0.4 * data.grades**2
    # A lean or a narrow scale needs no free matrix: offset and width learn them from fewer labels.
    for width, offset in product(_WIDTHS, _OFFSETS):
        rows = erratic[data.habit]
        if not rows.any():
            break
        edges = width * (cuts[:, rows] - offset) - signal[rows]
        erratic &= free > _evidence(edges, cell[rows], usual)[0] + math.log(_USUAL_ODDS)
    return erratic, counts


def _evidence(edges: Tensor, cell: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    """(H,) the bound under (H, K, K) Dirichlet weights, and the counts. ``cell`` is habit K + answer."""
    bins = bin_probabilities(edges).clamp_min(1e-6)
    habits, grades = prior.shape[:2]

    def by_cell(values: Tensor) -> Tensor:
        totals = values.new_zeros((len(values), habits * grades))
        totals.scatter_add_(1, cell.expand_as(values), values)
        return totals.unflatten(1, (habits, -1)).transpose(0, 1)

    counts = torch.zeros_like(prior)
    for _ in range(_ROUNDS):
        mean = (prior + counts) / (prior + counts).sum(-1, True)
        shares = bins * pick(mean.transpose(0, 1).flatten(1), cell)
        shares = shares / shares.sum(0)
        counts = by_cell(shares)
    moved = by_cell((shares * (bins / shares).log()).sum(0, True)).sum((1, 2))
    return moved + (log_beta(prior + counts) - log_beta(prior)).sum(1), counts


def normal_scores(data: Table) -> tuple[Tensor, Tensor]:
    """(R, K - 1) cuts of a standard normal at the grades' frequencies, and (N,) each answer's mean on it."""
    assert data.answer is not None
    cell = data.attribute * data.grades + data.answer
    counts = (
        torch.bincount(cell, minlength=data.attributes * data.grades).view(data.attributes, -1)
        + 0.5 * data.observation.has
    )
    if data.second is not None:
        counts = counts + counts.flip(1)
    shares = counts.double() / counts.sum(1, keepdim=True)
    cuts = torch.special.ndtri(shares.cumsum(1)[:, :-1].clamp(1e-12, 1 - 1e-12))
    density = torch.nn.functional.pad(torch.exp(-cuts.square() / 2) / math.sqrt(2 * math.pi), (1, 1))
    target = (-density.diff() / shares.clamp_min(1e-12)).flatten()[cell].float()
    if data.ranking is not None:  # Ranks count downwards, and only within their ranking.
        totals = torch.zeros_like(target).index_add(
            0, ranking := data.ranking.unique(return_inverse=True)[1], target
        )
        target = totals[ranking] / ranking.bincount()[ranking] - target
    return cuts.float(), target
