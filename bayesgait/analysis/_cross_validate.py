"""``bayesgait.cross_validate``: how well a fit predicts items or annotators that it has not seen."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np
import pandas as pd

from bayesgait.analysis._folds import make_folds, subset
from bayesgait.analysis._held_out import held_out_measures
from bayesgait.analysis._predictions import answers, frequency_losses, shares
from bayesgait.analysis._subjects import item_groups
from bayesgait.api._fit import fit, read_tables
from bayesgait.core._errors import BayesgaitWarning, FitError, InputError, warn
from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import resolve_device
from bayesgait.core._settings import Config, read_settings
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._sources import given_kind, read_inputs
from bayesgait.runs._posterior import Posterior
from bayesgait.scores.study._read import read_study

_Predictions = dict[str, dict[str, pd.DataFrame]]
"""For each table and model, the richest first: the held-out rows, indexed by their places in the table."""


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
    sources = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}
    only_folds = group is not None and subject is None and formula is None
    named = "item" if only_folds else subject
    study = read_study(read_tables(labels), items, annotators, subject=named, formula=formula)
    tables, first = dict(zip(study.names, study.tables, strict=True)), study.labels
    plain = items is None and given_kind(sources) is None
    by = by or ("annotator" if plain and len(first.annotators) > 1 else "item")
    if by not in ("item", "annotator") or (by == "annotator" and group is not None):
        raise InputError(
            f"Folds are by 'item', which --group may gather, or else by 'annotator'; not {by!r}."
        )
    inputs = read_inputs(**sources, views=views, items=first.items, progress=progress)
    inputs = None if inputs is None else inputs.select(first.items)
    groups, note = None, ""
    if by == "item":
        by, groups, note = item_groups(study, group, None if subject else inputs)
    plan = make_folds(study.tables, by, groups, folds, settings.seed)
    splits = {fold + 1: [plan.split(own, fold) for own in study.tables] for fold in range(len(plan))}
    splits = {fold: own for fold, own in splits.items() if any(test.any() for _, test in own)}
    if not splits or not all(train.any() for own in splits.values() for train, _ in own):
        raise InputError(f"Too few labels lie wholly inside or outside a fold by {by}. Try other --folds.")

    options: dict[str, Any] = {"config": settings.model_dump(exclude_unset=True), "device": device}
    options |= {"annotators": study.annotators, "formula": formula}
    if formula or (study.subject and first.kind != "classes" and settings.engine != "paper"):
        options |= {"items": study.items, "subject": study.subject or "item"}
    tasks = (joblib.delayed(_run_fold)(tables, fold, own, inputs, options) for fold, own in splits.items())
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
        models = {model: pd.concat([part[model] for part in parts]).sort_index() for model in parts[0]}
        frame = predictions[name] = next(iter(models.values())).drop(columns="loss")
        held, fold = table.select(frame.index.to_numpy()), frame["fold"].to_numpy()
        if held.ranking is not None:  # The parts of a ranking that lie in two folds are two labels.
            frame["ranking"], held = held.ranking, replace(held, ranking=held.ranking * len(plan) + fold - 1)
        measures[name] = held_out_measures(held, fold, plan.units(held), models, settings.seed)
        units, count = units | set(plan.units(held).ravel()), count + shares(held).sum()
    predicted, scored = (
        pd.concat(own, names=["table"]).reset_index(0, drop=len(tables) == 1).reset_index(drop=True)
        for own in (predictions, measures)
    )
    return CrossValidation(predicted, scored, by, len(splits), len(units), round(count), note)


def _run_fold(
    tables: dict[str, Labels], fold: int, split: list[Any], inputs: Inputs | None, options: dict[str, Any]
) -> tuple[_Predictions, list[str]]:
    """From each table's training and test rows. It returns the warnings too, which a worker would lose."""
    train, tests, found = [], {}, _Predictions()
    for (name, table), (kept, held) in zip(tables.items(), split, strict=True):
        train.append(subset(table, kept))
        if held.any():
            tests[name] = test = subset(table, held)
            rows = test.to_frame().set_axis(np.flatnonzero(held))
            found[name] = {"frequencies": rows.assign(fold=fold, loss=frequency_losses(train[-1], test))}
    items = dict.fromkeys(item for table in train for item in table.items)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BayesgaitWarning)
        try:
            for used in [None, inputs] if inputs is not None else [None]:
                given: dict[str, Any] = {} if used is None else {used.kind: used.select(items)}
                if used is not inputs and options["config"].get("engine") == "ep":
                    given["engine"] = "auto"  # EP needs inputs, and this baseline has none.
                views = dict(zip(tables, fit(train, **given, **options).posterior.by_table, strict=True))
                for name, test in tests.items():
                    rows = _predict(views[name], test, found[name]["frequencies"], used, options["device"])
                    found[name] = {f"with {used.kind}" if used else "labels alone": rows} | found[name]
        except (InputError, FitError) as error:
            raise type(error)(f"Without fold {fold}: {error}") from None
    return found, [f"In training folds: {one.message}" for one in caught if one.category is BayesgaitWarning]


def _predict(
    posterior: Posterior, test: Labels, rows: pd.DataFrame, inputs: Inputs | None, device: str
) -> pd.DataFrame:
    """The ``rows`` of the ``test`` labels, with this fit's predictions."""
    impersonal = test.to_frame(columns=True).drop(columns="annotator")
    found = answers(posterior, test, inputs, posterior.runtime(device), questions=impersonal)
    table, new = rows.assign(loss=found.loss), found.new
    if test.kind == "rankings":
        table["log_probability"] = -found.loss / shares(test)
    else:
        table[[f"p_{answer}" for answer in test.scale]] = found.own
        if test.kind == "classes":
            table["predicted"] = [test.scale[at] for at in found.consensus.argmax(1)]
        else:
            table["expected"] = found.consensus @ np.array(test.scale, float)
    if test.kind in ("ratings", "rankings"):
        scores = [posterior.tables()["scores.csv"], *([posterior.predict_items(new)] if new.items else [])]
        known = pd.concat(scores).astype({"item": str, "attribute": str}).set_index(["item", "attribute"])
        wanted = pd.MultiIndex.from_frame(table[["item", "attribute"]].astype(str))
        table[["mean", "sd"]] = known[["mean", "sd"]].reindex(wanted).to_numpy()
    if inputs is not None:
        strange = np.append(new.unfamiliar, False)[positions(new.items, test.items)]
        table["unfamiliar"] = strange[test.item] | strange[test.item if test.second is None else test.second]
    return table
