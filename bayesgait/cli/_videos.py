"""``bayesgait extract`` and ``measure``: from recordings of walks to the inputs of a fit."""

from pathlib import Path
from typing import Any

import bayesgait as bg
from bayesgait.cli._console import progress_bars, show_table
from bayesgait.cli._flags import Flag, argument, with_flags
from bayesgait.cli._options import DEVICE, ITEM_DEPTH, OUT, SILHOUETTES, VIEWS
from bayesgait.cli._outputs import OVERWRITE, Outputs, writes
from bayesgait.cli._pose_options import POSES_WITHOUT_FPS

_POSE_MODEL = Flag(Path, "FILE", "The pose model's file, in place of a download.")


@with_flags(
    videos=argument(list[Path], "VIDEO...", "Videos, or folders of them."),
    out=Flag(Path, "DIR", "Where to write. More videos can be added later.", required=True),
    overwrite=OVERWRITE,
    poses_out=Flag(Path, "DIR", "Also write the walker's keypoints there, for --poses."),
    method=Flag(
        str,
        "auto|pose|network|background",
        "auto keeps to DIR's method; in a new DIR it is pose for people and network for animals.",
        default="auto",
    ),
    walker=Flag(list[str], "X,Y[@SECONDS]", "A point on the one to follow, in pixels from the top left."),
    species=Flag(str, "NAME", "What walks, if not a person: cow, horse, dog and others."),
    weights=Flag(Path, "DIR", "A folder with the networks, in place of a download."),
    pose_model=_POSE_MODEL,
    frame_rate=Flag(float, "FPS", "The one rate that all passes get: DIR's, or else 25."),
    device=DEVICE,
)
def extract(videos: list[Path], out: Path, **options: Any) -> None:
    """Turn videos of walks into silhouettes and keypoints.

    Writes DIR/<video>/<pass>/, DIR/index.csv with one row per pass, and a contact sheet for each video.
    """
    with progress_bars() as progress:
        passes = bg.extract(videos, out, **options, progress=progress)
    show_table(passes[["item", "direction", "frames", "height_pixels", "speed_heights_per_s", "quality"]])
    print(
        f"\nWrote {out / 'index.csv'}, by --method {passes['method'][0]}. "
        f"Check the silhouettes by eye in {out / '*_sheet.png'}."
    )


@with_flags(
    outputs=writes(out=OUT, events_out="Also write each foot's strikes and offs."),
    videos=Flag(list[Path], "PATH", "A video of a person, or a folder of them."),
    silhouettes=SILHOUETTES,
    poses=POSES_WITHOUT_FPS,
    height=Flag(str, "METRES|FILE", "The walker's height, or a table of item and height."),
    pictures=Flag(Path, "DIR", "Also draw each walk there, for checking by eye."),
    pose_model=_POSE_MODEL,
    fps=Flag(float, "N", "Frames per second, if the files do not say."),
    views=VIEWS,
    item_depth=ITEM_DEPTH,
)
def measure(outputs: Outputs, **options: Any) -> None:
    """Measure walks: cadence, speed, stride length, stance, joint ranges, asymmetry and more."""
    events = outputs.paths.get("events_out")
    with progress_bars() as progress:
        table = bg.measure(**options, events_out=events, overwrite=outputs.overwrite, progress=progress)
    outputs.write(out=table)
    print(f"Wrote the measures of {len(table):,} item{'s' * (len(table) > 1)} to {outputs.paths['out']}.")
