"""How probable held-out labels are under a fit. A ranking is one label, however many rows it has."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.special import gammaln, logsumexp

from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels, grade_mask
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._record import Located
from bayesgait.scores.model._likelihood import log_likelihood
from bayesgait.scores.model._rankings import Rankings
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._questions import _with_newcomer, as_table, with_items

_FLOOR, _DRAWS = 1e-12, 400


def shares(labels: Labels) -> np.ndarray:
    """(N,) how much of a label each row is."""
    return np.ones(len(labels)) if labels.ranking is None else 1 / np.bincount(labels.ranking)[labels.ranking]


def losses(chances: np.ndarray, answer: np.ndarray) -> np.ndarray:
    """(N,) minus the log of each answer's probability, from (N, K). An answer of -1 is impossible."""
    return -np.log(np.where(answer >= 0, chances[np.arange(len(answer)), answer], 0).clip(min=_FLOOR))


def ranking_losses(posterior: Posterior, labels: Labels, new: Located) -> np.ndarray:
    """(N,) each row's share of minus the log posterior predictive probability of its whole ranking."""
    assert isinstance(posterior, ScoreDraws)
    groups = [group for group in (posterior.unlabelled, new) if group is not None and group.items]
    table, draws = as_table(posterior, labels.to_frame(columns=True), groups), posterior.thinned(_DRAWS)
    table = replace(
        table, observation=Rankings(torch.ones((table.attributes, len(labels.scale)), dtype=torch.bool))
    )
    extra, lenders, found = list(map(posterior.new_terms, groups)), posterior.lenders(len(draws)), []
    for own in posterior.draw_blocks(50 * len(labels), _DRAWS):
        terms = with_items({name: value[own] for name, value in posterior.terms.items()}, extra, own)
        terms = _with_newcomer(posterior, terms, lenders[np.searchsorted(draws, own)])
        found.append(log_likelihood(terms, table, torch.tensor(labels.answer)).numpy())
    return -shares(labels) * logsumexp(np.concatenate(found) / shares(labels), 0, b=1 / len(draws))


def held_out_losses(posterior: Posterior, labels: Labels, new: Located) -> np.ndarray:
    """(N,) of labels on the fit's own scale."""
    if labels.ranking is not None:
        return ranking_losses(posterior, labels, new)
    return losses(posterior.predict_rows(labels.to_frame(columns=True), new), labels.answer)


def frequency_losses(train: Labels, test: Labels) -> np.ndarray:
    """(N,) by each attribute's training answers, counted with a half added; or for a ranking, by chance."""
    if test.ranking is not None:
        tied = pd.Series(test.answer).groupby([test.ranking, test.answer]).transform("size").to_numpy()
        return shares(test) * gammaln(1 / shares(test) + 1) - gammaln(tied + 1) / tied
    counts = 0.5 * grade_mask(train)
    np.add.at(counts, (train.attribute, train.answer), 1)
    attribute = positions(train.attributes, test.attributes)[test.attribute]
    return losses((counts / counts.sum(1, keepdims=True))[attribute], test.answer)
