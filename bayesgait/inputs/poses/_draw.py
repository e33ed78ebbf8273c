"""Stick figures."""

import re
from collections.abc import Iterable
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.sparse.csgraph import minimum_spanning_tree

from bayesgait.inputs._signals import mean, quantiles
from bayesgait.inputs.poses._joints import human_parts, mirrored, pairs
from bayesgait.inputs.poses._walk import Walk

Bones = list[tuple[int, int]]
LONGEST_SECONDS = 20
_CHAINS = (
    ("shoulder", "elbow", "wrist"),
    ("hip", "knee", "ankle", "heel"),
    ("ankle", "toe"),
    ("shoulder", "hip"),
)
_HANGS = {
    "neck": ["shoulder"],
    "pelvis|midhip|hips": ["hip"],
    "head|nose": ["neck", "shoulder"],
    "(eye|ear|mouth).*": ["nose"],
    "thumb|index|pinky": ["wrist"],
    ".*toe": ["ankle"],
}
"""A human's other joints, each with what it may hang from, best first."""
_NEVER_SEEN = 1e3
_REACH = 2.3
"""Body sizes from the middle of the picture to its top."""
_FINER = 3
"""Lines are drawn this much larger and then reduced, which smooths them."""


def find_bones(walks: Iterable[Walk]) -> Bones:
    """A human's bones by their names; then near joints that keep their distance, alike on both sides."""
    costs = []
    for walk in walks:
        points = walk.points[:: 1 + len(walk.points) // 100]
        distances = np.linalg.norm(points[:, :, None] - points[:, None], axis=3)
        low, middle, high = quantiles(distances, (0.1, 0.5, 0.9))
        costs.append(0.01 + middle + 2 * (high - low) + np.isnan(distances).mean(0))
    cost = np.nan_to_num(mean(np.array(costs)), nan=_NEVER_SEEN)
    paired, known = list(pairs(walk.joints).values()), _named_bones(walk.joints)
    for (left, right), (other_left, other_right) in combinations(paired, 2):
        cost[[left, right], [other_right, other_left]] += 1
    for left, right in paired:
        cost[left, right] += 0.5
    cost = np.maximum(cost, cost.T)
    for one, other in known:
        cost[one, other] = cost[other, one] = 1e-3
    tree = minimum_spanning_tree(np.triu(cost * (cost < _NEVER_SEEN), 1)).nonzero()
    sides = [
        *known,
        *zip(*tree, strict=True),
        *zip(*(mirrored(walk.joints)[end] for end in tree), strict=True),
    ]
    return sorted({(int(min(bone)), int(max(bone))) for bone in sides})


def _named_bones(joints: tuple[str, ...]) -> Bones:
    parts = human_parts(joints)
    chains = [[parts[name] for name in chain if name in parts] for chain in _CHAINS]
    bones = [parts[name] for name in ("hip", "shoulder") if name in parts]
    bones += [(a[side], b[side]) for chain in chains for a, b in pairwise(chain) for side in (0, 1)]
    sides = {at: (stem, side) for stem, both in pairs(joints).items() for side, at in enumerate(both)}
    stems = [sides.get(at, (name.casefold().replace("_", ""), None)) for at, name in enumerate(joints)]
    ends = {stem: (at,) for at, (stem, _) in enumerate(stems)} | parts
    for at, (stem, side) in enumerate(stems if "hip" in parts else ()):
        options = next((own for pattern, own in _HANGS.items() if re.fullmatch(pattern, stem)), [])
        to = next((ends[name] for name in options if name in ends), ())
        bones += [(at, end) for end in (to if side is None or len(to) < 2 else [to[side]])]
    return [(one, other) for one, other in bones if one != other]


def draw(walk: Walk, bones: Bones, *, height: int, fps: float, front: bool = False) -> NDArray[np.uint8]:
    """uint8 (F, height, width) frames of the walk's first 20 seconds, with the left side dimmer.

    The figure walks on the spot, facing right. ``front`` shows a walk in three dimensions from ahead.
    """
    times = np.arange(0, min(len(walk.points) - 1, LONGEST_SECONDS * walk.fps) + 1e-6, walk.fps / fps)
    before = np.minimum(times.astype(int), len(walk.points) - 2)
    share = (times - before)[:, None, None]
    points = (1 - share) * walk.points[before] + share * walk.points[before + 1]
    points = points[np.isfinite(points).any((1, 2))]
    flat = np.stack([-points[..., 2] if front else points[..., 0], -points[..., 1]], 2)
    low, high = np.nanquantile(flat, (0.002, 0.998), axis=(0, 1))
    half = np.maximum([0.6 * _REACH, _REACH], 0.55 * (high - low))
    scale = _FINER * height / (2 * half[1])
    width = 2 * round(height * min(half[0] / half[1], 3) / 2)
    pixels = (flat - (low + high) / 2) * scale + np.array([width, height]) * _FINER / 2
    dim = {left for left, _ in pairs(walk.joints).values()}
    line = max(_FINER, round(_FINER * height / 90))
    frames = []
    for joints in pixels:
        canvas = Image.new("L", (_FINER * width, _FINER * height))
        pen, found = ImageDraw.Draw(canvas), np.isfinite(joints).all(1)
        for bone in sorted(bones, key=dim.isdisjoint):
            shade = 255 if dim.isdisjoint(bone) else 150
            if found[list(bone)].all():
                pen.line(joints[list(bone)].ravel().tolist(), fill=shade, width=line)
        for at in np.flatnonzero(found):
            pen.circle(joints[at].tolist(), 0.9 * line, fill=150 if at in dim else 255)
        frames.append(np.asarray(canvas.reduce(_FINER)))
    return np.stack(frames)
