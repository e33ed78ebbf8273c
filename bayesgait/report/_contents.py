"""Everything that a report is made from."""

from dataclasses import InitVar, dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesgait.analysis._agreement import agreement_table
from bayesgait.analysis._by_items import by_formula
from bayesgait.analysis._contrast_result import Contrast
from bayesgait.analysis._explain import Explanation
from bayesgait.analysis._reliability import stored_subjects, subjects_of
from bayesgait.checks._evidence import Evidence
from bayesgait.checks._tables import tables_of
from bayesgait.core._progress import Progress
from bayesgait.core._runtime import isolated
from bayesgait.inputs._base import Inputs
from bayesgait.report._findings import find
from bayesgait.runs._fit import Fit
from bayesgait.scores._result import ScoreFit


@dataclass(eq=False)
class Contents:
    """``panels`` is the split-panel test's result. ``tables`` has the evidence on each table, by name."""

    fit: Fit
    title: str | None
    walks: Inputs | None
    panels: pd.DataFrame | None
    explanation: Explanation | None
    contrast: Contrast | None
    seed: int
    progress: InitVar[Progress]

    def __post_init__(self, progress: Progress) -> None:
        fit = self.fit
        names, self.level = [str(fit.labels.kind)], fit.posterior.record.settings.level
        if isinstance(fit, ScoreFit):
            names, effects = fit.posterior.study.names, fit.posterior.effects
            if self.contrast is None and effects is not None and not np.isnan(effects.scores).all():
                self.contrast = by_formula(fit.posterior, self.level)
        subject, self.subjects = subjects_of(fit.labels, *stored_subjects(fit.posterior))
        with isolated(self.seed):
            found = [Evidence(own, subject, len(names), self.seed, progress) for own in tables_of(fit)]
        self.evidence, self.tables = found[0], dict(zip(names, found, strict=True))
        self.findings = find(fit, self.tables, self.contrast, self.panels)

    @cached_property
    def agreements(self) -> dict[str, pd.DataFrame]:
        return {
            name: agreement_table(own.questions, self.seed, self.level) for name, own in self.tables.items()
        }
