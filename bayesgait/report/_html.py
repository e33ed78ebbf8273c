"""``report.html``. Every table and set of figures has a limit, so the page stays small for any crowd."""

import re
from collections import Counter
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from scipy.special import ndtri

from bayesgait.analysis._reliability import figure, in_print
from bayesgait.checks._alarms import FEWEST, LEVEL, TOO_SPARSE
from bayesgait.checks._scales import Scale
from bayesgait.checks._tables import RankingsFit
from bayesgait.classes._result import ClassFit
from bayesgait.core._ids import Ids, positions
from bayesgait.core._labels import DEFAULT_ATTRIBUTE, Labels, grade_names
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
from bayesgait.report._wording import listed
from bayesgait.runs._fit import Fit
from bayesgait.runs._summary import counted
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.results._tables import rated

_ATTRIBUTES, _ANNOTATORS, _CLOSE_UPS, _ENDS, _ROWS = 8, 30, 5, 5, 30
_SCALES, _ITEMS, _EXAMPLES = 4, 8, 3


def render(contents: Contents) -> str:
    fit, labels = contents.fit, contents.fit.labels
    stages = [at for at, stage in enumerate(fit.posterior.record.stages) if stage.trace][-3:]
    context = {
        "title": contents.extras.title or _title(labels, list(contents.tables)),
        "interval": _level(fit),
        "overview": fit.summary().split("\n")[0],
        "scored": isinstance(fit, ScoreFit),
        "point": fit.posterior.draw_count == 1,
        "level": LEVEL,
        "fewest": FEWEST,
        "usable": (usable := contents.findings[0].tone != "stop"),
        "topics": TOPICS,
        "findings": contents.findings,
        "explanation": _explanation(contents),
        "contrast": _contrast(contents),
        "panels": _panels(contents),
        "methods": methods(contents),
        "subjects": contents.subjects,
        "stages": cells(contents, _stages(contents)),
        "traces": [picture(partial(_fit_plots.trace, fit, stage=at), width=3.4, height=2.2) for at in stages],
        "more_attributes": max(0, len(labels.attributes) - _ATTRIBUTES),
        **_results(contents),
    }
    templates = Environment(
        loader=PackageLoader("bayesgait.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["prose"] = _prose
    tables = {
        name: Markup(templates.get_template("table.html").render(context | _table(contents, name, usable)))
        for name in contents.tables
    }
    return templates.get_template("report.html").render(context | {"tables": tables})


def _table(contents: Contents, name: str, usable: bool) -> dict[str, Any]:
    """The sections that each table of labels has for itself."""
    agreement, contents = contents.agreements[name], contents.viewing(evidence := contents.tables[name])
    labels, table, several = evidence.fit.labels, evidence.table, len(contents.tables) > 1
    ambiguous, outliers = notable_items(evidence)
    # The largest of this many standard normals is usually less, and surprise is a little skewed.
    chance = 0.5 - float(ndtri(LEVEL / (len(labels.items) * len(labels.attributes) + 1)))
    return {
        "kind": evidence.fit.posterior.labels.kind,
        "of": f": {name}" * several,
        "anchor": f"-{name.replace(' ', '-')}" * several,
        "replicates": evidence.replicates,
        "ambiguous": cells(contents, ambiguous, _ITEMS),
        "outliers": cells(contents, outliers, _ITEMS),
        "real_outliers": bool(
            (outliers["outlier"] > 0.5 if "outlier" in outliers else outliers["surprise"] > chance).any()
        ),
        "camps": _camps(contents),
        "factions": bool((table["alarm"] & (table["check"] == "factions")).any()),
        "sparse": bool((table["status"] == TOO_SPARSE).any()),
        "chance": chance,
        "real_ambiguity": bool("ambiguity" not in ambiguous or (ambiguous["ambiguity"] > 1.2).any()),
        "agreement": _agreement(contents, agreement),
        "tally": cells(contents, _tally(table)),
        "alarms": cells(contents, _alarms(table[table["alarm"] & usable])),
        **(_annotators(contents, name) if usable else {}),
        **_figures(contents),
    }


def _prose(text: str) -> Markup:
    """A sentence that was written for the terminal: commands as code, and no minus sign on a zero."""
    text = re.sub(r"(?<![\w.])-(?=0\.0+(?!\d))", "", str(escape(text)))
    return Markup(re.sub(r"`([a-z-][^`]*)`", r"<code>\1</code>", text))


def _title(labels: Labels, tables: list[str]) -> str:
    """What was judged, and by how many."""
    names = [str(name).replace("_", " ") for name in labels.attributes if name != DEFAULT_ATTRIBUTE]
    about = ", ".join(names) if len(names) <= 3 else counted(len(names), "attribute")
    return (
        f"{listed(tables).capitalize()} of {counted(len(labels.items), 'item')}"
        f"{f' on {about}' * bool(about)}, by {counted(len(labels.annotators), 'annotator')}"
    )


def _level(fit: Fit) -> str:
    """The heading of the intervals in the fit's own tables."""
    return f"{100 * fit.posterior.record.settings.level:g}% interval"


def _results(contents: Contents) -> dict[str, Any]:
    fit = contents.fit
    if isinstance(fit, ClassFit):
        table = fit.classes()[: len(fit.labels.items)]
        table["chance"] = table[[f"p_{name}" for name in fit.labels.scale]].max(axis=1)
        sizes = table.groupby("label")["chance"].agg(
            ["size", "mean", lambda chance: int((chance < 0.8).sum())]
        )
        sizes.columns = ["items", "mean chance", "items with a chance under 0.8"]
        sizes = sizes.sort_values("items", ascending=False).reset_index(names="class")
        examples, gold = fit.posterior.best_examples(_EXAMPLES), fit.posterior.gold_predictions
        examples = examples[examples["class"].isin(sizes["class"][: _ROWS // _EXAMPLES])]
        classes = {
            "sizes": cells(contents, sizes),
            "examples": cells(contents, examples),
            "gold": None if gold is None else picture(partial(_fit_plots.gold_calibration, fit), height=3.4),
            "gold_items": 0 if gold is None else len(gold),
        }
        return {"classes": classes, "attributes": []}
    assert isinstance(fit, ScoreFit)
    sections, level, scores = [], _level(fit), fit.scores()
    for at, attribute in enumerate(fit.labels.attributes[:_ATTRIBUTES]):
        table = scores[(scores["attribute"] == attribute) & (scores["labels"] > 0)].sort_values("rank")
        ends = table if len(table) <= 2 * _ENDS else pd.concat([table[:_ENDS], table[-_ENDS:]])
        ends = ends.assign(score=ends["mean"], **{level: intervals(ends["lower"], ends["upper"])})
        graded, key = [], ""
        if (ratings := rated(fit.posterior)) is not None:
            graded = ["grade", "grade's interval"]
            ends[graded[1]] = intervals(ends["grade_lower"], ends["grade_upper"])
            spelt = zip(
                ratings.labels.grade_values(at), map(str, grade_names(ratings.labels)[at]), strict=True
            )
            key = ", ".join(
                f"{grade:g} is {word}" for grade, word in spelt if not word.startswith(f"{grade:g}")
            )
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
                "scores": picture(partial(_fit_plots.scores, fit, attribute=attribute), height=height),
            }
        )
    return {"classes": None, "attributes": sections}


def _annotators(contents: Contents, name: str) -> dict[str, Any]:
    """Those to distrust, then the least reliable, and last those with too few labels to tell."""
    fit, findings = contents.evidence.fit, [one for one in contents.findings if one.table == name]
    table = fit.annotators()
    alarms = Counter(name for one in findings if one.tone == "alarm" for name in set(one.annotators))
    distrusted = {name for one in findings if one.topic == "annotators" for name in one.annotators}
    table["alarms"] = [alarms[name] for name in table["annotator"]]
    # Where the findings give a more exact account than the fit's verdict, the table must not contradict it.
    exact = {name: one.label for one in findings if one.label for name in one.annotators}
    table["verdict"] = [exact.get(row.annotator, row.verdict) for row in table.itertuples()]
    table[_level(fit)] = intervals(table["reliability_lower"], table["reliability_upper"])
    own = table.groupby("annotator", sort=False)
    keys = own.ngroup(), own["reliability"].transform("min"), own["labels"].transform("sum") < FEWEST
    table = table.iloc[np.lexsort((*keys, ~table["annotator"].isin(distrusted)))]
    columns = ["annotator", "attribute", "verdict", "reliability", _level(fit), "accuracy", "severity"]
    columns = [name for name in (*columns, "consistency", "taste", "labels", "alarms") if name in table]
    height = max(1.8, 1.1 + 0.17 * len(table)) if len(table) <= MOST_TICKS else 3.6
    return {
        "annotators": cells(contents, table[columns], _ANNOTATORS),
        "reliability": picture(partial(_fit_plots.reliabilities, table), height=height),
        "close_ups": _close_ups(contents, table),
    }


def _close_ups(contents: Contents, concerning: pd.DataFrame) -> list[tuple[str, list[str]]]:
    """Everyone on each scale; then the annotators of most concern, each on their worst-fitted scale."""
    tallies = contents.evidence.tallies
    compared = np.stack([tally.confusion.observed.sum((1, 2)) for tally in tallies], 1)
    gaps = np.stack(
        [np.abs(one.confusion.observed - one.confusion.replicated).sum((1, 2)) for one in tallies], 1
    )
    shown = [("All annotators together", None, tally) for tally in tallies if tally.confusion.observed.any()]
    worst = np.where(compared < FEWEST, -1, gaps / compared.clip(min=1))
    names = contents.evidence.fit.labels.annotators
    people = [at for at in positions(names, concerning["annotator"].unique()) if worst[at].max() >= 0]
    shown = shown[:_SCALES] + [
        (str(names[at]), names[at], tallies[worst[at].argmax()]) for at in people[:_CLOSE_UPS]
    ]
    return [
        (caption + f" ({tally.scale.title})" * bool(tally.scale.title), _close_up(contents, who, tally.scale))
        for caption, who, tally in shown
    ]


def _close_up(contents: Contents, annotator: Hashable | None, scale: Scale) -> list[str]:
    attribute = contents.evidence.fit.labels.attributes[scale.attributes[0]]
    confusion = partial(_check_plots.confusion, contents, annotator, attribute=attribute)
    use = partial(_check_plots.grade_use, contents, annotator, attribute=attribute)
    height = float(np.clip(1.3 + 0.19 * len(scale.words), 2.1, 4.5)) + 0.6 * _worded(scale.words)
    panels = [confusion, partial(confusion, replicated=True)]
    panels += [] if isinstance(contents.evidence.fit, RankingsFit) else [use]
    return [picture(panel, width=3.4, height=height) for panel in panels]


def _worded(words: Ids) -> bool:
    """Words are slanted, and need more height than numbers."""
    return max(len(str(word)) for word in words) > 3


def _figures(contents: Contents) -> dict[str, Any]:
    fit, histograms, boundaries, shared = contents.evidence.fit, [], [], None
    if isinstance(fit, ScoreFit) and not isinstance(fit, RankingsFit):
        for name, words in zip(fit.labels.attributes[:_ATTRIBUTES], grade_names(fit.labels), strict=False):
            plot = partial(_fit_plots.boundaries, fit, attribute=name)
            boundaries.append((name, picture(plot, height=2.1 + 0.7 * _worded(words))))
    for scale in (tally.scale for tally in contents.evidence.tallies[: _SCALES * bool(boundaries)]):
        labels = fit.labels if scale.title is None else scale.questions.labels
        if scale.questions.count < len(labels):
            plots, height = (_fit_plots.label_means, _fit_plots.label_sds), 2.1 + 0.6 * _worded(scale.words)
            histograms.append(
                (scale.title, [picture(partial(plot, labels), height=height) for plot in plots])
            )
    if (likeness := contents.evidence.likeness) is not None:
        height = 3.3 if len(likeness.annotators) <= 15 else 4.8
        shared = picture(partial(_check_plots.shared_errors, contents), width=height + 0.9, height=height)
    return {
        "boundaries": boundaries,
        "histograms": histograms,
        "shared_errors": shared,
        "calibration": picture(partial(_check_plots.calibration, contents), width=3.6, height=3.2),
    }


def _camps(contents: Contents) -> list[dict[str, Any]]:
    found = contents.evidence.camps
    disputed = found.items.rename(columns={"camp_a": "camp A", "camp_b": "camp B"})
    return [
        {
            "sides": picture(
                partial(_check_plots.camps, contents, factor=factor), height=0.9 + 0.17 * min(30, len(rows))
            ),
            "disputed": cells(
                contents, disputed[disputed["factor"] == factor].drop(columns="factor"), _ITEMS
            ),
        }
        for factor, rows in found.annotators.groupby("factor")
    ]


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
    if (found := contents.contrast) is None or found.posterior is None or found.posterior.effects is None:
        return None
    profiles, table = found.profiles, found.posterior.effects.table(found.level)
    drawn = not profiles.empty and len(profiles[["arm", "visit"]].drop_duplicates()) > 1
    names = profiles["attribute"].unique()[:_ATTRIBUTES] if drawn else []
    plots = [
        picture(partial(before_and_after, found, attribute=name), width=3.4, height=2.8) for name in names
    ]
    shown = table[["attribute", "term"]].copy()
    if "grade" in table:
        shown["grades"] = table["grade"]
        shown["grades' interval"] = intervals(table["grade_lower"], table["grade_upper"])
    shown["score"], shown["score's interval"] = table["estimate"], intervals(table["lower"], table["upper"])
    shown["chance above 0"] = table["p_positive"]
    return {"plots": plots, "table": cells(contents, shown, 2 * _ROWS), "level": found.level}


def _panels(contents: Contents) -> Table | None:
    if (table := contents.extras.panels) is None:
        return None
    table = table.assign(converged=table["converged"].map({True: "yes", False: "NO"}))
    return cells(contents, table.rename(columns={"rms_z": "rms z"}))


def _agreement(contents: Contents, agreement: pd.DataFrame) -> list[tuple[Hashable, Table, list[str]]]:
    """For each attribute: a row per statistic, between and within annotators; and why any is blank."""
    table, found = in_print(agreement), []
    table["figure"] = [
        figure(row.value, row.lower, row.upper).replace(" to ", "\xa0to\xa0") for row in table.itertuples()
    ]
    table["statistic"] = [row.name.replace("k)", f"k={round(row.k, 1):g})") for row in table.itertuples()]
    for attribute, rows in list(table.groupby("attribute", sort=False))[:_ATTRIBUTES]:
        wide = rows.pivot(index="statistic", columns="whose", values="figure").loc[rows["statistic"].unique()]
        notes = list(rows.loc[rows["value"].isna(), "note"].unique())
        found.append((attribute, cells(contents, wide.reset_index()), notes))
    return found


def _tally(table: pd.DataFrame) -> pd.DataFrame:
    counts = table.assign(
        made=table["tail"].notna(), alarms=table["alarm"], **{"not made": table["tail"].isna()}
    )
    counts = counts.groupby("check")[["made", "alarms", "not made"]].sum()
    counts = counts.loc[[check for check in CHECKS if check in counts.index]]
    return counts.rename(index=CHECKS).reset_index()


def _alarms(alarms: pd.DataFrame) -> pd.DataFrame:
    return alarms[["check", "annotator", "other", "attribute", "detail", "labels"]].assign(
        check=alarms["check"].map(CHECKS),
        observed=[f"{value:z.3f}" for value in alarms["observed"]],
        **{
            "replicates' interval": intervals(alarms["lower"], alarms["upper"], 3),
            "adjusted tail": [
                "< 0.001" if tail < 0.001 else f"{tail:.3f}" for tail in alarms["adjusted_tail"]
            ],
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
