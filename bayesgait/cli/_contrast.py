"""``bayesgait contrast``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli._console import note, progress_bars, show_table
from bayesgait.cli._options import Overwrite, Run
from bayesgait.core._errors import InputError

_SHOWN = 60
_PICTURES = (".png", ".pdf", ".svg")


def grouping(by: list[str] | None, formula: list[str] | None, baseline: list[str] | None) -> dict[str, Any]:
    """The options as arguments of ``contrast``. They come as lists, so that a repeat can be refused."""
    if len(by or ()) > 1 or len(formula or ()) > 1:
        example = "*".join(by) if by else " + ".join(formula or ())
        raise InputError(f'Give one --by, or one --formula for several columns: --formula "{example}".')
    return {
        "by": by[0] if by else None,
        "formula": formula[0] if formula else None,
        "baseline": baseline or None,
    }


def run(
    folder: Run,
    items: Annotated[
        Path | None, Option(metavar="FILE", help="A table of `item`, with its groups and subject.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="One column of groups, such as before and after.")
    ] = None,
    formula: Annotated[
        list[str] | None, Option(metavar="TERMS", help='In place of --by, a model such as "arm*visit + age".')
    ] = None,
    subject: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of subjects, where they have several items.")
    ] = None,
    paired: Annotated[
        str | None, Option(metavar="COLUMN", help="As --subject, for subjects who are in both groups.")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        Option(
            metavar="GROUP",
            help="What the others are compared with: before, control or the like, else the first. "
            "A formula may have one for each column.",
        ),
    ] = None,
    annotators: Annotated[
        Path | None,
        Option(metavar="FILE", help="In place of --items, a table of `annotator` and their group."),
    ] = None,
    level: Annotated[
        float | None, Option(metavar="0.95", help="Of the intervals. By default the run's.")
    ] = None,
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
) -> None:
    """Compare the scores of groups of items, such as the arms and visits of a trial.

    With no options it gives the effects of the run's own formula. With another design, the run's labels are
    fitted again under it.
    """
    groups = grouping(by, formula, baseline)
    if subjects_out is not None and (not by or annotators is not None):
        raise InputError(
            "--subjects-out needs --by and subjects: only a subject who is in both groups has a change."
        )
    if plot is not None and (annotators is not None or plot.suffix.lower() not in _PICTURES):
        raise InputError("--plot draws groups of items, in a file that ends in .png, .pdf or .svg.")
    targets = [path for path in (out, subjects_out, draws_out, plot) if path is not None]
    if len({path.resolve() for path in targets}) < len(targets):
        raise InputError("--out, --subjects-out and --draws-out are separate tables, and need a file each.")

    from bayesgait.analysis._contrast import contrast
    from bayesgait.tables._write import check_writable, write_table

    for path in targets:
        check_writable(path, overwrite)
    with progress_bars() as progress:
        given: dict[str, Any] = {
            "subject": subject,
            "paired": paired,
            "annotators": annotators,
            "level": level,
        }
        found = contrast(folder, items, **given | groups, progress=progress)
    for table, target in ((found.differences, out), (found.subjects, subjects_out)):
        if target is not None:
            write_table(table, target, overwrite=overwrite)
    if draws_out is not None:
        draws = found.draws.rename_axis("draw").melt(ignore_index=False).reset_index()
        write_table(draws, draws_out, overwrite=overwrite)
    if plot is not None:
        from bayesgait.report._contrast_plots import save_before_and_after

        save_before_and_after(found, plot)
    if not by:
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
