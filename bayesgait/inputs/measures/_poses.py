"""Measures from a human's joints."""

import numpy as np

from bayesgait.core._errors import name_list
from bayesgait.inputs._signals import mean, period, quantiles
from bayesgait.inputs.measures._steps import Measures, Steps, blank, peaks, runs, step_measures
from bayesgait.inputs.poses._cycle import find_cycle
from bayesgait.inputs.poses._joints import back_of_pelvis, human_parts
from bayesgait.inputs.poses._walk import Walk

_LEG = 0.491
"""Thigh and shank together, as a share of body height (Drillis and Contini's proportions)."""
_LEAST_SWING = 0.04
"""In heights: feet that move less against each other are not stepping."""


def measure_walk(walk: Walk) -> Measures:
    cycle = find_cycle(walk)
    parts = {name: cycle.points[:, list(both)] for name, both in human_parts(walk.joints).items()}
    parts = {name: both for name, both in parts.items() if np.isfinite(both[cycle.walking]).any()}

    def lacking(*names: str) -> str:
        absent = [name for name in names if name not in parts]
        return f"no joints named as a human's left and right {name_list(absent)} are seen" if absent else ""

    if reason := lacking("hip", "ankle"):
        return blank(reason)
    if not walk.side_on:
        return blank("the walk is not seen from the side")
    chain = np.stack([parts[name] for name in ("hip", "knee", "ankle") if name in parts])
    # A limb looks its longest when it is straight and square to the camera.
    legs = quantiles(np.linalg.norm(np.diff(chain, axis=0), axis=3).sum(0), [0.8])
    height = float(mean(legs[0])) / _LEG
    apart = (parts["ankle"][:, 0, 0] - parts["ankle"][:, 1, 0]) / height
    found = step_measures(
        _steps(np.where(cycle.walking, apart, np.nan), walk.fps), walk.fps, sides_known=True
    )
    found["lean"], found["arm_swing"] = lacking("shoulder"), lacking("shoulder", "wrist")
    if not found["lean"]:
        hips = mean(parts["hip"], 1)
        if behind := back_of_pelvis(walk.joints):
            hips = (hips + mean(cycle.points[:, behind], 1)) / 2
        trunk = mean(parts["shoulder"], 1) - hips
        found["lean"] = np.degrees(np.arctan2(*mean(trunk[cycle.walking, :2])))
    if not found["arm_swing"]:
        back, front = quantiles((parts["wrist"] - parts["shoulder"])[cycle.walking, :, 0], (0.025, 0.975))
        found["arm_swing"] = float(mean(front - back)) / height
    return found


def _steps(apart: np.ndarray, fps: float) -> list[Steps]:
    """``apart`` (F,) is how far the left ankle is ahead of the right. Each stretch starts with the left."""
    low, high = quantiles(apart, (0.05, 0.95))
    if not high - low > _LEAST_SWING:
        return []
    step = np.nan_to_num(period(apart)[0], nan=fps) / 2
    stretches = []
    for run in runs(np.isfinite(apart)):
        left, right = (peaks(sign * apart[run], step, 0.3 * (high - low)) for sign in (1, -1))
        frames, lengths = np.r_[left.frames, right.frames], np.r_[left.lengths, right.lengths]
        order = np.argsort(frames)
        is_right = order >= len(left.frames)
        for part in np.split(np.arange(len(order)), np.flatnonzero(is_right[1:] == is_right[:-1]) + 1):
            if len(part):
                lead = [np.nan] * int(is_right[part[0]])
                stretches.append(Steps(np.r_[lead, frames[order[part]]], np.r_[lead, lengths[order[part]]]))
    return stretches
