"""``bayesgait compare``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli import _options as options
from bayesgait.cli._console import progress_bars, show_table
from bayesgait.cli._pose_options import with_pose_options


@with_pose_options
def run(
    folders: Annotated[
        list[Path], Argument(metavar="RUN...", help="Runs that were fitted to the same labels.")
    ],
    by: Annotated[
        str, Option(metavar="label|subject|item|annotator", help="What to leave out. All but label refit.")
    ] = "label",
    folds: Annotated[int | None, Option(metavar="5", help="The refits of each run.")] = None,
    silhouettes: options.Silhouettes = None,
    features: options.Features = None,
    kernel: options.Kernel = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the table here.")] = None,
    overwrite: options.Overwrite = False,
    *,
    poses: Any,
) -> None:
    """Rank runs by how well each would predict a label left out (PSIS-LOO), or a new subject or annotator.

    A higher elpd is better. A difference of less than twice its standard error is no clear win.
    """
    from bayesgait.analysis._compare import compare
    from bayesgait.tables._write import check_writable, write_table

    if out is not None:
        check_writable(out, overwrite)
    with progress_bars() as progress:
        inputs = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}
        table = compare(folders, by=by, folds=folds, progress=progress, **inputs)
    if out is not None:
        write_table(table, out, overwrite=overwrite)
    show_table(table)
    if len(table) > 1:
        best, second = table.iloc[0], table.iloc[1]
        clear = -second["difference"] > max(4, 2 * second["difference_se"])
        print(
            f"\n{best['run']} {'predicts better' if clear else 'is not clearly better'} than {second['run']}."
        )
