"""Finding the sequences in a folder, and the items that they belong to."""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PureWindowsPath

from bayesgait.core._errors import InputError, name_list
from bayesgait.inputs._folders import entries, spelt
from bayesgait.inputs.silhouettes._formats import ARRAYS, IMAGES, holds_one_frame

Name = tuple[str, ...]

_OUMVLP = re.compile(r"Silhouette_(\d{3})-(\d{2})")
_FEW = 5
_EXPECTED = "a folder of frames, or a .npz, .npy, .pkl or .gif file"


@dataclass(frozen=True)
class Source:
    """Where a sequence is."""

    name: Name
    """Its place under the root, without a suffix: ``("001", "nm-01", "090")``."""
    path: Path
    frames: tuple[str, ...] = ()
    """The files in order, if `path` is a folder of frames."""


def find_items(root: Path, items: Sequence[Hashable]) -> list[list[Source]]:
    """The sequences of each of these items."""
    names = [_name_of(item, root) for item in items]
    found: dict[Name, list[Source]] = {name: [] for name in names}
    for source in _walk(root, {name[0] for name in names}):
        for name in {source.name[:depth] for depth in range(1, len(source.name) + 1)} & found.keys():
            found[name].append(source)
    missing = [item for item, name in zip(items, names, strict=True) if not found[name]]
    if missing:
        raise InputError(_missing_message(root, missing, len(items)))
    return [found[name] for name in names]


def group_items(root: Path, depth: int | None) -> dict[str, list[Source]]:
    """Every item under the root, sorted, with its sequences. An id is the first `depth` levels of a path."""
    if depth is not None and depth < 1:
        raise InputError(f"--item-depth must be at least 1, not {depth}.")
    sources = list(_walk(root))
    if not sources:
        raise InputError(f"{root}: no silhouettes found. {_advice(root)}")
    deepest = max(sources, key=lambda source: len(source.name)).name
    choices = ", ".join(f"{n} for ids like '{'/'.join(deepest[:n])}'" for n in range(1, len(deepest) + 1))
    if depth is not None and depth > len(deepest):
        raise InputError(
            f"{root}: expected ids of {depth} levels, but no sequence lies that deep. Give the folder above, "
            f"or --item-depth: {choices}."
        )
    groups: dict[str, list[Source]] = {}
    for source in sources:
        groups.setdefault("/".join(source.name[: depth or 1]), []).append(source)
    pooled = next((group for group in groups.values() if len(group) > 1), None)
    if depth is None and pooled:
        raise InputError(
            f"{root}: are {name_list(('/'.join(source.name) for source in pooled), 2)} separate items, or "
            f"sequences of one? Say with --item-depth: {choices}."
        )
    return dict(sorted(groups.items()))


def _name_of(item: Hashable, root: Path) -> Name:
    text = spelt(item)
    name = tuple(text.rstrip("/").split("/"))
    if ".." in name or text.startswith("/") or PureWindowsPath(text).is_absolute():
        raise InputError(f"Item {str(item)!r} leads outside {root}. An id is a path within that folder.")
    return name


def _walk(root: Path, tops: set[str] | None = None) -> Iterator[Source]:
    """The sequences under the root, or only those whose names begin with one of `tops`."""
    if not root.is_dir():
        cause = "this is a file" if root.exists() else "there is no such folder"
        raise InputError(f"{root}: {cause}. Expected a folder in which each item is {_EXPECTED}.")
    folders, files, _ = _entries(root)
    cameras = {folder: match for folder in folders if (match := _OUMVLP.fullmatch(folder))}
    for folder, match in cameras.items():
        for subject in _entries(root / folder)[0]:
            if tops is None or subject in tops:
                yield from _visit(root / folder / subject, (subject, match[2], match[1]))
    if tops is None:
        folders = [folder for folder in folders if folder not in cameras]
    else:
        folders = [folder for folder in folders if spelt(folder) in tops]
        files = [file for file in files if _stem(file) in tops]
    yield from _children(root, (), folders, files)


def _visit(folder: Path, name: Name) -> Iterator[Source]:
    folders, files, frames = _entries(folder)
    for suffix in (".gif", ".npy"):
        either = [file for file in files if file.lower().endswith(suffix)]
        if len(either) > len(frames) and holds_one_frame(folder / either[0]):
            frames, files = either, [file for file in files if not file.lower().endswith(suffix)]
    numbered = [file for file in frames if re.search(r"\d", file)]
    if 2 * len(numbered) > len(frames):
        frames = numbered  # not Folder.jpg or background.png
    if len(frames) >= _FEW:
        files = []  # a preview, or a segmenter's boxes
    inner = list(_children(folder, name, folders, files))
    if len(frames) >= (_FEW if inner else 1):
        yield Source(name, folder, tuple(frames))
    if len(inner) == 1 and inner[0].name == (*name, name[-1]) and not inner[0].frames:
        yield Source(name, inner[0].path)  # OpenGait's 090/090.pkl
    else:
        yield from inner


def _children(folder: Path, name: Name, folders: list[str], files: list[str]) -> Iterator[Source]:
    whole: dict[str, str] = {}
    for file in files:
        if whole.setdefault(_stem(file), file) != file:
            raise _twice(folder, whole[_stem(file)], file)
    for child in folders:
        for source in _visit(folder / child, (*name, spelt(child))):
            if spelt(child) in whole:
                raise _twice(folder, child, whole[spelt(child)])
            yield source
    for stem, file in whole.items():
        yield Source((*name, stem), folder / file)


def _twice(folder: Path, one: str, other: str) -> InputError:
    return InputError(f"{folder}: {one!r} and {other!r} have the same name. Keep one of them here.")


def _entries(folder: Path) -> tuple[list[str], list[str], list[str]]:
    """A folder's folders, files that may hold a sequence, and images, each with 2 before 10."""
    folders, files = entries(folder)
    kinds = [(name, os.path.splitext(name)[1].lower()) for name in files]
    wholes = [name for name, suffix in kinds if suffix in ARRAYS or suffix == ".gif"]
    return folders, wholes, [name for name, suffix in kinds if suffix in IMAGES and suffix != ".gif"]


def _stem(file: str) -> str:
    return spelt(os.path.splitext(file)[0])


def _missing_message(root: Path, missing: list[Hashable], total: int) -> str:
    wanted = _name_of(missing[0], root)
    message = (
        f"{root}: no silhouettes for {len(missing):,} of {total:,} items: {name_list(missing)}. "
        f"Expected {root.joinpath(*wanted)} to be {_EXPECTED}."
    )
    here = root.resolve().parts
    for levels in range(1, min(len(wanted), len(here) - 1) + 1):
        if here[-levels:] == wanted[:levels]:
            return f"{message} Is the folder too deep? Try {Path(*here[:-levels])}."
    found = [source.name for source in islice(_walk(root), 200)]
    for name in found:
        for start in range(1, len(name)):
            if name[start : start + len(wanted)] == wanted:
                return f"{message} It is further down: try {root.joinpath(*name[:start])}."
    if not found:
        return f"{message} {_advice(root)}"
    return (
        f"{message} The folder has sequences such as {name_list(('/'.join(name) for name in found[:3]), 3)}."
    )


def _advice(root: Path) -> str:
    if _entries(root)[2]:
        return f"This folder holds frames itself, as one item would: try {root.resolve().parent}."
    return f"Each item is {_EXPECTED}. `bayesgait extract` makes them from videos."
