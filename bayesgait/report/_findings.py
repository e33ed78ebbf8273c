"""What the checks found, in plain words."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgait.analysis._contrast_result import Contrast
from bayesgait.checks._alarms import FEWEST, TOO_SPARSE
from bayesgait.checks._evidence import Evidence
from bayesgait.checks._sensitivity import SPREAD, sensitivity
from bayesgait.checks._split_panel import NOMINAL
from bayesgait.core._errors import name_list
from bayesgait.report import _effects, _groups, _people
from bayesgait.report._wording import Finding, general_alarm, listed, percent, quoted
from bayesgait.runs._fit import Fit
from bayesgait.runs._summary import counted, unconverged
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.inference._find_camps import find_camps
from bayesgait.scores.study._study import components

TOPICS = {
    "verdict": "Verdict",
    "result": "Result",
    "annotators": "Whom to distrust",
    "habits": "Annotators' habits",
    "model": "What the model fails to explain",
    "priors": "What rests on a prior",
    "panels": "Whether two halves of the panel agree",
    "fit": "Whether the fit converged",
    "unchecked": "What could not be checked",
}
CHECKS = {
    "confusion": "confusion against the others' consensus",
    "following": "correlation with the others, by attribute",
    "grade_use": "use of each answer",
    "pair_agreement": "agreement between two annotators",
    "factions": "camps",
    "alpha": "overall agreement",
    "side_bias": "left/right bias",
    "intransitive": "intransitive triples",
    "drift": "early against late labels",
    "calibration": "calibration",
}
_NO_CAMPS_KNOWN = (
    "Camps: this design is too sparse to show them, so that is not a pass. To find out, have four annotators "
    "or more judge many of the same items."
)
_NO_SIGNAL = re.compile("no signal|by chance")
_LEAST_CORRELATION = 0.3
"""Between two halves' scores. Below it, they can agree only because their intervals are wide."""


def find(
    fit: Fit, tables: dict[str, Evidence], contrast: Contrast | None, panels: pd.DataFrame | None
) -> list[Finding]:
    """The verdict, then all that it rests on. ``panels`` is the split-panel test's result, if it was run."""
    found = [*_cautions(fit, contrast), *_convergence(fit)]
    if any(finding.tone == "stop" for finding in found):
        text = "Not known: a fit that cannot be used is no ground to judge an annotator, or the model."
        found.append(Finding("annotators", "note", text))
    else:
        found += [*_result(fit, contrast), *_priors(fit)]
        for name, evidence in tables.items():
            start = f"In the {name}: " * (len(tables) > 1)
            found += [replace(own, text=start + own.text, table=name) for own in _of_a_table(evidence)]
        if not any(finding.topic == "model" for finding in found):
            found.append(_no_misfit(pd.concat(own.table for own in tables.values())))
        if panels is not None:
            found.append(_panels(fit, panels))
    found.sort(key=lambda finding: list(TOPICS).index(finding.topic))
    return [_verdict(found), *found]


def _of_a_table(evidence: Evidence) -> list[Finding]:
    fit, table = evidence.fit, evidence.table
    found = [*_confused(evidence), *_groups.camps(evidence.camps), *_groups.pairs(fit, evidence)]
    found += [*_people.describe(evidence), *_whole_table(table), *_unchecked(fit, table)]
    if not any(finding.topic == "annotators" and finding.annotators for finding in found):
        found.insert(0, _nobody(fit, table))
    return found


def _verdict(found: list[Finding]) -> Finding:
    """As grave as the gravest finding, and in that finding's words."""
    stops, alarms, notes = (
        "; ".join(dict.fromkeys(finding.gist for finding in found if finding.tone == tone and finding.gist))
        for tone in ("stop", "alarm", "note")
    )
    if stops:
        return Finding("verdict", "stop", f"Do not use these results: {stops}.")
    limits = f" Bear in mind that {notes}." * bool(notes)
    if any(finding.tone == "alarm" for finding in found):
        return Finding("verdict", "alarm", f"Use these results with care: {alarms}.{limits}")
    text = f"These results can be used: no check raised an alarm.{limits}"
    return Finding("verdict", "note" if notes else "good", text)


def _cautions(fit: Fit, contrast: Contrast | None) -> Iterator[Finding]:
    cautions = dict.fromkeys([*fit.posterior.cautions, *(contrast.cautions if contrast else ())])
    # Its other cautions are no more to be trusted than its results.
    if not (fit.converged and ((contrast and contrast.posterior) or fit).converged):
        advice = (caution for caution in cautions if "converge" in caution)
        text = next(advice, "Fit again, for longer: every figure may still change.")
        yield Finding("verdict", "stop", text, gist="the fit did not converge")
        return
    for caution in cautions:
        if _NO_SIGNAL.search(caution):
            yield Finding("verdict", "stop", caution, gist="the labels agree no better than chance")
        else:
            yield Finding("verdict", "alarm", caution, gist="the fit comes with a caution")


def _result(fit: Fit, contrast: Contrast | None) -> Iterator[Finding]:
    if contrast is None:
        lines = (line for line in fit.posterior.findings() if not line.startswith("Camps:"))  # Told below.
        yield from (Finding("result", "plain", line.strip()) for line in lines)
    else:
        yield from _effects.effects(contrast)
    if not isinstance(fit, ScoreFit):
        return
    yield from _effects.kinds(fit.posterior)
    if not fit.posterior.study.camps and find_camps(fit.posterior.prepared) is not None:
        text = "The labels show camps of annotators, which this fit lacks. Fit again, with the defaults."
        yield Finding("model", "alarm", text, gist="the fit ignores camps of annotators")
    if fit.posterior.record.inputs is None and (parts := components(fit.posterior.study).max()) > 1:
        text = f"How items compare across the {parts:,} groups of items that no label or rater links."
        yield Finding("unchecked", "note", text, gist="not all items can be compared")


def _priors(fit: Fit) -> Iterator[Finding]:
    if (table := sensitivity(fit.posterior)).empty:
        return
    for row in table[table["rests_on_it"]].itertuples():
        what = row.quantity if row.quantity == SPREAD else quoted(row.quantity)
        text = (
            f"For {quoted(row.attribute)}, {what} rests on the prior of {row.prior}. If that counted twice, "
            f"its interval would move by {row.shift:.1f} sds. Try another prior, or collect more labels."
        )
        yield Finding("priors", "note", text, gist="some results rest on a prior")
    if not table["rests_on_it"].any():
        yield Finding("priors", "good", "Nothing was found: no effect, and not the spread of the scores.")


def _confused(evidence: Evidence) -> Iterator[Finding]:
    fit = evidence.fit
    if fit.labels.kind != "classes" or len(fit.labels.scale) < 3:
        return
    counts = evidence.tallies[0].observed[:-1]
    beat_chance = len(fit.labels.scale) * counts.trace(0, 1, 2) > counts.sum((1, 2))
    counts = counts[beat_chance].sum(0)
    mixed, sizes = np.triu(counts + counts.T, 1), np.add.outer(counts.sum(1), counts.sum(1))
    shares = (mixed >= FEWEST) * mixed / sizes.clip(min=1)
    pairs = sorted(np.argwhere(shares > shares.max() / 2), key=lambda pair: -shares[*pair])
    names = [quoted(name) for name in fit.labels.scale]
    if said := [f"{names[one]} with {names[other]} ({percent(shares[one, other])})" for one, other in pairs]:
        text = (
            f"Annotators most often confuse the classes {listed(said, 4)}. That is the share of labels which "
            "name one of the pair where the other annotators chose the other."
        )
        yield Finding("result", "plain", text)


def _nobody(fit: Fit, table: pd.DataFrame) -> Finding:
    people = fit.annotators().query("verdict != 'unsure'")["annotator"]
    count, judged = len(fit.labels.annotators), people[people.isin(table.dropna(subset="tail")["annotator"])]
    if count == 1 or judged.empty:
        why = "no annotator gave enough labels to tell" if count > 1 else "there is only one annotator"
        return Finding("annotators", "note", f"Not known: {why}.", gist="no annotator could be checked")
    whom = counted(judged.nunique(), "annotator") + " who could be judged" * (judged.nunique() < count)
    return Finding("annotators", "good", f"None of the {whom} was found to mislead.")


def _no_misfit(table: pd.DataFrame) -> Finding:
    made = counted(table["tail"].notna().sum(), "check")
    if table["tail"].isna().all():
        why = "there are too few labels for any check"
        return Finding("model", "note", f"Not known: {why}.", gist=why)
    if table["alarm"].any():
        return Finding("model", "note", "Nothing beyond what is said of the annotators above.")
    if (table["status"] == TOO_SPARSE).any():
        return Finding("model", "note", f"No alarm in {made}, but camps cannot be ruled out.")
    return Finding("model", "good", f"Nothing was found: the labels pass all {made} that could be made.")


def _panels(fit: Fit, panels: pd.DataFrame) -> Finding:
    rows = panels.dropna()
    if rows.empty:
        return Finding("panels", "note", "Not known: the halves have too few items in common.")
    share = rows["agree"].mean()
    # All splits are of the same items, so more splits do not take away the luck of a few items.
    short = share < NOMINAL - max(0.05, 2 * np.sqrt(NOMINAL * (1 - NOMINAL) / rows["scores"].mean()))
    correlation, converged = rows["correlation"].mean(), rows["converged"].all()
    answer, tone, gist, meaning = "Yes", "good", "", "Honest intervals give about 90% or more."
    if short:
        answer, tone, gist = "No", "alarm", "the intervals are too narrow"
        meaning = "The intervals are too narrow."
    elif correlation < _LEAST_CORRELATION:
        answer, tone, gist = "Not shown", "note", "two halves of the panel order the items differently"
        meaning = "So they agree only because their intervals are wide."
    ends = f" (from {rows['agree'].min():.0%} to {rows['agree'].max():.0%})" * (len(rows) > 1)
    text = (
        f"{answer}: in {counted(len(rows), 'random split')} of the annotators, the halves' scores correlate "
        f"at {correlation:z.2f}, and {share:.0%}{ends} agree within their 90% intervals. {meaning}"
    )
    text += " The halves were fitted without the inputs." * (fit.posterior.record.inputs is not None)
    if not converged:
        text += f" In {counted(int((~rows['converged']).sum()), 'split')}, a half's fit did not converge."
    return Finding("panels", tone if converged or short else "note", text, gist=gist)


def _whole_table(table: pd.DataFrame) -> Iterator[Finding]:
    alarms = table[table["alarm"] & table["annotator"].isna()]
    for check, rows in alarms[alarms["check"] != "factions"].groupby("check", sort=False):
        more = f" ({counted(len(rows) - 1, 'more alarm')} of this kind.)" if len(rows) > 1 else ""
        text = general_alarm(next(rows.itertuples())) + more
        yield Finding("model", "alarm", text, gist=f"the model fails the check of {CHECKS[check]}")


def _convergence(fit: Fit) -> Iterator[Finding]:
    stages = fit.posterior.record.stages
    if failed := unconverged(fit.posterior):
        yield Finding("fit", "stop", f"No: {listed(failed)}.")
    elif any(stage.converged for stage in stages):
        yield Finding("fit", "good", "Yes: it passed its tests of convergence.")
    else:
        text = f"It ran its set {counted(stages[-1].steps, 'step')}, with no test of convergence."
        yield Finding("fit", "note", text, gist="convergence was not tested")
    if why := stages[-1].details.get("no_chains"):
        text = f"No Markov chains corrected the draws, because {why}."
        yield Finding("fit", "note", text, gist="the intervals may be too narrow, since no chains ran")
    if fit.posterior.draw_count == 1:
        text = (
            "This run is a point estimate. It has no intervals, and its replicates leave out the estimate's "
            "uncertainty, so alarms come more readily."
        )
        yield Finding("fit", "note", text, gist="the scores have no intervals")


def _unchecked(fit: Fit, table: pd.DataFrame) -> Iterator[Finding]:
    skipped = table[table["tail"].isna()]
    few = skipped[skipped["annotator"].notna()].groupby("check", sort=False)["annotator"].nunique()
    if len(few):
        everyone = counted(len(fit.labels.annotators), "annotator")
        groups = (
            f"{count:,} of {everyone} for {listed(map(CHECKS.__getitem__, checks.index))}"
            for count, checks in few.groupby(few)
        )
        text = f"Too few usable labels (under {FEWEST}) from {'; from '.join(groups)}. That is not a pass."
        yield Finding("unchecked", "note", text)
    for (check, why), rows in skipped[skipped["annotator"].isna()].groupby(["check", "status"], sort=False):
        about = rows["attribute"].dropna()
        if why == TOO_SPARSE:
            yield Finding("unchecked", "note", _NO_CAMPS_KNOWN, gist="camps cannot be ruled out")
            continue
        if check == "pair_agreement":
            why = f"{why} ({'; '.join(rows['detail'])})"
        elif check == "intransitive":
            why = f"there are under {FEWEST} triples of items in which each two were compared"
        elif len(about) and len(fit.labels.attributes) > 1:
            why = f"{why} on {name_list(about)}"
        elif check == "calibration" and len(rows) < (table["check"] == check).sum():
            continue  # Chances that the model hardly ever gives need no check.
        yield Finding("unchecked", "note", f"{CHECKS[check][0].upper()}{CHECKS[check][1:]}: {why}.")
