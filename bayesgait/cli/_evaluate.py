"""``bayesgait evaluate``."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from bayesgait.cli._console import progress_bars
from bayesgait.cli._flags import Flag, with_flags
from bayesgait.cli._options import DEVICE, INPUTS, ITEMS, VIEWS, Json, Run
from bayesgait.cli._table_options import READING
from bayesgait.core._errors import InputError


@with_flags(
    **INPUTS,
    views=VIEWS,
    items=ITEMS,
    truth=Flag(Path, "FILE", "`item, attribute, score` or `item, label`."),
    against=Flag(Path, "RUN", "Another run of comparisons, for a paired t-test."),
    device=DEVICE,
    reading=READING,
)
def run(
    run: Run,
    reading: dict[str, Any],
    labels: Annotated[Path | None, Argument(metavar="[LABELS]", help="Held-out labels.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Measure a run against held-out labels, or against the truth."""
    from bayesgait.analysis._evaluate import evaluate
    from bayesgait.api._load import load
    from bayesgait.runs._reading import read_like

    if labels is None and reading:
        raise InputError("Options for reading a table need LABELS, and none were given.")
    fit = load(run)
    held_out = None if labels is None else read_like(fit.posterior, labels, **reading)
    with progress_bars() as progress:
        found = evaluate(fit, held_out, **options, progress=progress)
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
