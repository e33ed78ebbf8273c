from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli import _options as options
from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._pose_options import with_pose_options
from bayesgait.cli._table_options import split_pairs, with_table_options
from bayesgait.core._errors import InputError


@with_table_options
@with_pose_options
def run(
    labels: Annotated[
        list[Path],
        Argument(metavar="LABELS...", help="Tables of judgements, each of one kind, or annotation stores."),
    ],
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to write.")],
    reading: dict[str, Any],
    silhouettes: options.Silhouettes = None,
    features: options.Features = None,
    kernel: options.Kernel = None,
    views: options.Views = None,
    items: options.Items = None,
    subject: options.Subject = None,
    annotators: Annotated[
        Path | None, Option(metavar="FILE", help="A table of `annotator`, with their traits.")
    ] = None,
    formula: Annotated[
        list[str] | None,
        Option(metavar="TERMS", help='The study\'s effects, such as "arm*visit + age + (1|site)".'),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        Option(metavar="GROUP", help="The group that a column's effects are measured from. May be repeated."),
    ] = None,
    prior: Annotated[
        list[str] | None,
        Option(metavar="NAME=PRIOR", help='Such as "sd_subject=HalfNormal(1)". May be repeated.'),
    ] = None,
    gold: Annotated[Path | None, Option(metavar="FILE", help="Known classes: `item, label`.")] = None,
    trust: Annotated[
        list[str] | None,
        Option(metavar="ANNOTATOR", help="One who uses the scale the right way round. May be repeated."),
    ] = None,
    level: Annotated[
        float | None, Option(metavar="0.9", help="Of the intervals in the run's tables.")
    ] = None,
    total: Annotated[bool, Option("--total", help="For ratings, add each item's total grade.")] = False,
    engine: Annotated[
        str | None, Option(metavar="svi|ep|nuts|paper", help="By default the one that suits the data.")
    ] = None,
    config: Annotated[Path | None, Option(metavar="RECIPE.toml", help="Settings.")] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="One setting, such as svi.max_steps=9000. May be repeated."
        ),
    ] = None,
    per_attribute: Annotated[
        bool, Option("--per-attribute", help="Give annotators separate habits for each attribute.")
    ] = False,
    encoder_weights: Annotated[
        Path | None, Option(metavar="PATH", help="A GaitSet checkpoint, or an earlier run.")
    ] = None,
    train_encoder: Annotated[
        bool | None,
        Option(
            "--train-encoder/--freeze-encoder",
            help="By default it is trained, unless it has --encoder-weights.",
            show_default=False,
        ),
    ] = None,
    start: Annotated[
        Path | None, Option("--from", metavar="RUN", help="Continue from an earlier fit.")
    ] = None,
    anchor: Annotated[
        Path | None, Option(metavar="RUN", help="Score new items on this earlier run's scale.")
    ] = None,
    add_to: Annotated[
        Path | None, Option(metavar="RUN", help="Add these labels to an earlier run's study.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue this same command, after an interruption.")
    ] = False,
    seed: options.Seed = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    *,
    poses: Any,
) -> None:
    """Fit scores or classes, and each annotator's habits."""
    from bayesgait.core._settings import read_settings
    from bayesgait.runs._reading import read_on_scales

    flags = {"scores": {"per_attribute": per_attribute or None}, "encoder": {"train": train_encoder}}
    recipe = read_settings(
        config,
        *map(_setting, settings or ()),
        flags,
        {"engine": engine, "seed": seed, "level": level, "total": total or None},
    )
    earlier: dict[Path | None, Any] = {}
    if runs := [run for run in (anchor, add_to, start) if run is not None]:
        from bayesgait.api._load import load

        earlier = {run: load(run) for run in runs}
    known = [own.labels for run in runs[:1] for own in earlier[run].posterior.by_table]
    tables = [read_on_scales(path, known, **reading) for path in labels]

    from bayesgait.api._fit import fit
    from bayesgait.engines._parallel import is_first
    from bayesgait.runs._run import snapshot_folder

    try:
        with progress_bars() as progress:
            result = fit(
                tables,
                silhouettes=silhouettes,
                poses=poses,
                features=features,
                kernel=kernel,
                views=options.split_list(views),
                items=items,
                subject=subject,
                annotators=annotators,
                formula=" + ".join(formula) if formula else None,
                baseline=baseline,
                priors=split_pairs("--prior", prior or ()),
                gold=gold,
                trust=trust,
                config=recipe.model_dump(exclude_unset=True),
                device=device,
                encoder_weights=encoder_weights,
                start=earlier.get(start),
                anchor=earlier.get(anchor),
                add_to=earlier.get(add_to),
                out=out,
                overwrite=overwrite,
                resume=resume,
                progress=progress,
            )
    except KeyboardInterrupt:
        if snapshot_folder(out).is_dir():
            note("Repeat the command with --resume to continue from the last snapshot.")
        raise
    if is_first():
        print(f"{result.summary()}\n\nWrote {out}. Next: bayesgait check {out}")


def _setting(text: str) -> dict[str, Any]:
    import tomllib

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
