"""A picture of one walk, from which to judge its row of measures."""

import io
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgait.inputs.measures._events import Legs
from bayesgait.inputs.measures._steps import Measures, by_reason
from bayesgait.inputs.poses._draw import find_bones
from bayesgait.inputs.poses._joints import pairs
from bayesgait.inputs.poses._walk import Walk

_LEFT, _RIGHT = "#D55E00", "#0072B2"
_COLOURS = (_LEFT, _RIGHT, "#E69F00", "#56B4E9", "#CC79A7", "#009E73")
_FIGURES = 10


def picture(item: str, walk: Walk, every: Sequence[Legs], measures: Measures) -> bytes:
    """A PNG: the skeleton at a few moments, the feet with their events, the repairs, and the measures."""
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    above, feet, repairs, words = figure.subplots(4, height_ratios=[3, 4, 0.4 + 0.4 * len(walk.repairs), 2])
    figure.suptitle(item, parse_math=False, weight="bold")
    _skeletons(above, walk)
    _feet(feet, walk, every)
    repairs.sharex(feet)
    last = max([len(walk.points) + walk.start, *map(len, walk.repairs.values())])
    feet.set_xlim(walk.seconds(np.array([0, last]) - walk.start))
    repairs.set(xlabel="seconds", ylabel="repairs", yticks=[], ylim=(0, max(len(walk.repairs), 1)))
    for row, (what, touched) in enumerate(walk.repairs.items()):
        frames = np.arange(len(touched) + 1) - walk.start - 0.5
        repairs.stairs(
            row + 0.9 * (touched > 0), walk.seconds(frames), baseline=row, fill=True, color="#F0C8A0"
        )
        repairs.text(0.005, row + 0.45, what, va="center", transform=repairs.get_yaxis_transform())
    lines = [
        ",   ".join(
            f"{name}\xa0{value:.3g}" for name, value in measures.items() if not isinstance(value, str)
        )
    ]
    lines += [f"No {names}: {reason}." for reason, names in by_reason(measures).items()]
    words.text(0, 1, "\n".join(textwrap.fill(line, 135) for line in lines), va="top", parse_math=False)
    words.set_axis_off()
    figure.savefig(content := io.BytesIO(), format="png", dpi=90)
    return content.getvalue()


def _skeletons(axes: Axes, walk: Walk) -> None:
    shown = np.flatnonzero(np.isfinite(walk.points).any((1, 2)))
    low, high = np.nanquantile(walk.points[..., :2], (0.005, 0.995), axis=(0, 1))
    bones, left = find_bones([walk]), {at for at, _ in pairs(walk.joints).values()}
    right = {at for _, at in pairs(walk.joints).values()}
    count = _FIGURES if high[0] - low[0] < high[1] - low[1] else _FIGURES // 2
    for place, frame in enumerate(shown[((np.arange(count) + 0.5) / count * len(shown)).astype(int)]):
        shift = 1.2 * place * max(high[0] - low[0], 0.4 * (high[1] - low[1]))
        for bone in bones:
            x, y = walk.points[frame, bone, :2].T
            colour = _LEFT if left >= set(bone) else _RIGHT if right >= set(bone) else "0.4"
            axes.plot(x + shift, y, ".-", color=colour, markersize=3)
        axes.text(shift, low[1] - 0.2, f"{walk.seconds(frame):.1f} s", ha="center", va="top")
    axes.set_aspect("equal")
    axes.set_axis_off()


def _feet(axes: Axes, walk: Walk, every: Sequence[Legs]) -> None:
    frames, drawn = np.arange(len(walk.points)), 0
    for legs in every:
        for foot, name in enumerate(legs.names):
            colour, drawn = _COLOURS[drawn % len(_COLOURS)], drawn + 1
            axes.plot(walk.seconds(frames), legs.reach[:, foot], color=colour, label=name.replace("$", r"\$"))
            for events, mark in ((legs.strike, "v"), (legs.off, "^")):
                own = events[legs.foot == foot]
                axes.plot(walk.seconds(own), np.interp(own, frames, legs.reach[:, foot]), mark, color=colour)
        for bout in legs.bouts:
            axes.axvspan(*walk.seconds(legs.strike[bout[[0, -1]]]), color="#009E73", alpha=0.12 / len(every))
    axes.set(ylabel="foot ahead of the body", yticks=[])
    axes.set_title("▼ strike    ▲ off    green: the steps used", loc="left", fontsize=10)
    if drawn:
        axes.legend(ncols=drawn, loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0)
