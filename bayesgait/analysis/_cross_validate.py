"""``bayesgait.cross_validate``: how well a fit predicts items or annotators that it has not seen."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np
import pandas as pd

from bayesgait.analysis._folds import make_folds, subset
from bayesgait.analysis._held_out import Answers, held_out_measures
from bayesgait.analysis._predictions import frequency_losses, losses, ranking_losses, shares
from bayesgait.analysis._subjects import item_groups
from bayesgait.api._fit import fit
from bayesgait.core._errors import BayesgaitWarning, FitError, InputError, warn
from bayesgait.core._ids import absent, positions
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import isolated, resolve_device
from bayesgait.core._settings import Config, read_settings
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._sources import given_kind, read_inputs
from bayesgait.runs._posterior import Posterior
from bayesgait.scores.study._read import read_study
from bayesgait.tables._read_labels import read_labels

_Tables = dict[str, Labels]
_Predicted = tuple[pd.DataFrame, dict[str, Answers]]
"""One table's held-out rows with their predictions, and each model's answers, the richest first."""


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """Out-of-fold predictions, and how good they are. Made by :func:`bayesgait.cross_validate`.

    Attributes
    ----------
    predictions
        Each held-out label with its ``fold``, ``p_<answer>`` for that annotator, and the consensus:
        the ``expected`` grade, or the ``predicted`` class. Ratings also have the score's ``mean`` and ``sd``.
        A ranking's rows have the ``log_probability`` of the whole ranking.
    measures
        A row for each ``model``, ``measure`` and ``attribute``: its ``value`` and standard error ``se``.
    by, folds, units
        What was held out, in how many folds, and how many of those there are. With several tables of labels,
        the two above have a column ``table``.
    labels, note
        How many labels were held out; and if no table named the subjects, what was assumed of them.
    """

    predictions: pd.DataFrame
    measures: pd.DataFrame
    by: str
    folds: int
    units: int
    labels: int
    note: str = ""

    def __repr__(self) -> str:
        return f"<CrossValidation: {self.folds} folds by {self.by}>"

    def summary(self) -> str:
        """The measures as a small table, under a line that says what was held out."""
        table = self.measures
        parts = table.filter(["table", "measure", "attribute"]).astype(str)
        names = parts.agg(" ".join, axis=1).str.strip()
        cells = [
            "undefined" if np.isnan(value) else f"{value:.3f} ± {se:.3f}"
            for value, se in zip(table["value"], table["se"], strict=True)
        ]
        wide = pd.Series(cells, [names.to_numpy(), table["model"].to_numpy()]).unstack(fill_value="")
        rough = "; with so few, they are rough" if self.units < 10 else ""
        return (
            f"{self.labels:,} labels held out, in {self.folds} folds by {self.by}.\n\n"
            f"{wide.loc[names.unique(), table['model'].unique()].to_string()}\n\n"
            f"Standard errors are over the {self.units:,} {self.by} ids{rough}. "
            "The gain is the fall in log-loss from the next column." + f"\n{self.note}" * bool(self.note)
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
    subject: str | None = None,
    annotators: Any = None,
    formula: str | None = None,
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
    labels, silhouettes, poses, features, kernel, views, annotators, formula, engine, config, seed, device
        As in :func:`fit`.
    by
        ``item`` or ``annotator``. By default items, if there are inputs or a table of items.
    items, subject
        As in :func:`fit`. A subject's items stay in one fold. If nothing names the subjects, so do items
        whose inputs look alike; ``subject="item"`` says that each item is another subject.
    group
        A column of ``items`` that keeps them in one fold in place of the subjects, such as the site. Without
        ``subject`` or ``formula``, the fits then make no use of that table.
    folds
        By default 5, or one for each group if there are fewer.
    jobs
        Folds to run at once. By default one, or as ``joblib.parallel_config`` says.
    """
    settings = read_settings(config, {"engine": engine, "seed": seed})
    resolve_device(device, large=False)
    if jobs is not None and jobs < 1:
        raise InputError(f"The number of jobs is a whole number from 1 up, not {jobs}.")
    given = [read_labels(own) for own in (labels if isinstance(labels, list | tuple) else [labels])]
    if not given:
        raise InputError("There is no table of labels to fit.")
    sources = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}
    only_folds = group is not None and subject is None and formula is None
    study = read_study(given, items, annotators, subject="item" if only_folds else subject, formula=formula)
    tables, first = dict(zip(study.names, study.tables, strict=True)), study.labels
    plain = items is None and given_kind(sources) is None
    by = by or ("annotator" if plain and len(first.annotators) > 1 else "item")
    if by not in ("item", "annotator") or (by == "annotator" and group is not None):
        raise InputError(
            f"Folds are by 'item', which --group may gather, or else by 'annotator'; not {by!r}."
        )
    inputs = read_inputs(**sources, views=views, items=first.items, progress=progress)
    inputs = None if inputs is None else inputs.select(first.items)
    by, groups, note = (
        (by, None, "") if by == "annotator" else item_groups(study, group, None if subject else inputs)
    )
    plan = make_folds(study.tables, by, groups, folds, settings.seed)
    splits = {
        fold: {name: plan.split(own, fold) for name, own in tables.items()} for fold in range(len(plan))
    }
    splits = {fold: own for fold, own in splits.items() if any(test.any() for _, test in own.values())}
    if not splits or not all(train.any() for own in splits.values() for train, _ in own.values()):
        raise InputError(f"Too few labels lie wholly inside or outside a fold by {by}. Try other --folds.")

    options: dict[str, Any] = {"config": settings.model_dump(exclude_unset=True), "device": device}
    options |= {"annotators": study.annotators, "formula": formula}
    if formula or (study.subject and first.kind != "classes" and settings.engine != "paper"):
        options |= {"items": study.items, "subject": study.subject or "item"}
    tasks = (
        joblib.delayed(_run_fold)(
            fold + 1,
            {name: subset(tables[name], train) for name, (train, _) in own.items()},
            {name: subset(tables[name], test) for name, (_, test) in own.items() if test.any()},
            inputs,
            options,
        )
        for fold, own in splits.items()
    )
    results, raised = [], dict[str, None]()
    progress("Cross-validating", 0, len(splits))
    for result, own_warnings in joblib.Parallel(jobs, return_as="generator")(tasks):
        results.append(result)
        raised |= dict.fromkeys(own_warnings)
        progress("Cross-validating", len(results), len(splits))
    for message in raised:
        warn(message)

    predictions, measures, units, count = {}, {}, set[int](), 0.0
    for name, table in tables.items():
        if not (parts := [result[name] for result in results if name in result]):
            continue
        rows = np.concatenate([np.flatnonzero(own[name][1]) for own in splits.values()])
        held, frame = table.select(rows), pd.concat([part[0] for part in parts], ignore_index=True)
        fold = frame["fold"].to_numpy()
        if held.ranking is not None:
            held = replace(held, ranking=held.ranking * len(plan) + fold - 1)
            frame["ranking"] = table.select(rows).ranking
        models = {model: Answers.joined([part[1][model] for part in parts]) for model in parts[0][1]}
        measures[name] = held_out_measures(held, fold, plan.units(held), models, settings.seed)
        predictions[name] = frame.iloc[np.argsort(rows)]
        units, count = units | set(plan.units(held).ravel()), count + shares(held).sum()
    predicted, scored = (
        pd.concat(own, names=["table"]).reset_index(0, drop=len(tables) == 1).reset_index(drop=True)
        for own in (predictions, measures)
    )
    return CrossValidation(predicted, scored, by, len(splits), len(units), round(count), note)


def _run_fold(
    fold: int, train: _Tables, test: _Tables, inputs: Inputs | None, options: dict[str, Any]
) -> tuple[dict[str, _Predicted], list[str]]:
    """Each table's predictions; and the warnings, which a worker process would lose."""
    answers = {
        name: {"frequencies": Answers(frequency_losses(train[name], own))} for name, own in test.items()
    }
    frames, tables = {}, list(train.values())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BayesgaitWarning)
        try:
            for used in [None, inputs] if inputs is not None else [None]:
                items = dict.fromkeys(item for table in tables for item in table.items)
                given: dict[str, Any] = {} if used is None else {used.kind: used.select(items)}
                posteriors = dict(zip(train, fit(tables, **given, **options).posterior.by_table, strict=True))
                for name, own in test.items():
                    frames[name], found = _predict(posteriors[name], own, used, options["device"])
                    answers[name] = {f"with {used.kind}" if used else "labels alone": found} | answers[name]
        except (InputError, FitError) as error:
            raise type(error)(f"Without fold {fold}: {error}") from None
    for name, frame in frames.items():
        frame.insert(len(test[name].to_frame().columns), "fold", fold)
    return {name: (frames[name], answers[name]) for name in test}, [
        f"In training folds: {one.message}" for one in caught if one.category is BayesgaitWarning
    ]


def _predict(
    posterior: Posterior, test: Labels, inputs: Inputs | None, device: str
) -> tuple[pd.DataFrame, Answers]:
    table, runtime, new = test.to_frame(), posterior.runtime(device), absent(test.items, posterior.items)
    with isolated(posterior.record.settings.seed, runtime.device):
        located = (
            posterior.locate(inputs.select(new), runtime) if inputs and new else posterior.without_inputs(new)
        )
        if test.kind == "rankings":
            answers = Answers(ranking_losses(posterior, test, located))
            table["log_probability"] = -answers.loss / shares(test)
        else:
            asked = test.to_frame(columns=True)
            own, consensus = (
                posterior.predict_rows(rows, located) for rows in (asked, asked.drop(columns="annotator"))
            )
            answers = Answers(losses(own, test.answer), consensus)
            table[[f"p_{answer}" for answer in test.scale]] = own
            if test.kind == "classes":
                table["predicted"] = [test.scale[at] for at in consensus.argmax(1)]
            else:
                table["expected"] = consensus @ np.array(test.scale, float)
        if test.kind in ("ratings", "rankings"):
            scores = [posterior.tables()["scores.csv"], *([posterior.predict_items(located)] if new else [])]
            known = pd.concat(scores).astype({"item": str, "attribute": str}).set_index(["item", "attribute"])
            wanted = pd.MultiIndex.from_frame(table[["item", "attribute"]].astype(str))
            table[["mean", "sd"]] = known[["mean", "sd"]].reindex(wanted).to_numpy()
    if inputs is not None:
        strange = np.append(located.unfamiliar, False)[positions(new, test.items)]
        table["unfamiliar"] = strange[test.item] | strange[test.item if test.second is None else test.second]
    return table, answers
