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
    run: options.Run,
    reading: dict[str, Any],
    labels: Annotated[Path | None, Argument(metavar="[LABELS]", help="Held-out labels.")] = None,
    silhouettes: options.Silhouettes = None,
    features: options.Features = None,
    kernel: options.Kernel = None,
    views: options.Views = None,
    items: options.Items = None,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="`item, attribute, score` or `item, label`.")
    ] = None,
    against: Annotated[
        Path | None, Option(metavar="RUN", help="Another run of comparisons, for a paired t-test.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    device: options.Device = "auto",
    *,
    poses: Any,
) -> None:
    """Measure a run against held-out labels, or against the truth."""
    from bayesgait.analysis._evaluate import evaluate
    from bayesgait.api._load import load
    from bayesgait.runs._reading import read_like

    fit = load(run)
    with progress_bars() as progress:
        found = evaluate(
            fit,
            None if labels is None else read_like(fit.posterior, labels, **reading),
            items=items,
            truth=truth,
            against=against,
            silhouettes=silhouettes,
            poses=poses,
            features=features,
            kernel=kernel,
            views=options.split_list(views),
            device=device,
            progress=progress,
        )
    print(json.dumps(found, indent=2) if as_json else "\n".join(_lines(found)))


def _lines(found: dict[str, Any], depth: int = 0) -> list[str]:
    lines = []
    for name, value in found.items():
        title = f"{'  ' * depth}{name}"
        if isinstance(value, dict):
            lines += [title, *_lines(value, depth + 1)]
        else:
            shown = "undefined" if value is None else f"{value:.4f}" if isinstance(value, float) else value
            lines.append(f"{title:<36} {shown}")
    return lines
