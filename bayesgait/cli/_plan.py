"""``bayesgait plan``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli._flags import Flag, split_list, with_flags
from bayesgait.cli._options import LEVEL, SUBJECT, Overwrite, Run
from bayesgait.cli._outputs import Outputs
from bayesgait.core._errors import InputError


def _counts(name: str, metavar: str, help: str) -> Flag:
    """An option that lists whole numbers, with commas or by being repeated."""

    def parse(given: list[str]) -> list[int]:
        try:
            return [int(part) for part in split_list(",".join(given))]
        except ValueError:
            raise InputError(f"{name} takes whole numbers, such as 4,8, not {','.join(given)!r}.") from None

    return Flag(list[str], metavar, help, parse=parse)


@with_flags(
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
def run(
    folder: Run,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also write the reliabilities, and any powers, here.")
    ] = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """From a pilot: the reliability with other numbers of raters and clips, and the power for an effect."""
    from bayesgait.analysis._plan import plan

    outputs = Outputs(overwrite, out=out)
    found = plan(folder, **options)
    table = found.reliability
    if len(found.power):
        table = table.merge(found.power.rename(columns={"lower": "power_lower", "upper": "power_upper"}))
    outputs.write(out=table)
    print(found.summary())
