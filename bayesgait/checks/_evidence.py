"""Running every posterior-predictive check on a fit."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesgait.checks._alarms import Family, Outcome, judge
from bayesgait.checks._annotator_checks import (
    Confusion,
    Drift,
    Usage,
    check_confusion,
    check_grade_use,
    check_sides,
)
from bayesgait.checks._likeness import Factions, Likeness
from bayesgait.checks._others import check_following
from bayesgait.checks._pair_checks import PairAgreement
from bayesgait.checks._questions import Questions
from bayesgait.checks._replication import Discrepancy, replicate
from bayesgait.checks._scales import Scale, by_scale
from bayesgait.checks._sides import Camps, find_sides
from bayesgait.checks._table_checks import Calibration, check_alpha, check_triples
from bayesgait.checks._tables import RankingsFit, tables_of
from bayesgait.core._ids import Index
from bayesgait.core._progress import Progress
from bayesgait.core._runtime import isolated
from bayesgait.runs._fit import Fit


@dataclass(frozen=True, eq=False)
class Tally:
    """The answers on one scale, real and replicated."""

    scale: Scale
    confusion: Confusion
    usage: Usage


@dataclass(frozen=True, eq=False)
class Evidence:
    """For one table of labels: its rows of ``checks.csv``, and what the plots show beside them."""

    fit: Fit
    questions: Questions
    table: pd.DataFrame
    replicates: int
    tallies: list[Tally]
    likeness: Likeness | None
    camps: Camps
    surprise: np.ndarray


def gather(fit: Fit, subject: Index | None, seed: int, progress: Progress) -> list[Evidence]:
    """For each of the fit's tables. ``subject`` (I,) says whose each item is."""
    tables = tables_of(fit)
    with isolated(seed):
        return [
            _gather(own, Questions(own.labels, subject=subject), len(tables), seed, progress)
            for own in tables
        ]


def _gather(fit: Fit, questions: Questions, parts: int, seed: int, progress: Progress) -> Evidence:
    rng = np.random.default_rng(seed)
    factions = Factions(questions)
    discrepancies: list[Discrepancy] = [
        PairAgreement(questions, rng),
        Drift(questions),
        Calibration(fit),
        factions,
    ]
    tables, realised, surprise = replicate(fit, questions, discrepancies, rng, progress)
    stage = "Comparing them with the real labels"
    progress(stage, 0, 3)
    outcomes, tallies = _check_answers(questions, tables)
    progress(stage, 1, 3)
    outcomes += check_alpha(questions, tables)
    if len(fit.labels.attributes) > 1:
        outcomes += check_following(questions, tables)
    if fit.labels.kind == "comparisons":
        outcomes += check_sides(questions, tables) + check_triples(questions, tables, rng)
    outcomes += realised
    if isinstance(fit, RankingsFit):
        outcomes = fit.amended(outcomes)
    progress(stage, 2, 3)
    table, likeness = judge(outcomes, parts), factions.likeness()
    eigenvalue = next(iter(table.loc[table["alarm"] & (table["check"] == "factions"), "observed"]), None)
    camps = find_sides(fit.posterior, fit.labels, likeness, eigenvalue)
    progress(stage, 3, 3)
    return Evidence(fit, questions, table, len(tables) - 1, tallies, likeness, camps, surprise)


def _check_answers(questions: Questions, tables: np.ndarray) -> tuple[list[Outcome], list[Tally]]:
    """Confusion and the use of each answer. The scales share what one would have of the alarms' budget."""
    outcomes, tallies, scales = [], [], by_scale(questions)
    for scale in scales:
        answers = scale.answers(tables)
        confused, confusion = check_confusion(scale.questions, answers)
        shares, usage = check_grade_use(scale.questions, answers, scale.words)
        tallies.append(Tally(scale, confusion, usage))
        for outcome in confused + shares:
            named = replace(outcome, keys={**outcome.keys, "attribute": scale.title})
            outcomes.append(replace(named, weight=1 / len(scales)) if isinstance(named, Family) else named)
    return outcomes, tallies
