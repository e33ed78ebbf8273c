"""What :func:`bayesgait.contrast` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores.results._summary import effect_sentence, size_of

SUBJECT_COLUMNS = ["attribute", "group", "baseline", "subject", "change", "lower", "upper", "p_positive"]


@dataclass(frozen=True, eq=False, repr=False)
class Contrast:
    """Differences between groups, with intervals. Made by :func:`bayesgait.contrast`.

    Attributes
    ----------
    differences
        With ``by``, a row per attribute and group: ``difference`` is the group's mean score less the
        baseline's, in the population that the subjects come from, and ``subject_sd`` is how much subjects
        differ: in their change if paired, otherwise in their scores. With a formula, or for groups of
        annotators, a row per attribute and ``term``, with its ``estimate``. ``p_positive`` is the chance that
        the effect is above zero, and for ratings ``grade`` is the effect in a typical annotator's grades.
    subjects
        Each subject's ``change``. It has no rows unless the contrast is ``by`` a column, and paired.
    draws
        Posterior draws of the effects, with a column for each row of ``differences``.
    spreads
        With a formula, the sd of each random effect, in each ``arm`` where arms have their own.
    profiles
        Each subject's mean score at each visit, as :func:`bayesgait.plots.before_and_after` draws them.
    level, cautions
        The intervals' level, and what the labels or the table leave in doubt.
    posterior
        The fit under this design, for the report. It may change.
    """

    differences: pd.DataFrame
    subjects: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=SUBJECT_COLUMNS))
    draws: pd.DataFrame = field(default_factory=pd.DataFrame)
    spreads: pd.DataFrame = field(default_factory=pd.DataFrame)
    profiles: pd.DataFrame = field(default_factory=pd.DataFrame)
    level: float = 0.9
    cautions: tuple[str, ...] = ()
    posterior: ScorePosterior | None = None

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """Each difference in a sentence."""
        rows = self.differences
        if "group" in rows:
            lines = list(map(self._group if "difference" in rows else self._raters, rows.itertuples()))
        else:  # A trial's result is its interaction, so that comes first.
            rows = rows.sort_values("term", key=lambda terms: -terms.str.count(":"), kind="stable")
            lines = [effect_sentence(row, self.level) for row in rows.itertuples()]
        return "\n".join([*(f"CAUTION: {caution}" for caution in self.cautions), *lines])

    def _group(self, row: Any) -> str:
        start = f"{row.attribute}: {str(row.group)!r} less {str(row.baseline)!r}"
        if np.isnan(row.difference):
            return f"{start} cannot be told from these labels."
        design = f"{row.subjects:,} {'paired' if row.paired else 'unpaired'} subjects"
        if 0 < row.in_both < row.subjects:
            design = f"{row.subjects:,} subjects, {row.in_both:,} of them paired"
        size = size_of(row.difference, row, design, self.level)
        return f"{start} is {size}: {str(row.group)!r} is {_verdict(row)}."

    def _raters(self, row: Any) -> str:
        group, baseline = repr(str(row.group)), repr(str(row.baseline))
        link = "with" if row.term == "correlation" else "less"
        start = f"{row.attribute}: the {row.term} of {group} {link} {baseline}"
        if np.isnan(row.estimate):
            return f"{start} cannot be told from these labels."
        start += f" is {size_of(row.estimate, row, f'{row.annotators:,} annotators', self.level)}"
        if row.term == "correlation":
            return f"{start}: {'they see the items differently' if row.upper < 1 else 'they may see alike'}."
        return f"{start}: {group} is {_verdict(row)}."


def _verdict(row: Any) -> str:
    return "higher" if row.lower > 0 else "lower" if row.upper < 0 else "not clearly different"
