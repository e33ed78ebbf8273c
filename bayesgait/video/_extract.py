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
from bayesgait.video._folder import Folder
from bayesgait.video._index import Recipe, Row
from bayesgait.video._pointer import Pointer

Videos = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_METHODS = ("auto", "network", "background")
_UNREGISTERED = (".mkv", ".m4v", ".mts", ".m2ts", ".wmv", ".3gp")
"""Suffixes of videos that some systems' lists of media types lack."""


def extract(
    videos: Videos,
    out: str | os.PathLike[str],
    *,
    method: str = "auto",
    walker: str | Iterable[str] | None = None,
    species: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    frame_rate: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Turn videos into silhouettes, at ``out/<video>/<pass>/``, with an index and contact sheets.

    A video that gives no pass is reported by a warning, or by an error if no video gives any.

    Parameters
    ----------
    videos
        A video, a folder of videos, or a list of either.
    method
        ``"network"`` needs the ``segment`` extra, and ``"background"`` a fixed camera and one person in view.
        ``"auto"`` is the method of the passes already in `out`, or else the first of these that can run.
    walker
        ``"X,Y"`` or ``"X,Y@SECONDS"``: a point on the one to follow. Several are taken to be one person.
    species, frame_rate
        By default those of the passes already in `out`, or else ``"person"`` and 25.
    weights
        A folder with the networks, in place of a download.

    Returns
    -------
    DataFrame
        The rows that these videos add to ``out/index.csv``, one for each pass.
    """
    if method not in _METHODS:
        raise InputError(f"Unknown method {method!r}: choose auto, network or background.")
    if frame_rate is not None and not 1 <= frame_rate <= 240:
        raise InputError(f"--frame-rate must be from 1 to 240, not {frame_rate:g}.")
    pointers = [Pointer.parse(text) for text in ([walker] if isinstance(walker, str) else walker or [])]
    for module in ("av", "cv2"):
        import_extra(module, "segment" if method == "network" else "video")
    from bayesgait.video._decode import Frames, probe
    from bayesgait.video._draft import write_draft
    from bayesgait.video._method import settle_method

    paths = _listed(videos)
    folder = Folder(Path(out), paths, overwrite=overwrite)
    folder.check(method=None if method == "auto" else method, species=species, frame_rate=frame_rate)
    facts = [probe(path) for path in paths]
    usual = folder.recipe or Recipe(method, species or "person", "", 25)
    chosen = settle_method(
        usual.method,
        species=usual.species,
        pointers=pointers,
        weights=None if weights is None else Path(weights),
        device=device,
        progress=progress,
    )
    recipe = Recipe(chosen.name, usual.species, chosen.weights, float(frame_rate or usual.frame_rate))
    folder.check(**recipe._asdict())

    added: list[Row] = []
    failures: list[str] = []
    made = not folder.path.exists()
    try:
        for path, known in zip(paths, facts, strict=True):
            folder.path.mkdir(parents=True, exist_ok=True)
            with scratch_folder(folder.path, "extracting") as draft:
                passes = chosen.passes(Frames(path, recipe.frame_rate), known, progress)
                rows, messages = write_draft(passes, known, recipe, draft)
                if rows:
                    folder.add(draft, rows)
            added += rows
            for message in messages:
                (warn if rows else failures.append)(f"{path}: {message}")
    finally:
        if made:
            with suppress(OSError):
                folder.path.rmdir()  # only if it is empty
    if not added:
        raise InputError("\n".join(failures))
    for message in filter(None, [*failures, folder.unlisted()]):
        warn(message)
    return pd.DataFrame(added)


def _listed(videos: Videos) -> list[Path]:
    paths = []
    for given in map(Path, [videos] if isinstance(videos, str | os.PathLike) else videos):
        found = sorted(filter(_is_video, given.iterdir())) if given.is_dir() else [given]
        if not found:
            raise InputError(f"{given}: there are no videos in this folder.")
        paths += found
    if not paths:
        raise InputError("No videos were given.")
    return paths


def _is_video(path: Path) -> bool:
    known = (mimetypes.guess_type(path.absolute())[0] or "").startswith("video/")
    return (
        (known or path.suffix.lower() in _UNREGISTERED) and path.is_file() and not path.name.startswith(".")
    )
