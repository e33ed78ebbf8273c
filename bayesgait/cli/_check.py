"""``bayesgait check``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._contrast import grouping
from bayesgait.cli._options import Features, Kernel, Overwrite, Run, Seed, Silhouettes, Views, split_list
from bayesgait.cli._pose_options import with_pose_options

_AS_CONTRAST = "As for `bayesgait contrast`."


@with_pose_options
def run(
    folder: Run,
    silhouettes: Silhouettes = None,
    features: Features = None,
    kernel: Kernel = None,
    views: Views = None,
    split_panel: Annotated[
        bool,
        Option("--split-panel", help="Refit halves of the annotators, and see whether their scores agree."),
    ] = False,
    splits: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Run --split-panel with N splits, not 5. Each is two fits."),
    ] = None,
    measures: Annotated[
        Path | None, Option(metavar="FILE", help="Show which of these measures go with the results.")
    ] = None,
    items: Annotated[
        Path | None, Option(metavar="FILE", help="Include a contrast of this table's groups of items.")
    ] = None,
    by: Annotated[list[str] | None, Option(metavar="COLUMN", help=_AS_CONTRAST)] = None,
    formula: Annotated[list[str] | None, Option(metavar="TERMS", help=_AS_CONTRAST)] = None,
    subject: Annotated[str | None, Option(metavar="COLUMN", help=_AS_CONTRAST)] = None,
    paired: Annotated[str | None, Option(metavar="COLUMN", help=_AS_CONTRAST)] = None,
    baseline: Annotated[list[str] | None, Option(metavar="GROUP", help=_AS_CONTRAST)] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The report's title.")] = None,
    seed: Seed = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write here instead of in RUN.")] = None,
    overwrite: Overwrite = False,
    *,
    poses: Any,
) -> None:
    """Check the model against the labels, and write a report.

    Writes report.html, checks.csv and agreement.csv in RUN, in place of earlier ones. No inputs are needed;
    with --silhouettes or --poses the report shows the walks.
    """
    groups = grouping(by, formula, baseline)

    from bayesgait.analysis._contrast import contrast
    from bayesgait.api._load import load
    from bayesgait.report._check import check, check_folder

    if out is not None:
        check_folder(out, overwrite)
    with progress_bars() as progress:
        found = None
        if items or by or formula or subject or paired or baseline:
            found = contrast(folder, items, subject=subject, paired=paired, progress=progress, **groups)
        checks = check(
            folder if out is None else load(folder),
            silhouettes=silhouettes,
            poses=poses,
            features=features,
            kernel=kernel,
            views=split_list(views),
            split_panel=splits or split_panel,
            measures=measures,
            contrast=found,
            title=title,
            seed=seed,
            progress=progress,
        )
        if out is not None:
            checks.save(out, overwrite=overwrite)
    print(checks.summary())
    note(f"Wrote {(out or folder) / 'report.html'}, with checks.csv and agreement.csv beside it.")
    if found is not None:
        note(
            "Only this report holds that contrast. For the run to keep it, give `fit` --items and --formula."
        )
