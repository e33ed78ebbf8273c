"""A study's formula, worked out against its tables: the columns of fixed effects, and the groups."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, Index, positions
from bayesgait.core._labels import Labels
from bayesgait.core._settings._priors import parse_prior
from bayesgait.scores.study._formula import MOST_TERMS, Group, columns_of, first_line, read_formula
from bayesgait.scores.study._variables import Source, Variable, cells_of, column_named
from bayesgait.tables._spelling import fold_class

if TYPE_CHECKING:
    from bayesgait.scores.study._study import Study

TIME = re.compile(r"visit|time|week|day|month|year|session|period|phase|round|follow", re.IGNORECASE)
WIDE = 4.0
"""The prior sd of a fixed effect, for a column with an sd of 1, in the unit of an annotator's error."""
_FEW_VALUES, _MOST_ARMS, _SMALLEST_ARM = 12, 6, 3
_BUILT_IN = ({"item"}, {"annotator"}, {"item", "annotator"})
"""The model has these groups already: an item's own part, an annotator's offset, and a taste."""


@dataclass(frozen=True, eq=False)
class Questions:
    """N questions about some ``items``, of which the first are the study's own.

    Attributes
    ----------
    sides, annotator, attribute : (N,)
        Positions. An annotator whom the study does not know is -1.
    described
        A row for each item, as :meth:`Layout.describe` gives them.
    columns
        The questions' other columns.
    ranking : (N,)
        For rankings, the one that each row is an item of.
    """

    items: Ids
    described: pd.DataFrame
    sides: tuple[Index, ...]
    annotator: Index
    attribute: Index
    columns: pd.DataFrame | None = None
    ranking: Index | None = None


@dataclass(frozen=True, eq=False)
class Effects:
    """P fixed effects. The model sees their columns centred and orthonormal, whatever their units.

    ``coefficients @ whiten.T`` are the effects of the columns as written.
    """

    names: tuple[str, ...]
    centre: np.ndarray
    whiten: np.ndarray
    step: np.ndarray
    """(P,) a usual change in each column: 1 for an indicator, and otherwise its sd."""

    @classmethod
    def of(cls, columns: pd.DataFrame) -> Self:
        known, names = columns.dropna().to_numpy(), tuple(columns.columns)
        if not names:
            return cls((), np.zeros(0), np.zeros((0, 0)), np.zeros(0))
        if len(known) <= len(names) + 1:
            raise InputError(f"The formula makes {len(names)} terms, too many for {len(known):,} rows.")
        centre, sd = known.mean(0), known.std(0)
        if (constant := sd <= 1e-12 * np.abs(centre)).any():
            raise InputError(
                f"The terms {name_list(np.array(names)[constant])} cannot be estimated: they are the same "
                "throughout, as when some group has no items. Take them out of the formula."
            )
        _, singular, axes = np.linalg.svd((known - centre) / sd, full_matrices=False)
        if singular[-1] < 1e-7 * singular[0]:
            raise InputError(
                f"The terms {name_list(np.array(names)[np.abs(axes[-1]) > 1e-4])} cannot be told apart: one "
                "follows from the others. Take it out of the formula."
            )
        whiten = (axes.T / singular) @ axes * np.sqrt(len(known)) / sd[:, None]
        return cls(names, centre, whiten, np.where(np.isin(known, (0, 1)).all(0), 1.0, sd))

    def basis(self, priors: Mapping[str, str]) -> np.ndarray:
        """``whiten``; or if any term has a prior of its own, the scales that give it that one."""
        if priors.keys().isdisjoint(self.names):
            return self.whiten
        usual = zip(self.names, np.linalg.norm(np.linalg.inv(self.whiten), axis=0), strict=True)
        return np.diag(
            [parse_prior(priors[name])[1][1] / WIDE if name in priors else 1 / sd for name, sd in usual]
        )

    def standard(self, columns: pd.DataFrame, priors: Mapping[str, str]) -> np.ndarray:
        """(n, P). What is unknown is taken to be as on average."""
        return np.nan_to_num(columns[list(self.names)].to_numpy(float) - self.centre) @ self.basis(priors)


class Layout:
    """Terms of items alone are part of the score. The others shift what an annotator sees.

    Attributes
    ----------
    described
        The variables of the study's items. An item that has a blank in one is blank in all, and *outside*.
    effects, shifts
        The fixed effects of items, and the rest.
    groups
        The formula's random effects, and the subjects'.
    within, factors
        The variables that change within a subject, and those that many items share.
    arm
        The variable whose groups have spreads of their own, if any.
    """

    def __init__(self, study: "Study") -> None:
        self._study, self.subject = study, study.subject
        self.formula = formula = read_formula(study.formula or "1")
        if each := {self.subject, "item"} & {*formula.variables}:
            raise InputError(
                f"Leave {name_list(each)} out of the formula: each item, and each subject that --subject "
                "names, has a term of its own already."
            )
        grouping = [name for group in formula.groups for name in group.by] + [self.subject or "item"]
        plain = [*formula.variables, *(group.slope for group in formula.groups if group.slope)]
        self.variables = {
            name: self._variable(name, name in formula.categories or name not in plain)
            for name in dict.fromkeys([*plain, *grouping])
        }
        self._values = {name: self._read(name, self._cells(name)[1]).dropna() for name in formula.variables}
        self._check_baselines()
        self.described = self.describe(study.labels.items)
        self._annotators = self._looked_up("annotator", study.labels.annotators, study.annotators)
        self.inside = self.described.notna().all(axis=1).to_numpy(copy=True)
        known = self.described[self.inside]
        own = [name for name in formula.variables if name in known]
        who = known[self.subject or "item"]
        self.within = [name for name in own if known[name].groupby(who, observed=True).nunique().max() > 1]
        self.factors = [name for name in own if _is_factor(known[name], who, name in self.within)]
        self._covariates = {name for name in self.within if not _is_schedule(known[name], who)}
        self.arm = self._arm(known, who)
        self.groups = self._groups(known)
        self._spec, self._reads = self._specified()
        self._split = self._worth_splitting()
        self.effects = Effects.of(self.item_columns(self.described))
        shifts = [self.shift_columns(self.questions(table)) for table in study.tables]
        self.shifts = Effects.of(pd.concat(shifts, ignore_index=True))

    def _cells(self, name: str) -> tuple[Source, pd.Series]:
        """The first table that has this column, and its cells in the rows that the labels use."""
        study = self._study
        for source in ("item", "annotator"):
            table, ids = getattr(study, f"{source}s"), getattr(study.labels, f"{source}s")
            if name == source:
                return source, pd.Series(ids, dtype=object)
            if name not in ("item", "annotator") and (header := column_named(table, name)) is not None:
                return source, table[header][positions(ids, table[source]) >= 0]
        others: list[Any] = [table.columns for table in study.tables]
        if own := [table[header] for table in others if (header := column_named(table, name))]:
            return "label", pd.concat(own)
        tables = (table for table in (study.items, study.annotators, *others) if table is not None)
        headers = dict.fromkeys(header for table in tables for header in table)
        listed = f"The columns are {name_list(headers, 20)}." if headers else "Give it in --items."
        raise InputError(f"No table has a column {name!r}. {listed}")

    def _variable(self, name: str, groups: bool) -> Variable:
        source, cells = self._cells(name)
        if name == source != "label":
            return Variable(name, source, tuple(map(str, cells)))
        fixed = name in self.formula.variables
        variable = Variable.of(name, source, cells, groups=groups, baselines=self._study.baselines * fixed)
        values = variable.values(cells)
        if values.nunique() < 2:
            raise InputError(f"The column {name!r} needs two values or more, and is the same throughout.")
        if fixed and len(variable.levels or ()) > MOST_TERMS:
            raise InputError(
                f"The column {name!r} has {values.nunique():,} groups, too many for an effect of each. "
                f"Write (1|{name})."
            )
        if source != "item" and values.isna().any():
            raise InputError(
                f"The column {name!r} is blank for {values.isna().sum():,} {source}s. Fill it in."
            )
        return variable

    def _check_baselines(self) -> None:
        levels = [self.variables[name].levels or () for name in self.formula.variables]
        known = {fold_class(level) for own in levels for level in own}
        if unused := [level for level in self._study.baselines if fold_class(level) not in known]:
            raise InputError(
                f"No column of groups in the formula has the baseline {name_list(unused)}. A column of "
                "numbers makes groups if you write C(name)."
            )

    def describe(self, items: Ids, more: pd.DataFrame | None = None) -> pd.DataFrame:
        """The variables of any items, from the study's table or else from ``more``."""
        found = self._looked_up("item", items, more, self._study.items)
        found.loc[found.isna().any(axis=1), found.columns[1:]] = np.nan
        return found

    def _looked_up(self, source: Source, ids: Ids, *tables: pd.DataFrame | None) -> pd.DataFrame:
        found = pd.DataFrame({source: pd.Series(list(map(str, ids)), dtype=object)})
        for name, variable in self.variables.items():
            if variable.source == source != name:
                found[name] = self._read(name, cells_of(name, source, ids, *tables))
        return found

    def _read(self, name: str, cells: pd.Series) -> pd.Series:
        return self.variables[name].values(cells, fixed=name in self.formula.variables)

    def subjects(self, described: pd.DataFrame | None = None) -> tuple[Index, list[str]]:
        """Each item's position among the subjects, or -1; and their names. Without any, each item is one."""
        whose = (self.described if described is None else described)[self.subject or "item"]
        codes, names = pd.factorize(whose.astype(object), sort=True)
        return codes.astype(np.int64), list(names)

    @property
    def clips(self) -> int:
        """The most items that one subject has under one set of conditions."""
        by = [self.subject or "item", *(name for name in self.within if name in self.factors)]
        return int(self.described.groupby(by, observed=True).size().max())

    def questions(self, labels: Labels) -> Questions:
        """Any rows that have the study's own ids."""
        sides = (labels.item,) if labels.second is None else (labels.item, labels.second)
        asked = labels.annotator, labels.attribute, labels.columns, labels.ranking
        return Questions(labels.items, self.described, sides, *asked)

    def rows(self, questions: Questions, names: Sequence[str], side: int) -> pd.DataFrame:
        """These variables for each question, with the item on one of its sides. Unknowns are missing."""
        found, columns = pd.DataFrame(index=range(len(questions.annotator))), questions.columns
        for name in names:
            if (source := self.variables[name].source) == "item":
                found[name] = questions.described[name].iloc[questions.sides[side]].set_axis(found.index)
            elif source == "annotator":
                found[name] = self._annotators[name].reindex(questions.annotator).set_axis(found.index)
            else:
                header = column_named(columns, name)
                found[name] = self._read(name, columns[header] if header else pd.Series("", found.index))  # type: ignore[index]
        return found

    def of_items(self, names: Sequence[str]) -> bool:
        return all(self.variables[name].source == "item" for name in names)

    def sides_of(self, questions: Questions, names: Sequence[str]) -> range:
        """In a comparison, what concerns the items counts for each side, and the rest counts once."""
        by_side = any(self.variables[name].source == "item" for name in names)
        return range(len(questions.sides) if by_side else 1)

    def item_columns(self, described: pd.DataFrame) -> pd.DataFrame:
        """The items' fixed effects.

        A covariate that changes within subjects has a part for each comparison.
        """
        columns, found = self._columns(described, of_items=True), dict[str, pd.Series]()
        for name, column in columns.items():
            if name in self._split:
                means = column.groupby(described[self.subject], observed=True).transform("mean")
                found |= {f"{name} (within)": column - means, f"{name} (between)": means}
            else:
                found[name] = column
        return pd.DataFrame(found, index=described.index)

    def shift_columns(self, questions: Questions) -> pd.DataFrame:
        """The other fixed effects, for each question."""
        if self.of_items(self.formula.variables):
            return pd.DataFrame(index=range(len(questions.annotator)))
        first, *second = (
            self._columns(self.rows(questions, self.formula.variables, side), of_items=False)
            for side in self.sides_of(questions, self.formula.variables)
        )
        for name in first if second else ():
            if len(self.sides_of(questions, self._reads[name])) > 1:
                first[name] -= second[0][name]
        return first

    def _specified(self) -> tuple[Any, dict[str, tuple[str, ...]]]:
        """formulaic's record of levels and transformations, and the variables behind each column."""
        widths = {name: len(self.variables[name].levels or "ab") - 1 for name in self._values}
        terms = filter(None, map(columns_of, self.formula.fixed))
        if (count := sum(np.prod([widths[name] for name in term]) for term in terms)) > MOST_TERMS:
            raise InputError(f"A formula may make up to {MOST_TERMS} terms, and this makes {count:,}.")
        rows = np.arange(max(map(len, self._values.values()), default=1))
        frame = pd.DataFrame({name: own.array[rows % len(own)] for name, own in self._values.items()}, rows)
        spec = self._matrix(self.formula.fixed, frame).model_spec
        return spec, {
            spec.column_names[at]: tuple(reads)
            for term, places in spec.term_indices.items()
            if (reads := columns_of(term))
            for at in places
        }

    def _matrix(self, formula: Any, frame: pd.DataFrame) -> Any:
        from formulaic.errors import FormulaicError

        try:
            with np.errstate(all="ignore"):
                return formula.get_model_matrix(frame, context={}, na_action="ignore")
        except (FormulaicError, TypeError, ValueError) as error:
            raise InputError(
                f"The formula {self.formula.text!r} cannot be worked out: {first_line(error)}"
            ) from None

    def _columns(self, frame: pd.DataFrame, *, of_items: bool) -> pd.DataFrame:
        """The columns of one sort, and missing wherever one of their variables is."""
        names = [name for name, reads in self._reads.items() if self.of_items(reads) == of_items]
        if not names:
            return pd.DataFrame(index=frame.index)
        filled = pd.DataFrame(index=frame.index)
        for name, usual in self._values.items():
            own = frame[name] if name in frame else pd.Series(np.nan, frame.index).astype(usual.dtype)
            filled[name] = own.fillna(usual.iloc[0])
        made = self._matrix(self._spec, filled)
        found = pd.DataFrame(np.asarray(made, float), frame.index, list(made.columns))[names]
        if not (finite := np.isfinite(found).all()).all():
            raise InputError(f"The terms {name_list(found.columns[~finite])} are not finite throughout.")
        blank = {name: frame[list(self._reads[name])].isna().any(axis=1) for name in names}
        return found.mask(pd.DataFrame(blank))

    def _worth_splitting(self) -> set[str]:
        """Otherwise a difference between subjects would pass for the effect of a change within them."""
        columns = self._columns(self.described, of_items=True)
        names = [name for name in columns if self._covariates & {*self._reads[name]}]
        if not names:
            return set()
        means = columns[names].groupby(self.described[self.subject], observed=True).transform("mean")
        share = means.var() / columns[names].var()
        return set(share.index[(share > 1e-9) & (share < 1 - 1e-9)])

    def _arm(self, known: pd.DataFrame, who: pd.Series) -> str | None:
        """A factor between subjects; best of all, one whose groups may change differently."""
        terms, found = list(map(columns_of, self.formula.fixed)), []
        for name in (name for name in self.factors if name not in self.within):
            sizes = who.groupby(known[name], observed=True).nunique()
            most = 2 if self.variables[name].levels is None else _MOST_ARMS
            if len(sizes) <= most and sizes.min() >= _SMALLEST_ARM:
                found.append((not any(name in term and term & {*self.within} for term in terms), name))
        return min(found, key=lambda one: one[0])[1] if found else None

    def _groups(self, known: pd.DataFrame) -> list[Group]:
        """Subjects differ in their level, and in their response to whatever changes within them.

        Without the second, a visit's clips would pass for separate evidence about its subject's change.
        """
        wanted = []
        if self.subject is not None:
            changing = [name for name in self.within if name in self.factors]
            nested = ([], *([name] for name in changing), changing)
            wanted += [Group((self.subject, *names)) for names in nested]
            sloped = [name for name in self.within if self.variables[name].levels is None]
            wanted += [Group((self.subject,), name) for name in sloped if known[name].nunique() > 2]
            wanted = [replace(group, by_arm=self.arm is not None) for group in wanted]
        automatic = len(wanted)
        for group in self.formula.groups:
            categorical = group.slope is not None and self.variables[group.slope].levels is not None
            wanted.append(Group((*group.by, str(group.slope))) if categorical else group)
        found: dict[tuple[Any, ...], Group] = {}
        for at, group in enumerate(wanted):
            if group.slope is None and set(group.by) in _BUILT_IN:
                continue
            rows, noun = known, "item"
            if not self.of_items(group.columns):
                rows, noun = pd.concat(self.training_rows(group)), "label"
            level = rows.groupby(list(group.by), sort=False, observed=True).ngroup().to_numpy()
            if group.slope is None and np.bincount(level[level >= 0].astype(int)).max() == 1:
                if at < automatic:
                    continue
                raise InputError(
                    f"The group term (1|{group.name}) has a level for every {noun}, so it cannot be told "
                    "from the noise. Take it out of the formula."
                )
            found.setdefault((level.tobytes(), group.slope), group)
        return list(found.values())

    def training_rows(self, group: Group) -> list[pd.DataFrame]:
        """A group's variables, on each side of the questions of each table."""
        asked = map(self.questions, self._study.tables)
        return [self.rows(own, group.columns, side) for own in asked for side in self.sides_of(own, group.by)]


def _is_factor(column: pd.Series, who: pd.Series, within: bool) -> bool:
    if column.dtype == "category" or column.nunique() <= _FEW_VALUES:
        return True
    return within and column.groupby([who, column], observed=True).ngroups < 0.75 * len(column)


def _is_schedule(column: pd.Series, who: pd.Series) -> bool:
    """Whether it is set by the design, as visits are. Who has which of those depends on who dropped out."""
    first = column.cat.categories[0] if column.dtype == "category" else column.min()
    return bool(TIME.search(str(column.name))) or who[column == first].nunique() >= 0.95 * who.nunique()
