"""Everything that a report is made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from bayesgait.analysis._agreement import agreement_table
from bayesgait.analysis._contrast_result import Contrast
from bayesgait.analysis._explain import Explanation
from bayesgait.analysis._reliability import stored_subjects, subjects_of
from bayesgait.checks._evidence import gather
from bayesgait.checks._questions import Questions
from bayesgait.core._progress import Progress
from bayesgait.inputs._base import Inputs
from bayesgait.report._findings import find
from bayesgait.runs._fit import Fit


@dataclass(frozen=True, eq=False)
class Extras:
    """What a report holds only on request. ``panels`` is the result of the split-panel test."""

    title: str | None = None
    walks: Inputs | None = None
    panels: pd.DataFrame | None = None
    explanation: Explanation | None = None
    contrast: Contrast | None = None


class Contents:
    def __init__(self, fit: Fit, extras: Extras, seed: int, progress: Progress) -> None:
        self.fit, self.extras, self.seed = fit, extras, seed
        subject, self.subjects = subjects_of(fit.labels, *stored_subjects(fit.posterior))
        self.questions = Questions(fit.labels, subject=subject)
        self.evidence = gather(fit, self.questions, seed, progress)
        self.findings = find(fit, self.questions, self.evidence, extras.panels)

    @property
    def contents(self) -> Self:
        """So that the public plots take this as they take the result of ``check``."""
        return self

    @cached_property
    def agreement(self) -> pd.DataFrame:
        return agreement_table(self.questions, self.seed, self.fit.posterior.record.settings.level)
