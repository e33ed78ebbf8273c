"""Questions about the order of items, answered from the joint draws of their scores."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr
from torch import Tensor

from bayesgait.core._errors import InputError, warn
from bayesgait.core._ids import positions, take
from bayesgait.runs._record import interval

if TYPE_CHECKING:
    from bayesgait.scores._posterior import ScorePosterior


def _need_draws(posterior: "ScorePosterior") -> None:
    if posterior.draw_count == 1:
        raise InputError("This run is a point estimate, so it has no probabilities. Refit with --engine svi.")


def probability_above(
    posterior: "ScorePosterior", first: Hashable, second: Hashable, attribute: int
) -> float:
    _need_draws(posterior)
    at = positions(posterior.items, [first, second])
    if (at < 0).any():
        raise InputError(f"The run has no item {str((first, second)[at.argmin()])!r}.")
    if at[0] == at[1]:
        return 0.0
    score, residual = (posterior.score_draws + posterior.centre)[..., attribute].numpy(), np.zeros(1)
    if at.max() >= len(posterior.labels.items):
        # An item with inputs but no labels has a Gaussian remainder beside its draws.
        assert posterior.unlabelled is not None
        terms = {
            name: value[..., attribute].numpy()
            for name, value in posterior.new_terms(posterior.unlabelled).items()
        }
        new = at[at >= score.shape[1]] - score.shape[1]
        score, residual = np.hstack([score, terms["score"]]), terms["residual"][:, new].sum(1)
    elif posterior.record.inputs is None:
        parts = posterior.training_table["component"].iloc[at * len(posterior.labels.attributes) + attribute]
        if parts.isna().any() or parts.nunique() > 1:
            warn(
                f"No chain of labels links {str(first)!r} with {str(second)!r}: only the prior compares them."
            )
    return float(ndtr((score[:, at[0]] - score[:, at[1]]) / np.sqrt(residual + 1e-20)).mean())


def rank_draws(scores: Tensor) -> np.ndarray:
    """(S, J) each draw's ranks, from 1 for the highest score."""
    order = np.argsort(-scores.numpy(), axis=1)
    ranks = np.empty(order.shape, dtype=np.int32)
    np.put_along_axis(ranks, order, np.arange(1, order.shape[1] + 1), axis=1)
    return ranks


def rank_table(posterior: "ScorePosterior", level: float) -> pd.DataFrame:
    _need_draws(posterior)
    labels, tables = posterior.labels, []
    for at, attribute in enumerate(labels.attributes):
        items = np.flatnonzero(posterior.counts[:, at])
        ranks = rank_draws(posterior.score_draws[:, items, at])
        table = {
            "item": take(labels.items, items),
            "attribute": attribute,
            "rank": posterior.training_table["rank"].array[items * len(labels.attributes) + at].astype(int),
            "lower": np.quantile(ranks, interval(level)[0], axis=0, method="lower"),
            "upper": np.quantile(ranks, interval(level)[1], axis=0, method="higher"),
            "p_first": (ranks == 1).mean(0),
        }
        tables.append(pd.DataFrame(table).sort_values("rank", kind="stable"))
    return pd.concat(tables, ignore_index=True)
