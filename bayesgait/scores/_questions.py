"""The posterior predictive answers to any questions: new items and annotators included."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Index, positions
from bayesgait.core._labels import ITEM_COLUMNS
from bayesgait.core._runtime import CPU
from bayesgait.runs._record import Located
from bayesgait.scores._data import ScoreData, covariates
from bayesgait.scores._draws import ScoreDraws
from bayesgait.scores._likelihood import Terms, habit_terms, probabilities, slopes
from bayesgait.scores._tastes import cell_keys, taste_sd
from bayesgait.scores._verdicts import consensus

_DRAWS = 400
_ROWS = 50_000


def answer_questions(posterior: ScoreDraws, questions: pd.DataFrame, new: Located) -> np.ndarray:
    """(N, K), averaged over draws. Without an annotator column, the answers are the consensus's."""
    groups = [group for group in (posterior.unlabelled, new) if group is not None and group.items]
    data = _as_data(
        posterior, questions, [*posterior.labels.items, *(item for group in groups for item in group.items)]
    )
    extra = [posterior.new_terms(group) for group in groups]
    used = posterior.thinned(_DRAWS)
    lenders = posterior.lenders(len(used)) if bool((data.habit >= data.habits).any()) else None
    total = np.zeros((len(questions), data.grades))
    size = data.grades * max(min(len(questions), _ROWS), data.habits * data.grades) + len(data.cells or ())
    for draws in posterior.draw_blocks(size + 3 * data.items * data.attributes, _DRAWS):
        known = {name: value[draws] for name, value in posterior.terms.items()}
        terms = _with_items(known, extra, draws)
        if "annotator" not in questions:
            personal = [term.name for term in data.terms if term.dims == ("annotator",)]
            terms = consensus(terms) | {name: 0 * terms[name] for name in personal}
        elif lenders is not None:
            terms = _with_newcomer(posterior, terms, lenders[np.searchsorted(used, draws)])
        for start in range(0, len(questions), _ROWS):
            rows = data.rows(slice(start, start + _ROWS))
            shift = _lone_tastes(known, posterior.data, rows) if rows.cells else None
            total[start : start + _ROWS] += probabilities(terms, rows, shift).sum(0).numpy()
    total = total.clip(min=1e-12) * data.observation.has[data.attribute].numpy()
    return total / total.sum(1, keepdims=True)


def _as_data(posterior: ScoreDraws, questions: pd.DataFrame, items: list) -> ScoreData:
    """Every unknown annotator comes after the known ones, as one."""
    labels, attributes = posterior.labels, len(posterior.labels.attributes)
    attribute = question_attributes(posterior, questions)
    named = [positions(items, questions[name]) for name in ITEM_COLUMNS[labels.kind]]
    first, *second = (torch.from_numpy(side * attributes + attribute) for side in named)
    habit = np.zeros(len(questions), dtype=np.int64)
    if "annotator" in questions:
        habit = positions(labels.annotators, questions["annotator"]) % (len(labels.annotators) + 1)
        habit = habit * attributes + attribute if posterior.per_attribute else habit
    # Only the items that are asked about need a covariate.
    asked = set(np.concatenate(named).tolist())
    needed = [item if at in asked else items[0] for at, item in enumerate(items)]
    data = replace(
        posterior.data,
        items=len(items),
        first=first,
        second=second[0] if second else None,
        attribute=torch.from_numpy(attribute),
        habit=torch.from_numpy(habit),
        answer=None,
        covariates=covariates(posterior.own_terms, needed, CPU),
    )
    return data.with_cells(data.cells if "annotator" in questions else None)


def _lone_tastes(terms: Terms, training: ScoreData, asked: ScoreData) -> Tensor:
    """(S, N) what the signals gain from tastes that occur in one training label, and so have no draws.

    Such a taste's posterior mean is its prior variance times the slope of that label's log probability.
    """
    keys = torch.cat([cell_keys(training.habit, side) for side in training.sides])
    lone = torch.cat(training.seen) >= len(training.cells or ())
    if training.second is not None:
        lone &= (training.first != training.second).repeat(2)
    places = lone.nonzero()[:, 0]
    keys, order = keys[places].sort()
    shift = terms["score"].new_zeros((len(terms["score"]), len(asked)))
    for sign, side in zip((1, -1), asked.sides if len(keys) else [], strict=False):
        wanted = cell_keys(asked.habit, side)
        at = torch.searchsorted(keys, wanted).clamp_max(len(keys) - 1)
        found = keys[at] == wanted
        place = places[order[at[found]]]
        rows = training.rows(place % len(training))
        mean = taste_sd(terms, rows.habit, rows.attribute).square() * slopes(terms, rows)
        shift[:, found] += torch.where(place < len(training), sign, -sign) * mean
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


def _with_items(terms: Terms, extra: list[Terms], draws: Index) -> Terms:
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

    return terms | {name: extended(terms[name]) for name in habit_terms(terms, posterior.data)}
