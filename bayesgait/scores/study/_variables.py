"""The columns that a formula names: where each comes from, and whether it holds numbers or groups."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.inputs._columns import read_columns
from bayesgait.tables._numbers import NO_NUMBER
from bayesgait.tables._spelling import fold, fold_class

Source = Literal["item", "annotator", "label"]
_BASELINES = ("baseline", "before", "pre", "control", "placebo", "sham", "reference", "screening")
_DAYS = {"d": 1, "w": 7, "m": 30, "y": 365}
_BLANK = NO_NUMBER - {"none", "-"}  # Those two may name a group, such as those with no walking aid.
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def as_text(cells: pd.Series) -> pd.Series:
    """Cells without their outer spaces, and empty where they hold nothing."""
    text = cells.astype(object).where(cells.notna(), "").map(lambda cell: str(cell).strip())
    return text.where(~text.str.casefold().isin(_BLANK), "").astype(object)


def column_named(table: pd.DataFrame | None, name: str) -> str | None:
    """The header that this name stands for, in any case."""
    headers = [] if table is None else list(table.columns)
    return name if name in headers else next((own for own in headers if fold(own) == fold(name)), None)


def required_column(table: pd.DataFrame, name: str, source: str) -> str:
    if (header := column_named(table, name)) is None:
        raise InputError(f"{source} has no column {name!r}. Its columns are {name_list(table.columns, 12)}.")
    return header


def cells_of(name: str, noun: str, ids: Iterable[Hashable], *tables: Any) -> pd.Series:
    """A column's cell for each item or annotator, from the last table that has one; otherwise blank."""
    known: dict[str, str] = {}
    for table in tables:
        if (header := column_named(table, name)) is not None:
            known |= zip(table[noun], table[header], strict=True)
    return pd.Series([known.get(str(id_), "") for id_ in ids], dtype=object)


@dataclass(frozen=True)
class Variable:
    """A column. ``levels`` are its groups, the baseline first; a column of numbers has none."""

    name: str
    source: Source
    levels: tuple[str, ...] | None

    @classmethod
    def of(
        cls, name: str, source: Source, cells: pd.Series, *, groups: bool, baselines: Sequence[str]
    ) -> Self:
        """``groups`` says that even numbers name groups."""
        counts = as_text(cells).value_counts(sort=False).drop("", errors="ignore")
        if not groups and not np.isnan(_numbers(name, counts.index)).all():
            return cls(name, source, None)
        # Of several spellings, the commonest stands for all.
        spelling = {fold_class(text): text for text in counts.sort_values(kind="stable").index}
        levels = list(dict.fromkeys(spelling[fold_class(text)] for text in counts.index))
        if sum(bool(_NUMBER.search(level)) for level in levels) > max(1, len(levels) - 2):
            levels.sort(key=_in_natural_order)
        asked = [level for level in levels if fold_class(level) in map(fold_class, baselines)]
        if len(asked) > 1:
            raise InputError(f"The column {name!r} has one baseline, not {name_list(asked)}.")
        usual = [
            level
            for word in _BASELINES
            for level in levels
            if re.match(rf"{word}(\b|op|test|treat)", fold(level))
        ]
        return cls(name, source, tuple(dict.fromkeys([*asked, *usual[:1], *levels])))

    def values(self, cells: pd.Series, *, fixed: bool = True) -> pd.Series:
        """Numbers or categories, and missing where blank. A ``fixed`` effect cannot have a new group."""
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        text = as_text(pd.Series(distinct, dtype=object))
        if self.levels is None:
            return pd.Series(_numbers(self.name, text)[codes])
        known = {fold_class(level): level for level in self.levels}
        new = {fold_class(cell): cell for cell in text if cell and fold_class(cell) not in known}
        if new and fixed:
            raise InputError(
                f"The column {self.name!r} has {name_list(new.values())}, and the run knows only "
                f"{name_list(self.levels, 12)}."
            )
        place = {key: at for at, key in enumerate(known | new)}
        own = np.array([place.get(fold_class(cell), -1) for cell in text], dtype=np.int64)
        return pd.Series(pd.Categorical.from_codes(own[codes], [*self.levels, *new.values()]))


def _in_natural_order(level: str) -> tuple[list[float], str]:
    """Week 2 comes before week 12, and both after a level with no number, such as screening."""
    unit = re.search(r"(?<![a-z])(day|week|wk|month|mo|year|yr)s?(?![a-z])", level.casefold())
    return [float(number) * (_DAYS[unit[1][0]] if unit else 1) for number in _NUMBER.findall(level)], level


def _numbers(name: str, cells: Sequence[str]) -> np.ndarray:
    """NaN for blanks, and for all of a column of words."""
    filled = [cell for cell in dict.fromkeys(cells) if cell]
    if not filled:
        return np.full(len(cells), np.nan)
    try:
        column = read_columns(pd.DataFrame({"item": range(len(filled)), "cells": filled}))[1]["cells"]
    except InputError:
        words = [cell for cell in filled if pd.isna(pd.to_numeric(cell.replace(",", "."), errors="coerce"))]
        raise InputError(
            f"The column {name!r} holds numbers, but also {name_list(words or filled)}. Leave a cell blank "
            f"where there is no number. If the column names groups, write C({name})."
        ) from None
    found = dict(zip(filled, column, strict=True)) if column.dtype == float else {}
    return np.array([found.get(cell, np.nan) for cell in cells], dtype=float)
