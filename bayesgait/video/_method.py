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
from bayesgait.video.network._networks import Networks
from bayesgait.video.network._passes import NetworkPasses
from bayesgait.video.network._weights import find_weights

SPECIES = ("person", "bear", "bird", "cat", "cow", "dog", "elephant", "giraffe", "horse", "sheep", "zebra")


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
    device: str,
    progress: Progress,
) -> Method:
    """``auto`` falls back on ``background`` only if no option needs the networks."""
    if species not in SPECIES:
        raise InputError(f"The detector knows no species {species!r}. Choose from {', '.join(SPECIES)}.")
    given = {
        "walker": pointers,
        "species": species != "person",
        "weights": weights,
        "device": device not in ("auto", "cpu"),
    }
    needs_networks = [f"--{option}" for option, value in given.items() if value]
    if name == "background" and needs_networks:
        raise InputError(f"{needs_networks[0]} is for --method network, and the method here is background.")
    if name != "background":
        if not weights and (usual := os.environ.get("BAYESGAIT_WEIGHTS")):
            weights = Path(usual)
        try:
            networks, digest = load_networks(weights, species, device, progress)
        except InputError as error:
            if name == "network" or needs_networks or weights:
                raise
            warn(
                "Using --method background, which needs a fixed camera and one person in view, because "
                f"--method network is not ready. {error}"
            )
        else:
            return Method(
                "network",
                digest,
                partial(NetworkPasses, networks=networks, species=species, pointers=pointers),
            )
    return Method("background", "", BackgroundPasses)


def load_networks(folder: Path | None, species: str, device: str, progress: Progress) -> tuple[Networks, str]:
    """The networks, and their weights' digest."""
    import_extra("transformers", "segment")
    from bayesgait.core._runtime import resolve_device

    place = resolve_device(device)
    weights = find_weights(folder, progress)
    from bayesgait.video.network._pretrained import PretrainedNetworks

    return PretrainedNetworks(weights, species, place), weights.digest()
