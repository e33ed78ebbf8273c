"""From what a user passed as ``silhouettes``, ``poses``, ``features`` or ``kernel`` to inputs."""

import os
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from bayesgait.core._errors import InputError
from bayesgait.core._ids import Ids
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._features import read_features, read_similarity
from bayesgait.inputs.poses._read import read_poses
from bayesgait.inputs.silhouettes._layout import group_items
from bayesgait.inputs.silhouettes._read import read_silhouettes

Sources = dict[str, Any]
"""Arguments of :func:`read_inputs`: what was passed for each kind, and ``views`` and ``item_depth``."""
_TABLES: dict[str, Callable[..., Inputs]] = {"features": read_features, "kernel": read_similarity}
_FOLDERS: dict[str, Callable[..., Inputs]] = {"silhouettes": read_silhouettes, "poses": read_poses}


def given_kind(sources: Sources) -> str | None:
    kinds = [kind for kind in (*_FOLDERS, *_TABLES) if sources.get(kind) is not None]
    if len(kinds) > 1:
        raise InputError(f"Give only one of {' and '.join(kinds)}.")
    if kinds != ["silhouettes"] and (sources.get("views") or sources.get("item_depth")):
        raise InputError("Views and an item depth select among silhouettes, and no silhouettes were given.")
    return kinds[0] if kinds else None


def read_inputs(
    *, items: Sequence[Hashable] | None = None, progress: Progress = silent, **sources: Any
) -> Inputs | None:
    """Read whichever input was given. ``items`` says what to read of a folder; tables are read whole."""
    if (kind := given_kind(sources)) is None:
        return None
    if kind in _TABLES:
        return _TABLES[kind](sources[kind])
    options = {name: sources[name] for name in ("views", "item_depth") if sources.get(name)}
    return _FOLDERS[kind](sources[kind], items=items, progress=progress, **options)


def as_in_training(sources: Sources, views: Sequence[str] | None, item_depth: int | None = None) -> Sources:
    """Silhouettes are read with a run's own views and depth, unless others are given."""
    if given_kind(sources) != "silhouettes":
        return sources
    return sources | {
        "views": sources.get("views") or views,
        "item_depth": sources.get("item_depth") or item_depth,
    }


def offered_items(sources: Sources, *, listing: bool, progress: Progress) -> tuple[Ids, Sources]:
    """The inputs' items, and the sources with any table read. A folder is looked at only for ``listing``."""
    kind = given_kind(sources)
    if kind in _FOLDERS and isinstance(sources[kind], str | os.PathLike):
        if not listing:
            return (), sources
        if kind == "silhouettes" and not sources.get("views"):
            return tuple(group_items(Path(sources[kind]), sources.get("item_depth"))), sources
    inputs = read_inputs(**sources, progress=progress)
    return ((), sources) if inputs is None else (inputs.items, sources | {inputs.kind: inputs})
