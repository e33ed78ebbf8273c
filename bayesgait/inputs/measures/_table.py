"""``bayesgait.measure``."""

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._sources import given_kind
from bayesgait.inputs.measures._poses import measure_walk
from bayesgait.inputs.measures._silhouettes import measure_clips
from bayesgait.inputs.measures._steps import MEASURES, Measures, blank
from bayesgait.inputs.poses._read import Poses, read_poses
from bayesgait.inputs.poses._track import check_rate
from bayesgait.inputs.silhouettes._read import Silhouettes, read_silhouettes
from bayesgait.tables._numbers import number
from bayesgait.tables._truth import read_items

_NOT_SIDE_ON = ("towards", "toward", "away", "on the spot")


def measure(
    *,
    silhouettes: Any = None,
    poses: Any = None,
    fps: float | None = None,
    views: Sequence[str] | None = None,
    item_depth: int | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Named measures of human walks, as a features table.

    Parameters
    ----------
    silhouettes, poses
        One of them, as in :func:`fit`. Silhouettes, and poses in two dimensions, must be seen from the side.
    fps
        The frame rate, if the files do not state it. ``extract`` records it in its folder.
    views, item_depth
        As in :func:`read_silhouettes`.

    Returns
    -------
    DataFrame
        ``item``, ``cadence`` (steps a minute), ``step_length`` and ``arm_swing`` (in body heights), ``lean``
        (degrees forward), ``step_time_variability``, ``asymmetry`` (of step length) and
        ``step_time_asymmetry``. A measure that cannot be had is NaN, and a warning gives the reason;
        ``attrs["reasons"][item][measure]`` has them all.
    """
    kind = given_kind({"silhouettes": silhouettes, "poses": poses, "views": views, "item_depth": item_depth})
    walks: Poses | Silhouettes
    rows = []
    if kind == "poses":
        walks = read_poses(poses, fps=fps, progress=progress)
        for at in range(len(walks)):
            rows.append(measure_walk(walks.walk(at)))
            progress("Measuring", len(rows), len(walks))
    elif kind == "silhouettes":
        passes = _passes(silhouettes)
        walks = read_silhouettes(
            silhouettes, views=views, item_depth=item_depth or (2 if passes else None), progress=progress
        )
        rate = None if fps is None else check_rate(fps, "--fps")
        for clips in walks.clips:
            rows.append(_measure_item(clips, passes, rate))
            progress("Measuring", len(rows), len(walks))
    else:
        raise InputError("There is nothing to measure: give --silhouettes or --poses.")
    return _table(walks.items, rows)


def _passes(folder: Any) -> dict[str, dict[str, Any]]:
    """The rows of the index that ``extract`` leaves in its folder, by item."""
    if not isinstance(folder, str | os.PathLike) or not (path := Path(folder, "index.csv")).is_file():
        return {}
    index = read_items(path)
    if not {"video", "pass", "frame_rate"} <= set(index):
        return {}
    return {str(row["item"]): row for row in index.to_dict("records")}


def _measure_item(clips: Sequence[Any], passes: dict[str, dict[str, Any]], fps: float | None) -> Measures:
    rows = [passes.get("/".join(clip.name), {}) for clip in clips]
    for rate in {number(row["frame_rate"]) for row in rows if row}:
        if fps is not None and abs(fps / rate - 1) > 0.01:
            raise InputError(f"index.csv states {rate:g} frames a second, and --fps says {fps:g}.")
        fps = rate
    if any(row.get("species") not in (None, "", "person") for row in rows):
        return blank("it is not a human")
    kept = [clip for clip, row in zip(clips, rows, strict=True) if row.get("direction") not in _NOT_SIDE_ON]
    return (
        measure_clips([clip.records() for clip in kept], fps)
        if kept
        else blank("it is not seen from the side")
    )


def _table(items: Sequence[Hashable], rows: list[Measures]) -> pd.DataFrame:
    values = np.full((len(items), len(MEASURES)), np.nan)
    reasons: dict[Hashable, dict[str, str]] = defaultdict(dict)
    affected: dict[tuple[str, str], list[Hashable]] = defaultdict(list)
    for at, (item, row) in enumerate(zip(items, rows, strict=True)):
        for column, name in enumerate(MEASURES):
            if isinstance(value := row[name], str) or not np.isfinite(value):
                reasons[item][name] = (
                    value if isinstance(value, str) else "its joints are never seen together"
                )
            else:
                values[at, column] = value
        for reason in dict.fromkeys(reasons.get(item, {}).values()):
            names = [name for name, own in reasons[item].items() if own == reason]
            affected["measures" if len(names) == len(MEASURES) else ", ".join(names), reason].append(item)
    for (what, reason), own in affected.items():
        warn(f"No {what} for {name_list(own, 3)}: {reason}.")
    table = pd.DataFrame(values, columns=MEASURES)
    table.insert(0, "item", list(items))
    table.attrs["reasons"] = dict(reasons)
    return table
