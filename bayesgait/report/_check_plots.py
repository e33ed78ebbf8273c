"""Plots of the real labels beside their replicates."""

from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes

from bayesgait.report._contents import Contents
from bayesgait.report._style import (
    BLUE,
    DIVERGING,
    GREY,
    INK,
    LIGHT_TO_DARK,
    SKY,
    VERMILION,
    axes,
    name_ticks,
    place_of,
    plain,
)


class Checked(Protocol):
    """What :func:`bayesgait.check` returns."""

    @property
    def contents(self) -> Contents: ...


_MOST_WRITTEN = 12
_MOST_ANNOTATORS = 30


def _who(checks: Checked, annotator: Hashable | None) -> int | None:
    return (
        None if annotator is None else place_of(checks.contents.fit.labels.annotators, annotator, "annotator")
    )


def _nothing(ax: Axes, why: str) -> Axes:
    ax.text(0.5, 0.5, why, ha="center", va="center", transform=ax.transAxes, color=GREY)
    ax.set(xticks=[], yticks=[])
    return ax


def confusion(
    checks: Checked, annotator: Hashable | None = None, *, replicated: bool = False, ax: Axes | None = None
) -> Axes:
    """An annotator's answers, or everyone's, against the other annotators' consensus, in percent of each row.

    ``replicated`` shows the model's table instead of the real one, on the same colour scale.
    """
    who, tables = _who(checks, annotator), checks.contents.evidence.confusion
    counts = tables.replicated if replicated else tables.observed
    counts = counts.sum(0) if who is None else counts[who]
    totals = counts.sum(1, keepdims=True)
    # A row with next to no labels would be the darkest, and the least meaningful.
    shares = counts / np.where(totals > max(0.5, 0.02 * totals.mean()), totals, np.nan)
    ax, scale = axes(ax), checks.contents.fit.labels.scale
    ax.imshow(shares, cmap=LIGHT_TO_DARK, vmin=0, vmax=1, interpolation="none", aspect="auto")
    if len(scale) <= _MOST_WRITTEN:
        for row, column in np.argwhere(shares >= 0.005):
            share = shares[row, column]
            style: dict[str, Any] = {
                "color": "white" if share > 0.55 else INK,
                "fontsize": "x-small",
                "in_layout": False,
            }
            ax.text(column, row, f"{100 * share:.0f}", ha="center", va="center", **style)
    name_ticks(ax.xaxis, scale, 14)
    name_ticks(
        ax.yaxis,
        [
            f"{plain(name, 14)} ({total:,.0f})".replace(r"\$", "$")
            for name, total in zip(scale, totals[:, 0], strict=True)
        ],
    )
    ax.set(xlabel="answer", ylabel="others' consensus", title="replicated" if replicated else "observed")
    return ax


def grade_use(checks: Checked, annotator: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """Bars for an annotator's use of each answer, or everyone's, and the replicates' 90% intervals."""
    who, usage, ax = _who(checks, annotator), checks.contents.evidence.usage, axes(ax)
    row, places = -1 if who is None else who, np.arange(len(checks.contents.fit.labels.scale))
    ax.bar(places, usage.observed[row], color=SKY, label="observed")
    ax.vlines(places, usage.lower[row], usage.upper[row], color=INK)
    ax.plot(places, usage.expected[row], "o", color=INK, markersize=3, label="replicated")
    name_ticks(ax.xaxis, checks.contents.fit.labels.scale, 14)
    ax.set(xlabel="answer", ylabel="share of labels")
    ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small", borderaxespad=0
    )
    return ax


def calibration(checks: Checked, *, ax: Axes | None = None) -> Axes:
    """How often answers were given, against the model's chance of them, with the replicates' intervals."""
    table, ax = checks.contents.evidence.table, axes(ax)
    rows = table[(table["check"] == "calibration") & table["tail"].notna()]
    if rows.empty:
        return _nothing(ax, "too few labels")
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.6)
    ax.vlines(rows["expected"], rows["lower"], rows["upper"], color=SKY, linewidth=5, label="replicated")
    for alarm, marker, colour, label in ((False, "o", BLUE, "observed"), (True, "X", VERMILION, "alarm")):
        if len(shown := rows[rows["alarm"] == alarm]):
            ax.plot(shown["expected"], shown["observed"], marker, color=colour, markersize=5, label=label)
    ax.set(xlabel="chance under the model", ylabel="share given", xlim=(0, 1), ylim=(0, 1))
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


def shared_errors(checks: Checked, *, ax: Axes | None = None) -> Axes:
    """How alike each two annotators' errors are, as a z-score. Factions show as blocks, a copier as one cell.

    Of the 100 busiest annotators, it shows the 30 who take most part in the strongest pattern.
    """
    tastes, ax = checks.contents.evidence.tastes, axes(ax)
    if tastes is None:
        return _nothing(ax, "too few annotators with enough labels")
    shown = np.sort(np.argsort(-np.abs(tastes.loadings))[:_MOST_ANNOTATORS])
    likeness = tastes.likeness[np.ix_(shown, shown)]
    image = ax.imshow(likeness, cmap=DIVERGING, vmin=-5, vmax=5, interpolation="none", aspect="auto")
    names = [checks.contents.fit.labels.annotators[at] for at in tastes.annotators[shown]]
    for axis in (ax.xaxis, ax.yaxis):
        name_ticks(axis, names, 16)
    ax.figure.colorbar(image, ax=ax, label="opposite errors  ←  z  →  same errors")
    return ax
