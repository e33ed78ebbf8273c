"""Mending what cameras, detectors and laboratories get wrong, in steps from a track to a track."""

import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import percentile_filter

from bayesgait.core._errors import name_list, warn
from bayesgait.inputs._signals import mean, quantiles
from bayesgait.inputs.poses._joints import feet, human_parts, mirrored
from bayesgait.inputs.poses._sides import exchanged
from bayesgait.inputs.poses._track import Track, check_size, extent, frame_period
from bayesgait.inputs.poses._walk import BRIDGED, Walk, centred, vertical

LONGEST_BRIDGE = 0.2
"""Seconds."""
_PIXELS = 20
"""A flat body that is longer than this is measured in pixels, and not in metres."""


def _mended(track: Track, what: str, points: np.ndarray, **changes: Any) -> Track:
    """The track with these points, and a record of those that differ."""
    before = track.keypoints
    changed = ((points != before) & ~(np.isnan(points) & np.isnan(before))).any(2).sum(1, dtype=np.uint8)
    repairs = {**track.repairs, what: changed} if changed.any() else track.repairs
    return replace(track, keypoints=points, repairs=repairs, **changes)


def _without(track: Track, what: str, wrong: np.ndarray, **changes: Any) -> Track:
    """``wrong`` is (F,) or (F, J)."""
    return _mended(
        track, what, np.where(wrong.reshape(len(wrong), -1, 1), np.nan, track.keypoints), **changes
    )


def even_times(track: Track) -> Track:
    """A row for each tick of a steady clock. A dropped frame is a gap, and one that came late is moved."""
    if track.times is None:
        return track
    order = np.argsort(track.times)
    ticks, points = (
        (track.times[order] - track.times.min()) / frame_period(track.times),
        track.keypoints[order],
    )
    check_size(count := round(ticks[-1]) + 1, 0)
    even = np.full((count, *points.shape[1:]), np.nan)
    if np.abs(ticks - ticks.round()).max() < 0.1:
        even[ticks.round().astype(int)] = points
        return replace(track, keypoints=even, times=None)
    after = np.searchsorted(ticks, np.arange(count)).clip(1, len(ticks) - 1)
    span = ticks[after] - ticks[after - 1]
    share = ((np.arange(count) - ticks[after - 1]) / span)[:, None, None]
    even = (1 - share) * points[after - 1] + share * points[after]
    even[span - 1 > LONGEST_BRIDGE * track.rate] = np.nan
    return replace(
        track, keypoints=even, times=None, repairs={"uneven frame times evened": np.ones(count, np.uint8)}
    )


def flatten(track: Track) -> Track:
    """Formats that insist on three coordinates hold a picture with a third that never changes."""
    depth = track.keypoints[..., 2:]
    flat = depth.size and np.nanmin(depth) == np.nanmax(depth)
    return replace(track, keypoints=track.keypoints[..., :2]) if flat else track


def picture_edges(track: Track) -> Track:
    """A joint that is out of view is guessed, or written on the edge, where many then share one value."""
    points, size = track.keypoints, extent(track.keypoints)
    if points.shape[2] > 2 or size < _PIXELS:
        return track
    wrong = np.zeros(points.shape[:2], bool)
    if track.picture:
        wrong |= ((points < 0) | (points > track.picture)).any(2)
    # A sole repeats one value too, as it stands on the floor.
    above = [not re.search("toe|heel|foot|hoof|paw", name.casefold()) for name in track.joints]
    for values in np.moveaxis(points, 2, 0):
        low, high = np.nanmin(values), np.nanmax(values)
        for edge in [low] * bool(low in (0, 1)) + [high] * bool(high == round(high)):
            on, near = values == edge, np.abs(values - edge) <= size / 50
            if on[:, above].sum() >= max(4, 0.5 * near[:, above].sum()):
                wrong |= on
    return _without(track, "points at or past the picture's edge left out", wrong)


def upside_down(track: Track) -> Track:
    """A detector that cannot see the face may turn a human over. The skeleton then fits nothing."""
    parts = human_parts(track.joints)
    if track.keypoints.shape[2] > 2 or not {"hip", "ankle"} <= parts.keys():
        return track
    hips, ankles = (mean(track.keypoints[:, list(parts[name])], 1) for name in ("hip", "ankle"))
    legs = hips - ankles
    axis = int(np.nansum(np.abs(legs), 0).argmax()) if legs[np.isfinite(legs)].any() else 1
    # A picture's y points down, so it takes many more frames to show the opposite.
    odds = 9 if axis and extent(track.keypoints) > _PIXELS else 1
    up = track.up or "-" * bool(odds * (legs[:, axis] < 0).sum() >= (legs[:, axis] > 0).sum()) + "xy"[axis]
    if up[-1] == "z" or np.isnan(legs).all():
        return track
    sign, axis = -1 if up[0] == "-" else 1, "xy".index(up[-1])
    wrong = sign * legs[:, axis] < 0.5 * np.linalg.norm(legs, axis=1)
    if "shoulder" in parts:
        trunk = mean(track.keypoints[:, list(parts["shoulder"])], 1) - hips
        wrong |= sign * trunk[:, axis] < -0.5 * np.linalg.norm(trunk, axis=1)
    if (
        not (np.isfinite(legs[:, 0]) & ~wrong).sum() > 0.1 * wrong.sum()
    ):  # It never stands, so that is no slip.
        return track
    return _without(track, "frames with the body upside down left out", wrong, up=up)


def one_walker(track: Track) -> Track:
    """A tracker may jump to someone else. Of the bodies that it visits, the one that moves most is kept."""
    points, size = track.keypoints, extent(track.keypoints)
    if not (size and len(seen := np.flatnonzero(np.isfinite(points[..., 0]).sum(1) >= 3))):
        return track
    spans = (np.fmax.reduce(points, 1) - np.fmin.reduce(points, 1)).max(1)

    def jumps(before: np.ndarray, after: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Whether nearly all the joints moved faster than a body can, even if left and right changed."""
        either = np.linalg.norm(
            points[after] - [points[before], points[before][:, mirrored(track.joints)]], axis=3
        )
        moved = quantiles(np.fmin(*either).T, [0.2])[0]
        return moved > size * (0.25 + 3 * frames / track.rate)

    def continues(visit: np.ndarray, part: np.ndarray) -> bool:
        # Several frames vote, since the one at the cut may be a slip.
        count, gap = min(5, len(visit), len(part)), part[0] - visit[-1]
        near = jumps(visit[-count:], part[:count], gap + count / 4).mean() < 0.5
        # After a gap anywhere is within reach, so the size must fit too.
        smaller, larger = sorted(np.quantile(spans[own], 0.9) for own in (visit[-50:], part[:50]))
        return near and (larger < 1.6 * smaller or gap <= LONGEST_BRIDGE * track.rate)

    visits: list[np.ndarray] = []
    cuts = jumps(seen[:-1], seen[1:], np.diff(seen)) | (np.diff(seen) > LONGEST_BRIDGE * track.rate)
    for part in np.split(seen, np.flatnonzero(cuts) + 1):
        visits.sort(key=len, reverse=True)
        at = next((at for at, visit in enumerate(visits[:5]) if continues(visit, part)), None)
        visits.append(part if at is None else np.r_[visits.pop(at), part])
    if len(visits) == 1:
        return track
    limbs = points - mean(points, 1)[:, None]
    motion = [np.nansum(quantiles(np.abs(limbs[own] - mean(limbs[own])), [0.5])) * len(own) for own in visits]
    others = np.interp(np.arange(len(points)), seen, ~np.isin(seen, visits[int(np.argmax(motion))])) > 0
    return _without(track, "frames that jump to another body left out", others)


def shrunken(track: Track) -> Track:
    """A detector that loses the trunk may fit a whole small skeleton to the legs. Only its feet are right."""
    parts, points = human_parts(track.joints), track.keypoints
    if points.shape[2] > 2 or not {"hip", "ankle"} <= parts.keys():
        return track
    legs = np.linalg.norm(points[:, parts["hip"]] - points[:, parts["ankle"]], axis=2)
    # Of two legs, one is nearly straight. One alone may be bent.
    leg, least = np.fmax(*legs.T), np.where(np.isnan(legs).any(1), 0.6, 0.8)
    usual, known = leg.copy(), np.isfinite(leg)
    usual[known] = percentile_filter(leg[known], 80, round(4 * track.rate), mode="reflect")
    wrong = np.outer(leg < least * usual, ~np.isin(range(len(track.joints)), feet(track.joints)))
    return _without(track, "a skeleton too small for the body left out", wrong)


def left_and_right(track: Track) -> Track:
    """Detectors exchange the limbs' names: of a whole side, of the legs, or of the feet alone."""
    points = exchanged(track.keypoints, track.joints, track.rate)
    return _mended(track, "exchanged left and right put back", points)


def glitches(track: Track) -> Track:
    """Leave out a joint that jumps by an eighth of the body's length, and is back within 1/15 of a second."""
    points = track.keypoints
    frames = np.arange(len(points)) + max(1, round(track.rate / 30)) * np.arange(-2, 3)[:, None]
    around = points[frames.clip(0, len(points) - 1)]
    # A neighbour counts only with its opposite, or a moving joint would lag behind the median beside a gap.
    around[np.isnan(around[::-1])] = np.nan
    wrong = np.linalg.norm(points - quantiles(around, [0.5])[0], axis=2) > extent(points) / 8
    return replace(track, keypoints=np.where(wrong[..., None], np.nan, points))


def gaps(track: Track) -> Track:
    """Draw straight lines across each joint's short gaps."""
    points, frames = track.keypoints.copy(), np.arange(len(track.keypoints))
    for joint in np.flatnonzero(np.isnan(points[..., 0]).any(0)):
        known = frames[np.isfinite(points[:, joint, 0])]
        if len(known) < 2:
            continue
        inside = frames[known[0] : known[-1]]
        lengths = np.diff(known)[np.searchsorted(known, inside, "right") - 1] - 1
        short = inside[lengths <= LONGEST_BRIDGE * track.rate]
        for axis in range(points.shape[2]):
            points[short, joint, axis] = np.interp(short, known, points[known, joint, axis])
    return _mended(track, BRIDGED, points)


def level(track: Track) -> Track:
    """Turn a tilted camera or calibration, so that the path neither climbs nor falls."""
    shown = track.keypoints[np.isfinite(track.keypoints[..., 0]).mean(1) >= 0.5]
    size, low = extent(shown), feet(track.joints)
    if len(shown) < 8 or not low or not np.ptp(mean(shown, 1), axis=0).max() > size > 0:
        return track
    centre, body = centred(shown)
    name = track.up or vertical(body, centre, track.joints)
    up = np.eye(3)["xyz".index(name[-1]), : shown.shape[2]] * (-1 if name[0] == "-" else 1)
    ground = centre - np.outer(centre @ up, up)
    along = np.linalg.svd(ground - ground.mean(0), full_matrices=False)[2][0]
    soles = np.nan_to_num(mean(body[:, low], 1))
    # Perspective tilts the feet's path and the body's differently, and a tilted camera both alike.
    heights = np.c_[centre @ up, (centre + soles) @ up]
    of_body, of_feet = np.arctan(np.polyfit(centre @ along, heights, 1)[0])
    stands = np.arctan2(-soles.mean(0) @ along, -soles.mean(0) @ up)
    # On stairs or a steep ramp the body stays upright in the file, and so the file is right.
    steep = abs(of_feet) > np.radians(10) and abs(stands) < abs(stands + of_feet)
    if steep or not up.any() or abs(of_body) < max(np.radians(2), 3 * abs(of_feet - of_body)):
        return track
    plane, turn = np.outer(along, along) + np.outer(up, up), np.outer(up, along) - np.outer(along, up)
    rotation = np.eye(len(up)) + (np.cos(of_body) - 1) * plane + np.sin(of_body) * turn
    what = "a path that climbs or falls taken for a tilted camera, and levelled"
    return _mended(track, what, track.keypoints @ rotation)


Step = Callable[[Track], Track]
STEPS: tuple[Step, ...] = (
    even_times,
    flatten,
    picture_edges,
    upside_down,
    one_walker,
    left_and_right,
    shrunken,
    glitches,
    gaps,
    level,
)
BASIC_STEPS: tuple[Step, ...] = (even_times, glitches, gaps)
"""All that was done to the walks on which a run of format 2 was fitted."""


class Repairs:
    """A tally of what was mended in some walks."""

    def __init__(self) -> None:
        self._items: dict[str, list[Hashable]] = {}
        self.bridged = self.missing = 0

    def add(self, item: Hashable, walk: Walk) -> None:
        self.bridged, self.missing = self.bridged + walk.bridged, self.missing + walk.missing
        for what in dict.fromkeys([*walk.repairs, *[BRIDGED] * bool(walk.missing)]):
            self._items.setdefault(what, []).append(item)

    def lines(self) -> list[str]:
        """All but the gaps, which nearly every detector leaves."""
        return [f"{name_list(own, 3)}: {what}" for what, own in self._items.items() if what != BRIDGED]

    def warn(self) -> None:
        for line in self.lines():
            warn(f"{line}.")
        if BRIDGED in self._items:
            warn(
                f"{name_list(self._items[BRIDGED], 3)}: {self.bridged:,} missing or doubtful points were "
                f"bridged, and {self.missing:,} in gaps of over {LONGEST_BRIDGE} s were left out."
            )
