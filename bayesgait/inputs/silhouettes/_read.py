"""The silhouettes of a set of items, aligned and ready for an encoder."""

import hashlib
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._base import Arrays, Inputs, Learned, places_of
from bayesgait.inputs._folders import refusing
from bayesgait.inputs.silhouettes._align import Pixels
from bayesgait.inputs.silhouettes._cache import Clip, cache_folder, prune, read_clip
from bayesgait.inputs.silhouettes._formats import read_array
from bayesgait.inputs.silhouettes._layout import Source, find_items, group_items

if TYPE_CHECKING:
    from bayesgait.core._runtime import Runtime

_Named = TypeVar("_Named", Source, Clip)


class Silhouettes(Inputs):
    """Aligned sequences, one or more for each item. `read_silhouettes` makes them.

    Attributes
    ----------
    items : tuple
        The items' ids.
    """

    kind = "silhouettes"

    def __init__(self, items: Iterable[Hashable], clips: Iterable[Sequence[Clip]]) -> None:
        self.items: Ids = tuple(items)
        self.clips = tuple(tuple(own) for own in clips)

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        return f"<Silhouettes: {len(self):,} items, {sum(map(len, self.clips)):,} sequences>"

    def sequences(self, position: int) -> list[Pixels]:
        """The sequences of the item at this position, each uint8 (F, 64, 45).

        GaitSet's 64 x 44 crop is ``[..., :44]``, and that of the mirrored walk is ``[..., ::-1][..., :44]``.
        """
        return [clip.records()["pixels"].copy() for clip in self.clips[position]]

    def select(self, ids: Iterable[Hashable]) -> "Silhouettes":
        ids = tuple(ids)
        return Silhouettes(ids, [self.clips[place] for place in places_of(self.items, ids, self.kind)])

    def digest(self) -> str:
        digest = hashlib.sha256()
        for item, clips in zip(self.items, self.clips, strict=True):
            digest.update(ascii((str(item), [clip.length for clip in clips])).encode())
            for clip in clips:
                records = clip.records()
                digest.update(records["pixels"].tobytes() + records["continues"].tobytes())
        return digest.hexdigest()

    def learn(self) -> tuple[tuple[str, ...], Arrays]:
        return (), {"sequences": np.array(max(map(len, self.clips)))}

    def blocks(self, learned: Learned, runtime: "Runtime") -> Arrays:
        from bayesgait.inputs.silhouettes._describe import describe

        blocks = describe(learned.encoder, self, learned.settings, runtime.device, runtime.progress)
        return {name: block.cpu().numpy() for name, block in blocks.items()}

    def picture(self, position: int) -> Pixels:
        return self.sequences(position)[0]


def read_silhouettes(
    source: str | os.PathLike[str] | Mapping[Any, Any] | Silhouettes,
    *,
    items: Iterable[Hashable] | None = None,
    views: str | Iterable[str] | None = None,
    item_depth: int | None = None,
    progress: Progress = silent,
) -> Silhouettes:
    """Read and align silhouettes.

    Parameters
    ----------
    source
        A folder, in which an item is a folder of frames, a .npz, .npy, .pkl or .gif file, or a folder of
        such sequences. Or a mapping from ids to an array (F, H, W) or a list of them. Or silhouettes
        already read, to select from.
    items
        The ids to read, in the order wanted. By default, all.
    views
        Keep only the sequences that have one of these names in their path, such as ``"090"`` or ``"side"``.
    item_depth
        How many levels of the folder make an id, when `items` is not given. Needed if there is a choice.
    progress
        Called with the stage, the items done and the items in all.
    """
    ids = None if items is None else tuple(items)
    listed = [views] if isinstance(views, str) else views or []
    wanted = {name.strip() for view in listed for name in str(view).split(",")} - {""}
    if isinstance(source, Silhouettes):
        chosen = source if ids is None else source.select(ids)
        return Silhouettes(*_with_views(chosen.items, chosen.clips, wanted, skip=ids is None))
    if isinstance(source, Mapping):
        if wanted:
            raise InputError("Views are chosen by file or folder name, and arrays have none.")
        if not source:
            raise InputError("The mapping of silhouettes is empty.")
        ids, values = tuple(source) if ids is None else ids, list(source.values())
        arrays = (values[place] for place in places_of(tuple(source), ids, "silhouettes"))
        return _gather(ids, map(_from_arrays, ids, arrays), ["Item"] * len(ids), progress)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Silhouettes are a folder, or a mapping from ids to arrays; not a {type(source).__name__}."
        )

    root = Path(source).absolute()
    if ids is None:
        groups = group_items(root, item_depth)
        ids, sources = _with_views(tuple(groups), list(groups.values()), wanted, skip=True)
    else:
        ids, sources = _with_views(ids, find_items(root, ids), wanted, skip=False)
    cache = cache_folder(root)
    clips = ([read_clip(one, cache) for one in own] for own in sources)
    found = _gather(ids, clips, [f"{own[0].path}: item" for own in sources], progress)
    if cache:
        prune(cache)
    return found


def _with_views(
    ids: Ids, groups: Sequence[Sequence[_Named]], views: set[str], *, skip: bool
) -> tuple[Ids, Sequence[Sequence[_Named]]]:
    """Keep these views. An item with none of them is skipped, or refused."""
    if not views:
        return ids, groups
    kept = [[one for one in own if views.intersection(one.name)] for own in groups]
    lacking = [item for item, own in zip(ids, kept, strict=True) if not own]
    unknown = views.difference(part for own in kept for one in own for part in one.name)
    if lacking or unknown:
        offered = name_list(sorted({one.name[-1] for own in groups for one in own if one.name}), 14)
        whose = name_list(lacking) if lacking and any(kept) else "any item"
        message = f"No view {name_list(sorted(views if lacking else unknown))} for {whose}"
        if lacking and not (skip and any(kept)):
            raise InputError(f"{message}. The sequences are named {offered}.")
        warn(f"{message}: left out.")
    return tuple(item for item, own in zip(ids, kept, strict=True) if own), [own for own in kept if own]


def _from_arrays(item: Hashable, value: Any) -> list[Clip]:
    where = f"Silhouettes of {str(item)!r}"
    with refusing(f"{where}: expected an array (frames, height, width), or a list"):
        several = isinstance(value, list | tuple) and all(np.ndim(part) > 2 for part in value)
        sequences = [np.asarray(part) for part in (value if several else [value])]
    return [Clip((str(item),), read_array(sequence, where)) for sequence in sequences]


def _gather(ids: Ids, clips: Iterable[list[Clip]], places: list[str], progress: Progress) -> Silhouettes:
    """Take each item's clips as they are read. Leave out empty ones, and say in one line what was empty."""
    kept, every = [], []
    for item, own, where in zip(ids, clips, places, strict=True):
        kept.append([clip for clip in own if clip.length])
        if not kept[-1]:
            raise InputError(f"{where} {str(item)!r} has only empty frames (under 40 pixels of a person).")
        every += own
        progress("Aligning silhouettes", len(kept), len(ids))
    gappy = ["/".join(clip.name) for clip in every if clip.dropped]
    empty = ["/".join(clip.name) for clip in every if not clip.length]
    parts = []
    if gappy:
        dropped = sum(clip.dropped for clip in every)
        parts.append(f"{dropped:,} empty frame{'s' * (dropped > 1)} in {name_list(gappy, 3)}")
    if empty:
        parts.append(f"{name_list(empty, 3)}, with only empty frames")
    if parts:
        warn(f"Skipped {'; and '.join(parts)}.")
    return Silhouettes(ids, kept)
