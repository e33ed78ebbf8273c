"""Running every posterior-predictive check on a table of labels."""

from dataclasses import replace

import numpy as np

from bayesgait.checks._alarms import judge, skipped
from bayesgait.checks._drift import Drift
from bayesgait.checks._likeness import Factions
from bayesgait.checks._others import check_following
from bayesgait.checks._pair_checks import PairAgreement
from bayesgait.checks._questions import Questions
from bayesgait.checks._replication import Discrepancy, replicate
from bayesgait.checks._sides import find_sides
from bayesgait.checks._table_checks import Calibration, check_alpha, check_triples
from bayesgait.checks._tables import RankingsFit
from bayesgait.checks._tallies import check_sides, tallies
from bayesgait.core._ids import Index
from bayesgait.core._progress import Progress
from bayesgait.runs._fit import Fit

_STAGE = "Comparing them with the real labels"


class Evidence:
    """For one of a run's ``parts`` tables: its rows of ``checks.csv``, and what the plots show beside them.

    ``subject`` (I,) says whose each item is. The caller seeds torch.
    """

    def __init__(self, fit: Fit, subject: Index | None, parts: int, seed: int, progress: Progress) -> None:
        self.fit, self.questions = fit, (questions := Questions(fit.labels, subject=subject))
        rng, time, factions = np.random.default_rng(seed), fit.labels.time, Factions(questions)
        drift = [] if time is None else [Drift(questions, time)]
        checks: list[Discrepancy] = [PairAgreement(questions, rng), *drift, Calibration(fit), factions]
        tables, realised, self.surprise = replicate(fit, questions, checks, rng, progress)
        progress(_STAGE, 0, 2)
        self.replicates, self.tallies = len(tables) - 1, tallies(questions, tables)
        progress(_STAGE, 1, 2)
        # The scales share what one would have of the alarms' budget.
        found = [replace(own, weight=1 / len(self.tallies)) for one in self.tallies for own in one.families]
        found.append(check_alpha(questions, tables))
        if len(fit.labels.attributes) > 1:
            found.append(check_following(questions, tables))
        if fit.labels.kind == "comparisons":
            found += [check_sides(questions, tables), check_triples(questions, tables, rng)]
        found += realised if drift else [*realised, skipped("drift", "no time column")]
        self.table = judge(fit.amended(found) if isinstance(fit, RankingsFit) else found, parts)
        alarm = self.table.query("alarm and check == 'factions'")["observed"]
        self.likeness = factions.likeness()
        self.camps = find_sides(fit.posterior, fit.labels, self.likeness, next(iter(alarm), None))
        progress(_STAGE, 2, 2)
