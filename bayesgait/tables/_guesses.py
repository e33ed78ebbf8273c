"""Every guess at a mapping that goes beyond a familiar name. Flags overrule them all."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesgait.core._errors import warn
from bayesgait.core._labels import Kind
from bayesgait.tables import _doubts as doubt
from bayesgait.tables._attribute_scales import declared_answers
from bayesgait.tables._headers import COUNTS, RESPONDENTS, bare, key, words
from bayesgait.tables._json import control, plain_answer
from bayesgait.tables._mapping import Layout, Named, Roles
from bayesgait.tables._numbers import NO_NUMBER, number
from bayesgait.tables._reading import Reading
from bayesgait.tables._source import Source
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._summaries import without_summaries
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


def pair(table: Table, free: list[int], layout: Layout, *, numbered: bool) -> dict[str, int]:
    """Such as winner and loser, image_left and image_right or, if ``numbered``, model_a and model_b."""
    at = {key(bare(table.header[column])): column for column in free}
    if layout == "counts":
        at = {name: c for name, c in at.items() if not any(wins.fullmatch(name) for wins in _WINS.values())}
    # On a platform, Input.video1 and Input.video2 may as well be two separate questions.
    stems = {name[:-1] for name in at} if layout == "counts" else set(_NUMBERED_STEMS if numbered else ())
    stems = {stem for stem in stems if stem + "3" not in at and stem + "c" not in at}
    sides = _affixed(at, _SIDES) | {(stem + one, stem + two) for stem in stems for one, two in _NUMBERED}
    for roles, names in (
        (_OUTCOMES[0], {_OUTCOMES[0]}),
        (_SIDES[0], set() if "item" in at else sides),
        (_OUTCOMES[0], set() if "item" in at else _affixed(at, _OUTCOMES)),
    ):
        found = {(at[one], at[two]) for one, two in names if one in at and two in at}
        if len(found) == 1:
            return dict(zip(roles, found.pop(), strict=True))
    return {}


def _affixed(names: dict[str, int], pairs: tuple[tuple[str, str], ...]) -> set[tuple[str, str]]:
    stems = {name.removeprefix(one).removesuffix(one) for name in names for one, _ in pairs}
    after = {(stem + one, stem + two) for stem in stems for one, two in pairs}
    return after | {(one + stem, two + stem) for stem in stems for one, two in pairs}


def win_counts(table: Table) -> bool:
    """Whether a table has columns such as win1 and win2."""
    names = [name for name in map(key, table.header) if "win" in name]
    return all(any(map(_WINS[side].fullmatch, names)) for side in _SIDES[0])


def sides_counted(table: Table, columns: list[int], first: int) -> Named:
    """The columns that count each side's wins, and the ties. The column ``first`` has the first item."""
    keys = {at: key(table.header[at]) for at in columns}
    found: Named = [(side, at) for at in columns for side, wins in _WINS.items() if wins.fullmatch(keys[at])]
    turned = words(table.header[first]) & {"b", "right", "second"} or key(table.header[first]).endswith("2")
    if turned or not set(_SIDES[0]) <= {side for side, _ in found}:
        table.fail(
            "name the counts with --answers first=NAME --answers second=NAME and any --answers tie=NAME."
        )
    return found


def tally(table: Table, free: list[int]) -> dict[str, int]:
    """The column of counts in a table that lists each winner and loser once."""
    found = [at for at in free if key(table.header[at]) in COUNTS]
    if len(found) != 1 or table.replace_columns(found, {}).to_frame().duplicated().any():
        return {}
    counts = map_cells(table.columns[found[0]], number, float)
    # A stray cell is refused later, rather than let every row count once.
    mostly_whole = 2 * ((counts % 1 == 0) & (counts >= 0)).sum() > len(counts)
    if not (mostly_whole and (np.diff(counts) != 1).any() and (counts != 1).any()):
        return {}
    warn(
        f"{table.name}: {table.listed(found)} is read as the number of such answers. "
        "If it is something else, pass --column count= with no name."
    )
    return {"count": found[0]}


def respondents(source: Source, free: list[int]) -> int | None:
    """The column of a survey that says whose answers a row holds, if there is one."""
    table = source.table
    keys = {key(table.header[at]): at for at in reversed(free)}
    found = [keys[name] for name in RESPONDENTS if name in keys]
    if free[:1] == [0]:
        first = set(table.columns[0])
        holds_names = len(first) == len(table) > 1 and all(np.isnan(number(name)) for name in first)
        apart = 0 not in source.own and all(first.isdisjoint(cells) for cells in table.columns[1:])
        found += [0] * (source.tool == "REDCap" or not key(table.header[0]) or (holds_names and apart))
    # Anonymous forms leave the address blank, or write the same word in every row.
    ids = {at: set(table.columns[at]) for at in found}
    return next((at for at in found if "" not in ids[at] and len(ids[at]) >= min(2, len(table))), None)


def grid(source: Source, roles: Roles, columns: list[int], reading: Reading) -> Named:
    """The columns that are the annotators of a wide sheet, the items of a survey, or the answers counted."""
    table = source.table
    what = {"wide": "an annotator", "survey": "an item", "counts": "an answer"}[roles.layout]
    columns = without_summaries(table, columns, what)
    # Columns whose wordings differ only in their numbers put one question.
    forms = {at: re.sub(r"\d+", "0", source.wording(at)) for at in columns}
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
        doubt.check_survey(source, roles, rest, [at for at in columns if at not in rest], reading)
    elif roles.layout == "wide":
        alike = _alike(answers, set())
        shared = {text for at in alike for text in answers[at]}
        unlike = [at for at in rest if answers[at].total() > 3 and shared.isdisjoint(answers[at])]
        doubt.check_wide(table, roles, rest, [at for at in columns if at not in rest], unlike)
    if others := [at for at in columns if at not in rest]:
        warn(
            f"{table.name}: not read as {what.split()[1]}s, as they seem to hold something else: "
            f"{table.listed(others)}. To choose the columns yourself, name each with --answers."
        )
    if roles.layout != "counts" and not repeated_questions(table, rest):
        named_so = [at for at in rest if said.get(at, set()) & known]
        doubt.warn_of_odd_names(table, {at: forms[at] for at in rest}, named_so, roles.layout)
    return [(None, at) for at in rest]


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


def kind(source: Source, roles: Roles, reading: Reading, answered: bool) -> Kind:
    """The kind, from the roles, names and answers. Words are classes; numbers may be either."""
    table, places = source.table, [column.at for column in roles.answers]
    parts = {*roles.at, *(role for column in roles.answers for role in column.ids)}
    cells = {cell for at in places for cell in pd.unique(table.columns[at])}
    if roles.layout == "counts":
        cells = {column.ids["label"] for column in roles.answers}
    names = {key(bare(table.header[at])) for at in places if roles.layout == "long"}
    controls = {control(table.columns[at]) for at in places if source.inputs is not None}
    texts = {fold_class(plain_answer(cell)) for cell in cells}
    texts -= {*NO_NUMBER, *map(fold_class, reading.missing_values)}
    if parts & {"first", "second", "winner", "loser"} or "selected" in controls:
        return "comparisons"
    ends, marked = texts & {"best", "worst"}, "ranking" in map(key, table.header)
    best_worst = names and ends and (marked or (texts == ends and (names == {"choice"} or "" in cells)))
    if "ranking" in parts or names == {"rank"} or best_worst:
        return "rankings"
    attributes = {column.ids.get("attribute") for column in roles.answers}
    if (
        "rating" in (reading.columns or ())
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
    graded = roles.layout == "survey" or set(places) & set(source.graded)
    if graded and (numeric.all() or reading.scale is None):
        if reading.scale is None:
            warn(
                f"{table.name}: its answers are numbers, so they are read as ratings. Pass --kind ratings "
                "to confirm that, or --kind classes if they are codes."
            )
        return "ratings"
    fractions = (sizes[numeric] % 1 > 0).any()
    classes = set() < names <= {"label", "class", "category"}
    # The order of two classes makes no difference.
    if numeric.all() and (roles.layout != "long" or (fractions and len(sizes) > 2 and not classes)):
        table.fail("its answers are numbers. Pass --kind ratings or --kind classes.")
    if len(sizes) > 2 and (fractions or not classes):
        warn(
            f"{table.name}: its answers are numbers, but are read as classes, in no order. If they are "
            "grades, pass --kind ratings; --kind classes confirms that they are not."
        )
    return "classes"
