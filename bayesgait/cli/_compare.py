"""``bayesgait compare``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from bayesgait.cli._console import progress_bars, show_table
from bayesgait.cli._flags import Flag, with_flags
from bayesgait.cli._options import INPUTS, AlsoOut, Overwrite
from bayesgait.cli._outputs import Outputs


@with_flags(
    by=Flag(str, "label|subject|item|annotator", "What to leave out. All but label refit.", default="label"),
    folds=Flag(int, "5", "The refits of each run."),
    **INPUTS,
)
def run(
    folders: Annotated[
        list[Path], Argument(metavar="RUN...", help="Runs that were fitted to the same labels.")
    ],
    out: AlsoOut = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Rank runs by how well each would predict a label left out (PSIS-LOO), or a new subject or annotator.

    A higher elpd is better. A difference of less than twice its standard error is no clear win.
    """
    from bayesgait.analysis._compare import compare

    outputs = Outputs(overwrite, out=out)
    with progress_bars() as progress:
        table = compare(folders, **options, progress=progress)
    outputs.write(out=table)
    show_table(table)
    if len(table) > 1:
        best, second = table.iloc[0], table.iloc[1]
        clear = -second["difference"] > max(4, 2 * second["difference_se"])
        print(
            f"\n{best['run']} {'predicts better' if clear else 'is not clearly better'} than {second['run']}."
        )
