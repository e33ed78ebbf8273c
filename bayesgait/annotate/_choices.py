"""The buttons of a row of grades, from left to right."""

import re
from collections.abc import Sequence

from bayesgait.tables._scale import named_sides
from bayesgait.tables._store import is_worded

_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?(?:\+|[a-z]\b)?")
_DEGREES = {1: ("more",), 2: ("more", "much more"), 3: ("slightly more", "more", "much more")}


def buttons(kind: str, grades: Sequence[str]) -> dict[str, object]:
    """A row for the page. In a comparison its first button is about the left item (Shehata et al., Fig. 5).

    A choice's ``key`` is what to type for it, and ``hint`` shows that where the text does not. ``sides`` are
    the scale's own words for the left and the right item, if it has any.
    """
    texts, places, worded = list(grades), list(range(len(grades))), is_worded(grades)
    sides = named_sides(grades) if kind == "comparisons" else None
    if kind == "comparisons" and (sides is None or sides.left_is_last):
        places.reverse()
        texts = texts[::-1] if worded else _sided(len(texts))
    # A button that shows a number is typed as that number, never as its place in the row.
    found = [_NUMBER.search(text.lower().replace("\u2212", "-").replace(",", ".")) for text in texts]
    keys, hints = [match[0] if match else "" for match in found], [""] * len(texts)
    if not any(keys) or (kind == "comparisons" and not worded):
        keys = hints = [str(at + 1) for at in range(len(texts))]
    choices = [
        {"place": place, "text": text, "key": key if keys.count(key) == 1 else "", "hint": hint}
        for place, text, key, hint in zip(places, texts, keys, hints, strict=True)
    ]
    return {"choices": choices, "worded": worded, "sides": [sides.left, sides.right] if sides else []}


def _sided(count: int) -> list[str]:
    degrees = _DEGREES.get(count // 2) or [f"+{step}" for step in range(1, count // 2 + 1)]
    return [
        *(f"Left {degree}" for degree in reversed(degrees)),
        *["The same"] * (count % 2),
        *(f"Right {degree}" for degree in degrees),
    ]
