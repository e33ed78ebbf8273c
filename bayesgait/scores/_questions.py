"""The posterior predictive answers to any questions: new items and annotators included."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Index, positions
from bayesgait.core._labels import ITEM_COLUMNS
from bayesgait.core._runtime import CPU
from bayesgait.runs._record import Located
from bayesgait.scores._data import covariates
from bayesgait.scores._likelihood import Terms, habit_terms, probabilities
from bayesgait.scores._verdicts import consensus

if TYPE_CHECKING:
    from bayesgait.scores._posterior import ScorePosterior

_DRAWS = 400
_ROWS = 50_000


def answer_questions(posterior: "ScorePosterior", questions: pd.DataFrame, new: Located) -> np.ndarray:
    """(N, K), averaged over draws."""
    labels, attributes = posterior.labels, len(posterior.labels.attributes)
    attribute = question_attributes(posterior, questions)
    groups = [group for group in (posterior.unlabelled, new) if group is not None and group.items]
    items = labels.items + tuple(item for group in groups for item in group.items)
    sides = [positions(items, questions[name]) * attributes + attribute for name in ITEM_COLUMNS[labels.kind]]
    extra = [posterior.new_terms(group) for group in groups]

    annotator = np.zeros(len(questions), dtype=np.int64)
    if "annotator" in questions:
        annotator = positions(labels.annotators, questions["annotator"])
    strangers = bool((annotator < 0).any())
    annotator[annotator < 0] = len(labels.annotators)
    habit = (
        annotator * attributes + attribute
        if posterior.per_attribute and "annotator" in questions
        else annotator
    )
    asked = set((np.concatenate(sides) // attributes).tolist())
    data = replace(
        posterior.data,
        first=torch.from_numpy(sides[0]),
        second=torch.from_numpy(sides[1]) if len(sides) == 2 else None,
        attribute=torch.from_numpy(attribute),
        habit=torch.from_numpy(habit),
        answer=None,
        covariates=covariates(
            posterior.own_terms, [item if at in asked else items[0] for at, item in enumerate(items)], CPU
        ),
    )

    total = np.zeros((len(questions), data.grades))
    count = min(_DRAWS, posterior.draw_count)
    size = (
        data.grades * max(min(len(questions), _ROWS), data.habits * data.grades) + 3 * len(items) * attributes
    )
    for draws in posterior.draw_blocks(size, count):
        terms = _with_items({name: value[draws] for name, value in posterior.terms.items()}, extra, draws)
        if "annotator" not in questions:
            terms = consensus(terms) | {
                term.name: 0 * terms[term.name] for term in data.terms if term.dims == ("annotator",)
            }
        elif strangers:
            terms = _with_stranger(posterior, terms, draws)
        for start in range(0, len(questions), _ROWS):
            rows = slice(start, start + _ROWS)
            total[rows] += probabilities(terms, data.rows(rows)).sum(0).numpy()
    total = total.clip(min=1e-12)
    return total / total.sum(1, keepdims=True)


def question_attributes(posterior: "ScorePosterior", questions: pd.DataFrame) -> np.ndarray:
    known = posterior.labels.attributes
    if "attribute" not in questions:
        if len(known) > 1:
            raise InputError(f"The questions need an attribute column: the run has {name_list(known, 12)}.")
        return np.zeros(len(questions), dtype=np.int64)
    found = positions(known, questions["attribute"])
    if (found < 0).any():
        strange = questions["attribute"][found < 0].unique()
        raise InputError(f"The run has no attribute {name_list(strange)}: it has {name_list(known, 12)}.")
    return found


def _with_items(terms: Terms, extra: list[Terms], draws: Index) -> Terms:
    if not extra:
        return terms
    terms = terms | {"residual": torch.zeros_like(terms["score"])}
    return terms | {
        name: torch.cat([terms[name], *(more[name][draws] for more in extra)], 1) for name in extra[0]
    }


def _with_stranger(posterior: "ScorePosterior", terms: Terms, draws: Index) -> Terms:
    """Add a typical new annotator, who in each draw has the habits of another earnest annotator."""
    annotators = len(posterior.labels.annotators)
    verdicts = posterior.annotators["verdict"].to_numpy().reshape(annotators, -1)
    earnest = np.flatnonzero(~np.isin(verdicts, ("random", "reversed")).any(1))
    pool = torch.from_numpy(earnest if len(earnest) else np.arange(annotators))
    if posterior.draw_count == 1:
        # A point estimate has no draws to spread over, so take the annotator of middling reliability.
        order = (
            posterior.annotators["reliability"]
            .to_numpy()
            .reshape(annotators, -1)
            .mean(1)[pool.numpy()]
            .argsort()
        )
        pool = pool[order[len(order) // 2]][None]
    used = posterior.thinned(_DRAWS)
    lender = pool[np.searchsorted(used, draws) * len(pool) // len(used)]

    def extended(values: Tensor) -> Tensor:
        return torch.cat([values, values.unflatten(1, (annotators, -1))[np.arange(len(draws)), lender]], 1)

    return terms | {name: extended(terms[name]) for name in habit_terms(terms, posterior.data)}
