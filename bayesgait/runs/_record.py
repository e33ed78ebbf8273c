"""How a fit came about, and the small types that every kind of posterior shares."""

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pandas as pd
from torch import Tensor, nn

from bayesgait.core._errors import InputError
from bayesgait.core._ids import Ids, Index
from bayesgait.core._labels import Labels
from bayesgait.core._runtime import Convergence
from bayesgait.core._settings import Settings
from bayesgait.inputs._input_map import Blocks, InputMap, section
from bayesgait.video._index import Recipe

Variables = dict[str, tuple[tuple[str, ...], Tensor]]
"""Draws by name, each with the names of its dimensions after the first."""
_Model = TypeVar("_Model", bound=nn.Module)
INTERVAL = (0.05, 0.95)


@dataclass(frozen=True, eq=False)
class Record:
    """How a fit came about. ``hashes`` are the inputs' SHA-256, and ``custom`` names the user's own parts."""

    labels: Labels
    settings: Settings
    engine: str
    stages: tuple[Convergence, ...]
    inputs: InputMap | None = None
    hashes: dict[str, str] = field(default_factory=dict)
    custom: tuple[str, ...] = ()
    views: tuple[str, ...] | None = None
    extraction: Recipe | None = None
    """How `extract` made the silhouettes, if it did."""


@dataclass(frozen=True, eq=False)
class Located:
    """Items in the fit's input space. Without inputs, ``blocks`` is None and all are training items."""

    items: Ids
    blocks: Blocks | None
    unfamiliar: np.ndarray
    table: pd.DataFrame | None = None
    """What else is known of them, such as their subjects."""

    def select(self, places: Index) -> "Located":
        blocks = self.blocks and {name: block[places] for name, block in self.blocks.items()}
        return Located(tuple(self.items[at] for at in places), blocks, self.unfamiliar[places], self.table)


def interval(level: float) -> tuple[float, float]:
    """The quantiles that bound a central interval."""
    if not 0 < level < 1:
        raise InputError(f"An interval's level lies between 0 and 1, such as 0.95, not {level}.")
    return round((1 - level) / 2, 12), round((1 + level) / 2, 12)


def with_saved_weights(model: _Model, tensors: dict[str, Tensor]) -> _Model:
    """Give the user's model the weights that it had at the end of the fit."""
    try:
        model.load_state_dict(section(tensors, "model."))
    except RuntimeError as error:
        raise InputError(f"This model is not the one that the run was fitted with: {error}") from None
    return model
