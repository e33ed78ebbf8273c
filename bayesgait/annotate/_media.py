"""Videos and images as views: finding an item's files, and copying them without what could give it away."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath

from PIL import Image, ImageOps

from bayesgait.annotate._gallery import Clip, Copy, Found, Variant, View, write_animation
from bayesgait.core._errors import InputError, warn
from bayesgait.core._progress import Progress

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_PLAYABLE = {".mp4": "video/mp4", ".m4v": "video/mp4", ".mov": "video/mp4", ".webm": "video/webm"}
_VIDEOS = (*_PLAYABLE, ".avi", ".mkv", ".mpg", ".mpeg", ".wmv", ".mts", ".ogv")
_LARGEST_PICTURE = (1600, 1600)


def find_media(folder: Path, items: Sequence[str], progress: Progress) -> list[Found]:
    if not folder.is_dir():
        return [InputError(f"{folder} is not a folder.")] * len(items)
    convert = all(map(find_spec, ("av", "cv2")))
    listings: dict[Path, dict[str, list[Path]]] = {}
    found: list[Found] = []
    for item in items:
        try:
            files = _media_files(folder, item, listings)
            found.append(Clip([_view(path, convert) for path in files], files))
        except (InputError, OSError) as error:
            found.append(InputError(str(error)))
        progress("Checking media", len(found), len(items))
    views = (view for clip in found if isinstance(clip, Clip) for view in clip.views)
    if not convert and any(view.kind == "video" for view in views):
        warn(
            "Without the 'video' extra, videos are sent as they are, with their sound and titles. "
            "Some phones may not play them."
        )
    return found


def _media_files(folder: Path, item: str, listings: dict[Path, dict[str, list[Path]]]) -> list[Path]:
    parts = item.replace("\\", "/").rstrip("/").split("/")
    if {"", ".", ".."} & set(parts) or PureWindowsPath(item).is_absolute():
        raise InputError(f"The item {item!r} leads outside {folder}. An id is a path within that folder.")
    place = folder.joinpath(*parts)
    if inside := [path for path in _listing(place) if not path.name.startswith(".")]:
        return inside
    if place.parent not in listings:
        listings[place.parent] = defaultdict(list)
        for path in _listing(place.parent):
            listings[place.parent][path.name].append(path)
            listings[place.parent][path.stem].append(path)
    if not listings[place.parent][place.name]:
        raise InputError(
            f"{folder} has no video or image for {item!r}. "
            f"Expected a file such as {place}.mp4, or a folder with a file per view."
        )
    return listings[place.parent][place.name]


def _listing(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir()) if os.path.isdir(folder) else []
    return [path for path in paths if path.suffix.lower() in (*_IMAGES, *_VIDEOS) and path.is_file()]


def _view(path: Path, convert: bool) -> View:
    suffix = path.suffix.lower()
    if suffix in _IMAGES:
        try:
            with Image.open(path) as image:
                moving = image.format in ("GIF", "PNG", "WEBP") and getattr(image, "is_animated", False)
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{path} cannot be read as an image: {error}") from None
        return View("image", partial(_copy_animation if moving else _copy_image, path), moving)
    if not convert and suffix in _PLAYABLE:
        return View("video", lambda *_: (path.resolve(strict=True), _PLAYABLE[suffix]))
    from bayesgait.annotate._footage import copy_video
    from bayesgait.video._decode import Frames

    Frames(path)  # It refuses a file that does not decode.
    return View("video", partial(copy_video, path))


def _copy_image(source: Path, path: Path, variant: Variant) -> Copy:
    """The pixels alone: a caption or a comment inside the file could give the item away."""
    with Image.open(source) as image:
        _pixels(ImageOps.exif_transpose(image)).save(path, "PNG", compress_level=1)
    return path, "image/png"


def _copy_animation(source: Path, path: Path, variant: Variant) -> Copy:
    frames, durations = [], []
    with Image.open(source) as image:
        for at in range(getattr(image, "n_frames", 1)):
            image.seek(at)
            frames.append(_pixels(image))
            durations.append(image.info.get("duration") or 100)
    return write_animation(frames, durations, path, variant)


def _pixels(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Converting would clip all but the darkest values to white.
        image = image.point(lambda value: value / 257)
    copy = image.convert("RGBA")
    copy.thumbnail(_LARGEST_PICTURE)
    copy.info.clear()
    return copy
