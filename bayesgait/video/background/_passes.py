"""``--method background``: following one figure from frame to frame, and splitting its track."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import median_filter

from bayesgait.video._course import SHORTEST_SECONDS, Course
from bayesgait.video._pass import Figure, Pass, Passes, Sighting
from bayesgait.video.background._figures import count_heads, find_figures
from bayesgait.video.background._scene import scenes

_GAP_SECONDS = 0.5
_LONGEST_TRACK = 3000
"""Frames held before a track is ended, to bound memory."""


class BackgroundPasses(Passes):
    """Those of whatever differs from the empty scene."""

    def __iter__(self) -> Iterator[Pass]:
        rate = self.frames.rate
        track: list[Sighting] = []
        crowded: list[bool] = []
        # Two readers, the one for the background ahead of the other, so that no frames pile up.
        ahead = scenes((picture for _, picture in self.frames), rate)
        for (tick, picture), scene in zip(self._reading("Extracting"), ahead, strict=True):
            figures = None if scene is None else find_figures(picture, scene)
            self._lost["moving"] += figures is None
            if not figures:
                continue
            sighting, several = Sighting(tick, figures[0]), _is_crowded(*figures)
            if track and (
                len(track) == _LONGEST_TRACK
                or not _follows(track[-1], sighting, rate, several or crowded[-1])
            ):
                yield from self._split(track, crowded)
                track, crowded = [], []
            track.append(sighting)
            crowded.append(several)
        yield from self._split(track, crowded)

    def why_nothing(self) -> str:
        if (seconds := self._seen / self.frames.rate) < 1.5:
            return f"at {seconds:.1f} s it is too short to tell a walker from the background."
        return super().why_nothing()

    def _split(self, track: list[Sighting], crowded: list[bool]) -> Iterator[Pass]:
        rate = self.frames.rate
        # Two people merge into one figure as they cross, so the frames around a crowded one go too.
        ticks = np.array([sighting.tick for sighting in track])
        crowds = ticks[crowded] if track else ticks
        near = crowds.searchsorted(ticks + 1.5 * rate) - crowds.searchsorted(ticks - 1.5 * rate)
        alone = [track[at] for at in np.flatnonzero(near <= 0.15 * rate) if not crowded[at]]
        whole = [sighting for sighting in alone if not sighting.figure.cut]
        self._lost["crowded"] += int((near > 0.15 * rate).sum())
        self._lost["side"] += len(alone) - len(whole)
        least = max(4, SHORTEST_SECONDS * rate)
        if len(whole) < least:
            return
        ticks, centres, heights = np.array([(tick, one.centre, one.height) for tick, one in whole]).T
        usual = median_filter(heights, round(rate) | 1, mode="mirror")
        kept = np.flatnonzero((0.8 * usual < heights) & (heights < 1.25 * usual))
        shifts = np.diff(centres[kept], prepend=centres[kept[:1]]) / usual[kept]
        growths = heights[kept] / np.append(heights[kept[:1]], heights[kept[:-1]])
        course = Course.from_steps(ticks[kept] / rate, shifts, growths)
        for stretch in course.walks():
            if len(kept[stretch]) >= least:
                walk, sightings = course.part(stretch), [whole[at] for at in kept[stretch]]
                yield Pass(sightings, walk.direction(), abs(walk.velocity()[0]), self._shape)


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
