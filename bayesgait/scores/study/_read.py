"""Reading a study's tables of items and annotators, as people really keep them."""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids, absent, positions, take
from bayesgait.core._labels import Labels
from bayesgait.scores.study._formula import read_formula
from bayesgait.scores.study._layout import Layout
from bayesgait.scores.study._study import Study, aligned
from bayesgait.scores.study._variables import as_text, column_named, required_column
from bayesgait.tables._file import read_table
from bayesgait.tables._headers import ALIASES, key
from bayesgait.tables._spelling import fold_class, twins
from bayesgait.tables._truth import read_items

_SUBJECT = re.compile(r"(subject|person|patient|participant|walker|child|animal|cow|horse|dog)(id)?")
_ARM = re.compile(r"(arm|group|treatment|drug|allocation|intervention)+")
_SITE = re.compile(r"(site|centre|center|clinic|hospital|farm|herd)(id)?")
_VISIT = re.compile(r"visit|time|timepoint|week|session|phase|period")
_SAME_VISIT = ({"before", "pre", "baseline", "bl"}, {"after", "post"})
_SPACING = re.compile(r"[\s_]|(?<=[^\W\d])-(?=[^\W\d])")
_FEWEST_SUBJECTS = 6


def read_study(
    tables: Sequence[Labels],
    items: Any = None,
    annotators: Any = None,
    *,
    subject: str | None = None,
    formula: str | None = None,
    baselines: Sequence[Hashable] = (),
) -> Study:
    """Check the tables against each other and the formula. ``subject="item"`` makes each item a subject."""
    tables = aligned(tuple(tables))
    labels, cautions = tables[0], list[str]()
    if items is None and subject not in (None, "item"):
        raise InputError("--subject names a column of --items, which is not given.")
    if annotators is not None:
        annotators = described_annotators(annotators, labels.annotators)
    if items is not None:
        source, items = _name(items, "items"), described_items(items, labels.items)
        used = [column_named(items, name) for name in read_formula(formula or "1").variables]
        labelled = items[positions(labels.items, items["item"]) >= 0]
        subject, cautions = _subject_column(labelled, subject, used, source)
        if subject is not None:
            items, doubts = _told_apart(items, subject, used, source)
            cautions += doubts
    subject = None if subject == "item" else subject
    study = Study(tables, items, annotators, subject, formula, tuple(map(str, baselines)))
    if items is not None:
        cautions += _check_groups(study.layout, items, source)
    needed = any(own.source == "annotator" != own.name for own in study.layout.variables.values())
    if needed and (missing := absent(labels.annotators, annotators["annotator"])):
        raise InputError(f"The table of annotators lacks {name_list(missing)}. Add their rows.")
    checked = replace(study, cautions=tuple(cautions))
    vars(checked)["layout"] = study.layout  # It has refused any bad formula, and need not be made again.
    return checked


def described_items(source: Any, known: Ids = ()) -> pd.DataFrame:
    return _as_text(read_items(source), "item", _name(source, "items"), known)


def described_annotators(source: Any, known: Ids = ()) -> pd.DataFrame:
    table = read_table(source)
    at = table.find(ALIASES["annotator"], "annotator")
    if at is None:
        table.fail(f"no column 'annotator'. The columns are {table.listed()}.")
    names = table.ids(table.columns[at], "annotator")
    table.refuse(
        pd.Series(names).astype(str).duplicated().to_numpy(), "the annotator {} is listed twice.", names
    )
    rows = table.to_frame()
    if (named := rows.columns[rows.columns != ""]).has_duplicates:
        table.fail(f"several columns are named {str(named[named.duplicated()][0])!r}.")
    return _as_text(rows[named].assign(annotator=names), "annotator", _name(source, "annotators"), known)


def _name(source: Any, noun: str) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"The table of {noun}"


def _as_text(rows: pd.DataFrame, noun: str, source: str, known: Ids) -> pd.DataFrame:
    if known and (positions(known, rows[noun]) < 0).all():
        raise InputError(
            f"{source}: none of its {noun}s has labels. The labels' {noun}s are {name_list(known)}."
        )
    text = {str(name): as_text(cells) for name, cells in rows.items()} | {noun: rows[noun].map(str)}
    return pd.DataFrame(text, dtype=object).reset_index(drop=True)


def _subject_column(
    items: pd.DataFrame, asked: str | None, used: list[str | None], source: str
) -> tuple[str | None, list[str]]:
    """The column that was asked for or plainly names subjects, if its values repeat; and any caution."""
    sizes = {name: cells[cells != ""].map(fold_class).value_counts() for name, cells in items.items()}
    if asked is not None:
        column = required_column(items, asked, source)
        return column if sizes[column].max() > 1 else None, []
    others = [name for name in items if name not in ("item", *used) and len(sizes[name]) > 1]
    if named := [name for name in others if _SUBJECT.fullmatch(key(name))]:
        column = max(named, key=lambda name: (key(name) == "subject", len(sizes[name])))
        if sizes[column].max() > 1 and key(column) != "subject":
            warn(
                f"{source}: several items share a {column!r}, so that column is taken for the subjects. "
                "Name another with --subject, or count each item as a subject with --subject item."
            )
        return column if sizes[column].max() > 1 else None, []
    likely = [
        name
        for name in others
        if len(sizes[name]) >= _FEWEST_SUBJECTS and sizes[name][sizes[name] > 1].sum() > 0.75 * len(items)
    ]
    return None, [
        f"Each item is counted as a subject, but the {len(items):,} items have only {len(sizes[column]):,} "
        f"values of {column!r}. If that column names the subjects, the intervals are wrong: pass "
        f"--subject {column}. If every item is a different subject, pass --subject item."
        for column in sorted(likely, key=lambda name: len(sizes[name]))[-1:]
    ]


def _told_apart(
    items: pd.DataFrame, subject: str, used: list[str | None], source: str
) -> tuple[pd.DataFrame, list[str]]:
    """Subjects are often numbered from 1 in each arm or site. Those get ids of their own."""
    cautions = []
    for name in (name for name in items if _ARM.fullmatch(key(name)) or _SITE.fullmatch(key(name))):
        rows = items[(items[subject] != "") & (items[name] != "")].map(fold_class)
        several = rows[name].groupby(rows[subject]).nunique() > 1
        if not several.any():
            continue
        traits = " and ".join(_changing_traits(rows, subject, name))
        if traits or (_SITE.fullmatch(key(name)) and _at_once(rows, subject, name)):
            why = f"has another {traits} in each" if traits else "has the same visit in more than one"
            warn(f"{source}: the same {subject!r} {why} {name!r}, so those are taken for different subjects.")
            own = items[subject] + " (" + items[name].map(fold_class) + ")"
            items = items.assign(**{subject: own.where(items[subject] != "", "")})
        elif several.mean() < 0.25 and name in used and _ARM.fullmatch(key(name)):
            moved = items.loc[rows.index[rows[subject].isin(several.index[several])]]
            raise InputError(
                f"{source}: the subjects {name_list(moved[subject].unique())} are in more than one {name!r}, "
                f"and the others are not. Check their items, {name_list(moved['item'], 8)}."
            )
        else:
            cautions.append(
                f"{several.sum():,} of the {len(several):,} values of {subject!r} occur in more than one "
                f"{name!r}, and each is taken for one subject, as in a crossover. If subjects were numbered "
                f"afresh in each {name!r}, the results are wrong: give each an id of their own."
            )
    return items, cautions


def _at_once(rows: pd.DataFrame, subject: str, site: str) -> bool:
    """Whether several ids are at two sites for one visit, as nobody who moved would be."""
    visits = [name for name in rows if _VISIT.fullmatch(key(name))]
    twice = rows.groupby([subject, *visits])[site].nunique() > 1
    return bool(visits) and twice.groupby(level=0).any().sum() >= 2


def _changing_traits(rows: pd.DataFrame, subject: str, group: str) -> Iterator[str]:
    """What no crossover changes, and yet differs between the groups that share an id."""
    for name in rows:
        if key(name) in ("sex", "gender"):
            values, slack = rows[name].where(rows[name] != "").rank(method="dense"), 0.0
        elif re.match("age|birth", key(name)):
            values, slack = pd.to_numeric(rows[name], errors="coerce"), 3.0
        else:
            continue
        inside, across = (values.groupby([rows[by] for by in keys]) for keys in ([subject, group], [subject]))
        steady = (inside.max() - inside.min()).max() <= slack
        if steady and (across.max() - across.min() > slack).sum() >= 2:
            yield name


def _check_groups(layout: Layout, items: pd.DataFrame, source: str) -> list[str]:
    described, cautions = layout.described, []
    for name in described.columns[1:]:
        if described[name].dtype != "category":
            continue
        if alike := twins(items[column_named(items, name)].to_numpy(object), fold_class):
            warn(f"{source}: {name_list(alike[0])} in the column {name!r} were read as one.")
        sizes = described[name].value_counts() if name in layout.formula.variables else pd.Series()
        members = {
            level: set(described[layout.subject or "item"][described[name] == level]) for level in sizes.index
        }
        for usual, rare in combinations(sizes.index, 2):
            both = bool(members[usual] & members[rare])
            if _misspelt(rare, usual, seldom=sizes[rare] <= 0.2 * sizes[usual], together=both):
                raise InputError(
                    f"{source}: the items {name_list(described['item'][described[name] == rare])} have "
                    f"{rare!r} in the column {name!r}, where others have {usual!r}. If they are the same, "
                    "spell them alike, and if not, give them names that differ more."
                )
    for name in items if layout.subject and layout.effects.names and not layout.within else ():
        visits = items[name].groupby(items[layout.subject]).nunique()
        if _VISIT.fullmatch(key(name)) and (visits > 1).mean() > 0.5:
            cautions.append(
                f"Subjects have several values of {name!r}, and these effects pool them. To ask whether the "
                f'groups changed differently, use --formula "{layout.formula.variables[0]}*{name}".'
            )
    if not layout.inside.all():
        outside = take(described["item"], np.flatnonzero(~layout.inside))
        if layout.inside.sum() < 3:
            raise InputError(
                f"{source} leaves too few items: {name_list(outside)} are missing or have a blank."
            )
        cautions.append(
            f"The items {name_list(outside)} are not in the table of items, or have a blank in "
            f"{name_list(described.columns[1:])}. They are scored, but left out of the effects and the "
            "subjects."
        )
    return cautions


def _misspelt(one: str, other: str, *, seldom: bool, together: bool) -> bool:
    """Whether two groups are one. The first may be ``seldom`` beside the other; a subject may be in both."""
    if _SPACING.sub("", fold_class(one)) == _SPACING.sub("", fold_class(other)):
        return True
    short, long = sorted((key(one), key(other)), key=len)
    if re.findall(r"\d+", short) != re.findall(r"\d+", long):
        return False
    if not together and any({short, long} <= names for names in _SAME_VISIT):
        return True
    letters = iter(long)
    shortened = short[0] == long[0] and all(letter in letters for letter in short)
    if shortened and not together and re.fullmatch(r"\D+\d+", short):  # As "wk2" is of "week2".
        return True
    opposed = short != long and long.endswith(short)  # As "untreated" or "female" is.
    return seldom and not opposed and (shortened or SequenceMatcher(None, short, long).ratio() >= 0.75)
