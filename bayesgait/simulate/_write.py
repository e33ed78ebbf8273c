"""A simulation as the files that the commands read."""

import shutil
from pathlib import Path

import numpy as np

from bayesgait.core._errors import InputError
from bayesgait.simulate._simulation import Simulation
from bayesgait.tables._write import write_table

_MARKER = "SIMULATED.txt"
_TABLES = ("labels", "test", "truth", "annotators", "features")


def check_folder(folder: Path, *, overwrite: bool) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        if not (folder / _MARKER).is_file():
            raise InputError(f"{folder} exists and holds no simulation, so it is never replaced.")
        if not overwrite:
            raise InputError(f"{folder} already holds a simulation. Pass --overwrite to replace it.")


def write_simulation(simulation: Simulation, folder: Path, *, overwrite: bool) -> list[str]:
    """Write it, and list what was written."""
    check_folder(folder, overwrite=overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).write_text(
        "Everything here is simulated: the items, the annotators and their labels.\n"
    )
    written = []
    for name in _TABLES:
        (folder / f"{name}.csv").unlink(missing_ok=True)
        if (table := getattr(simulation, name)) is not None and len(table):
            write_table(table, folder / f"{name}.csv")
            written.append(f"{name}.csv")
    shutil.rmtree(folder / "silhouettes", ignore_errors=True)
    for item, sequences in (simulation.silhouettes or {}).items():
        (folder / "silhouettes" / item).mkdir(parents=True)
        for view, frames in zip(("side", "front"), sequences, strict=False):
            np.savez_compressed(folder / "silhouettes" / item / f"{view}.npz", frames=frames)
    shutil.rmtree(folder / "poses", ignore_errors=True)
    for item, arrays in (simulation.poses or {}).items():
        (folder / "poses").mkdir(exist_ok=True)
        np.savez_compressed(folder / "poses" / f"{item}.npz", **arrays)
    return written + ["silhouettes/"] * bool(simulation.silhouettes) + ["poses/"] * bool(simulation.poses)
