from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli import _options as options
from bayesgait.core._errors import InputError


class Kind(StrEnum):
    comparisons = "comparisons"
    ratings = "ratings"
    classes = "classes"


class Inputs(StrEnum):
    silhouettes = "silhouettes"
    poses = "poses"
    features = "features"
    none = "none"


def run(
    kind: Annotated[Kind, Argument(help="What the annotators are asked.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    items: Annotated[int | None, Option(min=2, metavar="N", help="Items with training labels.")] = None,
    pairs: Annotated[int | None, Option(min=1, metavar="N", help="Pairs compared.")] = None,
    grades: Annotated[int | None, Option(min=2, max=21, metavar="K", help="Steps of the scale.")] = None,
    classes: Annotated[int | None, Option(min=2, metavar="C", help="Classes.")] = None,
    hard: Annotated[
        float | None, Option(metavar="SHARE", help="Classes: items on which annotators err together.")
    ] = None,
    misleading: Annotated[
        float | None, Option(metavar="SHARE", help="Classes: items that everyone takes for another class.")
    ] = None,
    annotators: Annotated[
        str | None, Option(metavar="HABITS", help="Each annotator's habit, such as careful,noisy,random.")
    ] = None,
    taste: Annotated[
        float | None, Option(min=0, metavar="SD", help="Each annotator's own lasting deviation on an item.")
    ] = None,
    camps: Annotated[
        float | None, Option(min=0, metavar="SD", help="A deviation that divides the annotators in two.")
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, metavar="N", help="Times that an annotator rates an item.")
    ] = None,
    inputs: Annotated[
        Inputs | None, Option(help="By default silhouettes, and for classes features.", show_default=False)
    ] = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write simulated items and labels, with the truth behind them."""
    from inspect import signature

    from bayesgait import simulate
    from bayesgait.simulate._walkers import ATTRIBUTES
    from bayesgait.simulate._write import check_folder, write_simulation

    check_folder(out, overwrite=overwrite)
    make = getattr(simulate, f"simulate_{kind}")
    asked: dict[str, Any] = {
        "items": items,
        "pairs": pairs,
        "grades": grades,
        "classes": classes,
        "hard": hard,
        "misleading": misleading,
        "taste": taste,
        "camps": camps,
        "repeats": repeats,
        "seed": seed,
    }
    asked["annotators"] = options.split_list(annotators)
    given = {name: value for name, value in asked.items() if value is not None}
    for name in given.keys() - signature(make).parameters.keys():
        raise InputError(f"--{name} does not apply to {kind}.")
    inputs = inputs or (Inputs.features if kind is Kind.classes else Inputs.silhouettes)
    given["inputs"] = None if inputs is Inputs.none else inputs.value
    if kind is not Kind.classes:
        given["attributes"] = ATTRIBUTES
    simulation = make(**given)
    written = write_simulation(simulation, out, overwrite=overwrite)
    print(f"Wrote {len(simulation.labels):,} simulated labels to {out}: {', '.join(written)}")
