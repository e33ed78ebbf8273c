"""Findings about single annotators: whose labels mislead, and who has which habits."""

from collections import Counter
from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from bayesgait.checks._alarms import FEWEST
from bayesgait.checks._evidence import Evidence
from bayesgait.checks._others import CLEAR, severity
from bayesgait.checks._questions import Questions
from bayesgait.report._wording import Finding, listed, own_alarm, percent, quoted, where
from bayesgait.runs._fit import Fit
from bayesgait.runs._summary import counted

_VERDICTS = {
    "random": "Answers at random: {}. These labels say almost nothing about the items.",
    "reversed": "Uses the scale the wrong way round: {}. The fit turns these labels back.",
    "constant": "Nearly always gives one answer: {}. These labels say nothing about the items.",
    "differs": "Is consistent, but sees the items otherwise than the rest: {}. That is a view of their own, "
    "and no sign of carelessness.",
    "narrow": "Keeps to the middle of the scale: {}. The fit allows for that.",
}
_MISLEADS = ("random", "reversed", "constant")
_TOLD, _SAYS_NOTHING, _WELL_SHORT = 5, 0.2, 0.8


def describe(evidence: Evidence) -> list[Finding]:
    """A precise account of how someone errs takes the place of their verdict and their other alarms."""
    fit, questions = evidence.fit, evidence.questions
    found = [*_swaps(evidence)] if fit.labels.kind == "classes" else [*_split_habits(evidence.table)]
    told, table = [name for finding in found for name in finding.annotators], fit.annotators()
    table = table[~table["annotator"].isin(told)].sort_values("reliability", kind="stable")
    if fit.labels.kind == "classes":  # There, one answer to everything counts as a bias.
        silent = (table["verdict"] == "biased") & (table["reliability"] < _SAYS_NOTHING)
        table.loc[silent, "verdict"] = "constant"
    alarms = evidence.table.query("alarm")
    found += _own_alarms(alarms[alarms["other"].isna() & ~alarms["annotator"].isin(told)])
    for verdict, form in _VERDICTS.items():
        if len(rows := table[table["verdict"] == verdict]):
            share, misleads = percent(rows["labels"].sum() / len(fit.posterior.labels)), verdict in _MISLEADS
            text = form.format(f"{listed(_names(rows))} ({share} of all labels)")
            gist = "some annotators mislead, which the fit allows for" * misleads
            found.append(
                Finding("annotators" if misleads else "habits", "note", text, (*rows["annotator"],), gist)
            )
    sound = table[~table["verdict"].isin(_MISLEADS)]
    if fit.labels.kind == "ratings":
        found += _severities(questions, {*told, *table.drop(sound.index)["annotator"]})
    elif len(rows := sound[sound["verdict"] == "biased"]):
        leans = [f"{name} to {_lean(row)}" for name, row in zip(_names(rows), rows.itertuples(), strict=True)]
        text = f"Leans one way, which the fit allows for: {listed(leans)}."
        found.append(Finding("habits", "note", text, tuple(rows["annotator"])))
    return [*found, *_least_reliable(sound), *_abstentions(fit), *_unsure(table)]


def _names(rows: pd.DataFrame) -> list[str]:
    return [quoted(row.annotator) + where(row.attribute) for row in rows.itertuples()]


def _lean(row: pd.Series) -> str:
    if hasattr(row, "favourite"):
        return f"the class {quoted(row.favourite)}"
    return f"the {'first' if row.bias > 0 else 'second'} item of a pair"


def _swaps(evidence: Evidence) -> Iterator[Finding]:
    """Classes that an annotator mostly, and beyond chance, gives each other's names."""
    names, everyone = [quoted(name) for name in evidence.fit.labels.scale], evidence.tallies[0].observed[:-1]
    said, most, right = everyone.argmax(2), everyone.max(2), everyone.diagonal(0, 1, 2)
    moved = (2 * most > everyone.sum(2)) & (most - right > 2 * np.sqrt(most + right))
    moved &= np.take_along_axis(moved, said, 1)
    for who in np.flatnonzero(moved.any(1)):
        if len(set(said[who, moved[who]])) < 2:
            continue
        pairs = [(at, said[who, at]) for at in np.flatnonzero(moved[who])]
        swaps = [
            f"{names[one]} with {names[other]}"
            if (other, one) in pairs
            else f"{names[other]} for {names[one]}"
            for one, other in pairs
            if one < other or (other, one) not in pairs
        ]
        name = evidence.questions.names[who]
        text = (
            f"{quoted(name)} swaps classes: {listed(swaps)}. They agree with the others' consensus on "
            f"{percent(right[who].sum() / everyone[who].sum())} of {everyone[who].sum():,} labels. Ask "
            "whether they mixed up the names, and if so correct their labels."
        )
        yield Finding("annotators", "alarm", text, (name,), "an annotator swaps classes", "swaps classes")


def _split_habits(table: pd.DataFrame) -> Iterator[Finding]:
    """Annotators who follow the others on some attributes only, in a way that the fit has missed."""
    for name, rows in table[table["check"] == "following"].groupby("annotator", sort=False):
        z = rows["observed"] * np.sqrt(rows["labels"])
        lost = rows["alarm"] & (rows["observed"] < rows["expected"]) & (z.abs() < CLEAR)
        ways = {
            "uses the scale the wrong way round on": rows[z <= -CLEAR],
            "hardly follows the others on": rows[lost],
            "but agrees with the others on": rows[z >= CLEAR],
        }
        if rows["alarm"].any() and z.max() >= CLEAR and (lost.any() or z.min() <= -CLEAR):
            said = ", ".join(
                f"{way} {listed([f'{row.attribute} ({row.observed:z.2f})' for row in own.itertuples()])}"
                for way, own in ways.items()
                if len(own)
            )
            text = (
                f"{quoted(name)} {said}. The figures are correlations with the others' mean grade. The fit "
                "weighs all of their labels alike: correct them, or refit with --per-attribute."
            )
            gist = "an annotator errs on some attributes only"
            yield Finding("annotators", "alarm", text, (name,), gist, "varies by attribute")


def _own_alarms(alarms: pd.DataFrame) -> Iterator[Finding]:
    """Labels that changed over time mislead. The other alarms are habits that the model lacks."""
    changed = alarms["annotator"].isin(alarms.loc[alarms["check"] == "drift", "annotator"])
    for topic, found, gist in (
        ("annotators", alarms[changed], "an annotator changed over time"),
        ("model", alarms[~changed], "the model misses some annotators' habits"),
    ):
        names: list[Hashable] = list(found["annotator"].dropna().unique())
        for name in names[:_TOLD]:
            # A change over time explains the other alarms, so it is told first.
            rows = found[found["annotator"] == name].drop_duplicates("check")
            rows = rows.sort_values("check", key=lambda check: check != "drift", kind="stable")
            text = f"{quoted(name)} " + "; and ".join(own_alarm(row) for row in rows.itertuples()) + "."
            yield Finding(topic, "alarm", text, (name,), gist)
        if rest := names[_TOLD:]:
            text = f"There are alarms of the same kind for {listed(map(quoted, rest))}: see checks.csv."
            yield Finding(topic, "alarm", text, tuple(rest), gist)


def _severities(questions: Questions, misleading: set[Hashable]) -> Iterator[Finding]:
    labels = questions.labels
    effect, clear = severity(questions, np.array([name not in misleading for name in labels.annotators]))
    for sign, habit, way in ((1, "severe", "higher"), (-1, "lenient", "lower")):
        size = np.where(clear, sign * effect, 0)
        people = [who for who in np.argsort(-size.max(1), kind="stable") if size[who].max() > 0]
        said = []
        for who in people:
            own = [at for at in np.argsort(-size[who]) if size[who, at] > 0]
            sizes = (f"{size[who, at]:.2f}{where(labels.attributes[at])}" for at in own)
            said.append(f"{quoted(labels.annotators[who])} (by {listed(sizes, 4)})")
        if said:
            text = (
                f"Grades {way} than the panel, which is {habit} if a high grade is bad: {listed(said)}. The "
                "figures are in grades, on the same items. The fit allows for them."
            )
            yield Finding("habits", "note", text, tuple(labels.annotators[who] for who in people))


def _least_reliable(sound: pd.DataFrame) -> Iterator[Finding]:
    """Named only if their interval is below the panel's median, and they fall well short of it."""
    sound = sound[sound["labels"] >= FEWEST].dropna(subset="reliability")
    middle = sound.groupby("attribute")["reliability"].transform("median")
    rows = sound[(sound["reliability_upper"] < middle) & (sound["reliability"] < _WELL_SHORT * middle)]
    if said := [
        f"{name} ({value:.2f})" for name, value in zip(_names(rows), rows["reliability"], strict=True)
    ]:
        text = (
            f"Well below the panel's usual reliability of {middle[rows.index[0]]:.2f}: {listed(said, _TOLD)}."
        )
        yield Finding("annotators", "note", f"{text} The fit gives their labels less weight.")


def _abstentions(fit: Fit) -> Iterator[Finding]:
    if counts := fit.labels.abstentions:
        by, of = (
            listed((f"{quoted(name)} ({count:,})" for name, count in Counter(counts[key]).most_common()), 5)
            for key in ("annotator", "item")
        )
        times = counted(sum(counts["annotator"].values()), "time")
        text = f"Declined to judge {times}: {by}. The items were {of}. The fit leaves these out."
        yield Finding("habits", "note", text)


def _unsure(table: pd.DataFrame) -> Iterator[Finding]:
    if len(rows := table[table["verdict"] == "unsure"].sort_values("labels", ascending=False, kind="stable")):
        text = (
            f"Whether to trust {listed(_names(rows))}. They gave few labels, or share few items with others, "
            "or their labels are neither clearly informative nor clearly not."
        )
        yield Finding("unchecked", "note", text)
