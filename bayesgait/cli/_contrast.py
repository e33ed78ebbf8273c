"""``bayesgait contrast``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bayesgait.cli._console import note, show_table
from bayesgait.cli._options import Overwrite, Run
from bayesgait.core._errors import InputError

_SHOWN = 60


def run(
    folder: Run,
    items: Annotated[Path, Option(metavar="FILE", help="A table of `item`, with its group and subject.")],
    by: Annotated[str, Option(metavar="COLUMN", help="The column of groups, such as before and after.")],
    paired: Annotated[str | None, Option(metavar="COLUMN", help="The column of subjects.")] = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="GROUP",
            help="What the others are compared with: before, control or the like, else the first.",
        ),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the differences here.")] = None,
    subjects_out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each subject's change here.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare the scores of groups of items, such as after a treatment and before it.

    The 90% intervals allow for the doubt in the scores and the variation between subjects, and the difference
    is not shrunk as the scores are.
    """
    from bayesgait.analysis._contrast import contrast
    from bayesgait.tables._write import check_writable, write_table

    if subjects_out is not None and paired is None:
        raise InputError("--subjects-out needs --paired: only a subject who is in both groups has a change.")
    if out is not None and subjects_out is not None and out.resolve() == subjects_out.resolve():
        raise InputError("--out and --subjects-out are two tables, and need two files.")
    for path in filter(None, (out, subjects_out)):
        check_writable(path, overwrite)
    found = contrast(folder, items, by=by, paired=paired, baseline=baseline)
    for table, target in ((found.differences, out), (found.subjects, subjects_out)):
        if target is not None:
            write_table(table, target, overwrite=overwrite)
    print(found.summary(), end="\n\n")
    show_table(found.differences)
    if len(found.subjects):
        print("\nEach subject's change:")
        show_table(found.subjects[:_SHOWN])
    if len(found.subjects) > _SHOWN and subjects_out is None:
        note(f"{len(found.subjects) - _SHOWN:,} more rows are not shown: write them with --subjects-out.")
