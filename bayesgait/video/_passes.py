"""Following the walker from frame to frame, and splitting the track into passes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import median_filter

from bayesgait.core._progress import Progress
from bayesgait.video._background import scenes
from bayesgait.video._decode import Frames
from bayesgait.video._figures import Figure, find_figures

MOVING, CROWDED, CUT = "moving", "crowded", "cut"

_GAP_SECONDS = 0.5
_SHORTEST_SECONDS = 0.5
_LONGEST_TRACK = 3000
"""Frames held before a track is ended, to bound memory."""
_SLOWEST = 0.12
"""Body heights per second."""
_SHORTEST_WAY = 0.4
"""Body heights."""
_DISTANCE = 3.0
"""The camera's assumed distance in body heights, which turns growth in the picture into speed."""


class Sighting(NamedTuple):
    tick: int
    figure: Figure
    crowded: bool
    photo: bytes
    """A JPEG of the figure above its silhouette."""


@dataclass(frozen=True)
class Pass:
    """One walk in one direction, with the whole body in view."""

    sightings: list[Sighting]
    direction: str
    speed: float
    """Across the picture, in body heights per second."""
    shape: tuple[int, int]
    """The picture's height and width."""

    def masks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each tick, with its silhouette in the whole picture: uint8 (H, W)."""
        for tick, figure, *_ in self.sightings:
            mask = np.zeros(self.shape, np.uint8)
            mask[figure.top :, figure.left :][: figure.height, : figure.mask.shape[1]] = 255 * figure.mask
            yield tick, mask


class Passes:
    """The passes of one video, found as it is read.

    Attributes
    ----------
    lost : Counter
        After a loop: the frames lost to a `MOVING` camera, a `CROWDED` picture, or a body `CUT` by the edge.
    seen : int
        After a loop: the frames in all.
    """

    def __init__(self, path: Path, rate: float, expected: int, progress: Progress) -> None:
        self.frames = Frames(path, rate)
        self.lost: Counter[str] = Counter()
        self.seen = 0
        self._expected, self._progress = expected, progress

    def __iter__(self) -> Iterator[Pass]:
        rate, stage = self.frames.rate, f"Extracting {self.frames.path.name}"
        track: list[Sighting] = []
        shape = (0, 0)
        # Two readers, the one for the background ahead of the other, so that no frames pile up.
        ahead = scenes((picture for _, picture in self.frames), rate)
        for (tick, picture), scene in zip(self.frames, ahead, strict=True):
            self.seen += 1
            self._progress(stage, self.seen, max(self._expected, self.seen + 1))
            shape = picture.shape[:2]
            figures = None if scene is None else find_figures(picture, scene)
            self.lost[MOVING] += figures is None
            if not figures:
                continue
            sighting = Sighting(tick, figures[0], _is_crowded(*figures), _photo(picture, figures[0]))
            if track and (len(track) == _LONGEST_TRACK or not _follows(track[-1], sighting, rate)):
                yield from self._split(track, shape)
                track = []
            track.append(sighting)
        yield from self._split(track, shape)
        self._progress(stage, self.seen, self.seen)

    def _split(self, track: list[Sighting], shape: tuple[int, int]) -> Iterator[Pass]:
        rate = self.frames.rate
        # Two people merge into one figure as they cross, so the frames around a crowded one go too.
        ticks = np.array([sighting.tick for sighting in track])
        crowded = ticks[[sighting.crowded for sighting in track]] if track else ticks
        near = crowded.searchsorted(ticks + 1.5 * rate) - crowded.searchsorted(ticks - 1.5 * rate)
        alone = [
            one for one, count in zip(track, near, strict=True) if count <= 0.15 * rate and not one.crowded
        ]
        whole = [sighting for sighting in alone if not sighting.figure.cut]
        self.lost[CROWDED] += int((near > 0.15 * rate).sum())
        self.lost[CUT] += len(alone) - len(whole)
        least = max(4, _SHORTEST_SECONDS * rate)
        if len(whole) < least:
            return
        heights = np.array([sighting.figure.height for sighting in whole])
        usual = median_filter(heights, round(rate) | 1, mode="mirror")
        whole = [one for one, ratio in zip(whole, heights / usual, strict=True) if 0.8 < ratio < 1.25]
        for stretch in _stretches(whole, rate):
            if len(stretch) >= least:
                across, nearer = _Motion(stretch, rate).velocity()
                if np.hypot(across, nearer) * (stretch[-1].tick - stretch[0].tick) / rate >= _SHORTEST_WAY:
                    yield Pass(stretch, _direction(across, nearer), abs(across), shape)


def _is_crowded(first: Figure, *others: Figure) -> bool:
    """Whether there is a second person, rather than a piece of the first."""
    area = first.mask.sum()
    if not first.cut and area > 0.22 * first.height**2 and first.heads > 1:
        return True
    return any(
        min(first.top + first.height, other.top + other.height) - max(first.top, other.top)
        > 0.4 * first.height
        or abs(other.centre - first.centre) > 0.6 * first.height
        for other in others
        if other.height > 0.5 * first.height and other.mask.sum() > 0.25 * area
    )


def _follows(last: Sighting, new: Sighting, rate: float) -> bool:
    seconds = (new.tick - last.tick) / rate
    reach = (0.4 + 3 * seconds) * max(last.figure.height, new.figure.height)
    near = abs(new.figure.centre - last.figure.centre) <= reach
    return seconds <= max(_GAP_SECONDS, 1.5 / rate) and (near or last.crowded or new.crowded)


def _stretches(sightings: list[Sighting], rate: float) -> Iterator[list[Sighting]]:
    """Split where the walker stops, turns back, or is lost for over a second."""
    ticks = np.array([sighting.tick for sighting in sightings])
    motion = _Motion(sightings, rate)
    stretch: list[Sighting] = []
    heading = np.zeros(2)
    for sighting in sightings:
        velocity = motion.velocity(np.abs(ticks - sighting.tick) <= 0.6 * rate)
        walking = np.hypot(*velocity) >= _SLOWEST
        if stretch and (not walking or velocity @ heading < 0 or sighting.tick - stretch[-1].tick > rate):
            yield stretch
            stretch, heading = [], np.zeros(2)
        if walking:
            stretch.append(sighting)
            heading += velocity
    yield stretch


class _Motion:
    def __init__(self, sightings: list[Sighting], rate: float) -> None:
        self._seconds = np.array([sighting.tick for sighting in sightings]) / rate
        self._centres = np.array([sighting.figure.centre for sighting in sightings])
        self._heights = np.array([sighting.figure.height for sighting in sightings])

    def velocity(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Rightwards and towards the camera, in body heights per second: least-squares slopes."""
        time, heights = self._seconds[chosen] - self._seconds[chosen].mean(), self._heights[chosen]
        places = np.stack([self._centres[chosen] / heights.mean(), _DISTANCE * np.log(heights)])
        return places @ time / max(time @ time, 1e-9)


def _direction(across: float, nearer: float) -> str:
    if abs(across) >= abs(nearer):
        return "right" if across > 0 else "left"
    return "towards" if nearer > 0 else "away"


def _photo(picture: np.ndarray, figure: Figure) -> bytes:
    """A figure above its silhouette, small enough to keep for every frame."""
    side = 144
    scale = side / (1.25 * figure.height)
    shift = side / 2 - scale * np.array([figure.centre, figure.top + figure.height / 2])
    photo = cv2.warpAffine(picture, np.column_stack([scale * np.eye(2), shift]), (side, side))
    corner = shift + scale * np.array([figure.left, figure.top])
    mask = cv2.warpAffine(
        figure.mask.astype(np.uint8) * 255, np.column_stack([scale * np.eye(2), corner]), (side, side)
    )
    pair = np.vstack([photo[..., ::-1], np.dstack([mask] * 3)])
    return cv2.imencode(".jpg", pair[:, side // 8 : -side // 8])[1].tobytes()
