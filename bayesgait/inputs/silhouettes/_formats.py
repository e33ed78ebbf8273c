"""Reading one sequence from image files, an animation, or an array."""

import math
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from bayesgait.core._errors import InputError, name_list
from bayesgait.inputs._folders import frame_numbers, refusing
from bayesgait.inputs.silhouettes._align import align_sequence
from bayesgait.inputs.silhouettes._masks import as_masks
from bayesgait.inputs.silhouettes._pickle import load_array

IMAGES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".pbm"})
ARRAYS = frozenset({".npz", ".npy", ".pkl"})
MAX_PIXELS = 40_000_000
MAX_FRAMES = 20_000
MAX_UNPACKED_BYTES = 2**31
"""For files that must be unpacked whole: .npz and .pkl."""

_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM")
_LEAST_SIDE = 8
Frames = Iterator[tuple[np.ndarray, bool]]
"""Each frame, and whether it was stored lossily."""


def read_sequence(path: Path, names: Sequence[str]) -> np.ndarray:
    """The aligned records of a folder with these files for frames; without any, of a whole file."""
    _check_count(len(names), path)
    frames = (_one_frame(path / name) for name in names) if names else _frames(path)
    return align_sequence(as_masks(frames, str(path)), frame_numbers(names))


def read_array(array: np.ndarray, where: str) -> np.ndarray:
    """The aligned records of (F, H, W), with or without an axis of channels, or of one frame (H, W)."""
    return align_sequence(as_masks(_array_frames(array, where), where))


def holds_one_frame(path: Path) -> bool:
    """Whether a .gif or .npy file is a frame of a sequence, rather than a sequence."""
    with refusing(f"{path}: cannot be read"):
        if path.suffix.lower() == ".npy":
            return _load(path).ndim == 2
        with _open(path) as image:
            return not getattr(image, "is_animated", False)


def _frames(path: Path) -> Frames:
    with refusing(f"{path}: cannot be read"):
        yield from _array_frames(_load(path), path) if path.suffix.lower() in ARRAYS else _image_frames(path)


def _one_frame(path: Path) -> tuple[np.ndarray, bool]:
    if len(found := list(islice(_frames(path), 2))) != 1:
        raise InputError(f"{path}: expected one frame, like the files beside it. Move it out of this folder.")
    return found[0]


def _array_frames(array: np.ndarray, where: object) -> Frames:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where}: the array holds {array.dtype.name}, not numbers.")
    if array.ndim == 2:
        array = array[None]
    elif array.ndim == 4 and 0 < array.shape[1] <= 4:
        array = np.moveaxis(array, 1, 3)
    _check_shape(array.shape, where)
    return ((np.asarray(frame), False) for frame in array)


def _image_frames(path: Path) -> Frames:
    with _open(path) as image:
        # A phone's JPEG may hold further pictures, which are no frames.
        lossy = image.format in ("JPEG", "MPO")
        count = 1 if lossy else getattr(image, "n_frames", 1)
        _check_shape((count, image.height, image.width), path)
        for number in range(count):
            image.seek(number)
            yield _pixels(image), lossy


def _open(path: Path) -> Image.Image:
    try:
        # Our own limit is lower than the one that Pillow warns of.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(path, formats=_DECODERS)
    except Image.DecompressionBombError:
        raise InputError(f"{path}: the image is above the limit of {MAX_PIXELS:,} pixels.") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{path}: cannot be read (it is damaged, or not an image).") from None


def _pixels(image: Image.Image) -> np.ndarray:
    if image.format != "GIF":
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("P", "PA", "CMYK", "YCbCr"):
        return np.asarray(image.convert("RGBA"))
    return np.asarray(image.convert("L") if image.mode == "1" else image)


def _load(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return np.lib.format.open_memmap(path, mode="r")
    if path.suffix.lower() == ".npz":
        return _load_npz(path)
    _check_bytes(path.stat().st_size, path)
    with path.open("rb") as file:
        return load_array(file)


def _load_npz(path: Path) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        headers = {name: _header(archive, name) for name in names}
        keys = ["frames"] if "frames" in headers else [key for key in headers if len(headers[key][0]) > 2]
        if len(keys) != 1:
            raise InputError(
                f"{path}: expected an array named 'frames', or just one of shape (frames, height, width); "
                f"found {name_list(headers) or 'no arrays'}."
            )
        shape, dtype = headers[keys[0]]
        if len(shape) > 2:
            _check_count(shape[0], path)
        _check_bytes(math.prod(shape) * dtype.itemsize, path)
        with archive.open(f"{keys[0]}.npy") as file:
            return np.lib.format.read_array(file, allow_pickle=False)


def _header(archive: zipfile.ZipFile, name: str) -> tuple[tuple[int, ...], np.dtype]:
    with archive.open(f"{name}.npy") as file:
        first = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(file)
    return shape, dtype


def _check_shape(shape: tuple[int, ...], where: object) -> None:
    if not (len(shape) == 3 or (len(shape) == 4 and 0 < shape[3] <= 4)):
        raise InputError(f"{where}: expected the shape (frames, height, width), found {shape}.")
    count, height, width = shape[:3]
    if min(height, width) < _LEAST_SIDE:
        raise InputError(
            f"{where}: frames of {width} x {height} pixels are too small to hold a person. "
            "An array's axes are (frames, height, width)."
        )
    if height * width > MAX_PIXELS:
        raise InputError(f"{where}: {width:,} x {height:,} is above the limit of {MAX_PIXELS:,} pixels.")
    _check_count(count, where)


def _check_count(count: int, where: object) -> None:
    if count > MAX_FRAMES:
        raise InputError(
            f"{where}: {count:,} frames is above the limit of {MAX_FRAMES:,} for one sequence. Split it."
        )


def _check_bytes(size: int, path: Path) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path}: {size / 2**30:.1f} GiB unpacked is above the limit of "
            f"{MAX_UNPACKED_BYTES // 2**30} GiB. Save it as .npy, or as a folder of frames."
        )
