"""Checks of the answers that each annotator gives: their confusion, their use of the grades, and sides."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesgait.checks._alarms import FEWEST, Family, skipped
from bayesgait.checks._others import Others
from bayesgait.checks._questions import Questions, named, with_total
from bayesgait.core._ids import Ids
from bayesgait.core._labels import attribute_scales, grade_mask, grade_names


class Tally:
    """The answers to the ``attributes`` that have the same grades in the same ``words``.

    Attributes
    ----------
    title
        The attributes' names, or None if they are all of the table's.
    questions
        Their rows, on this scale alone.
    observed, replicated : (A + 1, K, K)
        Counts of the others' consensus by the answer, everyone's last. The second is the replicates' mean.
    shares : (1 + S, A + 1, K)
        Of each answer: the real labels' first, and everyone's last.
    """

    def __init__(self, whole: Questions, tables: np.ndarray, attributes: list[int], words: Ids) -> None:
        labels, rows = whole.labels, np.flatnonzero(np.isin(whole.labels.attribute, attributes))
        names = [str(labels.attributes[at]) for at in attributes]
        self.attributes, self.words = attributes, words
        self.title = ", ".join(names) if len(names) < len(labels.attributes) else None
        # Rounding can put one replicate in millions off its own scale.
        places = (grade_mask(labels)[attributes[0]].cumsum() - 1).clip(min=0)
        tables, scale = places.astype(tables.dtype)[tables[:, rows]], attribute_scales(labels)[attributes[0]]
        own = replace(labels.select(rows), scale=scale, answer=places[labels.answer[rows]], scales=None)
        own = replace(own, declared=words, declared_scales=None)
        self.questions = Questions(own, sided=labels.second is not None)
        self.families = [self._confusion(tables), self._grade_use(tables)]

    def _confusion(self, tables: np.ndarray) -> Family:
        """The share of a confusion table that would have to move for it to be the typical one."""
        questions, size, others = self.questions, self.questions.size, Others(self.questions)
        consensus = np.stack([others(answers.astype(np.int64)).astype(tables.dtype) for answers in tables])

        def counts() -> Iterator[np.ndarray]:
            """(A + 1, K, K) for one table at a time, since a crowd's would not all fit in memory."""
            for agreed, answers in zip(consensus, tables, strict=True):
                cells = ((questions.labels.annotator * size + agreed) * size + answers)[agreed >= 0]
                found = np.bincount(cells, minlength=questions.annotators * size**2)
                yield with_total(found.reshape(-1, size, size))

        # The real table is part of the typical one, as each replicate is: all are then judged alike.
        total, self.observed = np.asarray(sum(counts())), next(counts())
        typical, self.replicated = total / len(tables), (total - self.observed) / (len(tables) - 1)
        labels = typical.sum((1, 2))
        moved = np.stack([np.abs(found - typical).sum((1, 2)) for found in counts()]) / 2
        keys = {"annotator": questions.names, "attribute": self.title}
        return Family("confusion", labels.round(), moved / labels.clip(min=1), keys, one_sided=True)

    def _grade_use(self, tables: np.ndarray) -> Family:
        """The share of labels that each answer has."""
        questions, size, labels = self.questions, self.questions.size, with_total(self.questions.workload)
        self.shares = np.empty((len(tables), len(labels), size), dtype=np.float32)
        for found, answers in zip(self.shares, tables, strict=True):
            counts = np.bincount(questions.labels.annotator * size + answers, minlength=found[:-1].size)
            found[:] = with_total(counts.reshape(-1, size)) / labels.clip(min=1)[:, None]
        # With two answers, the second share says nothing more. One row says that someone has too few labels.
        few = labels < FEWEST
        who, answer = np.nonzero(np.arange(size) >= np.where(few, size - 1, size == 2)[:, None])
        detail = np.where(few[who], None, named(self.words, answer))  # type: ignore[call-overload]
        keys = {"annotator": questions.names[who], "attribute": self.title, "detail": detail}
        return Family("grade_use", labels[who], self.shares[:, who, answer], keys)


def tallies(questions: Questions, tables: np.ndarray) -> list[Tally]:
    """One for each scale, so that answers are counted only with those that mean the same."""
    labels = questions.labels
    groups: dict[tuple[Ids, Ids], list[int]] = {}
    words = (labels.scale,) if labels.kind == "classes" else grade_names(labels)
    for at, key in enumerate(zip(attribute_scales(labels), words, strict=True)):
        groups.setdefault(key, []).append(at)
    return [
        Tally(questions, tables, attributes, spelt)
        for (_, spelt), attributes in groups.items()
        if np.isin(attributes, labels.attribute).any()
    ]


def check_sides(questions: Questions, tables: np.ndarray) -> Family:
    """The share of labels that favour the first item, less the share that favour the second."""
    if not questions.sided:
        return skipped("side_bias", "the winner is always on one side", len(questions.labels))
    signs, labels = np.sign(questions.grades), with_total(questions.workload)
    totals = np.stack([with_total(questions.by_annotator(signs[answers])) for answers in tables])
    return Family("side_bias", labels, totals / labels.clip(min=1), {"annotator": questions.names})
