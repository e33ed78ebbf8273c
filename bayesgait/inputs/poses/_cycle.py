"""The stride of any skeleton, and the frames in which it walks."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from bayesgait.inputs._signals import mean, period, smooth
from bayesgait.inputs.poses._walk import Walk


@dataclass(frozen=True, eq=False)
class Cycle:
    """``seconds`` for a stride and its ``regularity`` are NaN for a walk that does not repeat.

    ``points`` (F, J, D) are smoothed over a fortieth of a stride. ``walking`` (F,) leaves out standing, and
    ``weights`` (F,) fade in and out over one stride, so that a mean does not depend on where a clip was cut.
    """

    seconds: float
    regularity: float
    points: np.ndarray
    walking: np.ndarray
    weights: np.ndarray


def find_cycle(walk: Walk) -> Cycle:
    velocity = np.gradient(smooth(walk.points, max(0.5, walk.fps / 60)), axis=0)
    fastest = np.nanquantile(np.abs(velocity), 0.95)  # A detector's slips would drown the stride.
    frames, regularity = period(velocity.clip(-fastest, fastest))
    stride = frames if np.isfinite(frames) else walk.fps
    activity = np.nan_to_num(smooth(mean(np.linalg.norm(velocity, axis=2), 1), stride / 4))
    walking = activity >= 0.35 * np.quantile(activity, 0.9)
    width = round(stride)
    inner = minimum_filter1d(walking.astype(float), width, mode="constant")
    weights = (
        uniform_filter1d(inner, width, mode="constant").clip(0) if inner.any() else walking.astype(float)
    )
    return Cycle(frames / walk.fps, regularity, smooth(walk.points, stride / 40), walking, weights)
