from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bayesgait.cli._console import progress_bars, show_table
from bayesgait.cli._options import Device, Overwrite

PoseModel = Annotated[
    Path | None, Option(metavar="FILE", help="The pose model's file, in place of a download.")
]


def run(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...", help="Videos, or folders of them.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write. More videos can be added later.")],
    poses_out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the walker's keypoints there, for --poses.")
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="auto|pose|network|background",
            help="auto keeps to DIR's method; in a new DIR it is pose for people and network for animals.",
        ),
    ] = "auto",
    walker: Annotated[
        list[str] | None,
        Option(metavar="X,Y[@SECONDS]", help="A point on the one to follow, in pixels from the top left."),
    ] = None,
    species: Annotated[
        str | None, Option(metavar="NAME", help="What walks, if not a person: cow, horse, dog and others.")
    ] = None,
    weights: Annotated[
        Path | None, Option(metavar="DIR", help="A folder with the networks, in place of a download.")
    ] = None,
    pose_model: PoseModel = None,
    frame_rate: Annotated[
        float | None, Option(metavar="FPS", help="The one rate that all passes get: DIR's, or else 25.")
    ] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Turn videos of walks into silhouettes and keypoints.

    Writes DIR/<video>/<pass>/, DIR/index.csv with one row per pass, and a contact sheet for each video.
    """
    from bayesgait.video._extract import extract

    with progress_bars() as progress:
        passes = extract(
            videos,
            out,
            poses_out=poses_out,
            method=method,
            walker=walker,
            species=species,
            weights=weights,
            pose_model=pose_model,
            frame_rate=frame_rate,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    show_table(passes[["item", "direction", "frames", "height_pixels", "speed_heights_per_s", "quality"]])
    print(
        f"\nWrote {out / 'index.csv'}, by --method {passes['method'][0]}. "
        f"Check the silhouettes by eye in {out / '*_sheet.png'}."
    )
