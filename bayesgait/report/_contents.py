"""Everything that a report is made from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesgait.analysis._agreement import agreement_table
from bayesgait.analysis._by_items import by_formula
from bayesgait.analysis._contrast_result import Contrast
from bayesgait.analysis._explain import Explanation
from bayesgait.analysis._reliability import stored_subjects, subjects_of
from bayesgait.checks._evidence import gather
from bayesgait.core._progress import Progress
from bayesgait.inputs._base import Inputs
from bayesgait.report._findings import find
from bayesgait.runs._fit import Fit
from bayesgait.scores._result import ScoreFit


@dataclass(frozen=True, eq=False)
class Extras:
    """What a report holds only on request. ``panels`` is the result of the split-panel test."""

    title: str | None = None
    walks: Inputs | None = None
    panels: pd.DataFrame | None = None
    explanation: Explanation | None = None
    contrast: Contrast | None = None


class Contents:
    """``tables`` has the evidence on each table of labels, by name. ``evidence`` is the first's."""

    def __init__(self, fit: Fit, extras: Extras, seed: int, progress: Progress) -> None:
        self.fit, self.extras, self.seed, self.contrast = fit, extras, seed, extras.contrast
        names, self.level = [str(fit.labels.kind)], fit.posterior.record.settings.level
        if isinstance(fit, ScoreFit):
            names, effects = fit.posterior.study.names, fit.posterior.effects
            if self.contrast is None and effects is not None and not np.isnan(effects.scores).all():
                self.contrast = by_formula(fit.posterior, self.level)
        subject, self.subjects = subjects_of(fit.labels, *stored_subjects(fit.posterior))
        self.tables = dict(zip(names, gather(fit, subject, seed, progress), strict=True))
        self.evidence = self.tables[names[0]]
        self.findings = find(fit, self.tables, self.contrast, extras.panels)

    @cached_property
    def agreements(self) -> dict[str, pd.DataFrame]:
        return {
            name: agreement_table(own.questions, self.seed, self.level) for name, own in self.tables.items()
        }
