"""``bayesgait check``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._contrast import DESIGN
from bayesgait.cli._flags import Flag, Group, switch, with_flags
from bayesgait.cli._options import INPUTS, SEED, VIEWS, Overwrite, Run

_CONTRAST = {"items": Flag(Path, "FILE", "Include a contrast of this table's groups of items."), **DESIGN}


@with_flags(
    **INPUTS,
    views=VIEWS,
    split_panel=switch("Refit halves of the annotators, and see whether their scores agree."),
    splits=Flag(int, "N", "Run --split-panel with N splits, not 5. Each is two fits.", min=1),
    measures=Flag(Path, "FILE", "Show which of these measures go with the results."),
    design=Group(_CONTRAST),
    title=Flag(str, "TEXT", "The report's title."),
    seed=SEED,
)
def run(
    folder: Run,
    design: dict[str, Any],
    out: Annotated[Path | None, Option(metavar="DIR", help="Write here instead of in RUN.")] = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Check the model against the labels, and write a report.

    Writes report.html, checks.csv and agreement.csv in RUN, in place of earlier ones. No inputs are needed;
    with --silhouettes or --poses the report shows the walks.
    """
    from bayesgait.analysis._contrast import contrast
    from bayesgait.api._load import load
    from bayesgait.report._check import check, check_folder

    if out is not None:
        check_folder(out, overwrite)
    if "splits" in options:
        options["split_panel"] = options.pop("splits")
    with progress_bars() as progress:
        found = contrast(folder, **design, progress=progress) if design else None
        checks = check(folder if out is None else load(folder), **options, contrast=found, progress=progress)
        if out is not None:
            checks.save(out, overwrite=overwrite)
    print(checks.summary())
    note(f"Wrote {(out or folder) / 'report.html'}, with checks.csv and agreement.csv beside it.")
    if found is not None:
        note(
            "Only this report holds that contrast. For the run to keep it, give `fit` --items and --formula."
        )
