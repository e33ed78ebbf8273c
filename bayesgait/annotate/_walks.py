"""Silhouettes and poses as looping pictures."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bayesgait.annotate._gallery import Clip, Copy, Found, Variant, View, write_animation
from bayesgait.core._errors import InputError
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs.poses._read import list_files, read_poses
from bayesgait.inputs.silhouettes._layout import find_items
from bayesgait.inputs.silhouettes._read import Silhouettes, read_silhouettes

_FPS = 25
_PROBES = 16

_Reader = Callable[[Sequence[str], Progress], list[Found]]


def find_silhouettes(
    folder: Path,
    items: Sequence[str],
    progress: Progress,
    *,
    views: Sequence[str] | None = None,
    fps: float = _FPS,
) -> list[Found]:
    def read(items: Sequence[str], progress: Progress) -> list[Found]:
        walks = read_silhouettes(folder, items=items, views=views, progress=progress)
        found: list[Found] = []
        for at, sources in enumerate(find_items(folder, items)):
            draws = [partial(_sequence, walks, at, view) for view in range(len(walks.clips[at]))]
            shown = [View("silhouette", partial(_animate, draw, fps)) for draw in draws]
            found.append(Clip(shown, _files([source.path for source in sources])))
        return found

    return _read_each(read, items, progress)


def find_poses(
    folder: Path, items: Sequence[str], progress: Progress, *, bones: list[list[str]], **options: Any
) -> list[Found]:
    """Stick figures at their true pace: from the side and, in three dimensions, also from ahead.

    ``bones`` are pairs of joints. The first walks that are read fill an empty list, for all later ones.
    """

    def read(items: Sequence[str], progress: Progress) -> list[Found]:
        walks, paths = read_poses(folder, items=items, progress=progress, **options), list_files(folder)
        bones[:] = bones or [[walks.joints[at] for at in bone] for bone in walks.bones]
        place = {joint: at for at, joint in enumerate(walks.joints)}
        walks.bones = [(place[a], place[b]) for a, b in bones if {a, b} <= place.keys()]
        fronts = (False, True) if walks.walk(0).points.shape[2] == 3 else (False,)
        found: list[Found] = []
        for at, item in enumerate(items):
            draws = [partial(walks.stick_figure, at, fps=_FPS, front=front) for front in fronts]
            shown = [View("pose", partial(_animate, draw, _FPS)) for draw in draws]
            found.append(Clip(shown, _files(paths.get(item, []))))
        return found

    return _read_each(read, items, progress)


def _files(paths: Sequence[Path]) -> list[Path]:
    """These files, and those in these folders that a file manager did not leave there."""
    every = (file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path]))
    return [file for file in every if not file.name.startswith(".") and file.suffix not in (".db", ".ini")]


def _sequence(walks: Silhouettes, at: int, view: int) -> np.ndarray:
    return walks.sequences(at)[view]


def _animate(draw: Callable[[], np.ndarray], fps: float, path: Path, variant: Variant) -> Copy:
    frames = list(map(Image.fromarray, draw()))
    return write_animation(frames, [1000 / fps] * len(frames), path, variant)


def _read_each(read: _Reader, items: Sequence[str], progress: Progress = silent) -> list[Found]:
    """Narrow a reader's refusal of all the items down to those at fault, by halves."""
    try:
        return read(items, progress)
    except InputError as error:
        refusal = error
    # A wrong folder or a missing option fails every item, which a few of them show.
    probes = items[:: 1 + len(items) // _PROBES]
    if len(items) == 1 or all(isinstance(_read_each(read, [item])[0], InputError) for item in probes):
        return [refusal] * len(items)
    first, second = (_read_each(read, half) for half in (items[: len(items) // 2], items[len(items) // 2 :]))
    if any(isinstance(found, InputError) for found in first + second):
        return first + second
    return [refusal] * len(items)  # They do not go together, as with two skeletons.
