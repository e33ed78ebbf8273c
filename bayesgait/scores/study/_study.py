"""All that a fit of scores is told. A run stores it, so that no later command asks again."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayesgait.core import _labels
from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, Index, encode, positions
from bayesgait.core._labels import DEFAULT_ATTRIBUTE, Labels
from bayesgait.scores.study._layout import Layout


@dataclass(frozen=True, eq=False)
class Study:
    """Made by :func:`read_study`.

    Attributes
    ----------
    tables
        The labels, a table for each kind of question. All have the same items, annotators and attributes.
    items, annotators
        What is known of each, as text, with the id in the column ``item`` or ``annotator``.
    subject
        The column of ``items`` that names their subjects, if subjects have several items.
    formula, baselines
        The effects, and the groups from which they are measured.
    cohorts
        In an anchored fit, each item's cohort. The first is 0.
    camps
        Whether the labels show camps of annotators, so that the model has their block.
    cautions
        What these tables leave in doubt.
    """

    tables: tuple[Labels, ...]
    items: pd.DataFrame | None = None
    annotators: pd.DataFrame | None = None
    subject: str | None = None
    formula: str | None = None
    baselines: tuple[str, ...] = ()
    cohorts: tuple[int, ...] = ()
    camps: bool = False
    cautions: tuple[str, ...] = ()

    @property
    def labels(self) -> Labels:
        """The first table, whose annotators' error is the scores' unit."""
        return self.tables[0]

    @property
    def names(self) -> list[str]:
        """Of the tables: their kinds, numbered where a kind occurs twice."""
        kinds = [table.kind for table in self.tables]
        return [
            kind if kinds.count(kind) == 1 else f"{kind} {kinds[: at + 1].count(kind)}"
            for at, kind in enumerate(kinds)
        ]

    @property
    def plain(self) -> bool:
        """Whether it is one table of labels, with no formula and no subjects."""
        return not (self.formula or self.subject or len(self.tables) > 1)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self)

    def facts(self) -> dict[str, Any]:
        """All but the labels, in a form that JSON can hold."""
        facts = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        tables = {name: own for name, own in facts.items() if isinstance(own, pd.DataFrame)}
        return facts | {name: table.to_dict("list") for name, table in tables.items()}

    @classmethod
    def restore(cls, tables: tuple[Labels, ...], facts: dict[str, Any]) -> Self:
        def restored(value: Any) -> Any:
            if isinstance(value, dict):
                return pd.DataFrame(value, dtype=object)
            return tuple(value) if isinstance(value, list) else value

        return cls(tables, **{name: restored(value) for name, value in facts.items()})


def components(study: Study) -> Index:
    """(R, I) each attribute's linked parts, over all tables: 1 is the largest, and 0 has no labels."""
    found = _labels.components(study.labels)
    for table in study.tables[1:]:
        for own, other in zip(found, _labels.components(table), strict=True):
            count, item = len(own), np.flatnonzero(own | other)
            ends = np.where(
                [own[item] > 0, other[item] > 0], [count + own[item], 2 * count + 1 + other[item]], item
            )
            graph = coo_array((np.ones(ends.size), (np.tile(item, 2), ends.ravel())), (3 * count + 2,) * 2)
            part = connected_components(graph, directed=False)[1][item]
            own[item] = np.argsort(np.argsort(-np.bincount(part), kind="stable"))[part] + 1
    return found


def aligned(tables: tuple[Labels, ...]) -> tuple[Labels, ...]:
    """The same labels, where every table lists the items, annotators and attributes of all."""
    if len(tables) == 1:
        return tables
    named = encode([name for table in tables for name in table.attributes if name != DEFAULT_ATTRIBUTE])[0]
    if named and any(table.attributes == (DEFAULT_ATTRIBUTE,) for table in tables):
        if len(named) > 1:
            raise InputError(
                f"One table has no attribute column. Say which of {name_list(named)} it is about."
            )
        tables = tuple(replace(table, attributes=named) for table in tables)
    ids = [
        encode([name for table in tables for name in getattr(table, own)])[0]
        for own in ("items", "annotators", "attributes")
    ]
    return tuple(with_ids(table, *ids) for table in tables)


def with_ids(labels: Labels, items: Ids, annotators: Ids, attributes: Ids) -> Labels:
    """The same rows among these ids. An attribute that the table lacks gets the scale of its last."""
    item, old = positions(items, labels.items), positions(labels.attributes, attributes)
    return replace(
        labels,
        items=items,
        annotators=annotators,
        attributes=attributes,
        item=item[labels.item],
        second=None if labels.second is None else item[labels.second],
        annotator=positions(annotators, labels.annotators)[labels.annotator],
        attribute=positions(attributes, labels.attributes)[labels.attribute],
        scales=labels.scales and tuple(labels.scales[at] for at in old),
        declared_scales=labels.declared_scales and tuple(labels.declared_scales[at] for at in old),
    )
