"""Where SVI and NUTS start: a weighted least-squares reading of the labels.

It puts the scores the right way up, and a reversed annotator in their own mode, which gradient steps from
the identity would reach slowly or not at all.
"""

import math
from itertools import product

import torch
from torch import Tensor

from bayesgait.engines._dirichlet import log_beta
from bayesgait.scores._bins import bin_probabilities, pick
from bayesgait.scores._data import ScoreData
from bayesgait.scores._graph import Graph, GraphGaussian
from bayesgait.scores._transitions import BASE

_ROUNDS = 4
_PRIOR_LABELS = 4.0
_REVERSED = -2.5
_CONCENTRATION = 20.0
_WIDTHS, _OFFSETS = (1.0, 2.5, 0.5), (0.0, 1.0, -1.0)
_USUAL_ODDS = 18.0
"""The default prior's odds of a faithful annotator against an erratic one."""


def rough_start(data: ScoreData, graph: Graph) -> dict[str, Tensor]:
    """Values for the sites that the labels say much about at a glance."""
    cuts, target = _normal_scores(data)
    ones = torch.ones(data.habits, device=target.device, dtype=target.dtype)

    def by_habit(values: Tensor) -> Tensor:
        return torch.zeros_like(ones).index_add_(0, data.habit, values)

    slope = ones
    for _ in range(_ROUNDS):
        score, fitted, others = _regress(data, graph, target, slope[data.habit])
        agreement, size = by_habit(target * others), by_habit(others.square())
        evidence = agreement / by_habit((target * others).square()).sqrt().clamp_min(1e-9)
        typical = (agreement.abs().sum() / size.sum().clamp_min(1e-9)).clamp_min(0.1)
        prior = _PRIOR_LABELS * size.sum().clamp_min(1e-9) / len(data)
        # Capped, or one emphatic annotator would set the scores alone and then seem to contradict the rest.
        slope = ((agreement.abs() / typical + prior) / (size + prior)).clamp_max(1.5)
        slope = torch.where(
            evidence < _REVERSED, -slope, torch.where(agreement < 0, prior / (size + prior), slope)
        )
    # The majority of annotators defines which way is up.
    flip = -1.0 if 2 * (slope < 0).sum() > (by_habit(target.abs()) > 0).sum() else 1.0
    score, fitted, slope = flip * score, flip * fitted, flip * slope

    unexplained = (target - slope[data.habit] * fitted).square().mean().sqrt().clamp(0.35, 1)
    unit = (1 if data.second is None else math.sqrt(2)) / unexplained
    score = (score * unit).view(graph.shape)
    start = {
        "score": score,
        "score_scale": score.square().mean(0).sqrt().clamp_min(0.7),
        "log_acuity": slope.abs().clamp(0.4, 2.5).log() / 2,
    }
    if data.second is None:
        start |= {"location": cuts.mean(1) * unit, "gap": cuts.diff() * unit}
    else:
        margins = cuts[:, data.grades // 2 :]
        start["gap"] = torch.diff(margins, prepend=cuts.new_zeros((data.attributes, 1))) * unit
    start["gap"] = start["gap"].clamp(0.1, 5)
    diagonal = torch.eye(data.grades, device=target.device, dtype=target.dtype)
    rows = _CONCENTRATION * torch.where(slope[:, None, None] < 0, diagonal.flip(0), diagonal) + BASE
    signal = others * flip * unit
    erratic, counts = _erratic(data, signal, cuts * unit, rows)
    rows = torch.where(erratic[:, None, None], counts + 1, rows)
    start["transition"] = rows / rows.sum(-1, keepdim=True)
    start["log_acuity"] = start["log_acuity"] * ~erratic
    return {site: value.float() for site, value in start.items()}


def _erratic(data: ScoreData, signal: Tensor, cuts: Tensor, usual: Tensor) -> tuple[Tensor, Tensor]:
    """(H,) whose answers are neither a scale nor a die; and (H, K, K) their counts by grade perceived.

    Three accounts of each annotator compete by their variational evidence: a matrix about the ``usual``
    weights, a free matrix, and uniform answers.
    """
    assert data.answer is not None
    noise = 1.0 if data.second is None else math.sqrt(2)
    cuts, signal = (cuts.T[:, data.attribute] / noise).float(), (signal / noise).float()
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


def _normal_scores(data: ScoreData) -> tuple[Tensor, Tensor]:
    """(R, K - 1) cuts of a standard normal at the grades' frequencies, and (N,) each answer's mean on it."""
    assert data.answer is not None
    cell = data.attribute * data.grades + data.answer
    counts = torch.bincount(cell, minlength=data.attributes * data.grades).view(data.attributes, -1) + 0.5
    if data.second is not None:
        counts = counts + counts.flip(1)
    shares = counts.double() / counts.sum(1, keepdim=True)
    cuts = torch.special.ndtri(shares.cumsum(1)[:, :-1])
    density = torch.nn.functional.pad(torch.exp(-cuts.square() / 2) / math.sqrt(2 * math.pi), (1, 1))
    return cuts, (-density.diff() / shares).flatten()[cell]


def _regress(data: ScoreData, graph: Graph, target: Tensor, slope: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Ridge scores, each label's fitted signal, and roughly what that would be without the label itself."""
    gaussian = GraphGaussian(graph, graph.total(slope.square()), target.new_ones(data.attributes), None)
    pull = target.new_zeros(graph.size).index_add_(0, data.first, slope * target)
    if data.second is not None:
        pull.index_add_(0, data.second, slope * target, alpha=-1)
    score = gaussian.solve(pull[:, None])[:, 0]
    variance = gaussian.diagonal[:, 0].reciprocal()
    fitted, spread = score[data.first], variance[data.first]
    if data.second is not None:
        fitted = fitted - score[data.second]
        spread = (spread + variance[data.second]) * (data.first != data.second)
    # The diagonal overstates a label's leverage in a small graph, which would make agreement look reversed.
    leverage = (spread * slope.square()).clamp_max(0.5) * 0.5
    return score, fitted, fitted - leverage / (1 - leverage) * (target * slope.sign() - fitted)
