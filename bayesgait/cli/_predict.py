from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bayesgait.cli import _options as options
from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._pose_options import with_pose_options
from bayesgait.cli._table_options import OF_QUERIES, with_table_options
from bayesgait.core._errors import InputError, name_list

if TYPE_CHECKING:
    from bayesgait.core._labels import Labels


@with_table_options
@with_pose_options
def run(
    run: options.Run,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")],
    reading: dict[str, Any],
    queries: Annotated[
        Path | None, Argument(metavar="[QUERIES]", help="Questions whose answers to predict.")
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="A few labels of the new items, to update their scores.")
    ] = None,
    items: options.Items = None,
    subjects_out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each subject's score here.")
    ] = None,
    draws_out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write the scores' joint draws here.")
    ] = None,
    videos: Annotated[
        Path | None,
        Option(metavar="PATH", help="A video, or a folder of them, to extract as the run's were."),
    ] = None,
    silhouettes: options.Silhouettes = None,
    features: options.Features = None,
    kernel: options.Kernel = None,
    views: options.Views = None,
    item_depth: options.ItemDepth = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    *,
    poses: Any,
) -> None:
    """Score or classify every item in the inputs, or predict the answers to QUERIES."""
    from bayesgait.api._load import load
    from bayesgait.runs._reading import read_like
    from bayesgait.tables._queries import read_queries
    from bayesgait.tables._write import check_writable, write_table

    more = {
        name: path for name, path in (("subjects", subjects_out), ("draws", draws_out)) if path is not None
    }
    if len({path.resolve() for path in (out, *more.values())}) <= len(more):
        raise InputError("--out, --subjects-out and --draws-out are separate tables, and need a file each.")
    for path in (out, *more.values()):
        check_writable(path, overwrite)
    if queries is None and labels is None and reading:
        raise InputError("Options for reading a table need QUERIES or --labels, and neither was given.")
    if queries is not None and reading.keys() - set(OF_QUERIES):
        raise InputError(
            "QUERIES hold no answers. To read them, only --kind, --scale, --column, --id-pattern, "
            "--sheet and --encoding apply."
        )
    fit = load(run)
    if "scale" in reading:
        _check_scale(fit.labels, reading["scale"])
    if more and (queries is not None or fit.labels.kind == "classes"):
        raise InputError("--subjects-out and --draws-out are for the scores of items, with no QUERIES.")
    if subjects_out is not None and (items is None or fit.posterior.study.subject is None):
        raise InputError("--subjects-out needs --items, and a run that was fitted with subjects.")
    given = {
        "silhouettes": silhouettes,
        "poses": poses,
        "features": features,
        "kernel": kernel,
        "videos": videos,
    }
    given |= {"items": items, "views": options.split_list(views), "item_depth": item_depth, "device": device}
    given["labels"] = labels and read_like(fit.posterior, labels, **reading)
    kind = {"kind": fit.labels.kind} if len(fit.posterior.by_table) == 1 else {}
    with progress_bars() as progress:
        if more:
            table = (found := fit.predict_jointly(**given, progress=progress)).items
            for name, path in more.items():
                write_table(getattr(found, name), path, overwrite=overwrite)
        else:
            table = fit.predict(
                queries and read_queries(queries, **kind | reading), **given, progress=progress
            )
    write_table(table, out, overwrite=overwrite)
    if queries is None and table["unfamiliar"].any():
        strange, items = table.loc[table["unfamiliar"], "item"].nunique(), table["item"].nunique()
        note(f"Warning: {strange:,} of {items:,} items are unlike anything in training; see `unfamiliar`.")
    print(f"Wrote {len(table):,} rows to {out}.")


def _check_scale(labels: "Labels", declared: Any) -> None:
    """Answers are predicted on the run's scale, so another one cannot be had."""
    from bayesgait.core._labels import attribute_scales
    from bayesgait.tables._attribute_scales import parse_scales

    scales = parse_scales(labels.kind, declared)
    for attribute, own in zip(labels.attributes, attribute_scales(labels), strict=True):
        if (asked := scales.of(attribute)) and set(map(str, asked.grades)) != set(map(str, own)):
            raise InputError(
                f"The run's answers are {name_list(own, 12)}, and --scale gives "
                f"{name_list(asked.grades, 12)}. "
                "Leave --scale out, or fit again on that scale."
            )
