"""``bayesgait compare``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bayesgait.cli._console import progress_bars, show_table
from bayesgait.cli._options import Overwrite


def run(
    folders: Annotated[
        list[Path], Argument(metavar="RUN...", help="Runs that were fitted to the same labels.")
    ],
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the table here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Rank runs by how well each would predict a label left out (PSIS-LOO).

    A higher elpd is better. A difference of less than twice its standard error is no clear win.
    """
    from bayesgait.analysis._compare import compare
    from bayesgait.tables._write import check_writable, write_table

    if out is not None:
        check_writable(out, overwrite)
    with progress_bars() as progress:
        table = compare(folders, progress=progress)
    if out is not None:
        write_table(table, out, overwrite=overwrite)
    show_table(table)
    if len(table) > 1:
        best, second = table.iloc[0], table.iloc[1]
        clear = -second["difference"] > max(4, 2 * second["difference_se"])
        print(
            f"\n{best['run']} {'predicts better' if clear else 'is not clearly better'} than {second['run']}."
        )
