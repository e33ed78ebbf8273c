"""``bayesgait explain``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bayesgait.cli._console import progress_bars, show_table
from bayesgait.cli._options import Items, Overwrite, Run, Subject


def run(
    folder: Run,
    measures: Annotated[
        Path, Option(metavar="FILE", help="A table of `item`, then numbers, as `bayesgait measure` writes.")
    ],
    items: Items = None,
    subject: Subject = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the table here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Show which named measures go with each attribute or class, with 90% intervals.

    For a plot, give the same --measures to `bayesgait check`.
    """
    from bayesgait.analysis._explain import explain
    from bayesgait.tables._write import check_writable, write_table

    if out is not None:
        check_writable(out, overwrite)
    with progress_bars() as progress:
        found = explain(folder, measures, items=items, subject=subject, progress=progress)
    if out is not None:
        write_table(found.table, out, overwrite=overwrite)
    print(found.summary(), end="\n\n")
    shown = found.table.drop(columns=found.table.filter(like="unexplained").columns)
    show_table(shown.rename(columns=lambda name: name.rpartition("_")[2] if name.endswith("er") else name))
