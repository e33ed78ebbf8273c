"""What the plots share: their axes, and users' ids as plain text."""

import re
from collections.abc import Hashable, Iterable
from itertools import zip_longest
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, positions
from bayesgait.report._colours import GREY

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
        letters = (letter if at in kept[text] else "\0" for at, letter in enumerate(text))
        return re.sub("\0+", "…", "".join(letters))

    def clashes() -> list[list[str]]:
        alike: dict[str, list[str]] = {}
        for text in kept:
            alike.setdefault(shown(text), []).append(text)
        return [group for group in alike.values() if len(group) > 1]

    kept = {text: ends(text, most // 2) for text in texts}
    if clashes():
        kept = {text: ends(text, most // 5) for text in texts}
    while groups := clashes():
        for group in groups:
            differ = next(at for at, letters in enumerate(zip_longest(*group)) if len(set(letters)) > 1)
            for text in group:
                word = (
                    own.span() for own in re.finditer(r"[^\W_]+", text) if own.start() <= differ <= own.end()
                )
                start, end = next(word, (differ, differ))
                part = {differ, *range(max(start, differ - 8), min(end, differ + 8))}
                kept[text] |= set(range(len(text))) if part <= kept[text] else part
    return [shown(text) for text in texts]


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


def one_of(column: pd.Series, name: Hashable | None) -> Hashable:
    """The column's value that has this name, which is needed only if there are several."""
    names = tuple(column.unique())
    if name is None and len(names) > 1:
        raise InputError(f"Name one {column.name} of {name_list(names, 12)}.")
    return names[0 if name is None else place_of(names, name, str(column.name))]
