"""What one round of suggestions leaves for the next, and its file."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from bayesgait.active._qlearning import Agent
from bayesgait.core._errors import InputError, name_list
from bayesgait.core._files import write_file
from bayesgait.core._labels import ITEM_COLUMNS, Kind
from bayesgait.tables._write import check_writable

FORMAT, VERSION = "bayesgait suggest", 1


@dataclass(frozen=True, eq=False)
class State:
    """Immutable; a round returns a new one.

    Attributes
    ----------
    asked
        Every question suggested so far, as text: its items, annotator and attribute.
    labels
        How many labels there were at the last round.
    waiting
        How many questions, at the end of ``asked``, were suggested since the labels last changed.
    """

    kind: Kind
    asked: tuple[tuple[str, ...], ...] = ()
    labels: NonNegativeInt = 0
    waiting: NonNegativeInt = 0
    agent: Agent = field(default_factory=Agent)

    def __post_init__(self) -> None:
        if self.waiting > len(self.asked) or {*map(len, self.asked)} - {len(self.columns)}:
            raise ValueError("the list of questions is incomplete")

    @property
    def columns(self) -> list[str]:
        return [*ITEM_COLUMNS[self.kind], "annotator", "attribute"]

    def questions(self) -> pd.DataFrame:
        return pd.DataFrame(list(self.asked), columns=self.columns, dtype=object)


def read_state(path: str | os.PathLike[str] | None) -> State | None:
    """None if there is no such file yet. Refuses one that could not be written afterwards."""
    if path is None:
        return None
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. --state names a file, such as state.json.")
    check_writable(path.with_name(".partial"), overwrite=True)
    if not path.exists():
        return None
    try:
        found: Any = json.loads(path.read_text(encoding="utf-8")) if path.is_file() else None
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise InputError(f"{path} is not a state file of `bayesgait suggest`. Name a new file to start one.")
    if found.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {found.get('version')}, and this bayesgait reads version {VERSION}. "
            "Upgrade bayesgait, or name a new file."
        )
    try:
        state = TypeAdapter(State).validate_python(found)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "contents"
        raise InputError(f"{path} is damaged ({where}: {first['msg']}). Name a new file.") from None
    if lacking := (vars(state).keys() - found) or (vars(state.agent).keys() - found["agent"]):
        raise InputError(f"{path} is damaged (it lacks {name_list(sorted(lacking))}). Name a new file.")
    return state


def write_state(state: State, path: str | os.PathLike[str]) -> None:
    """Whole or not at all."""
    contents = {"format": FORMAT, "version": VERSION} | asdict(state)
    write_file(Path(path), json.dumps(contents, default=np.ndarray.tolist).encode())
