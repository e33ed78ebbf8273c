"""``bayesgait.compare``."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayesgait.api._open import FitOrRun, opened
from bayesgait.core._errors import InputError, warn
from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.runs._arviz import POINTWISE_NUMBERS
from bayesgait.runs._arviz_adapter import loo
from bayesgait.runs._fit import Fit
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._predictive import log_likelihoods

_BLOCK = 5_000
_FEWEST_DRAWS = 50


def compare(
    fits: Sequence[FitOrRun] | Mapping[str, FitOrRun], *, progress: Progress = silent
) -> pd.DataFrame:
    """Rank fits of the same labels by how well each would predict a label left out (PSIS-LOO).

    The labels are those of all of a run's tables, and a ranking is one label.

    Parameters
    ----------
    fits
        Fits or run folders; a mapping gives them names.

    Returns
    -------
    DataFrame
        Best first. ``elpd`` is the expected log predictive density, with its ``se``; ``difference`` is its
        distance below the best, with ``difference_se``; ``log_loss`` is minus ``elpd`` per label;
        ``parameters`` is the effective number. ``high_k`` counts the labels whose Pareto k is too high, and
        ``reliable`` is false if there are any, which also draws a warning.
    """
    if isinstance(fits, str | os.PathLike | Fit):
        fits = [fits]
    if isinstance(fits, Mapping):
        names, given = list(map(str, fits)), list(fits.values())
    else:
        given = list(fits)
        names = [
            os.fspath(fit) if isinstance(fit, str | os.PathLike) else f"fit {at + 1}"
            for at, fit in enumerate(given)
        ]
    if not given:
        raise InputError("Give at least one fit to compare.")
    runs = [opened(fit) for fit in given]
    orders = _matching_rows(names, runs)
    rows, pointwise = [], []
    for name, fit, order in zip(names, runs, orders, strict=True):
        stage = f"Leaving out each label of {name}"
        elpds, fitted, highs = zip(
            *(_leave_one_out(own, stage, progress) for own in fit.posterior.by_table), strict=True
        )
        elpd, in_sample, high = np.concatenate(elpds), sum(fitted), sum(highs)
        pointwise.append(elpd[order])
        rows.append(
            {"run": name, "parameters": in_sample - elpd.sum(), "high_k": high, "reliable": high == 0}
        )
        if high:
            warn(
                f"PSIS-LOO is unreliable for {name}: {high:,} of {len(elpd):,} labels have a high Pareto k, "
                "so its elpd may be too good. If the ranking is close, evaluate on held-out labels."
            )
    values, root = np.stack(pointwise), np.sqrt(len(pointwise[0]))
    gaps = values - values[values.sum(1).argmax()]
    numbers = {
        "elpd": values.sum(1),
        "se": root * values.std(1),
        "difference": gaps.sum(1),
        "difference_se": root * gaps.std(1),
        "log_loss": -values.mean(1),
    }
    table = (
        pd.DataFrame(rows)
        .assign(**numbers)
        .sort_values("elpd", ascending=False, kind="stable", ignore_index=True)
    )
    return table.assign(rank=table.index + 1)[["rank", "run", *numbers, "parameters", "high_k", "reliable"]]


def _matching_rows(names: list[str], fits: list[Fit]) -> list[Index]:
    """For each fit, the order of its rows that lines them up with the others'."""
    hashes = [np.concatenate([_hashes(own.labels) for own in fit.posterior.by_table]) for fit in fits]
    orders, keys = [np.argsort(own, kind="stable") for own in hashes], list(map(np.sort, hashes))
    for name, fit, key in zip(names, fits, keys, strict=True):
        if fit.posterior.draw_count < _FEWEST_DRAWS:
            has = (
                "is a point estimate"
                if fit.posterior.draw_count == 1
                else f"has only {fit.posterior.draw_count} draws"
            )
            raise InputError(
                f"{name} {has}, and PSIS-LOO needs a posterior. Use evaluate on held-out labels."
            )
        if not np.array_equal(key, keys[0]):
            raise InputError(
                f"{name} and {names[0]} were fitted to different labels ({len(key):,} and "
                f"{len(keys[0]):,}), so they cannot be compared."
            )
    return orders


def _hashes(labels: Labels) -> np.ndarray:
    """Of what each label says, whatever the order of the rows."""
    table = labels.to_frame().drop(columns=["time", "ranking"], errors="ignore").astype(str)
    keys = pd.util.hash_pandas_object(table, index=False)
    return (keys if labels.ranking is None else keys.groupby(labels.ranking).sum()).to_numpy()


def _leave_one_out(posterior: Posterior, stage: str, progress: Progress) -> tuple[np.ndarray, float, int]:
    """For one table: each label's elpd, the sum of their in-sample log densities, and the count of high k."""
    count = posterior.draw_count
    progress(stage, 0, len(posterior.labels))
    thin = -(-count * len(posterior.labels) // POINTWISE_NUMBERS)
    values = log_likelihoods(posterior, np.arange(0, count, max(1, min(thin, count // _FEWEST_DRAWS))))
    size = values.shape[1]
    elpd, in_sample, high = np.empty(size), 0.0, 0
    for start in range(0, size, _BLOCK):
        block = values[:, start : start + _BLOCK]
        found = loo(block)
        elpd[start : start + _BLOCK] = found.elpd
        in_sample += float(logsumexp(block.astype(float), axis=0, b=1 / len(block)).sum())
        high += int((~(found.pareto_k <= found.good_k)).sum())
        progress(stage, min(size, start + _BLOCK), size)
    return elpd, in_sample, high
