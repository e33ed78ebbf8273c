"""``bayesgait measure``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli import _options as options
from bayesgait.cli._console import progress_bars
from bayesgait.cli._pose_options import with_pose_options


@with_pose_options
def run(
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")],
    silhouettes: options.Silhouettes = None,
    fps: Annotated[
        float | None, Option(metavar="N", help="Frames per second, if the files do not say.")
    ] = None,
    views: options.Views = None,
    item_depth: options.ItemDepth = None,
    overwrite: options.Overwrite = False,
    *,
    poses: Any,
) -> None:
    """Measure cadence, step length, arm swing, lean, variability and asymmetry of human walks."""
    from bayesgait.inputs.measures._table import measure
    from bayesgait.tables._write import check_writable, write_table

    check_writable(out, overwrite)
    with progress_bars() as progress:
        table = measure(
            silhouettes=silhouettes,
            poses=poses,
            fps=fps,
            views=options.split_list(views),
            item_depth=item_depth,
            progress=progress,
        )
    write_table(table, out, overwrite=overwrite)
    print(f"Wrote the measures of {len(table):,} item{'s' * (len(table) > 1)} to {out}.")
