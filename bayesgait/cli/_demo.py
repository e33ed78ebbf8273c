"""``bayesgait demo``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from bayesgait.cli._console import note, progress_bars, show_table
from bayesgait.cli._flags import with_flags
from bayesgait.cli._options import DEVICE, SEED, Overwrite

if TYPE_CHECKING:
    import pandas as pd

_WALKERS, _NEW_WALKERS, _ANSWERS = 120, 40, 3


@with_flags(seed=SEED, device=DEVICE)
def run(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")] = Path("demo"),
    seed: int | None = None,
    device: str = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Simulate walkers and annotators, fit them, and set the results beside the truth."""
    from bayesgait.api._fit import fit
    from bayesgait.core._runtime import resolve_device
    from bayesgait.report._check import check
    from bayesgait.simulate import simulate_comparisons
    from bayesgait.simulate._walkers import ATTRIBUTES
    from bayesgait.simulate._write import check_folder, write_simulation

    check_folder(out, overwrite=overwrite)
    resolve_device(device)
    note("Simulating walkers ...")
    study = simulate_comparisons(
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
        result = fit(
            study.labels,
            silhouettes=walks,
            seed=seed,
            device=device,
            out=folder,
            overwrite=overwrite,
            progress=progress,
        )
        scores = result.predict(silhouettes=walks, device=device, progress=progress)
        check(folder, silhouettes=walks, progress=progress)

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
