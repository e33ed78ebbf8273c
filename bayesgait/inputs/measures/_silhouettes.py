"""Measures from a human's aligned silhouettes, seen from the side."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import find_peaks

from bayesgait.inputs._signals import period, smooth, vertex
from bayesgait.inputs.measures._steps import Measures, blank, step_measures
from bayesgait.inputs.silhouettes._align import HEIGHT, WIDTH

# Rows of the 64, from the top.
_HEAD, _ARMS, _HIPS = slice(4, 12), slice(14, 30), slice(28, 34)
_SHINS, _SOLES = slice(52, 59), slice(60, 64)
_COLUMNS = np.arange(WIDTH) - WIDTH // 2
_LEAST_DRIFT = 0.1
"""From ahead or behind, the soles drift to neither side."""
_MOST_JITTER = 0.1
"""Of the legs' spread from frame to frame, as a share of its swing."""
_FEWEST_FRAMES = 6


def measure_clips(clips: Sequence[np.ndarray], fps: float | None) -> Measures:
    """``clips`` are one item's sequences of aligned records. Those not from the side are left out."""
    stretches, leans, swings, counts = [], [], [], []
    reason = f"no {_FEWEST_FRAMES} frames in a row show feet that step, seen from the side"
    for records in clips:
        pixels = records["pixels"].astype(np.float32) / 255
        parts = np.split(pixels, np.flatnonzero(~records["continues"][:-1]) + 1)
        parts = [part for part in parts if len(part) >= _FEWEST_FRAMES]
        if not parts or abs(drift := _drift(parts)) < _LEAST_DRIFT:
            continue
        spreads = [_spread(part) for part in parts]
        low, high = np.quantile(np.concatenate(spreads), (0.05, 0.95))
        step = _step_frames(spreads, low, high)
        jitter = np.concatenate([spread - smooth(spread, step / 12) for spread in spreads]).std()
        # The whole outline repeats after one step or two, if those that were counted are real.
        stray = np.abs(np.log(period(max(parts, key=len))[0] / (step * np.array([1, 2])))).min() > 0.2
        if step < _FEWEST_FRAMES or stray or jitter > _MOST_JITTER * (high - low):
            reason = "the legs' outline is too ragged, or the frames too few, to follow the steps"
            continue
        stretches += [_steps(spread, step, 0.3 * (high - low)) for spread in spreads]
        leans.append(-np.sign(drift) * _tilt(np.concatenate(parts)))
        swings.append(_arm_motion(parts, step))
        counts.append(sum(map(len, parts)))
    if not counts:
        return blank(reason)
    # The steps are those of each foot in turn.
    lengths, times = ([(own[::2], own[1::2]) for own in kind] for kind in zip(*stretches, strict=True))
    body = {"lean": np.average(leans, weights=counts), "arm_swing": np.average(swings, weights=counts)}
    return blank("silhouettes do not show them, and poses do") | step_measures(lengths, times, fps) | body


def _steps(spread: np.ndarray, frames: float, least_rise: float) -> tuple[np.ndarray, np.ndarray]:
    """The heights of peaks about ``frames`` apart, and the times between them, to a fraction of a frame."""
    even = smooth(spread, frames / 16)
    # Padding lets a peak near either end count, though the clip does not show all of its fall.
    padded = np.pad(even, 1, constant_values=even.min())
    found = find_peaks(padded, prominence=least_rise, distance=max(1, 0.45 * frames))[0] - 1
    found = found[(found >= frames / 8) & (found <= len(spread) - 1 - frames / 8)]
    return even[found], np.diff(found + vertex(even[found - 1], even[found], even[found + 1]))


def _drift(parts: list[np.ndarray]) -> float:
    """From -1 to 1, how steadily the soles move to the right. Under a centred body they move backwards."""
    change = np.concatenate([np.diff(part[:, _SOLES], axis=0) for part in parts])
    slope = np.concatenate([np.gradient(part[1:, _SOLES] + part[:-1, _SOLES], axis=2) for part in parts])
    return float(-(change * slope).sum() / max(np.linalg.norm(change) * np.linalg.norm(slope), 1e-9))


def _spread(frames: np.ndarray) -> np.ndarray:
    """(F,) twice the sd of the shins' pixels, in heights: for two thin legs, the distance between them."""
    mass = frames[:, _SHINS].sum(1) + 1e-6
    mass /= mass.sum(1, keepdims=True)
    return 2 * np.sqrt((mass @ _COLUMNS**2 - (mass @ _COLUMNS) ** 2).clip(0)) / HEIGHT


def _step_frames(spreads: list[np.ndarray], low: float, high: float) -> float:
    """Roughly, the frames of one step: the legs part and meet once in each, even in a limp."""
    halves = []
    for spread in spreads:
        level = (spread - low) / max(high - low, 1e-9)
        clear = np.flatnonzero(np.abs(level - 0.4) > 0.15)
        halves += np.diff(clear[1:][np.diff(level[clear] > 0.4)]).tolist()
    return 2 * float(np.mean(halves)) if halves else float(max(map(len, spreads)))


def _tilt(frames: np.ndarray) -> float:
    """Degrees to the right of the line from hips to head, in the pixels that are nearly always covered."""
    trunk = np.quantile(frames, 0.2, axis=0) + 1e-6
    head, hips = (np.average(_COLUMNS, weights=trunk[rows].sum(0)) for rows in (_HEAD, _HIPS))
    return float(np.degrees(np.arctan2(head - hips, _HIPS.start + 3 - _HEAD.start - 4)))


def _arm_motion(parts: list[np.ndarray], step: float) -> float:
    """The width that the outline sweeps between chest and waist in one step, in heights."""
    lag = step / 10
    lags = np.arange(1, min(int(lag) + 2, max(map(len, parts))))[-2:]
    changes = [
        np.concatenate([np.abs(part[at:, _ARMS] - part[:-at, _ARMS]).sum(2).mean(1) for part in parts]).mean()
        for at in lags
    ]
    return 10 * float(np.interp(lag, [0, *lags], [0, *changes])) / HEIGHT
