"""What a pass's silhouettes say by their shapes alone: what is wrong with them, and which way they step."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.stats import theilslopes

from bayesgait.video._pass import Pass, Sighting, middle_column

_HEIGHT = 64
_CORE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
"""It fits in a trunk, but not in an arm."""
_WORDS = {
    "hollow": "are hollow",
    "broken": "are in pieces",
    "headless": "lack a head",
    "partial": "lack part of the body",
    "shadow": "have a shadow or something else attached",
    "reflection": "have a reflection under the feet",
}
_DOUBTFUL = 0.8


class Quality(NamedTuple):
    figure: float
    """The share of frames with no fault."""
    faults: dict[str, float]
    """The share of frames with each fault, commonest first, without the rare ones."""

    @property
    def doubtful(self) -> bool:
        return self.figure < _DOUBTFUL

    @property
    def useless(self) -> bool:
        """With so little of the body left, even the direction may be wrong."""
        return max(self.faults.get("hollow", 0), self.faults.get("broken", 0)) > 0.5

    def __str__(self) -> str:
        return " and ".join(f"{share:.0%} {_WORDS[fault]}" for fault, share in list(self.faults.items())[:2])


def assess(walk: Pass, rate: float, *, person: bool) -> Quality:
    """Check each silhouette against its neighbours, and a person's against the proportions of a body."""
    shapes = _aligned(walk.sightings)
    heights = np.array([sighting.figure.height for sighting in walk.sightings])
    smooth, areas = ndimage.median_filter(np.log(heights), 3), shapes.sum((1, 2))
    short = smooth + dips(smooth, round(1.4 * rate) | 1, walk.direction) - np.log(heights) > 0.1
    short |= areas < 0.7 * np.median(areas)
    # Limbs swing, but a trunk keeps its outline.
    trunks = np.array([cv2.morphologyEx(one.view(np.uint8), cv2.MORPH_OPEN, _CORE)[:36] for one in shapes])
    usual = ndimage.uniform_filter1d(shapes[:, :36].astype(np.float32), round(2 * rate) | 1, axis=0) > 0.7
    swollen = (trunks > ndimage.maximum_filter(usual, (1, 5, 7))).sum((1, 2)) > 0.1 * usual.sum((1, 2))
    # Seen from the side, the hips stay in one place. If halfway down there are legs, the lower end is no leg.
    leggy = person and walk.direction in ("left", "right") and shapes[:, 32:36].mean(0).max(1).mean() < 0.8
    faults = [
        _faults(shape, person) | _present(partial=low, shadow=wide, reflection=leggy) | set(figure.faults)
        for shape, low, wide, (_, figure) in zip(shapes, short, swollen, walk.sightings, strict=True)
    ]
    counts = Counter(fault for found in faults for fault in sorted(found))
    common = {
        fault: count / len(faults) for fault, count in counts.most_common() if count > 0.03 * len(faults)
    }
    return Quality(float(np.mean([not found for found in faults])), common)


def dips(values: np.ndarray, window: int, direction: str) -> np.ndarray:
    """How far each value lies in a dip shorter than the window, from the values on both sides.

    Across the picture a dip may also lie at an end, below the trend. A walk in depth follows no such line.
    """
    steps, level = np.arange(len(values)), direction not in ("towards", "away")
    if level:
        some = slice(None, None, 1 + len(values) // 200)
        values = values - theilslopes(values[some], steps[some]).slope * steps
    padded = np.pad(values, window, mode="reflect" if level else "edge")
    return ndimage.grey_closing(padded, window)[window:-window] - values


def heading(sightings: Sequence[Sighting], rate: float) -> str | None:
    """``left`` or ``right``, if the foot on the ground clearly slides back under the body."""
    soles = _aligned(sightings)[:, -3:].max(1)
    lag = max(1, round(0.16 * rate))
    ticks = np.array([sighting.tick for sighting in sightings])
    first = np.flatnonzero(ticks[lag:] - ticks[:-lag] == lag)
    shifts = np.arange(-16, 17)
    overlaps = np.array([(np.roll(soles[first], shift, 1) & soles[first + lag]).sum() for shift in shifts])
    best = int(overlaps.argmax())
    if abs(shifts[best]) < 2 or overlaps[best] <= 1.3 * overlaps[::-1][best]:
        return None
    return "right" if shifts[best] < 0 else "left"


def _aligned(sightings: Sequence[Sighting]) -> np.ndarray:
    """bool (F, 64, 160): of one height, with the upper half centred."""
    shapes = np.zeros((len(sightings), _HEIGHT, 160), bool)
    for shape, (_, figure) in zip(shapes, sightings, strict=True):
        width = max(1, round(figure.mask.shape[1] * _HEIGHT / figure.height))
        small = cv2.resize(figure.mask.astype(np.float32), (width, _HEIGHT), interpolation=cv2.INTER_AREA)
        warp = np.array([[1, 0, 80 - middle_column(small[: _HEIGHT // 2])], [0, 1, 0]])
        shape[:] = cv2.warpAffine(small, warp, shape.shape[::-1]) > 0.5
    return shapes


def _faults(shape: np.ndarray, person: bool) -> set[str]:
    """Of one aligned silhouette. Lengths are in 64ths of its height."""
    area = shape.sum()
    pieces = np.bincount(ndimage.label(shape, np.ones((3, 3)))[0].ravel(), minlength=2)[1:]
    broken = _present(broken=pieces.max() < 0.85 * area)
    if not person:
        return broken
    widths, trunk = shape.sum(1), shape[13:32]
    spanned = np.maximum.accumulate(trunk, 1) & np.maximum.accumulate(trunk[:, ::-1], 1)[:, ::-1]
    radius = cv2.distanceTransform(shape.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[13:32].max()
    head = widths[1:6].mean()
    neck = widths[6:14].min() < 0.85 * widths[:8].max()
    return broken | _present(
        hollow=radius < 3 or (radius < 4.5 and trunk.sum() < 0.72 * spanned.sum()),
        headless=head > 9 and head > 0.7 * np.median(widths[13:24]) and not neck,
        partial=area > 0.34 * _HEIGHT**2,
        shadow=ndimage.minimum_filter1d(shape[-10:], 27, axis=1).any() or widths[:3].mean() > 14,
    )


def _present(**tests: object) -> set[str]:
    return {fault for fault, found in tests.items() if found}
