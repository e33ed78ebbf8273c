"""``bayesgait cross-validate``."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli import _options as options
from bayesgait.cli._console import progress_bars
from bayesgait.cli._pose_options import with_pose_options
from bayesgait.cli._table_options import with_table_options


@with_table_options
@with_pose_options
def run(
    labels: Annotated[
        list[Path], Argument(metavar="LABELS...", help="Tables of judgements, each of one kind.")
    ],
    silhouettes: options.Silhouettes = None,
    features: options.Features = None,
    kernel: options.Kernel = None,
    views: options.Views = None,
    by: Annotated[
        str | None, Option(metavar="item|annotator", help="What to hold out. By default items, given inputs.")
    ] = None,
    items: options.Items = None,
    subject: options.Subject = None,
    annotators: Annotated[Path | None, Option(metavar="FILE", help="As in fit.")] = None,
    formula: Annotated[list[str] | None, Option(metavar="TERMS", help="As in fit.")] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Keeps items in one fold, in place of the subject.")
    ] = None,
    folds: Annotated[int | None, Option(metavar="N", help="5, or fewer if the groups are fewer.")] = None,
    engine: Annotated[str | None, Option(metavar="svi|ep|nuts|paper", help="As in fit.")] = None,
    config: Annotated[Path | None, Option(metavar="RECIPE.toml", help="Settings, as in fit.")] = None,
    jobs: Annotated[int, Option(min=1, metavar="N", help="Folds to run at once.")] = 1,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the out-of-fold predictions.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    seed: options.Seed = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    *,
    poses: Any,
    reading: dict[str, Any],
) -> None:
    """Measure how well a fit predicts new items, subjects or annotators, beside a fit without inputs."""
    from bayesgait.analysis._cross_validate import cross_validate
    from bayesgait.tables._read_labels import read_labels
    from bayesgait.tables._write import check_writable, write_table

    if out is not None:
        check_writable(out, overwrite)
    with progress_bars() as progress:
        found = cross_validate(
            [read_labels(path, **reading) for path in labels],
            silhouettes=silhouettes,
            poses=poses,
            features=features,
            kernel=kernel,
            views=options.split_list(views),
            by=by,
            items=items,
            subject=subject,
            annotators=annotators,
            formula=" + ".join(formula) if formula else None,
            group=group,
            folds=folds,
            engine=engine,
            config=config,
            seed=seed,
            device=device,
            jobs=jobs,
            progress=progress,
        )
    if out is not None:
        write_table(found.predictions, out, overwrite=overwrite)
    facts = {name: getattr(found, name) for name in ("by", "folds", "units", "labels", "note")}
    measures = json.loads(found.measures.to_json(orient="records"))
    print(json.dumps(facts | {"measures": measures}, indent=2) if as_json else found.summary())
