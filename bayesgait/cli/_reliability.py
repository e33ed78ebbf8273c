"""``bayesgait reliability``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli._console import note, show_table
from bayesgait.cli._options import Overwrite, Seed
from bayesgait.cli._table_options import with_table_options

_TABLES = ("agreement", "annotators", "correlations")
_FILES = ("agreement.csv", "within_annotators.csv", "correlations.csv")


@with_table_options
def run(
    labels: Annotated[Path, Argument(metavar="LABELS|RUN", help="A table of judgements, or a run folder.")],
    reading: dict[str, Any],
    items: Annotated[Path | None, Option(metavar="FILE", help="A table of `item`, with its subject.")] = None,
    subject: Annotated[str | None, Option(metavar="COLUMN", help="The subjects' column of --items.")] = None,
    level: Annotated[float | None, Option(metavar="0.95", help="Of the intervals.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write the three tables here.")] = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Agreement between raters and within them: ICCs, kappas, SEM and MDC; and correlations."""
    from bayesgait.analysis._reliability import in_print, reliability
    from bayesgait.tables._read_labels import read_labels
    from bayesgait.tables._reading import Reading
    from bayesgait.tables._write import check_writable, write_table

    targets = {} if out is None else {name: out / file for name, file in zip(_TABLES, _FILES, strict=True)}
    for path in targets.values():
        check_writable(path, overwrite)
    if labels.is_dir():
        Reading(**reading).allow_only(why="a run's labels have been read already")
    source = labels if labels.is_dir() else read_labels(labels, **reading)
    votes = "counts" in reading or bool(reading.get("columns", {}).get("count"))
    found = reliability(source, items=items, subject=subject, votes=votes, level=level, seed=seed)
    for name, path in targets.items():
        write_table(getattr(found, name), path, overwrite=overwrite)
    print(found.summary())
    if len(own := found.annotators):
        print("\nEach annotator against their own repeats:")
        table = in_print(own).pivot(index=["attribute", "annotator"], columns="name", values="value")
        show_table(table.rename_axis(columns=None).reset_index())
    if out is not None:
        note(f"Wrote {', '.join(_FILES)} in {out}.")
