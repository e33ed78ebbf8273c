"""What both methods find: passes, each a figure in a run of frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from bayesgait.video._decode import Frames


class Figure(NamedTuple):
    """A body's silhouette in one picture."""

    mask: np.ndarray
    """bool (height, width), within its box"""
    left: int
    top: int
    cut: bool
    """Whether it touches the picture's edge."""
    faults: tuple[str, ...] = ()
    """What the picture shows to be wrong with it, as its shape may not."""

    @property
    def height(self) -> int:
        return self.mask.shape[0]

    @property
    def centre(self) -> float:
        return self.left + middle_column(self.mask)


class Sighting(NamedTuple):
    tick: int
    figure: Figure
    photo: bytes
    """A JPEG of the figure above its silhouette."""


@dataclass(frozen=True)
class Pass:
    """One walk in one direction, with the whole body in view."""

    sightings: list[Sighting]
    direction: str
    speed: float
    """Across the picture, in body heights per second. NaN if it cannot be told."""
    shape: tuple[int, int]
    """The picture's height and width."""

    def masks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each tick, with its silhouette in the whole picture: uint8 (H, W)."""
        for tick, figure, *_ in self.sightings:
            mask = np.zeros(self.shape, np.uint8)
            mask[figure.top :, figure.left :][: figure.height, : figure.mask.shape[1]] = 255 * figure.mask
            yield tick, mask


class Passes(Protocol):
    """The passes of one video, found as it is read. The two reports are ready after a loop."""

    frames: Frames

    def __iter__(self) -> Iterator[Pass]: ...

    def caveats(self) -> list[str]:
        """What was left out or is in doubt, each as a clause."""

    def why_nothing(self) -> str:
        """Why there was no pass, and what to do about it."""


def middle_column(mask: np.ndarray) -> float:
    running = mask.sum(0).cumsum()
    return float(running.searchsorted(running[-1] / 2))


def without_specks(mask: np.ndarray, area: float) -> np.ndarray:
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    return mask & (boxes[:, cv2.CC_STAT_AREA] >= area)[labels]


def photograph(picture: np.ndarray, figure: Figure) -> bytes:
    """A figure above its silhouette, small enough to keep for every frame."""
    width, height = 108, 144
    scale = min(height / (1.25 * figure.height), width / figure.mask.shape[1])
    corner = (np.array([width, height]) - scale * np.array(figure.mask.shape[::-1])) / 2
    shift = corner - scale * np.array([figure.left, figure.top])
    photo, mask = (
        cv2.warpAffine(image, np.column_stack([scale * np.eye(2), offset]), (width, height))
        for image, offset in ((picture, shift), (figure.mask.astype(np.uint8) * 255, corner))
    )
    return cv2.imencode(".jpg", np.vstack([photo[..., ::-1], np.dstack([mask] * 3)]))[1].tobytes()
