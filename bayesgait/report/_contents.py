"""Everything that a report is made from."""

from functools import cached_property
from typing import Self

import pandas as pd

from bayesgait.analysis._agreement import agreement_table
from bayesgait.checks._evidence import gather
from bayesgait.checks._questions import Questions
from bayesgait.core._progress import Progress
from bayesgait.inputs._base import Inputs
from bayesgait.report._findings import find
from bayesgait.runs._fit import Fit


class Contents:
    def __init__(self, fit: Fit, walks: Inputs | None, seed: int, progress: Progress) -> None:
        self.fit, self.walks, self.seed = fit, walks, seed
        self.questions = Questions(fit.labels)
        self.evidence = gather(fit, self.questions, seed, progress)
        self.findings = find(fit, self.evidence)

    @property
    def contents(self) -> Self:
        """So that the public plots take this as they take the result of ``check``."""
        return self

    @cached_property
    def agreement(self) -> pd.DataFrame:
        return agreement_table(self.questions, self.seed)
