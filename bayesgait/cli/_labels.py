"""``bayesgait inspect`` and ``reliability``: what a table of labels shows without a fit."""

from pathlib import Path
from typing import Any

import bayesgait as bg
from bayesgait.cli._console import note, show_table
from bayesgait.cli._flags import Flag, argument, with_flags
from bayesgait.cli._options import INPUTS, ITEMS, LEVEL, SEED, SUBJECT, VIEWS
from bayesgait.cli._outputs import OVERWRITE, Outputs
from bayesgait.cli._table_options import READING
from bayesgait.core._errors import InputError

_FILES = {
    "agreement": "agreement.csv",
    "annotators": "within_annotators.csv",
    "correlations": "correlations.csv",
}


@with_flags(
    labels=argument(
        Path,
        "LABELS",
        "A table of judgements, or an annotation store. Optional with --poses.",
        required=False,
    ),
    **INPUTS,
    views=VIEWS,
    reading=READING,
)
def inspect(
    reading: dict[str, Any], poses: Any, labels: Path | None = None, views: Any = None, **inputs: Path
) -> None:
    """Show how a table of labels is understood, without fitting."""
    from bayesgait.analysis._table_summary import coverage, silhouette_ids, summarise
    from bayesgait.inputs._features import read_similarity
    from bayesgait.tables._read_labels import read_and_describe
    from bayesgait.tables._reading import Reading

    if len(inputs) + (poses is not None) > 1:
        raise InputError("Give only one of --silhouettes, --poses, --features and --kernel.")
    if views and "silhouettes" not in inputs:
        raise InputError("--views needs --silhouettes.")
    if labels is None:
        if poses is None:
            raise InputError("Give LABELS, a table of judgements; or --poses, to inspect those alone.")
        Reading(**reading).allow_only(why="no table of labels is given")
        print(bg.read_poses(poses).summary())
        return
    table, lines = read_and_describe(labels, Reading(**reading))
    lines |= summarise(table, votes=Reading(**reading).counts_votes)
    if features := inputs.get("features"):
        found = bg.read_features(features)
        lines["Features"] = f"{len(found.columns):,} columns; {coverage(table, found.items)}"
    if kernel := inputs.get("kernel"):
        lines["Similarities"] = coverage(table, read_similarity(kernel).items)
    if poses is not None:
        tracks = bg.read_poses(poses)
        lines["Poses"] = f"{coverage(table, tracks.items)}\n{tracks.summary()}"
    if silhouettes := inputs.get("silhouettes"):
        lines["Silhouettes"] = coverage(table, silhouette_ids(table, silhouettes, views))
    for title, text in lines.items():
        print(f"{title:<14}" + text.replace("\n", "\n" + " " * 14))


@with_flags(
    labels=argument(Path, "LABELS|RUN", "A table of judgements, or a run folder."),
    out=Flag(Path, "DIR", "Also write the three tables here."),
    overwrite=OVERWRITE,
    items=ITEMS,
    subject=SUBJECT,
    level=LEVEL,
    seed=SEED,
    reading=READING,
)
def reliability(
    labels: Path, reading: dict[str, Any], out: Path | None = None, overwrite: bool = False, **options: Any
) -> None:
    """Agreement between raters and within them: ICCs, kappas, SEM and MDC; and correlations."""
    from bayesgait.analysis._reliability import in_print
    from bayesgait.tables._reading import Reading

    outputs = Outputs(overwrite, **{name: out / file for name, file in _FILES.items() if out})
    if labels.is_dir():
        Reading(**reading).allow_only(why="a run's labels have been read already")
    source = labels if labels.is_dir() else bg.read_labels(labels, **reading)
    found = bg.reliability(source, votes=Reading(**reading).counts_votes, **options)
    outputs.write(**{name: getattr(found, name) for name in _FILES})
    print(found.summary())
    if len(own := found.annotators):
        print("\nEach annotator against their own repeats:")
        table = in_print(own).pivot(index=["attribute", "annotator"], columns="name", values="value")
        show_table(table.rename_axis(columns=None).reset_index())
    if out is not None:
        note(f"Wrote {', '.join(_FILES.values())} in {out}.")
