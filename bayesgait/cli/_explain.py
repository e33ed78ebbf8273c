"""``bayesgait explain``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli._console import progress_bars, show_table
from bayesgait.cli._flags import with_flags
from bayesgait.cli._options import ITEMS, SUBJECT, AlsoOut, Overwrite, Run
from bayesgait.cli._outputs import Outputs


@with_flags(items=ITEMS, subject=SUBJECT)
def run(
    folder: Run,
    measures: Annotated[
        Path, Option(metavar="FILE", help="A table of `item`, then numbers, as `bayesgait measure` writes.")
    ],
    out: AlsoOut = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Show which named measures go with each attribute or class, with 90% intervals.

    For a plot, give the same --measures to `bayesgait check`.
    """
    from bayesgait.analysis._explain import explain

    outputs = Outputs(overwrite, out=out)
    with progress_bars() as progress:
        found = explain(folder, measures, **options, progress=progress)
    outputs.write(out=found.table)
    print(found.summary(), end="\n\n")
    shown = found.table.drop(columns=found.table.filter(like="unexplained").columns)
    show_table(shown.rename(columns=lambda name: name.rpartition("_")[2] if name.endswith("er") else name))
