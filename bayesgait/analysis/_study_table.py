"""The table that says who walks in each clip, and under what conditions."""

import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids, positions
from bayesgait.tables._headers import ALIASES, key
from bayesgait.tables._spelling import twins
from bayesgait.tables._table import read_table
from bayesgait.tables._truth import read_items

BASELINES = ("baseline", "before", "pre", "control", "placebo")
_SUBJECTS = (
    "subject",
    "person",
    "patient",
    "participant",
    "walker",
    "child",
    "animal",
    "cow",
    "horse",
    "dog",
)
_FEWEST_SUBJECTS = 6


@dataclass(frozen=True, eq=False)
class StudyTable:
    """``rows`` are indexed by the positions in the run of the items, or annotators, that they describe."""

    source: str
    noun: str
    rows: pd.DataFrame

    @classmethod
    def of_items(cls, source: Any, known: Ids) -> Self:
        return cls._matched(source, "item", read_items(source), known)

    @classmethod
    def of_annotators(cls, source: Any, known: Ids) -> Self:
        table = read_table(source)
        table = table.keep(~table.repeated_header())
        at = table.find(ALIASES["annotator"], "Keep one.")
        if at is None:
            table.fail(f"no column 'annotator'. The columns are {table.listed()}.")
        names = table.ids(table.columns[at], "annotator")
        twice = pd.Series(names).astype(str).duplicated().to_numpy()
        table.refuse(twice, "the annotator {} is listed twice.", names)
        rows = table.to_frame()
        if (named := rows.columns[rows.columns != ""]).has_duplicates:
            table.fail(f"several columns are named {str(named[named.duplicated()][0])!r}.")
        return cls._matched(source, "annotator", rows[named].assign(annotator=names), known)

    @classmethod
    def _matched(cls, source: Any, noun: str, rows: pd.DataFrame, known: Ids) -> Self:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"The table of {noun}s"
        rows = rows.set_axis(pd.Index(positions(known, rows[noun])))
        if (rows.index < 0).all():
            raise InputError(
                f"{name}: none of its {noun}s has labels in the run, whose {noun}s are {name_list(known)}."
            )
        return cls(name, noun, rows)

    def need(self, *columns: Hashable | None) -> None:
        """Refuse a column that is missing, and warn of one that spells a name in two ways."""
        for name in (name for name in columns if name is not None):
            if name not in self.rows:
                raise InputError(
                    f"{self.source} has no column {name!r}. Its columns are "
                    f"{name_list(self.rows.columns, 12)}."
                )
            if alike := twins(self.rows[name].dropna().to_numpy(object)):
                warn(
                    f"{self.source}: {name_list(alike[0])} in the column {name!r} are counted apart. If they "
                    "are the same, spell them alike."
                )

    def filled(self, column: Hashable) -> np.ndarray:
        cells = self.rows[column]
        return (cells.notna() & (cells.astype(str).str.strip() != "")).to_numpy()

    def keep(self, rows: np.ndarray) -> Self:
        return replace(self, rows=self.rows[rows])

    def in_run(self) -> Self:
        if (unknown := self.rows.index < 0).any():
            warn(
                f"{self.source}: the {self.noun}s {name_list(self.rows[self.noun][unknown])} have no labels "
                "in the run, and are left out."
            )
        return self.keep(~unknown)

    def subjects(self, column: Hashable) -> pd.Series:
        if not (filled := self.filled(column)).all():
            raise InputError(
                f"{self.source}: the items {name_list(self.rows['item'][~filled])} have no {column!r}."
            )
        return self.rows[column].astype(object)

    def subject_column(self, used: Iterable[Hashable]) -> tuple[Hashable, list[str]]:
        """Where none was named: the column that plainly names subjects, else ``item``; and any caution."""
        rows = self.rows.drop(columns=["item", *used], errors="ignore")
        sizes = {name: rows[name].nunique() for name in rows if self.filled(name).all()}
        named = [name for name in sizes if sizes[name] > 1 and key(name).removesuffix("id") in _SUBJECTS]
        if named:
            column = max(named, key=sizes.__getitem__)
            if sizes[column] == len(rows):
                return "item", []
            self.need(column)
            warn(
                f"{self.source}: several items share a {column!r}, so that column is taken for the subjects. "
                "Name another with --subject, or count each item as a subject with --subject item."
            )
            return column, []
        likely = [
            name
            for name in sizes
            if sizes[name] >= _FEWEST_SUBJECTS and rows[name].duplicated(keep=False).mean() > 0.75
        ]
        if not likely:
            return "item", []
        column = max(likely, key=sizes.__getitem__)
        return "item", [
            f"Each item is counted as a subject, but the {len(rows):,} items have only {sizes[column]:,} "
            f"values of {column!r}. If that column names the subjects, the intervals are wrong: pass "
            f"--subject {column}. If every item is a different subject, pass --subject item."
        ]

    def baseline(
        self, column: Hashable, asked: Hashable | None, usual: Sequence[str] = BASELINES
    ) -> tuple[Hashable, list[Hashable]]:
        """The group that the others are compared with, and those others in the table's order."""
        levels = list(self.rows[column].astype(object).unique())
        if len(levels) < 2:
            raise InputError(
                f"{self.source}: the column {column!r} needs two groups or more, and has only "
                f"{name_list(levels)}."
            )
        if asked is None:
            found = [level for name in usual for level in levels if str(level).lower() == name]
            asked = (found or levels)[0]
        if (at := positions(levels, [asked])[0]) < 0:
            raise InputError(
                f"{self.source}: the column {column!r} has no group {str(asked)!r}. It has "
                f"{name_list(levels, 12)}."
            )
        return levels.pop(at), levels
