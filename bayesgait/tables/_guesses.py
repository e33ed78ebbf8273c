"""Every guess at a mapping that goes beyond a familiar name. Flags overrule them all."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesgait.core._labels import Kind
from bayesgait.tables import _doubts as doubt
from bayesgait.tables._attribute_scales import declared_answers
from bayesgait.tables._headers import COUNTS, RESPONDENTS, bare, key, words
from bayesgait.tables._json import control, plain_answer
from bayesgait.tables._mapping import Answers, Roles
from bayesgait.tables._numbers import NO_NUMBER, number
from bayesgait.tables._source import Source
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._table import Table, map_cells

_SIDES = (("first", "second"), ("left", "right"))
_NUMBERED = (("a", "b"), ("1", "2"))
_NUMBERED_STEMS = ("item", "model", "walk", "video", "clip", "stimulus")
_OUTCOMES = (("winner", "loser"), ("chosen", "notchosen"), ("chosen", "unchosen"), ("chosen", "rejected"))
_WINS = {
    "first": re.compile(r"(first|left)(wins?)?|[1a]wins?|wins?(1|a|first|left)"),
    "second": re.compile(r"(second|right)(wins?)?|[2b]wins?|wins?(2|b|second|right)"),
    "tie": re.compile(r"ties?|draws?"),
}
# A column is about the respondent or the item if its name has one of these and otherwise only fillers.
_BACKGROUND = {
    *("age", "gender", "sex", "consent", "experience", "years", "education", "profession", "occupation"),
    *("country", "language", "comment", "comments", "feedback", "attention", "condition", "group", "site"),
    *("visit", "session", "week", "timepoint", "date", "notes", "cohort", "round", "period", "occasion"),
}
# In a survey these may as well be the names of clips.
_ABOUT_ITEMS = {"arm", "treatment", "diagnosis", "side", "trial", "phase", "patient", "subject", "view"}
_FILLERS = {"what", "is", "your", "you", "how", "many", "of", "in", "do", "have", "any", "id", "no", "number"}
_GRID_ROW = re.compile(r"\s*\[[^\]]*\]$| - .*$")
_SUMMARY_WORDS = {"total", "totals", "sum", "mean", "average", "avg", "median", "consensus", "majority"}
# These are also people's names and initials, so they count only where the values bear them out.
_STATISTIC_WORDS = {"min", "max", "sd", "std", "stdev", "var", "variance", "range", "n", "count"}
_INDEX_NAMES = ("x", "x1", "n", "no", "nr", "row", "index", "#")
_ENOUGH_ROWS = 3


def pair(roles: Roles) -> dict[str, int]:
    """Such as winner and loser, image_left and image_right, or model_a and model_b."""
    table, layout, numbered = roles.table, roles.layout, roles.table.inputs is None
    at = {key(bare(table.header[column])): column for column in roles.free(table.inputs)}
    if layout == "counts":
        at = {name: c for name, c in at.items() if not any(wins.fullmatch(name) for wins in _WINS.values())}
    # On a platform, Input.video1 and Input.video2 may as well be two separate questions.
    stems = {name[:-1] for name in at} if layout == "counts" else set(_NUMBERED_STEMS if numbered else ())
    stems = {stem for stem in stems if stem + "3" not in at and stem + "c" not in at}
    sides = _affixed(at, _SIDES) | {(stem + one, stem + two) for stem in stems for one, two in _NUMBERED}
    for parts, names in (
        (_OUTCOMES[0], {_OUTCOMES[0]}),
        (_SIDES[0], set() if "item" in at else sides),
        (_OUTCOMES[0], set() if "item" in at else _affixed(at, _OUTCOMES)),
    ):
        found = {(at[one], at[two]) for one, two in names if one in at and two in at}
        if len(found) == 1:
            return dict(zip(parts, found.pop(), strict=True))
    return {}


def _affixed(names: dict[str, int], pairs: tuple[tuple[str, str], ...]) -> set[tuple[str, str]]:
    stems = {name.removeprefix(one).removesuffix(one) for name in names for one, _ in pairs}
    after = {(stem + one, stem + two) for stem in stems for one, two in pairs}
    return after | {(one + stem, two + stem) for stem in stems for one, two in pairs}


def win_counts(table: Table) -> bool:
    """Whether a table has columns such as win1 and win2."""
    names = [name for name in table.keys if "win" in name]
    return all(any(map(_WINS[side].fullmatch, names)) for side in _SIDES[0])


def sides_counted(roles: Roles, columns: list[int]) -> list[Answers]:
    """The columns that count each side's wins, and the ties."""
    table, first = roles.table, roles.at["first"]
    found = [Answers(at, side) for at in columns for side in _WINS if _WINS[side].fullmatch(table.keys[at])]
    turned = words(table.header[first]) & {"b", "right", "second"} or table.keys[first].endswith("2")
    if turned or not set(_SIDES[0]) <= {answers.given for answers in found}:
        table.fail(
            "name the counts with --answers first=NAME --answers second=NAME and any --answers tie=NAME."
        )
    return found


def tally(roles: Roles) -> int | None:
    """The column of counts in a table that lists each winner and loser once."""
    table = roles.table
    found = [at for at in roles.free() if table.keys[at] in COUNTS]
    if len(found) != 1 or table.replace_columns(found, {}).to_frame().duplicated().any():
        return None
    counts = map_cells(table.columns[found[0]], number, float)
    # A stray cell is refused later, rather than let every row count once.
    mostly_whole = 2 * ((counts % 1 == 0) & (counts >= 0)).sum() > len(counts)
    if not (mostly_whole and (np.diff(counts) != 1).any() and (counts != 1).any()):
        return None
    table.warn(
        f"{table.listed(found)} is read as the number of such answers. "
        "If it is something else, pass --column count= with no name."
    )
    return found[0]


def respondents(roles: Roles) -> int | None:
    """The column of a survey that says whose answers a row holds, if there is one."""
    table, free = roles.table, roles.free()
    keys = {table.keys[at]: at for at in reversed(free)}
    found = [keys[name] for name in RESPONDENTS if name in keys]
    if free[:1] == [0]:
        first = set(table.columns[0])
        holds_names = len(first) == len(table) > 1 and all(np.isnan(number(name)) for name in first)
        apart = 0 not in table.own and all(first.isdisjoint(cells) for cells in table.columns[1:])
        found += [0] * (table.tool == "REDCap" or not table.keys[0] or (holds_names and apart))
    # Anonymous forms leave the address blank, or write the same word in every row.
    ids = {at: set(table.columns[at]) for at in found}
    return next((at for at in found if "" not in ids[at] and len(ids[at]) >= min(2, len(table))), None)


def grid(roles: Roles, columns: list[int]) -> list[Answers]:
    """The columns that are the annotators of a wide sheet, the items of a survey, or the answers counted."""
    table, reading = roles.table, roles.reading
    what = {"wide": "an annotator", "survey": "an item", "counts": "an answer"}[roles.layout]
    columns = _without_summaries(table, columns, what)
    # Columns whose wordings differ only in their numbers put one question.
    forms = {at: re.sub(r"\d+", "0", table.wording(at)) for at in columns}
    family = Counter(forms.values())
    known = _BACKGROUND | (_ABOUT_ITEMS if roles.layout == "wide" else set())
    said = {at: _words(forms[at]) for at in columns if family[forms[at]] == 1}
    rest = [at for at in columns if not set() < said.get(at, set()) <= known] or columns
    declared = declared_answers(reading.scale)
    blank = {*(NO_NUMBER - declared - {"none"}), *map(fold_class, reading.missing_values)}
    answers = {
        at: Counter(t for t in map_cells(table.columns[at], fold_class) if t not in blank) for at in rest
    }
    if roles.layout == "survey":
        alike = _alike(answers, declared)
        # A unanimous column may share no answer with the rest. Qualtrics' codes name no question.
        usual = {_GRID_ROW.sub("", forms[at]) for at in alike} - {"Q0", "Q0_0", ""}
        rest = [at for at in columns if at in alike or _GRID_ROW.sub("", forms[at]) in usual] or rest
        # Beside one question about many clips, another that all answer alike is a consent or an instruction.
        if 2 * max(family.values(), default=0) > len(columns):
            rest = [at for at in rest if at not in said or len(set(table.columns[at])) > 1 or len(table) < 4]
        doubt.check_survey(roles, rest, [at for at in columns if at not in rest])
    elif roles.layout == "wide":
        alike = _alike(answers, set())
        shared = {text for at in alike for text in answers[at]}
        unlike = [at for at in rest if answers[at].total() > 3 and shared.isdisjoint(answers[at])]
        doubt.check_wide(roles, rest, [at for at in columns if at not in rest], unlike)
    if others := [at for at in columns if at not in rest]:
        table.warn(
            f"not read as {what.split()[1]}s, as they seem to hold something else: "
            f"{table.listed(others)}. To choose the columns yourself, name each with --answers."
        )
    if roles.layout != "counts" and not repeated_questions(table, rest):
        named_so = [at for at in rest if said.get(at, set()) & known]
        doubt.warn_of_odd_names(table, {at: forms[at] for at in rest}, named_so, roles.layout)
    return [Answers(at) for at in rest]


def _words(wording: str) -> set[str]:
    """The words that say what a column is about. A number counts, since visit1 may well be a clip."""
    return words(re.sub(r"(?i)how old are you", "age", wording)) - _FILLERS | ({"0"} & set(wording))


def _alike(cells: dict[int, Counter[str]], declared: set[str]) -> list[int]:
    """The columns with the declared answers; else those with numbers, or linked by the commonest words."""

    def share(at: int, answers: set[str]) -> float:
        return 1 - sum(n for text, n in cells[at].items() if text not in answers) / max(cells[at].total(), 1)

    if declared:
        return [at for at in cells if share(at, declared) >= 0.5]
    numbers = {text for counts in cells.values() for text in counts if re.match(r"[+-]?\d", text)}
    numeric = {at for at in cells if share(at, numbers) > 0.5}
    worded = [at for at in cells if at not in numeric]
    answers = {text for text, _ in Counter(text for at in worded for text in cells[at]).most_common(1)}
    found: set[int] = set()
    while more := {at for at in worded if at not in found and share(at, answers) >= 0.25}:
        found |= more
        answers = answers.union(*(cells[at] for at in more))
    if len(numeric) >= len(found):
        found, answers = numeric, numbers.union(*(cells[at] for at in numeric))
    # Where only the ends of a scale have words, there are columns of both sorts.
    alike = [at for at in cells if at in found or share(at, answers) > 0.5]
    sizes = {at: np.repeat(list(map(number, cells[at])), list(cells[at].values())) for at in alike}
    sizes = {at: size[~np.isnan(size)] for at, size in sizes.items() if not np.isnan(size).all()}
    if len(sizes) < 3:
        return alike
    # Numbers such as ages lie far beyond those of the typical column.
    low, high = (float(np.median([end(size) for size in sizes.values()])) for end in (np.min, np.max))
    margin = 2 * max(high - low, 2, high / 2)
    return [at for at in alike if at not in sizes or low - margin <= np.median(sizes[at]) <= high + margin]


def repeated_questions(table: Table, columns: list[int]) -> str | None:
    """The pattern for a form with the same few questions under each clip, which goes by its place."""
    pattern = r"(?P<attribute>.+) \((?P<item>\d+)\)$"
    matches = (re.match(pattern, str(table.header[at])) for at in columns)
    asked = Counter(match["attribute"] if match else "" for match in matches)
    return pattern if len(asked) > 1 and "" not in asked and len(set(asked.values())) == 1 else None


def kind(roles: Roles, answered: bool) -> Kind:
    """The kind, from the roles, names and answers. Words are classes; numbers may be either."""
    table, reading, places = roles.table, roles.reading, [column.at for column in roles.answers]
    parts = {*roles.at, *(role for column in roles.answers for role in column.ids)}
    cells = {cell for at in places for cell in pd.unique(table.columns[at])}
    if roles.layout == "counts":
        cells = {column.ids["label"] for column in roles.answers}
    names = {key(bare(table.header[at])) for at in places if roles.layout == "long"}
    controls = {control(table.columns[at]) for at in places if table.inputs is not None}
    texts = {fold_class(plain_answer(cell)) for cell in cells}
    texts -= {*NO_NUMBER, *map(fold_class, reading.missing_values)}
    if parts & {"first", "second", "winner", "loser"} or "selected" in controls:
        return "comparisons"
    ends, marked = texts & {"best", "worst"}, "ranking" in table.keys
    best_worst = names and ends and (marked or (texts == ends and (names == {"choice"} or "" in cells)))
    if "ranking" in parts or names == {"rank"} or best_worst:
        return "rankings"
    attributes = {column.ids.get("attribute") for column in roles.answers}
    if (
        "rating" in reading.columns
        or controls & {"rating", "number"}
        or names & {"rating", "grade", "score"}
        or (isinstance(reading.scale, Mapping) and set(reading.scale) != {None})
        or ((roles.layout == "survey" or not places) and (len(attributes) > 1 or "attribute" in roles.at))
    ):
        return "ratings"
    sizes = np.array([number(text) for text in texts])
    numeric = np.isfinite(sizes)
    # A stray "unsure" among grades does not make them classes.
    worded = not numeric.any() or (not numeric.all() and (numeric.sum() < 3 or (~numeric).sum() > 2))
    if worded or "taxonomy" in controls or not answered:
        return "classes"
    graded = roles.layout == "survey" or set(places) & set(table.graded)
    if graded and (numeric.all() or reading.scale is None):
        if reading.scale is None:
            table.warn(
                "its answers are numbers, so they are read as ratings. Pass --kind ratings "
                "to confirm that, or --kind classes if they are codes."
            )
        return "ratings"
    fractions = (sizes[numeric] % 1 > 0).any()
    classes = set() < names <= {"label", "class", "category"}
    # The order of two classes makes no difference.
    if numeric.all() and (roles.layout != "long" or (fractions and len(sizes) > 2 and not classes)):
        table.fail("its answers are numbers. Pass --kind ratings or --kind classes.")
    if len(sizes) > 2 and (fractions or not classes):
        table.warn(
            "its answers are numbers, but are read as classes, in no order. If they are "
            "grades, pass --kind ratings; --kind classes confirms that they are not."
        )
    return "classes"


def _without_summaries(table: Table, columns: list[int], what: str) -> list[int]:
    """The columns that are not computed from the others. ``what`` is what a column stands for."""
    grid = table.grid(columns)
    counting = [at for at in columns if _counts_rows(grid, at, table.keys[at])]
    computed = _computed(grid.drop(columns=counting).dropna(axis=1, how="all"), table)
    for found, cause in ((counting, "numbers the rows"), (computed, "is computed from the other columns")):
        if found:
            table.warn(
                f"{table.listed(found)} {cause}, so it is not read as {what}. "
                "To choose the columns yourself, name each with --answers."
            )
    kept = [at for at in columns if at not in counting + computed]
    doubtful = [at for at in kept if words(table.header[at]) & _SUMMARY_WORDS]
    if 0 < len(doubtful) <= len(kept) / 2:
        table.warn(
            f"{table.listed(doubtful)} is read as {what}. If it sums up the other columns, "
            "remove it, or name those with --answers."
        )
    return kept


def without_summary_rows(table: Source, ids: int) -> Source:
    """The table without rows, such as ``Mean``, that are named and computed as summaries of the others."""
    names, known = table.columns[ids], {*_SUMMARY_WORDS, *_STATISTIC_WORDS, "grand"}
    named = map_cells(
        names, lambda name: set() < words(name) <= known and not re.search(r"\d", str(name)), bool
    )
    if not named.any() or named.all():
        return table
    grid, rows = table.grid(at for at in range(len(table.header)) if at != ids).T, named.copy()
    rows[named] = [_is_statistic(grid[at], grid.loc[:, ~named]) for at in np.flatnonzero(named)]
    if named[-1] and not rows[-1] and words(names[-1]) & _SUMMARY_WORDS:
        table.warn(f"the last row, {names[-1]!r}, is read as answers. If it is a summary, remove it.")
    return table.skip(rows, "summing up the other rows")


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
    people = [[at] for at in named if table.keys[at] in _STATISTIC_WORDS]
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
