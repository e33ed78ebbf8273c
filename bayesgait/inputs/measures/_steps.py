"""From the distance between the feet, frame by frame, to measures of steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import find_peaks

from bayesgait.inputs._signals import smooth, vertex

MEASURES = (
    "cadence",
    "step_length",
    "arm_swing",
    "lean",
    "step_time_variability",
    "asymmetry",
    "step_time_asymmetry",
    "speed",
    "stride_length",
    "stance",
    "double_support",
    "knee_range",
    "hip_range",
    "steps",
)
Measures = dict[str, float | str]
"""Each measure's value, or the reason that it has none."""


@dataclass(frozen=True, eq=False)
class Steps:
    """Steps of the two feet in turn: the ``frames`` of greatest reach, and their ``lengths``."""

    frames: np.ndarray
    lengths: np.ndarray


def blank(reason: str) -> Measures:
    return dict.fromkeys(MEASURES, reason)


def by_reason(measures: Measures) -> dict[str, str]:
    """For each reason, the measures that it leaves blank, in words."""
    names: dict[str, list[str]] = {}
    for name, value in measures.items():
        if isinstance(value, str):
            names.setdefault(value, []).append(name)
    return {
        why: "measures" if len(own) >= len(MEASURES) - 1 else ", ".join(own) for why, own in names.items()
    }


def peaks(signal: np.ndarray, frames: float, least_rise: float) -> Steps:
    """The peaks of a signal whose steps take about ``frames``, timed to a fraction of a frame."""
    even = smooth(signal, frames / 16)
    # Padding lets a peak near either end count, though the clip does not show all of its fall.
    padded = np.pad(even, 1, constant_values=even.min())
    found = find_peaks(padded, prominence=least_rise, distance=max(1, 0.45 * frames))[0] - 1
    found = found[(found >= frames / 8) & (found <= len(signal) - 1 - frames / 8)]
    return Steps(found + vertex(even[found - 1], even[found], even[found + 1]), even[found])


def step_measures(stretches: Sequence[Steps], fps: float | None, *, sides_known: bool) -> Measures:
    """With ``sides_known``, every stretch starts with the same foot, and NaN stands for a step not seen."""
    lengths = [_by_foot(own.lengths) for own in stretches]
    times = [_by_foot(np.diff(own.frames)) for own in stretches]
    if sides_known and stretches:
        lengths, times = ([tuple(map(np.concatenate, zip(*own, strict=True)))] for own in (lengths, times))
    if not any(len(one) + len(other) for one, other in lengths):
        return {name: "no step was found" for name in MEASURES if name not in ("arm_swing", "lean")}
    found: Measures = {"step_length": _level(lengths), "asymmetry": _asymmetry(lengths, "steps")}
    found["steps"] = sum(len(one) + len(other) for one, other in times)
    if not found["steps"]:
        found["cadence"] = "it needs two steps in a row"
    else:
        found["cadence"] = 60 * fps / _level(times) if fps else "the frame rate is not known: pass --fps"
    # Each foot's steps are compared with their own mean, so that a steady limp is not variable.
    feet = [own for both in times for own in both if len(own)]
    if (freedom := sum(len(own) - 1 for own in feet)) < 2:
        found["step_time_variability"] = "it needs five steps in a row"
    else:
        found["step_time_variability"] = np.sqrt(
            sum(own.var() * len(own) for own in feet) / freedom
        ) / _level(times)
    return found | {"step_time_asymmetry": _asymmetry(times, "timed steps")}


def _by_foot(values: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(own[np.isfinite(own)] for own in (values[::2], values[1::2]))


def _level(stretches: Sequence[tuple[np.ndarray, ...]]) -> float:
    """The mean, in which the two feet count equally."""
    seen = [[own for own in both if len(own)] for both in stretches]
    means = [(np.mean([own.mean() for own in both]), sum(map(len, both))) for both in seen if both]
    return float(sum(mean * count for mean, count in means) / sum(count for _, count in means))


def _asymmetry(stretches: Sequence[tuple[np.ndarray, ...]], what: str) -> float | str:
    whole = [(one, other) for one, other in stretches if len(one) and len(other)]
    if not whole:
        return f"it needs {what} of both feet"
    ratios = [abs(one.mean() - other.mean()) / (one.mean() + other.mean()) for one, other in whole]
    return float(np.average(ratios, weights=[len(one) + len(other) for one, other in whole]))
