"""``bayesgait evaluate``, ``cross-validate`` and ``compare``: how well a fit predicts what it did not see."""

import json
from pathlib import Path
from typing import Any

import bayesgait as bg
from bayesgait.cli._console import progress_bars, show_table
from bayesgait.cli._flags import Flag, argument, switch, with_flags
from bayesgait.cli._options import CONFIG, DEVICE, ENGINE, INPUTS, ITEMS, RUN, SEED, STUDY, TABLES, VIEWS
from bayesgait.cli._outputs import Outputs, writes
from bayesgait.cli._table_options import READING
from bayesgait.core._errors import InputError

_JSON = switch("Print JSON.", name="--json")


@with_flags(
    run=RUN,
    labels=argument(Path, "[LABELS]", "Held-out labels.", required=False),
    as_json=_JSON,
    **INPUTS,
    views=VIEWS,
    items=ITEMS,
    truth=Flag(Path, "FILE", "`item, attribute, score` or `item, label`."),
    against=Flag(Path, "RUN", "Another run of comparisons, for a paired t-test."),
    device=DEVICE,
    reading=READING,
)
def evaluate(
    run: Path, reading: dict[str, Any], labels: Path | None = None, as_json: bool = False, **options: Any
) -> None:
    """Measure a run against held-out labels, or against the truth."""
    from bayesgait.runs._reading import read_like

    if labels is None and reading:
        raise InputError("Options for reading a table need LABELS, and none were given.")
    fit = bg.load(run)
    held_out = None if labels is None else read_like(fit.posterior, labels, **reading)
    with progress_bars() as progress:
        found = bg.evaluate(fit, held_out, **options, progress=progress)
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


@with_flags(
    labels=TABLES,
    outputs=writes(out="Write the out-of-fold predictions."),
    as_json=_JSON,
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
def cross_validate(
    labels: list[Path], reading: dict[str, Any], outputs: Outputs, as_json: bool = False, **options: Any
) -> None:
    """Measure how well a fit predicts new items, subjects or annotators, beside a fit without inputs."""
    tables = [bg.read_labels(path, **reading) for path in labels]
    with progress_bars() as progress:
        found = bg.cross_validate(tables, **options, progress=progress)
    outputs.write(out=found.predictions)
    facts = {name: getattr(found, name) for name in ("by", "folds", "units", "labels", "note")}
    measures = json.loads(found.measures.to_json(orient="records"))
    print(json.dumps(facts | {"measures": measures}, indent=2) if as_json else found.summary())


@with_flags(
    runs=argument(list[Path], "RUN...", "Runs that were fitted to the same labels."),
    outputs=writes(out="Also write the table here."),
    by=Flag(str, "label|subject|item|annotator", "What to leave out. All but label refit.", default="label"),
    folds=Flag(int, "5", "The refits of each run."),
    **INPUTS,
)
def compare(runs: list[Path], outputs: Outputs, **options: Any) -> None:
    """Rank runs by how well each would predict a label left out (PSIS-LOO), or a new subject or annotator.

    A higher elpd is better. A difference of less than twice its standard error is no clear win.
    """
    with progress_bars() as progress:
        table = bg.compare(runs, **options, progress=progress)
    outputs.write(out=table)
    show_table(table)
    if len(table) > 1:
        best, second = table.iloc[0], table.iloc[1]
        clear = -second["difference"] > max(4, 2 * second["difference_se"])
        verdict = "predicts better" if clear else "is not clearly better"
        print(f"\n{best['run']} {verdict} than {second['run']}.")
