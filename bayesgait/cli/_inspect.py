"""``bayesgait inspect``."""

from typing import Any

from bayesgait.cli._options import Features, Kernel, LabelsFile, Silhouettes, Views, split_list
from bayesgait.cli._table_options import with_table_options
from bayesgait.core._errors import InputError


@with_table_options
def run(
    labels: LabelsFile,
    silhouettes: Silhouettes = None,
    features: Features = None,
    kernel: Kernel = None,
    views: Views = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Show how a table of labels is understood, without fitting."""
    from bayesgait.analysis._table_summary import coverage, silhouette_ids, summarise
    from bayesgait.inputs._features import read_features, read_similarity
    from bayesgait.tables._read_labels import read_and_describe
    from bayesgait.tables._reading import Reading

    if sum(given is not None for given in (silhouettes, features, kernel)) > 1:
        raise InputError("Give only one of --silhouettes, --features and --kernel.")
    if views and not silhouettes:
        raise InputError("--views needs --silhouettes.")
    table, lines = read_and_describe(labels, Reading(**reading))
    lines |= summarise(table)
    if features:
        found = read_features(features)
        lines["Features"] = f"{len(found.columns):,} columns; {coverage(table, found.items)}"
    if kernel:
        lines["Similarities"] = coverage(table, read_similarity(kernel).items)
    if silhouettes:
        lines["Silhouettes"] = coverage(table, silhouette_ids(table, silhouettes, split_list(views)))
    for title, text in lines.items():
        print(f"{title:<14}" + text.replace("\n", "\n" + " " * 14))
