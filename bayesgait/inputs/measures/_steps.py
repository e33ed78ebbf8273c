"""The measures' names, and those that follow from the lengths and times of steps."""

from collections.abc import Sequence

import numpy as np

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
ByFoot = Sequence[Sequence[np.ndarray]]
"""For each stretch in which the feet can be told apart, the values of one foot and of the other."""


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


def step_measures(lengths: ByFoot, times: ByFoot, fps: float | None) -> Measures:
    """``times`` are in frames."""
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
        variance = sum(own.var() * len(own) for own in feet) / freedom
        found["step_time_variability"] = np.sqrt(variance) / _level(times)
    return found | {"step_time_asymmetry": _asymmetry(times, "timed steps")}


def _level(stretches: ByFoot) -> float:
    """The mean, in which the two feet count equally."""
    seen = [[own for own in both if len(own)] for both in stretches]
    means = [(np.mean([own.mean() for own in both]), sum(map(len, both))) for both in seen if both]
    return float(sum(mean * count for mean, count in means) / sum(count for _, count in means))


def _asymmetry(stretches: ByFoot, what: str) -> float | str:
    whole = [(one, other) for one, other in stretches if len(one) and len(other)]
    if not whole:
        return f"it needs {what} of both feet"
    ratios = [abs(one.mean() - other.mean()) / (one.mean() + other.mean()) for one, other in whole]
    return float(np.average(ratios, weights=[len(one) + len(other) for one, other in whole]))
