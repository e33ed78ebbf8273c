"""``bayesgait check``."""

from pathlib import Path
from typing import Any

import bayesgait as bg
from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._effects import DESIGN
from bayesgait.cli._flags import Flag, Group, switch, with_flags
from bayesgait.cli._options import INPUTS, RUN, SEED, VIEWS
from bayesgait.cli._outputs import OVERWRITE

_CONTRAST = {"items": Flag(Path, "FILE", "Include a contrast of this table's groups of items."), **DESIGN}


@with_flags(
    run=RUN,
    out=Flag(Path, "DIR", "Write here instead of in RUN."),
    overwrite=OVERWRITE,
    **INPUTS,
    views=VIEWS,
    split_panel=switch("Refit halves of the annotators, and see whether their scores agree."),
    splits=Flag(int, "N", "Run --split-panel with N splits, not 5. Each is two fits.", min=1),
    measures=Flag(Path, "FILE", "Show which of these measures go with the results."),
    design=Group(_CONTRAST),
    title=Flag(str, "TEXT", "The report's title."),
    seed=SEED,
)
def check(
    run: Path, design: dict[str, Any], out: Path | None = None, overwrite: bool = False, **options: Any
) -> None:
    """Check the model against the labels, and write a report.

    Writes report.html, checks.csv and agreement.csv in RUN, in place of earlier ones. No inputs are needed;
    with --silhouettes or --poses the report shows the walks.
    """
    from bayesgait.report._check import check_folder

    if out is not None:
        check_folder(out, overwrite)
    if "splits" in options:
        options["split_panel"] = options.pop("splits")
    with progress_bars() as progress:
        found = bg.contrast(run, **design, progress=progress) if design else None
        checks = bg.check(run if out is None else bg.load(run), **options, contrast=found, progress=progress)
        if out is not None:
            checks.save(out, overwrite=overwrite)
    print(checks.summary())
    note(f"Wrote {(out or run) / 'report.html'}, with checks.csv and agreement.csv beside it.")
    if found is not None:
        note(
            "Only this report holds that contrast. For the run to keep it, give `fit` --items and --formula."
        )
