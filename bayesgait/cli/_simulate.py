"""``bayesgait simulate`` and ``demo``: studies whose truth is known."""

from enum import StrEnum
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesgait as bg
from bayesgait.cli._console import note, progress_bars, show_table
from bayesgait.cli._flags import Flag, argument, split_list, with_flags
from bayesgait.cli._options import DEVICE, SEED
from bayesgait.cli._outputs import OVERWRITE
from bayesgait.core._errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Kind = StrEnum("Kind", ["comparisons", "ratings", "classes"])
Inputs = StrEnum("Inputs", ["silhouettes", "poses", "features", "none"])
_WALKERS, _NEW_WALKERS, _ANSWERS = 120, 40, 3


@with_flags(
    kind=argument(Kind, None, "What the annotators are asked."),
    out=Flag(Path, "DIR", "The folder to write.", required=True),
    inputs=Flag(Inputs, None, "By default silhouettes, and for classes features.", parse=str),
    overwrite=OVERWRITE,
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
def simulate(kind: Kind, out: Path, overwrite: bool = False, **given: Any) -> None:
    """Write simulated items and labels, with the truth behind them."""
    from bayesgait.simulate._walkers import ATTRIBUTES
    from bayesgait.simulate._write import check_folder, write_simulation

    check_folder(out, overwrite=overwrite)
    make = getattr(bg.simulate, f"simulate_{kind}")
    for name in given.keys() - signature(make).parameters.keys():
        raise InputError(f"--{name} does not apply to {kind}.")
    inputs = given.get("inputs", "features" if kind is Kind.classes else "silhouettes")
    given["inputs"] = None if inputs == "none" else inputs
    if kind is not Kind.classes:
        given["attributes"] = ATTRIBUTES
    simulation = make(**given)
    written = write_simulation(simulation, out, overwrite=overwrite)
    print(f"Wrote {len(simulation.labels):,} simulated labels to {out}: {', '.join(written)}")


@with_flags(
    out=Flag(Path, "DIR", "The folder to write.", default=Path("demo")),
    overwrite=OVERWRITE,
    seed=SEED,
    device=DEVICE,
)
def demo(
    out: Path = Path("demo"), overwrite: bool = False, seed: int | None = None, device: str = "auto"
) -> None:
    """Simulate walkers and annotators, fit them, and set the results beside the truth."""
    from bayesgait.core._runtime import resolve_device
    from bayesgait.simulate._walkers import ATTRIBUTES
    from bayesgait.simulate._write import check_folder, write_simulation

    check_folder(out, overwrite=overwrite)
    resolve_device(device)
    note("Simulating walkers ...")
    study = bg.simulate.simulate_comparisons(
        items=_WALKERS,
        new_items=_NEW_WALKERS,
        attributes=ATTRIBUTES,
        answers=_ANSWERS,
        inputs="silhouettes",
        seed=seed or 0,
    )
    write_simulation(study, out, overwrite=overwrite)
    walks, folder = study.silhouettes, out / "run"
    with progress_bars() as progress:
        result = bg.fit(
            study.labels,
            silhouettes=walks,
            seed=seed,
            device=device,
            out=folder,
            overwrite=overwrite,
            progress=progress,
        )
        scores = result.predict(silhouettes=walks, device=device, progress=progress)
        bg.check(folder, silhouettes=walks, progress=progress)

    print(
        f"All of this data is simulated: {len(study.annotators)} annotators compared {_WALKERS} walkers, "
        f"and {_NEW_WALKERS} more were held back.\n\nScores against the truth:"
    )
    show_table(_recovery(scores.merge(study.truth, on=["item", "attribute"])))
    print("\nAnnotators against their planted habits:")
    show_table(study.annotators.merge(result.annotators())[["annotator", "habit", "verdict", "reliability"]])
    print(f"\nOpen {folder / 'report.html'}. The simulated files are in {out}, to try the commands on.")


def _recovery(table: "pd.DataFrame") -> "pd.DataFrame":
    import numpy as np
    import pandas as pd

    rows = []
    for attribute, own in table.groupby("attribute"):
        seen, new = own[own["seen"]], own[~own["seen"]]
        # The truth has a unit of its own; the judged walkers give the conversion.
        truth = np.polyval(np.polyfit(seen["score"], seen["mean"], 1), new["score"])
        held = (new["lower"] <= truth) & (truth <= new["upper"])
        rows.append(
            {
                "attribute": attribute,
                "Spearman, judged": seen["mean"].corr(seen["score"], "spearman"),
                "Spearman, held back": new["mean"].corr(new["score"], "spearman"),
                "90% intervals hold": f"{held.sum()} of {len(new)}",
            }
        )
    return pd.DataFrame(rows)
