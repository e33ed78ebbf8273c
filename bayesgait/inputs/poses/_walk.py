"""A walk in the body's own frame, free of the file's unit, origin, axes and direction of travel."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgait.core._errors import InputError
from bayesgait.inputs._signals import fill, mean, smooth, trend
from bayesgait.inputs.poses._joints import feet, human_parts, pairs
from bayesgait.inputs.poses._track import NoWalkError, Track

BRIDGED = "short gaps bridged"
_FEWEST_FRAMES = 8
_PATH_SECONDS = 0.6
"""The sd of the smoothing that leaves the body's path, without the sway and bounce of each step."""
_LEAST_TRAVEL = 1.5
"""In body sizes. Below it the walk is on the spot: on a treadmill, or followed by the camera."""


@dataclass(frozen=True, eq=False)
class Walk:
    """Lengths are in body sizes: the joints' root mean square distance from their centroid.

    Attributes
    ----------
    points : float32 (F, J, 2 or 3)
        Forward, up and to the right, from the body's smoothed path. NaN in gaps too long to bridge.
    speed : (F,)
        Of that path, a second.
    up
        The file's axis that points up.
    side_on
        False for a picture from ahead or behind. Its first axis leads to the body's left, and not forward.
    bridged, missing
        How many points were filled in, and how many could not be.
    size : (F,)
        The body's size in the file's unit, which is ``unit`` metres if the file says so.
    start, origin, repairs
        The track's frame at which ``points`` begin, its first frame's time, and its repairs.
    """

    form: str
    joints: tuple[str, ...]
    points: np.ndarray
    speed: np.ndarray
    fps: float
    up: str
    side_on: bool
    bridged: int
    missing: int
    size: np.ndarray
    unit: float | None
    start: int
    origin: float
    repairs: Mapping[str, np.ndarray]

    def seconds(self, frames: Any) -> Any:
        """The times of these frames of ``points``, from the recording's first frame."""
        return self.origin + (self.start + frames) / self.fps


def make_walk(track: Track) -> Walk:
    """``track`` has been settled and repaired."""
    points, fps = track.keypoints, track.rate
    found = np.isfinite(points[..., 0])
    shown = found.sum(1) >= max(2, found.any(0).sum() / 2)
    if shown.sum() < _FEWEST_FRAMES:
        raise NoWalkError(
            f"only {shown.sum()} frames show half of the joints, and a walk needs {_FEWEST_FRAMES}."
        )
    kept = slice(shown.argmax(), len(shown) - shown[::-1].argmax())
    points = np.where(shown[:, None, None], points, np.nan)[kept]
    found = np.isfinite(points[..., 0])
    bridged = int(track.repairs[BRIDGED][shown].sum()) if BRIDGED in track.repairs else 0

    centre, body = centred(points)
    radius = np.sqrt(mean(np.square(body).sum(2), 1))
    if not np.nanmedian(radius) > 0:
        raise InputError("all its joints lie at one place.")
    up = track.up or vertical(body, centre, track.joints)
    centre, points = _upright(centre, up), _upright(points, up)
    # In a picture, a body grows as it comes nearer.
    flat = points.shape[2] == 2
    size = smooth(fill(radius), _PATH_SECONDS * fps) if flat else np.full(len(radius), np.nanmedian(radius))
    path = trend(centre, _PATH_SECONDS * fps)
    points = (points - path[:, None]) / size[:, None, None]
    velocity = np.gradient(path, axis=0)[:, ::2] * fps / size[:, None]
    facing = _facing(points, track.joints) if flat else 0
    heading = np.full_like(velocity, facing) if facing else _heading(points, velocity, fps)
    forward = (points[..., ::2] * heading[:, None]).sum(2)
    axes = [forward, points[..., 1]]
    if not flat:
        axes.append(points[..., 2] * heading[:, :1] - points[..., 0] * heading[:, 1:])
    speed = np.linalg.norm(velocity, axis=1).astype(np.float32)
    points = np.stack(axes, 2).astype(np.float32)
    facts = bridged, int((~found).sum()), size, track.unit, int(kept.start), track.origin, track.repairs
    return Walk(track.form, track.joints, points, speed, fps, up, not facing, *facts)


def centred(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (F, D) centroid and the joints about it. A missing joint counts as being in its usual place."""
    centre = mean(points, 1)
    for _ in range(3 if np.isnan(points).any() else 0):
        usual = mean(points - centre[:, None], 0)
        usual -= mean(usual, 0)
        centre = mean(points - usual, 1)
    body = points - centre[:, None]
    whole = np.where(np.isnan(body), mean(body, 0), body)
    return fill(centre), np.where(np.isnan(centre)[:, None], np.nan, whole)


def vertical(body: np.ndarray, centre: np.ndarray, joints: tuple[str, ...]) -> str:
    """The axis that leads from the feet to the rest of the body."""
    posture = mean(body, 0)
    low = [at for at in feet(joints) if np.isfinite(posture[at, 0])]
    named = 0 < len(low) < np.isfinite(posture[:, 0]).sum()
    if named:
        rise = -posture[low].mean(0)
    elif body.shape[2] == 2:
        return "-y"
    else:  # The feet are the joints that swing the most.
        swing = np.nan_to_num(mean(np.square(body - posture).sum(2), 0))
        rise = -(swing @ np.nan_to_num(posture))
    if body.shape[2] == 2:
        return "y" if rise[1] > 0 else "-y"
    # A four-legged body is longer than it is high, but does not travel upwards.
    if "hip" not in human_parts(joints):
        rise[np.ptp(centre, axis=0) > _LEAST_TRAVEL * np.sqrt(np.nanmean(np.square(body).sum(2)))] = 0
    second, first = np.argsort(np.abs(rise))[1:]
    if abs(rise[first]) <= (1.2 if named else 2) * abs(rise[second]):
        raise InputError("its joints do not show which way is up. Pass --up, such as --up z or --up -y.")
    return ("" if rise[first] > 0 else "-") + "xyz"[first]


def _upright(points: np.ndarray, up: str) -> np.ndarray:
    """Turn so that the second axis points up. In three dimensions nothing is mirrored."""
    axis, sign, count = "xyz".index(up[-1]), -1 if up[0] == "-" else 1, points.shape[-1]
    if axis >= count:
        raise InputError(f"it has two dimensions, so --up cannot be {up}.")
    if count == 2:
        return points[..., [1 - axis, axis]] * [1, sign]
    return points[..., [(axis - 1) % 3, axis, (axis + 1) % 3]] * [1, sign, sign]


def _facing(points: np.ndarray, joints: tuple[str, ...]) -> int:
    """1 for a picture from ahead, -1 from behind, and 0 from the side, where left and right keep crossing."""
    if not pairs(joints):
        return 0
    left, right = np.array(list(pairs(joints).values())).T
    apart = points[:, left, 0] - points[:, right, 0]
    width, swing = mean(mean(apart)), np.sqrt(mean(mean(np.square(apart - mean(apart)))))
    return int(np.sign(width)) if abs(width) > 1.5 * swing else 0


def _heading(points: np.ndarray, velocity: np.ndarray, fps: float) -> np.ndarray:
    """(F, 1 or 2) unit vectors on the ground: the direction of travel, or else the one that the feet show."""
    speed = np.linalg.norm(velocity, axis=1)
    travelled = velocity.cumsum(0) / fps
    if np.linalg.norm(travelled - travelled.mean(0), axis=1).max() > _LEAST_TRAVEL / 2:
        moving = np.flatnonzero(speed > 0.4 * np.quantile(speed, 0.9))
        nearest = moving[np.interp(np.arange(len(speed)), moving, np.arange(len(moving))).round().astype(int)]
        return velocity[nearest] / speed[nearest, None]
    swing = np.nan_to_num(points - mean(points, 0))
    ground = swing[..., ::2].reshape(-1, velocity.shape[1])
    along = np.linalg.eigh(ground.T @ ground)[1][:, -1]
    # A foot is lifted while it swings forward, and is on the ground while it moves back.
    lifted = (np.gradient(swing[..., ::2] @ along, axis=0) * swing[..., 1]).sum()
    return np.tile(along if lifted >= 0 else -along, (len(speed), 1))
