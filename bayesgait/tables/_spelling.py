"""Names that are spelt in more than one way."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from bayesgait.core._errors import name_list, warn
from bayesgait.tables._table import Cells, int_if_whole, map_cells

_WHOLE = re.compile(r"\+?(-?\d+)([.,]0+)?")


def fold(name: Hashable) -> str:
    """A name without its case, its runs of spaces, a final full stop, or its way of encoding letters."""
    return unicodedata.normalize("NFKC", " ".join(str(name).split())).casefold().removesuffix(".")


def fold_class(name: Hashable) -> str:
    """As `fold`, and ``+2`` and ``2.0`` are ``2``. Leading zeros still count."""
    text = fold(name).replace("\u2212", "-")
    return match[1] if (match := _WHOLE.fullmatch(text)) else text


def plain_classes(cells: Cells) -> Cells:
    """Where every class is a whole number, undo a spreadsheet's ``2.0`` and its typographic minus."""
    cells = map_cells(cells, int_if_whole)
    texts = {name: name.replace("\u2212", "-") for name in set(cells) if isinstance(name, str)}
    if not all(map(_WHOLE.fullmatch, texts.values())):
        return cells
    return map_cells(cells, lambda name: re.split("[.,]", texts[name])[0] if name in texts else name)


def twins(cells: Cells, same: Callable[[Hashable], str] = fold) -> list[list[Hashable]]:
    """Groups of spellings of one name, each with its commonest spelling first."""
    groups = defaultdict(list)
    for name, count in Counter(cells).items():
        groups[same(name)].append((-count, str(name), name))
    return [
        [name for *_, name in sorted(group, key=lambda entry: entry[:2])]
        for group in groups.values()
        if len({text for _, text, _ in group}) > 1
    ]


def merge_twins(cells: Cells, source: str, what: str, same: Callable[[Hashable], str] = fold) -> Cells:
    """Give each name its commonest spelling, and say so."""
    groups = twins(cells, same)
    if not groups:
        return cells
    more = f", and likewise for {len(groups) - 1:,} more" if len(groups) > 1 else ""
    warn(f"{source}: {name_list(groups[0])} were read as one {what}{more}. Pass --keep-case if they differ.")
    usual = {name: group[0] for group in groups for name in group}
    return map_cells(cells, lambda name: usual.get(name, name))
