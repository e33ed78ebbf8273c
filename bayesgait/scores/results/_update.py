"""Updating new items from a few labels, with no refit.

The run's prediction is their prior. One Markov chain goes with each of the run's draws, so the doubt about
the known items and annotators is carried on, though the new labels do not lessen it. The chains move only
what the run has not met: the items' scores, everyone's tastes for them, and any new annotator's habits.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bayesgait.core._ids import Index, positions
from bayesgait.core._labels import Labels
from bayesgait.engines._adam import Adam
from bayesgait.engines._chains import Metric, trajectory, warm_up
from bayesgait.runs._record import Located
from bayesgait.scores.model._blocks import Picks, Sites
from bayesgait.scores.model._data import Table
from bayesgait.scores.model._likelihood import log_likelihood
from bayesgait.scores.model._model import in_use
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.model._prepare import ACUITY_SPREAD
from bayesgait.scores.model._tastes import SIGNS
from bayesgait.scores.model._transitions import TransitionPrior
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._new_items import Unknowns
from bayesgait.scores.results._questions import as_table, with_items

_WARMUP, _WINDOW, _MOST_LEAPS = 12, 3, 8
_FEW_DRAWS, _CLIMBS = 8, 30
_UNKNOWN_SPREADS = {"spacing": 0.0, "acuity": ACUITY_SPREAD, "width": 0.3, "offset": 1.0}
"""Between annotators, where a run had too few of them to tell."""


def updated_noise(posterior: ScoreDraws, unknowns: Unknowns, new: Located, labels: Labels) -> Tensor:
    """(S, size) draws for the new items' ``unknowns``, given the labels. The caller seeds torch."""
    target = _Update(posterior, unknowns, new, labels)
    points = target.mode().repeat(posterior.draw_count, 1)
    metric = Metric.of(torch.ones_like(points[0]), points[:0], [])

    def leaps(step: Tensor) -> int:
        return min(_MOST_LEAPS, math.ceil(2 / float(step)))

    points, metric, step = warm_up(target, points, metric, _WARMUP, leaps, lambda _: None)
    while True:  # The chains set out from one point, and have spread once their density stays level.
        before = target.density(points)[0]
        for _ in range(_WINDOW):
            points = target.advance(trajectory(target, points, metric, step, leaps(step))[0])[1]
        gain = target.density(points)[0] - before
        if not gain.mean().abs() > 2 * gain.std() / len(gain) ** 0.5:
            return points[:, : target.sizes[0]]


class _Update:
    """A :class:`Target` whose coordinates are all standard normal before the labels."""

    def __init__(self, posterior: ScoreDraws, unknowns: Unknowns, new: Located, labels: Labels) -> None:
        self._posterior, self._unknowns, self._new = posterior, unknowns, posterior.new_terms(new)
        table, self._strangers = _answered(posterior, new, labels)
        self._table, self._lasting = _lasting_parts(table)
        self._borrowed = {
            name: own.repeat(1, self._strangers // table.sets, *[1] * (own.dim() - 2))
            for name, own in posterior.lent_habits(np.arange(posterior.draw_count)).items()
        }
        self._moving = {name: self._borrowed[name][0] for name in _UNKNOWN_SPREADS if name in self._borrowed}
        self.sizes = [unknowns.size, self._new["score"][0].numel(), *map(torch.numel, self._moving.values())]
        self.sizes += [int(design.index.max()) + 1 for design in self._lasting.values()]
        self._blocks = list(posterior.draw_blocks(4 * len(table) * table.grades))

    def _terms(self, points: Tensor, draws: Index, blur: float) -> tuple[Terms, Tensor | None]:
        """The likelihood's terms at these draws' points, and what the lasting parts add to the signal."""
        posterior, table = self._posterior, self._table
        scores, ambiguity, *others = points.split(self.sizes, 1)

        def spread(name: str, usual: float) -> Tensor | float:
            found = posterior.shared.get(f"{name}_spread")
            return usual if found is None else found[draws, None]

        score = self._unknowns.scores(scores, draws)[0]
        ambiguity = (ambiguity * spread("ambiguity", 0)).exp().view_as(score) * self._new["ambiguity"][draws]
        new = {"score": score, "ambiguity": ambiguity, "residual": blur * self._new["residual"][draws]}
        terms, habits = with_items(posterior.terms_at(draws), [new]), {}
        for (name, like), own in zip(self._moving.items(), others, strict=False):
            usual = 0 if name == "offset" and posterior.paired else _UNKNOWN_SPREADS[name]
            own = own.view(len(own), *like.shape) * spread(name, usual)
            habits[name] = own.exp() if name in ("acuity", "width") else own
        for name, borrowed in self._borrowed.items():
            terms[name] = torch.cat([terms[name], habits.get(name, borrowed[draws])], 1)
        shifts = []
        for (at, design), values in zip(self._lasting.items(), others[len(habits) :], strict=True):
            block = table.loads[at][0]
            sd, factor = block.unknown_variance(terms, table).sqrt(), block.multiplier(terms, table)
            shifts.append(design(values) * (sd if factor is None else sd * factor.sign()))
        return terms, sum(shifts[1:], shifts[0]) if shifts else None

    def _log_likelihood(self, points: Tensor, draws: Index, blur: float = 0.0) -> Tensor:
        terms, shift = self._terms(points, draws, blur)
        return log_likelihood(terms, self._table, shift=shift)

    @torch.enable_grad()
    def mode(self) -> Tensor:
        """(1, size). Far from it, labels pass for lapses and give no gradient, so they start blurred."""
        point = torch.zeros((1, sum(self.sizes)), device="cpu", requires_grad=True)
        draws, optimiser = self._posterior.thinned(_FEW_DRAWS), Adam([{"params": [point]}], 0.25)
        for blur in np.geomspace(2, 0.01, _CLIMBS):
            logs = self._log_likelihood(point.expand(len(draws), -1), draws, float(blur))
            (0.5 * point.square().sum() - logs.mean(0).sum()).backward()
            optimiser.step(min(1, blur**0.3))
        return point.detach()

    @torch.enable_grad()
    def density(self, points: Tensor) -> tuple[Tensor, Tensor]:
        values, gradients = [], []
        for draws in self._blocks:
            some = points[draws].requires_grad_()
            values.append(self._log_likelihood(some, draws).sum(1) - 0.5 * some.square().sum(1))
            gradients.append(torch.autograd.grad(values[-1].sum(), some)[0])
        return torch.cat(values).detach(), torch.cat(gradients)

    @torch.no_grad()
    def advance(self, points: Tensor) -> tuple[Sites, Tensor]:
        """A new annotator may be careless, or reverse the scale."""
        posterior, table = self._posterior, self._table
        if self._strangers and "concentration" in posterior.shared:
            now, careless = self._borrowed["transition"], posterior.record.settings.scores.careless

            def evidence(matrices: Tensor) -> Tensor:
                self._borrowed["transition"] = in_use(matrices, table)
                logs = torch.cat([self._log_likelihood(points[draws], draws) for draws in self._blocks])
                totals = logs.new_zeros((len(logs), table.habits + self._strangers))
                return totals.index_add(1, table.habit, logs)[:, table.habits :]

            prior = TransitionPrior(posterior.shared["concentration"][:, None], now.shape[-1], careless)
            self._borrowed["transition"] = in_use(prior.jumped(now, evidence), table)
        return {}, points


def _answered(posterior: ScoreDraws, new: Located, labels: Labels) -> tuple[Table, int]:
    """The labels as rows in which each new annotator has habits of their own; and how many sets those are."""
    table, annotators = as_table(posterior, labels.to_frame(columns=True), [new]), posterior.labels.annotators
    who = positions(annotators, labels.annotators)
    strangers = int((who < 0).sum())
    who[who < 0] = len(annotators) + np.arange(strangers)
    habit = torch.from_numpy(who[labels.annotator]) * table.sets + table.attribute * table.per_attribute
    answer = torch.from_numpy(positions(posterior.labels.scale, labels.scale)[labels.answer])
    return replace(table, habit=habit, answer=answer), strangers * table.sets


def _lasting_parts(table: Table) -> tuple[Table, dict[int, Picks]]:
    """A taste or a context that the run has no value for is not noise: it is the same in each of its labels.

    Gives the rows without that noise, and by position among their loads, the designs of those values.
    """
    loads, designs, nodes = list(table.loads), {}, torch.stack(table.sides)
    for at, (block, design) in enumerate(table.loads):
        if design.unknown is not None and block.role == "signal" and design.index.shape == nodes.shape:
            cells = nodes if block.habit is None else nodes + table.habit * table.items * table.attributes
            unknown = (design.weight == 0) & (design.unknown > 0)
            signs = torch.from_numpy(SIGNS[: len(nodes)]).float()
            designs[at] = Picks((cells * unknown).unique(return_inverse=True)[1], signs * unknown)
            loads[at] = block, replace(design, unknown=None)
    return replace(table, loads=tuple(loads)), designs
