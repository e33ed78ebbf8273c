"""The before-and-after plot of a contrast."""

import io
from collections.abc import Hashable
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgait.analysis._contrast_result import Contrast
from bayesgait.core._errors import InputError
from bayesgait.core._files import write_file
from bayesgait.report._colours import BLUE, GREEN, ORANGE, PINK, SKY, VERMILION
from bayesgait.report._style import axes, name_ticks, one_of, plain
from bayesgait.scores.study._layout import Layout

_MOST_PANELS, _ACROSS, _MOST_LINES = 24, 4, 100


def visit_and_arm(layout: Layout) -> tuple[str, str]:
    """The columns behind a contrast's profiles; blank if there is none."""
    visit = next((name for name in (*layout.within, *layout.factors) if name in layout.factors), "")
    between = (name for name in (layout.arm, *layout.factors) if name and name not in (*layout.within, visit))
    return visit, next(between, "")


def group_name(column: str, value: Hashable) -> str:
    """A number means little without its column."""
    return repr(value) if isinstance(value, str) else f"{column} = {value:.4g}"


def before_and_after(
    contrast: Contrast, *, attribute: Hashable | None = None, grades: bool = True, ax: Axes | None = None
) -> Axes:
    """A thin line for each subject up to 100 an arm, and a thick one for each arm's mean.

    With a formula, the visits are its first column that changes within subjects, and the arms the first that
    does not. Ratings are drawn in a typical annotator's grades, unless ``grades`` is false.
    """
    table = contrast.profiles
    if table.empty or contrast.posterior is None:
        raise InputError("This contrast compares annotators, so it has no subjects to draw.")
    name = one_of(table["attribute"], attribute)
    along, between = visit_and_arm(contrast.posterior.study.layout)
    column = "grade" if grades and "grade" in table else "score"
    arms, visits = table["arm"].unique(), table["visit"].cat.categories
    table, ax = table[table["attribute"] == name], axes(ax)
    colours = cycle((BLUE, VERMILION, GREEN, ORANGE, PINK, SKY))
    for at, (arm, colour, marker) in enumerate(zip(arms, colours, cycle("os^Dv"), strict=False)):
        rows = table[table["arm"] == arm]
        values = rows.pivot(index="visit", columns="subject", values=column).reindex(visits)
        places = np.arange(len(visits)) + 0.16 * ((at + 0.5) / len(arms) - 0.5)
        style = {"color": colour, "alpha": np.clip(8 / values.shape[1], 0.04, 0.35), "linewidth": 0.8}
        for own in values.to_numpy().T[:_MOST_LINES]:  # A line goes on past a missed visit.
            ax.plot(places[~np.isnan(own)], own[~np.isnan(own)], ".-", markersize=4, **style)
        label = f"{plain(arm if isinstance(arm, str) else group_name(between, arm))} ({values.shape[1]:,})"
        usual = (5 * values.count(axis=1) >= values.count(axis=1).max()).to_numpy()  # Not a stray few.
        means = values.mean(axis=1)[usual]
        ax.plot(places[usual], means, color=colour, marker=marker, linewidth=3, label=label, zorder=3)
    name_ticks(ax.xaxis, (visit if isinstance(visit, str) else f"{visit:.4g}" for visit in visits))
    ax.set(xlim=(-0.3, len(visits) - 0.7), xlabel=plain(along), title=plain(name))
    ax.set_ylabel("Expected grade" if column == "grade" else "Score")
    if len(arms) > 1:
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + 0.12 * (high - low))
        ax.legend(loc="upper center", ncols=3, frameon=False, fontsize="small", borderaxespad=0)
    return ax


def save_before_and_after(contrast: Contrast, path: Path) -> None:
    """A panel for each of the first 24 attributes, in the format that the file's name ends in."""
    names = contrast.profiles["attribute"].unique()[:_MOST_PANELS]
    down, across = -(-len(names) // _ACROSS), min(len(names), _ACROSS)
    figure = Figure(figsize=(3.4 * across, 3.6 * down), layout="constrained")
    for at, name in enumerate(names):
        before_and_after(contrast, attribute=name, ax=figure.add_subplot(down, across, at + 1))
    figure.savefig(content := io.BytesIO(), format=path.suffix[1:].lower(), dpi=150)
    write_file(path, content.getvalue())
