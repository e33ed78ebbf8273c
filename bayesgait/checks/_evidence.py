"""Running every posterior-predictive check on a fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesgait.checks._alarms import judge
from bayesgait.checks._annotator_checks import (
    Confusion,
    Drift,
    Usage,
    check_confusion,
    check_grade_use,
    check_sides,
)
from bayesgait.checks._pair_checks import Factions, PairAgreement, Tastes
from bayesgait.checks._questions import Questions
from bayesgait.checks._replication import Discrepancy, replicate
from bayesgait.checks._table_checks import Calibration, check_alpha, check_triples
from bayesgait.core._progress import Progress, silent
from bayesgait.runs._fit import Fit


@dataclass(frozen=True, eq=False)
class Evidence:
    """The rows of ``checks.csv``, and what the plots show beside them. ``surprise`` is (N,), by label."""

    table: pd.DataFrame
    replicates: int
    confusion: Confusion
    usage: Usage
    tastes: Tastes | None
    surprise: np.ndarray


def gather(fit: Fit, questions: Questions, seed: int, progress: Progress = silent) -> Evidence:
    rng = np.random.default_rng(seed)
    factions = Factions(questions)
    discrepancies: list[Discrepancy] = [
        PairAgreement(questions, rng),
        factions,
        Drift(questions),
        Calibration(fit),
    ]
    tables, realised, surprise = replicate(fit, questions, discrepancies, rng, progress)
    stage = "Comparing them with the real labels"
    progress(stage, 0, 3)
    outcomes, confusion = check_confusion(questions, tables)
    progress(stage, 1, 3)
    shares, usage = check_grade_use(questions, tables)
    outcomes += shares + check_alpha(questions, tables)
    progress(stage, 2, 3)
    if fit.labels.kind == "comparisons":
        outcomes += check_sides(questions, tables) + check_triples(questions, tables, rng)
    table = judge(outcomes + realised)
    progress(stage, 3, 3)
    return Evidence(table, len(tables) - 1, confusion, usage, factions.tastes(), surprise)
