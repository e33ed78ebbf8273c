"""``bayesgait suggest``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli import _options as options
from bayesgait.cli._console import progress_bars
from bayesgait.cli._pose_options import with_pose_options

_NAMED = 12


@with_pose_options
def run(
    count: Annotated[int, Option(min=1, metavar="N", help="How many questions, one to a row.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")],
    run: Annotated[
        Path | None, Argument(metavar="[RUN]", help="A fit of the answers so far. None for a first round.")
    ] = None,
    kind: Annotated[
        str | None,
        Option(metavar="comparisons|ratings|classes", help="By default the run's, or comparisons."),
    ] = None,
    items: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table with an `item` column. By default, all items known."),
    ] = None,
    within: Annotated[
        str | None, Option(metavar="COLUMN", help="Compare only items that agree in this column of --items.")
    ] = None,
    annotators: Annotated[
        str | None, Option(metavar="A,B", help="Who is available. By default, the run's annotators.")
    ] = None,
    attributes: Annotated[
        str | None, Option(metavar="A,B", help="What to ask about. By default, the run's attributes.")
    ] = None,
    per_annotator: Annotated[
        int | None, Option(min=1, metavar="N", help="The most questions for any one annotator.")
    ] = None,
    method: Annotated[
        str,
        Option(metavar="information|paper", help="paper is Long and Hua's, for classes; give it --state."),
    ] = "information",
    for_gold: Annotated[
        bool, Option("--for-gold", help="Pick items for an expert to classify, for `fit --gold`.")
    ] = False,
    state: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keeps the questions suggested, and the Q-table, from round to round."),
    ] = None,
    silhouettes: options.Silhouettes = None,
    features: options.Features = None,
    kernel: options.Kernel = None,
    views: options.Views = None,
    item_depth: options.ItemDepth = None,
    seed: options.Seed = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    *,
    poses: Any,
) -> None:
    """Choose the next questions and whom to ask, as a table ready to fill in, best first."""
    from bayesgait.active._suggest import suggest

    with progress_bars() as progress:
        table = suggest(
            run,
            count=count,
            kind=kind,
            items=items,
            within=within,
            annotators=options.split_list(annotators),
            attributes=options.split_list(attributes),
            per_annotator=per_annotator,
            method=method,
            for_gold=for_gold,
            state=state,
            silhouettes=silhouettes,
            poses=poses,
            features=features,
            kernel=kernel,
            views=options.split_list(views),
            item_depth=item_depth,
            seed=seed or 0,
            device=device,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"Wrote {len(table):,} question{'' if len(table) == 1 else 's'} to {out}.")
    if for_gold:
        print("Fill in their true classes, and fit again with --gold.")
        return
    shares = table["annotator"].value_counts()
    if len(shares):
        rest = f", and {len(shares) - _NAMED:,} more annotators" if len(shares) > _NAMED else ""
        print(", ".join(f"{name}: {rows:,}" for name, rows in shares.iloc[:_NAMED].items()) + rest)
