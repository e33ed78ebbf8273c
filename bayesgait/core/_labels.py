"""The validated table of judgements that every model reads."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, Index, absent, encode, positions, take

Kind = Literal["comparisons", "ratings", "classes", "rankings"]
DEFAULT_ATTRIBUTE = "score"
DEFAULT_ANNOTATOR = "annotator"
ITEM_COLUMNS: Mapping[str, tuple[str, ...]] = {
    "comparisons": ("first", "second"),
    "ratings": ("item",),
    "classes": ("item",),
    "rankings": ("item",),
}
ANSWER_COLUMN = {"comparisons": "label", "ratings": "rating", "classes": "label", "rankings": "rank"}
ROWS = ("item", "second", "annotator", "attribute", "answer", "time", "ranking")


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """N judgements, made by :func:`bayesgait.read_labels`.

    Attributes
    ----------
    kind
        ``comparisons``, ``ratings``, ``classes`` or ``rankings``, which have a row for each item shown.
    items, annotators, attributes
        The distinct ids, sorted by their text. A classes table has the one attribute ``score``.
    scale
        The K possible answers: integer grades in rising order (without 0 for a forced choice), or classes.
        Where attributes have scales of their own, it is the union of those.
    item, second, annotator, attribute, answer : (N,) int
        Each row's position in the tuples above. In a comparison ``item`` is the first of the pair;
        ``second`` is None for the other kinds.
    time : (N,) float or None
        Rises with the moment of the answer.
    skipped
        Rows left out on reading, counted by reason.
    declared
        The scale as it was declared, in the table's own words and lowest first; None if it was inferred,
        or if the attributes were declared differently.
    scales
        Each attribute's own grades; None if all share ``scale``.
    declared_scales
        Where the attributes were declared differently, each one's ``declared``; otherwise None. An
        annotation store's worded grades are here too.
    abstentions
        Answers such as "cannot judge", which are among ``skipped``. They are counted under ``annotator``,
        ``item`` and ``attribute``, by the text of each id. Empty if there were none.
    sided
        False if the table listed winners and losers, so that which item is first here means nothing.
    columns
        The table's columns that have no role, with a row for each label; None if it has none.
    ranking : (N,) int or None
        Each row's ranking, which has one annotator and one attribute. ``answer`` is then the rank in it, from
        0 for the item that has most and with no gaps. Items of one rank are in no order.
    """

    kind: Kind
    items: Ids
    annotators: Ids
    attributes: Ids
    scale: Ids
    item: Index
    second: Index | None
    annotator: Index
    attribute: Index
    answer: Index
    time: NDArray[np.float64] | None = None
    skipped: Mapping[str, int] = field(default_factory=dict)
    declared: Ids | None = None
    scales: tuple[Ids, ...] | None = None
    declared_scales: tuple[Ids | None, ...] | None = None
    abstentions: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    sided: bool = True
    columns: pd.DataFrame | None = None
    ranking: Index | None = None

    def __post_init__(self) -> None:
        for column in self.arrays().values():
            column.setflags(write=False)

    def arrays(self) -> dict[str, Any]:
        """The (N,) arrays that it has, by name."""
        return {name: column for name in ROWS if (column := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(self.answer)

    def __repr__(self) -> str:
        return (
            f"<Labels: {len(self):,} {self.kind}, {len(self.items):,} items, "
            f"{len(self.annotators):,} annotators, {len(self.scale)} possible answers>"
        )

    def to_frame(self, *, columns: bool = False) -> pd.DataFrame:
        """The table, under bayesgait's own column names, with its other ``columns`` on request."""
        sides = (self.item,) if self.second is None else (self.item, self.second)
        table = {
            name: take(self.items, side) for name, side in zip(ITEM_COLUMNS[self.kind], sides, strict=True)
        }
        table["annotator"] = take(self.annotators, self.annotator)
        if self.kind != "classes":
            table["attribute"] = take(self.attributes, self.attribute)
        table[ANSWER_COLUMN[self.kind]] = take(self.scale, self.answer)
        table |= {
            name: pd.Series(rows) for name, rows in self.arrays().items() if name in ("ranking", "time")
        }
        if columns and self.columns is not None:
            table |= {f"{name}_other" if name in table else name: self.columns[name] for name in self.columns}
        return pd.DataFrame(table)

    def grade_values(self, attribute: int = 0) -> NDArray[np.float64]:
        """(K,) the number of each of an attribute's grades, as the user wrote it: 1.5, or the 2 of "2 mild".

        Words, and codes in no order, count from 1; in a comparison they are the signed grades.
        """
        grades = attribute_scales(self)[attribute]
        values = np.array([leading_number(name) for name in grade_names(self)[attribute]])
        if self.kind != "classes" and ((np.diff(values) > 0).all() or (np.diff(values) < 0).all()):
            return values
        return np.array(grades if self.kind == "comparisons" else range(1, len(grades) + 1), dtype=float)

    def select(self, rows: Index | NDArray[np.bool_]) -> Self:
        """Some of the rows, with every id kept in its place."""
        columns = None if self.columns is None else self.columns.iloc[rows].reset_index(drop=True)
        return replace(
            self, columns=columns, **{name: column[rows] for name, column in self.arrays().items()}
        )


def leading_number(name: Hashable) -> float:
    """The number that a grade's name starts with, or NaN."""
    found = re.match(r"\s*([+-]?\d*[.,]?\d+)", str(name).replace("\u2212", "-"))
    return float(found[1].replace(",", ".")) if found else np.nan


def joined_columns(*parts: Labels) -> pd.DataFrame | None:
    """The ``columns`` of several tables, one below another, and blank where a table lacks one."""
    frames = [
        pd.DataFrame(index=range(len(part))) if part.columns is None else part.columns for part in parts
    ]
    return pd.concat(frames, ignore_index=True) if any(frame.shape[1] for frame in frames) else None


def make_labels(
    kind: Kind,
    table: pd.DataFrame,
    *,
    scale: Sequence[Hashable] | None = None,
    scales: Mapping[str, Sequence[Hashable]] | None = None,
    skipped: Mapping[str, int] | None = None,
) -> Labels:
    """Index a clean table that has bayesgait's own column names, integer grades and no blanks.

    ``scales`` gives attributes their own grades, by the text of their names. The rest share ``scale``,
    which by default is inferred from their answers.
    """
    count, ranking = len(table), None
    items, sides = encode(pd.concat([table[name].astype(object) for name in ITEM_COLUMNS[kind]]))
    annotators, annotator = encode(table.get("annotator", [DEFAULT_ANNOTATOR] * count))
    attributes, attribute = encode(table.get("attribute", [DEFAULT_ATTRIBUTE] * count))
    if kind == "rankings":
        rankings = table["rank"].astype(float).groupby([encode(table["ranking"])[1], annotator, attribute])
        ranking = rankings.ngroup().to_numpy(np.int64, copy=True)
        table = table.assign(rank=rankings.rank("dense").to_numpy(np.int64))
    given, answer = encode(table[ANSWER_COLUMN[kind]])
    own = [(scales or {}).get(str(name)) for name in attributes]
    sharing = np.array([grades is None for grades in own], dtype=bool)[attribute]
    if scale is None and sharing.any():
        scale = _infer_scale(kind, tuple(given[at] for at in np.unique(answer[sharing])))
    shared = () if scale is None else tuple(scale)
    grades = tuple(shared if grades is None else tuple(grades) for grades in own)
    for at, allowed in enumerate(grades):
        used = [given[code] for code in np.unique(answer[attribute == at])]
        if strays := absent(used, allowed):
            raise InputError(
                f"The answers {name_list(strays)} are not on the scale {name_list(allowed, 12)}."
            )
    differ = len(set(grades)) > 1
    if differ:
        scale = tuple(sorted({int(str(grade)) for allowed in grades for grade in allowed}))
    else:
        scale = grades[0] if grades else shared
    return Labels(
        kind=kind,
        items=items,
        annotators=annotators,
        attributes=attributes,
        scale=scale,
        item=sides[:count],
        second=sides[count:] if kind == "comparisons" else None,
        annotator=annotator,
        attribute=attribute,
        answer=positions(scale, given)[answer],
        time=table["time"].to_numpy(np.float64, copy=True) if "time" in table else None,
        skipped=dict(skipped or {}),
        scales=grades if differ else None,
        ranking=ranking,
    )


def _infer_scale(kind: Kind, given: Ids) -> Ids:
    if kind == "classes":
        return given
    grades = [int(str(grade)) for grade in given]
    if kind != "comparisons":
        return tuple(range(min(grades), max(grades) + 1))
    top = max(1, *map(abs, grades))
    return tuple(grade for grade in range(-top, top + 1) if grade or 0 in grades)


def attribute_scales(labels: Labels) -> tuple[Ids, ...]:
    """Each attribute's grades, whether or not they differ."""
    return labels.scales or (labels.scale,) * len(labels.attributes)


def grade_mask(labels: Labels) -> NDArray[np.bool_]:
    """(R, K) whether each attribute has each grade of ``labels.scale``."""
    return np.array([positions(grades, labels.scale) >= 0 for grades in attribute_scales(labels)])


def grade_names(labels: Labels) -> tuple[Ids, ...]:
    """Each attribute's grades as its table spells them, in the order of `attribute_scales`."""
    declared = labels.declared_scales or (labels.declared,) * len(labels.attributes)
    return tuple(names or grades for names, grades in zip(declared, attribute_scales(labels), strict=True))


def label_counts(labels: Labels) -> Index:
    """(R, I) labels that inform each item. A walk compared with itself informs only the annotator."""
    counts = np.zeros((len(labels.attributes), len(labels.items)), dtype=np.int64)
    if labels.second is None:
        np.add.at(counts, (labels.attribute, labels.item), 1)
    else:
        for side in (labels.item, labels.second):
            np.add.at(counts, (labels.attribute, side), labels.item != labels.second)
    return counts


def components(labels: Labels) -> Index:
    """(R, I) the linked parts of each attribute's items: 1 is the largest, and 0 has no labels.

    A comparison or a ranking links its items. Ratings link the items that one annotator rated.
    """
    counted = label_counts(labels) > 0
    parts = counted.astype(np.int64)
    if labels.kind == "classes":
        return parts
    count = len(labels.items)
    link = labels.annotator if labels.ranking is None else labels.ranking
    other = count + link if labels.second is None else labels.second
    size = count + link.max(initial=0) + 1
    for attribute, measured in enumerate(counted):
        rows = labels.attribute == attribute
        graph = coo_array((np.ones(rows.sum()), (labels.item[rows], other[rows])), shape=(size, size))
        found = connected_components(graph, directed=False)[1][:count]
        order = np.argsort(-np.bincount(found, weights=measured), kind="stable")
        parts[attribute] = np.where(measured, np.argsort(order)[found] + 1, 0)
    return parts
