"""Writing the passes of several videos into one folder, with an index and contact sheets."""

import csv
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from bayesgait.core._errors import InputError, warn
from bayesgait.core._progress import Progress, silent
from bayesgait.tables._write import check_writable, unguard, write_table
from bayesgait.video._decode import Facts, probe
from bayesgait.video._passes import CROWDED, CUT, MOVING, Pass, Passes
from bayesgait.video._sheet import sheet_row, write_sheet

_COLUMNS = [
    "item",
    "video",
    "pass",
    "direction",
    "frames",
    "first_frame",
    "last_frame",
    "frame_rate",
    "height_pixels",
    "speed_heights_per_s",
]
_SHEET_ROWS = 100
_INSTEAD = "Masks from another segmenter can be used instead."


def extract(
    videos: Sequence[Path], out: Path, *, rate: float, overwrite: bool = False, progress: Progress = silent
) -> pd.DataFrame:
    """Write ``out/<video>/<pass>/<frame>.png`` and ``out/<video>_sheet.png``, and add to ``out/index.csv``.

    A video that gives no pass is reported by a warning, or by an error if no video gives any.

    Returns
    -------
    DataFrame
        The rows that these videos add to the index, one for each pass.
    """
    if not 1 <= rate <= 240:
        raise InputError(f"--frame-rate must be from 1 to 240, not {rate:g}.")
    index = _read_index(out / "index.csv")
    _check_places(videos, out, index, rate, overwrite)
    facts = [probe(video) for video in videos]
    added, failures = [], []
    for video, known in zip(videos, facts, strict=True):
        passes = Passes(video, rate, round(known.seconds * rate), progress)
        rows = _write_video(passes, out)
        if rows:
            index = [row for row in index if row["video"] != video.stem] + rows
            write_table(pd.DataFrame(index), out / "index.csv", overwrite=True)
            added += rows
            for caveat in _caveats(passes, known):
                warn(f"{video}: {caveat}.")
        else:
            failures.append(f"{video}: {_why_nothing(passes)}")
    if not added:
        raise InputError("\n".join(failures))
    for failure in failures:
        warn(failure)
    return pd.DataFrame(added)


def _read_index(path: Path) -> list[dict[str, Any]]:
    check_writable(path, overwrite=True)
    if not path.exists():
        return []
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [
                {key: unguard(cell) for key, cell in row.items() if key}
                for row in csv.DictReader(file, restval="")
            ]
        if rows and set(_COLUMNS) <= rows[0].keys():
            return [row | {"frame_rate": float(row["frame_rate"])} for row in rows]
    except (ValueError, csv.Error):
        pass
    raise InputError(f"{path} is not an index of passes, so it is left alone. Use another --out.")


def _check_places(
    videos: Sequence[Path], out: Path, index: list[dict[str, Any]], rate: float, overwrite: bool
) -> None:
    names: dict[str, Path] = {}
    for video in videos:
        name = video.stem
        if name.casefold() in names:
            raise InputError(
                f"{names[name.casefold()]} and {video} would both be written to {out / name}. "
                "Rename one, or give each its own --out."
            )
        names[name.casefold()] = video
        if name.startswith(".") or name.casefold() == "index.csv":
            raise InputError(f"{video}: a folder named {name!r} cannot be an item. Rename the video.")
        for target in (out / name, out / f"{name}_sheet.png"):
            if not name or not os.path.lexists(target):
                continue
            if not any(row["video"] == name for row in index) or not _only_passes(target):
                raise InputError(f"{target} is not just our output, so it is left alone. Use another --out.")
            if not overwrite:
                raise InputError(f"{target} already exists. Pass --overwrite to replace it.")
    replaced = {video.stem for video in videos}
    other = {row["frame_rate"] for row in index if row["video"] not in replaced} - {rate}
    if other:
        raise InputError(
            f"{out} holds passes at {min(other):g} frames a second, and motion needs one rate throughout. "
            f"Pass --frame-rate {min(other):g}, or choose another --out."
        )


def _only_passes(target: Path) -> bool:
    if target.is_file():
        return target.suffix == ".png"
    strays = (".DS_Store", "Thumbs.db")
    files = (file for file in target.rglob("*") if not file.is_dir() and file.name not in strays)
    return not target.is_symlink() and all(file.match("pass*/[0-9]*.png") for file in files)


def _write_video(passes: Passes, out: Path) -> list[dict[str, Any]]:
    """Write beside the final place, and move in only what is complete."""
    name, rate = passes.frames.path.stem, passes.frames.rate
    made = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    rows: list[dict[str, Any]] = []
    strips = []
    try:
        with tempfile.TemporaryDirectory(prefix=".extracting-", dir=out) as temporary:
            draft = Path(temporary)
            for number, walk in enumerate(passes, start=1):
                row = _index_row(name, f"pass{number:02}", walk, rate)
                folder = draft / "new" / row["pass"]
                folder.mkdir(parents=True)
                for tick, mask in walk.masks():
                    Image.fromarray(mask).save(folder / f"{tick:06}.png")
                rows.append(row)
                if number <= _SHEET_ROWS:
                    times = f"{row['first_frame'] / rate:.1f} to {row['last_frame'] / rate:.1f} s"
                    strips.append(
                        sheet_row(walk, f"{row['pass']}: {walk.direction}, {times}, {row['frames']} frames")
                    )
            if rows:
                write_sheet(strips, draft / "sheet.png")
                if (out / name).exists():
                    shutil.move(out / name, draft / "old")
                os.replace(draft / "new", out / name)
                os.replace(draft / "sheet.png", out / f"{name}_sheet.png")
    finally:
        if made and not any(out.iterdir()):
            out.rmdir()
    return rows


def _index_row(video: str, name: str, walk: Pass, rate: float) -> dict[str, Any]:
    first, last = walk.sightings[0].tick, walk.sightings[-1].tick
    height = round(np.median([sighting.figure.height for sighting in walk.sightings]))
    values = [f"{video}/{name}", video, name, walk.direction, len(walk.sightings), first, last, float(rate)]
    return dict(zip(_COLUMNS, [*values, height, round(float(walk.speed), 3)], strict=True))


def _caveats(passes: Passes, facts: Facts) -> list[str]:
    rate = passes.frames.rate
    causes = {MOVING: "the camera moves", CROWDED: "several people are in view at once"}
    caveats = [
        f"left out {passes.lost[key] / rate:.1f} s in which {cause}"
        for key, cause in causes.items()
        if passes.lost[key] > 0.15 * rate
    ]
    if passes.frames.decoder.damaged:
        caveats.append("part of the file is damaged, and was skipped")
    if facts.rate < 0.9 * rate:
        caveats.append(
            f"it has {facts.rate:.3g} frames a second, so frames are repeated to reach {rate:g}. "
            "A lower --frame-rate for the whole study avoids that"
        )
    return caveats


def _why_nothing(passes: Passes) -> str:
    lost, rate = passes.lost, passes.frames.rate
    if passes.seen < 1.5 * rate:
        return f"at {passes.seen / rate:.1f} s it is too short to tell a walker from the background."
    if lost[MOVING] > min(0.1 * passes.seen, 2 * rate):
        return f"the camera moves (it pans, zooms or shakes), and extraction needs a fixed one. {_INSTEAD}"
    if lost[CROWDED]:
        return (
            "several people are in view at once (or one stays on the spot, and shows only as separate "
            f"limbs). Extraction follows one walker. {_INSTEAD}"
        )
    if lost[CUT] > rate:
        return "the body is cut by the picture's edge whenever it walks. Film from further back."
    return f"nobody walks across the picture, or towards or away from the camera. {_INSTEAD}"
