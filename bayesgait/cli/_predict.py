from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli import _options as options
from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._pose_options import with_pose_options
from bayesgait.cli._table_options import with_query_options


@with_query_options
@with_pose_options
def run(
    run: options.Run,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")],
    reading: dict[str, Any],
    queries: Annotated[
        Path | None, Argument(metavar="[QUERIES]", help="Questions whose answers to predict.")
    ] = None,
    videos: Annotated[
        Path | None,
        Option(metavar="PATH", help="A video, or a folder of them, to extract as the run's were."),
    ] = None,
    silhouettes: options.Silhouettes = None,
    features: options.Features = None,
    kernel: options.Kernel = None,
    views: options.Views = None,
    item_depth: options.ItemDepth = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    *,
    poses: Any,
) -> None:
    """Score or classify every item in the inputs, or predict the answers to QUERIES."""
    from bayesgait.api._load import load
    from bayesgait.tables._queries import read_queries
    from bayesgait.tables._write import check_writable, write_table

    check_writable(out, overwrite)
    fit = load(run)
    with progress_bars() as progress:
        table = fit.predict(
            None if queries is None else read_queries(queries, **{"kind": fit.labels.kind} | reading),
            videos=videos,
            silhouettes=silhouettes,
            poses=poses,
            features=features,
            kernel=kernel,
            views=options.split_list(views),
            item_depth=item_depth,
            device=device,
            progress=progress,
        )
    write_table(table, out, overwrite=overwrite)
    if queries is None and table["unfamiliar"].any():
        strange, items = table.loc[table["unfamiliar"], "item"].nunique(), table["item"].nunique()
        note(f"Warning: {strange:,} of {items:,} items are unlike anything in training; see `unfamiliar`.")
    print(f"Wrote {len(table):,} rows to {out}.")
