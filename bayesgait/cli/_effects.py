"""``bayesgait contrast``, ``explain`` and ``plan``: what goes with the scores, and the power to find it."""

from functools import partial
from pathlib import Path
from typing import Any

import bayesgait as bg
from bayesgait.cli._console import note, progress_bars, show_table
from bayesgait.cli._flags import Flag, split_list, with_flags
from bayesgait.cli._options import ITEMS, LEVEL, RUN, SUBJECT
from bayesgait.cli._outputs import Outputs, writes
from bayesgait.core._errors import InputError

_SHOWN = 60


def _only(joiner: str, given: list[str]) -> str:
    """The one value of an option. It comes as a list, so that a repeat can be refused."""
    if len(given) > 1:
        example = joiner.join(given)
        raise InputError(f'Give one --by, or one --formula for several columns: --formula "{example}".')
    return given[0]


def _picture(path: Path) -> Path:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError("--plot needs a file that ends in .png, .pdf or .svg.")
    return path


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
    run=RUN,
    outputs=writes(
        plot=Flag(Path, "FILE.png", "Draw each subject before and after: PNG, PDF or SVG.", parse=_picture),
        out="Also write the differences here.",
        subjects_out="Write each subject's change here.",
        draws_out="Write the effects' posterior draws here.",
    ),
    items=ITEMS,
    **DESIGN,
    annotators=Flag(Path, "FILE", "In place of --items, a table of `annotator` and their group."),
    level=Flag(float, "0.95", "Of the intervals. By default the run's."),
)
def contrast(run: Path, outputs: Outputs, **options: Any) -> None:
    """Compare the scores of groups of items, such as the arms and visits of a trial.

    With no options it gives the effects of the run's own formula. With another design, the run's labels are
    fitted again under it.
    """
    if "subjects_out" in outputs.paths and ("by" not in options or "annotators" in options):
        raise InputError(
            "--subjects-out needs --by and subjects: only a subject who is in both groups has a change."
        )
    if "plot" in outputs.paths and "annotators" in options:
        raise InputError("--plot draws groups of items, not of annotators.")
    with progress_bars() as progress:
        found = bg.contrast(run, **options, progress=progress)
    outputs.write(out=found.differences, subjects_out=found.subjects)
    if "draws_out" in outputs.paths:
        outputs.write(draws_out=found.draws.rename_axis("draw").melt(ignore_index=False).reset_index())
    if plot := outputs.paths.get("plot"):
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
    if len(found.subjects) > _SHOWN and "subjects_out" not in outputs.paths:
        note(f"{len(found.subjects) - _SHOWN:,} more rows are not shown: write them with --subjects-out.")


@with_flags(
    run=RUN,
    measures=Flag(
        Path, "FILE", "A table of `item`, then numbers, as `bayesgait measure` writes.", required=True
    ),
    outputs=writes(out="Also write the table here."),
    items=ITEMS,
    subject=SUBJECT,
)
def explain(run: Path, outputs: Outputs, **options: Any) -> None:
    """Show which named measures go with each attribute or class, with 90% intervals.

    For a plot, give the same --measures to `bayesgait check`.
    """
    with progress_bars() as progress:
        found = bg.explain(run, **options, progress=progress)
    outputs.write(out=found.table)
    print(found.summary(), end="\n\n")
    shown = found.table.drop(columns=found.table.filter(like="unexplained").columns)
    show_table(shown.rename(columns=lambda name: name.rpartition("_")[2] if name.endswith("er") else name))


def _counts(name: str, metavar: str, help: str) -> Flag:
    """An option that lists whole numbers, with commas or by being repeated."""

    def parse(given: list[str]) -> list[int]:
        try:
            return [int(part) for part in split_list(",".join(given))]
        except ValueError:
            raise InputError(f"{name} takes whole numbers, such as 4,8, not {','.join(given)!r}.") from None

    return Flag(list[str], metavar, help, parse=parse)


@with_flags(
    run=RUN,
    outputs=writes(out="Also write the reliabilities, and any powers, here."),
    items=Flag(Path, "FILE", "The pilot's table of `item`, with subjects and visits."),
    subject=SUBJECT,
    formula=Flag(str, "TERMS", 'Its arms, visits and covariates, such as "arm*visit".'),
    raters=_counts("--raters", "1,2,3,5", "Raters of each clip."),
    clips=_counts("--clips", "1,2,3", "Clips of a subject at a visit."),
    effect=Flag(float, "X", "For power: the true effect, in scores."),
    effect_in_grades=Flag(float, "X", "Or as a change in the mean grade, with its sign."),
    subjects=_counts("--subjects", "24,48", "For power: subjects in all."),
    design=Flag(str, "trial|parallel|paired", "Two arms before and after; two arms once; one group twice."),
    attribute=Flag(str, "NAME", "By default, each in turn."),
    level=LEVEL,
)
def plan(run: Path, outputs: Outputs, **options: Any) -> None:
    """From a pilot: the reliability with other numbers of raters and clips, and the power for an effect."""
    found = bg.plan(run, **options)
    table = found.reliability
    if len(found.power):
        table = table.merge(found.power.rename(columns={"lower": "power_lower", "upper": "power_upper"}))
    outputs.write(out=table)
    print(found.summary())
