"""What the plots share: colours that colour-blind readers can tell apart, and users' ids as plain text."""

import re
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby, zip_longest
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


def shortened(names: Iterable[Hashable], most: int) -> list[str]:
    """Ids of about ``most`` letters, which stay distinct: their ends, and the parts in which they differ."""
    texts = [
        "".join(letter if letter.isprintable() or letter == "\xa0" else " " for letter in str(name))
        for name in names
    ]

    def ends(text: str, count: int) -> set[int]:
        return {at for at in range(len(text)) if len(text) <= most or not count <= at < len(text) - count}

    def shown(text: str) -> str:
        return re.sub(
            "\0+", "…", "".join(letter if at in kept[text] else "\0" for at, letter in enumerate(text))
        )

    kept = {text: ends(text, most // 2) for text in texts}
    if len(set(map(shown, kept))) < len(kept):
        kept = {text: ends(text, most // 5) for text in texts}
    while clashes := [group for group in _groups(kept, shown) if len(group) > 1]:
        for group in clashes:
            differ = next(at for at, letters in enumerate(zip_longest(*group)) if len(set(letters)) > 1)
            for text in group:
                near = range(max(0, differ - 8), differ + 8)
                words = (range(*word.span()) for word in re.finditer(r"[^\W_]+", text))
                part = {
                    differ,
                    *(at for word in words if differ in word or differ == word.stop for at in word),
                }
                part &= set(near)
                kept[text] |= set(range(len(text))) if part <= kept[text] else part
    return [shown(text) for text in texts]


def _groups(texts: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    return [list(group) for _, group in groupby(sorted(texts, key=key), key)]


def plain(name: Hashable, most: int = 28) -> str:
    """An id, shortened in the middle, that matplotlib will not read as mathematics."""
    return shortened([name], most)[0].replace("$", r"\$")


def name_ticks(axis: Axis, names: Iterable[Hashable], most: int = 28, *, places: Any = None) -> None:
    """Label ``places``, or 0, 1, ..., with these ids, or every few of them if they are many."""
    texts = [text.replace("$", r"\$") for text in shortened(names, most)]
    step = -(-len(texts) // MOST_TICKS)
    slanted = axis.axes.xaxis is axis and len(texts) * max(map(len, texts)) > 32
    style: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    places = range(len(texts)) if places is None else places
    axis.set_ticks(places[::step], texts[::step], fontsize="small", **style)


def nothing(ax: Axes, why: str) -> Axes:
    ax.text(0.5, 0.5, why, ha="center", va="center", transform=ax.transAxes, color=GREY)
    ax.set(xticks=[], yticks=[])
    return ax


def place_of(ids: Ids, name: Hashable, noun: str) -> int:
    at = int(positions(ids, [name])[0])
    if at < 0:
        raise InputError(f"There is no {noun} {str(name)!r}. There are {name_list(ids, 8)}.")
    return at
