"""``bayesgait extract``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli._console import progress_bars, show_table
from bayesgait.cli._flags import Flag, with_flags
from bayesgait.cli._options import DEVICE, POSE_MODEL, Overwrite


@with_flags(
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
    pose_model=POSE_MODEL,
    frame_rate=Flag(float, "FPS", "The one rate that all passes get: DIR's, or else 25."),
    device=DEVICE,
)
def run(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...", help="Videos, or folders of them.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write. More videos can be added later.")],
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Turn videos of walks into silhouettes and keypoints.

    Writes DIR/<video>/<pass>/, DIR/index.csv with one row per pass, and a contact sheet for each video.
    """
    from bayesgait.video._extract import extract

    with progress_bars() as progress:
        passes = extract(videos, out, **options, overwrite=overwrite, progress=progress)
    show_table(passes[["item", "direction", "frames", "height_pixels", "speed_heights_per_s", "quality"]])
    print(
        f"\nWrote {out / 'index.csv'}, by --method {passes['method'][0]}. "
        f"Check the silhouettes by eye in {out / '*_sheet.png'}."
    )
