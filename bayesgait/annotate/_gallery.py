"""What the page shows for an item: copies of its walks or pictures that carry no trace of its name."""

import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Literal

from PIL import Image

from bayesgait.annotate._clips import stamp
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._progress import Progress, silent

_MOST_VIEWS = 16
_RETRY_SECONDS = 15.0

Variant = Literal["usual", "webm", "slow"]
"""``webm`` is a video for a browser without H.264, and ``slow`` an animated picture at half speed."""
Copy = tuple[Path, str]
"""A file and its media type."""


@dataclass(frozen=True)
class View:
    """``kind`` is silhouette, pose, image or video. ``make`` gets a free path to write the copy at."""

    kind: str
    make: Callable[[Path, Variant], Copy]
    moving: bool = True
    copies: dict[Variant, Copy] = field(default_factory=dict)
    copying: threading.Lock = field(default_factory=threading.Lock)


class Clip:
    """An item's views, and all the files that it has, with their stamp from when they were found."""

    def __init__(self, views: list[View], files: list[Path]) -> None:
        self.views, self.files, self.stamp = views, files, stamp(files)


Found = Clip | InputError
Finder = Callable[[Sequence[str], Progress], list[Found]]
Vet = Callable[[Mapping[str, Sequence[Path]]], dict[str, InputError]]


class Gallery:
    """Finds each item's views, and makes their files in ``scratch``. An item's faults are its own.

    The study's owner is warned of an item that cannot be shown, and it is looked for again later. So is one
    whose files change, and ``vet`` then says whether it may still be shown.
    """

    def __init__(self, find: Finder, scratch: Path) -> None:
        self._find, self._scratch = find, scratch
        self.vet: Vet = lambda _: {}
        self._clips: dict[str, Clip] = {}
        self._faults: dict[str, tuple[float, str]] = {}  # When to look again, and what was wrong.
        self._finding = threading.Lock()

    def look_for(self, items: Sequence[str], progress: Progress = silent) -> dict[str, InputError]:
        """Find these items. Returns the faults of those that cannot be shown."""
        faults, clips = {}, {}
        for item, found in zip(items, self._find(items, progress) if items else [], strict=True):
            if isinstance(found, InputError):
                faults[item] = found
            elif len(found.views) > _MOST_VIEWS:
                faults[item] = InputError(
                    f"The item {item!r} has {len(found.views)} views; the page shows up to {_MOST_VIEWS}. "
                    "For silhouettes, choose some with --views."
                )
            else:
                clips[item] = found
        return self._hold_back(faults) | self.admit(clips, self.vet)

    def admit(self, clips: Mapping[str, Clip] | None, vet: Vet) -> dict[str, InputError]:
        """Show those of the clips, by default of all found so far, in which ``vet`` finds no fault."""
        clips = dict(self._clips if clips is None else clips)
        faults = self._hold_back(vet({item: clip.files for item, clip in clips.items()}))
        for item in clips.keys() - faults.keys():
            self._clips[item] = clips[item]
            self._faults.pop(item, None)
        return faults

    def _hold_back(self, faults: dict[str, InputError]) -> dict[str, InputError]:
        self._faults |= {item: (monotonic() + _RETRY_SECONDS, str(fault)) for item, fault in faults.items()}
        return faults

    def views(self, item: str) -> list[View]:
        """Empty if the item cannot be shown now."""
        if self._is_due(item):
            with self._finding:
                told = self._faults.get(item, (0, ""))[1]
                fault = self.look_for([item]).get(item) if self._is_due(item) else None
            if fault and str(fault) != told:
                warn_of_faults({item: fault})
        return [] if item in self._faults else self._clips[item].views

    def _is_due(self, item: str) -> bool:
        if held := self._faults.get(item):
            return monotonic() >= held[0]
        return (clip := self._clips.get(item)) is None or stamp(clip.files) != clip.stamp

    def file(self, item: str, view: int, variant: Variant = "usual") -> Copy | None:
        """A view's copy, made when it is first asked for. None if it cannot be made."""
        if not 0 <= view < len(views := self.views(item)):
            return None
        copies = views[view].copies
        with views[view].copying:
            if variant not in copies or not copies[variant][0].exists():
                path = self._scratch / secrets.token_hex(8)
                try:
                    copies[variant] = views[view].make(path, variant)
                except Exception as error:  # Decoders raise errors of many kinds.
                    path.unlink(missing_ok=True)
                    warn_of_faults(self._hold_back({item: InputError(str(error))}))
                    return None
            return copies[variant]


def describe_faults(faults: Mapping[str, Exception]) -> str:
    count = f"{len(faults):,} item{'s' * (len(faults) > 1)}"
    return f"{count} cannot be shown: {name_list(faults)}. {str(next(iter(faults.values()))).rstrip('.')}."


def warn_of_faults(faults: Mapping[str, Exception]) -> None:
    if faults:
        warn(
            f"{describe_faults(faults)} The other questions go on. "
            "Put the right files in place, or withdraw their round with --remove-round."
        )


def write_animation(
    frames: Sequence[Image.Image], milliseconds: Sequence[float], path: Path, variant: Variant
) -> Copy:
    """Write a looping PNG. A browser cannot change its speed, so slow motion is another file."""
    durations = [duration * (2 if variant == "slow" else 1) for duration in milliseconds]
    frames[0].save(path, "PNG", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return path, "image/png"
