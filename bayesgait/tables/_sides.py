"""Comparison scales whose words name the two sides, such as ``left,same,right``."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

_PAIRS = ("left right", "first second", "links rechts", "gauche droite", "izquierda derecha", "A B")
_LESS = re.compile(r"\b(less|fewer|lower|smaller|slower|worse)\b", re.IGNORECASE)


class Sides(NamedTuple):
    left: str
    right: str
    left_is_last: bool


def named_sides(names: Sequence[Hashable]) -> Sides | None:
    """The words for the two items, if each end of the scale names another."""
    for left, right in map(str.split, _PAIRS):
        pattern = re.compile(rf"(?<![^\W_])(?:({left})|({right}))(?![^\W_])", re.IGNORECASE)
        low, high = pattern.search(str(names[0])), pattern.search(str(names[-1]))
        if low and high and low.lastindex != high.lastindex:
            return Sides(left.capitalize(), right.capitalize(), high.lastindex == 1)
    return None


def lowest_first(names: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    """Choosing a side favours it. "Left worse" need not, so such a scale stays as it was given."""
    sides = named_sides(names)
    return names[::-1] if sides and not sides.left_is_last and not _LESS.search(str(names[0])) else names
