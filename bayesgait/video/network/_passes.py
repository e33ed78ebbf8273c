"""``--method pose`` and ``network``: find everybody, choose the walker, and outline them as they walk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from bayesgait.core._errors import InputError
from bayesgait.video._course import ON_THE_SPOT, SHORTEST_SECONDS
from bayesgait.video._decode import LONGEST_SIDE, Frames
from bayesgait.video._pass import Pass, Passes, Sighting
from bayesgait.video._pointer import Pointer
from bayesgait.video._shape import heading
from bayesgait.video.network._choice import choose
from bayesgait.video.network._head import with_steady_heads
from bayesgait.video.network._outline import boxes_of
from bayesgait.video.network._survey import Networks, survey
from bayesgait.video.network._tracks import Track, follow

_LONGEST_PASS = 1500
"""Frames held before a pass is ended, to bound memory."""
_SHARP_SIDE = 2 * LONGEST_SIDE
"""Crops come from pictures of this size, for the sake of distant walkers."""
_LEAST_INTERVAL = 0.015
"""Seconds between poses. Slow motion has more frames than a walk needs."""


class _Walk(NamedTuple):
    """A pass that has yet to be outlined."""

    boxes: dict[int, np.ndarray]
    direction: str
    speed: float


@dataclass
class NetworkPasses(Passes):
    """The video is read twice, and only boxes are kept between the readings."""

    networks: Networks
    species: str
    pointers: Sequence[Pointer]
    _caveats: list[str] = field(default_factory=list)
    _refusal: str = ""
    """Why nobody was chosen."""

    def __iter__(self) -> Iterator[Pass]:
        rate, tracks, anybody = self.frames.rate, [], False
        for track in follow(survey(self._reading("Searching"), rate, self.networks), rate):
            anybody |= len(track.detections) > 2
            if self.pointers or track.walks(whole=False):
                tracks.append(track)
        if not anybody:
            self._refusal = (
                f"no {self.species} is found. A walker should fill at least a fifth of the picture's height."
            )
        try:
            zoom = self.frames.full_shape[1] / self._shape[1]
            walker, self._caveats = choose(tracks, self.pointers, self._shape, zoom)
        except InputError as error:
            walker, self._refusal = [], str(error)
        yield from self._outlined([walk for track in walker for walk in self._plan(track)])

    def caveats(self) -> list[str]:
        return self._caveats + super().caveats()

    def why_nothing(self) -> str:
        if self._refusal:
            return self._refusal
        if self.pointers and not self._lost.total():
            return "the one at --walker does not walk for long enough to make a pass."
        return super().why_nothing()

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
        shots = Frames(self.frames.path, self.frames.rate, _SHARP_SIDE).shots(until=max(owners))
        for number, own in groupby(shots, lambda shot: owners.get(shot.ticks.start)):
            if number is None:
                continue
            walk, outline = walks[number], self.networks.outliner(self._shape)
            sightings, poses = list[Sighting](), list[tuple[float, np.ndarray]]()
            for shot in own:
                # Silhouettes keep to the clock's ticks, and keypoints to the video's own frames.
                if not (shot.ticks or (poses and shot.seconds - poses[-1][0] >= _LEAST_INTERVAL)):
                    continue
                self.progress(stage, done, max(len(owners), done + 1))
                done += len(shot.ticks)
                figure = outline(shot.seconds, shot.picture(), box := walk.boxes[shot.ticks.start])
                if figure is None or not 0.7 < figure.height / (box[3] - box[1]) < 1.4:
                    self._lost["missed"] += len(shot.ticks)
                elif figure.cut:
                    self._lost["side"] += len(shot.ticks)
                else:
                    sightings += [Sighting(tick, figure) for tick in shot.ticks]
                    poses += [] if figure.keypoints is None else [(shot.seconds, figure.keypoints)]
                if len(sightings) >= _LONGEST_PASS:
                    yield from self._finished(walk, sightings, poses)
                    sightings, poses = [], []
            yield from self._finished(walk, sightings, poses)
        self.progress(stage, done, done)

    def _finished(
        self, walk: _Walk, sightings: list[Sighting], poses: list[tuple[float, np.ndarray]]
    ) -> Iterator[Pass]:
        rate, direction = self.frames.rate, walk.direction
        if len(sightings) >= max(4, SHORTEST_SECONDS * rate):
            if poses:
                sightings = with_steady_heads(sightings, rate, self._shape)
            # On a treadmill, or from a camera that keeps pace, the feet tell more than the background does.
            if np.isnan(walk.speed) and direction not in ("towards", "away"):
                direction = heading(sightings, rate) or direction
            yield Pass(sightings, direction, walk.speed, self._shape, poses)
