"""``bayesgait fit``."""

import tomllib
from functools import partial
from pathlib import Path
from typing import Any

import bayesgait as bg
from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._flags import Flag, Group, repeated, split_pairs, switch, with_flags
from bayesgait.cli._options import CONFIG, DEVICE, ENGINE, INPUTS, SEED, STUDY, TABLES, VIEWS
from bayesgait.cli._outputs import OVERWRITE
from bayesgait.cli._table_options import READING
from bayesgait.core._errors import InputError

_SETTINGS = {
    "level": Flag(float, "0.9", "Of the intervals in the run's tables."),
    "total": switch("For ratings, add each item's total grade."),
    "engine": ENGINE,
    "config": CONFIG,
    "set": repeated("KEY=VALUE", "One setting, such as svi.max_steps=9000."),
    "per_attribute": switch("Give annotators separate habits for each attribute."),
    "train": Flag(
        bool,
        None,
        "By default it is trained, unless it has --encoder-weights.",
        name="--train-encoder/--freeze-encoder",
    ),
    "seed": SEED,
}
# In order of precedence: the first that is given lends its scales to the new tables.
_EARLIER = {
    "anchor": Flag(Path, "RUN", "Score new items on this earlier run's scale."),
    "add_to": Flag(Path, "RUN", "Add these labels to an earlier run's study."),
    "start": Flag(Path, "RUN", "Continue from an earlier fit.", name="--from"),
}


def _config(**flags: Any) -> dict[str, Any]:
    """The recipe, overridden by ``--set``, and that by the other flags."""
    from bayesgait.core._settings import read_settings

    recipe, entries = flags.pop("config", None), flags.pop("set", ())
    flags["scores"] = {"per_attribute": flags.pop("per_attribute", None)}
    flags["encoder"] = {"train": flags.pop("train", None)}
    return read_settings(recipe, *map(_setting, entries), flags).model_dump(exclude_unset=True)


def _setting(text: str) -> dict[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as svi.max_steps=9000, not {text!r}.")
    try:
        nested: Any = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        nested = value.strip()
    for part in reversed(key.strip().split(".")):
        nested = {part: nested}
    return nested


@with_flags(
    labels=TABLES,
    out=Flag(Path, "RUN", "The run folder to write.", required=True),
    overwrite=OVERWRITE,
    **INPUTS,
    views=VIEWS,
    **STUDY,
    baseline=repeated("GROUP", "The group that a column's effects are measured from."),
    priors=repeated(
        "NAME=PRIOR",
        'Such as "sd_subject=HalfNormal(1)".',
        name="--prior",
        parse=partial(split_pairs, "--prior"),
    ),
    gold=Flag(Path, "FILE", "Known classes: `item, label`."),
    trust=repeated("ANNOTATOR", "One who uses the scale the right way round."),
    config=Group(_SETTINGS, _config),
    encoder_weights=Flag(Path, "PATH", "A GaitSet checkpoint, or an earlier run."),
    earlier=Group(_EARLIER),
    resume=switch("Continue this same command, after an interruption."),
    device=DEVICE,
    reading=READING,
)
def fit(
    labels: list[Path], out: Path, earlier: dict[str, Path], reading: dict[str, Any], **options: Any
) -> None:
    """Fit scores or classes, and each annotator's habits."""
    from bayesgait.runs._reading import read_on_scales

    runs = {path: bg.load(path) for path in earlier.values()}
    options |= {name: runs[path] for name, path in earlier.items()}
    known = [own.labels for own in next(iter(runs.values())).posterior.by_table] if runs else []
    tables = [read_on_scales(path, known, **reading) for path in labels]

    from bayesgait.engines._parallel import is_first
    from bayesgait.runs._run import snapshot_folder

    try:
        with progress_bars() as progress:
            result = bg.fit(tables, **options, out=out, progress=progress)
    except KeyboardInterrupt:
        if snapshot_folder(out).is_dir():
            note("Repeat the command with --resume to continue from the last snapshot.")
        raise
    if is_first():
        print(f"{result.summary()}\n\nWrote {out}. Next: bayesgait check {out}")
