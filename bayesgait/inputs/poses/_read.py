"""The poses of a set of items."""

import os
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._base import Blocks, Inputs, Learned, digest, places_of
from bayesgait.inputs.poses._captures import from_arrays, read_bvh, read_c3d, read_npz
from bayesgait.inputs.poses._clean import LONGEST_BRIDGE, settle
from bayesgait.inputs.poses._describe import describe, learn_constants
from bayesgait.inputs.poses._detections import OPENPOSE_FILES, read_coco, read_openpose
from bayesgait.inputs.poses._draw import Bones, draw, find_bones
from bayesgait.inputs.poses._text import read_csv, read_trc
from bayesgait.inputs.poses._track import MAX_BYTES, People, PoseOptions
from bayesgait.inputs.poses._walk import Walk, make_walk

if TYPE_CHECKING:
    from torch import Tensor

    from bayesgait.core._runtime import Runtime

_READERS: dict[str, Callable[[Path], People]] = {
    ".npz": read_npz,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".json": read_coco,
    ".trc": read_trc,
    ".c3d": read_c3d,
    ".bvh": read_bvh,
}
_EXPECTED = f"a {', '.join(_READERS)} file, or a folder of OpenPose's JSON"
_IN_MEMORY = 2**29
"""Bytes of walks that are held. Any more are read again when they are wanted."""


@dataclass(frozen=True)
class PoseFolder:
    """A folder that is yet to be read, and how to read it."""

    path: Path
    options: PoseOptions

    def __fspath__(self) -> str:
        return str(self.path)


class Poses(Inputs):
    """A walk for each item, all with the same joints. :func:`read_poses` makes them.

    Attributes
    ----------
    items : tuple
        The items' ids.
    joints : tuple of str
        The joints' names, sorted.
    """

    kind = "poses"

    def __init__(
        self, items: Ids, joints: tuple[str, ...], walks: Sequence[Walk | Callable[[], Walk]]
    ) -> None:
        self.items, self.joints, self._walks = items, joints, walks

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        return f"<Poses: {len(self):,} items, {len(self.joints)} joints>"

    def walk(self, position: int) -> Walk:
        """The walk of the item at this position, in the body's own frame."""
        held = self._walks[position]
        return held if isinstance(held, Walk) else held()

    def select(self, ids: Iterable[Hashable]) -> "Poses":
        ids = tuple(ids)
        return Poses(ids, self.joints, [self._walks[at] for at in places_of(self.items, ids, self.kind)])

    def digest(self) -> str:
        walks = map(self.walk, range(len(self)))
        return digest(self.items, self.joints, [digest(walk.fps, walk.points, walk.speed) for walk in walks])

    def learn(self) -> tuple[tuple[str, ...], dict[str, "Tensor"]]:
        import torch

        constants = learn_constants(self._sample(300))
        return self.joints, {name: torch.from_numpy(value.copy()) for name, value in constants.items()}

    def blocks(self, learned: Learned, runtime: "Runtime") -> Blocks:
        import torch

        constants = {name: value.numpy() for name, value in learned.constants.items()}
        dimensions = self.walk(0).points.shape[2], int(constants["dimensions"])
        if fault := _difference(self.joints, learned.columns, *dimensions):
            raise InputError(
                f"These poses differ from those in training: {fault}. --joints leaves joints out."
            )
        tables: dict[str, np.ndarray] = {}
        for position in range(len(self)):
            for name, row in describe(self.walk(position), constants).items():
                if not position:
                    tables[name] = np.empty((len(self), len(row)), np.float32)
                tables[name][position] = row
            runtime.progress("Describing poses", position + 1, len(self))
        return {name: torch.from_numpy(table) for name, table in tables.items()}

    def picture(self, position: int) -> NDArray[np.uint8]:
        return self.stick_figure(position, height=96)

    def stick_figure(
        self, position: int, *, height: int = 256, fps: float = 25, front: bool = False
    ) -> NDArray[np.uint8]:
        """uint8 (F, height, width) frames of one item at its true pace, white on black, for up to 20 s.

        The figure faces right, and its left side is dimmer. ``front`` shows a 3-D walk from ahead.
        """
        walk = self.walk(position)
        if front and walk.points.shape[2] == 2:
            raise InputError("These poses have two dimensions, so they cannot be shown from another side.")
        return draw(walk, self._bones, height=height, fps=fps, front=front)

    def summary(self) -> str:
        """What was understood: the formats, joints, rate, vertical axis and gaps."""
        facts = [
            (walk.form, f"{walk.fps:.4g}", walk.up, len(walk.points), walk.fps, walk.bridged, walk.missing)
            for walk in map(self.walk, range(len(self)))
        ]
        forms, rates, ups, frames, fps, bridged, missing = map(np.array, zip(*facts, strict=True))
        seconds, total = frames / fps, frames.sum() * len(self.joints)
        length = " to ".join(dict.fromkeys(f"{value:.1f}" for value in (seconds.min(), seconds.max())))
        form, rate, up = (", ".join(list(dict.fromkeys(own))[:6]) for own in (forms, rates, ups))
        return (
            f"{len(self):,} walk{'s' * (len(self) > 1)} ({form}) of {length} s, at {rate} frames a second\n"
            f"{len(self.joints)} joints in {self.walk(0).points.shape[2]}-D: {name_list(self.joints, 200)}\n"
            f"up is {up}\n"
            f"of {total:,} points, {bridged.sum():,} are bridged and {missing.sum():,} are still missing"
        )

    @cached_property
    def _bones(self) -> Bones:
        """One skeleton for all items, so that no figure stands out by how it is drawn."""
        return find_bones(self._sample(20))

    def _sample(self, most: int) -> list[Walk]:
        count = min(most, len(self))
        return [self.walk(at * len(self) // count) for at in range(count)]


def read_poses(
    source: str | os.PathLike[str] | Mapping[Any, Any] | Poses,
    *,
    items: Iterable[Hashable] | None = None,
    fps: float | None = None,
    picture_size: tuple[float, float] | None = None,
    missing_value: float | None = None,
    person: str | int | None = None,
    up: str | None = None,
    joints: Sequence[str] | None = None,
    min_confidence: float | None = None,
    progress: Progress = silent,
) -> Poses:
    """Read keypoints or markers, of any skeleton, in two or three dimensions.

    Parameters
    ----------
    source
        A folder, in which an item is a .npz, .csv, .json, .trc, .c3d or .bvh file, or a folder of OpenPose's
        JSON; or one such item. Or a mapping from ids to an array (F, J, 2 or 3), or to a mapping of
        ``keypoints``, ``joints``, ``fps`` and perhaps ``confidence``. Or poses already read, to select from.
    items
        The ids to read, in the order wanted. By default, all.
    fps
        The frame rate, for files that do not state it.
    picture_size
        The width and height, for coordinates that are fractions of a picture.
    missing_value
        The number that stands for a joint that was not found. NaN says that there is none.
    person
        Whose joints to take where there are several people: a name or number, or ``"largest"``.
    up
        The axis that points up, such as ``"z"`` or ``"-y"``. By default the feet tell.
    joints
        Use only these joints.
    min_confidence
        A point with less confidence is missing; 0.3 by default.
    progress
        Called with the stage, the items done and the items in all.
    """
    options = PoseOptions(fps, picture_size, missing_value, person, up, joints, min_confidence)
    if isinstance(source, Poses):
        if options != PoseOptions():
            raise InputError("These poses have been read already, so no option of reading applies.")
        return source if items is None else source.select(items)
    if isinstance(source, PoseFolder):
        options, source = replace(source.options, fps=fps or source.options.fps), source.path
    loaders: dict[Any, Callable[[], Walk]]
    if isinstance(source, Mapping):
        loaders = {
            item: partial(_load, f"The poses of {str(item)!r}", partial(from_arrays, arrays), options)
            for item, arrays in source.items()
        }
    elif isinstance(source, str | os.PathLike):
        loaders = {
            item: partial(_load, str(paths[0]), partial(_read_file, paths), options)
            for item, paths in list_files(Path(source)).items()
        }
    else:
        raise InputError(
            f"Poses are a folder, or a mapping from ids to arrays; not a {type(source).__name__}."
        )
    ids = tuple(loaders if items is None else items)
    if not ids:
        raise InputError("There are no items to read the poses of.")
    names = tuple(_spelt(item) for item in ids)
    every = list(loaders.values())
    return _gather(
        ids, [every[at] for at in places_of(tuple(map(_spelt, loaders)), names, "poses")], progress
    )


def list_files(root: Path) -> dict[str, list[Path]]:
    """The items under a folder, sorted, each with the files that bear its name. None is read."""
    if not root.exists():
        raise InputError(f"{root}: there is no such folder. Expected one in which each item is {_EXPECTED}.")
    if root.is_file() or next(root.glob(OPENPOSE_FILES), None):
        return {root.stem if root.is_file() else root.resolve().name: [root]}
    found: dict[str, list[Path]] = {}
    for place, folders, files in os.walk(root):
        folder = Path(place)
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        paths = [folder / name for name in sorted(files) if not name.startswith(".")]
        if any(path.match(OPENPOSE_FILES) for path in paths):
            found.setdefault(folder.relative_to(root).as_posix(), []).append(folder)
            continue
        for path in paths:
            if path.suffix.lower() in _READERS:
                # AlphaPose gives every video's file the same name.
                name = (
                    folder
                    if path.name == "alphapose-results.json" and folder != root
                    else path.with_suffix("")
                )
                found.setdefault(name.relative_to(root).as_posix(), []).append(path)
    if not found:
        raise InputError(f"{root}: no poses found. Each item is {_EXPECTED}.")
    return dict(sorted(found.items()))


def _spelt(item: Hashable) -> str:
    """macOS stores an accent apart from its letter, and Windows has its own slash."""
    return unicodedata.normalize("NFC", str(item)).replace("\\", "/")


def _read_file(paths: list[Path]) -> People:
    path, *others = paths
    if others:
        raise InputError(f"{others[0].name} has the same name. Keep one of them here.")
    if path.is_dir():
        return read_openpose(path)
    if path.suffix.lower() not in _READERS:
        raise InputError(f"it is not {_EXPECTED}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES >> 20} MiB, which is the limit.")
    return _READERS[path.suffix.lower()](path)


def _load(where: str, read: Callable[[], People], options: PoseOptions) -> Walk:
    try:
        return make_walk(settle(read(), options), options.up)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except OSError as error:
        raise InputError(f"{where}: it cannot be read ({error.strerror}).") from None


def _gather(ids: Ids, loaders: list[Callable[[], Walk]], progress: Progress) -> Poses:
    walks: list[Walk | Callable[[], Walk]] = []
    first, held, bridged, missing, gappy = loaders[0](), 0, 0, 0, []
    for item, load in zip(ids, loaders, strict=True):
        walk = load() if walks else first
        if fault := _difference(walk.joints, first.joints, walk.points.shape[2], first.points.shape[2]):
            raise InputError(
                f"The poses of {str(item)!r} differ from those of {str(ids[0])!r}: {fault}. All items need "
                "the same joints; --joints chooses those that they share."
            )
        held += walk.points.nbytes
        walks.append(walk if held < _IN_MEMORY else load)
        bridged, missing = bridged + walk.bridged, missing + walk.missing
        if walk.bridged or walk.missing:
            gappy.append(item)
        progress("Reading poses", len(walks), len(ids))
    if gappy:
        warn(
            f"{name_list(gappy, 3)}: {bridged:,} missing or doubtful points were bridged, and {missing:,} in "
            f"gaps of over {LONGEST_BRIDGE} s were left out."
        )
    return Poses(ids, first.joints, walks)


def _difference(joints: Sequence[str], expected: Sequence[str], dimensions: int, usual: int) -> str:
    """In words, how one skeleton differs from the expected one; empty if it does not."""
    lacking, extra = sorted(set(expected) - set(joints)), sorted(set(joints) - set(expected))
    faults = (
        lacking and f"they lack {name_list(lacking)}",
        extra and f"they also have {name_list(extra)}",
        dimensions != usual and f"they are in {dimensions}-D, not {usual}-D",
    )
    return "; ".join(fault for fault in faults if fault)
