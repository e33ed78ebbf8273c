"""What the plots share: colours that colour-blind readers can tell apart, and users' ids as plain text."""

from collections.abc import Hashable, Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, positions

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, VERMILION, PINK, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
GREY, INK = "#8C8C8C", "#222222"
LIGHT_TO_DARK, DIVERGING = "Blues", "PuOr_r"
MOST_TICKS = 40


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(name: Hashable, most: int = 28) -> str:
    """An id, shortened in the middle, that matplotlib will not read as mathematics."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-(most // 2) + 1 :]}"
    return text.replace("$", r"\$")


def name_ticks(axis: Axis, names: Iterable[Hashable], most: int = 28) -> None:
    """Label positions 0, 1, ... with these ids, or every few of them if they are many."""
    texts = [plain(name, most) for name in names]
    step = -(-len(texts) // MOST_TICKS)
    slanted = axis.axes.xaxis is axis and len(texts) * max(map(len, texts)) > 32
    style: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axis.set_ticks(range(0, len(texts), step), texts[::step], fontsize="small", **style)


def place_of(ids: Ids, name: Hashable, noun: str) -> int:
    at = int(positions(ids, [name])[0])
    if at < 0:
        raise InputError(f"There is no {noun} {str(name)!r}. There are {name_list(ids, 8)}.")
    return at
