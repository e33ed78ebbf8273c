"""Checking a request to fit classes, before any long work: its gold classes, and its engine."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from bayesgait.classes._custom import has_builtin_density
from bayesgait.classes._model import ClassModel
from bayesgait.classes._votes import Votes
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids, absent, encode, positions
from bayesgait.core._labels import Labels
from bayesgait.core._settings import read_settings
from bayesgait.runs._job import Job
from bayesgait.tables._scale import Scale
from bayesgait.tables._table import Cells

_EP_WORK = 4e10
"""Classes times items cubed up to which EP is the default: 1,600 items of 10 classes, or 2,700 of two."""
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def read_votes(job: Job) -> tuple[Labels, Ids, Votes]:
    """The labels with any classes that only gold names; the items with labels or gold; and their votes."""
    labels, items, gold = job.labels, job.labels.items, None
    if job.gold is not None and len(job.gold):
        named, item = encode(job.gold["item"])
        classes, answer = encode(_spelt_like(labels.scale, job.gold["label"]))
        if new := absent(classes, labels.scale):
            warn(
                f"No annotator chose the gold classes {name_list(new)}. They are added; check their spelling."
            )
            labels = replace(labels, scale=(*labels.scale, *new))
        items = (*items, *absent(named, items))
        place, known = positions(items, named)[item], positions(labels.scale, classes)[answer]
        gold = np.full(len(items), -1)
        gold[place] = known
        if len(clashes := np.unique(place[gold[place] != known])):
            raise InputError(
                f"The gold table gives more than one class to {name_list(items[at] for at in clashes)}."
            )
        if job.inputs is not None and (missing := absent(named, job.inputs.items)):
            raise InputError(
                f"The gold items {name_list(missing)} are missing from the {job.inputs.kind}. "
                "Add them, or remove their gold classes."
            )
    used = np.unique(labels.answer if gold is None else np.append(labels.answer, gold[gold >= 0]))
    if len(used) < 2:
        raise InputError(
            f"Every label is {name_list([labels.scale[used[0]]])}: there is only one class, "
            "and nothing to tell apart. Add labels of a second class."
        )
    device = job.runtime.device
    votes = replace(Votes.from_labels(labels, device), items=len(items))
    return labels, items, votes if gold is None else replace(votes, gold=torch.tensor(gold, device=device))


def _spelt_like(scale: Ids, classes: pd.Series) -> Cells:
    """Gold's classes under the labels' spelling, where they differ only as much as a table's own may."""
    given = classes.to_numpy(object)
    places = Scale(scale, scale, ordered=False).places(given)
    return np.where(places < 0, given, np.fromiter(scale, object)[places])


def read_model(job: Job, votes: Votes) -> Job:
    """Merge the model's options with the recipe's, and set aside a model that adds nothing else."""
    if (model := job.model) is None:
        return job
    if not isinstance(model, ClassModel):
        raise InputError("A model of classes is a bayesgait.models.ClassModel, or a subclass of it.")
    options = job.settings.classes.model_dump() | model.settings.model_dump(exclude_unset=True)
    model.settings = read_settings({"classes": options}).classes
    job = replace(job, settings=job.settings.model_copy(update={"classes": model.settings}))
    if job.guide is None and has_builtin_density(model, votes, with_inputs=job.inputs is not None):
        return replace(job, model=None)
    return job


def is_custom(job: Job) -> bool:
    return job.model is not None or job.guide is not None or bool(job.conditioned)


def choose_engine(job: Job, votes: Votes) -> str:
    asked = job.settings.engine
    if is_custom(job):
        if asked == "ep":
            raise InputError(
                "EP is written for the built-in model. Fit a changed or conditioned model, or your own "
                "guide, with SVI."
            )
        return "svi"
    if asked == "svi":
        return asked
    if job.inputs is None:
        if asked == "ep":
            raise InputError(
                "EP needs inputs: give --features, --kernel, --poses or --silhouettes. To fit the labels "
                "alone, leave out the engine, or overrule a recipe's with --engine auto."
            )
        return "hmc"
    needed, available = 8 * (votes.classes + 6) * votes.items**2, _memory(job.runtime.device)
    fits = needed < 0.7 * available
    if asked == "auto":
        return "ep" if fits and votes.classes * votes.items**3 <= _EP_WORK else "svi"
    if not fits:
        raise InputError(
            f"EP on {votes.items:,} labelled items of {votes.classes} classes needs about "
            f"{needed / 1e9:,.1f} GB of memory, too much of the {available / 1e9:,.1f} GB here. "
            "Use --engine svi, which needs far less."
        )
    return "ep"


def _memory(device: torch.device) -> float:
    """Bytes that the device has, or a modest guess where the system does not say."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    try:
        total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        return 16e9
    try:
        return min(total, int(_CONTAINER_LIMIT.read_text()))
    except (OSError, ValueError):
        return total
