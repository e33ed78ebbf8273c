"""The buttons of a row of grades, from left to right."""

import math
from collections.abc import Sequence
from typing import TypedDict

from bayesgait.tables._numbers import number

_KEYS = "1234567890"
_DEGREES = {1: ("more",), 2: ("more", "much more"), 3: ("slightly more", "more", "much more")}


class Choice(TypedDict):
    place: int
    text: str
    key: str


def choices(kind: str, grades: Sequence[str]) -> list[Choice]:
    """In a comparison the leftmost button favours the left item, as in Shehata et al.'s Fig. 5."""
    texts, places = list(grades), list(range(len(grades)))
    if kind == "comparisons":
        places.reverse()
        texts = texts[::-1] if is_worded(grades) else _sided(len(texts))
    keys = [*_KEYS, *[""] * len(texts)]
    # Where the answers are numbers from 0 up, each is typed as itself rather than as its place in the row.
    if all(text.isdecimal() for text in texts):
        keys = [
            text if len(text) == 1 else "0" if text == "10" and "0" not in texts else "" for text in texts
        ]
    return [
        Choice(place=place, text=text, key=key) for place, text, key in zip(places, texts, keys, strict=False)
    ]


def is_worded(grades: Sequence[str]) -> bool:
    return any(math.isnan(number(grade)) for grade in grades)


def _sided(count: int) -> list[str]:
    degrees = _DEGREES.get(count // 2) or [f"+{step}" for step in range(1, count // 2 + 1)]
    return [
        *(f"Left {degree}" for degree in reversed(degrees)),
        *["The same"] * (count % 2),
        *(f"Right {degree}" for degree in degrees),
    ]
