"""``--method network``: find everybody, choose the walker, and outline them in the frames of their walks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from bayesgait.core._progress import Progress
from bayesgait.video._course import ON_THE_SPOT, SHORTEST_SECONDS
from bayesgait.video._decode import LONGEST_SIDE, Facts, Frames
from bayesgait.video._pass import Pass, Sighting, photograph
from bayesgait.video._pointer import Pointer
from bayesgait.video._shape import heading
from bayesgait.video.network._choice import Choice, choose
from bayesgait.video.network._networks import Networks
from bayesgait.video.network._outline import Outliner, boxes_of
from bayesgait.video.network._survey import survey
from bayesgait.video.network._tracks import Track, follow

_LONGEST_PASS = 1500
"""Frames held before a pass is ended, to bound memory."""
_SHARP_SIDE = 2 * LONGEST_SIDE
"""The segmenter's crops come from pictures of this size, for the sake of distant walkers."""


class _Walk(NamedTuple):
    """A pass that has yet to be outlined."""

    boxes: dict[int, np.ndarray]
    direction: str
    speed: float


class NetworkPasses:
    """The `Passes` of a video. It is read twice, and only boxes are kept between the readings."""

    def __init__(
        self,
        frames: Frames,
        facts: Facts,
        progress: Progress,
        *,
        networks: Networks,
        species: str,
        pointers: Sequence[Pointer],
    ) -> None:
        self.frames, self._facts, self._progress = frames, facts, progress
        self._networks, self._species, self._pointers = networks, species, pointers
        self._shape, self._anybody = (0, 0), False
        self._choice = Choice([], [])
        self._lost: Counter[str] = Counter()
        """Frames of the walker's walks, by the cause."""

    def __iter__(self) -> Iterator[Pass]:
        rate, tracks = self.frames.rate, []
        for track in follow(survey(self._reading(), rate, self._networks), rate):
            self._anybody |= len(track.detections) > 2
            if self._pointers or track.walks(whole=False):
                tracks.append(track)
        self._choice = choose(tracks, self._pointers, self._shape, self._facts.shape[1] / self._shape[1])
        yield from self._outlined([walk for track in self._choice.tracks for walk in self._plan(track)])

    def caveats(self) -> list[str]:
        causes = {
            "hidden": "someone is in front of the walker",
            "missed": "the walker could not be outlined",
            "top": "the top of the picture cuts off the walker",
            "bottom": "the bottom of the picture cuts off the walker",
        }
        return self._choice.caveats + [
            f"left out {self._lost[key] / self.frames.rate:.1f} s in which {cause}"
            for key, cause in causes.items()
            if self._lost[key] > 0.3 * self.frames.rate
        ]

    def why_nothing(self) -> str:
        if self._choice.doubt:
            return self._choice.doubt
        if not self._anybody:
            return (
                f"no {self._species} is found. A walker should fill at least a fifth of the picture's height."
            )
        part = "only the legs or the lower body are" if self._species == "person" else "only part is"
        cut = "the walker is cut by the picture's {}edge. Film from further back."
        causes = {
            "top": f"{part} in view: {cut.format('top ')}",
            "bottom": f"the feet are not in view: {cut.format('bottom ')}",
            "side": cut.format(""),
            "hidden": "someone is in front of the walker for most of the walk.",
            "missed": "the walker was found, but could not be outlined.",
        }
        if self._lost.total():
            return causes[self._lost.most_common(1)[0][0]]
        who = "the one at --walker does not walk" if self._pointers else "nobody walks"
        return f"{who} for long enough to make a pass."

    def _reading(self) -> Iterator[tuple[int, np.ndarray]]:
        stage = f"Searching {self.frames.path.name}"
        expected, seen = round(self._facts.seconds * self.frames.rate), 0
        for seen, (tick, picture) in enumerate(self.frames, start=1):
            self._shape = picture.shape[:2]
            self._progress(stage, seen, max(expected, seen + 1))
            yield tick, picture
        self._progress(stage, seen, seen)

    def _plan(self, track: Track) -> list[_Walk]:
        plan = []
        for walk in track.walks(whole=True):
            course = track.course.part(walk)
            known = course.direction() != ON_THE_SPOT and not track.camera_moves(walk)
            speed = abs(course.velocity()[0]) if known else np.nan
            plan.append(_Walk(boxes_of(track, walk), course.direction(), speed))

        planned = set[int]().union(*(walk.boxes for walk in plan))
        walking = {at for walk in track.walks(whole=False) for at in range(walk[0], walk[-1])}
        first, last = min(walking, default=0), max(walking, default=len(track.detections))
        for at, (one, following) in enumerate(pairwise(track.detections)):
            hidden = (one.hidden or following.hidden or one.tick in track.eclipsed) and first <= at < last
            if hidden or at in walking:
                edge = one.edge or following.edge
                cause = "side" if edge in ("left", "right") else edge or ("hidden" if hidden else "missed")
                self._lost[cause] += len(set(range(one.tick, following.tick)) - planned)
        return plan

    def _outlined(self, walks: list[_Walk]) -> Iterator[Pass]:
        owners = {tick: number for number, walk in enumerate(walks) for tick in walk.boxes}
        stage, done = f"Outlining the walker in {self.frames.path.name}", 0
        if not owners:
            return
        sharp = Frames(self.frames.path, self.frames.rate, _SHARP_SIDE).at(owners)
        for number, pictures in groupby(sharp, lambda frame: owners[frame[0]]):
            walk, sightings = walks[number], list[Sighting]()
            outline = Outliner(self._networks, self._shape, person=self._species == "person")
            for tick, picture in pictures:
                self._progress(stage, done, len(owners))
                done += 1
                box = walk.boxes[tick]
                figure = outline(tick, picture, box)
                if figure is None or not 0.75 < figure.height / (box[3] - box[1]) < 1.3:
                    self._lost["missed"] += 1
                elif figure.cut:
                    self._lost["side"] += 1
                else:
                    small = cv2.resize(picture, self._shape[::-1], interpolation=cv2.INTER_AREA)
                    sightings.append(Sighting(tick, figure, photograph(small, figure)))
                if len(sightings) == _LONGEST_PASS:
                    yield from self._finished(walk, sightings)
                    sightings = []
            yield from self._finished(walk, sightings)
        self._progress(stage, done, done)

    def _finished(self, walk: _Walk, sightings: list[Sighting]) -> Iterator[Pass]:
        if len(sightings) >= max(4, SHORTEST_SECONDS * self.frames.rate):
            direction = walk.direction
            # On a treadmill, or from a camera that keeps pace, the feet tell more than the background does.
            if np.isnan(walk.speed) and direction not in ("towards", "away"):
                direction = heading(sightings, self.frames.rate) or direction
            yield Pass(sightings, direction, walk.speed, self._shape)
