"""``bayesgait measure``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli import _options as options
from bayesgait.cli._console import progress_bars
from bayesgait.cli._extract import PoseModel
from bayesgait.cli._pose_options import with_pose_options
from bayesgait.core._errors import InputError


@with_pose_options
def run(
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")],
    videos: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A video of a person, or a folder of them.")
    ] = None,
    silhouettes: options.Silhouettes = None,
    height: Annotated[
        str | None,
        Option(metavar="METRES|FILE", help="The walker's height, or a table of item and height."),
    ] = None,
    events_out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also write each foot's strikes and offs.")
    ] = None,
    pictures: Annotated[
        Path | None, Option(metavar="DIR", help="Also draw each walk there, for checking by eye.")
    ] = None,
    pose_model: PoseModel = None,
    fps: Annotated[
        float | None, Option(metavar="N", help="Frames per second, if the files do not say.")
    ] = None,
    views: options.Views = None,
    item_depth: options.ItemDepth = None,
    overwrite: options.Overwrite = False,
    *,
    poses: Any,
) -> None:
    """Measure walks: cadence, speed, stride length, stance, joint ranges, asymmetry and more."""
    from bayesgait.tables._write import check_writable, write_table
    from bayesgait.video._measure import measure

    check_writable(out, overwrite)
    if events_out is not None and events_out.resolve() == out.resolve():
        raise InputError("--out and --events-out name the same file.")
    with progress_bars() as progress:
        table = measure(
            videos=videos or None,
            silhouettes=silhouettes,
            poses=poses,
            fps=fps,
            views=options.split_list(views),
            item_depth=item_depth,
            height=height,
            events_out=events_out,
            pictures=pictures,
            pose_model=pose_model,
            overwrite=overwrite,
            progress=progress,
        )
    write_table(table, out, overwrite=overwrite)
    print(f"Wrote the measures of {len(table):,} item{'s' * (len(table) > 1)} to {out}.")
