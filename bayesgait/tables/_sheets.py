"""What may be mistaken in a grid of answers: totals, row numbers, and data in place of a header."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait.core._errors import warn
from bayesgait.tables._headers import key, known_names, words
from bayesgait.tables._numbers import NO_NUMBER, number
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._table import Cells, Table, map_cells

Values = NDArray[np.float64]
_SUMMARY_WORDS = {"total", "totals", "sum", "mean", "average", "avg", "median", "consensus", "majority"}
# These are also people's names and initials, so they count only where the values bear them out.
_STATISTIC_WORDS = {"min", "max", "sd", "std", "stdev", "var", "variance", "range", "n", "count"}
_INDEX_NAMES = ("x", "x1", "n", "no", "nr", "row", "index", "#")
_STATISTICS: tuple[Callable[[pd.DataFrame], pd.Series], ...] = (
    lambda grid: grid.sum(axis=1),
    lambda grid: grid.mean(axis=1),
    lambda grid: grid.median(axis=1),
    lambda grid: grid.min(axis=1),
    lambda grid: grid.max(axis=1),
    lambda grid: grid.max(axis=1) - grid.min(axis=1),
    lambda grid: grid.count(axis=1),
    lambda grid: grid.var(axis=1),
    lambda grid: grid.std(axis=1),
    lambda grid: grid.std(axis=1, ddof=0),
)
_ENOUGH_ROWS = 3


def without_summaries(table: Table, columns: list[int], what: str) -> list[int]:
    """The columns that are not computed from the others. ``what`` is what a column stands for."""
    grid = _numbers([table.columns[at] for at in columns])
    names = [table.header[at] for at in columns]
    counting = [at for at in range(len(columns)) if _counts_rows(grid, at, names[at])]
    others = [at for at in range(len(columns)) if at not in counting]
    computed = [others[at] for at in _computed(grid[:, others], [names[at] for at in others])]
    for found, cause in ((counting, "numbers the rows"), (computed, "is computed from the other columns")):
        if found:
            warn(
                f"{table.name}: {table.listed(columns[at] for at in found)} {cause}, so it is not read as "
                f"an {what}. To choose the columns yourself, name each with --answers."
            )
    kept = [columns[at] for at in others if at not in computed]
    doubtful = [at for at in kept if words(table.header[at]) & _SUMMARY_WORDS]
    if 0 < len(doubtful) <= len(kept) / 2:
        warn(
            f"{table.name}: {table.listed(doubtful)} is read as an {what}. If it sums up the other columns, "
            "remove it, or name those with --answers."
        )
    return kept


def without_summary_rows(table: Table, ids: int, columns: list[int], skipped: Counter[str]) -> Table:
    """The table without rows, such as ``Mean``, that are named and computed as summaries of the others."""
    names = table.columns[ids]
    vocabulary = {*_SUMMARY_WORDS, *_STATISTIC_WORDS, "grand"}
    named = map_cells(
        names, lambda name: set() < words(name) <= vocabulary and not re.search(r"\d", str(name)), bool
    )
    if not named.any() or named.all() or not columns:
        return table
    grid = _numbers([table.columns[at] for at in columns])
    rows = named.copy()
    rows[named] = [_is_statistic(row, grid[~named].T) for row in grid[named]]
    if named[-1] and not rows[-1] and words(names[-1]) & _SUMMARY_WORDS:
        warn(f"{table.name}: the last row, {names[-1]!r}, is read as answers. If it is a summary, remove it.")
    return table.skip(rows, "summing up the other rows", skipped)


def _numbers(columns: Sequence[Cells]) -> Values:
    return np.array([map_cells(cells, number, float) for cells in columns]).T if columns else np.empty((0, 0))


def _counts_rows(grid: Values, at: int, name: Hashable) -> bool:
    if len(grid) <= _ENOUGH_ROWS or not (np.diff(grid[:, at]) == 1).all() or grid.shape[1] < 2:
        return False
    others = np.delete(grid, at, 1)
    # Five items may well be graded 1, 2, 3, 4, 5.
    return key(name) in _INDEX_NAMES or not (others >= grid[-1, at] - 2).any()


def _computed(grid: Values, names: Sequence[Hashable]) -> list[int]:
    """The positions of the columns of an (N, C) grid that are statistics of the rest."""
    numeric = [at for at in range(len(names)) if np.isfinite(grid[:, at]).any()]
    named = {at for at in numeric if words(names[at]) & (_SUMMARY_WORDS | _STATISTIC_WORDS)}
    named = named if len(named) < len(numeric) else set()
    plain = [at for at in numeric if at not in named]
    whole = [at for at in plain if not (grid[:, at] % 1 > 0).any()]
    # An annotator called Max may be among the columns that were added up.
    people = [at for at in sorted(named) if key(names[at]) in _STATISTIC_WORDS]
    readings: list[list[int]] = []
    for pool in (pool + person for person in ([], *([at] for at in people)) for pool in (whole, plain)):
        # A name that we do not know must be borne out exactly, and by a sum or a mean.
        found = [pool[at] for at in _sums_and_means(grid[:, pool])]
        answers = grid[:, [at for at in pool if at not in found]]
        suspects = sorted(set(numeric) - set(pool))
        readings.append(found + [at for at in suspects if _is_statistic(grid[:, at], answers, at in named)])
    found = max(readings, key=len)
    return sorted(found)


def _sums_and_means(grid: Values) -> list[int]:
    total, count = np.nansum(grid, 1), np.isfinite(grid).sum(1)
    nonzero = (np.nan_to_num(grid) != 0).sum(1)
    varied = np.fmax.reduce(grid, 1, initial=-np.inf) > np.fmin.reduce(grid, 1, initial=np.inf)
    found = []
    for at, column in enumerate(grid.T):
        rows = np.isfinite(column)
        is_sum = np.allclose(2 * column[rows], total[rows]) and (nonzero[rows] > 2).sum() >= _ENOUGH_ROWS
        is_mean = np.allclose((column * count)[rows], total[rows]) and varied[rows].sum() > _ENOUGH_ROWS
        if is_sum or is_mean:
            found.append(at)
    return found


def _is_statistic(values: Values, answers: Values, named: bool = True) -> bool:
    """Whether (N,) values are a statistic of each row of (N, C) answers, to the decimals that they show."""
    rows = np.isfinite(values) & np.isfinite(answers).any(1)
    # Half steps are grades too, so with no name to go by only other fractions are a sign.
    if answers.shape[1] < 2 or rows.sum() < 2 or not (named or (values % 0.5 > 0).any()):
        return False
    grid, values = pd.DataFrame(answers[rows]), values[rows]
    varied = int((grid.max(axis=1) > grid.min(axis=1)).sum())
    decimals = next((places for places in range(6) if np.allclose(values, values.round(places))), 6)
    statistics = _STATISTICS if varied >= _ENOUGH_ROWS else _STATISTICS[: 2 if varied else 1]
    matches = [np.abs(of(grid).fillna(0) - values) <= 0.5001 * 10.0**-decimals for of in statistics]
    # A total stays a total if a cell or two was corrected after it was typed in.
    return (matches[0].mean() >= 0.8 and values.max() > grid.max(axis=None)) or any(
        match.all() for match in matches
    )


def check_header(table: Table, named: Collection[Hashable], scale: Collection[Hashable], grid: bool) -> None:
    """Refuse a file whose first row is data. In a ``grid``, all columns but the first may hold answers."""
    if table.unit != "row" or not len(table) or known_names([str(name) for name in table.header], ()):
        return
    header = [fold_class(name) for name in table.header]
    values = [{fold_class(cell) for cell in pd.unique(cells)} - {""} for cells in table.columns]
    if grid:
        headless = _is_row_of_answers(table, header, values, {fold_class(name) for name in scale})
        headless = headless and not {key(name) for name in table.header[1:]} <= set(map(key, named))
    else:
        headless = sum(name in below for name, below in zip(header, values, strict=True)) > len(header) / 2
    if headless:
        table.fail(
            f"its first row, {table.listed()}, looks like data, so the header is missing. Add a row above it "
            "that names the columns." + " If these are the names, pass each with --answers." * grid
        )


def _is_row_of_answers(table: Table, header: list[str], values: list[set[str]], scale: set[str]) -> bool:
    answers = scale.union(*values[1:])
    sizes = [size for size in map(number, answers) if not np.isnan(size)]

    def is_answer(name: str) -> bool:
        return name in answers or (bool(sizes) and min(sizes) - 1 <= number(name) <= max(sizes) + 1)

    first, names = header[0], [name for name in header[1:] if name]
    if not key(table.header[0]) and len(values[0]) == len(table):
        return False
    if not names or not all(is_answer(name) or name in NO_NUMBER for name in names):
        return False
    has_ids = not is_answer(first) or (len(values[0]) == len(table) and not values[0] <= answers)
    if has_ids and re.sub(r"\d+", "0", first) not in {re.sub(r"\d+", "0", id_) for id_ in values[0]}:
        doubtful, sure = len(set(names)) == len(names), len(set(names)) < len(names)
    else:
        doubtful, sure = False, True
    # Annotators are often numbered or lettered, and one row of answers seldom runs 1, 2, 3.
    run = names if has_ids else [first, *names]
    steps = np.diff([ord(name) if len(name) == 1 else number(name) + ord("0") for name in run])
    if (steps == 1).all() and run[0] in ("0", "1", "a"):
        doubtful, sure = sure, False
    if doubtful:
        warn(f"{table.name}: the first row, {table.listed()}, is read as the header. If it is data, add one.")
    return sure
