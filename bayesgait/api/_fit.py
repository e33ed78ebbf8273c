"""``bayesgait.fit``: read and check everything, then hand the job to its model."""

import copy
import os
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pyro.infer.autoguide import AutoGuide
from pyro.poutine.condition_messenger import ConditionMessenger
from torch import Tensor, nn

from bayesgait.api._anchor import anchor_run, anchored_settings, joined_labels, suggest_anchor
from bayesgait.api._load import load
from bayesgait.core._checkpoint import Checkpoint
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import absent
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import Runtime, is_large, isolated, resolve_device
from bayesgait.core._settings import Config, Settings, read_settings
from bayesgait.encoders._build import build_encoder
from bayesgait.engines._parallel import is_first, process_group, wait_for_all
from bayesgait.inputs._base import Inputs, digest
from bayesgait.inputs._sources import given_kind, read_inputs
from bayesgait.runs._fit import Fit
from bayesgait.runs._hashes import input_hashes
from bayesgait.runs._job import Job
from bayesgait.runs._run import check_target, claimed, snapshot_folder, write_run
from bayesgait.tables._read_labels import declared_scale, read_labels
from bayesgait.tables._truth import read_truth
from bayesgait.video._index import recipe_of

PathLike = str | os.PathLike[str]
_ENGINES = {
    "comparisons": ("svi", "nuts", "paper"),
    "ratings": ("svi", "nuts"),
    "classes": ("ep", "svi"),
}
_LIMITS = {
    "svi": "svi.max_steps",
    "ep": "classes.max_sweeps",
    "hmc": "classes.max_sweeps",
    "nuts": "nuts.draws",
    "paper": "paper.epochs",
}


def fit(
    labels: Any,
    *,
    silhouettes: Any = None,
    poses: Any = None,
    features: Any = None,
    kernel: Any = None,
    views: Sequence[str] | None = None,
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
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress = silent,
) -> Any:
    """Fit scores to comparisons or ratings, or classes to class labels.

    Parameters
    ----------
    labels
        A path, a DataFrame, or the result of :func:`read_labels`.
    silhouettes, poses, features, kernel
        At most one. Silhouettes are a folder, or a mapping from item to arrays of frames; poses are a
        folder, or come from :func:`read_poses`; features and similarities are a path or a DataFrame, and
        features may be a tuple of an array and its ids.
    views
        Which of each item's sequences to use.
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
    out, overwrite, resume
        Save the run to ``out``, and keep snapshots beside it meanwhile, from which ``resume`` continues.
    progress
        Called with a stage's name, its steps done, and its steps expected.

    Returns
    -------
    ScoreFit or ClassFit
    """
    trusted = [trust] if isinstance(trust, str | int) else trust and list(trust)
    flags = {"engine": engine, "seed": seed, "scores": {"trusted": trusted or None}}
    settings = read_settings(config, flags)
    model, fixed = _unconditioned(model)
    if out is not None:
        check_target(Path(out), overwrite=overwrite)
    elif resume:
        raise InputError("Resuming needs `out`, beside which the interrupted fit left its snapshots.")
    if anchor is not None:
        unwanted = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}
        anchor = anchor_run(anchor, unwanted | {"--from": start, "model": model, "guide": guide})
        settings = anchored_settings(anchor, config, flags)
        labels = read_labels(labels, scale=declared_scale(anchor.labels, labels))
        labels = joined_labels(anchor.labels, labels)
    start = start if start is None or isinstance(start, Fit) else load(start, model=model, encoder=encoder)
    labels = read_labels(labels, scale=None if start is None else declared_scale(start.labels, labels))
    gold = None if gold is None else read_truth(gold)
    _check_request(labels, settings, gold, start)
    if start is not None:
        suggest_anchor(start.labels, labels)
    sources = {
        "silhouettes": silhouettes,
        "poses": poses,
        "features": features,
        "kernel": kernel,
        "views": views,
    }
    if given_kind(sources) is None and start is not None and start.posterior.record.inputs:
        warn(f"The earlier fit used {start.posterior.record.inputs.kind}. This one uses labels alone.")
    if silhouettes is None and (encoder is not None or encoder_weights is not None):
        raise InputError("An encoder or its weights need silhouettes.")
    with_inputs = len(labels.items) if given_kind(sources) else 0
    chosen = resolve_device(device, large=silhouettes is not None or is_large(len(labels), with_inputs))
    claim = claimed(Path(out), overwrite=overwrite) if out is not None and is_first() else nullcontext()
    with claim, process_group(chosen), isolated(settings.seed, chosen):
        first = is_first()
        if silhouettes is not None:
            encoder, settings = _choose_encoder(encoder, encoder_weights, start, settings)
        items = list(
            {str(item): item for item in (*labels.items, *([] if gold is None else gold["item"]))}.values()
        )
        inputs = read_inputs(**sources, items=items, progress=progress)
        _check_coverage(labels, inputs)
        hashes = input_hashes(labels, inputs, gold, encoder, start)
        if anchor is not None:
            hashes["anchor"] = digest(*anchor.posterior.record.hashes.values())
        checkpoint = Checkpoint()
        if out is not None:
            fingerprint = digest(
                settings.model_dump_json(), *hashes.values(), *(value.tolist() for value in fixed.values())
            )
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
            conditioned={name: value.to(chosen) for name, value in fixed.items()},
        )
        own = _copies({"model": model, "guide": guide, "encoder": encoder}, chosen)
        job = replace(job, extraction=recipe_of(silhouettes))
        result = _run(replace(job, **own, hashes=hashes, views=tuple(views) if views else None))
        if out is not None and first:
            write_run(result.posterior, Path(out), overwrite=overwrite)
            checkpoint.clear()
    if not result.converged:
        record = result.posterior.record
        remedy = f"Allow it more steps: raise {_LIMITS[record.engine]}"
        if "nested_rhat" in record.stages[-1].details:
            remedy = "Its Markov chains disagree: raise draws, or use --engine nuts"
        warn(f"The fit has not converged, so its results may be wrong. {remedy}.")
    for caution in result.posterior.cautions:
        warn(caution)
    return result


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
        from bayesgait.classes._pipeline import fit_classes

        return fit_classes(job)
    if job.settings.engine == "paper":
        from bayesgait.shehata._pipeline import fit_paper

        return fit_paper(job)
    from bayesgait.scores._pipeline import fit_scores

    return fit_scores(job)


def _check_request(labels: Labels, settings: Settings, gold: Any, start: Fit | None) -> None:
    engines = _ENGINES[labels.kind]
    if settings.engine not in ("auto", *engines):
        raise InputError(
            f"The {settings.engine} engine does not fit {labels.kind}: use {' or '.join(engines)}."
        )
    if settings.scores.trusted and (labels.kind == "classes" or settings.engine == "paper"):
        raise InputError(
            "--trust settles the direction of the Bayesian model's scores. For classes, use --gold."
        )
    if settings.total and labels.kind != "ratings":
        raise InputError(f"--total adds up the grades of ratings, and these labels are {labels.kind}.")
    if gold is not None and (labels.kind != "classes" or "label" not in gold):
        raise InputError("Gold gives known classes: it is a table of `item, label`, for a table of classes.")
    if start is not None and start.labels.kind != labels.kind:
        raise InputError(f"The earlier fit is of {start.labels.kind}, and these labels are {labels.kind}.")


def _check_coverage(labels: Labels, inputs: Inputs | None) -> None:
    if inputs is not None and (missing := absent(labels.items, inputs.items)):
        raise InputError(
            f"The labelled items {name_list(missing)} are missing from the {inputs.kind} table. "
            "Add their rows, or remove their labels."
        )


def _choose_encoder(
    encoder: nn.Module | None, weights: PathLike | None, start: Fit | None, settings: Settings
) -> tuple[nn.Module, Settings]:
    if encoder is not None and weights is not None:
        raise InputError("Give an encoder or encoder weights, not both.")
    if (
        encoder is None
        and weights is None
        and start is not None
        and start.posterior.record.inputs is not None
    ):
        encoder = start.posterior.record.inputs.encoder
    if encoder is None:
        encoder = build_encoder(settings.encoder, None if weights is None else Path(weights))
    train = weights is None if settings.encoder.train is None else settings.encoder.train
    train = train and any(parameter.requires_grad for parameter in encoder.parameters())
    if train and settings.engine == "paper":  # It trains end to end only on request, and otherwise briefly.
        return encoder, settings
    decided = settings.encoder.model_copy(update={"train": train})
    return encoder, settings.model_copy(update={"encoder": decided})
