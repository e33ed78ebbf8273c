"""Articulated walkers whose style is known, as silhouettes or as poses."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from bayesgait.simulate._simulation import numbered

ATTRIBUTES = ("arm_swing", "step_length", "cadence", "posture")
FRAME_RATE = 25

Walker: TypeAlias = Mapping[str, Any] | pd.Series
# A limb: its two ends, each (F, 3) as forward, up and sideways in units of body height, and their radii.
_Limb = tuple[np.ndarray, np.ndarray, float, float]


def draw_walkers(count: int, *, seed: int) -> pd.DataFrame:
    """Draw a population of walkers.

    Returns
    -------
    DataFrame
        ``item``; the true scores ``arm_swing``, ``step_length``, ``cadence`` and ``posture`` (higher is more
        upright), each with mean 0 and sd 1; and what is no part of any score: ``height``, ``girth``,
        ``leg_length`` and ``shoulders``, as ratios to a typical body, and the ``phase`` of the first frame.
    """
    rng = np.random.default_rng(seed)
    scores = rng.standard_normal((count, len(ATTRIBUTES)))
    if count > 1:
        scores = (scores - scores.mean(0)) / scores.std(0)
    return pd.DataFrame(
        {"item": numbered("walk", count, 3)}
        | dict(zip(ATTRIBUTES, scores.T, strict=True))
        | {
            "height": rng.uniform(0.88, 1.1, count),
            "girth": rng.uniform(0.82, 1.25, count),
            "leg_length": rng.uniform(0.95, 1.05, count),
            "shoulders": rng.uniform(0.88, 1.12, count),
            "phase": rng.uniform(0, 1, count),
        }
    )


def render_walker(
    row: Walker,
    view: Literal["side", "front"] = "side",
    frames: int = 30,
    *,
    size: int = 112,
    fps: float = FRAME_RATE,
) -> NDArray[np.uint8]:
    """Draw one row of `draw_walkers` walking on the spot.

    The row may also have a ``limp``, the share by which the right leg swings less; the sizes of a ``coat``
    and a ``bag``, from 0 to 1; and a ``turn`` away from the side view, in radians.

    Returns
    -------
    uint8 (F, size, size)
        255 on the body and 0 elsewhere. From the side it faces right.
    """
    limbs, _ = _body(row, np.arange(frames) / fps, broad=view == "front")
    ends = np.array([limb[:2] for limb in limbs])  # (limbs, 2, F, 3)
    forward, up, sideways = np.moveaxis(ends, -1, 0)
    turn = np.pi / 2 if view == "front" else row.get("turn", 0)
    # A camera in front looks down a little, so that a step towards it shows.
    flat = np.stack(
        [np.cos(turn) * forward + np.sin(turn) * sideways, 0.15 * np.sin(turn) * forward - up], -1
    )
    scale = 0.78 * size * row["height"]
    outlines = _outlines(flat, np.array([limb[2:] for limb in limbs])) * scale + [size / 2, 0.93 * size]
    outlines[..., 1] += size * np.arange(frames)[:, None]  # all frames on one tall canvas
    canvas = Image.new("L", (size, size * frames))
    pen = ImageDraw.Draw(canvas)
    for outline in outlines.reshape(-1, 2 * outlines.shape[2]).tolist():
        pen.polygon(outline, fill=255)
    return np.array(canvas).reshape(frames, size, size)


def render_walkers(walkers: pd.DataFrame) -> dict[str, list[np.ndarray]]:
    """Each item from the side, then from the front."""
    rows = walkers.to_dict("records")
    return {row["item"]: [render_walker(row, "side"), render_walker(row, "front")] for row in rows}


def walker_poses(row: Walker, frames: int = 100, *, fps: float = FRAME_RATE) -> dict[str, Any]:
    """One row of `draw_walkers` walking on the spot, as the arrays of a pose file.

    Returns
    -------
    dict
        ``keypoints`` (F, 17, 3) in metres, forward, up and to the right; ``joints``; and ``fps``.
    """
    joints = _body(row, np.arange(frames) / fps, broad=False)[1]
    keypoints = 1.75 * row["height"] * np.stack(list(joints.values()), axis=1)
    return {"keypoints": keypoints, "joints": list(joints), "fps": fps}


def steps_a_minute(row: Walker) -> float:
    return float(120 * 0.95 * np.exp(0.16 * row["cadence"]))


def _angle(score: float, middle: float, reach: float) -> float:
    """Radians: close to linear in the score, but never further than `reach` degrees from `middle`."""
    return float(np.radians(middle + reach * np.tanh(score / 3)))


def _body(row: Walker, seconds: np.ndarray, *, broad: bool) -> tuple[list[_Limb], dict[str, np.ndarray]]:
    """The limbs to draw, and the (F, 3) joints by name."""
    cycle = 2 * np.pi * (row["phase"] + steps_a_minute(row) / 120 * seconds)
    girth, leg = row["girth"], 0.245 * row["leg_length"]
    trunk = 0.78 - 2 * leg
    lean = _angle(-row["posture"], 9, 19)

    def bone(length: float, angle: Any, sideways: Any = 0.0) -> np.ndarray:
        """From a joint to the next: straight down at angle 0, and forward at a right angle."""
        return np.stack(np.broadcast_arrays(length * np.sin(angle), -length * np.cos(angle), sideways), -1)

    pelvis = bone(0, cycle, 0.008 * np.sin(cycle))
    neck = pelvis - bone(trunk, -lean)
    head = neck - bone(0.09, -1.5 * lean - 0.1)
    limbs = [(neck, head, 0.028, 0.028), (head, head - bone(0.025, -lean), 0.048, 0.054)]
    if coat := row.get("coat", 0):
        limbs.append((neck + bone(0.08, -lean), pelvis + bone(0.25 * coat, 0), 0.075 * girth, 0.1 * girth))
    if bag := row.get("bag", 0):
        back = neck + bone(0.12, -lean - 0.8)
        limbs.append((back, back + bone(0.15 * bag, -lean), 0.07 * bag, 0.08 * bag))
    soles, joints = [], {"pelvis": pelvis, "neck": neck, "head": head}
    for side, name in ((-1, "left"), (1, "right")):
        turn = cycle + (side + 1) * np.pi / 2
        sound = 1 - row.get("limp", 0) * (side > 0)
        thigh = 0.08 + sound * _angle(row["step_length"], 22, 16) * np.sin(turn)
        # The knee bends most in mid-swing, and a little as it takes the weight.
        bend = (
            0.06
            + 0.95 * sound * np.exp(2.6 * (np.cos(turn + 0.35) - 1))
            + 0.2 * np.exp(5 * (np.cos(turn - 2.4) - 1))
        )
        hip = pelvis + bone(0, 0, side * 0.05 * girth)
        knee = hip + bone(leg, thigh)
        ankle = knee + bone(leg, thigh - bend)
        toe = ankle + bone(0.09, 1.4 + 0.6 * (thigh - bend), side * 0.015)
        soles += [ankle[:, 1] - 0.025, toe[:, 1] - 0.016]

        swing = -_angle(row["arm_swing"], 23, 27) * np.sin(turn)
        shoulder = neck + bone(0.035, -lean, side * 0.095 * row["shoulders"])
        elbow = shoulder + bone(0.17, swing - 0.05, side * 0.03)
        hand = elbow + bone(0.2, swing + 0.25 + 0.6 * np.maximum(swing, 0), side * (0.01 - 0.05 * swing))
        chest = neck + bone(0.07, -lean, side * 0.04 * row["shoulders"])
        depth = girth * (0.85 if broad else 1)
        own = {"hip": hip, "knee": knee, "ankle": ankle, "toe": toe}
        own |= {"shoulder": shoulder, "elbow": elbow, "wrist": hand}
        joints |= {f"{name}_{part}": place for part, place in own.items()}
        limbs += [
            (hip, chest, 0.06 * depth, 0.07 * depth),
            (neck, shoulder, 0.025, 0.03 * girth),
            (hip, knee, 0.052 * girth, 0.036 * girth),
            (knee, ankle, 0.035 * girth, 0.023),
            (ankle, toe, 0.025, 0.016),
            (shoulder, elbow, 0.03 * girth, 0.024 * girth),
            (elbow, hand, 0.024 * girth, 0.018),
        ]
    ground = np.min(soles, axis=0)[:, None] * [0, 1, 0]
    standing = [(start - ground, end - ground, first, last) for start, end, first, last in limbs]
    return standing, {name: place - ground for name, place in joints.items()}


def _outlines(ends: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """A half circle around each end (limbs, 2, F, 2) of each limb, joined: (limbs, F, 12, 2)."""
    along = ends[:, 1] - ends[:, 0]
    heading = np.arctan2(along[..., 1], along[..., 0])
    half = np.linspace(-np.pi / 2, np.pi / 2, 6)
    angles = heading[:, None, :, None] + np.stack([half + np.pi, half])[:, None, :]
    points = ends[..., None, :] + radii[..., None, None, None] * np.stack(
        [np.cos(angles), np.sin(angles)], -1
    )
    return np.concatenate([points[:, 0], points[:, 1]], axis=2)
