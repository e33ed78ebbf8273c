"""``bayesgait inspect``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from bayesgait.cli._flags import with_flags
from bayesgait.cli._options import INPUTS, VIEWS
from bayesgait.cli._table_options import READING, counts_votes
from bayesgait.core._errors import InputError


@with_flags(**INPUTS, views=VIEWS, reading=READING)
def run(
    labels: Annotated[
        Path | None,
        Argument(
            metavar="LABELS", help="A table of judgements, or an annotation store. Optional with --poses."
        ),
    ] = None,
    silhouettes: Path | None = None,
    features: Path | None = None,
    kernel: Path | None = None,
    views: list[str] | None = None,
    *,
    poses: Any,
    reading: dict[str, Any],
) -> None:
    """Show how a table of labels is understood, without fitting."""
    from bayesgait.analysis._table_summary import coverage, silhouette_ids, summarise
    from bayesgait.inputs._features import read_features, read_similarity
    from bayesgait.tables._read_labels import read_and_describe
    from bayesgait.tables._reading import Reading

    if sum(given is not None for given in (silhouettes, poses, features, kernel)) > 1:
        raise InputError("Give only one of --silhouettes, --poses, --features and --kernel.")
    if views and not silhouettes:
        raise InputError("--views needs --silhouettes.")
    if labels is None:
        if poses is None:
            raise InputError("Give LABELS, a table of judgements; or --poses, to inspect those alone.")
        Reading(**reading).allow_only(why="no table of labels is given")
        print(_read_poses(poses).summary())
        return
    table, lines = read_and_describe(labels, Reading(**reading))
    lines |= summarise(table, votes=counts_votes(reading))
    if features:
        found = read_features(features)
        lines["Features"] = f"{len(found.columns):,} columns; {coverage(table, found.items)}"
    if kernel:
        lines["Similarities"] = coverage(table, read_similarity(kernel).items)
    if poses is not None:
        tracks = _read_poses(poses)
        lines["Poses"] = f"{coverage(table, tracks.items)}\n{tracks.summary()}"
    if silhouettes:
        lines["Silhouettes"] = coverage(table, silhouette_ids(table, silhouettes, views))
    for title, text in lines.items():
        print(f"{title:<14}" + text.replace("\n", "\n" + " " * 14))


def _read_poses(poses: Any) -> Any:
    from bayesgait.inputs.poses._read import read_poses

    return read_poses(poses)
