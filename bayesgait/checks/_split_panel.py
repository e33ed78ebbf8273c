"""The split-panel test: do two disjoint halves of the annotators give scores within each other's intervals?

It needs no truth. Each half's means and sds are divided by the sd of its means, which puts both in one unit.
Then z = (mean_1 - mean_2) / hypot(sd_1, sd_2) should lie within 1.645 for 90% of items, or for more where
the prior does much of the work.
"""

import copy
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesgait.api._refit import refit
from bayesgait.core._errors import BayesgaitWarning, InputError
from bayesgait.core._ids import Index
from bayesgait.core._progress import Progress, silent
from bayesgait.runs._fit import Fit
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.study._study import with_ids

SPLITS = 5
NOMINAL = 0.9
_FEWEST_ITEMS = 3


def split_panel(
    fit: Fit, splits: int = SPLITS, *, seed: int = 0, progress: Progress = silent
) -> pd.DataFrame:
    """Refit the study on each half of some random splits, with the fit's own model and settings.

    Inputs are left out, because halves that shared them would agree for that reason.

    Returns
    -------
    DataFrame
        A row per split: the ``scores`` that both halves have labels for, the share that ``agree`` within
        their 90% intervals, ``rms_z``, the halves' ``correlation``, and whether both fits ``converged``.
    """
    fit = _suitable(fit, splits)
    rng, count, rows = np.random.default_rng(seed), len(fit.labels.annotators), []
    # Annotators are dealt out table by table, so that each half has its share of every table.
    present = [np.isin(np.arange(count), table.annotator) for table in fit.posterior.study.tables]
    for split in range(splits):
        progress("Refitting halves of the panel", split, splits)
        order = np.lexsort((rng.random(count), *present))
        halves = [_refit(fit, np.sort(order[half::2])) for half in (0, 1)]
        converged = all(half.converged for half in halves)
        rows.append({"split": split + 1, **compare_halves(fit, *halves), "converged": converged})
    progress("Refitting halves of the panel", splits, splits)
    return pd.DataFrame(rows)


def _suitable(fit: Fit, splits: int) -> ScoreFit:
    if not isinstance(fit, ScoreFit) or fit.posterior.draw_count == 1:
        what = "a point estimate" if isinstance(fit, ScoreFit) else "of classes"
        raise InputError(f"The split-panel test is of scores' intervals, and this run is {what}.")
    if len(fit.labels.annotators) < 2:
        raise InputError("The split-panel test needs two annotators or more.")
    if splits < 1:
        raise InputError(f"The split-panel test needs one split or more, not {splits}.")
    return fit


def _refit(fit: ScoreFit, who: Index) -> ScoreFit:
    """The items keep their places, and so do the scales."""
    labels, posterior = fit.labels, copy.copy(fit.posterior)
    model = copy.deepcopy(posterior.model_for("The split-panel test"))
    names = tuple(labels.annotators[at] for at in who)
    tables = (table.select(np.isin(table.annotator, who)) for table in posterior.study.tables)
    own = tuple(with_ids(table, labels.items, names, labels.attributes) for table in tables if len(table))
    trusted = tuple(name for name in map(str, names) if name in model.settings.trusted)
    model.settings = model.settings.model_copy(update={"trusted": trusted})
    settings = posterior.record.settings.model_copy(update={"scores": model.settings})
    posterior.model, posterior.record = model, replace(posterior.record, settings=settings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BayesgaitWarning)  # They would be taken for the whole fit's.
        try:
            return ScoreFit(refit(posterior, replace(posterior.study, tables=own)))
        except InputError as error:
            raise InputError(f"Half of the panel is too few for this study's model. {error}") from None


def compare_halves(whole: ScoreFit, *halves: ScoreFit) -> dict[str, float]:
    both = np.logical_and(*(half.posterior.counts > 0 for half in halves))
    both &= both.sum(0) >= _FEWEST_ITEMS
    if not both.any():
        return {"scores": 0} | dict.fromkeys(("agree", "rms_z", "correlation"), np.nan)

    def column(fit: ScoreFit, name: str) -> np.ndarray:
        values = fit.posterior.training_table[name].to_numpy().reshape(both.shape)
        return np.where(both, values, np.nan)[:, both.any(0)]

    means, sds = [], []
    for half in halves:
        mean = column(half, "mean") - np.nanmean(column(half, "mean"), 0)
        # A half in which those who reverse the scale are the majority cannot know which way is up.
        way = -1 if np.nansum(mean * column(whole, "mean")) < 0 else 1
        unit = np.nanstd(mean, 0).clip(min=1e-9)
        means.append(way * mean / unit)
        sds.append(column(half, "sd") / unit)
    z = ((means[0] - means[1]) / np.hypot(*sds))[both[:, both.any(0)]]
    return {
        "scores": len(z),
        "agree": float(np.mean(np.abs(z) < ndtri((1 + NOMINAL) / 2))),
        "rms_z": float(np.sqrt(np.mean(z * z))),
        "correlation": float(np.nanmean(means[0] * means[1])),
    }
