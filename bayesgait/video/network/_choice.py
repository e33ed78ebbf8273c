"""Which tracks are the walker's."""

from collections.abc import Sequence

import numpy as np

from bayesgait.core._errors import InputError
from bayesgait.video._course import ON_THE_SPOT
from bayesgait.video._pointer import Pointer
from bayesgait.video.network._survey import Detection
from bayesgait.video.network._tracks import ALIKE, Track, colour_difference

_RIVAL, _MENTIONED = 0.5, 0.1
"""Shares of the walker's prominence at which another person makes the choice doubtful, or is mentioned."""
_SPOT_SPEED = 0.3
"""What a second of walking on the spot counts for, in body heights."""


def choose(
    tracks: list[Track], pointers: Sequence[Pointer], shape: tuple[int, int], zoom: float
) -> tuple[list[Track], list[str]]:
    """The tracks of the person pointed at, or else of the one who walks furthest and largest; and caveats.

    If nobody walks there are none. If the choice is not clear, an InputError says why.

    Parameters
    ----------
    shape, zoom
        Of the pictures that were searched, and the video's own pixels to each of theirs.
    """
    prominence = {track: _prominence(track) for track in tracks}
    walking = sorted((track for track in tracks if prominence[track]), key=lambda track: -prominence[track])

    def flags(these: list[Track]) -> str:
        return " or ".join(f"--walker {_pointer_to(track, zoom)}" for track in these[:4])

    named = []
    for pointer in pointers:
        if (track := _pointed_at(pointer, tracks, shape, zoom)) is None:
            known = f" Those who walk are at {flags(walking)}." if walking else ""
            raise InputError(f"nobody is at --walker {pointer}.{known}")
        named.append(track)
    people = [list(dict.fromkeys(named))] if named else []
    for track in walking:
        if track not in named:
            _join(track, people)
    if not people:
        return [], []
    totals = np.array([sum(prominence[track] for track in person) for person in people])
    order = np.argsort(-totals)
    walker, caveats = people[0 if named else order[0]], []
    if not named:
        rivals, others = (
            [people[at][0] for at in order[1:] if totals[at] >= share * totals.max()]
            for share in (_RIVAL, _MENTIONED)
        )
        if rivals:
            raise InputError(
                "several people walk. Say which to follow: `bayesgait extract` with "
                f"{flags([walker[0], *rivals])}. If these are one person, give them all.",
            )
        if others:
            caveats.append(
                f"followed the walker at {_pointer_to(walker[0], zoom)}. For someone else who moves, give "
                f"{flags(others)}"
            )
    guessed = [track for track in walker[1:] if track not in named]
    if guessed and any(_is_beside(other, own) for own in walker for other in tracks if other not in walker):
        places = " and ".join(_pointer_to(one, zoom) for one in guessed[:4])
        caveats.append(
            f"there are several people, and whoever is at {places} was taken for the walker only by the "
            "colours of the clothes. Check the contact sheet"
        )
    return walker, caveats


def _prominence(track: Track) -> float:
    """The way walked, weighted by size in the picture: a camera is aimed at its subject."""
    total = 0.0
    for walk in track.walks(whole=False):
        course = track.course.part(walk)
        speed = _SPOT_SPEED if course.direction() == ON_THE_SPOT else min(1, np.hypot(*course.velocity()))
        total += speed * np.ptp(course.seconds) * np.median([track.detections[at].height for at in walk]) ** 2
    return total


def _join(track: Track, people: list[list[Track]]) -> None:
    """Someone who leaves and comes back has several tracks, alike in colour and size and never at once."""
    for person in people:
        if (
            min(colour_difference(track.colours, own.colours) for own in person) < ALIKE
            and any(_of_a_size(track, own, 1.4) for own in person)
            and not any(_at_once(track, own) for own in person)
        ):
            person.append(track)
            return
    people.append([track])


def _at_once(one: Track, other: Track) -> bool:
    return all(a.detections[0].tick <= b.detections[-1].tick for a, b in ((one, other), (other, one)))


def _of_a_size(one: Track, other: Track, ratio: float) -> bool:
    """Whether the ranges of their heights come within this ratio."""
    low, high = np.transpose(
        [np.quantile([it.height for it in track.detections], [0.1, 0.9]) for track in (one, other)]
    )
    return bool(low.max() < ratio * high.min())


def _is_beside(other: Track, own: Track) -> bool:
    return len(other.detections) > 4 and _at_once(other, own) and _of_a_size(other, own, 2)


def _pointer_to(track: Track, zoom: float) -> str:
    walk = max(track.walks(whole=False), key=len, default=np.arange(len(track.detections)))
    middle = track.detections[walk[len(walk) // 2]]
    x, y = zoom * (middle.box[:2] + middle.box[2:]) / 2
    return str(Pointer(round(x), round(y), round(middle.tick / track.rate, 2)))


def _pointed_at(pointer: Pointer, tracks: list[Track], shape: tuple[int, int], zoom: float) -> Track | None:
    point = np.array([pointer.x, pointer.y]) * (shape[::-1] if pointer.is_share else 1 / zoom)

    def miss(one: Detection, rate: float) -> tuple[float, float]:
        """In time, then from the box's middle, in halves of its size."""
        off = np.abs(2 * point - one.box[:2] - one.box[2:]) / (one.box[2:] - one.box[:2])
        late = abs(one.tick / rate - (pointer.seconds or 0))
        near = off.max() < 1.2 and (pointer.seconds is None or late <= max(0.5, 1 / rate))
        return (late, np.hypot(*off)) if near else (np.inf, np.inf)

    misses = {track: min(miss(one, track.rate) for one in track.detections) for track in tracks}
    return min((track for track in tracks if misses[track][0] < np.inf), key=misses.__getitem__, default=None)
