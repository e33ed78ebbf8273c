"""``bayesgait reliability``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli._console import note, show_table
from bayesgait.cli._flags import with_flags
from bayesgait.cli._options import ITEMS, LEVEL, SEED, SUBJECT, Overwrite
from bayesgait.cli._outputs import Outputs
from bayesgait.cli._table_options import READING, counts_votes

_FILES = {
    "agreement": "agreement.csv",
    "annotators": "within_annotators.csv",
    "correlations": "correlations.csv",
}


@with_flags(items=ITEMS, subject=SUBJECT, level=LEVEL, seed=SEED, reading=READING)
def run(
    labels: Annotated[Path, Argument(metavar="LABELS|RUN", help="A table of judgements, or a run folder.")],
    reading: dict[str, Any],
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write the three tables here.")] = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Agreement between raters and within them: ICCs, kappas, SEM and MDC; and correlations."""
    from bayesgait.analysis._reliability import in_print, reliability
    from bayesgait.tables._read_labels import read_labels
    from bayesgait.tables._reading import Reading

    outputs = Outputs(overwrite, **{name: out and out / file for name, file in _FILES.items()})
    if labels.is_dir():
        Reading(**reading).allow_only(why="a run's labels have been read already")
    source = labels if labels.is_dir() else read_labels(labels, **reading)
    found = reliability(source, votes=counts_votes(reading), **options)
    outputs.write(**{name: getattr(found, name) for name in _FILES})
    print(found.summary())
    if len(own := found.annotators):
        print("\nEach annotator against their own repeats:")
        table = in_print(own).pivot(index=["attribute", "annotator"], columns="name", values="value")
        show_table(table.rename_axis(columns=None).reset_index())
    if out is not None:
        note(f"Wrote {', '.join(_FILES.values())} in {out}.")
