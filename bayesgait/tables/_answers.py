"""Turning a column of answers into grades or classes, refusing wherever that would be a guess."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait.core._errors import name_list, warn
from bayesgait.core._ids import Index
from bayesgait.tables._headers import key
from bayesgait.tables._limits import MAX_CLASSES, MAX_GRADES
from bayesgait.tables._numbers import NO_NUMBER, number
from bayesgait.tables._reading import Reading
from bayesgait.tables._scale import Scale
from bayesgait.tables._spelling import fold, fold_class, merge_twins, plain_classes
from bayesgait.tables._table import Cells, Mask, Table, int_if_whole, map_cells

TIES = ("tie", "tied", "draw", "equal", "same", "tiebothbad")
_SIDE_WORDS = {"left": 1, "first": 1, "right": -1, "second": -1}
# More distinct numbers than any usual scale of comparisons has.
_TOO_MANY_FOR_GRADES = 12
_MANY = 20
_NAME_THE_ANSWERS = "If this is a column of ids, name the answers with --answers NAME"


def abstained(cells: Cells, reading: Reading) -> Mask:
    """Rows whose answer the user has declared to be none, such as "cannot judge"."""
    declared = {fold_class(value) for value in reading.missing_values} - {""}
    return map_cells(cells, lambda cell: fold_class(cell) in declared, bool)


def blank_answers(cells: Cells, kind: str, scale: Scale | None, sides: list[Cells]) -> Mask:
    """Rows with no answer. ``NA`` is no grade, but it may well be a class or the winner's id."""
    blank = cells == ""
    if kind != "classes":
        marked = map_cells(cells, lambda cell: fold(cell) in NO_NUMBER, bool)
        if scale:
            marked &= scale.places(cells) < 0
        if kind == "comparisons" and marked.any():
            marked &= (cells != sides[0]) & (cells != sides[1])
        blank |= marked
    return blank


def on_scale(table: Table, cells: Cells, scale: Scale) -> Cells:
    places = scale.places(cells)
    table.refuse(places < 0, f"the answer {{}} is not on the scale {name_list(scale.names, 12)}.", cells)
    return np.fromiter(scale.grades, object)[places]


def read_classes(table: Table, cells: Cells, items: Cells, scale: Scale | None, reading: Reading) -> Cells:
    cells = map_cells(cells, int_if_whole)
    if scale:
        return on_scale(table, cells, scale)
    _refuse_ids(table, cells, items, share=0.5)
    if not reading.keep_case:
        cells = merge_twins(plain_classes(cells), table.name, "class", fold_class)
    found = {fold_class(name) for name in pd.unique(cells)}
    if len(found) > MAX_CLASSES:
        table.fail(f"it has {len(found):,} classes, and the limit is {MAX_CLASSES:,}. {_NAME_THE_ANSWERS}.")
    if "-1" in found and all(re.fullmatch(r"\d+", name) for name in found - {"-1"}):
        usual = {"-1", "1"} if reading.wide or reading.survey else {"-1", "0", "1"}
        if found - usual:
            _ask_about(table, cells, map_cells(cells, fold_class) == "-1", "list the classes with --scale")
    if reading.wide or reading.survey:
        gaps = map_cells(cells, lambda cell: fold(cell) in ("na", "nan", "n/a", "#n/a"), bool)
        _ask_about(table, cells, gaps, "list the classes with --scale")
    return cells


def read_ratings(table: Table, cells: Cells, items: Cells, scale: Scale | None) -> Cells | Index:
    if scale:
        return on_scale(table, cells, scale)
    _refuse_ids(table, cells, items, share=0.99)
    grades = _integers(table, cells, _steps(cells) or "--scale poor,fair,good")
    low, high = grades.min(), grades.max()
    # A scale with two poles has its middle at 0, or near it.
    if low < 0 < high != -low and (high >= -2 * low or not (grades == 0).any()):
        _ask_about(table, cells, grades < 0, f"declare the scale: --scale={low}..{high}")
    _check_spread(table, cells, grades, high - low + 1)
    return grades


def _steps(cells: Cells) -> str | None:
    """The flag that declares a scale of half steps, if the answers lie on one."""
    sizes = np.array([number(cell) for cell in pd.unique(cells)])
    if not (sizes % 0.5 == 0).all() or np.ptp(sizes) > 10:
        return None
    steps = np.arange(np.floor(sizes.min()), np.ceil(sizes.max()) + 0.25, 0.5)
    return "--scale=" + ",".join(f"{step:g}" for step in steps)


def read_margins(table: Table, cells: Cells, scale: Scale | None) -> Index:
    """By how many grades each winner won. A margin of 0 is a tie."""
    if scale:
        margins = on_scale(table, cells, scale).astype(np.int64)
    else:
        margins = _integers(table, cells, '--scale "much worse,worse,same,better,much better"')
    table.refuse(
        margins < 0,
        "the answer {} is in favour of the loser. Margins are whole numbers from 0, for a tie, or the upper "
        "half of a scale of words. If it is a signed grade, pass --column first=NAME --column second=NAME.",
        cells,
    )
    if not scale:
        _check_spread(table, cells, margins, 2 * margins.max() + 1)
    return margins


def read_comparisons(
    table: Table, cells: Cells, sides: list[Cells], names: list[str], scale: Scale | None, reading: Reading
) -> Cells | Index:
    """Signed grades. ``names`` are the headers of the first, second and answer columns."""
    if scale and not reading.winner_ids and (scale.places(cells) >= 0).all():
        return on_scale(table, cells, scale)
    chosen = _choices(table, cells, sides, names, scale, reading)
    if chosen is not None:
        if scale:
            table.refuse(
                ~np.isin(chosen, np.array(scale.grades)),
                f"the answer {{}} is not on the scale {name_list(scale.names, 12)}.",
                cells,
            )
        return chosen
    if scale:
        return on_scale(table, cells, scale)
    grades = _integers(table, cells, '--scale "worse,same,better"; lowest means that the first has less')
    low, high = grades.min(), grades.max()
    _check_spread(table, cells, np.abs(grades), 2 * max(high, -low) + 1)
    if low == -1 and high > (2 if len(grades) >= _MANY else 3):
        _ask_about(table, cells, grades == -1, f"declare the scale: --scale=-{high}..{high}")
    signed = any(str(cell).strip().startswith("+") for cell in pd.unique(cells))
    if low >= 0 and not signed and (low < high or high > 3):
        example = {(0, 1): "0,1 if 0 means the second", (1, 2): "2,1 if 1 means the first"}.get(
            (low, high), "1..7"
        )
        table.fail(
            f"no label is negative (they are {name_list(np.unique(grades).tolist(), 12)}), so the "
            "middle of the "
            "scale is unknown. If 0 is a tie and positive means that the first has more, pass "
            f"--scale=-{high}..{high}. Otherwise list the whole scale, from 'the second has most' to "
            f"'the first has most', as in --scale {example}."
        )
    return grades


def _choices(
    table: Table, cells: Cells, sides: list[Cells], names: list[str], scale: Scale | None, reading: Reading
) -> Index | None:
    """1, 0 or -1 where the answers name the winner, by its id or by its side; None where they are grades."""
    first, second, column = key(names[0] or "first"), key(names[1] or "second"), key(names[2])
    words = _SIDE_WORDS | {first: 1, second: -1} | dict.fromkeys(TIES, 0)
    if first[:-1] == second[:-1] and (first[-1:], second[-1:]) == ("a", "b"):
        words |= {"a": 1, "b": -1}
    numeric = map_cells(cells, lambda cell: not np.isnan(number(cell)), bool)
    by_side = np.where(numeric, np.nan, map_cells(cells, lambda cell: words.get(key(cell), np.nan), float))
    text = map_cells(cells, lambda cell: str(int_if_whole(cell)))
    if numeric.all() and not reading.winner_ids and text[0] not in (str(side[0]) for side in sides):
        return None
    is_first, is_second = (text == map_cells(side, str) for side in sides)
    by_id = np.where(is_first | is_second, is_first * 1.0 - is_second, np.where(by_side == 0, 0, np.nan))
    id_fits, side_fits = ~np.isnan(by_id), ~np.isnan(by_side)
    if reading.winner_ids:
        found = by_id
    elif numeric.all():
        if not id_fits.all():
            return None
        if not (scale or column == "winner" or len(pd.unique(text)) >= _TOO_MANY_FOR_GRADES):
            if (first, second) == ("first", "second"):
                return None
            table.fail(
                "every label is the id of one of its row's items, but could also be a grade. "
                "Pass --winner-ids if it names the winner, or --scale if it is a grade."
            )
        found = by_id
    elif id_fits.all() and side_fits.all() and (by_id != by_side).any():
        table.fail(
            "the labels may name the winner or its side. Pass --winner-ids, or list the sides with --scale."
        )
    elif ((by_id != 0) & id_fits).any() or ((by_side != 0) & side_fits).any() or side_fits.all():
        found = by_id if id_fits.sum() >= side_fits.sum() else by_side
        if scale and (scale.places(cells) >= 0).sum() > (~np.isnan(found)).sum():
            return None
    else:
        return None
    expected = "one of the row's two items" if found is by_id else "left, right"
    table.refuse(np.isnan(found), f"the winner {{}} is not {expected} or 'tie'.", cells)
    return found.astype(np.int64)


def _integers(table: Table, cells: Cells, example: str) -> Index:
    values: NDArray[np.float64] = map_cells(cells, number, float)
    table.refuse(
        ~(values == np.round(values)),
        f"the answer {{}} is not a whole number. Name the grades in order ({example}), "
        "or pass --missing if it stands for no answer.",
        cells,
    )
    return np.clip(values, -1e15, 1e15).astype(np.int64)


def _check_spread(table: Table, cells: Cells, sizes: Index, count: int) -> None:
    """Refuse too many grades, and a code such as 99 that would stretch the scale."""
    seen = np.unique(sizes)
    gaps = np.diff(seen)
    if len(seen) > 2 and gaps.max() > max(10, np.ptp(seen) - gaps.max()) * 2:
        below = sizes <= seen[gaps.argmax()]
        _ask_about(table, cells, below if below.mean() < 0.5 else ~below, "declare the scale with --scale")
    if count > MAX_GRADES:
        table.refuse(
            np.abs(sizes) == np.abs(sizes).max(),
            f"the answer {{}} makes a scale of {count:,} grades, and the limit is {MAX_GRADES}. "
            f"If it stands for no answer, pass --missing. {_NAME_THE_ANSWERS}.",
            cells,
        )
    if len(sizes) >= _MANY and len(seen) > 1 and gaps.max() > 2 and len(seen) <= _TOO_MANY_FOR_GRADES:
        warn(
            f"{table.name}: no answer lies between {seen[gaps.argmax()]} and {seen[gaps.argmax() + 1]}. "
            "If one of them stands for no answer, pass --missing; otherwise --scale lists the grades."
        )


def _ask_about(table: Table, cells: Cells, rows: Mask, otherwise: str) -> None:
    option = " ".join(f"--missing={code}" for code in pd.unique(cells[rows])[:4])
    table.refuse(rows, f"{{}} may stand for no answer. If so, pass {option}; if not, {otherwise}.", cells)


def _refuse_ids(table: Table, cells: Cells, items: Cells, *, share: float) -> None:
    """Refuse answers that are nearly all different, or different for every item and never disputed."""
    distinct = len(pd.unique(cells))
    if distinct < _MANY:
        return
    one_each = distinct == len(pd.unique(items)) == len(pd.DataFrame({0: cells, 1: items}).drop_duplicates())
    if one_each or distinct > share * len(cells):
        table.fail(
            f"its {len(cells):,} answers take {distinct:,} different values ({name_list(cells[:2])}, ...). "
            f"{_NAME_THE_ANSWERS}; if not, list them with --scale."
        )
