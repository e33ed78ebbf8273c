"""Whatever a segmenter wrote, as 8 bits with the person bright on black."""

from collections.abc import Iterable, Iterator

import numpy as np

from bayesgait.core._errors import InputError
from bayesgait.inputs.silhouettes._align import Pixels

_FAINT = 32
"""Grey levels out of 255 under which a difference is noise, or whole numbers are labels."""


def as_masks(frames: Iterable[tuple[np.ndarray, bool]], where: str) -> Iterator[Pixels]:
    """Convert frames, each (H, W) or (H, W, channels) and paired with whether it was stored lossily."""
    count = photographs = 0
    for frame, lossy in frames:
        count += 1
        if frame.dtype.kind == "f" and not np.isfinite(frame).all():
            raise InputError(f"{where}: frame {count} holds NaN or infinite values.")
        mask, photograph = _as_mask(_one_channel(frame), lossy)
        photographs += photograph
        yield mask
    if 2 * photographs > count:
        raise InputError(
            f"{where}: these look like photographs, not silhouettes (one shade for the person, another for "
            "the background). `bayesgait extract` makes silhouettes from video."
        )


def _one_channel(frame: np.ndarray) -> np.ndarray:
    if frame.ndim == 2:
        return frame
    if frame.shape[2] in (2, 4):
        alpha = frame[..., -1]
        if alpha.min() != alpha.max():
            return alpha
        frame = frame[..., :-1]
    # The channel with the most contrast keeps red on black as well as red on white.
    return max(np.moveaxis(frame, 2, 0), key=lambda channel: float(channel.max()) - float(channel.min()))


def _as_mask(frame: np.ndarray, lossy: bool) -> tuple[Pixels, bool]:
    """The mask, and whether the frame has too many shades to have been one."""
    border = np.concatenate([frame[0], frame[-1], frame[:, 0], frame[:, -1]])
    high = float(frame.max())
    if frame.dtype == np.uint8 and high == 255 and not lossy and not border.any():
        return frame, False

    low = float(frame.min())
    background = float(np.sort(border)[len(border) // 2])
    person = high if high - background >= background - low else low
    if person == background:
        return np.zeros(frame.shape, np.uint8), False
    share = (frame.astype(np.float32) - background) / np.float32(person - background)
    near = np.abs(share) < 0.25
    clean = not lossy and np.count_nonzero(share[near]) <= 0.25 * np.count_nonzero(near)

    full = 1 if high <= 1 else 255 if high <= 255 else 65_535
    if abs(person - background) < full * _FAINT / 255:
        labels = clean and bool((frame % 1 == 0).all())
        return ((share > 0) & labels).astype(np.uint8) * 255, False
    if clean:
        return np.rint(255 * share.clip(0, 1)).astype(np.uint8), False
    # Alignment takes any pixel above zero for the person, so noise in the background has to go.
    between = (np.abs(share) > 0.08) & (share < 0.8)
    return (share > 0.5).astype(np.uint8) * 255, bool(between.mean() > 0.3)
