"""A fit against held-out labels, and against the truth."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from bayesgait._errors import InputError, some, warn
from bayesgait._progress import Progress, silent
from bayesgait.api._load import load
from bayesgait.data._ids import positions
from bayesgait.data._labels import Labels
from bayesgait.data._read_labels import read_labels
from bayesgait.data._truth import read_truth
from bayesgait.results._fit import Fit
from bayesgait.results._inputs import input_kind, read_inputs

_FLOOR = 1e-12


def evaluate(
    fit: Fit | str | os.PathLike[str],
    labels: Any = None,
    *,
    truth: Any = None,
    silhouettes: Any = None,
    features: Any = None,
    kernel: Any = None,
    views: Sequence[str] | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, Any]:
    """Measure a fit, or a run folder.

    Parameters
    ----------
    labels
        Held-out labels. They give ``log_loss`` (nats per label) and ``accuracy``, beside
        ``frequency_log_loss``, which the training labels' frequencies alone would reach.
    truth
        True scores or classes. Under ``truth``, items are measured apart as ``seen`` (with training labels)
        and ``unseen``: by Spearman's correlation per attribute, or by accuracy and log-loss.
    silhouettes, features, kernel
        Inputs of the items that were not in training.
    """
    fit = fit if isinstance(fit, Fit) else load(fit)
    if labels is None and truth is None:
        raise InputError("There is nothing to measure against: give held-out labels, the truth, or both.")
    labels = None if labels is None else read_like(fit, labels)
    truth = None if truth is None else read_truth(truth)
    named = [*(labels.items if labels else ()), *(() if truth is None else truth["item"])]
    new = list(
        {
            str(item): item for item, at in zip(named, positions(fit._items, named), strict=True) if at < 0
        }.values()
    )
    if silhouettes is not None:
        views = views or fit._record.views
    inputs = None
    if new:
        sources = {"silhouettes": silhouettes, "features": features, "kernel": kernel}
        inputs = read_inputs(**sources, items=new, views=views, progress=progress)
    options: dict[str, Any] = {"device": device, "progress": progress}
    found: dict[str, Any] = {}
    if labels is not None:
        given = {} if inputs is None else {input_kind(inputs): inputs}
        found |= _against_labels(fit, labels, given | options)
    if truth is not None:
        known = next(iter(fit._tables().values()))
        if inputs is not None:
            present = [item for item, at in zip(new, positions(inputs.items, new), strict=True) if at >= 0]
            if present:
                known = pd.concat(
                    [known, fit.predict(**{input_kind(inputs): inputs.select(present)}, **options)]
                )
        found["truth"] = _against_truth(fit, known, truth)
    return found


def read_like(fit: Fit, source: Any, **reading: Any) -> Labels:
    """Read labels of the fit's kind and on its scale."""
    if not isinstance(source, Labels):
        source = read_labels(source, **{"kind": fit.labels.kind, "scale": fit.labels.scale} | reading)
    if source.kind != fit.labels.kind:
        raise InputError(f"The run is of {fit.labels.kind}, and these labels are {source.kind}.")
    used = [source.scale[at] for at in np.unique(source.answer)]
    strays = [answer for answer, at in zip(used, positions(fit.labels.scale, used), strict=True) if at < 0]
    if strays:
        raise InputError(
            f"The answers {some(strays)} are not on the run's scale, {some(fit.labels.scale, 12)}."
        )
    return source


def answer_table(fit: Fit, questions: pd.DataFrame, **options: Any) -> np.ndarray:
    """(N, K) predicted probabilities of the answers."""
    return fit.predict(questions, **options).iloc[:, -len(fit.labels.scale) :].to_numpy()


def _against_labels(fit: Fit, labels: Labels, options: dict[str, Any]) -> dict[str, Any]:
    answer = positions(fit.labels.scale, labels.scale)[labels.answer]
    frequencies = np.bincount(fit.labels.answer, minlength=len(fit.labels.scale)) + 0.5
    return {
        "labels": len(labels),
        **_scored(answer_table(fit, labels.to_frame(), **options), answer),
        "frequency_log_loss": float(-np.log(frequencies / frequencies.sum())[answer].mean()),
    }


def _scored(probabilities: np.ndarray, answer: np.ndarray) -> dict[str, float]:
    given = np.where(answer >= 0, probabilities[np.arange(len(answer)), answer], 0)
    return {
        "log_loss": float(-np.log(given.clip(min=_FLOOR)).mean()),
        "accuracy": float((probabilities.argmax(1) == answer).mean()),
    }


def _against_truth(fit: Fit, known: pd.DataFrame, truth: pd.DataFrame) -> dict[str, Any]:
    classes = fit.labels.kind == "classes"
    column = "label" if classes else "score"
    if column not in truth:
        raise InputError(f"The truth for {fit.labels.kind} needs a `{column}` column.")
    keys = ["item"] if classes else ["item", "attribute"]
    if (
        not classes
        and len(fit.labels.attributes) == 1
        and ("attribute" not in truth or truth["attribute"].nunique() == 1)
    ):
        keys = ["item"]
    elif not classes and "attribute" not in truth:
        raise InputError(f"The truth needs an attribute column: the run has {some(fit.labels.attributes)}.")
    truth = truth[keys].astype(str).assign(truth=truth[column].to_numpy())
    known = known.astype(dict.fromkeys(keys, str))
    if fit._record.inputs is None:
        known = known[known["labels"] > 0]
    joined = known.merge(truth, on=keys)
    if joined.empty:
        raise InputError("No row of the truth matches an item (and attribute) of the run or of its inputs.")
    if left_out := truth["item"].nunique() - joined["item"].nunique():
        warn(f"{left_out:,} items of the truth have neither labels nor inputs, and are left out.")
    found = {}
    for name, rows in (("seen", joined[joined["labels"] > 0]), ("unseen", joined[joined["labels"] == 0])):
        if len(rows):
            measures = _class_measures(fit, rows) if classes else _score_measures(rows)
            found[name] = {"items": rows["item"].nunique(), **measures}
    return found


def _class_measures(fit: Fit, rows: pd.DataFrame) -> dict[str, Any]:
    classes = fit.labels.scale
    return _scored(rows[[f"p_{name}" for name in classes]].to_numpy(), positions(classes, rows["truth"]))


def _score_measures(rows: pd.DataFrame) -> dict[str, Any]:
    def correlation(group: pd.DataFrame) -> float | None:
        varies = min(group["mean"].nunique(), group["truth"].nunique()) > 1
        return float(spearmanr(group["mean"], group["truth"]).statistic) if varies else None

    return {"spearman": {str(name): correlation(group) for name, group in rows.groupby("attribute")}}
