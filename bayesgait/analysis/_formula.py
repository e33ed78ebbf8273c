"""From a formula and a table of items to a mixed model's fixed and random effects."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesgait.analysis._study_table import BASELINES, StudyTable
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Index, positions
from bayesgait.inputs._columns import read_columns
from bayesgait.tables._numbers import NO_NUMBER

MOST_ITEMS, MOST_TERMS = 2_000, 100
_FEW_VALUES = 12
_BLANK = NO_NUMBER - {"none", "-"}  # Those two may name a group, such as those with no walking aid.


@dataclass(frozen=True, eq=False)
class Layout:
    """The n items of a formula's model, all indexed by their positions in the run.

    Attributes
    ----------
    variables
        The columns that the formula names, as numbers or as categories with the baseline first.
    fixed
        The design matrix, without its intercept.
    subject
        Its name is that of the table's column.
    """

    variables: pd.DataFrame
    fixed: pd.DataFrame
    subject: pd.Series

    def keep(self, rows: np.ndarray) -> Self:
        if rows.all():
            return self
        return type(self)(self.variables[rows], self.fixed[rows], self.subject[rows])

    @property
    def items(self) -> Index:
        return self.subject.index.to_numpy()

    @cached_property
    def within(self) -> list[Hashable]:
        """The variables that change within a subject."""
        counts = self.variables.groupby(self.subject, sort=False).nunique()
        return list(counts.columns[(counts > 1).any()])

    @cached_property
    def factors(self) -> list[Hashable]:
        """The variables that make groups of items: categories, and numbers that many items share."""
        return [
            name
            for name, column in self.variables.items()
            if column.dtype == "category"
            or column.nunique() <= _FEW_VALUES
            or (name in self.within and self._groups([name]).max() < 0.75 * len(column))
        ]

    @property
    def clips(self) -> int:
        """The most items that one subject has under one set of conditions."""
        return int(np.bincount(self._groups([name for name in self.within if name in self.factors])).max())

    def _groups(self, names: Sequence[Hashable]) -> Index:
        by = [self.subject, *(self.variables[name] for name in names)]
        return self.subject.groupby(by, sort=False, observed=True).ngroup().to_numpy()

    def random(self) -> dict[str, np.ndarray]:
        """Each random effect's (n, groups) matrix.

        Subjects differ in their level and in their response to whatever changes within them. Without the
        second, a visit's clips would pass for separate evidence about its subject's change.
        """
        within, factors = self.within, self.factors
        changing = [name for name in within if name in factors]
        found, seen = {}, [np.arange(len(self.subject))]
        for names in ([], *([name] for name in changing), changing):
            group = self._groups(names)
            if not any(np.array_equal(group, other) for other in seen):
                found[":".join(map(str, [self.subject.name, *names]))] = np.eye(group.max() + 1)[group]
                seen.append(group)
        who = self._groups([])
        for name in within:
            if (column := self.variables[name]).dtype != "category" and column.nunique() > 2:
                standard = ((column - column.mean()) / column.std()).to_numpy()
                found[f"{self.subject.name}:slope({name})"] = np.eye(who.max() + 1)[who] * standard[:, None]
        return found | {"item": np.eye(len(who))}

    def freedom(self) -> int:
        """The subjects, less the mean and the coefficients that only differences between subjects inform."""
        steady = self.fixed.loc[:, (self.fixed.groupby(self.subject, sort=False).nunique() <= 1).all()]
        return self.subject.nunique() - np.linalg.matrix_rank(np.column_stack([np.ones(len(steady)), steady]))


def lay_out(
    table: StudyTable, formula: str, subject: Hashable | None, baselines: Sequence[Hashable]
) -> tuple[Layout, list[str]]:
    """The layout, and any caution about who the subjects are."""
    parsed = _parse(formula)
    names = sorted(map(str, parsed.required_variables), key=formula.find)
    table.need(*names, subject)
    if subject in names or "item" in names:
        raise InputError("The formula is for what subjects share. Name the subjects only with --subject.")
    missing = table.rows[names].map(lambda cell: pd.isna(cell) or str(cell).strip().casefold() in _BLANK)
    if (blank := missing.any(axis=1).to_numpy()).any():
        warn(
            f"{table.source}: the items {name_list(table.rows['item'][blank])} have a blank in "
            f"{name_list(missing.columns[missing.any()])}, and are left out."
        )
    table, cautions = table.keep(~blank).in_run(), list[str]()
    if not 3 <= len(table.rows) <= MOST_ITEMS:
        raise InputError(
            f"A formula takes from 3 to {MOST_ITEMS:,} items, and {table.source} leaves {len(table.rows):,}."
        )
    if subject is None:
        subject, cautions = table.subject_column(names)
    variables = _variables(table, names, formula, baselines)
    return Layout(variables, _matrix(parsed, variables, formula), table.subjects(subject)), cautions


def _parse(formula: str) -> Any:
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    right = re.sub(r"^\s*(score\s*)?~", "", formula)
    if "|" in right or "~" in right:
        raise InputError(
            "A formula lists only the fixed effects, as in 'arm*visit + age'. Name the column of subjects "
            "with --subject."
        )
    try:
        parsed: Any = Formula(right)
    except (FormulaicError, SyntaxError, ValueError) as error:
        raise InputError(f"The formula {formula!r} cannot be read: {_first_line(error)}") from None
    if "1" not in map(str, parsed):
        raise InputError(f"The formula {formula!r} must keep its intercept, from which effects are measured.")
    return parsed


def _first_line(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0]


def _variables(
    table: StudyTable, names: list[str], formula: str, baselines: Sequence[Hashable]
) -> pd.DataFrame:
    as_groups = tuple(
        name
        for name in names
        if re.search(rf"\bC\(\s*`?{re.escape(name)}\b", formula) or table.rows[name].dtype == "category"
    )
    try:
        variables = read_columns(table.rows[["item", *names]], as_groups)[1].set_axis(table.rows.index)
    except InputError as error:
        raise InputError(
            f"{str(error).replace('The DataFrame', table.source)} If the column names groups, write C(name)."
        ) from None
    read, unused = StudyTable(table.source, "item", variables.copy()), list(baselines)
    for name in names:
        if variables[name].dtype == float:
            if variables[name].nunique() < 2:
                raise InputError(f"{table.source}: the column {name!r} is the same for every item.")
            continue
        asked = [level for level in baselines if positions(variables[name].unique(), [level])[0] >= 0]
        if len(asked) > 1:
            raise InputError(f"The column {name!r} has one baseline, not {name_list(asked)}.")
        unused = [level for level in unused if level not in asked]
        base, others = read.baseline(name, asked[0] if asked else None, (*BASELINES, "sham"))
        if len(others) > MOST_TERMS:
            raise InputError(f"The column {name!r} has {len(others) + 1:,} groups, which is too many.")
        variables[name] = pd.Categorical(variables[name], [base, *others])
    if unused:
        raise InputError(
            f"No column of groups in the formula has the baseline {name_list(unused)}. A column of numbers "
            "makes groups if you write C(name)."
        )
    return variables


def _matrix(parsed: Any, variables: pd.DataFrame, formula: str) -> pd.DataFrame:
    from formulaic.errors import FormulaicError

    try:
        with np.errstate(all="ignore"):
            made = parsed.get_model_matrix(variables, context={}, na_action="ignore")
        fixed = pd.DataFrame(np.asarray(made, float), variables.index, list(made.columns))
    except (FormulaicError, TypeError, ValueError) as error:
        raise InputError(f"The formula {formula!r} cannot be worked out: {_first_line(error)}") from None
    if not (finite := np.isfinite(fixed).all()).all():
        raise InputError(f"The terms {name_list(fixed.columns[~finite])} are not finite for every item.")
    if fixed.shape[1] > MOST_TERMS + 1:
        raise InputError(f"A formula may make up to {MOST_TERMS} terms, and this makes {fixed.shape[1] - 1}.")
    return fixed.drop(columns="Intercept")
