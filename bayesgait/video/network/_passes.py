"""``--method pose`` and ``network``: find everybody, choose the walker, and outline them as they walk."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from bayesgait.core._progress import Progress
from bayesgait.video._course import ON_THE_SPOT, SHORTEST_SECONDS
from bayesgait.video._decode import LONGEST_SIDE, Facts, Frames, Shot
from bayesgait.video._pass import Figure, Pass, Passes, Sighting
from bayesgait.video._pointer import Pointer
from bayesgait.video._shape import heading
from bayesgait.video.network._choice import Choice, choose
from bayesgait.video.network._head import with_steady_heads
from bayesgait.video.network._networks import Networks, Outliner
from bayesgait.video.network._outline import boxes_of
from bayesgait.video.network._survey import survey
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


class NetworkPasses(Passes):
    """The video is read twice, and only boxes are kept between the readings."""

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
        super().__init__(frames, facts, progress)
        self._networks, self._species, self._pointers = networks, species, pointers
        self._anybody, self._choice = False, Choice([], [])

    def __iter__(self) -> Iterator[Pass]:
        rate, tracks = self.frames.rate, []
        for track in follow(survey(self._reading("Searching"), rate, self._networks), rate):
            self._anybody |= len(track.detections) > 2
            if self._pointers or track.walks(whole=False):
                tracks.append(track)
        self._choice = choose(tracks, self._pointers, self._shape, self.facts.shape[1] / self._shape[1])
        yield from self._outlined([walk for track in self._choice.tracks for walk in self._plan(track)])

    def caveats(self) -> list[str]:
        return self._choice.caveats + super().caveats()

    def why_nothing(self) -> str:
        if self._choice.doubt:
            return self._choice.doubt
        if not self._anybody:
            return (
                f"no {self._species} is found. A walker should fill at least a fifth of the picture's height."
            )
        if self._pointers and not self._lost.total():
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
            walk, outline = walks[number], self._networks.outliner(self._shape)
            sightings, poses = list[Sighting](), list[tuple[float, np.ndarray]]()
            for shot in own:
                # Silhouettes keep to the clock's ticks, and keypoints to the video's own frames.
                if not (shot.ticks or (poses and shot.seconds - poses[-1][0] >= _LEAST_INTERVAL)):
                    continue
                self._progress(stage, done, max(len(owners), done + 1))
                done += len(shot.ticks)
                if (figure := self._whole(outline, shot, walk.boxes[shot.ticks.start])) is not None:
                    sightings += [Sighting(tick, figure) for tick in shot.ticks]
                    poses += [] if figure.keypoints is None else [(shot.seconds, figure.keypoints)]
                if len(sightings) >= _LONGEST_PASS:
                    yield from self._finished(walk, sightings, poses)
                    sightings, poses = [], []
            yield from self._finished(walk, sightings, poses)
        self._progress(stage, done, done)

    def _whole(self, outline: Outliner, shot: Shot, box: np.ndarray) -> Figure | None:
        """The walker in this frame, if all of them was outlined."""
        figure = outline(shot.seconds, shot.picture(), box)
        missed = figure is None or not 0.7 < figure.height / (box[3] - box[1]) < 1.4
        if figure is None or missed or figure.cut:
            self._lost["missed" if missed else "side"] += len(shot.ticks)
            return None
        return figure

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
