"""Whether a panel has camps, and roughly which. No gradient would lead to them from a start with none.

It is a score test of the views' variance: beyond the consensus, do some annotators' departures go together?
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from bayesgait.scores.inference._design import Design, LinearGaussian
from bayesgait.scores.inference._start import GUESSING, normal_scores, rough_start
from bayesgait.scores.model._data import ScoreData, Table
from bayesgait.scores.model._signal import holds_no_signal, slope_of

_COMPARED, _SHUFFLES, _SDS = 60, 30, 4.0
_FEWEST_MEMBERS, _MEMBER = 2, 0.3
_LEAST_SHARE = 0.1
"""Smaller views widen no interval by a twentieth, and are left to the tastes and the noise."""


def find_camps(data: ScoreData, first: dict[str, Tensor] | None = None) -> dict[str, Tensor] | None:
    """A start for the camps' sites, or None. ``first`` is the start without camps."""
    people = data.tables[0].habits // data.tables[0].sets
    if people < 2 * _FEWEST_MEMBERS:
        return None
    first = first or rough_start(data)
    views = sum(
        (
            _departures(data, _in_earnest(data, at, first), slope_of(table.view(first)["transition"]))
            for at, table in enumerate(data.tables)
        ),
        csr_array((people, data.own.size)),
    )
    busiest = np.argsort(-np.diff(views.indptr), kind="stable")[:_COMPARED]
    value, vector, share = _leading(views[busiest])
    rng, chance = np.random.default_rng(0), []
    for _ in range(_SHUFFLES):
        shuffled = views[busiest]
        shuffled.data *= rng.choice([-1, 1], shuffled.nnz)
        chance.append(_leading(shuffled)[0])
    members = [(way * vector > _MEMBER * max(0, (way * vector).max())).sum() for way in (1, -1)]
    if (
        value < np.mean(chance) + _SDS * np.std(chance)
        or share < _LEAST_SHARE
        or min(members) < _FEWEST_MEMBERS
    ):
        return None
    view = vector @ views[busiest]
    side = (views @ view) / ((views != 0) @ view**2 + view.var())
    side = (side - side.mean()) / side.std()
    view = (side @ views) / (side**2 @ (views != 0) + 1)
    start = {"camp_side": side, "camp_view": view.reshape(data.own.shape)}
    return {
        name: torch.tensor(value, dtype=torch.float32, device=data.device) for name, value in start.items()
    }


def _in_earnest(data: ScoreData, at: int, first: dict[str, Tensor]) -> Table:
    """A table without those who guess. They blur the consensus, and all others then depart from it alike.

    A camp can seem to guess too, but its members agree with each other.
    """
    table = data.tables[at]
    guessing = table.view(first)["log_acuity"] <= GUESSING
    if guessing.sum() < _FEWEST_MEMBERS or (theirs := guessing[table.habit]).all():
        return table
    apart = data.to("cpu").tables[at].rows(theirs.cpu())
    return table.rows(~theirs) if holds_no_signal(apart, np.ones(table.habits)) else table


def _departures(data: ScoreData, table: Table, slope: Tensor) -> csr_array:
    """(A, U) each annotator's mean departure on each item, beyond what other blocks explain.

    Those are the formula's terms, and their own way with the scale, which a negative ``slope`` reverses.
    """
    loads = tuple(load for load in table.loads if load[0].term is not None)
    seen = tuple(block for block, _ in loads)
    design = Design(replace(data, tables=(replace(table, loads=loads),), parts=(), seen=seen))
    target = (normal_scores(table)[1] * torch.where(slope < -_MEMBER, -1, 1)[table.habit])[:, None]
    ones = target.new_ones((design.size, 1))
    score = LinearGaussian(design, torch.ones_like(target), ones).solve(design.totals(target))
    fitted, left = (own[:, 0].cpu().double().numpy() for own in (design.signals(score), target))
    who = table.habit.cpu().numpy() // table.sets
    group = pd.factorize(who * table.attributes + table.attribute.cpu().numpy())[0]
    columns: list[np.ndarray] = []
    for column in (1 + 0 * fitted, fitted, fitted * (np.abs(fitted) if table.second is not None else fitted)):
        for earlier in columns:
            column = _without(column, earlier, group)
        columns.append(column)
        left = _without(left, column, group)
    rows = csr_array((np.ones(len(who)), (who, np.arange(len(who)))), (table.habits // table.sets, len(who)))
    onto = table.scores.matrix(data.own.size)
    return csr_array((rows @ diags_array(left) @ onto).multiply((rows @ abs(onto)).power(-1)))


def _without(values: np.ndarray, column: np.ndarray, group: np.ndarray) -> np.ndarray:
    """What each group's own regression on the column leaves."""
    return (
        values
        - column * (np.bincount(group, values * column) / (np.bincount(group, column**2) + 1e-6))[group]
    )


def _leading(views: csr_array) -> tuple[float, np.ndarray, float]:
    """The first eigenvalue and eigenvector of the annotators' agreement, and its share of the variance.

    Departures from a consensus of these same people are correlated anyway, by a sum of one term for each.
    That is taken out first.
    """
    seen = (views != 0).astype(float)
    products, shared, variance = ((own @ own.T).toarray() for own in (views, seen, views.power(2)))
    usual = products.trace() / max(shared.trace(), 1)
    for table in (products, shared):
        np.fill_diagonal(table, 0)
    own = np.linalg.lstsq(np.diag(shared.sum(1)) + shared, products.sum(1), rcond=None)[0]
    products -= shared * (own[:, None] + own)
    values, vectors = np.linalg.eigh(products / np.sqrt(variance + usual**2 + 1e-12))
    pairs = np.outer(vectors[:, -1], vectors[:, -1])
    return (
        values[-1],
        vectors[:, -1],
        (products * pairs).sum() / (usual * (shared * abs(pairs)).sum() + 1e-12),
    )
