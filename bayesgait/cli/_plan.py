"""``bayesgait plan``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli._options import Overwrite, Run, split_list
from bayesgait.core._errors import InputError


def run(
    folder: Run,
    items: Annotated[
        Path | None, Option(metavar="FILE", help="The pilot's table of `item`, with subjects and visits.")
    ] = None,
    subject: Annotated[str | None, Option(metavar="COLUMN", help="Its column of subjects.")] = None,
    formula: Annotated[
        str | None, Option(metavar="TERMS", help='Its arms, visits and covariates, such as "arm*visit".')
    ] = None,
    raters: Annotated[list[str] | None, Option(metavar="1,2,3,5", help="Raters of each clip.")] = None,
    clips: Annotated[list[str] | None, Option(metavar="1,2,3", help="Clips of a subject at a visit.")] = None,
    effect: Annotated[
        float | None, Option(metavar="X", help="For power: the true effect, in scores.")
    ] = None,
    effect_in_grades: Annotated[
        float | None, Option(metavar="X", help="Or as a change in the mean grade, with its sign.")
    ] = None,
    subjects: Annotated[list[str] | None, Option(metavar="24,48", help="For power: subjects in all.")] = None,
    design: Annotated[
        str | None,
        Option(
            metavar="trial|parallel|paired", help="Two arms before and after; two arms once; one group twice."
        ),
    ] = None,
    attribute: Annotated[str | None, Option(metavar="NAME", help="By default, each in turn.")] = None,
    level: Annotated[float | None, Option(metavar="0.95", help="Of the intervals.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also write the reliabilities, and any powers, here.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """From a pilot: the reliability with other numbers of raters and clips, and the power for an effect."""
    asked = {"raters": raters, "clips": clips, "subjects": subjects}
    counts: dict[str, Any] = {name: _counts(name, given) for name, given in asked.items() if given}

    from bayesgait.analysis._plan import plan
    from bayesgait.tables._write import check_writable, write_table

    if out is not None:
        check_writable(out, overwrite)
    found = plan(
        folder,
        items,
        subject=subject,
        formula=formula,
        effect=effect,
        effect_in_grades=effect_in_grades,
        design=design,
        attribute=attribute,
        level=level,
        **counts,
    )
    if out is not None:
        table = found.reliability
        if len(found.power):
            table = table.merge(found.power.rename(columns={"lower": "power_lower", "upper": "power_upper"}))
        write_table(table, out, overwrite=overwrite)
    print(found.summary())


def _counts(name: str, given: list[str]) -> list[int]:
    try:
        return [int(part) for part in split_list(",".join(given)) or ()]
    except ValueError:
        raise InputError(f"--{name} takes whole numbers, such as 4,8, not {','.join(given)!r}.") from None
