"""What a GP sees of a walk's poses. Of the joints' names, it uses only which are left and right."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from bayesgait.inputs._base import Arrays
from bayesgait.inputs._signals import mean
from bayesgait.inputs.poses._cycle import find_cycle
from bayesgait.inputs.poses._joints import mirrored
from bayesgait.inputs.poses._walk import Walk

_PAIRED_JOINTS = 24
"""The most joints whose every pair is described."""
_NEIGHBOURS = 4
_FRAMES = 600
_LEAST_SPREAD = {"posture": 0.002, "range": 0.002, "timing": 0.02, "asymmetry": 0.02, "side": 0.02}
"""Smaller differences between walks, as in a rigid bone's length, are not blown up to unit variance."""


def learn_constants(walks: Sequence[Walk]) -> Arrays:
    """Which joints to pair, which angles to take, and each family's ``centre``, ``spread`` and ``weight``."""
    posture = np.nan_to_num(mean(np.array([mean(walk.points) for walk in walks])))
    apart = np.linalg.norm(posture[:, None] - posture, axis=2)
    twins = mirrored(walks[0].joints)
    chosen = [int(posture[:, 1].argmin())]
    while len(chosen := sorted({*chosen, *twins[chosen].tolist()})) < min(_PAIRED_JOINTS, len(posture)):
        others = np.setdiff1d(np.arange(len(posture)), chosen)
        chosen.append(int(others[apart[others][:, chosen].min(1).argmax()]))
    joints = np.array(chosen)
    reach = mean(np.array([_mean_distances(walk.points[:, joints]) for walk in walks]))
    np.fill_diagonal(reach, np.inf)
    nearest = np.argsort(reach.round(4), axis=1, kind="stable")[:, : min(_NEIGHBOURS, len(joints) - 1)]
    corners = [(a, at, b) for at, near in enumerate(nearest) for a, b in combinations(near, 2)]
    constants = {"joints": joints, "corners": np.array(corners).T, "dimensions": np.array(posture.shape[1])}
    constants["twins"] = twins
    described = [_families(walk, constants) for walk in walks]
    for name in described[0]:
        values = np.array([own[name] for own in described])
        centre = mean(values)
        spread = np.sqrt(mean(np.square(values - centre)) + _LEAST_SPREAD[name.partition(".")[0]] ** 2)
        weight = 1 / np.sqrt(max(_standard(values, centre, spread).var(0).sum(), 1))
        constants |= {f"{name}.centre": centre, f"{name}.spread": spread, f"{name}.weight": np.array(weight)}
    return constants


def describe(walk: Walk, constants: Mapping[str, np.ndarray]) -> Arrays:
    """The blocks ``posture``, ``range`` and ``timing``; given two sides, ``asymmetry`` and ``side``.

    A block joins several families of descriptors, which count equally however many numbers each has.
    """
    blocks: dict[str, list[np.ndarray]] = {}
    for name, values in _families(walk, constants).items():
        centre, spread, weight = (constants[f"{name}.{part}"] for part in ("centre", "spread", "weight"))
        blocks.setdefault(name.partition(".")[0], []).append(weight * _standard(values, centre, spread))
    return {name: np.concatenate(parts, dtype=np.float32) for name, parts in blocks.items()}


def _standard(values: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Standard scores, whose tails grow only as a logarithm. What could not be seen counts as typical."""
    return np.nan_to_num(2 * np.arcsinh((values - centre) / (2 * spread)))


def _mean_distances(points: np.ndarray) -> np.ndarray:
    sample = points[:: 1 + len(points) // 50]
    return mean(np.linalg.norm(sample[:, :, None] - sample[:, None], axis=3))


def _families(walk: Walk, constants: Mapping[str, np.ndarray]) -> Arrays:
    """Descriptors by ``block.family``. Those of the first three blocks are averaged with the mirror image's.

    So a limp on the left teaches the GP about a limp on the right, and only ``side`` tells them apart.
    """
    cycle = find_cycle(walk)
    frames = np.flatnonzero(cycle.weights > 1e-9)
    if len(frames) > _FRAMES:  # Golden-ratio steps, since even ones could keep time with the stride.
        frames = frames[(np.arange(_FRAMES) * 0.6180339887 % 1 * len(frames)).astype(int)]
    points, velocity = cycle.points[frames], np.gradient(cycle.points, axis=0)[frames] * np.float32(walk.fps)
    weights = cycle.weights[frames].astype(np.float32)
    speed, change = (float(part[0]) for part in _moments(walk.speed[frames], weights))
    pace = np.array([np.log(cycle.seconds), cycle.regularity, speed, speed * cycle.seconds, change])
    own = _statistics(points, velocity, weights, constants)
    families = {name: values for name, values in own.items() if "." in name} | {"timing.pace": pace}
    twins = constants["twins"]
    if (twins == np.arange(len(twins))).all():
        return families
    flip = np.array([1, 1, -1][: points.shape[2]] if walk.side_on else [-1, 1], np.float32)
    other = _statistics(points[:, twins] * flip, velocity[:, twins] * flip, weights, constants)
    families |= {name: (own[name] + other[name]) / 2 for name in families.keys() & own.keys()}
    odd = {name: (own[name] - other[name]) / 2 for name in own}
    joints = np.concatenate([odd["posture.places"], odd["range.places"], odd["timing.stance"]])
    return families | {
        "asymmetry.correlations": np.abs(odd["correlations"]),
        "asymmetry.leads": np.abs(odd["leads"]),
        "asymmetry.joints": np.abs(joints),
        "side.joints": joints,
    }


def _statistics(
    points: np.ndarray, velocity: np.ndarray, weights: np.ndarray, constants: Mapping[str, np.ndarray]
) -> Arrays:
    joints = constants["joints"]
    first, second = np.triu_indices(len(joints), 1)
    start, corner, end = constants["corners"]
    # Frames go last here, since sums over a last axis of two or three are slow.
    paired = points[:, joints]
    by_joint = np.ascontiguousarray(paired.transpose(1, 2, 0))
    offsets = by_joint[:, None] - by_joint
    distances = np.sqrt(np.square(offsets).sum(2))
    directions = offsets / np.maximum(distances, 0.02)[:, :, None]
    cosines = (directions[start, corner] * directions[end, corner]).sum(1)
    series = {
        "places": points,
        "distances": distances[first, second].T,
        "directions": directions[first, second].reshape(-1, len(points)).T,
        "angles": np.arccos(cosines.clip(-1, 1)).T,
    }
    found = {}
    for name, values in series.items():
        found[f"posture.{name}"], found[f"range.{name}"] = _moments(values, weights)
    # Which joints move together, and which lead: forward and up, against each other and their velocities.
    places = _scaled(paired[..., :2] - mean(paired[..., :2], 1)[:, None], weights, 0.005)
    speeds = _scaled(velocity[:, joints, :2] - mean(velocity[:, joints, :2], 1)[:, None], weights, 0.03)
    weighted = places.T * (weights / weights.sum())
    together, ahead = weighted @ places, weighted @ speeds
    leads, above = ahead - ahead.T, np.triu_indices(len(together), 1)
    backward = np.tanh(-4 * _scaled(velocity[..., 0], weights, 0.3))
    return found | {
        "timing.stance": _moments(backward, weights)[0] / 2,
        "timing.correlations": together[2 * first, 2 * second],
        "timing.leads": leads[2 * first, 2 * second],
        "correlations": together[above],
        "leads": leads[above],
    }


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean and sd over the frames, flattened; NaN for what no frame shows."""
    values = values.reshape(len(values), -1)
    centre = weights @ values / weights.sum()
    spread = np.sqrt(weights @ np.square(values - centre) / weights.sum())
    if (gaps := ~np.isfinite(centre)).any():
        values = values[:, gaps]
        known = np.isfinite(values)
        total = weights @ known
        total = np.where(total > 0, total, np.nan)
        centre[gaps] = weights @ np.where(known, values, 0) / total
        spread[gaps] = np.sqrt(weights @ np.where(known, np.square(values - centre[gaps]), 0) / total)
    return centre, spread


def _scaled(values: np.ndarray, weights: np.ndarray, least: float) -> np.ndarray:
    """(F, N) with mean 0 and sd 1, or less for a joint that hardly moves; 0 where it is missing."""
    centre, spread = _moments(values, weights)
    return np.nan_to_num((values.reshape(len(values), -1) - centre) / np.hypot(spread, least))
