"""What the checks found, in plain words."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesgait.checks._alarms import FEWEST
from bayesgait.checks._evidence import Evidence
from bayesgait.core._errors import name_list
from bayesgait.core._labels import components
from bayesgait.report._wording import expected, general_alarm, own_alarm, percent, quoted
from bayesgait.runs._fit import Fit
from bayesgait.runs._summary import counted

TOPICS = {
    "annotators": "Whom to distrust",
    "model": "What the model fails to explain",
    "fit": "Whether the fit converged",
    "unchecked": "What could not be checked",
}
CHECKS = {
    "confusion": "confusion against the others' consensus",
    "grade_use": "use of each answer",
    "pair_agreement": "agreement between two annotators",
    "factions": "factions",
    "alpha": "Krippendorff's alpha",
    "side_bias": "left/right bias",
    "intransitive": "intransitive triples",
    "drift": "early against late labels",
    "calibration": "calibration",
}
_VERDICTS = {
    "random": "Answers at random. These labels say almost nothing about the items",
    "reversed": "Uses the scale the wrong way round. The fit turns these labels back",
    "biased": "Leans towards some answers. The fit allows for the lean",
    "narrow": "Keeps to the middle of the scale. The fit allows for that",
}
_TOLD = 5
_NAMED = 8
_MEMBER = 2.5


@dataclass(frozen=True)
class Finding:
    """``tone`` is ``alarm``, ``note`` or ``good``; ``annotators`` are those whom the text names."""

    topic: str
    tone: str
    text: str
    annotators: tuple[Hashable, ...] = ()


def find(fit: Fit, evidence: Evidence) -> list[Finding]:
    table = evidence.table
    alarms = table[table["alarm"]]
    own = alarms[alarms["annotator"].notna() & alarms["other"].isna()]
    copies, crowd = _pairs(table[table["other"].notna()])
    people = [*copies, *_annotators(own), *_verdicts(fit)]
    model = [*_factions(fit, evidence), *crowd, *_whole_table(alarms[alarms["annotator"].isna()])]
    made = table["tail"].notna()
    if not people:
        people = [_nobody(fit, int(table.loc[made, "annotator"].nunique()))]
    if not made.any():
        model = [Finding("model", "note", "Not known: there are too few labels for any check.")]
    elif not model:
        text = "Nothing beyond what is said of the annotators above."
        if alarms.empty:
            text = (
                f"Nothing was found: the labels pass all {counted(made.sum(), 'check')} that could be made."
            )
        model = [Finding("model", "good" if alarms.empty else "note", text)]
    return [*people, *model, *_convergence(fit), *_unchecked(fit, table)]


def _nobody(fit: Fit, checked: int) -> Finding:
    if len(fit.labels.annotators) == 1:
        return Finding("annotators", "note", "Not known: there is one annotator, and nobody to compare with.")
    if not checked:
        return Finding("annotators", "note", "Not known: no annotator gave enough labels to tell.")
    return Finding("annotators", "good", f"No single annotator stands out among the {checked:,} checked.")


def _verdicts(fit: Fit) -> Iterator[Finding]:
    table = fit.annotators().sort_values("labels", ascending=False, kind="stable")
    for verdict, meaning in _VERDICTS.items():
        rows = table[table["verdict"] == verdict]
        if rows.empty:
            continue
        names = [
            repr(str(row.annotator)) + ("" if row.attribute == "all" else f" on {row.attribute}")
            for row in rows[:_NAMED].itertuples()
        ]
        rest = f" and {len(rows) - _NAMED:,} more" if len(rows) > _NAMED else ""
        share = rows["labels"].sum() / len(fit.labels)
        habit, consequence = meaning.split(". ")
        text = f"{habit}: {', '.join(names)}{rest} ({percent(share)} of all labels). {consequence}."
        yield Finding("annotators", "note", text, tuple(rows["annotator"][:_NAMED]))


def _pairs(pairs: pd.DataFrame) -> tuple[list[Finding], list[Finding]]:
    """Pairs that stand out even among their members' other pairs, and a word on the rest."""
    excess = (pairs["observed"] - pairs["expected"]).to_numpy()
    first, second = pd.factorize(pairs[["annotator", "other"]].to_numpy().T.ravel())[0].reshape(2, -1)
    alarm = pairs["alarm"].to_numpy()
    alone = np.zeros(len(pairs), dtype=bool)
    for at in np.flatnonzero(alarm)[:500]:
        related = np.isin(first, (first[at], second[at])) | np.isin(second, (first[at], second[at]))
        related[at] = False
        alone[at] = not related.any() or excess[at] > 0.03 + 2 * np.quantile(excess[related], 0.8)
    copies = [
        Finding(
            "annotators",
            "alarm",
            f"{quoted(row.annotator)} and {quoted(row.other)} gave the same answer to "
            f"{percent(row.observed)} of {row.labels:,} shared questions, where the model expects "
            f"{expected(row)}. One may be copying the other. The fit counts them as two opinions, so it is "
            "too sure: refit without one of them.",
            (row.annotator, row.other),
        )
        for row in pairs[alone][:_TOLD].itertuples()
    ]
    if len(rest := pairs[alone][_TOLD:]):
        text = f"Other pairs that agree too often: {_some_pairs(rest)}."
        copies.append(Finding("annotators", "alarm", text))
    crowd = []
    if len(rows := pairs[alarm & ~alone]):
        text = (
            f"In {len(rows):,} of {counted(len(pairs), 'pair')} of annotators, the two agree more often than "
            f"independent errors explain: {_some_pairs(rows)}. Some questions may mislead everyone, or these "
            "annotators may share a taste."
        )
        crowd.append(Finding("model", "alarm", text))
    return copies, crowd


def _some_pairs(rows: pd.DataFrame) -> str:
    shown = ", ".join(f"{quoted(row.annotator)} with {quoted(row.other)}" for row in rows[:3].itertuples())
    return shown + (f" and {len(rows) - 3:,} more" if len(rows) > 3 else "")


def _factions(fit: Fit, evidence: Evidence) -> Iterator[Finding]:
    table, tastes = evidence.table, evidence.tastes
    row = table[table["check"] == "factions"].iloc[0]
    if tastes is None or not row["alarm"]:
        return
    pull = tastes.loadings * row["observed"]
    least = min(_MEMBER, np.sort(np.abs(pull))[-3])
    one, other = (
        [fit.labels.annotators[at] for at in members]
        for members in (tastes.annotators[pull >= least], tastes.annotators[pull <= -least][::-1])
    )
    text = (
        f"A group of annotators make the same mistakes as each other: {name_list(one, _NAMED)}. They "
        "may share a "
        "taste, or be misled by the same items. The fit takes their labels as independent, so it is too sure."
    )
    if other:
        text = (
            "There are two camps of annotators, which disagree about the same items: "
            f"{name_list(one, _NAMED)} "
            f"against {name_list(other, _NAMED)}. One result per item is a compromise between them: "
            "look at the "
            "instructions, or fit each camp alone."
        )
    yield Finding("model", "alarm", text, (*one[:_NAMED], *other[:_NAMED]))


def _annotators(alarms: pd.DataFrame) -> Iterator[Finding]:
    """One finding for each of the worst few, with the worst alarm of each check."""
    names = list(alarms["annotator"].unique())
    for name in names[:_TOLD]:
        rows = alarms[alarms["annotator"] == name]
        # A change over time explains the other alarms, so it is told first.
        rows = rows.sort_values("check", key=lambda check: check != "drift", kind="stable").drop_duplicates(
            "check"
        )
        text = f"{quoted(name)} " + "; and ".join(own_alarm(row) for row in rows.itertuples()) + "."
        yield Finding("annotators", "alarm", text, (name,))
    if rest := names[_TOLD:]:
        text = f"The model also fails to describe the labels of {name_list(rest, _NAMED)}: see checks.csv."
        yield Finding("annotators", "alarm", text, tuple(rest[:_NAMED]))


def _whole_table(alarms: pd.DataFrame) -> Iterator[Finding]:
    for _, rows in alarms[alarms["check"] != "factions"].groupby("check", sort=False):
        more = f" ({counted(len(rows) - 1, 'more alarm')} of this kind.)" if len(rows) > 1 else ""
        yield Finding("model", "alarm", general_alarm(next(rows.itertuples())) + more)


def _convergence(fit: Fit) -> Iterator[Finding]:
    stages = fit.posterior.record.stages
    for stage in stages:
        if stage.converged is False:
            text = f"No: '{stage.stage}' had not converged after {counted(stage.steps, 'step')}."
            yield Finding("fit", "alarm", text)
    if stages[-1].converged and fit.converged:
        yield Finding("fit", "good", f"Yes, after {counted(stages[-1].steps, 'step')}.")
    elif fit.converged:
        yield Finding(
            "fit", "note", f"It ran its set {counted(stages[-1].steps, 'step')}, with no test of convergence."
        )
    if "rhat" in (found := stages[-1].details):
        text = (
            f"The largest R-hat is {found['rhat']:.3f} and the smallest effective sample size "
            f"{found['ess']:,.0f}, with {counted(found['divergences'], 'divergence')}."
        )
        yield Finding("fit", "note", text)
    if fit.posterior.draw_count == 1:
        text = (
            "This run is a point estimate. It has no intervals, and its replicates leave out the doubt about "
            "the estimate, so alarms come more readily."
        )
        yield Finding("fit", "note", text)


def _unchecked(fit: Fit, table: pd.DataFrame) -> Iterator[Finding]:
    if fit.posterior.record.inputs is None and (parts := components(fit.labels).max()) > 1:
        text = f"How items compare across the {parts:,} groups of items that no comparison links."
        yield Finding("unchecked", "note", text)
    skipped = table[table["tail"].isna()]
    few = skipped[skipped["annotator"].notna()].groupby("check", sort=False)["annotator"].nunique()
    if len(few):
        everyone = counted(len(fit.labels.annotators), "annotator")
        groups = (
            f"{count:,} of {everyone} for {_titles(checks.index)}" for count, checks in few.groupby(few)
        )
        text = f"Too few usable labels (under {FEWEST}) from {'; from '.join(groups)}. That is not a pass."
        yield Finding("unchecked", "note", text)
    for (check, why), rows in skipped[skipped["annotator"].isna()].groupby(["check", "status"], sort=False):
        about = rows["attribute"].dropna()
        if check == "pair_agreement":
            why = f"{why} ({'; '.join(rows['detail'])})"
        elif check == "intransitive":
            why = f"there are under {FEWEST} triples of items in which each two were compared"
        elif len(about) and len(fit.labels.attributes) > 1:
            why = f"{why} on {name_list(about)}"
        elif check == "calibration" and len(rows) < (table["check"] == check).sum():
            continue  # Chances that the model hardly ever gives need no check.
        yield Finding("unchecked", "note", f"{CHECKS[check][0].upper()}{CHECKS[check][1:]}: {why}.")


def _titles(checks: Iterable[str]) -> str:
    return ", ".join(CHECKS[check] for check in checks)
