"""``bayesgait.measure``, from videos, silhouettes or poses."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._sources import given_kind
from bayesgait.inputs.measures._heights import read_heights
from bayesgait.inputs.measures._table import measure_poses, measure_silhouettes
from bayesgait.tables._write import check_writable
from bayesgait.video._extract import Videos, extract, listed


def measure(
    *,
    videos: Videos | None = None,
    silhouettes: Any = None,
    poses: Any = None,
    fps: float | None = None,
    views: Sequence[str] | None = None,
    item_depth: int | None = None,
    height: Any = None,
    events_out: str | os.PathLike[str] | None = None,
    pictures: str | os.PathLike[str] | None = None,
    pose_model: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Named measures of walks, as a features table. Animals get those of timing, from poses.

    Parameters
    ----------
    videos
        A video of a person, a folder of them, or a list of either. Each pass gets a row, ``<video>/pass01``,
        and a video with none gets a blank one.
    silhouettes, poses
        Or one of these, as in :func:`fit`. All but poses in three dimensions must be seen from the side.
    fps
        The frame rate, if the files do not state it. ``extract`` records it in its folder.
    views, item_depth
        As in :func:`read_silhouettes`.
    height
        The walker's height in metres, for poses that have no unit; or a table of ``item`` and ``height``.
    events_out
        A table to write for poses: ``item``, ``side``, ``event`` (``strike`` or ``off``) and ``time``.
    pictures
        A folder that gets ``<item>.png`` for each item's poses: the skeleton, the events and the repairs.
    pose_model
        As in :func:`extract`.
    overwrite
        Replace those files if they exist.

    Returns
    -------
    DataFrame
        ``item``, ``cadence`` (steps a minute), ``step_length`` and ``arm_swing`` (in body heights), ``lean``
        (degrees forward), ``step_time_variability``, ``asymmetry`` (of step length), ``step_time_asymmetry``,
        ``speed`` (m/s), ``stride_length`` (m), ``stance`` and ``double_support`` (shares of a stride),
        ``knee_range`` and ``hip_range`` (degrees), and the number of ``steps`` used. A measure that cannot be
        had is NaN, and a warning gives the reason; ``attrs["reasons"][item][measure]`` has them all.
    """
    sources = {"silhouettes": silhouettes, "poses": poses, "views": views, "item_depth": item_depth}
    if videos is None:
        if pose_model is not None:
            raise InputError("--pose-model needs --videos.")
        if (kind := given_kind(sources)) is None:
            raise InputError("There is nothing to measure: give --videos, --silhouettes or --poses.")
        if kind == "poses":
            return measure_poses(poses, fps, height, events_out, pictures, overwrite, progress)
        for flag, given in (("--height", height), ("--events-out", events_out), ("--pictures", pictures)):
            if given is not None:
                raise InputError(f"{flag} needs poses, as silhouettes do not show the feet well enough.")
        return measure_silhouettes(silhouettes, fps, views, item_depth, progress)

    for name, given in (sources | {"fps": fps}).items():
        if given is not None:
            raise InputError(f"--{name.replace('_', '-')} does not go with --videos.")
    # Extraction takes a while, so whatever would be refused after it is refused now.
    paths = listed(videos)
    items = [f"{path.stem}/pass01" for path in paths]
    read_heights(height, items)
    for path in filter(None, [events_out, *(pictures and Path(pictures, f"{item}.png") for item in items)]):
        check_writable(path, overwrite)
    with TemporaryDirectory(prefix="bayesgait-") as folder:
        out, poses = Path(folder, "passes"), Path(folder, "poses")
        with warnings.catch_warnings():  # Only silhouettes are repeated, and these are thrown away.
            warnings.filterwarnings("ignore", ".*so frames are repeated")
            passes = extract(paths, out, poses_out=poses, pose_model=pose_model, progress=progress)
        table = measure_poses(poses, None, height, events_out, pictures, overwrite, progress)
    failures = {name: dict.fromkeys(table.columns[1:], why) for name, why in passes.attrs["failures"].items()}
    whole = table.set_index("item").reindex([*table["item"], *failures]).reset_index()
    whole.attrs["reasons"] = table.attrs["reasons"] | failures
    return whole
