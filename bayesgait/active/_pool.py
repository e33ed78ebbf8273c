"""What may be asked, of whom, and what has been asked already."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayesgait.core._ids import Ids, Index, positions, take
from bayesgait.core._labels import ANSWER_COLUMN, DEFAULT_ATTRIBUTE, ITEM_COLUMNS, Kind

NOBODY = -1
Topic = tuple[int, int, int]


class Question(NamedTuple):
    """Positions in the pool. ``second`` is NOBODY unless two items are compared."""

    first: int
    second: int
    attribute: int
    annotator: int


def topic(first: int, second: int, attribute: int) -> Topic:
    """A question without its annotator. A pair is the same whichever way round it is shown."""
    return max(first, second), min(first, second), attribute


@dataclass(eq=False)
class Pool:
    """The working memory of one round, changed in place as questions are chosen.

    Attributes
    ----------
    groups : (I,)
        Only items of one group are compared.
    room : (A,)
        How many more questions each annotator can take in this round.
    asked
        Who has been asked about each topic.
    waiting
        The nodes, ``item * R + attribute``, of questions whose answers are still to come.
    awaited
        The annotator behind each of those.
    """

    kind: Kind
    items: Ids
    annotators: Ids
    attributes: Ids
    groups: Index
    room: Index
    asked: dict[Topic, set[int]] = field(default_factory=lambda: defaultdict(set))
    waiting: list[int] = field(default_factory=list)
    awaited: list[int] = field(default_factory=list)

    @property
    def paired(self) -> bool:
        return self.kind == "comparisons"

    def members(self) -> list[Index]:
        """The items of each group."""
        order = np.argsort(self.groups, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.groups[order])) + 1)

    def note(self, table: pd.DataFrame, *, waiting: bool = False) -> None:
        """Record earlier questions, under our column names. Those to absent people count too."""
        sides = [positions(self.items, table[name]) for name in ITEM_COLUMNS[self.kind]]
        attribute = positions(self.attributes, table.get("attribute", [DEFAULT_ATTRIBUTE] * len(table)))
        known = (np.array([*sides, attribute]) >= 0).all(0)
        people = positions(self.annotators, table["annotator"])
        if waiting:
            self.awaited += people[known].tolist() * len(sides)
            self.waiting += (np.array(sides) * len(self.attributes) + attribute)[:, known].ravel().tolist()
        sides += [np.full(len(table), NOBODY)] * (2 - len(sides))
        rows = np.stack([*sides, attribute, people], 1)
        for first, second, about, annotator in rows[known].tolist():
            if first != second:
                self.asked[topic(first, second, about)].add(annotator)

    def available(self, first: int, second: int, attribute: int) -> NDArray[np.bool_]:
        """(A,) who can still be asked this."""
        free = self.room > 0
        free[list(self.asked.get(topic(first, second, attribute), set()) - {NOBODY})] = False
        return free

    def ask(self, question: Question) -> None:
        self.asked[topic(*question[:3])].add(question.annotator)
        self.room[question.annotator] -= 1

    def allowed(self) -> NDArray[np.bool_]:
        """(I, A) the class labels that have not been asked for."""
        free = np.ones((len(self.items), len(self.annotators)), dtype=bool)
        for (item, _, _), people in self.asked.items():
            free[item, list(people - {NOBODY})] = False
        return free

    def parts(self) -> "Parts":
        """The graph of the pairs asked so far."""
        first, second, attribute = np.array(list(self.asked), dtype=np.int64).reshape(-1, 3).T
        count = len(self.attributes)
        return Parts(len(self.items) * count, first * count + attribute, second * count + attribute)

    def table(self, questions: Iterable[Question]) -> pd.DataFrame:
        """An input table with its answers blank."""
        first, second, attribute, annotator = np.array(list(questions), dtype=np.int64).reshape(-1, 4).T
        sides = zip(ITEM_COLUMNS[self.kind], (first, second), strict=False)
        columns = {name: take(self.items, side) for name, side in sides}
        columns["annotator"] = take(self.annotators, annotator)
        columns["attribute"] = take(self.attributes, attribute)
        return pd.DataFrame(
            columns | {ANSWER_COLUMN[self.kind]: pd.Series([None] * len(first), dtype=object)}
        )


class Parts:
    """The connected parts of a comparison graph that grows: ``part`` (U,) names each node's."""

    def __init__(self, size: int, first: Index, second: Index) -> None:
        graph = coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
        self.part = connected_components(graph, directed=False)[1]
        self.compared = np.bincount(np.concatenate([first, second]), minlength=size) > 0

    def join(self, first: int, second: int) -> Index:
        """Add an edge, and return the nodes whose part or standing has changed."""
        one, other = self.part[first], self.part[second]
        if one == other:
            return np.array([first, second])
        small, large = sorted((np.flatnonzero(self.part == part) for part in (one, other)), key=len)
        self.part[small] = self.part[large[0]]
        self.compared[[first, second]] = True
        return np.concatenate([small, [first, second]])
