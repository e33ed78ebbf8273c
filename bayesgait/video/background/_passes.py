"""``--method background``: following one figure from frame to frame, and splitting its track."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import median_filter

from bayesgait.core._progress import Progress
from bayesgait.video._course import SHORTEST_SECONDS, Course
from bayesgait.video._decode import Facts, Frames
from bayesgait.video._pass import Figure, Pass, Sighting, photograph
from bayesgait.video.background._figures import count_heads, find_figures
from bayesgait.video.background._scene import scenes

_MOVING, _CROWDED, _CUT = "moving", "crowded", "cut"
_GAP_SECONDS = 0.5
_LONGEST_TRACK = 3000
"""Frames held before a track is ended, to bound memory."""


class BackgroundPasses:
    """The `Passes` of a video."""

    def __init__(self, frames: Frames, facts: Facts, progress: Progress) -> None:
        self.frames, self._expected, self._progress = frames, round(facts.seconds * frames.rate), progress
        self._lost: Counter[str] = Counter()
        self._seen = 0

    def __iter__(self) -> Iterator[Pass]:
        rate, stage = self.frames.rate, f"Extracting {self.frames.path.name}"
        track: list[Sighting] = []
        crowded: list[bool] = []
        shape = (0, 0)
        # Two readers, the one for the background ahead of the other, so that no frames pile up.
        ahead = scenes((picture for _, picture in self.frames), rate)
        for (tick, picture), scene in zip(self.frames, ahead, strict=True):
            self._seen += 1
            self._progress(stage, self._seen, max(self._expected, self._seen + 1))
            shape = picture.shape[:2]
            figures = None if scene is None else find_figures(picture, scene)
            self._lost[_MOVING] += figures is None
            if not figures:
                continue
            sighting, several = (
                Sighting(tick, figures[0], photograph(picture, figures[0])),
                _is_crowded(*figures),
            )
            if track and (
                len(track) == _LONGEST_TRACK
                or not _follows(track[-1], sighting, rate, several or crowded[-1])
            ):
                yield from self._split(track, crowded, shape)
                track, crowded = [], []
            track.append(sighting)
            crowded.append(several)
        yield from self._split(track, crowded, shape)
        self._progress(stage, self._seen, self._seen)

    def caveats(self) -> list[str]:
        causes = {_MOVING: "the camera moves", _CROWDED: "several people are in view at once"}
        return [
            f"left out {self._lost[key] / self.frames.rate:.1f} s in which {cause}"
            for key, cause in causes.items()
            if self._lost[key] > 0.15 * self.frames.rate
        ]

    def why_nothing(self) -> str:
        lost, rate = self._lost, self.frames.rate
        if self._seen < 1.5 * rate:
            return f"at {self._seen / rate:.1f} s it is too short to tell a walker from the background."
        if lost[_MOVING] > min(0.1 * self._seen, 2 * rate):
            return "the camera moves (it pans, zooms or shakes), and this method needs a fixed one."
        if lost[_CROWDED]:
            return (
                "several people are in view at once (or one stays on the spot, and shows only as separate "
                "limbs). This method follows one walker."
            )
        if lost[_CUT] > rate:
            return "the body is cut by the picture's edge whenever it walks. Film from further back."
        return "nobody walks across the picture, or towards or away from the camera."

    def _split(self, track: list[Sighting], crowded: list[bool], shape: tuple[int, int]) -> Iterator[Pass]:
        rate = self.frames.rate
        # Two people merge into one figure as they cross, so the frames around a crowded one go too.
        ticks = np.array([sighting.tick for sighting in track])
        crowds = ticks[crowded] if track else ticks
        near = crowds.searchsorted(ticks + 1.5 * rate) - crowds.searchsorted(ticks - 1.5 * rate)
        alone = [track[at] for at in np.flatnonzero(near <= 0.15 * rate) if not crowded[at]]
        whole = [sighting for sighting in alone if not sighting.figure.cut]
        self._lost[_CROWDED] += int((near > 0.15 * rate).sum())
        self._lost[_CUT] += len(alone) - len(whole)
        least = max(4, SHORTEST_SECONDS * rate)
        if len(whole) < least:
            return
        ticks, centres, heights = np.array([(tick, one.centre, one.height) for tick, one, _ in whole]).T
        usual = median_filter(heights, round(rate) | 1, mode="mirror")
        kept = np.flatnonzero((0.8 * usual < heights) & (heights < 1.25 * usual))
        shifts = np.diff(centres[kept], prepend=centres[kept[:1]]) / usual[kept]
        growths = heights[kept] / np.append(heights[kept[:1]], heights[kept[:-1]])
        course = Course.from_steps(ticks[kept] / rate, shifts, growths)
        for stretch in course.walks():
            if len(kept[stretch]) >= least:
                walk = course.part(stretch)
                yield Pass(
                    [whole[at] for at in kept[stretch]], walk.direction(), abs(walk.velocity()[0]), shape
                )


def _is_crowded(first: Figure, *others: Figure) -> bool:
    """Whether there is a second person, rather than a piece of the first."""
    area = first.mask.sum()
    if not first.cut and area > 0.22 * first.height**2 and count_heads(first) > 1:
        return True
    return any(
        min(first.top + first.height, other.top + other.height) - max(first.top, other.top)
        > 0.4 * first.height
        or abs(other.centre - first.centre) > 0.6 * first.height
        for other in others
        if other.height > 0.5 * first.height and other.mask.sum() > 0.25 * area
    )


def _follows(last: Sighting, new: Sighting, rate: float, crowded: bool) -> bool:
    seconds = (new.tick - last.tick) / rate
    reach = (0.4 + 3 * seconds) * max(last.figure.height, new.figure.height)
    near = abs(new.figure.centre - last.figure.centre) <= reach
    return seconds <= max(_GAP_SECONDS, 1.5 / rate) and (near or crowded)
