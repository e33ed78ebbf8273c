"""GaitSet's pretreatment: every frame is cut to the person, scaled to 64 rows and centred."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

HEIGHT, WIDTH = 64, 45
"""A stored frame has 22 columns on each side of the centre, so that its mirror image is aligned too."""
CROP = 44
"""The columns that the network sees."""
RECORD = np.dtype([("pixels", np.uint8, (HEIGHT, WIDTH)), ("continues", np.bool_), ("dropped", np.uint32)])
"""An aligned frame, whether the next record is the very next frame, and its sequence's empty frames."""

_LEAST_SUM = 10_000
_BITS = 11


def align_sequence(masks: Iterable[Pixels], numbers: NDArray[np.int64] | None = None) -> np.ndarray:
    """Align a sequence's masks, leaving out the empty ones.

    Parameters
    ----------
    masks
        Frames of any size, the person bright.
    numbers : (F,), optional
        The frames' numbers, where they have some. A step well above the usual one is a gap.

    Returns
    -------
    An array of `RECORD`, one for each frame that holds a person.
    """
    aligned = [align(mask) for mask in masks]
    kept = [(place, frame) for place, frame in enumerate(aligned) if frame is not None]
    records = np.zeros(len(kept), RECORD)
    if not kept:
        return records
    places = np.array([place for place, _ in kept])
    continues = np.diff(places) == 1
    if numbers is not None and len(numbers) > 1:
        steps = np.diff(numbers)
        usual = np.quantile(steps, 0.5, method="lower")
        continues &= ((steps > 0) & (steps <= 1.5 * usual))[places[:-1]]
    records["pixels"] = [frame for _, frame in kept]
    records["continues"][:-1] = continues
    records["dropped"] = len(aligned) - len(kept)
    return records


def align(mask: Pixels) -> Pixels | None:
    """One mask (H, W) as an aligned frame (64, 45), or None if it is all but empty."""
    row_sums = mask.sum(axis=1, dtype=np.uint32)
    if row_sums.sum() <= _LEAST_SUM:
        return None
    rows = np.flatnonzero(row_sums)
    height = int(rows[-1] - rows[0]) + 1
    width = HEIGHT * mask.shape[1] // height
    if width == 0:
        return None
    scaled = _resize(mask[rows[0] : rows[-1] + 1], width)
    running = 2 * scaled.sum(axis=0, dtype=np.int64).cumsum()
    if running[-1] == 0:
        return None
    # Where the median falls between two columns, GaitSet takes the right one, which a mirror would turn into
    # the left one; the mean of the two middle windows is the same from both sides.
    middle = sum(running.searchsorted(running[-1] // 2, side) for side in ("left", "right"))
    padded = np.zeros((HEIGHT, width + WIDTH - 1), np.uint16)
    padded[:, WIDTH // 2 : WIDTH // 2 + width] = scaled
    one, other = (padded[:, start : start + WIDTH] for start in (middle // 2, (middle + 1) // 2))
    return ((one + other) // 2).astype(np.uint8)


def _resize(mask: Pixels, width: int) -> Pixels:
    """OpenCV's bicubic resize. Integer arithmetic makes it commute exactly with mirroring."""
    taps, weights = _cubic(mask.shape[0], HEIGHT)
    columns = np.einsum("thw,th->hw", mask[taps].astype(np.int32), weights).T
    taps, weights = _cubic(mask.shape[1], width)
    scaled = np.einsum("twh,tw->wh", columns[taps], weights).T
    scaled = (scaled + (1 << (2 * _BITS - 1))) >> (2 * _BITS)
    return np.minimum(np.maximum(scaled, 0), 255).astype(np.uint8)


@lru_cache(maxsize=1024)
def _cubic(old: int, new: int) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """The four source pixels (4, new) behind each new one, and their weights: Keys' kernel, a = -3/4."""
    centre = (2 * np.arange(new) + 1) * old - new  # in units of 1 / (2 new) source pixels
    taps = centre // (2 * new) + np.arange(-1, 3)[:, None]
    x = np.abs(2 * new * taps - centre) / (2 * new)
    kernel = np.where(x <= 1, (1.25 * x - 2.25) * x * x + 1, ((-0.75 * x + 3.75) * x - 6) * x + 3)
    return taps.clip(0, old - 1), np.rint(kernel * 2**_BITS).astype(np.int32)
