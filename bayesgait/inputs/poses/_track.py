"""One person's joints as a file holds them, and what the user says that the file cannot."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesgait.core._errors import InputError, name_list

MAX_FRAMES, MAX_JOINTS, MAX_BYTES = 50_000, 200, 2**29
AXES = ("x", "y", "z", "-x", "-y", "-z")
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}


class NoWalkError(InputError):
    """The file is sound, but shows too little of anyone."""


@dataclass(frozen=True, eq=False)
class Track:
    """``keypoints`` (F, J, 2 or 3) are NaN where missing, and ``confidence`` is (F, J).

    Attributes
    ----------
    fps, step, times
        The rate that the file states, of which the rows are every ``step``-th frame; or the rows' own times.
    may_be_fractions, may_have_codes
        False where the format rules those out.
    origin
        The first row's time in seconds.
    unit, picture, up
        Metres to the file's unit, the picture's width and height, and the axis that points up, where known.
    virtual
        The points that are no part of the body.
    repairs
        What has been mended, in words, with (F,) how many points of each frame that touched.
    """

    form: str
    joints: tuple[str, ...]
    keypoints: np.ndarray
    confidence: np.ndarray | None = None
    fps: float | None = None
    step: int = 1
    may_be_fractions: bool = False
    may_have_codes: bool = True
    times: np.ndarray | None = None
    origin: float = 0.0
    unit: float | None = None
    picture: tuple[float, float] | None = None
    up: str | None = None
    virtual: tuple[str, ...] = ()
    repairs: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def rate(self) -> float:
        """Rows a second, once that is settled."""
        assert self.fps is not None
        return self.fps


People = dict[str, Track]
"""Everyone in a file, by name or number."""


@dataclass(frozen=True)
class PoseOptions:
    """See :func:`bayesgait.read_poses`."""

    fps: float | None = None
    picture_size: tuple[float, float] | None = None
    missing_value: float | None = None
    person: str | int | None = None
    up: str | None = None
    joints: Sequence[str] | None = None
    min_confidence: float | None = None
    joint: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if self.fps is not None:
            check_rate(self.fps, "--fps")
        size = self.picture_size
        if size is not None and not (np.shape(size) == (2,) and all(0 < side < math.inf for side in size)):
            raise InputError(f"The picture's size is a width and a height, such as 1920x1080; not {size!r}.")
        if self.up is not None and self.up not in AXES:
            raise InputError(f"--up is one of {name_list(AXES, 6)}, not {self.up!r}.")
        if self.min_confidence is not None and not 0 <= self.min_confidence < math.inf:
            raise InputError(f"--min-confidence is a number from 0 up, not {self.min_confidence}.")


def check_rate(fps: float, what: str) -> float:
    if not 5 <= fps <= 2000:
        raise InputError(f"{what} must be from 5 to 2,000 frames a second, not {fps:g}.")
    return fps


def frame_period(times: np.ndarray) -> float:
    """The time from one frame to the next, where none was dropped and the camera had not slowed down."""
    steps = np.diff(np.sort(times))
    if not (len(steps) and np.isfinite(steps).all()):
        raise NoWalkError("it needs several frames, each with a time.")
    if not steps.all():
        raise InputError(f"the time {np.sort(times)[steps.argmin()]:g} occurs twice. A file holds one walk.")
    short = steps[steps < 1.5 * np.quantile(steps, 0.25)].mean()
    return float(steps.sum() / np.maximum(1, (steps / short).round()).sum())


def stated_rate(period: float) -> float | None:
    """The rate of frames this far apart, if only one of seconds, milli-, micro- and nanoseconds is likely."""
    rates = [
        unit / period
        for unit, most in ((1, 2000), (1e3, 130), (1e6, 500), (1e9, 500))
        if 5 <= unit / period <= most
    ]
    return rates[0] if rates else None


def check_size(frames: int, joints: int) -> None:
    if frames > MAX_FRAMES:
        raise InputError(f"it has over {MAX_FRAMES:,} frames, which is the limit. Cut it into walks.")
    if joints > MAX_JOINTS:
        raise InputError(f"it has {joints:,} joints, and the limit is {MAX_JOINTS}.")


def at_frames(numbers: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, int]:
    """Put rows at their frame numbers, with NaN for absent frames; also give the step between frames."""
    if len(np.unique(numbers)) < len(numbers):
        repeated = np.sort(numbers)[1:][np.diff(np.sort(numbers)) == 0][0]
        raise InputError(
            f"frame {repeated} occurs twice. A file holds one walk; split it by video or person."
        )
    places = numbers - numbers.min()
    step = max(int(np.gcd.reduce(places)), 1)
    check_size(int(places.max()) // step + 1, 0)
    placed = np.full((places.max() // step + 1, *values.shape[1:]), np.nan)
    placed[places // step] = values
    return placed, step


def extent(points: np.ndarray) -> float:
    """The longest side of the body's box, in a typical frame."""
    by_joint = np.ascontiguousarray(points.transpose(1, 2, 0))
    sides = (np.fmax.reduce(by_joint) - np.fmin.reduce(by_joint)).max(0)[np.isfinite(by_joint).all(1).any(0)]
    return float(np.median(sides)) if len(sides) else 0.0
