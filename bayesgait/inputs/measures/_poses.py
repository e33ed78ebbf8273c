"""Measures from joints: of time for anyone with feet, and of length and angle for a human."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np

from bayesgait.core._errors import name_list
from bayesgait.inputs._signals import mean, quantiles, smooth
from bayesgait.inputs.measures._events import Legs, find_legs, stride_frames
from bayesgait.inputs.measures._steps import MEASURES, Measures, blank, step_measures
from bayesgait.inputs.poses._cycle import find_cycle
from bayesgait.inputs.poses._joints import human_parts, limbs, pelvis
from bayesgait.inputs.poses._walk import Walk

Parts = dict[str, np.ndarray]
"""A human's parts by name, each (F, left and right, D)."""
# Shares of body height, after Drillis and Contini.
_THIGH, _SHANK, _ANKLE = 0.245, 0.246, 0.039
_WIDTHS = {"shoulder": 0.21, "hip": 0.11, "knee": 0.1}
_OBLIQUE, _ASKEW = 15, 6
"""Degrees from a side view: past one, lengths are 3% short; past the other, step width mimics a limp."""
_ROLLING = 0.96
"""A planted foot rolls forward, and so moves back under the body at this share of the walking speed."""
_OF_TIME = ("cadence", "step_time_variability", "step_time_asymmetry", "stance", "double_support", "steps")
_NO_STRIDE = "no whole stride of steady walking was found"


def measure_walk(walk: Walk, metres: float | None) -> tuple[Measures, list[Legs]]:
    """The measures of a walker who is this tall, and the events that they come from."""
    if not walk.side_on:
        return blank("the walk is not seen from the side"), []
    found, every = _measures(walk, metres)
    unseen = [name for name, own in found.items() if not isinstance(own, str) and not np.isfinite(own)]
    return found | dict.fromkeys(unseen, "its joints are not seen together for long enough"), every


def _measures(walk: Walk, metres: float | None) -> tuple[Measures, list[Legs]]:
    walking, named = find_cycle(walk).walking, human_parts(walk.joints)
    seen = np.isfinite(walk.points[walking, :, 0]).mean(0)
    legs = [own for pair in limbs(walk.joints) if (own := _in_view(pair, seen))]
    # Where the picture cuts off the feet, the knees still keep time.
    best = {name: seen[list(both)].max() for name, both in named.items()}
    knees = {"left": named["knee"][:1], "right": named["knee"][1:]} if "knee" in named else {}
    if by_knees := bool(knees) and best.get("ankle", 0) < 0.75 * best["knee"]:
        legs = [own for own in [_in_view(knees, seen)] if own]
    if not legs:
        return blank("no joints named as feet, ankles, hooves or paws are seen; --joint names them"), []
    ankles = named["ankle"] if named.get("ankle") != named.get("heel") else ()
    every = [find_legs(walk, walking, feet, ankles) for feet in legs]
    points = smooth(walk.points, stride_frames(walk, legs[0]) / 40)
    rows = [_of_legs(legs, walk) for legs in every]
    found: Measures = {}
    for name in MEASURES:
        numbers = [value for row in rows if not isinstance(value := row[name], str)]
        found[name] = (max if name == "steps" else fmean)(numbers) if numbers else rows[0][name]
    if by_knees:
        return blank("the feet are out of view") | {name: found[name] for name in ("cadence", "steps")}, []
    used = every[0].used() if every[0].bouts else walking
    parts = {name: points[:, list(both)] for name, both in named.items()}
    parts = {name: both for name, both in parts.items() if np.isfinite(both[used, :, 0]).any(1).mean() > 0.25}
    if reason := _lacking(parts, "hip", "ankle"):
        found |= dict.fromkeys(("step_length", "arm_swing", "lean", "knee_range", "hip_range"), reason)
        scale: float | str = "the file states no unit of length, and --height needs a human's hips and ankles"
        if walk.unit and points.shape[2] == 3:
            scale = walk.unit * walk.size[0]
    else:
        parts["hip"], height = _hips_and_height(parts, points, walk.joints, used)
        scale = _metres(walk, height, metres)
        height = metres / scale if metres and not isinstance(scale, str) else height
        found |= _of_body(parts, height, used, every[0])
        found["step_length"] = _scaled(found["step_length"], 1 / height)
        found |= _unsupported(walk, parts, height, used) if points.shape[2] == 2 else {}
    return found | {name: _scaled(found[name], scale) for name in ("speed", "stride_length")}, every


def _in_view(pair: Mapping[str, tuple[int, ...]], seen: np.ndarray) -> dict[str, list[int]]:
    """The feet with those of their joints that are ``seen`` (J,) in a fair share of the frames."""
    least = max(0.3, 0.6 * max(seen[at] for own in pair.values() for at in own))
    return {name: kept for name, own in pair.items() if (kept := [at for at in own if seen[at] > least])}


def _scaled(value: float | str, factor: float | str) -> float | str:
    return value if isinstance(value, str) else factor if isinstance(factor, str) else value * factor


def _lacking(parts: Parts, *names: str) -> str:
    if absent := [name for name in names if name not in parts]:
        return f"no joints named as a human's left and right {name_list(absent)} are seen; --joint names them"
    return ""


def _of_legs(legs: Legs, walk: Walk) -> Measures:
    """What one pair of legs shows. Lengths are in body sizes."""
    count, fps = len(legs.names), walk.fps
    if not legs.bouts:
        return blank(_NO_STRIDE if len(legs.foot) else "no step was found") | {"steps": 0}
    found = blank("it needs both feet in view")
    first, last = _strides(legs)
    foot, frames = legs.foot[first], legs.strike[last] - legs.strike[first]
    if count == 2:
        steps = np.concatenate([own[1:] for own in legs.bouts])
        lengths, times = (
            [values[np.isfinite(values) & (legs.foot[steps] == one)] for one in range(count)]
            for values in (legs.length[steps], legs.strike[steps] - legs.strike[steps - 1])
        )
        found |= step_measures([lengths], [times], fps)
        if len(frames) < 2:
            found |= dict.fromkeys(("asymmetry", "step_time_asymmetry"), "it needs three steps in a row")
    else:
        found |= {"cadence": 120 * fps / frames.mean(), "steps": 2 * len(frames)}
    # A treadmill, or a camera that follows, hides some of the path. The planted foot still shows the speed.
    used = legs.used()
    by_feet = fps * quantiles(legs.planted[used], [0.45])[0] / _ROLLING
    on_the_spot = min(by_feet, fps * mean(legs.planted[used])) > 1.07 * walk.speed[used].mean()
    travel = np.cumsum(np.full(len(used), by_feet) if on_the_spot else walk.speed) / fps
    ahead = [np.interp(legs.strike, np.arange(len(used)), travel + own) for own in legs.reach.T]
    landed = np.choose(legs.foot, ahead)
    length = float(mean(landed[last] - landed[first]))
    shares = (legs.off[last] - legs.strike[first]) / frames
    stance = float(mean(np.array([mean(shares[foot == own]) for own in range(count)])))
    found |= {"stride_length": length, "speed": length * fps / frames.mean()}
    found["stance"] = stance if np.isfinite(stance) else "no foot was seen leaving the ground"
    if count == 2:
        found["double_support"] = max(2 * stance - 1, 0) if np.isfinite(stance) else found["stance"]
    # A foot that never passes the other waits beside it. With no such wait, it has only taken its name.
    if stance < 0.45 and isinstance(found["asymmetry"], float) and found["asymmetry"] > 0.6:
        return blank("the legs' names change places as they cross")
    if on_the_spot and stance < 0.4:
        found["speed"] = found["stride_length"] = "a run on the spot does not show the ground's speed"
    return found


def _strides(legs: Legs) -> tuple[np.ndarray, np.ndarray]:
    """The swings whose strikes begin each steady stride, and those whose strikes end it."""
    first = np.array([at for own in legs.bouts for at in own[: -len(legs.names)]], int)
    return first, first + len(legs.names)


def _hips_and_height(
    parts: Parts, points: np.ndarray, joints: tuple[str, ...], used: np.ndarray
) -> tuple[np.ndarray, float]:
    """The hip joints, and the body's height from its legs, in body sizes."""
    hips, behind = parts["hip"], pelvis(joints)
    if behind and hips.shape[2] == 3:
        # The joint lies behind the marker and below it, in proportion to the pelvis (after Harrington).
        back, across = mean(points[:, behind], 1) - mean(hips, 1), hips[:, 1] - hips[:, 0]
        down = np.cross(back, across) / np.linalg.norm(back, axis=1, keepdims=True)
        hips = hips + (0.3 * back - 0.35 * down * np.sign(down[:, 1:2]))[:, None]
    chain, share = [hips, parts.get("knee"), parts["ankle"]], _THIGH + _SHANK
    if behind is not None and "knee" in parts:  # Markers on the pelvis say little about where a thigh begins.
        chain, share = chain[1:], _SHANK
    if human_parts(joints)["ankle"] == human_parts(joints).get("heel"):
        share += _ANKLE / 2
    bones = np.diff([own[used] for own in chain if own is not None], axis=0)
    # A limb looks its longest when it is straight and square to the camera.
    return hips, float(mean(quantiles(np.linalg.norm(bones, axis=3).sum(0), [0.8])[0])) / share


def _of_body(parts: Parts, height: float, used: np.ndarray, legs: Legs) -> Measures:
    found: Measures = {"lean": _lacking(parts, "shoulder"), "arm_swing": _lacking(parts, "shoulder", "wrist")}
    if not found["lean"]:
        trunk = mean(parts["shoulder"], 1) - mean(parts["hip"], 1)
        found["lean"] = np.degrees(np.arctan2(*mean(trunk[used, :2])))
    if not found["arm_swing"]:
        reach = (parts["wrist"] - parts["shoulder"])[used, :, 0]
        back, front = quantiles(reach, (0.025, 0.975))
        # An arm that the body hides for much of its swing would count as stiff.
        found["arm_swing"] = float(mean((front - back)[np.isfinite(reach).mean(0) > 0.8])) / height
    if reason := _lacking(parts, "knee") or ("" if legs.bouts else _NO_STRIDE):
        return found | dict.fromkeys(("knee_range", "hip_range"), reason)
    bones = np.diff([parts[name] for name in ("hip", "knee", "ankle")], axis=0)
    thigh, shank = np.degrees(np.arctan2(bones[..., 0], -bones[..., 1]))
    strides = [slice(*ends) for ends in legs.strike[np.c_[_strides(legs)]].round().astype(int)]
    for name, angles in (("hip_range", thigh), ("knee_range", thigh - shank)):
        ranges = np.array([np.ptp(angles[own], axis=0) for own in strides])
        found[name] = float(mean(quantiles(ranges, [0.5])[0]))
    return found


def _unsupported(walk: Walk, parts: Parts, height: float, used: np.ndarray) -> Measures:
    """The measures that this picture would distort, each with the reason."""
    lengths = [name for name in MEASURES if name not in _OF_TIME]
    short, long = quantiles(np.linalg.norm(parts["hip"] - parts["ankle"], axis=2)[used].ravel(), (0.25, 0.9))
    if short < 0.8 * long:
        return dict.fromkeys(lengths, "the legs keep changing length, so the detector has lost the body")
    # Seen obliquely, left and right are steadily apart along the path, by their width times the angle's sine.
    sines = {
        name: mean(np.diff(parts[name][used, :, 0]))[0] / height / _WIDTHS[name]
        for name in _WIDTHS
        if name in parts
    }
    trunk = min((sines[name] for name in ("shoulder", "hip") if name in sines), key=abs)
    # Detectors turn a trunk a little to the camera. The knees, which a limp also parts, may excuse that much.
    sine = np.clip(np.sign(trunk) * sines.get("knee", trunk), abs(trunk) - 0.2, abs(trunk))
    # And a walker who comes nearer grows.
    path, travels = walk.speed.cumsum()[used] / walk.fps / height, walk.speed[used].mean() > 0.2 * height
    growth = np.polyfit(path, np.log(walk.size[used]), 1)[0] if travels else 0
    if sine > np.sin(np.radians(_OBLIQUE)) or abs(growth) > 0.12:
        return dict.fromkeys(lengths, "the camera is not square to the path")
    askew = sine > np.sin(np.radians(_ASKEW))
    return {"asymmetry": "the camera is a little askew, which would pass for a limp"} if askew else {}


def _metres(walk: Walk, height: float, metres: float | None) -> float | str:
    """Metres to a body size, for a human who is ``height`` body sizes tall."""
    size = float(np.median(walk.size))
    # Some tools write pixels under a heading of metres, so a unit must give a human a human's height.
    if walk.unit and 0.5 < height * size * walk.unit < 2.5:
        return size * walk.unit
    if metres:
        return metres / height
    # A detector's three dimensions have no true scale, but they do not cross a room either.
    captured = walk.points.shape[2] == 3 and walk.speed.sum() / walk.fps > 1.5 * height
    units = [unit for unit in (1, 0.01, 0.001) if captured and 1.3 < height * size * unit < 2.2]
    return size * units[0] if units else "the walker's size in metres is not known: pass --height"
