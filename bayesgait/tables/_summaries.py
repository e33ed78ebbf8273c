"""Totals, means and row numbers, which people add to a grid of answers."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from bayesgait.core._errors import warn
from bayesgait.tables._headers import key, words
from bayesgait.tables._numbers import number
from bayesgait.tables._table import Table, map_cells

_SUMMARY_WORDS = {"total", "totals", "sum", "mean", "average", "avg", "median", "consensus", "majority"}
# These are also people's names and initials, so they count only where the values bear them out.
_STATISTIC_WORDS = {"min", "max", "sd", "std", "stdev", "var", "variance", "range", "n", "count"}
_INDEX_NAMES = ("x", "x1", "n", "no", "nr", "row", "index", "#")
_ENOUGH_ROWS = 3


def without_summaries(table: Table, columns: list[int], what: str) -> list[int]:
    """The columns that are not computed from the others. ``what`` is what a column stands for."""
    grid = numbers_in(table, columns)
    counting = [at for at in columns if _counts_rows(grid, at, key(table.header[at]))]
    computed = _computed(grid.drop(columns=counting).dropna(axis=1, how="all"), table)
    for found, cause in ((counting, "numbers the rows"), (computed, "is computed from the other columns")):
        if found:
            warn(
                f"{table.name}: {table.listed(found)} {cause}, so it is not read as {what}. "
                "To choose the columns yourself, name each with --answers."
            )
    kept = [at for at in columns if at not in counting + computed]
    doubtful = [at for at in kept if words(table.header[at]) & _SUMMARY_WORDS]
    if 0 < len(doubtful) <= len(kept) / 2:
        warn(
            f"{table.name}: {table.listed(doubtful)} is read as {what}. If it sums up the other columns, "
            "remove it, or name those with --answers."
        )
    return kept


def without_summary_rows(table: Table, ids: int, skipped: Counter[str]) -> Table:
    """The table without rows, such as ``Mean``, that are named and computed as summaries of the others."""
    names, known = table.columns[ids], {*_SUMMARY_WORDS, *_STATISTIC_WORDS, "grand"}
    named = map_cells(
        names, lambda name: set() < words(name) <= known and not re.search(r"\d", str(name)), bool
    )
    if not named.any() or named.all():
        return table
    grid, rows = numbers_in(table, [at for at in range(len(table.header)) if at != ids]).T, named.copy()
    rows[named] = [_is_statistic(grid[at], grid.loc[:, ~named]) for at in np.flatnonzero(named)]
    if named[-1] and not rows[-1] and words(names[-1]) & _SUMMARY_WORDS:
        warn(f"{table.name}: the last row, {names[-1]!r}, is read as answers. If it is a summary, remove it.")
    return table.skip(rows, "summing up the other rows", skipped)


def numbers_in(table: Table, columns: list[int]) -> pd.DataFrame:
    """The columns' numbers, under their positions, with NaN for any other cell."""
    return pd.DataFrame({at: map_cells(table.columns[at], number, float) for at in columns}, dtype=float)


def _counts_rows(grid: pd.DataFrame, at: int, name: str) -> bool:
    if len(grid) <= _ENOUGH_ROWS or grid.shape[1] < 2 or not (np.diff(grid[at]) == 1).all():
        return False
    # Five items may well be graded 1, 2, 3, 4, 5.
    return name in _INDEX_NAMES or not (grid.drop(columns=at) >= grid[at].max() - 2).any(axis=None)


def _computed(grid: pd.DataFrame, table: Table) -> list[int]:
    named = [at for at in grid if words(table.header[at]) & (_SUMMARY_WORDS | _STATISTIC_WORDS)]
    named = named if len(named) < grid.shape[1] else []
    plain = [at for at in grid if at not in named]
    fractions = set(grid.columns[(grid.to_numpy() % 1 > 0).any(0)])
    bases = [[at for at in plain if at not in fractions]] * bool(fractions) + [plain]
    # An annotator called Max may be among the columns that were added up.
    people = [[at] for at in named if key(table.header[at]) in _STATISTIC_WORDS]
    readings = []
    for pool in (grid[base + person] for person in ([], *people) for base in bases):
        # Under an unknown name only an exact sum or mean counts, or fractions that are no half steps.
        found = _sums_and_means(pool)
        suspects = [at for at in grid if at not in pool and (at in named or (grid[at] % 0.5 > 0).any())]
        readings.append(found + [at for at in suspects if _is_statistic(grid[at], pool.drop(columns=found))])
    return max(map(sorted, readings), key=len)


def _sums_and_means(grid: pd.DataFrame) -> list[int]:
    cells, found = grid.to_numpy(float), []
    total, count, several = np.nansum(cells, 1), np.isfinite(cells).sum(1), (np.abs(cells) > 0).sum(1) > 2
    varied = np.fmax.reduce(cells, 1, initial=-np.inf) > np.fmin.reduce(cells, 1, initial=np.inf)
    for at, column in zip(grid, cells.T, strict=True):
        rows = np.isfinite(column)
        is_sum = np.allclose(2 * column[rows], total[rows]) and several[rows].sum() >= _ENOUGH_ROWS
        is_mean = np.allclose((column * count)[rows], total[rows]) and varied[rows].sum() > _ENOUGH_ROWS
        found += [at] * bool(is_sum or is_mean)
    return found


def _is_statistic(values: pd.Series, answers: pd.DataFrame) -> bool:
    """Whether (N,) values are a statistic of each row of (N, C) answers, to the decimals that they show."""
    rows = values.notna() & answers.notna().any(axis=1)
    if answers.shape[1] < 2 or rows.sum() < 2:
        return False
    grid, values = answers[rows], values[rows]
    found = [
        getattr(grid, name)(axis=1) for name in ("sum", "mean", "median", "count", "var", "std", "min", "max")
    ]
    spread = found[-1] - found[-2]
    found += [spread, grid.std(axis=1, ddof=0)]
    varied = (spread > 0).sum()
    decimals = next((places for places in range(6) if np.allclose(values, values.round(places))), 6)
    statistics = found if varied >= _ENOUGH_ROWS else found[: 2 if varied else 1]
    matches = [np.abs(one.fillna(0) - values) <= 0.5001 * 10.0**-decimals for one in statistics]
    # A total stays a total if a cell or two was corrected after it was typed in.
    is_total = matches[0].mean() >= 0.8 and values.max() > grid.max(axis=None)
    return is_total or any(match.all() for match in matches)
