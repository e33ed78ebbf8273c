"""Turning a long table's answers into grades, classes or ranks, refusing wherever that would be a guess."""

import re

import numpy as np
import pandas as pd

from bayesgait.core._errors import name_list
from bayesgait.core._ids import Index
from bayesgait.tables._headers import TIES, bare, key
from bayesgait.tables._limits import MAX_CLASSES, MAX_GRADES
from bayesgait.tables._mapping import Roles
from bayesgait.tables._numbers import NO_NUMBER, number
from bayesgait.tables._scale import Scale
from bayesgait.tables._spelling import fold, fold_class, merge_twins, plain_classes
from bayesgait.tables._table import Cells, Mask, Table, int_if_whole, map_cells

_SIDE_WORDS = {"left": 1, "first": 1, "right": -1, "second": -1}
# More distinct numbers than any usual scale of comparisons has.
_TOO_MANY_FOR_GRADES = 12
_MANY = 20
_NAME_THE_ANSWERS = "If this is a column of ids, name the answers with --answers NAME"
_UNRANKED = 1e9
_CHOICES = {"best": 1.0, "worst": 2 * _UNRANKED}


def unanswered(table: Table, kind: str, scale: Scale | None) -> Mask:
    """Rows with no answer. ``NA`` is no grade, but it may well be a class or the winner's id."""
    cells = table["label"]
    blank = map_cells(cells, lambda cell: kind != "classes" and fold(cell) in NO_NUMBER, bool)
    if kind == "rankings":
        # In a ranking that has anything filled in, a blank is an item left unranked.
        keys = [table[role] for role in ("ranking", "annotator", "attribute") if role in table.header]
        return pd.Series(blank).groupby(keys or np.zeros(len(blank))).transform("all").to_numpy(bool)
    if scale:
        blank &= scale.places(cells) < 0
    if kind == "comparisons" and blank.any():
        blank &= (cells != table["first"]) & (cells != table["second"])
    return blank | (cells == "")


def read_answers(table: Table, roles: Roles, scale: Scale | None) -> Cells | Index:
    """The grades, classes or ranks of rows that share a scale. Comparisons are signed."""
    if roles.kind == "rankings":
        return _ranks(table)
    if roles.has("winner"):
        return _margins(table, scale) if roles.answers else np.ones(len(table), np.int64)
    if roles.kind == "comparisons":
        return _comparisons(table, roles, scale)
    if roles.kind == "classes":  # Pandas makes floats of a column of whole numbers with gaps.
        table = table.with_cells(table.header.index("label"), map_cells(table["label"], int_if_whole))
    if scale:
        return _on_scale(table, scale)
    return _ratings(table) if roles.kind == "ratings" else _classes(table, roles)


def _on_scale(table: Table, scale: Scale) -> Cells:
    places = scale.places(table["label"])
    _refuse_strays(table, places < 0, scale)
    return np.fromiter(scale.grades, object)[places]


def _refuse_strays(table: Table, rows: Mask, scale: Scale) -> None:
    table.refuse(rows, f"the answer {{}} is not on the scale {name_list(scale.names, 12)}.", table["label"])


def _classes(table: Table, roles: Roles) -> Cells:
    cells, grid = table["label"], roles.reading.wide or roles.layout == "survey"
    _refuse_ids(table, share=0.5)
    if not roles.reading.keep_case:
        cells = merge_twins(plain_classes(cells), table.name, "class", fold_class)
    found = {fold_class(name) for name in pd.unique(cells)}
    if len(found) > MAX_CLASSES:
        table.fail(f"it has {len(found):,} classes, and the limit is {MAX_CLASSES:,}. {_NAME_THE_ANSWERS}.")
    if "-1" in found and all(re.fullmatch(r"\d+", name) for name in found - {"-1"}):
        usual = {"-1", "1"} if grid else {"-1", "0", "1"}
        if found - usual:
            _ask_about(table, map_cells(cells, fold_class) == "-1", "list the classes with --scale")
    if grid:
        gaps = map_cells(cells, lambda cell: fold(cell) in ("na", "nan", "n/a", "#n/a"), bool)
        _ask_about(table, gaps, "list the classes with --scale")
    return cells


def _ratings(table: Table) -> Index:
    _refuse_ids(table, share=0.99)
    grades = _integers(table, _steps(table["label"]) or "--scale poor,fair,good")
    low, high = grades.min(), grades.max()
    # A scale with two poles has its middle at 0, or near it.
    if low < 0 < high != -low and (high >= -2 * low or not (grades == 0).any()):
        _ask_about(table, grades < 0, f"declare the scale: --scale={low}..{high}")
    _check_spread(table, grades, high - low + 1)
    return grades


def _steps(cells: Cells) -> str | None:
    """The flag that declares a scale of half steps, if the answers lie on one."""
    sizes = np.array([number(cell) for cell in pd.unique(cells)])
    if not (sizes % 0.5 == 0).all() or np.ptp(sizes) > 10:
        return None
    steps = np.arange(np.floor(sizes.min()), np.ceil(sizes.max()) + 0.25, 0.5)
    return "--scale=" + ",".join(f"{step:g}" for step in steps)


def _margins(table: Table, scale: Scale | None) -> Index:
    """By how many grades each winner won. A margin of 0 is a tie."""
    if scale:
        margins = _on_scale(table, scale).astype(np.int64)
    else:
        margins = _integers(table, '--scale "much worse,worse,same,better,much better"')
    table.refuse(
        margins < 0,
        "the answer {} is in favour of the loser. Margins are whole numbers from 0, for a tie, or the upper "
        "half of a scale of words. If it is a signed grade, pass --column first=NAME --column second=NAME.",
        table["label"],
    )
    if not scale:
        _check_spread(table, margins, 2 * margins.max() + 1)
    return margins


def _comparisons(table: Table, roles: Roles, scale: Scale | None) -> Cells | Index:
    cells = table["label"]
    graded = scale and not roles.reading.winner_ids and (scale.places(cells) >= 0).all()
    if not graded and (chosen := _choices(table, roles, scale)) is not None:
        if scale:
            _refuse_strays(table, ~np.isin(chosen, np.array(scale.grades)), scale)
        return chosen
    if scale:
        return _on_scale(table, scale)
    grades = _integers(table, '--scale "worse,same,better"; lowest means that the first has less')
    low, high = grades.min(), grades.max()
    _check_spread(table, np.abs(grades), 2 * max(high, -low) + 1)
    if low == -1 and high > (2 if len(grades) >= _MANY else 3):
        _ask_about(table, grades == -1, f"declare the scale: --scale=-{high}..{high}")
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


def _choices(table: Table, roles: Roles, scale: Scale | None) -> Index | None:
    """1, 0 or -1 where the answers name the winner, by its id or by its side; None where they are grades."""
    cells, sides, reading = table["label"], (table["first"], table["second"]), roles.reading
    places = {"answer": roles.answers[0].at} | roles.at
    names = {role: key(bare(roles.table.header[at])) for role, at in places.items()}
    first, second = names.get("first") or "first", names.get("second") or "second"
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
        if not (scale or names["answer"] == "winner" or len(pd.unique(text)) >= _TOO_MANY_FOR_GRADES):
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


def _ranks(table: Table) -> Cells:
    texts = map_cells(table["label"], fold)
    read = (lambda text: _CHOICES.get(text, np.nan)) if set(texts) & set(_CHOICES) else number
    ranks = map_cells(texts, lambda text: _UNRANKED if text in NO_NUMBER else read(text), float)
    table.refuse(
        ~(ranks >= 1),
        "{} is no rank. Ranks start at 1 for the item that has most, or else are best and worst. "
        "An item that was shown but not ranked is left blank.",
        table["label"],
    )
    return ranks


def check_rankings(table: Table, clean: pd.DataFrame, *, delimited: bool) -> None:
    """Refuse rows that do not make up rankings. Unless ``delimited``, nothing in the table marks those."""
    ranks = clean["rank"].to_numpy()
    keys = [role for role in ("ranking", "annotator", "attribute") if role in clean]
    mark = " If these are several rankings, mark them with --column ranking=NAME or, in a survey, with "
    mark += "the group (?P<ranking>...) of --id-pattern."
    twice = clean.duplicated([*keys, "item"]).to_numpy()
    table.refuse(twice, "the item {} is twice in one ranking." + mark, clean["item"].to_numpy())
    tied = clean.duplicated([*keys, "rank"]).to_numpy() & (ranks != _UNRANKED) & (not delimited)
    tie = " If it is a tie, pass --column ranking=."
    table.refuse(tied, "the rank {} is given twice." + mark + tie, table["label"])
    table.refuse(
        clean.groupby(keys, sort=False)["rank"].transform("nunique").to_numpy() < 2,
        "this ranking orders nothing: it has one item, or all have one rank. Remove it, or clear its ranks.",
    )


def _integers(table: Table, example: str) -> Index:
    values = map_cells(table["label"], number, float)
    table.refuse(
        ~(values == np.round(values)),
        f"the answer {{}} is not a whole number. Name the grades in order ({example}), "
        "or pass --missing if it stands for no answer.",
        table["label"],
    )
    return np.clip(values, -1e15, 1e15).astype(np.int64)


def _check_spread(table: Table, sizes: Index, count: int) -> None:
    """Refuse too many grades, and a code such as 99 that would stretch the scale."""
    seen = np.unique(sizes)
    gaps = np.diff(seen)
    if len(seen) > 2 and gaps.max() > max(10, np.ptp(seen) - gaps.max()) * 2:
        below = sizes <= seen[gaps.argmax()]
        _ask_about(table, below if below.mean() < 0.5 else ~below, "declare the scale with --scale")
    if count > MAX_GRADES:
        table.refuse(
            np.abs(sizes) == np.abs(sizes).max(),
            f"the answer {{}} makes a scale of {count:,} grades, and the limit is {MAX_GRADES}. "
            f"If it stands for no answer, pass --missing. {_NAME_THE_ANSWERS}.",
            table["label"],
        )
    if len(sizes) >= _MANY and len(seen) > 1 and gaps.max() > 2 and len(seen) <= _TOO_MANY_FOR_GRADES:
        table.warn(
            f"no answer lies between {seen[gaps.argmax()]} and {seen[gaps.argmax() + 1]}. "
            "If one of them stands for no answer, pass --missing; otherwise --scale lists the grades."
        )


def _ask_about(table: Table, rows: Mask, otherwise: str) -> None:
    cells = table["label"]
    option = " ".join(f"--missing={code}" for code in pd.unique(cells[rows])[:4])
    table.refuse(rows, f"{{}} may stand for no answer. If so, pass {option}; if not, {otherwise}.", cells)


def _refuse_ids(table: Table, *, share: float) -> None:
    """Refuse answers that are nearly all different, or different for every item and never disputed."""
    cells, items = table["label"], table["item"]
    distinct = len(pd.unique(cells))
    if distinct < _MANY:
        return
    one_each = distinct == len(pd.unique(items)) == len(pd.DataFrame({0: cells, 1: items}).drop_duplicates())
    if one_each or distinct > share * len(cells):
        table.fail(
            f"its {len(cells):,} answers take {distinct:,} different values ({name_list(cells[:2])}, ...). "
            f"{_NAME_THE_ANSWERS}; if not, list them with --scale."
        )
