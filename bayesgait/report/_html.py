"""``report.html``. The templates lay out the page and call the plots; here are the tables that they show.

Every table and set of figures has a limit, so the page stays small for any crowd.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from scipy.special import ndtri

from bayesgait.analysis._reliability import figure, in_print
from bayesgait.checks._alarms import FEWEST, KEYS, LEVEL, TOO_SPARSE
from bayesgait.checks._evidence import Evidence
from bayesgait.checks._questions import named
from bayesgait.checks._tallies import Tally
from bayesgait.classes._result import ClassFit
from bayesgait.core._ids import Ids, positions
from bayesgait.core._labels import DEFAULT_ATTRIBUTE, Labels, grade_names
from bayesgait.report import _check_plots, _contrast_plots, _explain_plots, _fit_plots
from bayesgait.report._cells import Table, intervals
from bayesgait.report._contents import Contents
from bayesgait.report._findings import CHECKS, TOPICS
from bayesgait.report._methods import methods
from bayesgait.report._pictures import picture
from bayesgait.report._style import MOST_TICKS
from bayesgait.report._wording import Finding, listed
from bayesgait.runs._fit import Fit
from bayesgait.runs._summary import chains_line, counted
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.results._tables import rated

_ATTRIBUTES, _SCALES, _CLOSE_UPS, _ENDS, _CLASSES, _EXAMPLES = 8, 4, 5, 5, 10, 3


def render(contents: Contents) -> str:
    fit = contents.fit
    templates = Environment(
        loader=PackageLoader("bayesgait.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters.update(prose=_prose, worded=_worded)
    templates.globals.update(picture=picture, cells=partial(Table, contents), grade_names=grade_names)
    templates.globals.update(fit_plots=_fit_plots, check_plots=_check_plots, most_ticks=MOST_TICKS)
    templates.globals.update(contrast_plots=_contrast_plots, explain_plots=_explain_plots)
    templates.globals.update(most_attributes=_ATTRIBUTES, most_scales=_SCALES, level=LEVEL, fewest=FEWEST)
    return templates.get_template("report.html").render(
        contents=contents,
        title=contents.title or _title(fit.labels, list(contents.tables)),
        interval=_level(fit),
        topics=TOPICS,
        methods=methods(contents),
        stages=_stages(fit),
        chains=chains_line(fit.posterior),
        effects=_effects(contents),
        scored=isinstance(fit, ScoreFit),
        attributes=list(_attributes(fit)) if isinstance(fit, ScoreFit) else [],
        classes=_classes(fit) if isinstance(fit, ClassFit) else None,
        tables={name: _table(contents, name) for name in contents.tables},
    )


def _table(contents: Contents, name: str) -> dict[str, Any]:
    """What each table of labels has for itself."""
    evidence, findings = contents.tables[name], [one for one in contents.findings if one.table == name]
    labels, table, annotators = evidence.fit.labels, evidence.table, _annotators(evidence.fit, findings)
    return {
        "annotators": annotators,
        "close_ups": _close_ups(evidence, annotators),
        "ambiguous": _ambiguous(evidence.fit),
        "outliers": _outliers(evidence),
        # The largest of this many standard normals is usually less, and surprise is a little skewed.
        "chance": 0.5 - float(ndtri(LEVEL / (len(labels.items) * len(labels.attributes) + 1))),
        "factions": (table["alarm"] & (table["check"] == "factions")).any(),
        "sparse": (table["status"] == TOO_SPARSE).any(),
        "agreement": _agreement(contents.agreements[name]),
        "tally": _tally(table),
        "alarms": _alarms(table[table["alarm"]]),
    }


def _prose(text: str) -> Markup:
    """A sentence that was written for the terminal: commands as code, and no minus sign on a zero."""
    text = re.sub(r"(?<![\w.])-(?=0\.0+(?!\d))", "", str(escape(text)))
    return Markup(re.sub(r"`([a-z-][^`]*)`", r"<code>\1</code>", text))


def _worded(words: Ids) -> bool:
    """Words on an axis are slanted, and need more height than numbers."""
    return max(len(str(word)) for word in words) > 3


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


def _labelled(fit: ClassFit) -> pd.DataFrame:
    return fit.classes()[: len(fit.labels.items)].rename(columns={"label": "class", "runner_up": "runner-up"})


def _classes(fit: ClassFit) -> dict[str, pd.DataFrame]:
    chances = _labelled(fit).groupby("class")["chance"]
    sizes = chances.agg(["size", "mean", lambda chance: int((chance < 0.8).sum())])
    sizes.columns = ["items", "mean chance", "items with a chance under 0.8"]
    sizes = sizes.sort_values("items", ascending=False).reset_index()
    examples = fit.posterior.best_examples(_EXAMPLES)
    return {"sizes": sizes, "examples": examples[examples["class"].isin(sizes["class"][:_CLASSES])]}


def _attributes(fit: ScoreFit) -> Iterator[tuple[Hashable, int, int, pd.DataFrame, str]]:
    """Each one's name, its numbers of items and components, the ends of its ranking, and a key to grades."""
    level, scores = _level(fit), fit.scores()
    for at, attribute in enumerate(fit.labels.attributes[:_ATTRIBUTES]):
        table = scores[(scores["attribute"] == attribute) & (scores["labels"] > 0)].sort_values("rank")
        ends = table if len(table) <= 2 * _ENDS else pd.concat([table[:_ENDS], table[-_ENDS:]])
        ends = ends.assign(score=ends["mean"], **{level: intervals(ends["lower"], ends["upper"])})
        graded, key = [], ""
        if (ratings := rated(fit.posterior)) is not None:
            graded = ["grade", "grade's interval"]
            ends[graded[1]] = intervals(ends["grade_lower"], ends["grade_upper"])
            words, grades = map(str, grade_names(ratings.labels)[at]), ratings.labels.grade_values(at)
            spelt = zip((f"{grade:g}" for grade in grades), words, strict=True)
            key = ", ".join(f"{grade} is {word}" for grade, word in spelt if not word.startswith(grade))
        parts = table["component"].nunique() if fit.posterior.record.inputs is None else 1
        columns = ["rank", "item", "score", level, *graded, "labels"] + ["component"] * (parts > 1)
        yield attribute, len(table), parts, ends[columns], key


def _annotators(fit: Fit, findings: list[Finding]) -> pd.DataFrame:
    """Those to distrust, then the least reliable, and last those with too few labels to tell."""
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
    return table.iloc[np.lexsort((*keys, ~table["annotator"].isin(distrusted)))]


def _close_ups(evidence: Evidence, concerning: pd.DataFrame) -> list[tuple[Hashable | None, Tally]]:
    """Everyone on each scale; then the annotators of most concern, each on their worst-fitted scale."""
    tallies, names = evidence.tallies, evidence.fit.labels.annotators
    compared = np.stack([one.observed[:-1].sum((1, 2)) for one in tallies], 1)
    gaps = np.stack([np.abs(one.observed - one.replicated)[:-1].sum((1, 2)) for one in tallies], 1)
    worst = np.where(compared < FEWEST, -1, gaps / compared.clip(min=1))
    people = [at for at in positions(names, concerning["annotator"].unique()) if worst[at].max() >= 0]
    together = [(None, tally) for tally in tallies if tally.observed.any()]
    return [*together[:_SCALES], *((names[at], tallies[worst[at].argmax()]) for at in people[:_CLOSE_UPS])]


def _ambiguous(fit: Fit) -> pd.DataFrame:
    if isinstance(fit, ClassFit):
        table = _labelled(fit).query("chance < 0.8").sort_values("chance")
        return table[["item", "class", "chance", "runner-up", "labels"]]
    assert isinstance(fit, ScoreFit)
    table = fit.scores().query("labels > 0").dropna(subset="ambiguity").rename(columns={"mean": "score"})
    table = table.sort_values("ambiguity", ascending=False) if table["ambiguity"].nunique() > 1 else table[:0]
    return table[["item", "attribute", "ambiguity", "score", "labels"]]


def _outliers(evidence: Evidence) -> pd.DataFrame:
    """By the model's chance that they are outliers, or else by their labels' surprise, in sds."""
    fit, labels, surprise = evidence.fit, evidence.fit.labels, evidence.surprise
    if isinstance(fit, ClassFit) and (table := _labelled(fit))["outlier"].any():
        return table.sort_values("outlier", ascending=False)[["item", "outlier", "class", "labels"]]
    top = np.argsort(-surprise, kind="stable")[: np.count_nonzero(surprise > 0)]
    item, attribute = np.divmod(top, len(labels.attributes))
    ids = {"item": named(labels.items, item), "attribute": named(labels.attributes, attribute)}
    return pd.DataFrame(
        ids | {"surprise": surprise[top], "labels": np.bincount(evidence.questions.sides[1])[top]}
    )


def _effects(contents: Contents) -> pd.DataFrame | None:
    if (found := contents.contrast) is None or found.posterior is None or found.posterior.effects is None:
        return None
    table = found.posterior.effects.table(found.level)
    shown = table[["attribute", "term"]].copy()
    if "grade" in table:
        shown["grades"] = table["grade"]
        shown["grades' interval"] = intervals(table["grade_lower"], table["grade_upper"])
    shown["score"], shown["score's interval"] = table["estimate"], intervals(table["lower"], table["upper"])
    shown["chance above 0"] = table["p_positive"]
    return shown


def _agreement(agreement: pd.DataFrame) -> list[tuple[Hashable, pd.DataFrame, list[str]]]:
    """For each attribute: a row per statistic, between and within annotators; and why any is blank."""
    table, found = in_print(agreement), []
    table["figure"] = [
        figure(row.value, row.lower, row.upper).replace(" to ", "\xa0to\xa0") for row in table.itertuples()
    ]
    table["statistic"] = [row.name.replace("k)", f"k={round(row.k, 1):g})") for row in table.itertuples()]
    for attribute, rows in list(table.groupby("attribute", sort=False))[:_ATTRIBUTES]:
        wide = rows.pivot(index="statistic", columns="whose", values="figure").loc[rows["statistic"].unique()]
        notes = list(rows.loc[rows["value"].isna(), "note"].unique())
        found.append((attribute, wide.reset_index(), notes))
    return found


def _tally(table: pd.DataFrame) -> pd.DataFrame:
    made = table["tail"].notna()
    counts = (
        pd.DataFrame({"made": made, "alarms": table["alarm"], "not made": ~made})
        .groupby(table["check"])
        .sum()
    )
    return counts.filter(CHECKS, axis=0).rename(index=CHECKS).reset_index(names="check")


def _alarms(alarms: pd.DataFrame) -> pd.DataFrame:
    shown = alarms[[*KEYS, "labels"]].assign(check=alarms["check"].map(CHECKS))
    shown["observed"] = [f"{value:z.3f}" for value in alarms["observed"]]
    shown["replicates' interval"] = intervals(alarms["lower"], alarms["upper"], 3)
    shown["adjusted tail"] = [
        "< 0.001" if tail < 0.001 else f"{tail:.3f}" for tail in alarms["adjusted_tail"]
    ]
    return shown


def _stages(fit: Fit) -> pd.DataFrame:
    names = {"rhat": "largest R-hat", "ess": "smallest effective sample size"}

    def details(found: dict[str, Any]) -> str | None:
        shown = (
            f"{names.get(name, name.replace('_', ' '))} {round(value, 3):,g}"
            for name, value in found.items()
            if isinstance(value, int | float)
        )
        return ", ".join(shown) or None

    state = {True: "yes", False: "NO", None: "ran its set steps"}
    rows = [(s.stage, s.steps, state[s.converged], details(s.details)) for s in fit.posterior.record.stages]
    return pd.DataFrame(rows, columns=["stage", "steps", "converged", "details"])
