"""Joining detections into tracks, each of one body, and finding where a track walks."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import linear_sum_assignment

from bayesgait.video._course import ON_THE_SPOT, Course
from bayesgait.video.network._survey import Detection, Sample, overlap

_LOST_SECONDS = 1.5
_RECENT = 5
"""Detections from which a track's pace is taken."""
ALIKE = 12.0
"""The largest difference of colours, in CIELAB units, between two views of one person."""
_STIRRING, _STEPPING = 0.03, 0.1
"""The least speed of the legs, in body heights per second: for a body that travels, and on the spot."""
_SPOT_SECONDS = 1.5, 4.0
"""The least stepping on the spot that is a walk: if the body goes nowhere, and if it may be turning."""


class Track:
    def __init__(self, first: Detection, rate: float) -> None:
        self.detections, self.rate = [first], rate
        self.eclipsed: set[int] = set()
        """The ticks of detections after which it was lost behind someone."""
        self._shifts, self._growths = [0.0], [1.0]
        """Of each detection since the last: its move to the right in body heights, and its ratio of size."""
        self._camera = [(0.0, 0.0, 0.0)]
        """The background's move meanwhile, behind the body: rightwards, downwards, and its growth's log."""
        self._colours = first.colours.copy()
        self._left_at = first.box
        """The last box, carried along with the background."""

    @property
    def colours(self) -> np.ndarray:
        return self._colours / len(self.detections)

    def carry(self, camera: np.ndarray) -> None:
        centre = camera @ [*_centre(self._left_at), 1]
        half = np.hypot(*camera[0, :2]) * (self._left_at[2:] - self._left_at[:2]) / 2
        self._left_at = np.concatenate([centre - half, centre + half])

    def mismatch(self, new: Detection) -> float:
        """How unlike this track's next detection it is. Over 1 it is someone else's."""
        recent = self.detections[-_RECENT:]
        seconds = (new.tick - recent[-1].tick) / self.rate
        elapsed = (recent[-1].tick - recent[0].tick) / self.rate
        pace = sum(self._shifts[-len(recent) :][1:]) / elapsed if elapsed else 0
        height = self._left_at[3] - self._left_at[1]
        away = (_centre(new.box) - _centre(self._left_at)) / max(height, new.height) - [pace * seconds, 0]
        reach = 0.35 + (0.5 if elapsed else 1.5) * seconds
        usual = np.median([one.colours for one in recent], axis=0)
        parts = [
            np.hypot(*away) / reach,
            np.log(new.height / height) / (0.6 + 0.2 * seconds),
            min(0.8, colour_difference(new.colours, usual) / (4 * ALIKE)),
        ]
        return float(np.linalg.norm(parts))

    def miss(self, others: list[Detection]) -> None:
        height = self._left_at[3] - self._left_at[1]
        near = self._left_at + height * np.array([-0.3, 0, 0.3, 0])
        if others and overlap(near, np.array([one.box for one in others])).max() > 0.15:
            self.eclipsed.add(self.detections[-1].tick)

    def add(self, new: Detection) -> None:
        last, height = self.detections[-1], self._left_at[3] - self._left_at[1]
        self._shifts.append(2 * (_centre(new.box) - _centre(self._left_at))[0] / (height + new.height))
        self._growths.append(new.height / height)
        across, down = (_centre(self._left_at) - _centre(last.box)) / height
        self._camera.append((across, down, np.log(height / last.height)))
        self.detections.append(new)
        self._colours += new.colours
        self._left_at = new.box

    @cached_property
    def course(self) -> Course:
        """Against the background. Ask only once the track has ended."""
        seconds = np.array([one.tick for one in self.detections]) / self.rate
        return Course.from_steps(seconds, np.array(self._shifts), np.array(self._growths))

    def camera_moves(self, chosen: np.ndarray) -> bool:
        """Whether it does by enough to spoil a speed, during these detections."""
        moves = np.cumsum(self._camera, axis=0)[chosen]
        return bool((np.ptp(moves, axis=0) > [0.15, 0.15, 0.08]).any())

    def walks(self, *, whole: bool) -> list[np.ndarray]:
        """The detections of each walk, by their places. With `whole`, only those that no edge cuts."""
        heights, feet, stepping = np.array(
            [(one.height, one.box[3], one.stepping) for one in self.detections]
        ).T
        # A box that shrinks for a moment holds part of a body, or one that crouches or tumbles. But where
        # the feet stay, it may be a blurred head that comes and goes.
        level = np.abs(feet - median_filter(feet, 7, mode="nearest")) < 0.07 * heights
        change = np.abs(np.log(heights / median_filter(heights, 7, mode="nearest")))
        usable = change < np.where(level, 0.33, 0.15)
        usable &= [not (one.hidden or (whole and one.edge)) for one in self.detections]
        places = np.flatnonzero(usable)
        found = []
        for stretch in self.course.part(places).walks():
            walk = places[stretch]
            # Speeds are smoothed, so a stretch begins and ends with a little standing.
            usual = np.median(stepping[walk])
            stirring = np.flatnonzero(stepping[walk] >= np.clip(_STIRRING, 0.2 * usual, 0.6 * usual))
            walk = walk[stirring[0] : stirring[-1] + 1]
            # From a camera that travels, someone who stands near it seems to move against the far background.
            if _is_steady(self.course.part(walk)) and (
                stepping[walk].mean() >= _STIRRING or not self.camera_moves(walk)
            ):
                found.append(walk)

        stepping = median_filter(stepping, 5, mode="mirror") >= _STEPPING
        least = _SPOT_SECONDS[bool(found)]
        rest = np.setdiff1d(places[stepping[places]], np.concatenate([[], *found]))
        for run in np.split(rest, 1 + np.flatnonzero(np.diff(self.course.seconds[rest]) > 1)):
            if len(run) > 2 and np.ptp(self.course.seconds[run]) >= least:
                found.append(run)
        return sorted(found, key=lambda walk: walk[0])


def follow(samples: Iterable[Sample], rate: float) -> Iterator[Track]:
    """Each track, once it has ended."""
    tracks: list[Track] = []
    for tick, detections, camera in samples:
        lost = max(_LOST_SECONDS * rate, 1)
        ended = [track for track in tracks if camera is None or tick - track.detections[-1].tick > lost]
        yield from ended
        tracks = [track for track in tracks if track not in ended]
        for track in tracks:
            assert camera is not None
            track.carry(camera)
        costs = np.array([[track.mismatch(new) for new in detections] for track in tracks])
        costs = costs.reshape(len(tracks), len(detections)).clip(max=1)
        owners = {
            at: owner for owner, at in zip(*linear_sum_assignment(costs), strict=True) if costs[owner, at] < 1
        }
        for owner in set(range(len(tracks))) - set(owners.values()):
            tracks[owner].miss(detections)
        for at, new in enumerate(detections):
            if at in owners:
                tracks[owners[at]].add(new)
            else:
                tracks.append(Track(new, rate))
    yield from tracks


def colour_difference(one: np.ndarray, other: np.ndarray) -> float:
    """Lightness counts for less, since shade and exposure change it."""
    return float(np.linalg.norm((one - other) * [0.6, 1, 1], axis=1).mean())


def _is_steady(course: Course) -> bool:
    """A box also grows when arms rise or a body comes from behind a desk, but not evenly for long."""
    if course.direction() not in ("towards", "away"):
        return course.direction() != ON_THE_SPOT
    return (
        np.ptp(course.seconds) >= 0.99 and abs(np.corrcoef(course.seconds, course.places[:, 1])[0, 1]) > 0.9
    )


def _centre(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2
