"""What every method finds: passes, each a figure in a run of frames."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from bayesgait.core._progress import Progress
from bayesgait.video._decode import Frames

_CAUSES = {
    "moving": ("the camera moves (it pans, zooms or shakes)", " This method needs a fixed one."),
    "crowded": (
        "several people are in view at once (or one stays on the spot, and shows only as separate limbs)",
        " This method follows one walker.",
    ),
    "hidden": ("someone is in front of the walker", ""),
    "missed": ("the walker could not be outlined", ""),
    "top": ("the top of the picture cuts off the walker", " If only the legs are in view, film from afar."),
    "bottom": ("the bottom of the picture cuts off the feet", " Film from further back."),
    "side": ("the body is cut by the picture's edge", " Film from further back."),
}
"""Why a frame is left out, and the advice if that leaves no pass."""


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
    keypoints: np.ndarray | None = None
    """(33, 3) x and y in the picture, and confidence."""
    drawn: bool = False
    """Whether its head was drawn from the keypoints."""

    @classmethod
    def within(cls, mask: np.ndarray) -> "Figure":
        """From a whole picture's mask: bool (H, W)."""
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        cut = min(left, top, mask.shape[1] - left - width, mask.shape[0] - top - height) < 1
        return cls(mask[top : top + height, left : left + width].copy(), left, top, cut)

    def in_picture(self, shape: tuple[int, ...]) -> np.ndarray:
        """uint8 (H, W), 0 or 255."""
        mask = np.zeros(shape[:2], np.uint8)
        mask[self.top :, self.left :][: self.height, : self.mask.shape[1]] = 255 * self.mask
        return mask

    @property
    def height(self) -> int:
        return self.mask.shape[0]

    @property
    def centre(self) -> float:
        return self.left + middle_column(self.mask)

    @property
    def box(self) -> np.ndarray:
        return np.array([self.left, self.top, self.left + self.mask.shape[1], self.top + self.height], float)


class Sighting(NamedTuple):
    tick: int
    figure: Figure


class Pass(NamedTuple):
    """One walk in one direction, with the whole body in view."""

    sightings: list[Sighting]
    direction: str
    speed: float
    """Across the picture, in body heights per second. NaN if it cannot be told."""
    shape: tuple[int, int]
    """The picture's height and width."""
    poses: Sequence[tuple[float, np.ndarray]] = ()
    """The time and the keypoints of each of the video's own frames, if the method finds them."""


@dataclass
class Passes(ABC):
    """The passes of one video, found as it is read. The two reports are ready after a loop."""

    frames: Frames
    progress: Progress

    def __post_init__(self) -> None:
        self._shape, self._seen = (0, 0), 0
        self._lost: Counter[str] = Counter()
        """Frames left out, by the cause."""

    @abstractmethod
    def __iter__(self) -> Iterator[Pass]: ...

    def caveats(self) -> list[str]:
        """What was left out or is in doubt, each as a clause. Coming in by the side is no loss."""
        return [
            f"left out {count / self.frames.rate:.1f} s in which {_CAUSES[cause][0]}"
            for cause, count in self._lost.items()
            if count > 0.3 * self.frames.rate and cause != "side"
        ]

    def why_nothing(self) -> str:
        """Why there was no pass, and what to do about it."""
        for cause, count in self._lost.most_common(1):
            if count > 0.3 * self.frames.rate:
                return ".".join(_CAUSES[cause])
        return "nobody walks for long enough to make a pass."

    def _reading(self, verb: str) -> Iterator[tuple[int, np.ndarray]]:
        """The frames, with progress."""
        stage, expected = f"{verb} {self.frames.path.name}", round(self.frames.seconds * self.frames.rate)
        for tick, picture in self.frames:
            self._shape, self._seen = picture.shape[:2], self._seen + 1
            self.progress(stage, self._seen, max(expected, self._seen + 1))
            yield tick, picture
        self.progress(stage, self._seen, self._seen)


def middle_column(mask: np.ndarray) -> float:
    running = mask.sum(0).cumsum()
    return float(running.searchsorted(running[-1] / 2))


def without_specks(mask: np.ndarray, area: float) -> np.ndarray:
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    return mask & (boxes[:, cv2.CC_STAT_AREA] >= area)[labels]
