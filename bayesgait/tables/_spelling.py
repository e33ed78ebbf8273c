"""Ids and names that are spelt in more than one way, or that stand inside longer text."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

import pandas as pd

from bayesgait.core._errors import name_list, warn
from bayesgait.tables._table import Cells, Table, int_if_whole, map_cells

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


def item_ids(table: Table, role: str, pattern: str | None) -> Cells:
    """A checked column of item ids, cut out of longer text if a pattern is given."""
    cells = table.ids(table[role], "item" if role == "item" else f"{role} item")
    if pattern is None:
        return cells
    search = re.compile(pattern).search
    ids = map_cells(cells, lambda cell: (m[min(1, m.re.groups)] or "") if (m := search(str(cell))) else "")
    table.refuse(ids == "", "--id-pattern finds no id in {}.", cells)
    sources = pd.Series(cells).groupby(ids).unique()
    for id_, merged in sources[sources.map(len) > 1].head(1).items():
        table.warn(f"--id-pattern makes one item, {id_!r}, of {name_list(merged, 2)}.")
    return ids
