"""Settling on a method, and loading what it needs."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bayesgait.core._errors import InputError, import_extra, warn
from bayesgait.core._progress import Progress
from bayesgait.video._decode import Facts, Frames
from bayesgait.video._pass import Passes
from bayesgait.video._pointer import Pointer
from bayesgait.video.background._passes import BackgroundPasses
from bayesgait.video.network._blazepose import BlazePose, PoseOutliner
from bayesgait.video.network._networks import Networks, Outliner
from bayesgait.video.network._outline import SegmenterOutliner
from bayesgait.video.network._passes import NetworkPasses
from bayesgait.video.network._weights import (
    DETECTOR,
    SEGMENTER,
    digest,
    find_pose_model,
    find_weights,
    read_pose_model,
)

SPECIES = ("person", "bear", "bird", "cat", "cow", "dog", "elephant", "giraffe", "horse", "sheep", "zebra")
_REFUSED = {
    "pose": ("species",),
    "network": ("poses-out", "pose-model"),
    "background": ("poses-out", "pose-model", "species", "walker", "weights", "device"),
}
"""The methods, best first, with the options that each cannot serve."""


class Method(NamedTuple):
    name: str
    weights: str
    """The networks' digest, or nothing."""
    passes: Callable[[Frames, Facts, Progress], Passes]


def settle_method(
    name: str,
    *,
    species: str,
    pointers: Sequence[Pointer],
    weights: Path | None,
    pose_model: Path | None,
    keypoints: bool,
    device: str,
    progress: Progress,
) -> Method:
    """``auto`` is the best method that serves the options and can be loaded."""
    if species not in SPECIES:
        raise InputError(f"The detector knows no species {species!r}. Choose from {', '.join(SPECIES)}.")
    weights = weights or (None if name == "background" else _from_environment("BAYESGAIT_WEIGHTS"))
    given: dict[str, object] = {
        "poses-out": keypoints,
        "pose-model": pose_model,
        "species": species != "person",
    }
    given |= {"walker": pointers, "weights": weights, "device": device not in ("auto", "cpu")}
    refused = {method: [option for option in _REFUSED[method] if given[option]] for method in _REFUSED}
    methods = [method for method in _REFUSED if name in ("auto", method) and not refused[method]]
    if not methods and name == "auto":
        raise InputError(
            f"--{refused['network'][0]} is for people, the only species that the pose model knows."
        )
    if not methods:
        able = " or ".join(method for method in _REFUSED if refused[name][0] not in _REFUSED[method])
        raise InputError(f"--{refused[name][0]} is for --method {able}, and the method here is {name}.")

    pose_model, faults = pose_model or _from_environment("BAYESGAIT_POSE_MODEL"), []
    for method in methods:
        try:
            chosen = Method(method, "", BackgroundPasses)
            if method != "background":
                networks, mark = load_networks(method, weights, pose_model, species, device, progress)
                passes = partial(NetworkPasses, networks=networks, species=species, pointers=pointers)
                chosen = Method(method, mark, passes)
        except InputError as error:
            faults.append(error)
            continue
        if faults:
            drawback = "is slow" if method == "network" else "needs a fixed camera and one person in view"
            warn(f"Using --method {method}, which {drawback}, since {methods[0]} is not ready. {faults[0]}")
        return chosen
    raise faults[0]


def load_networks(
    method: str, folder: Path | None, pose_model: Path | None, species: str, device: str, progress: Progress
) -> tuple[Networks, str]:
    """The networks of ``pose`` or ``network``, and their weights' digest."""
    import_extra("transformers", "segment")
    from bayesgait.core._runtime import resolve_device

    place = resolve_device(device)
    outliner: Callable[[tuple[int, int]], Outliner]
    # The pose model's file is checked first, since a mistake in its name should cost no download.
    if pose_model and method == "pose":
        read_pose_model(pose_model)
    detector = find_weights(DETECTOR, folder, progress)
    from bayesgait.video.network._pretrained import Detector, Segmenter

    if method == "pose":
        content = read_pose_model(pose_model := pose_model or find_pose_model(progress))
        outliner = partial(PoseOutliner, BlazePose(content, pose_model))
    else:
        content = (segmenter := find_weights(SEGMENTER, folder, progress)).read_bytes()
        outliner = partial(SegmenterOutliner, Segmenter(segmenter.parent, place), person=species == "person")
    networks = Networks(Detector(detector.parent, species, place), outliner, quick=method == "pose")
    return networks, digest([detector.read_bytes(), content])


def _from_environment(name: str) -> Path | None:
    return Path(os.environ[name]) if os.environ.get(name) else None
