"""``bayesgait.cross_validate``: how well a fit predicts items or annotators that it has not seen."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd

from bayesgait.analysis._folds import make_folds, subset
from bayesgait.analysis._held_out import Answers, held_out_measures
from bayesgait.api._fit import fit
from bayesgait.core._errors import BayesgaitWarning, FitError, InputError, warn
from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels, grade_mask
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import isolated, resolve_device
from bayesgait.core._settings import Config, read_settings
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._sources import read_inputs
from bayesgait.runs._fit import Fit
from bayesgait.tables._read_labels import read_labels


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """Out-of-fold predictions, and how good they are. Made by :func:`bayesgait.cross_validate`.

    Attributes
    ----------
    predictions
        Each held-out label with its ``fold``, ``p_<answer>`` for that annotator, and the consensus:
        the ``expected`` grade, or the ``predicted`` class. Ratings also have the score's ``mean`` and ``sd``.
    measures
        A row for each ``model``, ``measure`` and ``attribute``: its ``value`` and standard error ``se``.
    by, folds, units
        What was held out, in how many folds, and how many of those there are.
    """

    predictions: pd.DataFrame
    measures: pd.DataFrame
    by: str
    folds: int
    units: int

    def __repr__(self) -> str:
        return f"<CrossValidation: {self.folds} folds by {self.by}>"

    def summary(self) -> str:
        """The measures as a small table, under a line that says what was held out."""
        table = self.measures
        names = (table["measure"] + " " + table["attribute"].astype(str)).str.strip()
        cells = [
            "undefined" if np.isnan(value) else f"{value:.3f} ± {se:.3f}"
            for value, se in zip(table["value"], table["se"], strict=True)
        ]
        wide = pd.Series(cells, [names.to_numpy(), table["model"].to_numpy()]).unstack(fill_value="")
        rough = "; with so few, they are rough" if self.units < 10 else ""
        return (
            f"{len(self.predictions):,} labels held out, in {self.folds} folds by {self.by}.\n\n"
            f"{wide.loc[names.unique(), table['model'].unique()].to_string()}\n\n"
            f"Standard errors are over the {self.units:,} {self.by} ids{rough}. "
            "The gain is the fall in log-loss from the next column."
        )


def cross_validate(
    labels: Any,
    *,
    silhouettes: Any = None,
    poses: Any = None,
    features: Any = None,
    kernel: Any = None,
    views: Sequence[str] | None = None,
    by: str | None = None,
    items: Any = None,
    group: str | None = None,
    folds: int | None = None,
    engine: str | None = None,
    config: Config | None = None,
    seed: int | None = None,
    device: str = "auto",
    jobs: int | None = None,
    progress: Progress = silent,
) -> CrossValidation:
    """Fit on all folds but one and predict that one, in turn, with the inputs and without them.

    Everything is learned afresh in each fold: the encoder, the inputs' scaling, the kernel and the habits.

    Parameters
    ----------
    labels, silhouettes, poses, features, kernel, views, engine, config, seed, device
        As in :func:`fit`.
    by
        ``item`` or ``annotator``. By default items, if there are inputs or groups.
    items, group
        A table (path or DataFrame) with a column ``item``, and its column that keeps items in one fold, such
        as the subject.
    folds
        By default 5, or one for each group if there are fewer.
    jobs
        Folds to run at once. By default one, or as ``joblib.parallel_config`` says.
    """
    settings = read_settings(config, {"engine": engine, "seed": seed})
    resolve_device(device, large=False)
    if jobs is not None and jobs < 1:
        raise InputError(f"The number of jobs is a whole number from 1 up, not {jobs}.")
    labels = read_labels(labels)
    sources = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}
    plain = group is None and all(source is None for source in sources.values())
    by = by or ("annotator" if plain and len(labels.annotators) > 1 else "item")
    plan = make_folds(labels, by=by, items=items, group=group, count=folds, seed=settings.seed)
    splits = {fold: plan.split(fold) for fold in range(len(plan))}
    splits = {fold: (train, test) for fold, (train, test) in splits.items() if test.any()}
    if not splits or not all(train.any() for train, _ in splits.values()):
        raise InputError(
            f"Too few comparisons lie wholly inside or outside a fold by {plan.by}. Try other --folds."
        )
    inputs = read_inputs(**sources, views=views, items=labels.items, progress=progress)
    inputs = None if inputs is None else inputs.select(labels.items)

    options = {"config": settings.model_dump(exclude_unset=True), "device": device}
    tasks = (
        joblib.delayed(_run_fold)(fold + 1, subset(labels, train), subset(labels, test), inputs, options)
        for fold, (train, test) in splits.items()
    )
    tables, answers = [], []
    notes: dict[str, None] = {}
    progress("Cross-validating", 0, len(splits))
    for table, own, raised in joblib.Parallel(jobs, return_as="generator")(tasks):
        tables.append(table)
        answers.append(own)
        notes |= dict.fromkeys(raised)
        progress("Cross-validating", len(tables), len(splits))
    for note in notes:
        warn(note)
    rows = np.concatenate([np.flatnonzero(test) for _, test in splits.values()])
    predictions = pd.concat(tables, ignore_index=True)
    models = {name: Answers.joined([own[name] for own in answers]) for name in answers[0]}
    measures = held_out_measures(
        labels.select(rows), predictions["fold"].to_numpy(), plan.units[rows], models, settings.seed
    )
    ordered = predictions.iloc[np.argsort(rows)].reset_index(drop=True)
    return CrossValidation(ordered, measures, plan.by, len(splits), len(np.unique(plan.units[rows])))


def _run_fold(
    fold: int, train: Labels, test: Labels, inputs: Inputs | None, options: dict[str, Any]
) -> tuple[pd.DataFrame, dict[str, Answers], list[str]]:
    """The fold's predictions, each model's answers, and the warnings, which a worker process would lose."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BayesgaitWarning)
        try:
            table, alone = _predict(fit(train, **options), test, None, options["device"])
            answers = {"labels alone": alone, "frequencies": _frequencies(train, test)}
            if inputs is not None:
                given: dict[str, Any] = {inputs.kind: inputs.select(train.items)}
                fitted = fit(train, **given, **options)
                table, informed = _predict(fitted, test, inputs, options["device"])
                answers = {f"with {inputs.kind}": informed} | answers
        except (InputError, FitError) as error:
            raise type(error)(f"Without fold {fold}: {error}") from None
    table.insert(len(test.to_frame().columns), "fold", fold)
    return (
        table,
        answers,
        [f"In training folds: {one.message}" for one in caught if one.category is BayesgaitWarning],
    )


def _predict(fitted: Fit, test: Labels, inputs: Inputs | None, device: str) -> tuple[pd.DataFrame, Answers]:
    posterior, table = fitted.posterior, test.to_frame()
    runtime = posterior.runtime(device)
    unseen = positions(posterior.items, test.items) < 0
    new = [item for item, is_new in zip(test.items, unseen, strict=True) if is_new]
    with isolated(posterior.record.settings.seed, runtime.device):
        located = (
            posterior.locate(inputs.select(new), runtime) if inputs and new else posterior.without_inputs(new)
        )
        own, consensus = (
            posterior.predict_rows(rows, located) for rows in (table, table.drop(columns="annotator"))
        )
        table[[f"p_{answer}" for answer in test.scale]] = own
        if test.kind == "classes":
            table["predicted"] = [test.scale[at] for at in consensus.argmax(1)]
        else:
            table["expected"] = consensus @ np.array(test.scale, float)
        if test.kind == "ratings":
            scores = [posterior.tables()["scores.csv"], *([posterior.predict_items(located)] if new else [])]
            known = pd.concat(scores).astype({"item": str, "attribute": str}).set_index(["item", "attribute"])
            asked = pd.MultiIndex.from_frame(table[["item", "attribute"]].astype(str))
            table[["mean", "sd"]] = known[["mean", "sd"]].reindex(asked).to_numpy()
    if inputs is not None:
        strange = np.zeros(len(test.items), bool)
        strange[unseen] = located.unfamiliar
        table["unfamiliar"] = strange[test.item] | strange[test.item if test.second is None else test.second]
    return table, Answers(own, consensus)


def _frequencies(train: Labels, test: Labels) -> Answers:
    """Each attribute's training answers, counted with a half added."""
    counts = 0.5 * grade_mask(train)
    np.add.at(counts, (train.attribute, train.answer), 1)
    shares = (counts / counts.sum(1, keepdims=True))[test.attribute]
    return Answers(shares, shares)
