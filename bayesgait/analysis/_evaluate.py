"""A fit against held-out labels, and against the truth."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from bayesgait.analysis._predictions import frequency_losses, losses, ranking_losses, shares
from bayesgait.api._open import FitOrRun, opened
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import Runtime, isolated
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._sources import read_inputs
from bayesgait.runs._fit import Fit
from bayesgait.runs._reading import read_like, view_of
from bayesgait.runs._record import Located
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
    other = None if against is None else _rival(fit, against, labels)
    new = _unknown(fit, [*(labels.items if labels else ()), *(() if truth is None else truth["item"])])
    sources = {
        "silhouettes": silhouettes,
        "poses": poses,
        "features": features,
        "kernel": kernel,
        "views": views,
    }
    inputs = _inputs_of(fit, new, sources, progress)
    found: dict[str, Any] = {}
    if labels is not None:
        runtime = fit.posterior.runtime(device, progress)
        fit.posterior.warn_of_strangers(_unknown(fit, labels.items), labels.annotators)
        found |= _against_labels(_view(fit, labels), other, labels, sources, inputs, table, runtime)
    if truth is not None:
        known = next(iter(fit.posterior.tables().values()))
        if inputs is not None:
            present = [item for item, at in zip(new, positions(inputs.items, new), strict=True) if at >= 0]
            if present:
                given: dict[str, Any] = {inputs.kind: inputs.select(present)}
                known = pd.concat(
                    [known, fit.predict(**given, items=items, device=device, progress=progress)]
                )
        found["truth"] = _against_truth(fit, known, truth)
    return found


def _view(fit: Fit, labels: Labels) -> Fit:
    return type(fit)(view_of(fit.posterior, labels))


def answer_table(fit: Fit, questions: pd.DataFrame, **options: Any) -> np.ndarray:
    """(N, K) predicted probabilities of the answers."""
    return fit.predict(questions, **options).iloc[:, -len(fit.labels.scale) :].to_numpy()


def _rival(fit: Fit, against: FitOrRun, labels: Labels | None) -> Fit:
    if labels is None or labels.kind != "comparisons":
        raise InputError("The t-test against another run needs two runs of comparisons, and held-out labels.")
    fit, other = _view(fit, labels), _view(opened(against), labels)
    if other.labels.scale != fit.labels.scale:
        raise InputError(f"The other run's scale is {name_list(other.labels.scale, 12)}, and not this run's.")
    return other


def _unknown(fit: Fit, items: Sequence[Hashable]) -> list[Hashable]:
    known = positions(fit.posterior.items, items) >= 0
    return list({str(item): item for item, seen in zip(items, known, strict=True) if not seen}.values())


def _inputs_of(fit: Fit, new: list[Hashable], sources: dict[str, Any], progress: Progress) -> Inputs | None:
    return read_inputs(**fit.posterior.as_in_training(sources), items=new, progress=progress) if new else None


def _located(
    fit: Fit, labels: Labels, inputs: Inputs | None, table: pd.DataFrame | None, runtime: Runtime
) -> Located:
    new, posterior = _unknown(fit, labels.items), fit.posterior
    found = posterior.locate(inputs.select(new), runtime) if new and inputs else posterior.without_inputs(new)
    return replace(found, table=table)


def _against_labels(
    fit: Fit,
    other: Fit | None,
    labels: Labels,
    sources: dict[str, Any],
    inputs: Inputs | None,
    table: pd.DataFrame | None,
    runtime: Runtime,
) -> dict[str, Any]:
    def answers(fit: Fit, inputs: Inputs | None, *questions: pd.DataFrame) -> list[np.ndarray]:
        with isolated(fit.posterior.record.settings.seed, runtime.device):
            located = _located(fit, labels, inputs, table, runtime)
            if labels.kind == "rankings":
                return [ranking_losses(fit.posterior, labels, located)]
            return [fit.posterior.predict_rows(own, located) for own in questions]

    if labels.kind == "rankings":
        count, (loss,) = round(shares(labels).sum()), answers(fit, inputs)
        chance = frequency_losses(fit.labels, labels)
        return {
            "labels": count,
            "log_loss": float(loss.sum() / count),
            "frequency_log_loss": float(chance.sum() / count),
        }
    scale = fit.labels.scale
    labels = replace(labels, scale=scale, answer=positions(scale, labels.scale)[labels.answer])
    pairs = Pairs(labels) if labels.kind == "comparisons" else None
    questions = [labels.to_frame(columns=True), *([pairs.questions()] if pairs else [])]
    own, *consensus = answers(fit, inputs, *questions)
    found: dict[str, Any] = {
        "labels": len(labels),
        **_scored(own, labels.answer),
        "frequency_log_loss": float(frequency_losses(fit.labels, labels).mean()),
    }
    if pairs is None:
        return found
    assert isinstance(fit, ScoreFit)
    found["paper"] = paper_metrics(pairs, consensus[0], own, fitted_transitions(fit, labels))
    if other is not None:
        new = _unknown(other, labels.items) if other.posterior.record.inputs else []
        theirs = answers(other, _inputs_of(other, new, sources, runtime.progress), *questions)
        found["against"] = {"log_loss": _scored(theirs[0], labels.answer)["log_loss"]}
        found["against"] |= significance(pairs, consensus[0], theirs[1])
    return found


def _scored(probabilities: np.ndarray, answer: np.ndarray) -> dict[str, float]:
    return {
        "log_loss": float(losses(probabilities, answer).mean()),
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
        raise InputError(
            f"The truth needs an attribute column: the run has {name_list(fit.labels.attributes)}."
        )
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
            f"{name_list(classes)}, "
            "so their items count as wrong."
        )
    return found


def _class_measures(fit: Fit, rows: pd.DataFrame) -> dict[str, Any]:
    return _scored(rows[[f"p_{name}" for name in fit.labels.scale]].to_numpy(), rows["truth"].to_numpy())


def _score_measures(rows: pd.DataFrame) -> dict[str, Any]:
    def correlation(group: pd.DataFrame) -> float | None:
        varies = min(group["mean"].nunique(), group["truth"].nunique()) > 1
        return float(spearmanr(group["mean"], group["truth"]).statistic) if varies else None

    return {"spearman": {str(name): correlation(group) for name, group in rows.groupby("attribute")}}
