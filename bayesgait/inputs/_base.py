"""What every kind of input offers."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, Index, positions

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bayesgait.core._runtime import Runtime
    from bayesgait.core._settings._encoder import EncoderSettings

Blocks = dict[str, "Tensor"]
"""Named (I, D) coordinates of items. A GP weighs each block for itself."""
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Learned:
    """What a run keeps of its training inputs, so as to describe new items in the same way."""

    columns: tuple[str, ...]
    constants: Arrays
    encoder: "nn.Module | None"
    settings: "EncoderSettings"


class Inputs(ABC):
    """Some items' inputs, all of one kind. Reading them needs no torch."""

    kind: ClassVar[str]
    """The argument that takes them, and its command-line flag."""
    is_table: ClassVar[bool] = False
    """A table is read whole. Of a folder, only the items wanted are read, and they have pictures."""
    items: Ids

    @abstractmethod
    def select(self, ids: Iterable[Hashable]) -> Self:
        """These items, in this order."""

    @abstractmethod
    def digest(self) -> str:
        """A SHA-256 of the ids and the contents, whatever files they came from."""

    @abstractmethod
    def learn(self) -> tuple[tuple[str, ...], Arrays]:
        """The columns and constants of :class:`Learned`, if these are the training items."""

    @abstractmethod
    def blocks(self, learned: Learned, runtime: "Runtime") -> Arrays:
        """The items' coordinates, as float32. A row depends on no other item."""

    def picture(self, position: int) -> np.ndarray:
        """uint8 (F, H, W) frames of the item at this position, bright on black."""
        raise NotImplementedError("A table has no pictures.")


def places_of(known: Ids, ids: Ids, what: str) -> Index:
    """Where each of ``ids`` stands among the items that have inputs."""
    places = positions(known, ids)
    if missing := [item for item, place in zip(ids, places, strict=True) if place < 0]:
        raise InputError(
            f"There are no {what} for {len(missing):,} of the {len(ids):,} items: {name_list(missing)}. "
            f"Those given are of {name_list(known, 3)}."
        )
    return places


def digest(*parts: object) -> str:
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(repr([str(id_) for id_ in part] if isinstance(part, tuple) else part).encode())
    return total.hexdigest()
