"""Settling on a method, and loading what it needs."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bayesgait.core._errors import InputError, warn
from bayesgait.core._progress import Progress
from bayesgait.video._decode import Frames
from bayesgait.video._index import Recipe
from bayesgait.video._pass import Passes
from bayesgait.video._pointer import Pointer
from bayesgait.video.background._passes import BackgroundPasses
from bayesgait.video.network._passes import NetworkPasses
from bayesgait.video.network._weights import load_networks

SPECIES = ("person", "bear", "bird", "cat", "cow", "dog", "elephant", "giraffe", "horse", "sheep", "zebra")
_REFUSED = {
    "pose": ("species",),
    "network": ("poses-out", "pose-model"),
    "background": ("poses-out", "pose-model", "species", "walker", "weights", "device"),
}
"""The methods, best first, with the options that each cannot serve."""


def settle_method(
    wanted: Recipe,
    *,
    pointers: Sequence[Pointer],
    weights: str | os.PathLike[str] | None,
    pose_model: str | os.PathLike[str] | None,
    keypoints: bool,
    device: str,
    progress: Progress,
) -> tuple[Recipe, Callable[[Frames, Progress], Passes]]:
    """The recipe with its method and weights, and what finds passes by it.

    ``auto`` is the best method that serves the options and can be loaded.
    """
    name, species = wanted.method, wanted.species
    if species not in SPECIES:
        raise InputError(f"The detector knows no species {species!r}. Choose from {', '.join(SPECIES)}.")
    folder = _path(weights, "BAYESGAIT_WEIGHTS") if weights or name != "background" else None
    given = {"poses-out": keypoints, "pose-model": pose_model, "species": species != "person"}
    given |= {"walker": bool(pointers), "weights": folder, "device": device not in ("auto", "cpu")}
    refused = {method: [option for option in _REFUSED[method] if given[option]] for method in _REFUSED}
    methods = [method for method in _REFUSED if name in ("auto", method) and not refused[method]]
    if not methods and name == "auto":
        raise InputError(
            f"--{refused['network'][0]} is for people, the only species that the pose model knows."
        )
    if not methods:
        able = " or ".join(method for method in _REFUSED if refused[name][0] not in _REFUSED[method])
        raise InputError(f"--{refused[name][0]} is for --method {able}, and the method here is {name}.")

    model, faults = _path(pose_model, "BAYESGAIT_POSE_MODEL"), []
    for method in methods:
        passes: Callable[[Frames, Progress], Passes] = BackgroundPasses
        mark = ""
        if method != "background":
            try:
                networks, mark = load_networks(method, folder, model, species, device, progress)
            except InputError as error:
                faults.append(error)
                continue
            passes = partial(NetworkPasses, networks=networks, species=species, pointers=pointers)
        if faults:
            drawback = "is slow" if method == "network" else "needs a fixed camera and one person in view"
            warn(f"Using --method {method}, which {drawback}, since {methods[0]} is not ready. {faults[0]}")
        return wanted._replace(method=method, weights=mark), passes
    raise faults[0]


def _path(given: str | os.PathLike[str] | None, variable: str) -> Path | None:
    return Path(path) if (path := given or os.environ.get(variable)) else None
