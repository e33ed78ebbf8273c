"""The table of measures of a set of items, with the reason for each blank."""

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._files import write_file
from bayesgait.core._progress import Progress
from bayesgait.inputs.measures._heights import read_heights
from bayesgait.inputs.measures._poses import measure_walk
from bayesgait.inputs.measures._silhouettes import measure_clips
from bayesgait.inputs.measures._steps import MEASURES, Measures, blank, by_reason
from bayesgait.inputs.poses._read import find_loaders
from bayesgait.inputs.poses._repair import Repairs
from bayesgait.inputs.poses._track import NoWalkError, PoseOptions, check_rate
from bayesgait.inputs.silhouettes._read import read_silhouettes
from bayesgait.tables._numbers import number
from bayesgait.tables._truth import read_items
from bayesgait.tables._write import check_writable, write_table

_NOT_SIDE_ON = ("towards", "toward", "away", "on the spot")


def measure_silhouettes(
    silhouettes: Any,
    fps: float | None,
    views: Sequence[str] | None,
    item_depth: int | None,
    progress: Progress,
) -> pd.DataFrame:
    """In a folder that ``extract`` wrote, an item is a pass, and the index gives its rate and direction."""
    passes, rate, rows = _passes(silhouettes), None if fps is None else check_rate(fps, "--fps"), []
    walks = read_silhouettes(
        silhouettes, views=views, item_depth=item_depth or (2 if passes else None), progress=progress
    )
    for clips in walks.clips:
        rows.append(_measure_item(clips, passes, rate))
        progress("Measuring", len(rows), len(walks))
    return _table(walks.items, rows)


def measure_poses(
    poses: Any,
    fps: float | None,
    height: Any,
    events_out: Any,
    pictures: Any,
    overwrite: bool,
    progress: Progress,
) -> pd.DataFrame:
    """Each walk is measured by itself, so they need not share their joints."""
    loaders = find_loaders(poses, PoseOptions(fps))
    heights = read_heights(height, items := list(loaders))
    files = {item: _picture_file(pictures, item) for item in items if pictures is not None}
    for path in [*files.values(), *[events_out] * (events_out is not None)]:
        check_writable(path, overwrite)
    rows, events, repairs = [], [], Repairs()
    for (item, load), metres in zip(loaders.items(), heights, strict=True):
        try:
            walk = load()
        except NoWalkError as error:
            rows.append(blank(str(error).rpartition(": ")[2].rstrip(".")))
            continue
        row, every = measure_walk(walk, metres)
        rows.append(row)
        repairs.add(item, walk)
        found = [event for legs in every for event in legs.events()]
        events += [(item, side, event, round(walk.seconds(frame), 4)) for frame, side, event in sorted(found)]
        if files:
            from bayesgait.inputs.measures._picture import picture

            write_file(files[item], picture(str(item), walk, every, row))
        progress("Measuring", len(rows), len(items))
    repairs.warn()
    if events_out is not None:
        write_table(
            pd.DataFrame(events, columns=["item", "side", "event", "time"]), events_out, overwrite=overwrite
        )
    return _table(items, rows)


def _picture_file(folder: str | os.PathLike[str], item: Hashable) -> Path:
    if not (path := Path(folder, f"{item}.png")).resolve().is_relative_to(Path(folder).resolve()):
        raise InputError(f"The picture of {str(item)!r} would lie outside {folder}.")
    return path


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
    reasons, affected = {}, defaultdict(list)
    for item, row in zip(items, rows, strict=True):
        if own := {name: row[name] for name in MEASURES if isinstance(row[name], str)}:
            reasons[item] = own
        for reason, what in by_reason(row).items():
            affected[what, reason].append(item)
    for (what, reason), whose in affected.items():
        warn(f"No {what} for {name_list(whose, 3)}: {reason}.")
    values = [[np.nan if isinstance(row[name], str) else row[name] for name in MEASURES] for row in rows]
    table = pd.DataFrame(values, columns=MEASURES, dtype=float)
    table.insert(0, "item", list(items))
    table.attrs["reasons"] = reasons
    return table
