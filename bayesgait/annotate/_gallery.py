"""What the page shows for an item: copies of its walks or pictures that carry no trace of its name."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Literal

from PIL import Image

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


Found = list[View] | InputError
"""An item's views, or why it has none."""
Finder = Callable[[Sequence[str], Progress], list[Found]]


class Gallery:
    """Finds each item's views, and makes their files in ``scratch``. An item's faults are its own.

    The study's owner is warned of an item that cannot be shown, and it is looked for again later.
    """

    def __init__(self, find: Finder, scratch: Path) -> None:
        self._find, self._scratch = find, scratch
        self._views: dict[str, list[View]] = {}
        self._retry_at: dict[str, float] = {}
        self._files: dict[tuple[str, int, Variant], Copy] = {}
        self._locks: defaultdict[tuple[str, int, Variant], threading.Lock] = defaultdict(threading.Lock)
        self._finding = threading.Lock()

    def look_for(self, items: Sequence[str], progress: Progress = silent) -> dict[str, InputError]:
        """Find these items. Returns the faults of those that cannot be shown."""
        faults = {}
        for item, found in zip(items, self._find(items, progress) if items else [], strict=True):
            if isinstance(found, list) and len(found) > _MOST_VIEWS:
                found = InputError(
                    f"The item {item!r} has {len(found)} views; the page shows up to {_MOST_VIEWS}. "
                    "For silhouettes, choose some with --views."
                )
            if isinstance(found, list):
                self._views[item] = found
                self._retry_at.pop(item, None)
            else:
                faults[item] = found
        self._retry_at |= dict.fromkeys(faults, monotonic() + _RETRY_SECONDS)
        return faults

    def lacking(self, items: Sequence[str]) -> set[str]:
        """Which of these items cannot be shown now."""
        if any(map(self._is_due, items)):
            with self._finding:
                known = set(self._retry_at)
                faults = self.look_for(sorted(filter(self._is_due, set(items))))
            warn_of_faults({item: fault for item, fault in faults.items() if item not in known})
        return {item for item in items if item in self._retry_at}

    def _is_due(self, item: str) -> bool:
        if (moment := self._retry_at.get(item)) is None:
            return item not in self._views
        return monotonic() >= moment

    def views(self, item: str) -> list[View]:
        self.lacking([item])
        return self._views.get(item, [])

    def file(self, item: str, view: int, variant: Variant = "usual") -> Copy | None:
        """A view's copy, made when it is first asked for. None if it cannot be made."""
        key = item, view, variant
        with self._locks[key]:
            if key not in self._files or not self._files[key][0].exists():
                path = self._scratch / secrets.token_hex(8)
                try:
                    self._files[key] = self.views(item)[view].make(path, variant)
                except Exception as error:  # Decoders raise errors of many kinds.
                    path.unlink(missing_ok=True)
                    self._retry_at[item] = monotonic() + _RETRY_SECONDS
                    warn_of_faults({item: error})
                    return None
            return self._files[key]


def describe_faults(faults: Mapping[str, Exception]) -> str:
    count = f"{len(faults):,} item{'s' * (len(faults) > 1)}"
    return f"{count} cannot be shown: {name_list(faults)}. {str(next(iter(faults.values()))).rstrip('.')}."


def warn_of_faults(faults: Mapping[str, Exception]) -> None:
    if faults:
        warn(
            f"{describe_faults(faults)} The other questions go on. "
            "Put the files in place, or withdraw their round with --remove-round."
        )


def write_animation(
    frames: Sequence[Image.Image], milliseconds: Sequence[float], path: Path, variant: Variant
) -> Copy:
    """Write a looping PNG. A browser cannot change its speed, so slow motion is another file."""
    durations = [duration * (2 if variant == "slow" else 1) for duration in milliseconds]
    frames[0].save(path, "PNG", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return path, "image/png"
