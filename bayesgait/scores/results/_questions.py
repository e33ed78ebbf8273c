"""The posterior predictive answers to any questions: new items and annotators included."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Index, positions
from bayesgait.core._labels import ITEM_COLUMNS
from bayesgait.runs._record import Located
from bayesgait.scores.model._data import Table
from bayesgait.scores.model._likelihood import probabilities, slopes
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.model._prepare import asking
from bayesgait.scores.model._tastes import taste_sd
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._verdicts import consensus
from bayesgait.scores.study._layout import Questions

_DRAWS = 400
_ROWS = 50_000


def answer_questions(posterior: ScoreDraws, questions: pd.DataFrame, new: Located) -> np.ndarray:
    """(N, K), averaged over draws. Without an annotator column, the answers are the consensus's."""
    groups = [group for group in (posterior.unlabelled, new) if group is not None and group.items]
    table, extra = as_table(posterior, questions, groups), [posterior.new_terms(group) for group in groups]
    used, personal = posterior.thinned(_DRAWS), "annotator" in questions
    lenders = posterior.lenders(len(used)) if personal and bool((table.habit >= table.habits).any()) else None
    total = np.zeros((len(questions), table.grades))
    size = table.grades * max(min(len(questions), _ROWS), table.habits * table.grades)
    for draws in posterior.draw_blocks(
        size + sum(own[0].numel() for own in posterior.terms.values()), _DRAWS
    ):
        known = {name: value[draws] for name, value in posterior.terms.items()}
        terms = with_items(known, extra, draws)
        if not personal:
            terms = consensus(terms)
        elif lenders is not None:
            terms = _with_newcomer(posterior, terms, lenders[np.searchsorted(used, draws)])
        for rows in table.in_parts(_ROWS):
            own = table.rows(rows)
            shift = _lone_tastes(known, posterior.data, own) if "taste" in terms else None
            total[rows] += probabilities(terms, own, shift).sum(0).numpy()
    total = total.clip(min=1e-12) * table.observation.has[table.attribute].numpy()
    return total / total.sum(1, keepdims=True)


def as_table(posterior: ScoreDraws, questions: pd.DataFrame, groups: Sequence[Located]) -> Table:
    """The questions, about the fit's own items and then those of the ``groups``."""
    labels = posterior.labels
    items = (*labels.items, *(item for group in groups for item in group.items))
    more = next((group.table for group in groups if group.table is not None), None)
    annotator = np.full(len(questions), -1)
    if "annotator" in questions:
        annotator = positions(labels.annotators, questions["annotator"])
    asked = Questions(
        items,
        posterior.study.layout.describe(items, more),
        tuple(positions(items, questions[name]) for name in ITEM_COLUMNS[labels.kind]),
        annotator,
        question_attributes(posterior, questions),
        questions,
        pd.factorize(questions["ranking"])[0] if labels.kind == "rankings" else None,
    )
    table = asking(posterior.data, asked)
    return table if "annotator" in questions else replace(table, habit=0 * table.habit)


def _lone_tastes(terms: Terms, training: Table, asked: Table) -> Tensor:
    """(S, N) what the signals gain from tastes that occur in one training label, and so have no draws.

    Such a taste's posterior mean is its prior variance times the slope of that label's log probability.
    """
    shift, span = terms["score"].new_zeros((len(terms["score"]), len(asked))), asked.items * asked.attributes
    design = training.load("taste")[1]  # type: ignore[index]
    if design.unknown is None:
        return shift
    places = ((design.weight == 0) & (design.unknown > 0)).flatten().nonzero()[:, 0]
    keys, order = torch.cat([training.habit * span + side for side in training.sides])[places].sort()
    slope = taste_sd(terms, training.habit, training.attribute).square() * slopes(terms, training)
    for sign, side in zip((1, -1), asked.sides, strict=False):
        wanted = asked.habit * span + side
        at = torch.searchsorted(keys, wanted).clamp_max(len(keys) - 1)
        found = keys[at] == wanted
        place = places[order[at[found]]]
        shift[:, found] += torch.where(place < len(training), sign, -sign) * slope[:, place % len(training)]
    return shift


def question_attributes(posterior: ScoreDraws, questions: pd.DataFrame) -> np.ndarray:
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


def with_items(terms: Terms, extra: list[Terms], draws: Index | slice) -> Terms:
    """Some draws of the terms, with the same draws of some new items' after the fit's own."""
    if not extra:
        return terms
    terms = terms | {"residual": torch.zeros_like(terms["score"])}
    return terms | {
        name: torch.cat([terms[name], *(more[name][draws] for more in extra)], 1) for name in extra[0]
    }


def _with_newcomer(posterior: ScoreDraws, terms: Terms, lenders: Index) -> Terms:
    def extended(values: Tensor) -> Tensor:
        by_annotator = values.unflatten(1, (len(posterior.labels.annotators), -1))
        return torch.cat([values, by_annotator[np.arange(len(lenders)), lenders]], 1)

    return terms | {name: extended(terms[name]) for name in posterior.habits}
