"""The index of a folder of passes, and the recipe that it records. Reading one needs no extra."""

import csv
import os
from pathlib import Path
from typing import Any, NamedTuple

from bayesgait.core._errors import InputError
from bayesgait.tables._write import unguard

INDEX = "index.csv"
Row = dict[str, Any]
_COLUMNS = {"item", "video", "pass", "direction", "frames", "first_frame", "last_frame", "frame_rate"}
_FIRST_RELEASE = {"quality": "", "faults": "", "method": "background", "species": "person", "weights": ""}
"""The columns that release 1 did not write, as they are for its passes."""


class Recipe(NamedTuple):
    """All that must be the same for two passes to be comparable."""

    method: str
    species: str
    weights: str
    """The networks' digest, or nothing."""
    frame_rate: float

    @classmethod
    def of(cls, row: Row) -> "Recipe":
        return cls(*(row[name] for name in cls._fields))


def read_index(folder: Path) -> list[Row]:
    """The rows, with any columns that the user has added. Without an index there are none."""
    path = folder / INDEX
    if not path.exists():
        return []
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [
                {key: unguard(cell) for key, cell in row.items() if key}
                for row in csv.DictReader(file, restval="")
            ]
        if rows and rows[0].keys() >= _COLUMNS:
            return [
                row
                | {name: row.get(name) or value for name, value in _FIRST_RELEASE.items()}
                | {"frame_rate": float(row["frame_rate"])}
                for row in rows
            ]
    except (ValueError, csv.Error, IsADirectoryError):
        pass
    raise InputError(f"{path} is not an index of passes, so it is left alone. Use another --out.")


def passes_in(silhouettes: object) -> list[Row]:
    """The index's rows if these silhouettes are a folder that `extract` wrote, and otherwise none."""
    try:
        return read_index(Path(silhouettes)) if isinstance(silhouettes, str | os.PathLike) else []
    except InputError:
        return []


def recipe_of(silhouettes: object) -> Recipe | None:
    rows = passes_in(silhouettes)
    return Recipe.of(rows[-1]) if rows else None
