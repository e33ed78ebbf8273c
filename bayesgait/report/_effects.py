"""A study's result in words: its effects, its subjects and dropouts, and how far its tables agree."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.analysis._contrast_result import Contrast
from bayesgait.core._labels import DEFAULT_ATTRIBUTE, label_counts
from bayesgait.report._contrast_plots import group_name, visit_and_arm
from bayesgait.report._wording import Finding, listed, quoted, where
from bayesgait.runs._summary import counted
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores.results._effects import summary
from bayesgait.scores.study._layout import TIME, Layout

_TOLD, _FEWEST_SHARED = 16, 5
_PART = re.compile(r"(?:C\(`?)?([^\[:]+?)`?\)?\[T\.(.*?)\](?=:|$)|([^:]+)")
"""One factor of a term as formulaic names it: a column with its level, or else a number."""


def effects(contrast: Contrast) -> Iterator[Finding]:
    """The terms that answer the formula's question: its interactions of the highest order, if it has any."""
    if contrast.posterior is None or contrast.posterior.effects is None:
        lines = (line for line in contrast.summary().split("\n") if not line.startswith("CAUTION"))
        yield from (Finding("result", "plain", line) for line in lines)
        return
    table, layout = contrast.posterior.effects.table(contrast.level), contrast.posterior.study.layout
    order = table["term"].map(lambda term: len(_PART.findall(term)))
    main = table[order == order.max()]
    yield from (
        Finding("result", "effect", _effect(row, layout, contrast.level)) for row in main[:_TOLD].itertuples()
    )
    if len(main) > _TOLD:
        yield Finding("result", "plain", f"These are the first {_TOLD} of {len(main):,} such effects.")
    if not contrast.profiles.empty:
        yield Finding("result", "plain", _subjects(layout, contrast.profiles))


def _effect(row: Any, layout: Layout, level: float) -> str:
    graded = pd.notna(getattr(row, "grade", None))
    value, *ends = (
        (row.grade, row.grade_lower, row.grade_upper) if graded else (row.estimate, row.lower, row.upper)
    )
    term, _, among = row.term.removesuffix(")").rpartition(" (")
    term, among = (term, f", {among} subjects") if among in ("within", "between") else (row.term, "")
    # What changes within subjects comes first, so that a trial reads as a change that differs by arm.
    *inner, last = sorted(_PART.findall(term), key=lambda part: (part[0] or part[2]) not in layout.within)
    what = "".join(f"{_step(layout, part, 'from {name} {low} to {high}')}, " for part in inner)
    what += "the mean grade" if graded else "the mean score"
    step = _step(layout, last, "for {name} {high} relative to {low}") + among
    named = "" if row.attribute == DEFAULT_ATTRIBUTE else f"{row.attribute}. "
    if np.isnan(value):
        return f"{named}Unknown effect: these labels say nothing of {row.term}."
    verdict, doubt = "Evidence of an effect" if row.lower * row.upper > 0 else "No clear effect", ""
    if (ends[0] * ends[1] > 0) != (row.lower * row.upper > 0):
        doubt = f" That verdict is from the unbounded scores ({row.lower:+z.2f} to {row.upper:+z.2f})."
    way = (("is lower", "is higher"), ("falls", "rises"))[bool(inner)][bool(value > 0)]
    return (
        f"{named}{verdict}: {what} {way} by {abs(value):.2f}{' grades' * graded} {step} ({value:+z.2f}, "
        f"{100 * level:g}% interval {ends[0]:+z.2f} to {ends[1]:+z.2f}).{doubt}"
    )


def _step(layout: Layout, part: tuple[str, str, str], form: str) -> str:
    name, level, number = part
    if name in layout.variables and (levels := layout.variables[name].levels):
        return form.format(name=name, low=quoted(levels[0]), high=quoted(level))
    if number in layout.described and set(layout.described[number].dropna()) == {0, 1}:
        return form.format(name=number, low=0, high=1)
    return f"for each unit of {number or f'{name} {level}'}"


def _subjects(layout: Layout, profiles: pd.DataFrame) -> str:
    """A dropout has no labelled item at the last visit."""
    profiles, (visit, arm) = profiles.dropna(subset=["subject", "arm", "visit"]), visit_and_arm(layout)

    if visit not in layout.within and not arm:  # Groups of subjects stand along the plot.
        profiles, arm = profiles.assign(arm=profiles["visit"].astype(object)), visit

    def count(rows: pd.DataFrame, noun: str) -> str:
        sizes = rows.groupby("arm", sort=False)["subject"].nunique()
        arms = listed(f"{size:,} in {group_name(arm, name)}" for name, size in sizes.items())
        return counted(rows["subject"].nunique(), noun) + f" ({arms})" * bool(arm)

    text = f"This rests on {count(profiles, 'subject' if layout.subject else 'item')}."
    if visit in layout.within and (layout.arm or TIME.search(visit)):
        last = profiles["visit"].cat.as_ordered().max()
        gone = profiles[~profiles["subject"].isin(profiles.loc[profiles["visit"] == last, "subject"])]
        lost = count(gone, "dropout") if len(gone) else "no dropouts"
        text += f" By the last visit, {group_name(visit, last)}, it has {lost}."
    return text


def kinds(posterior: ScorePosterior) -> Iterator[Finding]:
    """The correlation of what two tables see in the items that both have, free of the annotators' errors."""
    level, names = posterior.record.settings.level, posterior.study.names
    for one, other in combinations(posterior.by_table, 2):
        said, shared = [], label_counts(one.labels) * label_counts(other.labels) > 0
        for at in np.flatnonzero(shared.sum(1) >= _FEWEST_SHARED):
            x, y = (own.terms["score"][:, shared[at], at].numpy() for own in (one, other))
            x, y = ((own - own.mean(1, keepdims=True)) / own.std(1, keepdims=True) for own in (x, y))
            found = summary("r", (x * y).mean(1), level)
            said.append(
                f"{found['r']:z.2f}{where(posterior.labels.attributes[at])} ({100 * level:g}% interval "
                f"{found['lower']:z.2f} to {found['upper']:z.2f}; {shared[at].sum():,} items)"
            )
        both = f"The {names[one.at]} and the {names[other.at]}"
        text = (
            f"{both} correlate at {listed(said)}, once the annotators' errors are allowed for. The scores "
            "are what they have in common."
        )
        unknown = f"{both} share too few items to tell how far they agree."
        yield Finding("result", "plain", text) if said else Finding("unchecked", "note", unknown)
