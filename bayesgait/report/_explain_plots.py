"""The plot of an explanation."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes

from bayesgait.analysis._explain import Explanation
from bayesgait.report._colours import BLUE, GREY, ORANGE
from bayesgait.report._style import MOST_TICKS, axes, name_ticks, one_of, plain


def associations(
    explanation: Explanation, *, attribute: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """Each measure's association with one attribute or class, alone and given the others, with 90% intervals.

    Of over 40 measures, the strongest are shown.
    """
    table, about = explanation.table, explanation.table.iloc[:, 0]
    name, ax = one_of(about, attribute), axes(ax)
    rows = table[about == name].dropna(subset="alone").sort_values("alone", key=abs, ascending=False)
    rows = rows[:MOST_TICKS]
    ax.axvline(0, color=GREY, linewidth=0.8)
    for column, shift, colour, marker in (("alone", -0.15, ORANGE, "s"), ("given_others", 0.15, BLUE, "o")):
        places = np.arange(len(rows)) + shift
        ax.hlines(places, rows[f"{column}_lower"], rows[f"{column}_upper"], color=colour, linewidth=2)
        ax.plot(rows[column], places, marker, color=colour, markersize=5, label=column.replace("_", " the "))
    name_ticks(ax.yaxis, rows["measure"] if len(rows) else [""])
    reach = max(1, *np.abs(ax.get_xlim()))
    left = "".join(f": {share:.0%} unexplained" for share in rows["unexplained"].dropna()[:1])
    ax.set(xlim=(-reach, reach), ylim=(len(rows) - 0.4, -1.3), title=plain(name) + left)
    ax.set_xlabel("Correlation, or standardised coefficient")
    ax.legend(loc="upper center", ncols=2, frameon=False, fontsize="small", borderaxespad=0)
    return ax
