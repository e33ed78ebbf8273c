"""When each foot strikes the ground and leaves it, and which of those steps are steady walking."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from bayesgait.inputs._signals import fill, mean, period, quantiles, runs, smooth, trend
from bayesgait.inputs.poses._walk import Walk

# A foot is in the air while it moves over the ground faster than these shares of the walking speed. The
# ankle moves on as the foot rolls, so where it stands in for the heel or the toe, its bar is higher.
_STRIKE, _OFF = 0.55, 0.9
_ANKLE_STRIKE, _ANKLE_OFF = 0.7, 1.4
_SETTLING = 0.025
"""The share of a stride from when a heel has nearly stopped to when it touches the ground."""
_LONGEST_STEP = 4
"""Seconds."""
_LEAST_SWING = 0.12
"""In body sizes, about 6 cm: a foot that moves less is not stepping."""
_STEADY = 0.2
"""A bout begins and ends with a step that is within this share of the usual time, length and speed."""


@dataclass(frozen=True, eq=False)
class Legs:
    """A left and a right leg, or one alone. Times are in frames of the walk, and lengths in body sizes.

    Attributes
    ----------
    names, reach
        The feet, and (F, feet) how far each is ahead of the body.
    planted : (F,)
        How fast the slower foot moves back under the body.
    foot, off, strike, length : (S,)
        The swings in order: whose each is, its two ends, and how far it brings that foot ahead of the other.
        An end that was not seen is NaN.
    bouts
        The swings of each stretch of steady walking.
    """

    names: list[str]
    reach: np.ndarray
    planted: np.ndarray
    foot: np.ndarray
    off: np.ndarray
    strike: np.ndarray
    length: np.ndarray
    bouts: list[np.ndarray]

    def used(self) -> np.ndarray:
        """(F,) the frames of steady walking."""
        frames = np.arange(len(self.reach))
        return np.any(
            [(frames >= self.strike[own[0]]) & (frames < self.strike[own[-1]]) for own in self.bouts], 0
        )

    def events(self) -> list[tuple[float, str, str]]:
        """The frame, foot and kind of each event that was seen."""
        kinds = {"strike": self.strike, "off": self.off}
        return [
            (float(frame), self.names[foot], kind)
            for kind, frames in kinds.items()
            for frame, foot in zip(frames, self.foot, strict=True)
            if np.isfinite(frame)
        ]


def stride_frames(walk: Walk, feet: dict[str, list[int]]) -> int:
    """Roughly. The feet's distance apart repeats after a step, even where their names are mixed up."""
    one, *other = (mean(walk.points[:, own, 0], 1) for own in feet.values())
    apart = one - sum(other)
    frames = np.fmin(period(apart)[0], 2 * period(np.abs(apart))[0] if other else np.nan)
    return max(round(np.nan_to_num(frames, nan=walk.fps)), 2)


def find_legs(walk: Walk, walking: np.ndarray, feet: dict[str, list[int]], ankles: tuple[int, ...]) -> Legs:
    """``feet`` has each foot's joints from heel to toe, and ``ankles`` says which of them are ankles."""
    stride = stride_frames(walk, feet)
    width = max(stride / 40, 0.6)
    marks = [next((at for at in own if at in ankles), own[0]) for own in feet.values()]
    reach = smooth(walk.points[:, marks, 0], stride / 40)
    raw = np.gradient(walk.points[..., 0], axis=0)
    velocity = trend(raw, width)
    # Whatever is planted moves back under the body at the walking speed, on a floor or on a treadmill.
    planted = -np.fmin.reduce([mean(velocity[:, own], 1) for own in feet.values()])
    if len(feet) == 1 and (planted > 0).any():
        planted = np.where(planted > 0, np.median(planted[planted > 0]), np.nan)
    path = walk.speed / walk.fps
    ground = path + smooth(fill(planted - path), stride)
    speed = max(float(np.median(ground[walking])), 1e-6)
    swings = []
    for foot, own in enumerate(feet.values()):
        over = trend(_onwards(raw[:, own] + ground[:, None], stride // 3 | 1), width) / speed
        heel, toe = over[:, 0], over[:, -1]
        bars = _ANKLE_OFF if own[-1] in ankles else _OFF, _ANKLE_STRIKE if own[0] in ankles else _STRIKE
        for middle, off, strike in _swings(mean(over, 1), toe - bars[0], heel - bars[1], speed, stride):
            ahead = reach[:, foot] - reach[:, -1 - foot]
            near = np.abs(np.arange(len(ahead)) - strike) <= stride / 8
            swings.append((middle, foot, off, strike, np.fmax.reduce(ahead[near], initial=np.nan)))
    _, whose, offs, strikes, lengths = np.array(sorted(swings)).reshape(-1, 5).T
    pace = uniform_filter1d(fill(mean(raw, 1) + ground), stride)
    pace = np.interp(strikes, np.arange(len(pace)), pace / max(np.median(pace[walking]), 1e-6))
    bouts = _bouts(whose.astype(int), strikes / walk.fps, lengths, pace, len(feet))
    return Legs(list(feet), reach, planted, whose.astype(int), offs, strikes, lengths, bouts)


def _onwards(velocity: np.ndarray, width: int) -> np.ndarray:
    """(F, J) over the ground, of joints that do not go and come back, as a detector's feet do."""
    velocity = velocity.copy()
    for own in velocity.T:
        for part in runs(np.isfinite(own)):
            own[part] = np.diff(median_filter(np.r_[0, own[part].cumsum()], width, mode="nearest"))
    return velocity


def _swings(
    foot: np.ndarray, toe: np.ndarray, heel: np.ndarray, speed: float, stride: int
) -> list[tuple[float, float, float]]:
    """Each swing's middle, off and strike.

    ``foot`` (F,) is its speed over the ground, as a multiple of the body's ``speed``. ``toe`` and ``heel``
    are positive while those parts are in the air.
    """
    parts: list[slice] = []
    for part in runs(foot > np.r_[1.0, np.full(len(foot) - 2, 1.2), 1.0]):
        # A foot that falters in the air, or that the other one hides, has not come down.
        joined = parts and part.start - parts[-1].stop < stride / 6
        parts.append(slice(parts.pop().start, part.stop) if joined else part)
    advances = np.array([np.nansum(foot[part]) * speed for part in parts])
    usual = quantiles(advances, [0.75])[0] if parts else 0
    found = []
    for part, advance in zip(parts, advances, strict=True):
        cut = part.start == 0 or part.stop == len(foot)
        if advance > max(0.3 * usual, _LEAST_SWING) or (cut and advance > 0 and len(parts) > 1):
            middle = (part.start + part.stop - 1) / 2
            off = -_fall(toe[::-1], len(toe) - 1 - part.start, stride) + len(toe) - 1
            found.append((middle, off, _fall(heel, part.stop - 1, stride) + _SETTLING * stride))
    return found


def _fall(values: np.ndarray, near: int, stride: int) -> float:
    """Where the values fall through zero, nearest to this frame. NaN if that is not seen."""
    falls = np.flatnonzero((values[:-1] > 0) & (values[1:] <= 0))
    if not len(falls := falls[np.abs(falls - near) <= stride / 5 + 1]):
        return np.nan
    at = falls[np.abs(falls - near).argmin()]
    return float(at + values[at] / (values[at] - values[at + 1]))


def _bouts(
    foot: np.ndarray, strike: np.ndarray, length: np.ndarray, pace: np.ndarray, feet: int
) -> list[np.ndarray]:
    """Runs of swings of the feet in turn, without starts, stops, turns and steps that were missed.

    ``strike`` is in seconds, and ``pace`` is the speed at each strike, as a share of the usual one.
    """
    times = np.diff(strike, prepend=np.nan)
    pace = np.fmin(pace, np.roll(pace, 1))
    follows = (times > 0) & (times < _LONGEST_STEP) & (pace > 0.5)
    follows &= (np.diff(foot, prepend=-1) != 0) | (feet == 1)
    if not follows.any():
        return []
    usual_time, usual_length = (
        np.array(
            [quantiles(np.where(follows & (foot == one), values, np.nan), [0.5])[0] for one in range(feet)]
        )
        for values in (times, length)
    )
    slip = np.abs(times - usual_time[foot]) / mean(usual_time)
    steady = (
        (slip < _STEADY)
        & (pace > 1 - _STEADY)
        & ~(np.abs(length - usual_length[foot]) > _STEADY * np.abs(mean(usual_length)))
    )
    bouts = []
    for run in runs(follows & (slip < 0.6)):
        if len(kept := run.start + np.flatnonzero(steady[run])) and kept[-1] - kept[0] + 1 >= feet:
            bouts.append(np.arange(kept[0] - 1, kept[-1] + 1))
    # A few regular steps among many others are chance.
    return bouts if sum(map(len, bouts)) >= len(foot) / 3 else []
