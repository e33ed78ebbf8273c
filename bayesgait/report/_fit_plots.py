"""Plots of a fit and of its labels."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.stats import beta

from bayesgait.checks._questions import Questions
from bayesgait.classes._result import ClassFit
from bayesgait.core._errors import InputError
from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels, attribute_scales, grade_mask, grade_names
from bayesgait.report._colours import BLUE, GREEN, GREY, INK, ORANGE, PINK, SKY, VERMILION
from bayesgait.report._style import MOST_TICKS, axes, name_ticks, place_of, plain, shortened
from bayesgait.runs._fit import Fit
from bayesgait.scores._result import ScoreFit

_VERDICTS = {
    "ok": (BLUE, "o"),
    "biased": (ORANGE, "s"),
    "narrow": (GREEN, "D"),
    "differs": (SKY, "P"),
    "constant": (INK, "*"),
    "reversed": (PINK, "v"),
    "random": (VERMILION, "X"),
    "unsure": (GREY, "."),
}
_MOST_POINTS = 400


def _attribute(fit: Fit, attribute: Hashable | None) -> int:
    if not isinstance(fit, ScoreFit):
        raise InputError("This plot shows scores, so it needs a fit of comparisons or ratings.")
    return fit.posterior.attribute_position(attribute)


def _graded(fit: ScoreFit) -> ScoreFit:
    """The first of its tables that has grades."""
    for own in fit.posterior.by_table:
        if own.labels.ranking is None:
            return ScoreFit(own)
    raise InputError("This plot shows grades, and rankings have none.")


def scores(fit: ScoreFit, *, attribute: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """The labelled items' scores, best first, with their intervals. Up to 40 items are named."""
    at = _attribute(fit, attribute)
    table = fit.posterior.scores
    table = table[(positions(fit.labels.attributes, table["attribute"]) == at) & (table["labels"] > 0)]
    ax = axes(ax)
    if 0 < len(table) <= MOST_TICKS:
        ax.hlines(range(len(table)), table["lower"], table["upper"], color=SKY, linewidth=2.5)
        ax.plot(table["mean"], range(len(table)), "o", color=BLUE, markersize=4)
        name_ticks(ax.yaxis, table["item"])
        ax.set_ylim(len(table) - 0.3, -0.7)
    else:
        rank = np.unique(np.linspace(0, len(table) - 1, min(len(table), _MOST_POINTS)).astype(int))
        shown = table.iloc[rank]
        ax.fill_betweenx(
            rank + 1, shown["lower"], shown["upper"], color=SKY, alpha=0.6, linewidth=0, step="mid"
        )
        ax.plot(shown["mean"], rank + 1, color=BLUE)
        ax.set(ylabel="rank", ylim=(1.02 * len(table) + 1, -0.02 * len(table)))
    ax.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.set_xlabel(plain(fit.labels.attributes[at]))
    return ax


def annotators(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Each annotator's reliability and verdict: by name with intervals, or a crowd's by workload."""
    return reliabilities(fit.annotators().sort_values("reliability"), ax=ax)


def reliabilities(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    table, ax = table.reset_index(drop=True), axes(ax)
    few = len(table) <= MOST_TICKS
    for verdict, rows in table.groupby("verdict"):
        colour, marker = _VERDICTS.get(verdict, (PINK, "^"))
        style: dict[str, Any] = {
            "color": colour,
            "marker": marker,
            "linestyle": "",
            "label": f"{verdict} ({len(rows):,})",
        }
        if few:
            ax.hlines(rows.index, rows["reliability_lower"], rows["reliability_upper"], color=colour)
            ax.plot(rows["reliability"], rows.index, **style)
        else:
            style |= {"markersize": 3.5, "alpha": 0.7, "zorder": {"unsure": 1, "ok": 2}.get(verdict, 3)}
            ax.plot(rows["reliability"], rows["labels"], rasterized=len(table) > 1000, **style)
    if few:
        names = table["annotator"].astype(str)
        for column in table.columns.intersection(["attribute", "table"]):
            names += ", " + table[column].astype(str) if table[column].nunique() > 1 else ""
        name_ticks(ax.yaxis, names)
        ax.set_ylim(len(table) - 0.3, -0.7)
    else:
        ax.set(yscale="log", ylabel="labels given")
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.yaxis.set_minor_formatter("{x:,.0f}" if table["labels"].max() < 5 * table["labels"].min() else "")
    ax.set(xlabel="reliability", xlim=(-0.02, 1.02))
    style = {"frameon": False, "fontsize": "small", "handletextpad": 0, "columnspacing": 0.6}
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, borderaxespad=4.5, **style)
    return ax


def response_curves(
    fit: ScoreFit, annotator: Hashable, *, attribute: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """One annotator's chance of each answer, stacked, as the difference of scores (or the score) rises."""
    at, fit = _attribute(fit, attribute), _graded(fit)
    labels = fit.labels
    name = labels.annotators[place_of(labels.annotators, annotator, "annotator")]
    low, high = np.quantile(_signals(fit, at), (0.005, 0.995))
    signals = np.linspace(low, high, 25)
    table = fit.response_curves(signals.tolist(), attribute=labels.attributes[at])
    chances = table.loc[table["annotator"] == name, "probability"].to_numpy().reshape(len(signals), -1)
    chances, words = chances[:, grade_mask(labels)[at]], grade_names(labels)[at]
    colours = colormaps["cividis"](np.linspace(0, 1, len(words)))
    ax = axes(ax)
    ax.stackplot(signals, chances.T, labels=list(map(plain, words)), colors=colours, edgecolor="white")
    ax.set(xlabel=_signal_name(fit), ylabel="chance of each answer", ylim=(0, 1), title=plain(name))
    ax.margins(x=0)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small", reverse=True)
    return ax


def _signal_name(fit: ScoreFit) -> str:
    return "difference of scores" if fit.posterior.paired else "score"


def _signals(fit: ScoreFit, attribute: int) -> np.ndarray:
    """The labelled rows' differences of scores, or centred scores, under some posterior draws."""
    labels = fit.labels
    rows = np.flatnonzero(labels.attribute == attribute)[:200_000]
    draws = np.unique(np.linspace(0, fit.posterior.draw_count - 1, 20).astype(int))
    score = (fit.posterior.terms["score"][draws] - fit.posterior.centre[draws])[..., attribute].numpy()
    signals = score[:, labels.item[rows]]
    return (signals if labels.second is None else signals - score[:, labels.second[rows]]).ravel()


def boundaries(fit: ScoreFit, *, attribute: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """A typical annotator's boundaries between grades, over the density of what they were asked to grade."""
    at, fit = _attribute(fit, attribute), _graded(fit)
    signals, edges = _signals(fit, at), fit.posterior.terms["boundaries"][:, at].numpy()
    # A grade's upper boundary is the one after it, and the top grade has none.
    edges = edges[:, np.flatnonzero(grade_mask(fit.labels)[at])[:-1]]
    if not fit.posterior.paired:
        edges = edges - fit.posterior.centre[:, :, at].numpy()
    lower, middle, upper = np.quantile(edges, (0.05, 0.5, 0.95), axis=0)
    low, high = np.quantile(signals, (0.002, 0.998))
    room = max(0.5, 0.1 * np.ptp(middle))
    limits = min(low, middle[0] - room), max(high, middle[-1] + room)
    ax = axes(ax)
    ax.stairs(*np.histogram(signals, 50, limits, density=True), fill=True, color=SKY, alpha=0.7)
    for left, centre, right in zip(lower, middle, upper, strict=True):
        ax.axvspan(left, right, color=ORANGE, alpha=0.3, linewidth=0)
        ax.axvline(centre, color=VERMILION, linewidth=1)
    ends = np.concatenate([limits[:1], middle, limits[1:]])
    words = shortened(grade_names(fit.labels)[at], 18)
    style: dict[str, Any] = {"ha": "center", "va": "bottom", "color": INK, "fontsize": "small"}
    if max(map(len, words)) > 3:
        style |= {"ha": "left", "rotation": 40, "rotation_mode": "anchor"}
    for word, place in list(zip(words, (ends[1:] + ends[:-1]) / 2, strict=True))[:: -(-len(words) // 11)]:
        ax.text(place, 1.02, word, transform=ax.get_xaxis_transform(), parse_math=False, **style)
    ax.set(xlabel=_signal_name(fit), ylabel="density", xlim=limits)
    return ax


def _question_moments(labels: Labels, attribute: Hashable | None) -> pd.DataFrame:
    """The ``mean`` and ``std`` of each question's grades, for the questions with two labels or more."""
    if labels.kind in ("classes", "rankings"):
        raise InputError(f"These are {labels.kind}, which have no grades, and so no mean or sd of them.")
    questions = Questions(labels)
    # Each pair is shown in the order in which it was first asked, so that the ids' order adds no pattern.
    sign = pd.Series(np.where(questions.swapped, -1, 1)).groupby(questions.question).transform("first")
    grades = sign * questions.grades[questions.aligned(questions.labels.answer)]
    if attribute is not None:
        grades = grades.where(labels.attribute == place_of(labels.attributes, attribute, "attribute"))
    return grades.groupby(questions.question).agg(["mean", "std"]).dropna()


def label_means(labels: Labels, *, attribute: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Histogram of each question's mean grade (Fig. 4a of Shehata et al.); all attributes by default."""
    means, scales = _question_moments(labels, attribute)["mean"], attribute_scales(labels)
    chosen = range(len(scales)) if attribute is None else positions(labels.attributes, [attribute])
    grades = np.unique([grade for at in chosen for grade in scales[at]])
    words = {grade_names(labels)[at] for at in chosen}
    # Bins are centred on the grades, so that a mean and its mirror image are binned alike.
    width = 1 / (5 if np.ptp(grades) <= 3 else 3 if np.ptp(grades) <= 10 else 1)
    ax = axes(ax)
    ax.hist(
        means, np.arange(grades[0] - width / 2, grades[-1] + width, width).tolist(), color=BLUE, rwidth=0.9
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(words) == 1 and len(spelt := words.pop()) == len(grades) <= MOST_TICKS // 3:
        name_ticks(ax.xaxis, spelt, 14, places=grades)
    ax.set(xlabel="mean of a question's grades", ylabel="questions")
    return ax


def label_sds(labels: Labels, *, attribute: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Histogram of each question's sd of grades (Fig. 4b of Shehata et al.); all attributes by default."""
    sds, ax = _question_moments(labels, attribute)["std"].to_numpy(), axes(ax)
    ax.hist(sds, 15, range=(0, max(1.0, sds.max(initial=0))), color=BLUE, rwidth=0.9)
    ax.set(xlabel="sd of a question's grades", ylabel="questions")
    return ax


def gold_calibration(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """How often the likeliest class of gold items is right, against its chance had they had no gold.

    Each point is a group of items with similar chances, and its line a 90% Jeffreys interval.
    """
    table = fit.posterior.gold_predictions if isinstance(fit, ClassFit) else None
    if table is None:
        raise InputError("This plot needs a fit of classes with gold, and the built-in model.")
    table, ax = table.sort_values("chance"), axes(ax)
    group = np.arange(len(table)) * np.clip(len(table) // 12, 1, 8) // len(table)
    groups = table.groupby(group).agg(chance=("chance", "mean"), right=("right", "sum"), n=("right", "size"))
    share = groups["right"] / groups["n"]
    lower, upper = beta.ppf([[0.05], [0.95]], groups["right"] + 0.5, groups["n"] - groups["right"] + 0.5)
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.6)
    ax.vlines(groups["chance"], np.minimum(lower, share), np.maximum(upper, share), color=SKY, linewidth=2.5)
    ax.plot(groups["chance"], share, "o", color=BLUE)
    ax.set(xlabel="chance of the likeliest class", ylabel="share right", xlim=(0, 1.02), ylim=(0, 1.02))
    return ax


def trace(fit: Fit, *, stage: int = -1, ax: Axes | None = None) -> Axes:
    """The objective during one stage of the fit, the last by default: the ELBO, or EP's evidence."""
    stages = fit.posterior.record.stages
    if not -len(stages) <= stage < len(stages):
        raise InputError(
            f"The fit's stages are numbered 0 to {len(stages) - 1}, so there is no stage {stage}."
        )
    found, ax = stages[stage], axes(ax)
    steps = np.arange(1, len(found.trace) + 1) * found.steps / max(1, len(found.trace))
    ax.plot(steps, found.trace, color=BLUE, marker="o" if len(steps) < 30 else "", markersize=3)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="step", ylabel=found.objective, title=found.stage)
    return ax
