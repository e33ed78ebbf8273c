"""``bayesgait measure``."""

from pathlib import Path
from typing import Any

from bayesgait.cli._console import progress_bars
from bayesgait.cli._flags import Flag, with_flags
from bayesgait.cli._options import ITEM_DEPTH, POSE_MODEL, SILHOUETTES, VIEWS, Out, Overwrite
from bayesgait.cli._outputs import Outputs
from bayesgait.cli._pose_options import POSES_WITHOUT_FPS


@with_flags(
    videos=Flag(list[Path], "PATH", "A video of a person, or a folder of them."),
    silhouettes=SILHOUETTES,
    poses=POSES_WITHOUT_FPS,
    height=Flag(str, "METRES|FILE", "The walker's height, or a table of item and height."),
    events_out=Flag(Path, "FILE.csv", "Also write each foot's strikes and offs."),
    pictures=Flag(Path, "DIR", "Also draw each walk there, for checking by eye."),
    pose_model=POSE_MODEL,
    fps=Flag(float, "N", "Frames per second, if the files do not say."),
    views=VIEWS,
    item_depth=ITEM_DEPTH,
)
def run(out: Out, overwrite: Overwrite = False, **options: Any) -> None:
    """Measure walks: cadence, speed, stride length, stance, joint ranges, asymmetry and more."""
    from bayesgait.video._measure import measure

    outputs = Outputs(overwrite, out=out, events_out=options.get("events_out"))
    with progress_bars() as progress:
        table = measure(**options, overwrite=overwrite, progress=progress)
    outputs.write(out=table)
    print(f"Wrote the measures of {len(table):,} item{'s' * (len(table) > 1)} to {out}.")
