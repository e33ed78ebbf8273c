"""From videos to a folder of passes. This module loads without the extras, so that it can ask for them."""

import mimetypes
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from bayesgait.core._errors import InputError, import_extra, warn
from bayesgait.core._files import scratch_folder
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._folders import entries
from bayesgait.video._folder import Folder
from bayesgait.video._index import Recipe, Row
from bayesgait.video._pointer import Pointer

Videos = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_METHODS = ("auto", "pose", "network", "background")
_UNREGISTERED = (".mkv", ".m4v", ".mts", ".m2ts", ".wmv", ".3gp")
"""Suffixes of videos that some systems' lists of media types lack."""


def extract(
    videos: Videos,
    out: str | os.PathLike[str],
    *,
    poses_out: str | os.PathLike[str] | None = None,
    method: str = "auto",
    walker: str | Iterable[str] | None = None,
    species: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    pose_model: str | os.PathLike[str] | None = None,
    frame_rate: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Turn videos into silhouettes, at ``out/<video>/<pass>/``, with an index and contact sheets.

    A video that is damaged or gives no pass is reported by a warning, or by an error if none gives any.

    Parameters
    ----------
    videos
        A video, a folder of videos, or a list of either.
    poses_out
        A folder for the keypoints, at ``<video>/<pass>.npz``, which :func:`read_poses` reads.
    method
        ``"pose"`` is for people and ``"network"`` for any species; both need the ``segment`` extra.
        ``"background"`` needs a fixed camera and one person in view.
        ``"auto"`` is the method of the passes already in `out`, or else the first of these that can run.
    walker
        ``"X,Y"`` or ``"X,Y@SECONDS"``: a point on the one to follow. Several are taken to be one person.
    species, frame_rate
        By default those of the passes already in `out`, or else ``"person"`` and 25.
    weights, pose_model
        A folder with the detector and the segmenter, and the pose model's file, in place of downloads.

    Returns
    -------
    DataFrame
        The rows that these videos add to ``out/index.csv``, one for each pass. ``attrs["failures"]`` has
        the reason for each video that gave none.
    """
    if method not in _METHODS:
        raise InputError(f"Unknown method {method!r}: choose auto, pose, network or background.")
    if frame_rate is not None and not 1 <= frame_rate <= 240:
        raise InputError(f"--frame-rate must be from 1 to 240, not {frame_rate:g}.")
    pointers = [Pointer.parse(text) for text in ([walker] if isinstance(walker, str) else walker or [])]
    for module in ("av", "cv2"):
        import_extra(module, "segment" if method in ("pose", "network") or poses_out else "video")
    from bayesgait.video._decode import Frames
    from bayesgait.video._draft import write_draft
    from bayesgait.video._method import settle_method

    paths = listed(videos)
    folder = Folder(
        Path(out), paths, poses=None if poses_out is None else Path(poses_out), overwrite=overwrite
    )
    folder.check(method=None if method == "auto" else method, species=species, frame_rate=frame_rate)
    usual = folder.recipe or Recipe(method, species or "person", "", 25)
    recipe, find_passes = settle_method(
        usual._replace(frame_rate=float(frame_rate or usual.frame_rate)),
        pointers=pointers,
        weights=weights,
        pose_model=pose_model,
        keypoints=poses_out is not None,
        device=device,
        progress=progress,
    )
    folder.check(**recipe._asdict())

    added: list[Row] = []
    failures: dict[Path, str] = {}
    made = not folder.path.exists()
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        for path in paths:
            try:
                frames = Frames(path, recipe.frame_rate)
            except InputError as error:
                failures[path] = str(error).removeprefix(f"{path}: ")
                continue
            with scratch_folder(folder.path, "extracting") as draft:
                rows, messages = write_draft(find_passes(frames, progress), recipe, draft)
                if rows:
                    folder.add(draft, rows)
                else:
                    failures[path], messages = " ".join(messages), []
            added += rows
            for message in messages:
                warn(f"{path}: {message}")
    finally:
        if made:
            with suppress(OSError):
                folder.path.rmdir()  # only if it is empty
    causes = [f"{path}: {cause}" for path, cause in failures.items()]
    if not added:
        raise InputError("\n".join(causes))
    for message in filter(None, [*causes, folder.unlisted()]):
        warn(message)
    table = pd.DataFrame(added)
    table.attrs["failures"] = {path.stem: cause for path, cause in failures.items()}
    return table


def listed(videos: Videos) -> list[Path]:
    paths = []
    for given in map(Path, [videos] if isinstance(videos, str | os.PathLike) else videos):
        if not given.exists():
            raise InputError(f"{given}: no such file.")
        found = [given / name for name in entries(given)[1] if _is_video(name)] if given.is_dir() else [given]
        if not found:
            raise InputError(f"{given}: there are no videos in this folder.")
        paths += found
    if not paths:
        raise InputError("No videos were given.")
    return paths


def _is_video(name: str) -> bool:
    suffix = Path(name).suffix.lower()
    return suffix in _UNREGISTERED or (mimetypes.guess_type(f"clip{suffix}")[0] or "").startswith("video/")
