"""A table's rows by scale, so that answers are tallied only with those that mean the same."""

from dataclasses import dataclass, replace

import numpy as np

from bayesgait.checks._questions import Questions
from bayesgait.core._ids import Ids, Index
from bayesgait.core._labels import attribute_scales, grade_names


@dataclass(frozen=True, eq=False)
class Scale:
    """The attributes that have the same grades in the same words.

    Attributes
    ----------
    words
        The grades as the table spells them.
    title
        The attributes' names, or None if they are all of the table's.
    rows, questions
        Their rows of the whole table, and those rows on this scale alone.
    places : (K,)
        Each of the whole table's grades on this scale.
    """

    attributes: Index
    words: Ids
    title: str | None
    rows: Index | slice
    questions: Questions
    places: Index

    def answers(self, tables: np.ndarray) -> np.ndarray:
        """(S, N) answers of the whole table -> (S, n) on this scale."""
        return tables if self.title is None else self.places.astype(tables.dtype)[tables[:, self.rows]]


def by_scale(questions: Questions) -> list[Scale]:
    labels = questions.labels
    groups: dict[tuple[Ids, Ids], list[int]] = {}
    words = (labels.scale,) if labels.kind == "classes" else grade_names(labels)
    for at, key in enumerate(zip(attribute_scales(labels), words, strict=True)):
        groups.setdefault(key, []).append(at)
    if len(groups) == 1:
        everything = np.arange(len(labels.attributes))
        return [Scale(everything, words[0], None, slice(None), questions, np.arange(questions.size))]
    scales = []
    for (grades, spelt), attributes in groups.items():
        rows = np.flatnonzero(np.isin(labels.attribute, attributes))
        # Rounding can put one replicate in millions past the top grade.
        places = np.searchsorted(np.array(grades), questions.grades).clip(max=len(grades) - 1)
        if len(rows):
            own = replace(labels.select(rows), scale=grades, answer=places[labels.answer[rows]], scales=None)
            own = replace(own, declared=spelt, declared_scales=None)
            title = ", ".join(str(labels.attributes[at]) for at in attributes)
            part = Questions(own, sided=labels.second is not None)
            scales.append(Scale(np.array(attributes), spelt, title, rows, part, places))
    return scales
