"""``report.html``. Every table and set of figures has a limit, so the page stays small for any crowd."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from scipy.special import ndtri

from bayesgait._version import __version__
from bayesgait.checks._alarms import FEWEST, LEVEL
from bayesgait.core._ids import positions
from bayesgait.report import _check_plots, _fit_plots
from bayesgait.report._contents import Contents
from bayesgait.report._findings import CHECKS, TOPICS
from bayesgait.report._notable import notable_items
from bayesgait.report._pictures import picture, strip
from bayesgait.report._style import MOST_TICKS
from bayesgait.scores._result import ScoreFit

_WIDE, _HALF = 10.4, 5.1
_ATTRIBUTES, _ANNOTATORS, _CLOSE_UPS, _ENDS, _ROWS = 8, 15, 5, 5, 30


@dataclass(frozen=True)
class Table:
    """Cells as text. ``numeric`` marks the columns to align right, and ``walks`` has a picture per row."""

    columns: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    walks: list[str]


def render(contents: Contents, name: str) -> str:
    fit, evidence = contents.fit, contents.evidence
    labels, table = fit.labels, evidence.table
    ambiguous, outliers = notable_items(fit, contents.questions, evidence.surprise)
    alarms = table[table["alarm"]]
    # The largest of this many standard normals is usually less, and surprise is a little skewed.
    chance = 0.5 - float(ndtri(LEVEL / (len(labels.items) * len(labels.attributes) + 1)))
    context = {
        "name": name,
        "version": __version__,
        "overview": fit.summary().split("\n")[0],
        "kind": labels.kind,
        "point": fit.posterior.draw_count == 1,
        "level": LEVEL,
        "fewest": FEWEST,
        "replicates": evidence.replicates,
        "findings": {
            title: [f for f in contents.findings if f.topic == topic] for topic, title in TOPICS.items()
        },
        "ambiguous": _table(contents, ambiguous),
        "outliers": _table(contents, outliers),
        "real_outliers": bool(
            (outliers["outlier"] > 0.5 if "outlier" in outliers else outliers["surprise"] > chance).any()
        ),
        "factions": bool((alarms["check"] == "factions").any()),
        "chance": chance,
        "real_ambiguity": bool("ambiguity" not in ambiguous or (ambiguous["ambiguity"] > 1.2).any()),
        "agreement": _table(contents, _agreement(contents)),
        "tally": _table(contents, _tally(table)),
        "alarms": _table(contents, _alarms(alarms[:_ROWS])),
        "more_alarms": max(0, len(alarms) - _ROWS),
        "stages": _table(contents, _stages(contents)),
        "more_attributes": max(0, len(labels.attributes) - _ATTRIBUTES),
        **_results(contents),
        **_annotators(contents),
        **_figures(contents),
    }
    templates = Environment(
        loader=PackageLoader("bayesgait.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return templates.get_template("report.html").render(context)


def _table(contents: Contents, frame: pd.DataFrame) -> Table:
    if len(contents.fit.labels.attributes) == 1 or list(frame.get("attribute", [])[:1]) == ["all"]:
        frame = frame.drop(columns="attribute", errors="ignore")
    frame = frame.dropna(axis=1, how="all")
    numeric = [
        frame[name].dtype.kind in "iuf" and name not in ("item", "annotator", "class") for name in frame
    ]

    def text(value: Any, number: bool) -> str:
        if pd.isna(value):
            return ""
        return str(value) if not number else f"{value:z.2f}" if isinstance(value, float) else f"{value:,}"

    rows = [list(map(text, row, numeric)) for row in frame.astype(object).itertuples(index=False)]
    walks, known = [], contents.walks
    if known is not None and "item" in frame:
        walks = [strip(known.picture(at)) for at in positions(known.items, frame["item"])]
    return Table(list(frame.columns), numeric, rows, walks)


def _interval(lower: pd.Series, upper: pd.Series, digits: int = 2) -> list[str | None]:
    ends = zip(lower, upper, strict=True)
    return [None if np.isnan(low) else f"{low:z.{digits}f} to {high:z.{digits}f}" for low, high in ends]


def _results(contents: Contents) -> dict[str, Any]:
    fit = contents.fit
    if not isinstance(fit, ScoreFit):
        table = fit.posterior.tables()["classes.csv"][: len(fit.labels.items)]
        table["chance"] = table.iloc[:, -len(fit.labels.scale) :].max(axis=1)
        sizes = table.groupby("label")["chance"].agg(
            ["size", "mean", lambda chance: int((chance < 0.8).sum())]
        )
        sizes.columns = ["items", "mean chance", "items with a chance under 0.8"]
        sizes = sizes.sort_values("items", ascending=False)[:_ROWS].reset_index(names="class")
        return {"classes": _table(contents, sizes), "attributes": []}
    sections = []
    for at, attribute in enumerate(fit.labels.attributes[:_ATTRIBUTES]):
        table = fit.posterior.training_table[at :: len(fit.labels.attributes)]
        table = table[table["labels"] > 0].sort_values("rank")
        ends = table if len(table) <= 2 * _ENDS else pd.concat([table[:_ENDS], table[-_ENDS:]])
        ends = ends.assign(score=ends["mean"], **{"90% interval": _interval(ends["lower"], ends["upper"])})
        parts = table["component"].nunique() if fit.posterior.record.inputs is None else 1
        columns = ["rank", "item", "score", "90% interval", "labels"] + ["component"] * (parts > 1)
        height = max(2.2, 0.8 + 0.15 * len(table)) if len(table) <= MOST_TICKS else 3.0
        sections.append(
            {
                "name": attribute,
                "items": len(table),
                "parts": parts,
                "ends": _table(contents, ends[columns]),
                "scores": picture(
                    partial(_fit_plots.scores, fit, attribute=attribute),
                    width=4.6 if contents.walks is None else 3.4,
                    height=height,
                ),
                "boundaries": picture(
                    partial(_fit_plots.boundaries, fit, attribute=attribute), width=_HALF, height=2.3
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
    table = table.iloc[np.lexsort((-table["labels"], -concern))]
    shown = table[:_ANNOTATORS].assign(
        **{"90% interval": lambda rows: _interval(rows["reliability_lower"], rows["reliability_upper"])}
    )
    columns = ["annotator", "attribute", "verdict", "reliability", "90% interval", "labels", "alarms"]
    compared = contents.evidence.confusion.observed.sum((1, 2))
    enough = table[compared[positions(fit.labels.annotators, table["annotator"])] >= FEWEST]
    close_ups = [
        (
            f"{row.annotator}: {row.verdict}, reliability {row.reliability:.2f}",
            _close_up(contents, row.annotator),
        )
        for row in enough.drop_duplicates("annotator")[:_CLOSE_UPS].itertuples()
    ]
    height = max(1.8, 0.8 + 0.17 * len(table)) if len(table) <= MOST_TICKS else 3.6
    return {
        "annotators": _table(contents, shown[columns]),
        "more_annotators": max(0, len(table) - _ANNOTATORS),
        "reliability": picture(partial(_fit_plots.annotators, fit), width=_HALF, height=height),
        "close_ups": [("All annotators together", _close_up(contents, None)), *close_ups]
        if compared.any()
        else [],
    }


def _close_up(contents: Contents, annotator: Hashable | None) -> str:
    confusion = partial(_check_plots.confusion, contents, annotator)
    panels = (
        confusion,
        partial(confusion, replicated=True),
        partial(_check_plots.grade_use, contents, annotator),
    )
    labels = contents.fit.labels
    height = float(np.clip(1.1 + 0.19 * len(labels.scale), 2.1, 5)) + 0.5 * (labels.kind == "classes")
    return picture(*panels, width=_WIDE, height=height)


def _figures(contents: Contents) -> dict[str, Any]:
    fit, labels = contents.fit, contents.fit.labels
    histograms = shared = None
    if labels.kind != "classes" and contents.questions.count < len(labels):
        panels = partial(_fit_plots.label_means, labels), partial(_fit_plots.label_sds, labels)
        histograms = picture(*panels, width=_WIDE, height=2.3)
    if contents.evidence.tastes is not None:
        height = 3.4 if len(contents.evidence.tastes.annotators) <= 15 else 5.2
        shared = picture(partial(_check_plots.shared_errors, contents), width=height + 1.3, height=height)
    stages = [at for at, stage in enumerate(fit.posterior.record.stages) if stage.trace][-3:]
    traces = [partial(_fit_plots.trace, fit, stage=at) for at in stages]
    return {
        "histograms": histograms,
        "shared_errors": shared,
        "calibration": picture(partial(_check_plots.calibration, contents), width=3.8, height=3.4),
        "traces": picture(*traces, width=min(_WIDE, _HALF * len(traces)), height=2.4) if traces else None,
    }


def _agreement(contents: Contents) -> pd.DataFrame:
    table = contents.agreement[:_ROWS].replace({"statistic": {"krippendorff_alpha": "Krippendorff's alpha"}})
    table["90% interval"] = _interval(table["lower"], table["upper"])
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
        replicated=_interval(alarms["lower"], alarms["upper"], 3),
        **{
            "adjusted tail": [
                "< 0.001" if tail < 0.001 else f"{tail:.3f}" for tail in alarms["adjusted_tail"]
            ]
        },
    )


def _stages(contents: Contents) -> pd.DataFrame:
    names = {"rhat": "largest R-hat", "ess": "smallest effective sample size"}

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
