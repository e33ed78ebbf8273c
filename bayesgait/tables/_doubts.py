"""Signs that a table does not mean what its mapping says. Each refusal or warning gives the way out."""

import re
import shlex
from collections import defaultdict
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtri

from bayesgait.core._errors import warn
from bayesgait.tables._attribute_scales import declared_answers
from bayesgait.tables._headers import ANSWER_NAMES, COUNTS, TIES, key, known_names, words
from bayesgait.tables._mapping import Layout, Roles
from bayesgait.tables._numbers import NO_NUMBER, number
from bayesgait.tables._reading import ITEM_ROLES, Reading
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._table import Table

_ITEM_WORDS = {"item", "video", "clip", "walk", "stimulus", "image", "file", "patient"}
_ANNOTATOR_WORDS = {"rater", "annotator", "judge", "observer", "coder", "reader", "assessor", "expert"}
_COUNT_WORDS = {*COUNTS, "n", "times", "votes", "weight", "weights"}
_MARGIN_WORDS = {"degree", "margin", "strength", "difference", "diff", "outcome", "result", *TIES}
_SIDE_WORDS = {"swapped", "swap", "flipped", "flip", "reversed", "reverse"}
_FILTER_WORDS = {"exclude", "excluded", "valid", "invalid", "discard", "practice", "catch", "attention"}
_FILTER_VALUES = {"practice", "warmup", "catch", "attention", "attentioncheck", "excluded", "invalid"}
# Such columns tell repeats apart, or identify a row, and do not change what an answer means.
_ORDER_WORDS = {
    *("round", "session", "repeat", "repetition", "rep", "trial", "block", "order", "batch", "pass", "run"),
    *("id", "index", "date", "day", "week", "month", "year", "time", "rt", "seconds", "duration"),
    *("trials", "this", "split", "fold", "task", "comment", "comments", "note", "notes"),
}
_FEW_VALUES = 12
_CHOOSE = "To choose the columns yourself, name each with --answers."


def check_header(table: Table, reading: Reading) -> None:
    """Refuse a file whose first row is data. In a grid, all columns but the first may hold answers."""
    if table.unit != "row" or not len(table) or known_names([str(name) for name in table.header], ()):
        return
    header = [fold_class(name) for name in table.header]
    values = [{fold_class(cell) for cell in pd.unique(cells)} - {""} for cells in table.columns]
    if grid := reading.wide or reading.survey:
        named = set(table.keys[1:]) <= set(map(key, reading.named_columns))
        headless = not named and _is_row_of_answers(table, header, values, declared_answers(reading.scale))
    else:
        found = sum(name in below for name, below in zip(header, values, strict=True))
        headless = found > len(header) / 2 and not reading.counts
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
    if not table.keys[0] and len(values[0]) == len(table):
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
        table.warn(f"the first row, {table.listed()}, is read as the header. If it is data, add one.")
    return sure


def check_survey(roles: Roles, asked: list[int], others: list[int]) -> None:
    """Refuse ranks that would be read as grades, and a tool's export whose columns may not be items."""
    table, reading, who = roles.table, roles.reading, roles.at.get("annotator")
    ranks = np.sort(table.grid(asked).dropna(), axis=1) == np.arange(1, len(asked) + 1)
    if min(ranks.shape) > 2 and ranks.size > 20 and ranks.all() and reading.stated_kind != "rankings":
        table.fail(f"each row ranks the items, it seems. If 1 has most, pass --kind rankings. {_CHOOSE}")
    if reading.survey:
        return
    names = {at: str(table.header[at]) for at in others}
    named = [at for at, name in names.items() if words(name) & _ITEM_WORDS and not re.search(r"\d", name)]
    doubts = {
        f"{table.listed(named[:1])} may name the item of each row": named,
        f"{table.listed([who or 0])} has several rows for each value": (
            who is not None and 2 * len(set(table.columns[who])) <= len(table) > 0
        ),
        "its columns seem to be annotators": all(words(table.header[at]) & _ANNOTATOR_WORDS for at in asked),
        "it has only one column of answers": len(asked) < 2,
    }
    if cause := next((cause for cause, holds in doubts.items() if holds), None):
        table.fail(
            f"it looks like an export of {table.tool}, but {cause}. If each row is an annotator and "
            "each column an item, pass --survey. Otherwise name the item's column with "
            "--column item=NAME, and add --wide if each annotator has a column."
        )
    if table.tool == "REDCap":  # Its records are as often patients as raters.
        table.warn(
            f"each record is read as an annotator, and {table.listed(asked[:2])} and so "
            "on as items. Pass --survey to confirm that, or --column item=NAME if the records are items."
        )


def check_wide(roles: Roles, kept: list[int], others: list[int], unlike: list[int]) -> None:
    """Refuse a wide sheet whose ``kept`` columns may not all be annotators. The ``others`` are not."""
    table, asked = roles.table, [at for role, at in roles.at.items() if role in (*ITEM_ROLES, "attribute")]
    name = table.header[roles.at["item"]] if "item" in roles.at else ""
    if not asked and (0 < len(table) == len(set(table.columns[0])) or 0 in others):
        table.fail(
            f"the column {table.listed([0])} looks like ids. If they are of items, pass --column item=NAME; "
            f"if each row is one annotator's, pass --survey in place of --wide. {_CHOOSE}"
        )
    rows = pd.DataFrame({at: table.columns[at] for at in asked})
    repeats = rows.value_counts() if asked else pd.Series([1])
    for at in others + kept if repeats.max() > 1 else ():
        numbered = at in others or (len(set(table.columns[at])) == repeats.max() and repeats.gt(1).sum() > 4)
        if numbered and not rows.assign(by=table.columns[at]).duplicated().any():
            joined = shlex.quote(f"item={name}+{table.header[at]}")
            table.fail(
                f"{table.listed([at])} tells apart the rows of one item, so it is no annotator. If each row "
                f"is a clip of its own, pass --column {joined}. If they are repeats, pass --answers for each "
                "annotator."
            )
    if unlike and len(kept) > 2:
        table.fail(
            f"{table.listed(unlike)} shares no answer with the others, so it may be no annotator. {_CHOOSE}"
        )
    _check_not_votes(table, kept)
    questions = [at for at in kept if _is_question(table.header[at])]
    by_people = key(name) in ("responseid", "respondent", "respondentid") or words(name) & _ANNOTATOR_WORDS
    if "first" not in roles.at and (by_people or 2 * len(questions) > len(kept)):
        table.warn(
            f"--wide reads each row as an item, and {table.listed(kept[:2])} and so on as "
            "annotators. If the rows are annotators and the columns are items, pass --survey in its place."
        )


def _is_question(name: Hashable) -> bool:
    marked = "?" in str(name) or re.fullmatch(r"Q\d+(_\d+)?", str(name)) or words(name) & _ITEM_WORDS
    return bool(marked) and not words(name) & _ANNOTATOR_WORDS


def _check_not_votes(table: Table, columns: list[int]) -> None:
    """A row's sum varies more than its parts if annotators agree at all, and less if the parts are votes."""
    grid = table.grid(columns)
    filled = grid.fillna(0)
    if len(grid) < 4 or len(columns) < 2 or grid.stack().nunique() < 2 or (filled % 1).any(axis=None):
        return
    advice = f"If {table.listed(columns)} count votes, pass --counts in place of --wide. {_CHOOSE}"
    full = grid.notna().all(axis=None) and grid.min(axis=None) == 0
    # Among unrelated columns this ratio is about chi-squared over its degrees of freedom.
    ratio = min(part.sum(axis=1).var() / max(part.var().sum(), 1e-9) for part in (filled, filled.rank()))
    if (ratio == 0 and len(grid) > 7) or (full and ratio < min(0.7, chdtri(len(grid) - 1, 0.98) / len(grid))):
        table.fail(f"one column's numbers fall as another's rise, as annotators' do not. {advice}")
    if full and ratio < 1 + 0.2 * (len(columns) - 1) and grid.max(axis=None) > 7:
        table.warn(f"its annotators hardly agree. {advice}")


def warn_of_odd_names(table: Table, forms: Mapping[int, str], suspects: list[int], layout: Layout) -> None:
    """Say so if a grid's columns are not all of one sort. ``forms`` are their wordings without numbers."""
    families = defaultdict(list)
    for at, form in forms.items():
        families[form].append(at)
    largest = max(families.values(), key=len, default=[])
    if layout == "survey" and len(largest) * len(families) == len(forms) > len(families) > 1:
        table.warn(
            f"{table.listed(family[0] for family in families.values())} are read as different "
            "items. If they are attributes of one item, split the names with --id-pattern, "
            "as in '(?P<item>.+)_(?P<attribute>.+)'."
        )
    elif odd := sorted(set(forms) - set(largest)) if len(largest) > max(1, len(forms) / 2) else suspects:
        table.warn(
            f"read as {'items' if layout == 'survey' else 'annotators'}, though they are not "
            f"named or worded as the others are: {table.listed(odd)}. {_CHOOSE}"
        )


def warn_of_unused(roles: Roles) -> None:
    """Warn of each column that has no role and may need one."""
    table = roles.table
    spare = [at for at in roles.free() if table.keys[at] not in {"", *map(key, roles.reading.where)}]
    for at in sorted(set(spare) - set(table.own)):
        if advice := _advice(roles, at):
            table.warn(f"the column {table.listed([at])} is not used. {advice}")
            spare.remove(at)
    if spare and roles.layout == "long" and not roles.settled("annotator"):
        warn(
            f"{table.name} has no annotator column, so all labels count as one person's. "
            f"If one of {table.listed(spare)} says who answered, pass --column annotator=NAME."
        )


def _advice(roles: Roles, at: int) -> str | None:
    table, chosen = roles.table, roles.reading.named_answers or roles.settled("label")
    name, values = table.header[at], set(table.columns[at])
    said, shown = words(name), shlex.quote(str(name))
    if said & _COUNT_WORDS and len(said - {"of", "num", "number", "total"} - _COUNT_WORDS) == 0:
        sizes = np.array([number(value) for value in values - {""}])
        if not roles.settled("count") and (sizes >= 0).any() and (sizes != 1).any():
            return f"If it says how many times each answer was given, pass --column count={shown}."
        return None
    if len(values) < 2:
        return None
    few = {key(value) for value in values} if len(values) <= _FEW_VALUES else set()
    if few & _FILTER_VALUES or (said & _FILTER_WORDS and few):
        return f"If it marks rows to leave out, keep the others with --where {shown}=VALUE."
    if "winner" in roles.at and not chosen:
        small = few and all(0 <= number(value) < _FEW_VALUES for value in values - {""})
        unexplained = small and not said & _ORDER_WORDS and "annotator" in roles.at
        if said & {*_MARGIN_WORDS, *ANSWER_NAMES} or few & set(TIES) or unexplained:
            return (
                "Each row is read as one plain win. If it says by how much the winner won, "
                f"with 0 for a tie, pass --answers {shown}."
            )
    if "first" in roles.at and said & _SIDE_WORDS and few:
        return "Each answer is read as being about the first and second items as the table lists them."
    if key(name) in {*ANSWER_NAMES, "response"} and not chosen and len(roles.answers) == 1:
        return f"The answers are {table.listed([roles.answers[0].at])}. To choose, pass --answers NAME."
    if not (roles.settled("attribute") or said & _ORDER_WORDS) and _splits_repeats(table, at, roles):
        return (
            "Rows that differ only in it are read as repeats of one question. If they are different "
            f"questions, pass --column attribute={shown}, or keep one with --where {shown}=VALUE."
        )
    return None


def _splits_repeats(table: Table, at: int, roles: Roles) -> bool:
    """Whether annotators answered most questions more than once, and this column tells the answers apart."""
    if "annotator" not in roles.at and roles.layout == "long":
        return False
    asked = [column for role, column in roles.at.items() if role in (*ITEM_ROLES, "annotator", "ranking")]
    rows = pd.DataFrame({column: pd.factorize(table.columns[column])[0] for column in (*asked, at)})
    if not asked or rows[at].max() >= len(rows) / 2:
        return False
    repeated = rows.duplicated(asked, keep=False)
    return repeated.mean() > 0.5 and rows[repeated].duplicated(keep=False).mean() < 0.1
