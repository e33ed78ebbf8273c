import numpy as np
import pytest

PARTS = ("shoulder", "wrist", "hip", "knee", "ankle", "heel", "toe")


def _walker(strikes=None, left=0.6, right=0.6, fps=50, swing=0.42):
    """Someone 1.7 m tall whose feet stay where they are put, along x with y up. The left strikes first.

    ``left`` and ``right`` are how far each foot lands ahead of the other, and ``swing`` is in seconds.
    """
    strikes = 0.3 + 0.55 * np.arange(10) if strikes is None else np.asarray(strikes)
    stride = strikes[2] - strikes[0]
    times = np.arange(0, strikes[-1] + 0.25, 1 / fps)
    strikes = np.r_[strikes[:2] - stride, strikes, strikes[-2:] + stride]
    body = np.interp(times, strikes, (left + right) / 2 * (np.arange(len(strikes)) - 0.2))
    joints = {}
    for at, side in enumerate(("left", "right")):
        share = ((times[:, None] - strikes[at::2]) / swing + 1).clip(0, 1)
        ahead = ((1 - np.cos(np.pi * share)) / 2).sum(1) - 1 + 0.15
        x = (left + right) * ahead + at * right + (left - right) / 4
        ankle = np.c_[x, 0.07 + 0.1 * np.sin(np.pi * share).sum(1) ** 2]
        hip = np.c_[body, np.full(len(times), 0.82)]
        leg = ankle - hip
        reach = np.linalg.norm(leg, axis=1, keepdims=True)
        bend = np.sqrt((0.4174**2 - reach**2 / 4).clip(0)) * leg[:, ::-1] * [-1, 1] / reach
        shoulder = hip + 0.49 * np.array([np.sin(np.radians(5)), np.cos(np.radians(5))])
        wrist = shoulder - leg * [0.4, 0] - [0, 0.5]
        places = shoulder, wrist, hip, hip + leg / 2 + bend, ankle, ankle - 0.05, np.add(ankle, [0.15, -0.05])
        for part, place, width in zip(PARTS, places, (0.18, 0.2, *[0.09] * 5), strict=True):
            joints[f"{side}_{part}"] = np.c_[place, np.full(len(times), (2 * at - 1) * width)]
    return {"keypoints": np.stack(list(joints.values()), 1), "joints": list(joints), "fps": fps}


def _filmed(arrays, turn=0):
    """In pixels with a little noise, from ``turn`` degrees off a side view."""
    x, y, z = np.moveaxis(arrays["keypoints"], 2, 0)
    flat = np.stack([x * np.cos(np.radians(turn)) + z * np.sin(np.radians(turn)), -y], 2)
    noise = np.random.default_rng(0).normal(0, 0.7, flat.shape)
    return arrays | {"keypoints": 200 * flat + [100, 600] + noise}


@pytest.fixture
def walker():
    return _walker


@pytest.fixture
def filmed():
    return _filmed
