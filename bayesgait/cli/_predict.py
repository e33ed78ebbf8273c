"""``bayesgait predict``."""

from pathlib import Path
from typing import Any

import bayesgait as bg
from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._flags import Flag, argument, with_flags
from bayesgait.cli._options import DEVICE, INPUTS, ITEM_DEPTH, ITEMS, OUT, RUN, VIEWS
from bayesgait.cli._outputs import Outputs, writes
from bayesgait.cli._table_options import QUERY_READING, READING
from bayesgait.core._errors import InputError, name_list


@with_flags(
    run=RUN,
    queries=argument(Path, "[QUERIES]", "Questions whose answers to predict.", required=False),
    outputs=writes(
        out=OUT,
        subjects_out="Write each subject's score here.",
        draws_out="Write the scores' joint draws here.",
    ),
    labels=Flag(Path, "FILE", "A few labels of the new items, to update their scores."),
    items=ITEMS,
    videos=Flag(Path, "PATH", "A video, or a folder of them, to extract as the run's were."),
    **INPUTS,
    views=VIEWS,
    item_depth=ITEM_DEPTH,
    device=DEVICE,
    reading=READING,
)
def predict(run: Path, outputs: Outputs, reading: dict[str, Any], **options: Any) -> None:
    """Score or classify every item in the inputs, or predict the answers to QUERIES."""
    from bayesgait.runs._reading import read_like
    from bayesgait.tables._queries import read_queries

    queries, labels = options.pop("queries", None), options.pop("labels", None)
    jointly = outputs.paths.keys() & {"subjects_out", "draws_out"}
    if queries is None and labels is None and reading:
        raise InputError("Options for reading a table need QUERIES or --labels, and neither was given.")
    if queries is not None and reading.keys() - QUERY_READING.flags.keys():
        raise InputError(
            "QUERIES hold no answers. To read them, only --kind, --scale, --column, --id-pattern, "
            "--sheet and --encoding apply."
        )
    fit = bg.load(run)
    if "scale" in reading:
        _check_scale(fit.labels, reading["scale"])
    if jointly and (queries is not None or fit.labels.kind == "classes"):
        raise InputError("--subjects-out and --draws-out are for the scores of items, with no QUERIES.")
    if "subjects_out" in jointly and ("items" not in options or fit.posterior.study.subject is None):
        raise InputError("--subjects-out needs --items, and a run that was fitted with subjects.")
    options["labels"] = labels and read_like(fit.posterior, labels, **reading)
    kind = {"kind": fit.labels.kind} if len(fit.posterior.by_table) == 1 else {}
    with progress_bars() as progress:
        if jointly:
            found = fit.predict_jointly(**options, progress=progress)
            outputs.write(subjects_out=found.subjects, draws_out=found.draws)
            table = found.items
        else:
            asked = queries and read_queries(queries, **kind | reading)
            table = fit.predict(asked, **options, progress=progress)
    outputs.write(out=table)
    if queries is None and table["unfamiliar"].any():
        strange, items = table.loc[table["unfamiliar"], "item"].nunique(), table["item"].nunique()
        note(f"Warning: {strange:,} of {items:,} items are unlike anything in training; see `unfamiliar`.")
    print(f"Wrote {len(table):,} rows to {outputs.paths['out']}.")


def _check_scale(labels: "bg.Labels", declared: Any) -> None:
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
