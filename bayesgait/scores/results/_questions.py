"""The posterior predictive answers to any questions: new items and annotators included."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Index, positions
from bayesgait.core._labels import ITEM_COLUMNS, Labels
from bayesgait.runs._record import Located
from bayesgait.scores.model._data import Table
from bayesgait.scores.model._likelihood import log_likelihood, probabilities, slopes
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.model._prepare import asking
from bayesgait.scores.model._rankings import Rankings
from bayesgait.scores.model._tastes import taste_sd
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._verdicts import consensus
from bayesgait.scores.study._layout import Questions

_DRAWS = 400
_ROWS = 50_000


def answer_questions(posterior: ScoreDraws, questions: pd.DataFrame, new: Located) -> np.ndarray:
    """(N, K), averaged over draws. Without an annotator column, the answers are the consensus's."""
    groups = [group for group in (posterior.unlabelled, new) if group is not None and group.items]
    table = as_table(posterior, questions, groups)
    total = np.zeros((len(questions), table.grades))
    size = table.grades * max(min(len(questions), _ROWS), table.habits * table.grades)
    for terms in _terms_for(posterior, table, groups, size):
        terms = terms if "annotator" in questions else consensus(terms)
        for rows in table.in_parts(_ROWS):
            own = table.rows(rows)
            shift = _lone_tastes(terms, posterior.data, own) if "taste" in terms else None
            total[rows] += probabilities(terms, own, shift).sum(0).numpy()
    total = total.clip(min=1e-12) * table.observation.has[table.attribute].numpy()
    return total / total.sum(1, keepdims=True)


def ranking_log_likelihoods(posterior: ScoreDraws, labels: Labels, new: Located) -> np.ndarray:
    """(S, N) in some of the draws, each row's share of the log probability of its whole ranking."""
    groups = [group for group in (posterior.unlabelled, new) if group is not None and group.items]
    table, answer = as_table(posterior, labels.to_frame(columns=True), groups), torch.tensor(labels.answer)
    # These rankings may be longer than any in training.
    ranks = torch.ones((table.attributes, len(labels.scale)), dtype=torch.bool)
    table = replace(table, observation=Rankings(ranks))
    blocks = _terms_for(posterior, table, groups, 50 * len(labels))
    return torch.cat([log_likelihood(terms, table, answer) for terms in blocks]).numpy()


def _terms_for(posterior: ScoreDraws, table: Table, groups: Sequence[Located], size: int) -> Iterator[Terms]:
    """Blocks of draws, with the table's new items and any new annotator. Each draw takes ``size`` numbers."""
    extra, used = [posterior.new_terms(group) for group in groups], posterior.thinned(_DRAWS)
    lent = posterior.lent_habits(used) if (table.habit >= table.habits).any() else {}
    size += sum(own[0].numel() for own in posterior.terms.values())
    for draws in posterior.draw_blocks(size, _DRAWS):
        terms, places = with_items(posterior.terms_at(draws), extra, draws), np.searchsorted(used, draws)
        yield terms | {name: torch.cat([terms[name], own[places]], 1) for name, own in lent.items()}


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


def with_items(terms: Terms, extra: list[Terms], draws: Index | slice = slice(None)) -> Terms:
    """Some draws of the terms, with the same draws of some new items' after the fit's own."""
    if not extra:
        return terms
    terms = terms | {"residual": torch.zeros_like(terms["score"])}
    return terms | {
        name: torch.cat([terms[name], *(more[name][draws] for more in extra)], 1) for name in extra[0]
    }
