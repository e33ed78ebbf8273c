"""The poses of a set of items."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._base import Arrays, Inputs, Learned, digest, places_of
from bayesgait.inputs._folders import entries, spelt
from bayesgait.inputs.poses._captures import from_arrays, read_bvh, read_c3d, read_npz
from bayesgait.inputs.poses._clean import bodies, settle
from bayesgait.inputs.poses._describe import describe, learn_constants
from bayesgait.inputs.poses._detections import openpose_files, read_coco, read_openpose
from bayesgait.inputs.poses._draw import Bones, draw, find_bones
from bayesgait.inputs.poses._joints import mirrored
from bayesgait.inputs.poses._repair import BASIC_STEPS, STEPS, Repairs
from bayesgait.inputs.poses._text import read_csv, read_trc
from bayesgait.inputs.poses._track import MAX_BYTES, People, PoseOptions
from bayesgait.inputs.poses._walk import Walk, make_walk

if TYPE_CHECKING:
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
Loader = Callable[..., Walk]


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
        self, items: Ids, joints: tuple[str, ...], walks: Sequence[tuple[Walk | None, Loader]]
    ) -> None:
        self.items, self.joints, self._walks = items, joints, walks

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        return f"<Poses: {len(self):,} items, {len(self.joints)} joints>"

    def walk(self, position: int) -> Walk:
        """The walk of the item at this position, in the body's own frame."""
        held, load = self._walks[position]
        return held or load()

    def select(self, ids: Iterable[Hashable]) -> "Poses":
        ids = tuple(ids)
        return Poses(ids, self.joints, [self._walks[at] for at in places_of(self.items, ids, self.kind)])

    def digest(self) -> str:
        walks = map(self.walk, range(len(self)))
        return digest(self.items, self.joints, [digest(walk.fps, walk.points, walk.speed) for walk in walks])

    def learn(self) -> tuple[tuple[str, ...], Arrays]:
        return self.joints, learn_constants(self._sample(300))

    def blocks(self, learned: Learned, runtime: "Runtime") -> Arrays:
        # A run that stores no twins learned from unrepaired walks, and gets them as it knew them.
        repaired = "twins" in learned.constants
        constants = {"twins": mirrored(tuple(map(str.casefold, learned.columns)))} | learned.constants
        tables: Arrays = {}
        for position, (_, load) in enumerate(self._walks):
            walk = self.walk(position) if repaired else load(repair=False)
            if fault := _difference(walk, learned.columns, int(constants["dimensions"])):
                raise InputError(
                    f"These poses differ from those in training: {fault}. --joints leaves joints out."
                )
            for name, row in describe(walk, constants).items():
                if not position:
                    tables[name] = np.empty((len(self), len(row)), np.float32)
                tables[name][position] = row
            runtime.progress("Describing poses", position + 1, len(self))
        if not repaired and (faulty := self._repairs().lines()):
            warn(
                f"This run was fitted on poses without repairs, so it is given these without them too "
                f"({'; '.join(faulty)}). Fit it again to have them repaired."
            )
        return tables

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
        return draw(walk, self.bones, height=height, fps=fps, front=front)

    def summary(self) -> str:
        """What was understood: the formats, joints, rate, vertical axis, gaps and repairs."""
        walks = map(self.walk, range(len(self)))
        facts = [(walk.form, f"{walk.fps:.4g}", walk.up, len(walk.points), walk.fps) for walk in walks]
        (forms, rates, ups, frames, fps), repairs = map(np.array, zip(*facts, strict=True)), self._repairs()
        seconds, total = frames / fps, frames.sum() * len(self.joints)
        length = " to ".join(dict.fromkeys(f"{value:.1f}" for value in (seconds.min(), seconds.max())))
        form, rate, up = (", ".join(list(dict.fromkeys(own))[:6]) for own in (forms, rates, ups))
        return (
            f"{len(self):,} walk{'s' * (len(self) > 1)} ({form}) of {length} s, at {rate} frames a second\n"
            f"{len(self.joints)} joints in {self.walk(0).points.shape[2]}-D: {name_list(self.joints, 200)}\n"
            f"up is {up}\n"
            f"of {total:,} points, {repairs.bridged:,} are bridged and {repairs.missing:,} are still missing"
        ) + "".join(f"\n{line}" for line in repairs.lines())

    def _repairs(self) -> Repairs:
        found = Repairs()
        for position, item in enumerate(self.items):
            found.add(item, self.walk(position))
        return found

    @cached_property
    def bones(self) -> Bones:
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
    joint: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> Poses:
    """Read keypoints or markers, of any skeleton, in two or three dimensions.

    Parameters
    ----------
    source
        A folder, in which an item is a .npz, .csv, .json, .trc, .c3d or .bvh file, or a folder of OpenPose's
        JSON; or one such item. Or a mapping from ids to an array (F, J, 2 or 3), or to a mapping of
        the arrays that an .npz holds. Or poses already read, to select from.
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
    joint
        Names for joints that are not recognised, such as ``{"left_heel": "M7", "right_heel": "M8"}``.
    progress
        Called with the stage, the items done and the items in all.
    """
    options = PoseOptions(fps, picture_size, missing_value, person, up, joints, min_confidence, joint)
    if isinstance(source, Poses) and options == PoseOptions():
        return source if items is None else source.select(items)
    loaders = find_loaders(source, options)
    ids = tuple(loaders if items is None else items)
    if not ids:
        raise InputError("There are no items to read the poses of.")
    places = places_of(tuple(map(spelt, loaders)), tuple(map(spelt, ids)), "poses")
    every = list(loaders.values())
    return _gather(ids, [every[at] for at in places], progress)


def find_loaders(source: Any, options: PoseOptions) -> dict[Hashable, Loader]:
    """For each item, a function that reads its walk. None is read yet."""
    if isinstance(source, Poses):
        if options != PoseOptions():
            raise InputError("These poses have been read already, so no option of reading applies.")
        return {item: partial(source.walk, at) for at, item in enumerate(source.items)}
    if isinstance(source, PoseFolder):
        options, source = replace(source.options, fps=options.fps or source.options.fps), source.path
    if isinstance(source, Mapping):
        return {
            item: partial(_load, f"The poses of {str(item)!r}", partial(from_arrays, arrays), options)
            for item, arrays in source.items()
        }
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Poses are a folder, or a mapping from ids to arrays; not a {type(source).__name__}."
        )
    files = list_files(Path(source)).items()
    return {item: partial(_load, str(paths[0]), partial(_read_file, paths), options) for item, paths in files}


def list_files(root: Path) -> dict[str, list[Path]]:
    """The items under a folder, sorted, each with the files that bear its name. None is read."""
    if not root.exists():
        raise InputError(f"{root}: there is no such folder. Expected one in which each item is {_EXPECTED}.")
    found: dict[str, list[Path]] = {}
    for name, path in [(root.with_suffix(""), root)] if root.is_file() else _files(root):
        item = name.relative_to(root).as_posix() if root in name.parents else name.resolve().name
        found.setdefault(item, []).append(path)
    if not found:
        raise InputError(f"{root}: no poses found. Each item is {_EXPECTED}.")
    return dict(sorted(found.items()))


def _files(folder: Path, top: bool = True) -> Iterator[tuple[Path, Path]]:
    """Each walk under a folder: the path that names it, and the one that holds it."""
    folders, files = entries(folder)
    if openpose_files(folder, files):
        yield folder, folder
        return
    for path in map(folder.joinpath, files):
        if path.suffix.lower() in _READERS:
            # AlphaPose gives every video's file the same name.
            yield folder if path.name == "alphapose-results.json" and not top else path.with_suffix(""), path
    for name in folders:
        yield from _files(folder / name, top=False)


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


def _load(where: str, read: Callable[[], People], options: PoseOptions, repair: bool = True) -> Walk:
    try:
        track = settle(bodies(read(), options) if repair else read(), options)
        for step in STEPS if repair else BASIC_STEPS:
            track = step(track)
        return make_walk(track)
    except InputError as error:
        raise type(error)(f"{where}: {error}") from None
    except OSError as error:
        raise InputError(f"{where}: it cannot be read ({error.strerror}).") from None


def _gather(ids: Ids, loaders: list[Loader], progress: Progress) -> Poses:
    walks: list[tuple[Walk | None, Loader]] = []
    first, held, notes = loaders[0](), 0, Repairs()
    for item, load in zip(ids, loaders, strict=True):
        walk = load() if walks else first
        if fault := _difference(walk, first.joints, first.points.shape[2]):
            raise InputError(
                f"The poses of {str(item)!r} differ from those of {str(ids[0])!r}: {fault}. All items need "
                "the same joints; --joints chooses those that they share."
            )
        held += walk.points.nbytes
        walks.append((walk if held < _IN_MEMORY else None, load))
        notes.add(item, walk)
        progress("Reading poses", len(walks), len(ids))
    notes.warn()
    return Poses(ids, first.joints, walks)


def _difference(walk: Walk, expected: Sequence[str], usual: int) -> str:
    """In words, how one skeleton differs from the expected one; empty if it does not."""
    joints, dimensions = walk.joints, walk.points.shape[2]
    lacking, extra = sorted(set(expected) - set(joints)), sorted(set(joints) - set(expected))
    faults = (
        lacking and f"they lack {name_list(lacking)}",
        extra and f"they also have {name_list(extra)}",
        dimensions != usual and f"they are in {dimensions}-D, not {usual}-D",
    )
    return "; ".join(fault for fault in faults if fault)
