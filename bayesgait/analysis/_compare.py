"""``bayesgait.compare``."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayesgait.analysis._folds import make_folds
from bayesgait.analysis._predictions import answers, shares
from bayesgait.analysis._subjects import item_groups
from bayesgait.api._load import FitOrRun, opened
from bayesgait.api._refit import refit
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import Runtime
from bayesgait.inputs._sources import read_inputs
from bayesgait.runs._arviz import POINTWISE_NUMBERS
from bayesgait.runs._arviz_adapter import loo
from bayesgait.runs._fit import Fit
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._predictive import log_likelihoods
from bayesgait.scores._result import ScoreFit

_BLOCK = 5_000
_FEWEST_DRAWS = 50


def compare(
    fits: Sequence[FitOrRun] | Mapping[str, FitOrRun],
    *,
    by: str = "label",
    folds: int | None = None,
    progress: Progress = silent,
    **inputs: Any,
) -> pd.DataFrame:
    """Rank fits of the same labels by how well each would predict a label left out (PSIS-LOO).

    The labels are those of all of a run's tables, and a ranking is one label.

    Parameters
    ----------
    fits
        Fits or run folders; a mapping gives them names.
    by, folds
        For scores, ``subject``, ``item`` or ``annotator`` asks how well each would predict a new one. Those
        are left out whole, in ``folds`` refits (by default 5), and standard errors are over them.
    **inputs
        For such refits, the ``silhouettes``, ``poses``, ``features`` or ``kernel`` that any run had.

    Returns
    -------
    DataFrame
        Best first. ``elpd`` is the expected log predictive density, with its ``se``; ``difference`` is its
        distance below the best, with ``difference_se``; ``log_loss`` is minus ``elpd`` per label;
        ``parameters`` is the effective number. ``high_k`` counts the labels whose Pareto k is too high, and
        ``reliable`` is false if there are any, which also draws a warning.
    """
    if isinstance(fits, Mapping):
        names, given = list(map(str, fits)), list(fits.values())
    else:
        given = [fits] if isinstance(fits, str | os.PathLike | Fit) else list(fits)
        names = [f"fit {at}" if isinstance(fit, Fit) else str(fit) for at, fit in enumerate(given, 1)]
    if not given:
        raise InputError("Give at least one fit to compare.")
    runs = [opened(fit) for fit in given]
    orders = _matching_rows(names, runs)
    if by != "label":
        return _ranked(names, *_by_folds(runs, by, folds, inputs, progress))
    if folds is not None or any(value is not None for value in inputs.values()):
        raise InputError("Folds and inputs are for refits, with --by subject, item or annotator.")
    rows, pointwise = [], []
    for name, fit, order in zip(names, runs, orders, strict=True):
        stage = f"Leaving out each label of {name}"
        tables = [_leave_one_out(own, stage, progress) for own in fit.posterior.by_table]
        elpd, in_sample, failed = np.hstack(tables)
        high = int(failed.sum())
        pointwise.append(elpd[order])
        rows.append({"parameters": (in_sample - elpd).sum(), "high_k": high, "reliable": high == 0})
        if high:
            warn(
                f"PSIS-LOO is unreliable for {name}: {high:,} of {len(elpd):,} labels have a high Pareto k, "
                "so its elpd may be too good. If the ranking is close, evaluate on held-out labels."
            )
    return _ranked(names, np.stack(pointwise), len(pointwise[0]), pd.DataFrame(rows))


def _ranked(names: list[str], values: np.ndarray, labels: float, more: pd.DataFrame) -> pd.DataFrame:
    """From each run's log density of each unit that was left out."""
    root = np.sqrt(values.shape[1])
    gaps = values - values[values.sum(1).argmax()]
    numbers = {
        "elpd": values.sum(1),
        "se": root * values.std(1),
        "difference": gaps.sum(1),
        "difference_se": root * gaps.std(1),
        "log_loss": -values.sum(1) / labels,
    }
    table = pd.DataFrame({"run": names} | numbers).join(more)
    table = table.sort_values("elpd", ascending=False, kind="stable", ignore_index=True)
    table.insert(0, "rank", table.index + 1)
    return table


def _by_folds(
    fits: list[Fit], by: str, count: int | None, sources: dict[str, Any], progress: Progress
) -> tuple[np.ndarray, float, pd.DataFrame]:
    """What is held out keeps its place in the study, so a new subject's arm and age still count."""
    runs = [fit.posterior for fit in fits if isinstance(fit, ScoreFit) and fit.posterior.anchor is None]
    if by not in ("subject", "item", "annotator") or len(runs) < len(fits):
        raise InputError("--by is label; or for runs of scores with no anchor, subject, item or annotator.")
    study = next((run.study for run in runs if run.study.subject or by != "subject"), None)
    if study is None:
        raise InputError("None of these runs has subjects. Fit one with --items, or compare --by item.")
    kinds = {run.record.inputs.kind for run in runs if run.record.inputs}
    given = {kind for kind, source in sources.items() if source is not None}
    if lacking := sorted(kinds - given):
        raise InputError(f"A run was fitted with --{lacking[0]}, which its refits need too.")
    if unused := sorted(given - kinds):
        raise InputError(f"No run was fitted with {name_list(unused)}, so no refit can use them.")
    groups = np.arange(len(study.labels.items)) if by == "item" else None
    groups = item_groups(study, None, None)[1] if by == "subject" else groups
    plan = make_folds(study.tables, by, groups, count, 0)
    values, converged, held = np.zeros((len(runs), len(plan.of_unit))), np.ones(len(runs), bool), 0.0
    for at, run in enumerate(runs):
        used = {run.record.inputs.kind: sources[run.record.inputs.kind]} if run.record.inputs else {}
        inputs = read_inputs(**run.as_in_training(used), items=run.labels.items)
        for fold in range(len(plan)):
            progress("Refitting", at * len(plan) + fold, len(runs) * len(plan))
            splits = [[own.select(rows) for rows in plan.split(own, fold)] for own in run.study.tables]
            if not all(len(train) for train, _ in splits):
                raise InputError(f"A table has no labels outside one fold by {by}. Try more --folds.")
            again = refit(run, replace(run.study, tables=tuple(train for train, _ in splits)), inputs)
            converged[at] &= again.converged
            for view, (_, test) in zip(again.by_table, splits, strict=True):
                if len(test):
                    ends, loss = plan.units(test), answers(view, test, None, Runtime()).loss
                    np.subtract.at(values[at], ends, loss[:, None] / 2)
                    held += shares(test).sum() / len(runs)
    if not converged.all():
        warn("Some refits have not converged, so their elpd may be wrong.")
    return values, held, pd.DataFrame({"reliable": converged})


def _matching_rows(names: list[str], fits: list[Fit]) -> list[Index]:
    """For each fit, the order of its rows that lines them up with the others'."""
    hashes = [np.concatenate([_hashes(own.labels) for own in fit.posterior.by_table]) for fit in fits]
    orders, keys = [np.argsort(own, kind="stable") for own in hashes], list(map(np.sort, hashes))
    for name, fit, key in zip(names, fits, keys, strict=True):
        if (count := fit.posterior.draw_count) < _FEWEST_DRAWS:
            has = "is a point estimate" if count == 1 else f"has only {count} draws"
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


def _leave_one_out(posterior: Posterior, stage: str, progress: Progress) -> np.ndarray:
    """(3, N) for one table's labels: the elpd, the in-sample log density, and whether Pareto k is high."""
    count, found = posterior.draw_count, []
    progress(stage, 0, len(posterior.labels))
    thin = -(-count * len(posterior.labels) // POINTWISE_NUMBERS)
    values = log_likelihoods(posterior, np.arange(0, count, max(1, min(thin, count // _FEWEST_DRAWS))))
    for start in range(0, size := values.shape[1], _BLOCK):
        own = loo(block := values[:, start : start + _BLOCK])
        in_sample = logsumexp(block.astype(float), axis=0, b=1 / len(block))
        found.append([own.elpd, in_sample, ~(own.pareto_k <= own.good_k)])
        progress(stage, min(size, start + _BLOCK), size)
    return np.hstack(found)
