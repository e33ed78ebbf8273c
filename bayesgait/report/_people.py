"""Findings about annotators: whose labels mislead, who has habits, who copies, and who sides with whom."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesgait.checks._evidence import Evidence
from bayesgait.checks._pair_checks import SIZE_ONLY
from bayesgait.checks._sides import Camps
from bayesgait.core._errors import name_list
from bayesgait.report._wording import Finding, expected, own_alarm, percent, quoted, tally
from bayesgait.runs._fit import Fit
from bayesgait.runs._summary import counted
from bayesgait.scores._result import ScoreFit

_VERDICTS = {
    "random": ("annotators", "Answers at random", "These labels say almost nothing about the items"),
    "reversed": ("annotators", "Uses the scale the wrong way round", "The fit turns these labels back"),
    "constant": ("annotators", "Nearly always gives one answer", "These labels say nothing about the items"),
    "differs": (
        "habits",
        "Is consistent, but sees the items otherwise than the rest",
        "That is a view of their own, and no sign of carelessness",
    ),
    "biased": ("habits", "Leans towards some answers", "The fit allows for the lean"),
    "narrow": ("habits", "Keeps to the middle of the scale", "The fit allows for that"),
}
_TOLD, _NAMED, _ITEMS = 5, 8, 3
_SAYS_NOTHING = 0.2
_MOST_ALARMS = 500


def verdicts(fit: Fit) -> Iterator[Finding]:
    table = fit.annotators().sort_values("labels", ascending=False, kind="stable")
    if not isinstance(fit, ScoreFit):  # Among classes, one answer to everything counts as a bias.
        table.loc[(table["verdict"] == "biased") & (table["reliability"] < _SAYS_NOTHING), "verdict"] = (
            "constant"
        )
    for verdict, (topic, habit, consequence) in _VERDICTS.items():
        if len(rows := table[table["verdict"] == verdict]):
            text = (
                f"{habit}: {_names(rows)} ({percent(rows['labels'].sum() / len(fit.labels))} of all labels)."
            )
            yield Finding(topic, "note", f"{text} {consequence}.", tuple(rows["annotator"][:_NAMED]))
    if len(rows := table[table["verdict"] == "unsure"]):
        text = (
            f"How reliable these are: {_names(rows)}. They gave few labels, or share few items with others, "
            "or their labels are neither clearly informative nor clearly not."
        )
        yield Finding("unchecked", "note", text)


def _names(rows: pd.DataFrame) -> str:
    names = [
        quoted(row.annotator) + ("" if row.attribute == "all" else f" on {row.attribute}")
        for row in rows[:_NAMED].itertuples()
    ]
    return ", ".join(names) + (f" and {len(rows) - _NAMED:,} more" if len(rows) > _NAMED else "")


def abstentions(fit: Fit) -> Iterator[Finding]:
    if counts := fit.labels.abstentions:
        text = (
            f"Declined to judge {counted(sum(counts['annotator'].values()), 'time')}: "
            f"{tally(counts['annotator'])}. The items were {tally(counts['item'])}. The fit leaves these out."
        )
        yield Finding("habits", "note", text)


def own_alarms(alarms: pd.DataFrame) -> Iterator[Finding]:
    """Labels that changed over time mislead. The other alarms are habits that the model lacks."""
    changed = alarms["annotator"].isin(alarms.loc[alarms["check"] == "drift", "annotator"])
    for topic, found in (("annotators", alarms[changed]), ("model", alarms[~changed])):
        names = list(found["annotator"].unique())
        for name in names[:_TOLD]:
            # A change over time explains the other alarms, so it is told first.
            rows = found[found["annotator"] == name].drop_duplicates("check")
            rows = rows.sort_values("check", key=lambda check: check != "drift", kind="stable")
            text = f"{quoted(name)} " + "; and ".join(own_alarm(row) for row in rows.itertuples()) + "."
            yield Finding(topic, "alarm", text, (name,))
        if rest := names[_TOLD:]:
            text = (
                f"The model also fails to describe the labels of {name_list(rest, _NAMED)}: see checks.csv."
            )
            yield Finding(topic, "alarm", text, tuple(rest[:_NAMED]))


def pairs(fit: Fit, evidence: Evidence) -> Iterator[Finding]:
    """Copying is alleged only of a pair whose agreement nothing else explains."""
    table = evidence.table[evidence.table["other"].notna()]
    alarm, size_only = table["alarm"].to_numpy(), (table["detail"] == SIZE_ONLY).to_numpy()
    tastes = isinstance(fit, ScoreFit) and "taste" in fit.posterior.terms
    alone = _stand_out(table, None if tastes else evidence.camps) & ~size_only
    cause = "One may be copying the other: their tastes do not explain it."
    if not tastes:
        cause = "One may be copying the other, or the two may see the items in a way that nobody else does."
    for row in table[alone][:_TOLD].itertuples():
        text = (
            f"{quoted(row.annotator)} and {quoted(row.other)} gave the same answer to "
            f"{percent(row.observed)} of {row.labels:,} shared questions, where the model expects "
            f"{expected(row)}. {cause} The fit counts them as two opinions, so it is too sure: refit without "
            "one of them."
        )
        yield Finding("annotators", "alarm", text, (row.annotator, row.other))
    if len(rest := table[alone][_TOLD:]):
        yield Finding("annotators", "alarm", f"Other pairs that agree too often: {_some_pairs(rest)}.")
    if len(rows := table[alarm & size_only]):
        text = (
            f"Some annotators agree on how large a difference is more often than expected: "
            f"{_some_pairs(rows)}. "
            "They agree much less on its direction, which points to a shared way of using the scale."
        )
        yield Finding("model", "alarm", text)
    if len(rows := table[alarm & ~alone & ~size_only]):
        text = (
            f"In {len(rows):,} of {counted(len(table), 'pair')} of annotators, the two agree more often than "
            f"independent errors explain: {_some_pairs(rows)}. Some questions may mislead everyone, or these "
            "annotators may share a taste."
        )
        yield Finding("model", "alarm", text)


def _stand_out(table: pd.DataFrame, camps: Camps | None) -> np.ndarray:
    """Alarms that stand out among their two members' other pairs; within a camp, among the camp's."""
    excess = (table["observed"] - table["expected"]).to_numpy()
    codes, names = pd.factorize(table[["annotator", "other"]].to_numpy().T.ravel())
    first, second = codes.reshape(2, -1)
    within = []
    if camps is not None:
        for _, camp in camps.annotators[camps.annotators["camp"] != ""].groupby(["factor", "camp"]):
            member = pd.Series(names).isin(camp["annotator"]).to_numpy()
            within.append(member[first] & member[second])
    alone = np.zeros(len(table), dtype=bool)
    for at in np.flatnonzero(table["alarm"])[:_MOST_ALARMS]:
        related = np.isin(first, (first[at], second[at])) | np.isin(second, (first[at], second[at]))
        related = next((camp.copy() for camp in within if camp[at] and camp.sum() > 1), related)
        related[at] = False
        alone[at] = not related.any() or excess[at] > 0.03 + 2 * np.quantile(excess[related], 0.8)
    return alone


def _some_pairs(rows: pd.DataFrame) -> str:
    shown = ", ".join(f"{quoted(row.annotator)} with {quoted(row.other)}" for row in rows[:3].itertuples())
    return shown + (f" and {len(rows) - 3:,} more" if len(rows) > 3 else "")


def camps(fit: Fit, found: Camps) -> Iterator[Finding]:
    for factor, rows in found.annotators.groupby("factor"):
        one, other = (list(rows.loc[rows["camp"] == camp, "annotator"]) for camp in "AB")
        items = found.items[found.items["factor"] == factor][:_ITEMS]
        several = len(fit.labels.attributes) > 1
        about = ", ".join(quoted(row.item) + f" on {row.attribute}" * several for row in items.itertuples())
        opening = (
            "There are two camps of annotators" if factor == 1 else "A second division cuts across those"
        )
        if one and other:
            text = f"{opening}: {name_list(one, _NAMED)} against {name_list(other[::-1], _NAMED)}."
        elif one or other:
            text = f"A group of annotators see the items their own way: {name_list(one + other, _NAMED)}."
        else:
            text = "Annotators divide over some items, but nobody gave enough labels to be placed in a camp."
        text += f" They differ most on {about}."
        if factor == 1:
            text += " One result per item is a compromise: look at the instructions, or fit each camp alone."
        yield Finding("model", "alarm", text, (*one[:_NAMED], *other[::-1][:_NAMED]))
