"""Drawing the head from the keypoints where a blurred face has left the mask without one, or with a disc."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import grey_opening, median_filter

from bayesgait.video._pass import Figure, Sighting

_EARS, _SHOULDERS, _HIPS, _KNEES, _ANKLES = (slice(at, at + 2) for at in (7, 11, 23, 25, 27))
_HALF_WIDTH, _HALF_HEIGHT, _NECK = 0.145, 0.2, 0.19
"""A head's radii and a neck's width. All lengths here are in leg lengths, which a hidden face spares."""
_CROWN, _EAR_HEIGHT = 0.24, 0.98
"""The crown above the ears, and the ears above the hips."""
_OFTEN = 0.2
"""With this share of heads spoiled, none is trusted."""


def with_steady_heads(sightings: list[Sighting], rate: float, shape: tuple[int, int]) -> list[Sighting]:
    """The same, with heads drawn where they are spoiled. Those figures are marked as `drawn`."""
    joints = np.array([sighting.figure.keypoints for sighting in sightings])[..., :2]
    shoulders, hips = joints[:, _SHOULDERS].mean(1), joints[:, _HIPS].mean(1)
    legs = _length(joints[:, _HIPS] - joints[:, _KNEES]) + _length(joints[:, _KNEES] - joints[:, _ANKLES])
    window = round(rate) | 1
    sizes = median_filter(legs.max(1), window, mode="nearest")
    hips = median_filter(hips, (3, 1))
    offsets = (np.array([joints[:, _EARS].mean(1), shoulders]) - hips) / sizes[:, None]
    offsets = median_filter(offsets, (1, window, 1))

    def heads(stretch: np.ndarray | float) -> Iterator[tuple[Any, ...]]:
        return zip(sightings, *(hips + (stretch * sizes)[:, None] * offsets), sizes, strict=True)

    spoiled, stretch = np.array([_is_spoiled(one.figure, *head) for one, *head in heads(1)]), 1.0
    if spoiled.mean() > _OFTEN:
        # Where it sees no head the model shortens the trunk to fit one in. The lean stays the walker's own.
        lengths = _length(offsets[0])
        spoiled[:], stretch = True, max(np.quantile(lengths, 0.8), _EAR_HEIGHT) / lengths
    return [
        sighting._replace(figure=_drawn(sighting.figure, shape, *head)) if redraw else sighting
        for (sighting, *head), redraw in zip(heads(stretch), spoiled, strict=True)
    ]


def _is_spoiled(figure: Figure, ear: np.ndarray, shoulder: np.ndarray, size: float) -> bool:
    """Whether the head is missing, too tall, or a disc on a neck. A backpack beside it has no neck."""
    widths, (level, collar) = figure.mask.sum(1), (round(point[1] - figure.top) for point in (ear, shoulder))
    if not 0 < level < min(collar, figure.height, (_CROWN + 0.1) * size):
        return True
    # A bowed head is low too, but unlike bare shoulders it is narrower than the trunk.
    low = level < (_CROWN - 0.1) * size and widths[level] > 0.6 * widths[: collar + round(0.3 * size)].max()
    return bool(low or widths[:level].max() > max(3 * _HALF_WIDTH * size, 1.25 * widths[level:collar].min()))


def _drawn(
    figure: Figure, shape: tuple[int, int], ear: np.ndarray, shoulder: np.ndarray, size: float
) -> Figure:
    mask = figure.in_picture(shape)
    centre = ear - [0, (_CROWN - _HALF_HEIGHT) * size]
    mask[: max(0, round(min(centre[1] + _HALF_HEIGHT * size, shoulder[1] - 0.085 * size)))] = 0
    # The disc's lower rim is left as a thin shelf above the shoulders.
    above = np.s_[: max(0, round(shoulder[1]))]
    mask[above] = grey_opening(mask, (round(0.085 * size) | 1, 1))[above]
    cv2.ellipse(mask, (tuple(centre), (2 * _HALF_WIDTH * size, 2 * _HALF_HEIGHT * size), 0), 255, -1)
    cv2.line(mask, *np.rint([centre, shoulder]).astype(int).tolist(), 255, max(1, round(_NECK * size)))
    return Figure.within(mask > 0)._replace(keypoints=figure.keypoints, drawn=True)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=-1)
