"""What the page shows for an item: copies of its walks or pictures that carry no trace of its name."""

import os
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath

from PIL import Image, ImageOps

from bayesgait.annotate._footage import check_video, copy_video
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs.silhouettes._read import Silhouettes, read_silhouettes

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_PLAYABLE = {".mp4": "video/mp4", ".m4v": "video/mp4", ".mov": "video/mp4", ".webm": "video/webm"}
_VIDEOS = (*_PLAYABLE, ".avi", ".mkv", ".mpg", ".mpeg", ".wmv", ".mts", ".ogv")
_MOST_VIEWS = 16
_LARGEST_PICTURE = (1600, 1600)


@dataclass(frozen=True)
class View:
    """``kind`` is silhouette, image or video. ``make`` gets a free path, and returns a file and its type."""

    kind: str
    make: Callable[[Path], tuple[Path, str]]


class Gallery:
    """Finds each item's views, and makes a view's file in ``scratch`` when it is first asked for."""

    def __init__(self, find: Callable[[Sequence[str], Progress], list[list[View]]], scratch: Path) -> None:
        self._find, self._scratch = find, scratch
        self._views: dict[str, list[View]] = {}
        self._files: dict[tuple[str, int], tuple[Path, str]] = {}
        self._locks: defaultdict[tuple[str, int], threading.Lock] = defaultdict(threading.Lock)
        self._finding = threading.Lock()

    def prepare(self, items: Sequence[str], progress: Progress = silent) -> None:
        """Find these items, or raise for those that cannot be shown."""
        with self._finding:
            new = [item for item in items if item not in self._views]
            for item, views in zip(new, self._find(new, progress) if new else [], strict=True):
                if len(views) > _MOST_VIEWS:
                    raise InputError(
                        f"The item {item!r} has {len(views)} views; the page shows up to {_MOST_VIEWS}. "
                        "For silhouettes, choose some with --views."
                    )
                self._views[item] = views

    def views(self, item: str) -> list[View]:
        if item not in self._views:  # It was added while the server ran.
            self.prepare([item])
        return self._views[item]

    def file(self, item: str, view: int) -> tuple[Path, str]:
        with self._locks[item, view]:
            if (item, view) not in self._files:
                self._files[item, view] = self.views(item)[view].make(self._scratch / secrets.token_hex(8))
            return self._files[item, view]


def silhouette_gallery(folder: Path, scratch: Path, *, views: Sequence[str] | None, fps: float) -> Gallery:
    def find(items: Sequence[str], progress: Progress) -> list[list[View]]:
        walks = read_silhouettes(folder, items=items, views=views, progress=progress)
        return [
            [
                View("silhouette", partial(_animate, walks, at, view, fps))
                for view in range(len(walks.sequences(at)))
            ]
            for at in range(len(items))
        ]

    return Gallery(find, scratch)


def _animate(walks: Silhouettes, at: int, view: int, fps: float, path: Path) -> tuple[Path, str]:
    first, *rest = map(Image.fromarray, walks.sequences(at)[view])
    first.save(path, "PNG", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return path, "image/png"


def media_gallery(folder: Path, scratch: Path) -> Gallery:
    def find(items: Sequence[str], progress: Progress) -> list[list[View]]:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder.")
        listings: dict[Path, dict[str, list[Path]]] = {}
        files = [_media_files(folder, item, listings) for item in items]
        if lacking := [item for item, own in zip(items, files, strict=True) if not own]:
            raise InputError(
                f"{folder}: no video or image for {len(lacking):,} of {len(items):,} items: "
                f"{name_list(lacking)}. "
                f"Expected a file such as {folder / lacking[0]}.mp4, or a folder with a file per view."
            )
        convert = find_spec("av") is not None
        views = []
        for own in files:
            views.append([_view(path, convert) for path in own])
            progress("Checking media", len(views), len(files))
        if not convert and any(view.kind == "video" for own in views for view in own):
            warn("Without the 'video' extra, videos are sent as they are, with their sound and titles.")
        return views

    return Gallery(find, scratch)


def _media_files(folder: Path, item: str, listings: dict[Path, dict[str, list[Path]]]) -> list[Path]:
    parts = item.replace("\\", "/").rstrip("/").split("/")
    if {"", ".", ".."} & set(parts) or PureWindowsPath(item).is_absolute():
        raise InputError(f"The item {item!r} leads outside {folder}. An id is a path within that folder.")
    place = folder.joinpath(*parts)
    if os.path.isdir(place) and (inside := _listing(place)):
        return [path for path in inside if not path.name.startswith(".")]
    if place.parent not in listings:
        listings[place.parent] = defaultdict(list)
        for path in _listing(place.parent):
            listings[place.parent][path.name].append(path)
            listings[place.parent][path.stem].append(path)
    return listings[place.parent][place.name]


def _listing(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir()) if os.path.isdir(folder) else []
    return [path for path in paths if path.suffix.lower() in (*_IMAGES, *_VIDEOS) and path.is_file()]


def _view(path: Path, convert: bool) -> View:
    suffix = path.suffix.lower()
    if suffix in _IMAGES:
        try:
            Image.open(path).close()
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{path} cannot be read as an image: {error}") from None
        return View("image", partial(_copy_image, path))
    if not convert and suffix in _PLAYABLE:
        return View("video", lambda _: (path, _PLAYABLE[suffix]))
    check_video(path)
    return View("video", partial(copy_video, path))


def _copy_image(source: Path, path: Path) -> tuple[Path, str]:
    """The pixels alone: a caption or a comment inside the file could give the item away."""
    with Image.open(source) as image:
        if image.format in ("GIF", "PNG", "WEBP") and getattr(image, "is_animated", False):
            frames, durations = [], []
            for at in range(getattr(image, "n_frames", 1)):
                image.seek(at)
                frames.append(_pixels(image))
                durations.append(image.info.get("duration") or 100)
            frames[0].save(path, "PNG", save_all=True, append_images=frames[1:], duration=durations, loop=0)
        else:
            _pixels(ImageOps.exif_transpose(image)).save(path, "PNG", compress_level=1)
    return path, "image/png"


def _pixels(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Converting would clip all but the darkest values to white.
        image = image.point(lambda value: value / 257)
    copy = image.convert("RGBA")
    copy.thumbnail(_LARGEST_PICTURE)
    copy.info.clear()
    return copy
