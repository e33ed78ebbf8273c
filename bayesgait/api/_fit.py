"""``bayesgait.fit``: read and check everything, then hand the job to its model."""

import copy
import os
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pyro.infer.autoguide import AutoGuide
from pyro.poutine.condition_messenger import ConditionMessenger
from torch import Tensor, nn

from bayesgait.api._join import advise_on_start, earlier_run, earlier_settings, joined_study
from bayesgait.api._load import opened
from bayesgait.classes._pipeline import fit_classes
from bayesgait.core._checkpoint import Checkpoint
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import absent
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import Runtime, is_large, isolated, resolve_device
from bayesgait.core._settings import Config, Settings, read_settings
from bayesgait.encoders._build import build_encoder
from bayesgait.engines._parallel import is_first, process_group, wait_for_all
from bayesgait.inputs._base import digest
from bayesgait.inputs._sources import given_kind, read_inputs
from bayesgait.runs._fit import Fit
from bayesgait.runs._hashes import input_hashes
from bayesgait.runs._job import Job
from bayesgait.runs._reading import read_on_scales
from bayesgait.runs._run import check_target, claimed, snapshot_folder, write_run
from bayesgait.scores._pipeline import fit_scores
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.study._read import read_study
from bayesgait.scores.study._study import Study
from bayesgait.shehata._pipeline import fit_paper
from bayesgait.tables._truth import read_truth
from bayesgait.video._index import recipe_of

PathLike = str | os.PathLike[str]
_ENGINES = {
    "comparisons": ("svi", "nuts", "paper"),
    "ratings": ("svi", "nuts"),
    "rankings": ("svi", "nuts"),
    "classes": ("ep", "svi"),
}
_LIMITS = {"svi": "svi.max_steps", "ep": "classes.max_sweeps", "hmc": "classes.max_sweeps"}


def fit(
    labels: Any,
    *,
    silhouettes: Any = None,
    poses: Any = None,
    features: Any = None,
    kernel: Any = None,
    views: Sequence[str] | None = None,
    items: Any = None,
    subject: str | None = None,
    annotators: Any = None,
    formula: str | None = None,
    baseline: Hashable | list[Any] | None = None,
    priors: Mapping[str, Any] | None = None,
    gold: Any = None,
    trust: Iterable[Hashable] | str | None = None,
    engine: str | None = None,
    config: Config | None = None,
    seed: int | None = None,
    device: str = "auto",
    model: Any = None,
    guide: nn.Module | None = None,
    encoder: nn.Module | None = None,
    encoder_weights: PathLike | None = None,
    start: Fit | PathLike | None = None,
    anchor: Fit | PathLike | None = None,
    add_to: Fit | PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress = silent,
) -> Any:
    """Fit scores to ratings, comparisons or rankings, or classes to class labels.

    Parameters
    ----------
    labels
        A path, a DataFrame, or the result of :func:`read_labels`. For scores it may be a list of such tables,
        each of one kind. They are fitted on one set of scores, whose unit is that of the first.
    silhouettes, poses, features, kernel
        At most one. Silhouettes are a folder, or a mapping from item to arrays of frames; poses are a
        folder, or come from :func:`read_poses`; features and similarities are a path or a DataFrame, and
        features may be a tuple of an array and its ids.
    views
        Which of each item's sequences to use.
    items, annotators
        Tables of what is known of each ``item`` or ``annotator``, such as subjects, arms and visits.
    subject
        The column of ``items`` that names their subjects. One called subject, patient or the like is found.
    formula, baseline
        The study's effects, such as ``"arm*visit + age + (1|site)"``; and the groups to measure them from.
        A name is a column of the items, of the annotators or of the labels.
    priors
        For scores, such as ``{"sd_subject": "HalfNormal(1)", "age": "Normal(0, 0.05)"}``, as text or as
        Pyro's distributions. A fit's summary lists the names. Effects are in the scores' unit.
    gold
        Known classes of some items: a table of ``item, label``.
    trust
        For scores, annotators who are known to use the scale the right way round.
    engine
        ``svi``, ``ep``, ``nuts`` or ``paper``. By default the one that suits the data.
    config
        A TOML recipe, or a mapping of the same shape. ``engine`` and ``seed`` override it.
    model, guide, encoder
        Your own modules. They are copied, never changed. The model may be a ``pyro.condition`` of one.
    encoder_weights
        A GaitSet checkpoint, or an earlier run.
    start
        An earlier fit or run to continue from. ``labels`` is still the whole table, and is read on any scale
        that was declared for that fit.
    anchor
        An earlier fit or run of scores, on whose scale the new items in ``labels`` are scored. Its own items
        keep their scores.
    add_to
        An earlier fit or run of scores, to whose study ``labels`` are added.
    out, overwrite, resume
        Save the run to ``out``, and keep snapshots beside it meanwhile, from which ``resume`` continues.
    progress
        Called with a stage's name, its steps done, and its steps expected.

    Returns
    -------
    ScoreFit or ClassFit
    """
    trusted = [trust] if isinstance(trust, str | int) else trust and list(trust)
    flags = {"engine": engine, "seed": seed, "scores": {"trusted": trusted or None, "priors": priors}}
    settings = read_settings(config, flags)
    model, fixed = _unconditioned(model)
    if out is not None:
        check_target(Path(out), overwrite=overwrite)
    elif resume:
        raise InputError("Resuming needs `out`, beside which the interrupted fit left its snapshots.")
    sources = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}
    unwanted = {"--from": start, "model": model, "guide": guide}
    if anchor is not None:
        anchor = earlier_run(anchor, "--anchor", sources | unwanted | {"--add-to": add_to})
    elif add_to is not None:
        start = add_to = earlier_run(add_to, "--add-to", unwanted)
        if (used := add_to.posterior.record.inputs) and given_kind(sources) is None:
            raise InputError(
                f"The run was fitted with --{used.kind}, which it does not store. Give them again."
            )
    start = None if start is None else opened(start, model=model, encoder=encoder)
    if isinstance(before := anchor or add_to, ScoreFit):
        settings = earlier_settings(before, config, flags)
    told = {"items": items, "annotators": annotators, "subject": subject, "formula": formula}
    told["baselines"] = listed(baseline) or None
    told = {name: value for name, value in told.items() if value is not None}
    labels, study = _read_study(labels, told, anchor or start, joined=bool(before), anchored=bool(anchor))
    tables = study.tables if study else (labels,)
    gold = None if gold is None else read_truth(gold)
    _check_request(tables, study, settings, gold, start)
    if start is not None and add_to is None:
        advise_on_start(start.labels, labels)
    sources["views"] = views
    if given_kind(sources) is None and start is not None and start.posterior.record.inputs:
        warn(f"The earlier fit used {start.posterior.record.inputs.kind}. This one uses labels alone.")
    if silhouettes is None and (encoder is not None or encoder_weights is not None):
        raise InputError("An encoder or its weights need silhouettes.")
    large = is_large(sum(map(len, tables)), len(labels.items) if given_kind(sources) else 0)
    chosen = resolve_device(device, large=large or silhouettes is not None)
    claim = claimed(Path(out), overwrite=overwrite) if out is not None and is_first() else nullcontext()
    with claim, process_group(chosen), isolated(settings.seed, chosen):
        first = is_first()
        if silhouettes is not None:
            encoder, settings = _choose_encoder(encoder, encoder_weights, start, settings)
        golden = () if gold is None else absent(gold["item"].unique(), labels.items)
        inputs = read_inputs(**sources, items=[*labels.items, *golden], progress=progress)
        if inputs is not None and (missing := absent(labels.items, inputs.items)):
            raise InputError(
                f"The labelled items {name_list(missing)} are missing from the {inputs.kind} table. "
                "Add their rows, or remove their labels."
            )
        hashes = input_hashes(labels, inputs, gold, encoder, start)
        if study is not None and not study.plain:
            others = (
                digest(str(own.columns), *input_hashes(own, None, None, None, None).values())
                for own in tables
            )
            hashes["study"] = digest(str(study.facts()), *others)
        if anchor is not None:
            hashes["anchor"] = digest(*anchor.posterior.record.hashes.values())
        checkpoint = Checkpoint()
        if out is not None:
            values = (value.tolist() for value in fixed.values())
            fingerprint = digest(settings.model_dump_json(), *hashes.values(), *values)
            checkpoint = Checkpoint(snapshot_folder(Path(out)), fingerprint, writes=first)
            if not resume:
                checkpoint.clear()
            wait_for_all()
        job = Job(
            labels,
            settings,
            Runtime(chosen, progress, checkpoint),
            inputs,
            gold=gold,
            start=start,
            anchor=anchor,
            study=study,
            conditioned={name: value.to(chosen) for name, value in fixed.items()},
            hashes=hashes,
            views=tuple(views) if views else None,
            extraction=recipe_of(silhouettes),
            **_copies({"model": model, "guide": guide, "encoder": encoder}, chosen),
        )
        result = _run(job)
        if out is not None and first:
            write_run(result.posterior, Path(out), overwrite=overwrite)
            checkpoint.clear()
    if not result.converged and study is None:
        warn(f"The fit has not converged, so its results may be wrong. Raise {_LIMITS[result.engine]}.")
    for caution in result.posterior.cautions:
        warn(caution)
    return result


def listed(baseline: Any) -> list[Hashable]:
    return [] if baseline is None else baseline if isinstance(baseline, list) else [baseline]


def read_tables(sources: Any, earlier: Sequence[Labels] = ()) -> list[Labels]:
    """One table or a list of them, on any scales that were declared for the ``earlier``."""
    if not (sources := sources if isinstance(sources, list | tuple) else [sources]):
        raise InputError("There is no table of labels to fit.")
    return [read_on_scales(own, earlier) for own in sources]


def _read_study(
    sources: Any, told: dict[str, Any], earlier: Fit | None, *, joined: bool, anchored: bool
) -> tuple[Labels, Study | None]:
    """The first table, and the study; classes have none. It may be ``joined`` to the earlier fit's."""
    before = earlier.posterior.study if isinstance(earlier, ScoreFit) else None
    known = () if earlier is None else before.tables if before else (earlier.labels,)
    tables = read_tables(sources, known)
    if any(table.kind == "classes" for table in tables):
        if len(tables) > 1 or joined or told:
            raise InputError(
                "Classes are fitted from one table, with no formula and no table of items or annotators."
            )
        return tables[0], None
    if joined and before:
        study = joined_study(before, tables, told, anchored=anchored)
    else:
        study = read_study(tables, **told)
    return study.labels, study


def _unconditioned(model: Any) -> tuple[Any, dict[str, Tensor]]:
    """The model inside any ``pyro.condition``, and the values that it fixes."""
    fixed: dict[str, Tensor] = {}
    while isinstance(model, partial) and isinstance(model.func, partial):
        handler, model = model.func.args
        if not isinstance(handler, ConditionMessenger) or not isinstance(handler.data, Mapping):
            raise InputError(
                "Of Pyro's handlers, a model may be wrapped only in pyro.condition, with a dict."
            )
        fixed = {name: torch.as_tensor(value) for name, value in handler.data.items()} | fixed
    return model, fixed


def _copies(parts: dict[str, nn.Module | None], device: torch.device) -> dict[str, Any]:
    """The user's modules, copied together, so that a guide which holds the model keeps holding it."""
    given = {name: part for name, part in parts.items() if part is not None}
    for name, part in given.items():
        if not isinstance(part, nn.Module):
            raise InputError(f"The {name} must be a torch.nn.Module, not a {type(part).__name__}.")
    # Copying one of Pyro's autoguides makes both the copy and the original forget their model.
    guides = [module for part in given.values() for module in part.modules() if isinstance(module, AutoGuide)]
    before = [dict(vars(guide)) for guide in guides]
    copied: dict[int, Any] = {}
    own = copy.deepcopy(given, copied)
    for guide, state in zip(guides, before, strict=True):
        lost = {name: value for name, value in state.items() if vars(guide).get(name) is not value}
        vars(guide).update(lost)
        for name, value in lost.items():
            weak = isinstance(value, weakref.ref)
            vars(copied[id(guide)])[name] = (
                weakref.ref(copied[id(value())]) if weak else copy.deepcopy(value, copied)
            )
    return {name: part.to(device) for name, part in own.items()}


def _run(job: Job) -> Fit:
    if job.labels.kind == "classes":
        return fit_classes(job)
    return fit_paper(job) if job.settings.engine == "paper" else fit_scores(job)


def _check_request(
    tables: Sequence[Labels], study: Study | None, settings: Settings, gold: Any, start: Fit | None
) -> None:
    kind, bayesian_scores = tables[0].kind, study is not None and settings.engine != "paper"
    engines = _ENGINES[kind]
    if settings.engine not in ("auto", *engines):
        raise InputError(f"The {settings.engine} engine does not fit {kind}: use {' or '.join(engines)}.")
    if settings.engine == "paper" and study and not study.plain:
        raise InputError("The paper's engine fits one table of comparisons, with no formula and no subjects.")
    if settings.scores.trusted and not bayesian_scores:
        raise InputError(
            "--trust settles the direction of the Bayesian model's scores. For classes, use --gold."
        )
    if settings.scores.priors and not bayesian_scores:
        raise InputError(
            "Named priors are for the Bayesian model of scores. Those of classes are in [classes]."
        )
    if settings.total and all(own.kind != "ratings" for own in tables):
        raise InputError(f"--total adds up the grades of ratings, and these labels are {kind}.")
    if gold is not None and (kind != "classes" or "label" not in gold):
        raise InputError("Gold gives known classes: it is a table of `item, label`, for a table of classes.")
    if start is not None and start.labels.kind != kind:
        raise InputError(f"The earlier fit is of {start.labels.kind}, and these labels are {kind}.")


def _choose_encoder(
    encoder: nn.Module | None, weights: PathLike | None, start: Fit | None, settings: Settings
) -> tuple[nn.Module, Settings]:
    if encoder is not None and weights is not None:
        raise InputError("Give an encoder or encoder weights, not both.")
    if encoder is None and weights is None and start and (earlier := start.posterior.record.inputs):
        encoder = earlier.encoder
    own = settings.encoder
    if encoder is not None or weights is not None:
        own = own.model_copy(update={"pretrained": False})
    if encoder is None:
        encoder = build_encoder(own, None if weights is None else Path(weights))
    train = weights is None if own.train is None else own.train
    train = train and any(parameter.requires_grad for parameter in encoder.parameters())
    # The paper's engine trains end to end only on request, and otherwise briefly.
    if not train or settings.engine != "paper":
        own = own.model_copy(update={"train": train})
    return encoder, settings.model_copy(update={"encoder": own})
