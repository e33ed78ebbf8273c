"""``bayesgait cross-validate``."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli._console import progress_bars
from bayesgait.cli._flags import Flag, with_flags
from bayesgait.cli._options import CONFIG, DEVICE, ENGINE, INPUTS, SEED, STUDY, VIEWS, Json, Overwrite, Tables
from bayesgait.cli._outputs import Outputs
from bayesgait.cli._table_options import READING


@with_flags(
    **INPUTS,
    views=VIEWS,
    by=Flag(str, "item|annotator", "What to hold out. By default items, given inputs."),
    **STUDY,
    group=Flag(str, "COLUMN", "Keeps items in one fold, in place of the subject."),
    folds=Flag(int, "N", "5, or fewer if the groups are fewer."),
    engine=ENGINE,
    config=CONFIG,
    jobs=Flag(int, "N", "Folds to run at once.", min=1, default=1),
    seed=SEED,
    device=DEVICE,
    reading=READING,
)
def run(
    labels: Tables,
    reading: dict[str, Any],
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the out-of-fold predictions.")] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Measure how well a fit predicts new items, subjects or annotators, beside a fit without inputs."""
    from bayesgait.analysis._cross_validate import cross_validate
    from bayesgait.tables._read_labels import read_labels

    outputs = Outputs(overwrite, out=out)
    tables = [read_labels(path, **reading) for path in labels]
    with progress_bars() as progress:
        found = cross_validate(tables, **options, progress=progress)
    outputs.write(out=found.predictions)
    facts = {name: getattr(found, name) for name in ("by", "folds", "units", "labels", "note")}
    measures = json.loads(found.measures.to_json(orient="records"))
    print(json.dumps(facts | {"measures": measures}, indent=2) if as_json else found.summary())
