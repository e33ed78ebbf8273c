"""Plots of the real labels beside their replicates."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes

from bayesgait.checks._evidence import Evidence
from bayesgait.checks._tallies import Tally
from bayesgait.core._errors import InputError, name_list
from bayesgait.report._colours import BLUE, DIVERGING, GREY, INK, LIGHT_TO_DARK, ORANGE, SKY, VERMILION
from bayesgait.report._style import axes, name_ticks, nothing, place_of, shortened
from bayesgait.runs._record import INTERVAL

if TYPE_CHECKING:
    from bayesgait.report._check import Checks

Checked: TypeAlias = "Checks | Evidence"
"""What :func:`bayesgait.check` returns, of which the first table is drawn; or any one table's evidence."""
_MOST_WRITTEN = 12
_MOST_ANNOTATORS = 30


def _evidence(checks: Checked) -> Evidence:
    return checks if isinstance(checks, Evidence) else checks.contents.evidence


def _chosen(checks: Checked, annotator: Hashable | None, attribute: Hashable | None) -> tuple[int, Tally]:
    """The annotator's row, or everyone's, in the tally of the attribute's scale."""
    tallies, labels = _evidence(checks).tallies, _evidence(checks).fit.labels
    who = -1 if annotator is None else place_of(labels.annotators, annotator, "annotator")
    if attribute is None and len(tallies) > 1:
        raise InputError(
            f"The attributes have different scales. Name one of {name_list(labels.attributes, 12)}."
        )
    at = (
        tallies[0].attributes[0] if attribute is None else place_of(labels.attributes, attribute, "attribute")
    )
    return who, next(tally for tally in tallies if at in tally.attributes)


def confusion(
    checks: Checked,
    annotator: Hashable | None = None,
    *,
    attribute: Hashable | None = None,
    replicated: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """An annotator's answers, or everyone's, against the other annotators' consensus, in percent of each row.

    ``replicated`` shows the model's table instead of the real one, on the same colour scale. Where scales
    differ, ``attribute`` picks one, and all the attributes on that scale are shown together.
    """
    who, tally = _chosen(checks, annotator, attribute)
    counts = (tally.replicated if replicated else tally.observed)[who]
    totals = counts.sum(1, keepdims=True)
    # A row with next to no labels would be the darkest, and the least meaningful.
    shares = counts / np.where(totals > max(0.5, 0.02 * totals.mean()), totals, np.nan)
    ax, scale = axes(ax), tally.words
    ax.imshow(shares, cmap=LIGHT_TO_DARK, vmin=0, vmax=1, interpolation="none", aspect="auto")
    style: dict[str, Any] = {"fontsize": "small" if len(scale) < 9 else "x-small", "in_layout": False}
    for row, column in np.argwhere(shares >= 0.005) if len(scale) <= _MOST_WRITTEN else ():
        colour = "white" if (share := shares[row, column]) > 0.55 else INK
        ax.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour, **style)
    name_ticks(ax.xaxis, scale, 14)
    rows = [f"{name} ({total:,.0f})" for name, total in zip(shortened(scale, 14), totals[:, 0], strict=True)]
    name_ticks(ax.yaxis, rows, 60)
    ax.set(xlabel="answer", ylabel="others' consensus", title="replicated" if replicated else "observed")
    return ax


def grade_use(
    checks: Checked,
    annotator: Hashable | None = None,
    *,
    attribute: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Bars for an annotator's use of each answer, or everyone's, and the replicates' 90% intervals."""
    who, tally = _chosen(checks, annotator, attribute)
    ax, shares, places = axes(ax), tally.shares[:, who], np.arange(len(tally.words))
    ax.bar(places, shares[0], color=SKY, label="observed")
    ax.vlines(places, *np.quantile(shares[1:], INTERVAL, axis=0), color=INK)
    ax.plot(places, shares[1:].mean(0), "o", color=INK, markersize=3, label="replicated")
    name_ticks(ax.xaxis, tally.words, 14)
    ax.set(xlabel="answer", ylabel="share of labels")
    ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small", borderaxespad=0
    )
    return ax


def calibration(checks: Checked, *, ax: Axes | None = None) -> Axes:
    """How often answers were given, against the model's chance of them, with the replicates' intervals."""
    table, ax = _evidence(checks).table, axes(ax)
    rows = table[(table["check"] == "calibration") & table["tail"].notna()]
    if rows.empty:
        return nothing(ax, "too few labels")
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.6)
    ax.vlines(rows["expected"], rows["lower"], rows["upper"], color=SKY, linewidth=5, label="replicated")
    for alarm, marker, colour, label in ((False, "o", BLUE, "observed"), (True, "X", VERMILION, "alarm")):
        if len(shown := rows[rows["alarm"] == alarm]):
            ax.plot(shown["expected"], shown["observed"], marker, color=colour, markersize=5, label=label)
    ax.set(xlabel="chance under the model", ylabel="share given", xlim=(0, 1), ylim=(0, 1))
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


def shared_errors(checks: Checked, *, ax: Axes | None = None) -> Axes:
    """How alike each two annotators' errors are, as a z-score. Camps show as blocks, a like pair as one cell.

    Of the 100 busiest annotators, it shows the 30 who take most part in the strongest pattern.
    """
    likeness, ax = _evidence(checks).likeness, axes(ax)
    if likeness is None:
        return nothing(ax, "too few annotators with enough labels")
    shown = np.sort(np.argsort(-np.abs(likeness.loadings))[:_MOST_ANNOTATORS])
    z = likeness.z[np.ix_(shown, shown)]
    image = ax.imshow(z, cmap=DIVERGING, vmin=-5, vmax=5, interpolation="none", aspect="auto")
    names = [_evidence(checks).fit.labels.annotators[at] for at in likeness.annotators[shown]]
    for axis in (ax.xaxis, ax.yaxis):
        name_ticks(axis, names, 16)
    ax.figure.colorbar(image, ax=ax, label="opposite errors  ←  z  →  same errors")
    return ax


def camps(checks: Checked, *, factor: int = 1, ax: Axes | None = None) -> Axes:
    """Who sides with whom: each annotator's loading on a shared factor. Of over 30, the most decided."""
    table, ax = _evidence(checks).camps.annotators, axes(ax)
    rows = table[table["factor"] == factor]
    if rows.empty:
        return nothing(ax, "no camps were found" if table.empty else f"there is no factor {factor}")
    rows = rows[rows["loading"].abs().rank(ascending=False, method="first") <= _MOST_ANNOTATORS].reset_index()
    for camp, colour, label in (("A", ORANGE, "camp A"), ("", GREY, "in between"), ("B", BLUE, "camp B")):
        if len(own := rows[rows["camp"] == camp]):
            ax.barh(own.index, own["loading"], color=colour, label=label)
    name_ticks(ax.yaxis, rows["annotator"], 20)
    ax.axvline(0, color=INK, linewidth=0.6)
    ax.set(xlabel="loading", ylim=(len(rows) - 0.3, -0.7))
    ax.legend(frameon=False, fontsize="small", loc="lower right")
    return ax
