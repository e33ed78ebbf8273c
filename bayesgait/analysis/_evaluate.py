"""A fit against held-out labels, and against the truth."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from bayesgait.analysis._predictions import Answers, answers, frequency_losses, losses, shares
from bayesgait.api._load import FitOrRun, opened
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import absent, encode, positions
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._sources import read_inputs
from bayesgait.runs._fit import Fit
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._reading import read_like, view_of
from bayesgait.scores._result import ScoreFit
from bayesgait.shehata._metrics import fitted_transitions, paper_metrics, significance
from bayesgait.shehata._pairs import Pairs
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._truth import read_truth


def evaluate(
    fit: FitOrRun,
    labels: Any = None,
    *,
    items: Any = None,
    truth: Any = None,
    against: FitOrRun | None = None,
    silhouettes: Any = None,
    poses: Any = None,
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
        Of any kind that the run has. They give ``log_loss`` (nats per label) and ``accuracy``, beside
        ``frequency_log_loss``, which the training labels' frequencies alone would reach. Comparisons also
        give Shehata et al.'s criteria under ``paper``: the accuracy against each annotator and against the
        majority, the base-2 Jensen-Shannon divergence, and the transition matrices' error.
        A ranking is one label, and its baseline is an order at random.
    items
        A table of the new items' subjects and of the formula's columns.
    against
        Another fit of comparisons. Under ``against`` come its log-loss, and Shehata et al.'s one-sided
        paired t-test of whether this fit's expected grades are the nearer to the annotators' means.
    truth
        True scores or classes. Under ``truth``, items are measured apart as ``seen`` (with training labels)
        and ``unseen``: by Spearman's correlation per attribute, or by accuracy and log-loss.
    silhouettes, poses, features, kernel
        Inputs of the items that were not in training.
    """
    fit = opened(fit)
    if labels is None and truth is None:
        raise InputError("There is nothing to measure against: give held-out labels, the truth, or both.")
    labels = None if labels is None else read_like(fit.posterior, labels)
    truth, table = None if truth is None else read_truth(truth), fit._described(items)  # noqa: SLF001
    rival = None if against is None else _rival(fit.posterior, against, labels)
    sources = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}

    def inputs_for(own: Posterior, wanted: Sequence[Hashable]) -> Inputs | None:
        new, given = absent(wanted, own.items), sources | {"views": views}
        return read_inputs(**own.as_in_training(given), items=new, progress=progress) if new else None

    named = encode([*(labels.items if labels else ()), *(() if truth is None else truth["item"])])[0]
    inputs, found = inputs_for(fit.posterior, named), dict[str, Any]()
    if labels is not None:
        fit.posterior.warn_of_strangers(absent(labels.items, fit.posterior.items), labels.annotators)
        view = view_of(fit.posterior, labels)
        if labels.kind != "rankings":
            scale = view.labels.scale
            labels = replace(labels, scale=scale, answer=positions(scale, labels.scale)[labels.answer])
        pairs = Pairs(labels) if labels.kind == "comparisons" else None
        runtime, asked = view.runtime(device, progress), pairs.questions() if pairs else None
        own = answers(view, labels, inputs, runtime, items=table, questions=asked)
        found = _against_labels(view.labels, labels, own)
        if pairs is not None:
            transitions = fitted_transitions(ScoreFit(view), labels)
            found["paper"] = paper_metrics(pairs, own.consensus, own.own, transitions)
        if pairs is not None and rival is not None:
            theirs = inputs_for(rival, labels.items) if rival.record.inputs else None
            other = answers(rival, labels, theirs, runtime, items=table, questions=asked)
            found["against"] = {"log_loss": float(other.loss.mean())}
            found["against"] |= significance(pairs, own.consensus, other.consensus)
    if truth is not None:
        known, new = next(iter(fit.posterior.tables().values())), absent(named, fit.posterior.items)
        if inputs is not None and (present := absent(new, absent(new, inputs.items))):
            given: dict[str, Any] = {inputs.kind: inputs.select(present)}
            known = pd.concat([known, fit.predict(**given, items=items, device=device, progress=progress)])
        found["truth"] = _against_truth(fit, known, truth)
    return found


def _rival(posterior: Posterior, against: FitOrRun, labels: Labels | None) -> Posterior:
    if labels is None or labels.kind != "comparisons":
        raise InputError("The t-test against another run needs two runs of comparisons, and held-out labels.")
    other = view_of(opened(against).posterior, labels)
    if other.labels.scale != view_of(posterior, labels).labels.scale:
        raise InputError(f"The other run's scale is {name_list(other.labels.scale, 12)}, and not this run's.")
    return other


def _against_labels(training: Labels, labels: Labels, given: Answers) -> dict[str, Any]:
    count = round(shares(labels).sum())
    found = {"labels": count, "log_loss": float(given.loss.sum() / count)}
    if labels.kind != "rankings":
        found["accuracy"] = float((given.own.argmax(1) == labels.answer).mean())
    return found | {"frequency_log_loss": float(frequency_losses(training, labels).sum() / count)}


def _against_truth(fit: Fit, known: pd.DataFrame, truth: pd.DataFrame) -> dict[str, Any]:
    classes = fit.labels.kind == "classes"
    column = "label" if classes else "score"
    if column not in truth:
        raise InputError(f"The truth for {fit.labels.kind} needs a `{column}` column.")
    keys, attributes = ["item"], fit.labels.attributes
    if not classes and (len(attributes) > 1 or ("attribute" in truth and truth["attribute"].nunique() != 1)):
        if "attribute" not in truth:
            raise InputError(f"The truth needs an attribute column: the run has {name_list(attributes)}.")
        keys.append("attribute")
    truth = truth[keys].astype(str).assign(truth=truth[column].to_numpy())
    known = known.astype(dict.fromkeys(keys, str))
    if fit.posterior.record.inputs is None:
        known = known[known["labels"] > 0]
    joined = known.merge(truth, on=keys)
    if joined.empty:
        raise InputError("No row of the truth matches an item (and attribute) of the run or of its inputs.")
    if left_out := truth["item"].nunique() - joined["item"].nunique():
        warn(f"{left_out:,} items of the truth have neither labels nor inputs, and are left out.")
    if classes:
        joined["truth"] = _class_positions(fit.labels.scale, joined["truth"])
    found = {}
    for name, rows in (("seen", joined[joined["labels"] > 0]), ("unseen", joined[joined["labels"] == 0])):
        if len(rows):
            measures = _class_measures(fit, rows) if classes else _score_measures(rows)
            found[name] = {"items": rows["item"].nunique(), **measures}
    return found


def _class_positions(classes: Sequence[Hashable], truth: pd.Series) -> np.ndarray:
    """Each true class's place among the run's, or -1. As in tables of labels, case does not count."""
    exact = positions(classes, truth)
    found = np.where(exact >= 0, exact, positions(list(map(fold_class, classes)), map(fold_class, truth)))
    if (found < 0).any():
        warn(
            f"The true classes {name_list(truth[found < 0].unique())} are not among the run's, "
            f"{name_list(classes)}, so their items count as wrong."
        )
    return found


def _class_measures(fit: Fit, rows: pd.DataFrame) -> dict[str, Any]:
    chances, truth = rows[[f"p_{name}" for name in fit.labels.scale]].to_numpy(), rows["truth"].to_numpy()
    right = chances.argmax(1) == truth
    return {"log_loss": float(losses(chances, truth).mean()), "accuracy": float(right.mean())}


def _score_measures(rows: pd.DataFrame) -> dict[str, Any]:
    def correlation(group: pd.DataFrame) -> float | None:
        varies = min(group["mean"].nunique(), group["truth"].nunique()) > 1
        return float(spearmanr(group["mean"], group["truth"]).statistic) if varies else None

    return {"spearman": {str(name): correlation(group) for name, group in rows.groupby("attribute")}}
