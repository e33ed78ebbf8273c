"""``bayesgait contrast``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli._console import note, progress_bars, show_table
from bayesgait.cli._flags import Flag, with_flags
from bayesgait.cli._options import ITEMS, Overwrite, Run
from bayesgait.cli._outputs import Outputs
from bayesgait.core._errors import InputError

_SHOWN = 60
_PICTURES = (".png", ".pdf", ".svg")


def _only(joiner: str, given: list[str]) -> str:
    """The one value of an option. It comes as a list, so that a repeat can be refused."""
    if len(given) > 1:
        example = joiner.join(given)
        raise InputError(f'Give one --by, or one --formula for several columns: --formula "{example}".')
    return given[0]


DESIGN = {
    "by": Flag(
        list[str], "COLUMN", "One column of groups, such as before and after.", parse=partial(_only, "*")
    ),
    "formula": Flag(
        list[str],
        "TERMS",
        'In place of --by, a model such as "arm*visit + age".',
        parse=partial(_only, " + "),
    ),
    "subject": Flag(str, "COLUMN", "The column of subjects, where they have several items."),
    "paired": Flag(str, "COLUMN", "As --subject, for subjects who are in both groups."),
    "baseline": Flag(
        list[str],
        "GROUP",
        "What the others are compared with: before, control or the like, else the first. "
        "A formula may have one for each column.",
    ),
}


@with_flags(
    items=ITEMS,
    **DESIGN,
    annotators=Flag(Path, "FILE", "In place of --items, a table of `annotator` and their group."),
    level=Flag(float, "0.95", "Of the intervals. By default the run's."),
)
def run(
    folder: Run,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw each subject before and after: PNG, PDF or SVG.")
    ] = None,
    draws_out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write the effects' posterior draws here.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the differences here.")] = None,
    subjects_out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each subject's change here.")
    ] = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Compare the scores of groups of items, such as the arms and visits of a trial.

    With no options it gives the effects of the run's own formula. With another design, the run's labels are
    fitted again under it.
    """
    if subjects_out is not None and ("by" not in options or "annotators" in options):
        raise InputError(
            "--subjects-out needs --by and subjects: only a subject who is in both groups has a change."
        )
    if plot is not None and ("annotators" in options or plot.suffix.lower() not in _PICTURES):
        raise InputError("--plot draws groups of items, in a file that ends in .png, .pdf or .svg.")
    outputs = Outputs(overwrite, out=out, subjects_out=subjects_out, draws_out=draws_out, plot=plot)

    from bayesgait.analysis._contrast import contrast

    with progress_bars() as progress:
        found = contrast(folder, **options, progress=progress)
    outputs.write(out=found.differences, subjects_out=found.subjects)
    if draws_out is not None:
        outputs.write(draws_out=found.draws.rename_axis("draw").melt(ignore_index=False).reset_index())
    if plot is not None:
        from bayesgait.report._contrast_plots import save_before_and_after

        save_before_and_after(found, plot)
    if "by" not in options:
        from bayesgait.report._effects import effects

        print(*(finding.text for finding in effects(found)), sep="\n", end="\n\n")
    print(found.summary(), end="\n\n")
    show_table(found.differences)
    if len(found.spreads):
        print("\nThe sd of the scores between:")
        show_table(found.spreads)
    if len(found.subjects):
        print("\nEach subject's change:")
        show_table(found.subjects[:_SHOWN])
    if len(found.subjects) > _SHOWN and subjects_out is None:
        note(f"{len(found.subjects) - _SHOWN:,} more rows are not shown: write them with --subjects-out.")
