"""A declared scale: the possible answers in order, and the grades that stand for them."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, Index
from bayesgait.core._labels import leading_number
from bayesgait.tables._limits import MAX_CLASSES, MAX_GRADES
from bayesgait.tables._numbers import number
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._table import Cells, map_cells

_RANGE = re.compile(r"([+-]?\d{1,9})\s*(?:\.\.\.?|:|to|-)\s*([+-]?\d{1,9})")
_PAIRS = ("left right", "first second", "links rechts", "gauche droite", "izquierda derecha", "A B")
_LESS = re.compile(r"\b(less|fewer|lower|smaller|slower|worse)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Scale:
    """``names`` are the answers as a table spells them, and ``grades`` what ``Labels.scale`` holds."""

    names: Ids
    grades: Ids
    ordered: bool

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.names)

    @property
    def worded(self) -> bool:
        """Whether the grades have names that cannot be mistaken for numbers."""
        return self.ordered and all(math.isnan(number(name)) for name in self.names)

    def places(self, cells: Cells) -> Index:
        """Each cell's position on the scale, or -1. A bare 2 stands for "2 mild"."""
        exact = {str(name): at for at, name in enumerate(self.names)}
        forms = [self._form(name) for name in self.names]
        loose = {form: at for at, form in enumerate(forms) if forms.count(form) == 1}
        leading = [leading_number(name) for name in self.names]
        if self.ordered and np.isfinite(leading).all() and len(set(leading)) == len(leading):
            loose |= {value: at for at, value in enumerate(leading)}
        return map_cells(cells, lambda cell: exact.get(str(cell), loose.get(self._form(cell), -1)), np.int64)

    def _form(self, name: Hashable) -> Hashable:
        return number(name) if self.ordered and not math.isnan(number(name)) else fold_class(name)


def parse_scale(kind: str, declared: str | Iterable[Hashable]) -> Scale:
    """Read ``"1..7"``, ``"worse,same,better"`` or a sequence, lowest first."""
    if isinstance(declared, Scale):
        return declared
    limit = MAX_CLASSES if kind == "classes" else MAX_GRADES
    names = scale_names(declared, limit)
    if len(names) > limit:
        raise InputError(f"--scale has more than {limit:,} answers, which is the limit for {kind}.")
    if len(names) < 2 or "" in names or len(set(map(str, names))) < len(names):
        raise InputError(
            "--scale must list two or more different answers, lowest first, "
            f"as in -3..3, 1..7 or worse,same,better. It has {name_list(names, 12) or 'none'}."
        )
    if kind == "classes":
        return Scale(names, names, ordered=False)
    values = [number(name) for name in names]
    grades = sorted({int(value) for value in values if value.is_integer()})
    numeric = len(grades) == len(names)
    if kind == "ratings":
        leading = [leading_number(name) for name in names]
        if not numeric and all(value.is_integer() for value in leading) and (np.diff(leading) > 0).all():
            grades, numeric = list(map(int, leading)), True
        return Scale(names, tuple(grades if numeric else range(1, len(names) + 1)), ordered=True)
    if numeric and grades == [-grade for grade in reversed(grades)]:
        return Scale(names, tuple(grades), ordered=True)
    if numeric and grades[0] < 0 < grades[-1]:
        raise InputError(
            f"--scale {name_list(names, 12)} is lopsided: each grade of a comparison needs its opposite."
        )
    top, names = len(names) // 2, _lowest_first(names)
    return Scale(
        names, tuple(grade for grade in range(-top, top + 1) if grade or len(names) % 2), ordered=True
    )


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


def _lowest_first(names: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    """Choosing a side favours it. "Left worse" need not, so such a scale stays as it was given."""
    sides = named_sides(names)
    return names[::-1] if sides and not sides.left_is_last and not _LESS.search(str(names[0])) else names


def scale_names(declared: str | Iterable[Hashable], limit: int) -> Ids:
    """The answers that a scale lists, and at most one past the limit."""
    given = _split(declared) if isinstance(declared, str) else declared
    if not isinstance(given, Iterable):
        raise InputError(f"--scale must list the possible answers, as in 1..7 or -3..3, not {declared!r}.")
    return tuple(name.item() if isinstance(name, np.generic) else name for name in islice(given, limit + 1))


def margin_scale(scale: Scale) -> Scale:
    """The signed scale that a scale of winners' margins, such as ``0..3``, stands for."""
    sizes = [number(name) for name in scale.names]
    if not all(size >= 0 and size.is_integer() for size in sizes):
        return scale
    return parse_scale("comparisons", sorted({sign * int(size) for size in sizes for sign in (-1, 1)}))


def _split(text: str) -> Iterable[Hashable]:
    if match := _RANGE.fullmatch(text.strip().replace("\u2212", "-")):
        start, end = int(match[1]), int(match[2])
        step = 1 if end >= start else -1
        return range(start, end + step, step)
    return [name.strip() for name in text.split(";" if ";" in text else ",")]
