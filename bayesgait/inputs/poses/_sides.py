"""Telling left from right where a detector exchanges their names."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import find_peaks

from bayesgait.inputs._signals import fill, mean, quantiles, runs, smooth
from bayesgait.inputs.poses._joints import human_parts, pairs

_CLEAR = 0.3
"""Limbs are clearly apart from this share of a step's greatest distance on."""
_CROSSING = 0.3
"""Limbs that pass each other are close for under this share of a step; one that catches up, for longer."""
_SAME_LEAD = 5
"""Up to this many steps are overruled, if a leg would otherwise lead twice in a row at each end."""


def exchanged(points: np.ndarray, joints: tuple[str, ...], fps: float) -> np.ndarray:
    """(F, J, D) with a human's left and right so assigned that the legs take turns, and neither jumps."""
    parts, points = human_parts(joints), points.copy()
    if not {"hip", "ankle"} <= parts.keys():
        return points
    leg = mean(np.linalg.norm(points[:, parts["hip"]] - points[:, parts["ankle"]], axis=2).ravel())
    widths = np.linalg.norm(_apart(points, [parts.get("shoulder", parts["hip"])]), axis=1)
    if points.shape[2] == 2 and mean(widths) > (0.33 if "shoulder" in parts else 0.17) * leg:
        return points  # From ahead or behind, the legs never cross.
    toes = [both for name, both in pairs(joints).items() if "toe" in name]
    foot = list({*(parts[name] for name in ("ankle", "heel", "toe") if name in parts), *toes})
    thigh = [parts[name] for name in ("knee", "hip") if name in parts]
    arm = [parts[name] for name in ("wrist", "elbow", "shoulder") if name in parts]
    between = mean(points[:, parts["ankle"]], 1) - mean(points[:, parts["hip"]], 1)
    wrong = _wrong_frames(_apart(points, foot), between, fps, 0.12 * leg)
    _exchange(points, wrong, foot)
    # The thighs and arms may have changed with the feet, or not: they keep their usual timing with them.
    for guide, moved in ((thigh[:1], thigh), (arm[:2], arm)) if wrong.any() else ():
        together = np.nan_to_num((_apart(points, guide) * _apart(points, foot)).sum(1))
        for run in runs(wrong):
            if together[run].sum() * together[~wrong].sum() < 0:
                _exchange(points, run, moved)
    return points


def _apart(points: np.ndarray, joints: list[tuple[int, int]]) -> np.ndarray:
    """(F, D) from these joints on the right to those on the left."""
    left, right = np.array(joints, int).reshape(-1, 2).T
    return mean(points[:, left] - points[:, right], 1)


def _exchange(points: np.ndarray, frames: np.ndarray | slice, joints: list[tuple[int, int]]) -> None:
    order = np.arange(points.shape[1])
    order[np.ravel(joints)] = np.ravel(np.fliplr(joints))
    points[frames] = points[frames][:, order]


def _wrong_frames(apart: np.ndarray, middle: np.ndarray, fps: float, least: float) -> np.ndarray:
    """(F,) where ``apart`` (F, D), from the right limb to the left, has the wrong sign.

    The limbs' distance has a hump for each step, whatever their names. Within a hump one limb leads
    throughout, and after the limbs have passed each other the other one does. ``middle`` (F, D) leads
    from the hips to halfway between the limbs, and steps shorter than ``least`` are noise.
    """
    count, known = len(apart), np.isfinite(apart[:, 0])
    if known.sum() < 8:
        return np.zeros(count, bool)
    # Forward is the direction in which the limbs move against each other, apart from any exchanges.
    before = apart[np.maximum(np.arange(count) - max(1, round(fps / 15)), 0)]
    moves = np.nan_to_num(apart - before * np.sign((apart * before).sum(1, keepdims=True)))
    axes = np.linalg.eigh(smooth(moves[:, :, None] * moves[:, None], fps))[1][..., -1]
    axes[1:] *= np.where((axes[1:] * axes[:-1]).sum(1) < 0, -1, 1).cumprod()[:, None]
    ahead = (apart * axes).sum(1)
    distance = smooth(median_filter(fill(np.abs(ahead)), int(fps / 12) | 1, mode="nearest"), fps / 40)
    # Padding lets a step that the clip cuts short count.
    tops = find_peaks(np.pad(distance, 1), prominence=0.2 * np.quantile(distance, 0.9))[0] - 1
    if len(tops) < 2 or np.median(distance[tops]) < least:
        return np.zeros(count, bool)
    step, frames = np.median(np.diff(tops)), np.arange(count)
    dips = np.array([one + distance[one:other].argmin() for one, other in pairwise(tops)])
    hump = np.searchsorted(dips, frames)
    clear = np.minimum(np.abs(ahead), distance) > _CLEAR * distance[tops][hump]
    lows = np.cumsum(distance < _CLEAR * distance[tops][hump])
    clear &= (lows == lows[tops][hump]) & (np.abs(frames - tops[hump]) < 0.4 * step) & ~np.isin(frames, dips)
    votes = np.bincount(hump, np.where(clear, ahead, 0)) / np.maximum(
        np.bincount(hump, np.where(clear, np.abs(ahead), 0)), 1e-12
    )
    between = [distance[one:other] / distance[[one, other]].min() for one, other in pairwise(tops)]
    close = np.array(
        [np.ptp(np.flatnonzero(own <= own.min() + 0.3 * abs(1 - own.min()))) / len(own) for own in between]
    )
    pace, growth = np.diff(tops) / step, distance[tops[1:]] / distance[tops[:-1]]
    passes = (np.abs(np.log(pace)) < 0.4) & (np.abs(np.log(growth)) < 0.7)
    # A limping foot may only catch up. Then both feet stand when they are together, as they do when apart.
    drift = (smooth(np.gradient(middle, axis=0), step / 12) * axes).sum(1)
    at_dips, at_tops = (quantiles(drift[own], [0.5])[0] for own in (dips, tops))
    waits = at_dips * at_tops > -0.3 * at_tops**2 and abs(at_tops) > 0.3 * np.median(distance[tops]) / step
    passes &= (close < 1.2 * _CROSSING) & (np.median(close) < _CROSSING) & (not waits)
    passes &= np.array([own.min() < 0.6 for own in between])
    wrong = np.sign(ahead) != _leads(votes, passes)[hump]
    # Near a crossing the sign says little, so those frames go with their neighbours.
    return np.interp(frames, frames[clear], wrong[clear]) > 0.5 if clear.any() else clear


def _leads(votes: np.ndarray, passes: np.ndarray) -> np.ndarray:
    """Each step's sign, by Viterbi's algorithm: as voted, but changing wherever the limbs pass each other."""
    signs, choices = np.array([1, -1]), []
    costs = -votes[0] * signs / 2
    for vote, passed in zip(votes[1:], passes, strict=True):
        options = costs + _SAME_LEAD / 2 * passed * np.eye(2)
        choices.append(options.argmin(1))
        costs = options.min(1) - vote * signs / 2
    states = [costs.argmin()]
    for choice in reversed(choices):
        states.append(choice[states[-1]])
    return signs[states[::-1]]
