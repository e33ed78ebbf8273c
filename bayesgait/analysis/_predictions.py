"""How probable held-out labels are under a fit. A ranking is one label, however many rows it has."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp

from bayesgait.core._ids import absent, positions
from bayesgait.core._labels import Labels, grade_mask
from bayesgait.core._runtime import Runtime, isolated
from bayesgait.inputs._base import Inputs
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._record import Located
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._questions import ranking_log_likelihoods

_FLOOR = 1e-12


class Answers(NamedTuple):
    """Each row's (N,) ``loss``, and the items that were ``new`` to the fit.

    But for rankings, also the (N, K) chances of that annotator's ``own`` answers, and those of the
    ``consensus`` on any further questions.
    """

    loss: np.ndarray
    new: Located
    own: np.ndarray = np.zeros(0)
    consensus: np.ndarray = np.zeros(0)


def answers(
    posterior: Posterior,
    labels: Labels,
    inputs: Inputs | None,
    runtime: Runtime,
    *,
    items: pd.DataFrame | None = None,
    questions: pd.DataFrame | None = None,
) -> Answers:
    """For labels on the fit's own scale. ``inputs`` and the table of ``items`` describe any new items."""
    with isolated(posterior.record.settings.seed, runtime.device):
        ids = absent(labels.items, posterior.items)
        known = inputs.select(ids) if ids and inputs else None
        new = posterior.without_inputs(ids) if known is None else posterior.locate(known, runtime)
        new, share = replace(new, table=items), shares(labels)
        if isinstance(posterior, ScoreDraws) and labels.kind == "rankings":
            whole = ranking_log_likelihoods(posterior, labels, new) / share
            return Answers(-share * logsumexp(whole, 0, b=1 / len(whole)), new)
        asked = (labels.to_frame(columns=True), questions)
        chances = [posterior.predict_rows(rows, new) for rows in asked if rows is not None]
        return Answers(losses(chances[0], labels.answer), new, *chances)


def shares(labels: Labels) -> np.ndarray:
    """(N,) how much of a label each row is."""
    return np.ones(len(labels)) if labels.ranking is None else 1 / np.bincount(labels.ranking)[labels.ranking]


def losses(chances: np.ndarray, answer: np.ndarray) -> np.ndarray:
    """(N,) minus the log of each answer's probability, from (N, K). An answer of -1 is impossible."""
    return -np.log(np.where(answer >= 0, chances[np.arange(len(answer)), answer], 0).clip(min=_FLOOR))


def frequency_losses(train: Labels, test: Labels) -> np.ndarray:
    """(N,) by each attribute's training answers, counted with a half added; or for a ranking, by chance."""
    if test.ranking is not None:
        tied = pd.Series(test.answer).groupby([test.ranking, test.answer]).transform("size").to_numpy()
        return shares(test) * gammaln(1 / shares(test) + 1) - gammaln(tied + 1) / tied
    counts = 0.5 * grade_mask(train)
    np.add.at(counts, (train.attribute, train.answer), 1)
    attribute = positions(train.attributes, test.attributes)[test.attribute]
    return losses((counts / counts.sum(1, keepdims=True))[attribute], test.answer)
