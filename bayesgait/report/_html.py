"""``report.html``. Every table and set of figures has a limit, so the page stays small for any crowd."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from scipy.special import ndtri

from bayesgait.checks._alarms import FEWEST, LEVEL
from bayesgait.checks._camps import TOO_SPARSE
from bayesgait.checks._scales import Scale
from bayesgait.classes._result import ClassFit
from bayesgait.core._ids import Ids, positions
from bayesgait.core._labels import DEFAULT_ATTRIBUTE, Labels, attribute_scales, grade_names
from bayesgait.report import _check_plots, _fit_plots
from bayesgait.report._cells import Table, cells, intervals
from bayesgait.report._contents import Contents
from bayesgait.report._contrast_plots import before_and_after
from bayesgait.report._explain_plots import associations
from bayesgait.report._findings import CHECKS, TOPICS
from bayesgait.report._methods import methods
from bayesgait.report._notable import notable_items
from bayesgait.report._pictures import picture
from bayesgait.report._style import MOST_TICKS
from bayesgait.runs._fit import Fit
from bayesgait.runs._summary import counted
from bayesgait.scores._result import ScoreFit
from bayesgait.scores._verdicts import MISLEADING

_ATTRIBUTES, _ANNOTATORS, _CLOSE_UPS, _ENDS, _ROWS = 8, 15, 5, 5, 30
_SCALES, _DISPUTED, _EXAMPLES = 4, 8, 3


def render(contents: Contents) -> str:
    fit, evidence = contents.fit, contents.evidence
    labels, table = fit.labels, evidence.table
    ambiguous, outliers = notable_items(fit, contents.questions, evidence.surprise)
    alarms = table[table["alarm"]]
    # The largest of this many standard normals is usually less, and surprise is a little skewed.
    chance = 0.5 - float(ndtri(LEVEL / (len(labels.items) * len(labels.attributes) + 1)))
    context = {
        "title": contents.extras.title or _title(labels),
        "interval": _level(fit),
        "overview": fit.summary().split("\n")[0],
        "kind": labels.kind,
        "point": fit.posterior.draw_count == 1,
        "level": LEVEL,
        "fewest": FEWEST,
        "replicates": evidence.replicates,
        "findings": {
            title: [f for f in contents.findings if f.topic == topic] for topic, title in TOPICS.items()
        },
        "ambiguous": cells(contents, ambiguous),
        "outliers": cells(contents, outliers),
        "real_outliers": bool(
            (outliers["outlier"] > 0.5 if "outlier" in outliers else outliers["surprise"] > chance).any()
        ),
        "camps": _camps(contents),
        "sparse": bool((table["status"] == TOO_SPARSE).any()),
        "abstentions": _abstentions(contents),
        "explanation": _explanation(contents),
        "contrast": _contrast(contents),
        "panels": _panels(contents),
        "methods": methods(fit, evidence.replicates, contents.extras.panels),
        "chance": chance,
        "real_ambiguity": bool("ambiguity" not in ambiguous or (ambiguous["ambiguity"] > 1.2).any()),
        "agreement": cells(contents, _agreement(contents)),
        "tally": cells(contents, _tally(table)),
        "alarms": cells(contents, _alarms(alarms[:_ROWS])),
        "more_alarms": max(0, len(alarms) - _ROWS),
        "stages": cells(contents, _stages(contents)),
        "more_attributes": max(0, len(labels.attributes) - _ATTRIBUTES),
        **_results(contents),
        **_annotators(contents),
        **_figures(contents),
    }
    templates = Environment(
        loader=PackageLoader("bayesgait.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return templates.get_template("report.html").render(context)


def _title(labels: Labels) -> str:
    """What was judged, and by how many."""
    names = [str(name).replace("_", " ") for name in labels.attributes if name != DEFAULT_ATTRIBUTE]
    about = ", ".join(names) if len(names) <= 3 else counted(len(names), "attribute")
    return (
        f"{labels.kind.capitalize()} of {counted(len(labels.items), 'item')}{f' on {about}' * bool(about)}, "
        f"by {counted(len(labels.annotators), 'annotator')}"
    )


def _level(fit: Fit) -> str:
    """The heading of the intervals in the fit's own tables."""
    return f"{100 * fit.posterior.record.settings.level if isinstance(fit, ScoreFit) else 90:g}% interval"


def _results(contents: Contents) -> dict[str, Any]:
    fit = contents.fit
    if isinstance(fit, ClassFit):
        table = fit.posterior.tables()["classes.csv"][: len(fit.labels.items)]
        table["chance"] = table.iloc[:, -len(fit.labels.scale) :].max(axis=1)
        sizes = table.groupby("label")["chance"].agg(
            ["size", "mean", lambda chance: int((chance < 0.8).sum())]
        )
        sizes.columns = ["items", "mean chance", "items with a chance under 0.8"]
        sizes = sizes.sort_values("items", ascending=False)[:_ROWS].reset_index(names="class")
        examples, gold = fit.posterior.best_examples(_EXAMPLES), fit.posterior.gold_predictions
        examples = examples[examples["class"].isin(sizes["class"][: _ROWS // _EXAMPLES])]
        classes = {
            "sizes": cells(contents, sizes),
            "lines": fit.posterior.findings()[1:],
            "examples": cells(contents, examples),
            "gold": None if gold is None else picture(partial(_fit_plots.gold_calibration, fit), height=3.4),
            "gold_items": 0 if gold is None else len(gold),
        }
        return {"classes": classes, "attributes": []}
    assert isinstance(fit, ScoreFit)
    sections, level = [], _level(fit)
    for at, attribute in enumerate(fit.labels.attributes[:_ATTRIBUTES]):
        table = fit.posterior.training_table[at :: len(fit.labels.attributes)]
        table = table[table["labels"] > 0].sort_values("rank")
        ends = table if len(table) <= 2 * _ENDS else pd.concat([table[:_ENDS], table[-_ENDS:]])
        ends = ends.assign(score=ends["mean"], **{level: intervals(ends["lower"], ends["upper"])})
        graded, words, key = [], grade_names(fit.labels)[at], ""
        if "grade" in ends:
            graded = ["grade", "grade's interval"]
            ends[graded[1]] = intervals(ends["grade_lower"], ends["grade_upper"])
            spelt = zip(attribute_scales(fit.labels)[at], words, strict=True)
            key = ", ".join(f"{grade} is {word}" for grade, word in spelt if str(grade) != str(word))
        parts = table["component"].nunique() if fit.posterior.record.inputs is None else 1
        columns = ["rank", "item", "score", level, *graded, "labels"] + ["component"] * (parts > 1)
        height = max(2.2, 0.8 + 0.17 * len(table)) if len(table) <= MOST_TICKS else 3.0
        sections.append(
            {
                "name": attribute,
                "items": len(table),
                "parts": parts,
                "key": key,
                "ends": cells(contents, ends[columns]),
                "scores": picture(
                    partial(_fit_plots.scores, fit, attribute=attribute),
                    height=height,
                ),
                "boundaries": picture(
                    partial(_fit_plots.boundaries, fit, attribute=attribute),
                    height=2.1 + 0.7 * _worded(words),
                ),
            }
        )
    return {"classes": None, "attributes": sections}


def _annotators(contents: Contents) -> dict[str, Any]:
    """The annotators in order of concern: those in the findings, then poor verdicts, then the busiest."""
    fit, table = contents.fit, contents.fit.annotators()
    alarms = contents.evidence.table.query("alarm")
    counts = pd.concat([alarms["annotator"], alarms["other"]]).dropna().astype(str).value_counts()
    table["alarms"] = table["annotator"].astype(str).map(counts).fillna(0).astype(int)
    # A finding about one or two people says more of each than one about a whole camp.
    told = [finding.annotators for finding in contents.findings if finding.tone == "alarm"]
    named = {name for names in told if len(names) <= 2 for name in names}
    concern = 2 * table["annotator"].isin(named) + ~table["verdict"].isin(("ok", "unsure"))
    concern += table["verdict"].isin(MISLEADING)
    table = table.iloc[np.lexsort((-table["labels"], -concern))]
    shown = table[:_ANNOTATORS].assign(
        **{_level(fit): lambda rows: intervals(rows["reliability_lower"], rows["reliability_upper"])}
    )
    columns = [
        "annotator",
        "attribute",
        "verdict",
        "reliability",
        _level(fit),
        "consistency",
        "taste",
        "labels",
        "alarms",
    ]
    columns = [name for name in columns if name in shown]
    height = max(1.8, 1.1 + 0.17 * len(table)) if len(table) <= MOST_TICKS else 3.6
    return {
        "annotators": cells(contents, shown[columns]),
        "more_annotators": max(0, len(table) - _ANNOTATORS),
        "reliability": picture(partial(_fit_plots.annotators, fit), height=height),
        "close_ups": _close_ups(contents, table),
    }


def _close_ups(contents: Contents, concerning: pd.DataFrame) -> list[tuple[str, list[str]]]:
    """Everyone on each scale; then the annotators of most concern, each on the scale that they used most."""
    tallies = contents.evidence.tallies
    compared = np.stack([tally.confusion.observed.sum((1, 2)) for tally in tallies], 1)
    shown = [("All annotators together", None, tally) for tally in tallies if tally.confusion.observed.any()]
    rows = concerning.drop_duplicates("annotator")
    counts = compared[positions(contents.fit.labels.annotators, rows["annotator"])]
    enough = counts.max(1) >= FEWEST
    shown = shown[:_SCALES] + [
        (f"{row.annotator}: {row.verdict}, reliability {row.reliability:.2f}", row.annotator, tallies[at])
        for row, at in zip(rows[enough][:_CLOSE_UPS].itertuples(), counts[enough].argmax(1), strict=False)
    ]
    return [
        (caption + f" ({tally.scale.title})" * bool(tally.scale.title), _close_up(contents, who, tally.scale))
        for caption, who, tally in shown
    ]


def _close_up(contents: Contents, annotator: Hashable | None, scale: Scale) -> list[str]:
    attribute = contents.fit.labels.attributes[scale.attributes[0]]
    confusion = partial(_check_plots.confusion, contents, annotator, attribute=attribute)
    use = partial(_check_plots.grade_use, contents, annotator, attribute=attribute)
    height = float(np.clip(1.3 + 0.19 * len(scale.words), 2.1, 4.5)) + 0.6 * _worded(scale.words)
    panels = confusion, partial(confusion, replicated=True), use
    return [picture(panel, width=3.4, height=height) for panel in panels]


def _worded(words: Ids) -> bool:
    """Words are slanted, and need more height than numbers."""
    return max(len(str(word)) for word in words) > 3


def _figures(contents: Contents) -> dict[str, Any]:
    fit, histograms, shared = contents.fit, [], None
    for scale in (tally.scale for tally in contents.evidence.tallies[:_SCALES]):
        labels = fit.labels if scale.title is None else scale.questions.labels
        if labels.kind != "classes" and scale.questions.count < len(labels):
            plots, height = (_fit_plots.label_means, _fit_plots.label_sds), 2.1 + 0.6 * _worded(scale.words)
            histograms.append(
                (scale.title, [picture(partial(plot, labels), height=height) for plot in plots])
            )
    if (likeness := contents.evidence.likeness) is not None:
        height = 3.3 if len(likeness.annotators) <= 15 else 4.8
        shared = picture(partial(_check_plots.shared_errors, contents), width=height + 0.9, height=height)
    stages = [at for at, stage in enumerate(fit.posterior.record.stages) if stage.trace][-3:]
    return {
        "histograms": histograms,
        "shared_errors": shared,
        "calibration": picture(partial(_check_plots.calibration, contents), width=3.6, height=3.2),
        "traces": [picture(partial(_fit_plots.trace, fit, stage=at), width=3.4, height=2.2) for at in stages],
    }


def _camps(contents: Contents) -> list[dict[str, Any]]:
    found, names = contents.evidence.camps, {"camp_a": "camp A", "camp_b": "camp B"}
    return [
        {
            "sides": picture(
                partial(_check_plots.camps, contents, factor=factor), height=0.9 + 0.17 * min(30, len(rows))
            ),
            "disputed": cells(
                contents,
                found.items[found.items["factor"] == factor][:_DISPUTED]
                .drop(columns="factor")
                .rename(columns=names),
            ),
        }
        for factor, rows in found.annotators.groupby("factor")
    ]


def _abstentions(contents: Contents) -> list[tuple[Table, int]]:
    """By annotator and by item, the commonest first, each with the number of rows left out."""
    tables = []
    for role, counts in contents.fit.labels.abstentions.items():
        if role != "attribute" or len(contents.fit.labels.attributes) > 1:
            frame = pd.DataFrame({role: list(counts), "times": list(counts.values())})
            frame = frame.sort_values("times", ascending=False, kind="stable")[:_ANNOTATORS]
            tables.append((cells(contents, frame, pictured=False), len(counts) - len(frame)))
    return tables


def _explanation(contents: Contents) -> dict[str, Any] | None:
    if (found := contents.extras.explanation) is None:
        return None
    height = 1.3 + 0.35 * min(MOST_TICKS, found.table["measure"].nunique())
    names = found.table.iloc[:, 0].unique()[:_ATTRIBUTES]
    plots = [
        picture(partial(associations, found, attribute=name), width=4.4, height=height) for name in names
    ]
    return {"lines": found.summary().split("\n"), "plots": plots}


def _contrast(contents: Contents) -> dict[str, Any] | None:
    if (found := contents.extras.contrast) is None:
        return None
    names = [] if found.profiles.empty else found.profiles["attribute"].unique()[:_ATTRIBUTES]
    plots = [picture(partial(before_and_after, found, attribute=name), height=3.0) for name in names]
    return {"lines": found.summary().split("\n"), "plots": plots}


def _panels(contents: Contents) -> Table | None:
    if (table := contents.extras.panels) is None:
        return None
    table = table.assign(converged=table["converged"].map({True: "yes", False: "NO"}))
    return cells(contents, table.rename(columns={"rms_z": "rms z"}))


def _agreement(contents: Contents) -> pd.DataFrame:
    table = contents.agreement[: 2 * _ROWS].replace(
        {"statistic": {"krippendorff_alpha": "Krippendorff's alpha"}}
    )
    table["90% interval"] = intervals(table["lower"], table["upper"])
    return table[["attribute", "statistic", "value", "90% interval", "questions", "k", "note"]]


def _tally(table: pd.DataFrame) -> pd.DataFrame:
    counts = table.assign(
        made=table["tail"].notna(), alarms=table["alarm"], **{"not made": table["tail"].isna()}
    )
    counts = counts.groupby("check")[["made", "alarms", "not made"]].sum()
    counts = counts.loc[[check for check in CHECKS if check in counts.index]]
    return counts.rename(index=CHECKS).reset_index()


def _alarms(alarms: pd.DataFrame) -> pd.DataFrame:
    return alarms[["check", "annotator", "other", "attribute", "detail", "labels"]].assign(
        observed=[f"{value:z.3f}" for value in alarms["observed"]],
        **{
            "replicates' interval": intervals(alarms["lower"], alarms["upper"], 3),
            "adjusted tail": [
                "< 0.001" if tail < 0.001 else f"{tail:.3f}" for tail in alarms["adjusted_tail"]
            ],
        },
    )


def _stages(contents: Contents) -> pd.DataFrame:
    names = {"nested_rhat": "nested R-hat", "rhat": "largest R-hat", "ess": "smallest effective sample size"}

    def details(found: dict[str, Any]) -> str | None:
        numbers = {names.get(name, name.replace("_", " ")): value for name, value in found.items()}
        shown = (
            f"{name} {round(value, 3):,g}"
            for name, value in numbers.items()
            if isinstance(value, int | float)
        )
        return ", ".join(shown) or None

    state = {True: "yes", False: "NO", None: "ran its set steps"}
    rows = [
        (s.stage, s.steps, state[s.converged], details(s.details))
        for s in contents.fit.posterior.record.stages
    ]
    return pd.DataFrame(rows, columns=["stage", "steps", "converged", "details"])
