"""The empty scene behind each frame, learned from the half minute around it."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from bayesgait.video.background._camera import STILL, Keyframe, displacement, expose, move, rebase

_WINDOW_SECONDS = 30
_SAMPLE_SECONDS = 0.16
_SHORTEST_SECONDS = 1.5
_DRIFT, _DRIFT_SECONDS = 0.08, 2.5
"""A camera that moves by this share of the picture in less time is panning or zooming, not just unsteady."""
_SAMPLES = 40
_LEAST_NOISE = 1.0


class Scene(NamedTuple):
    """The background as one frame sees it."""

    picture: np.ndarray
    """uint8 (H, W, 3)"""
    noise: np.ndarray
    """float32 (H, W): the usual size of `difference` where nothing is in front."""
    known: np.ndarray
    """bool (H, W): False along the edges that a shift of the camera has uncovered."""


def scenes(pictures: Iterable[np.ndarray], rate: float) -> Iterator[Scene | None]:
    """One scene for each picture, or None while the camera moves. It reads up to 30 seconds ahead."""
    window, step = max(3, round(_WINDOW_SECONDS * rate)), max(1, round(_SAMPLE_SECONDS * rate))
    samples: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=window // step)
    waiting: list[np.ndarray] = []
    keyframe, seen = None, 0

    def release(count: int) -> Iterator[Scene | None]:
        enough = count and len(samples) >= max(3, _SHORTEST_SECONDS * rate // step)
        model = _learn(list(samples)) if enough else None
        for warp in waiting[:count]:
            if model is None:
                yield None
            else:
                background, noise = model
                yield Scene(move(background, warp), move(noise, warp), _known(noise.shape, warp))
        del waiting[:count]

    for picture in pictures:
        warp = None if keyframe is None else keyframe.locate(picture)
        if warp is None or displacement(warp, picture.shape) > _DRIFT:
            if warp is not None and seen < _DRIFT_SECONDS * rate:
                samples.clear()
            yield from release(len(waiting))
            kept: list[tuple[np.ndarray, np.ndarray]] = []
            if warp is not None:
                kept = [(sample, rebase(old, warp)) for sample, old in samples]
            samples.clear()
            samples.extend(one for one in kept if displacement(one[1], picture.shape) < 1.5 * _DRIFT)
            keyframe, warp, seen = Keyframe(picture), STILL, 0
        if seen % step == 0:
            samples.append((picture, warp))
        waiting.append(warp)
        seen += 1
        if len(waiting) == window:
            yield from release(2 * window // 3)
    yield from release(len(waiting))


def difference(picture: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The root mean square over colours of a lightly smoothed difference: float32 (H, W)."""
    change = cv2.GaussianBlur(np.subtract(picture, background, dtype=np.float32), (3, 3), 0.7)
    return np.sqrt(cv2.transform(change * change, np.full((1, 3), 1 / 3)))


def is_ghost(region: np.ndarray, picture: np.ndarray, background: np.ndarray) -> bool:
    """Whether a changed region's outline is in the background, not the picture: something there has left."""
    images = (region.astype(np.uint8), picture, background)
    outline, now, then = (
        cv2.morphologyEx(one, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) for one in images
    )
    return bool(then[outline > 0].sum() > 1.5 * now[outline > 0].sum())


def _known(shape: tuple[int, ...], warp: np.ndarray, *, back: bool = False) -> np.ndarray:
    inside = np.zeros(shape[:2], np.uint8)
    inside[1:-1, 1:-1] = 255
    return (move(inside, warp, back=back) & inside) > 127


def _learn(samples: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's median and spread, over the samples in which nothing moves there.

    A plain median would take in anyone who covers a pixel half the time, as in a walk towards the camera.
    """
    typical, typical_warp = sorted(samples, key=lambda sample: sample[0][::8, ::8].mean())[len(samples) // 2]
    typical = move(typical, typical_warp, back=True)
    pictures, known, calm = [], [], []
    for place in np.unique(np.linspace(0, len(samples) - 2, _SAMPLES).round().astype(int)):
        picture, following = (move(*sample, back=True) for sample in samples[place : place + 2])
        pictures.append(np.rint(expose(picture, typical)).astype(np.uint8))
        known.append(_known(picture.shape, samples[place][1], back=True))
        calm.append(
            ~_moving(picture, following, known[-1] & _known(picture.shape, samples[place + 1][1], back=True))
        )
    usable = np.array(known) & np.array(calm)
    usable |= np.array(known) & (usable.sum(0) < 3)
    usable |= ~usable.any(0)
    background = _median_picture(pictures, usable)
    vacated = np.array([_vacated(*sample, background) for sample in zip(pictures, usable, strict=True)])
    if vacated.any():
        usable = np.where(vacated.sum(0) > 1, vacated, usable)
        background = _median_picture(pictures, usable)
    sixteenths = np.array([(16 * difference(picture, background)).astype(np.uint16) for picture in pictures])
    noise = cv2.blur(_median(sixteenths, usable).astype(np.float32) * (1.48 / 16), (5, 5))
    usual = max(float(np.median(noise)), _LEAST_NOISE)
    return background, noise.clip(usual, 3 * usual)


def _moving(picture: np.ndarray, following: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Boxes around whatever changes between two pictures."""
    changed = _changed(difference(following, expose(picture, following)) * known)
    reach = max(picture.shape) // 20 | 1
    joined = cv2.dilate(changed, np.ones((2 * reach + 1, reach), np.uint8))
    moving = np.zeros(changed.shape, bool)
    for x, y, width, height, _ in cv2.connectedComponentsWithStats(joined)[2][1:]:
        moving[y : y + height, x : x + width] = True
    return moving


def _vacated(picture: np.ndarray, calm: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Where a picture shows the ground behind someone who stood long enough to enter the background."""
    changed = _changed(difference(picture, background)) & calm
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(changed)
    large = 1 + np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] > changed.size / 500)
    ghosts = [label for label in large if is_ghost(labels == label, picture, background)]
    vacated = np.isin(labels, ghosts).astype(np.uint8)
    return (cv2.dilate(vacated, np.ones((9, 9), np.uint8)) > 0) & calm


def _changed(change: np.ndarray) -> np.ndarray:
    changed = (change > 6 * max(float(np.median(change[::4, ::4])), _LEAST_NOISE)).astype(np.uint8)
    return cv2.morphologyEx(changed, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))


def _median_picture(pictures: list[np.ndarray], usable: np.ndarray) -> np.ndarray:
    colours = [_median(plane, usable) for plane in np.moveaxis(np.array(pictures), -1, 0)]
    return np.stack(colours, axis=-1).astype(np.uint8)


def _median(stack: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The median over the usable entries along the first axis of (samples, H, W)."""
    ordered = np.sort(np.moveaxis(np.where(usable, stack, np.uint16(65_535)), 0, -1).copy(), axis=-1)
    return np.take_along_axis(ordered, (usable.sum(0)[..., None] - 1) // 2, axis=-1)[..., 0]
