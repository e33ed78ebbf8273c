"""What the checks found, in plain words."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from bayesgait.checks._alarms import FEWEST
from bayesgait.checks._camps import TOO_SPARSE
from bayesgait.checks._evidence import Evidence
from bayesgait.checks._split_panel import NOMINAL
from bayesgait.core._errors import name_list
from bayesgait.core._labels import components
from bayesgait.report import _people
from bayesgait.report._wording import Finding, general_alarm
from bayesgait.runs._fit import Fit
from bayesgait.runs._summary import counted

TOPICS = {
    "cautions": "Read this first",
    "annotators": "Whom to distrust",
    "habits": "Annotators' habits",
    "model": "What the model fails to explain",
    "panels": "Whether two halves of the panel agree",
    "fit": "Whether the fit converged",
    "unchecked": "What could not be checked",
}
CHECKS = {
    "confusion": "confusion against the others' consensus",
    "grade_use": "use of each answer",
    "pair_agreement": "agreement between two annotators",
    "factions": "camps",
    "alpha": "Krippendorff's alpha",
    "side_bias": "left/right bias",
    "intransitive": "intransitive triples",
    "drift": "early against late labels",
    "calibration": "calibration",
}
_NO_CAMPS_KNOWN = (
    "Camps: this design is too sparse to show them. Two camps that saw the items quite differently could be "
    "missed, so that is not a pass. To find out, have more annotators judge many of the same items."
)


def find(fit: Fit, evidence: Evidence, panels: pd.DataFrame | None = None) -> list[Finding]:
    """``panels`` is the result of the split-panel test, if it was run."""
    table = evidence.table
    alarms = table[table["alarm"]]
    found = [
        *(Finding("cautions", "alarm", caution) for caution in fit.posterior.cautions),
        *_people.camps(fit, evidence.camps),
        *_people.pairs(fit, evidence),
        *_people.own_alarms(alarms[alarms["annotator"].notna() & alarms["other"].isna()]),
        *_people.verdicts(fit),
        *_people.abstentions(fit),
        *_whole_table(alarms[alarms["annotator"].isna()]),
    ]
    topics = {finding.topic for finding in found}
    if "annotators" not in topics:
        found.append(_nobody(fit, int(table.loc[table["tail"].notna(), "annotator"].nunique())))
    if "model" not in topics:
        found.append(_no_misfit(table))
    if panels is not None:
        found.append(_panels(fit, panels))
    return [*found, *_convergence(fit), *_unchecked(fit, table)]


def _nobody(fit: Fit, checked: int) -> Finding:
    if len(fit.labels.annotators) == 1:
        return Finding("annotators", "note", "Not known: there is one annotator, and nobody to compare with.")
    if not checked:
        return Finding("annotators", "note", "Not known: no annotator gave enough labels to tell.")
    tone = "note" if fit.posterior.cautions else "good"
    return Finding(
        "annotators", tone, f"No annotator's labels were found to mislead, of {checked:,} checked."
    )


def _no_misfit(table: pd.DataFrame) -> Finding:
    made = counted(table["tail"].notna().sum(), "check")
    if table["tail"].isna().all():
        return Finding("model", "note", "Not known: there are too few labels for any check.")
    if table["alarm"].any():
        return Finding("model", "note", "Nothing beyond what is said of the annotators above.")
    if (table["status"] == TOO_SPARSE).any():
        text = f"No alarm in {made}, but camps cannot be ruled out: the design is too sparse to show them."
        return Finding("model", "note", text)
    return Finding("model", "good", f"Nothing was found: the labels pass all {made} that could be made.")


def _panels(fit: Fit, panels: pd.DataFrame) -> Finding:
    rows = panels.dropna()
    if rows.empty:
        return Finding("panels", "note", "Not known: the halves have too few items in common.")
    share = rows["agree"].mean()
    # All splits are of the same items, so more splits do not take away the luck of a few items.
    short = share < NOMINAL - max(0.05, 2 * np.sqrt(NOMINAL * (1 - NOMINAL) / rows["scores"].mean()))
    ends = f" (from {rows['agree'].min():.0%} to {rows['agree'].max():.0%})" * (len(rows) > 1)
    text = (
        f"{'No' if short else 'Yes'}: in {counted(len(rows), 'random split')} of the annotators, the halves "
        f"agree within their 90% intervals on {share:.0%} of scores{ends}, with rms z "
        f"{np.sqrt(np.square(rows['rms_z']).mean()):.2f} and correlation {rows['correlation'].mean():.2f}. "
    )
    text += "The intervals are too narrow." if short else "Honest intervals give about 90% or more."
    text += " The halves were fitted without the inputs." * (fit.posterior.record.inputs is not None)
    if not (converged := rows["converged"].all()):
        text += f" In {counted(int((~rows['converged']).sum()), 'split')}, a half's fit did not converge."
    return Finding("panels", "alarm" if short else "good" if converged else "note", text)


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
    if "nested_rhat" in (found := stages[-1].details) and fit.converged:
        text = (
            f"Yes, after {counted(stages[-2].steps, 'step')}. {counted(found['chains'], 'Markov chain')} "
            f"then corrected the draws, with a nested R-hat of {found['nested_rhat']:.3f}."
        )
        yield Finding("fit", "good", text)
    elif stages[-1].converged and fit.converged:
        yield Finding("fit", "good", f"Yes, after {counted(stages[-1].steps, 'step')}.")
    elif fit.converged:
        yield Finding(
            "fit", "note", f"It ran its set {counted(stages[-1].steps, 'step')}, with no test of convergence."
        )
    if "no_chains" in found:
        yield Finding("fit", "note", f"No Markov chains corrected the draws, because {found['no_chains']}.")
    if "rhat" in found:
        text = (
            f"The largest R-hat is {found['rhat']:.3f} and the smallest effective sample size "
            f"{found['ess']:,.0f}, with {counted(found['divergences'], 'divergence')}."
        )
        yield Finding("fit", "note", text)
    if fit.posterior.draw_count == 1:
        text = (
            "This run is a point estimate. It has no intervals, and its replicates leave out the estimate's "
            "uncertainty, so alarms come more readily."
        )
        yield Finding("fit", "note", text)


def _unchecked(fit: Fit, table: pd.DataFrame) -> Iterator[Finding]:
    if fit.posterior.record.inputs is None and (parts := components(fit.labels).max()) > 1:
        text = f"How items compare across the {parts:,} groups of items that no comparison links."
        if fit.labels.kind == "ratings":
            text = f"How items compare across the {parts:,} panels that share no item and no annotator."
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
        if why == TOO_SPARSE:
            yield Finding("unchecked", "note", _NO_CAMPS_KNOWN)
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


def _titles(checks: Iterable[str]) -> str:
    return ", ".join(CHECKS[check] for check in checks)
