"""``bayesgait simulate``."""

from enum import StrEnum
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli._flags import Flag, split_list, with_flags
from bayesgait.cli._options import SEED, Overwrite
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


@with_flags(
    items=Flag(int, "N", "Items with training labels.", min=2),
    pairs=Flag(int, "N", "Pairs compared.", min=1),
    grades=Flag(int, "K", "Steps of the scale.", min=2, max=21),
    classes=Flag(int, "C", "Classes.", min=2),
    hard=Flag(float, "SHARE", "Classes: items on which annotators err together."),
    misleading=Flag(float, "SHARE", "Classes: items that everyone takes for another class."),
    annotators=Flag(str, "HABITS", "Each annotator's habit, such as careful,noisy,random.", parse=split_list),
    taste=Flag(float, "SD", "Each annotator's own lasting deviation on an item.", min=0),
    camps=Flag(float, "SD", "A deviation that divides the annotators in two.", min=0),
    repeats=Flag(int, "N", "Times that an annotator rates an item.", min=1),
    seed=SEED,
)
def run(
    kind: Annotated[Kind, Argument(help="What the annotators are asked.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    inputs: Annotated[
        Inputs | None, Option(help="By default silhouettes, and for classes features.", show_default=False)
    ] = None,
    overwrite: Overwrite = False,
    **given: Any,
) -> None:
    """Write simulated items and labels, with the truth behind them."""
    from bayesgait import simulate
    from bayesgait.simulate._walkers import ATTRIBUTES
    from bayesgait.simulate._write import check_folder, write_simulation

    check_folder(out, overwrite=overwrite)
    make = getattr(simulate, f"simulate_{kind}")
    for name in given.keys() - signature(make).parameters.keys():
        raise InputError(f"--{name} does not apply to {kind}.")
    inputs = inputs or (Inputs.features if kind is Kind.classes else Inputs.silhouettes)
    given["inputs"] = None if inputs is Inputs.none else inputs.value
    if kind is not Kind.classes:
        given["attributes"] = ATTRIBUTES
    simulation = make(**given)
    written = write_simulation(simulation, out, overwrite=overwrite)
    print(f"Wrote {len(simulation.labels):,} simulated labels to {out}: {', '.join(written)}")
