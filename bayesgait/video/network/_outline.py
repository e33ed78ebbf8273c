"""A second reading of the video: the walker's silhouette in each frame of a walk."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from bayesgait.video._pass import Figure
from bayesgait.video._shape import dips
from bayesgait.video.network._crop import Crop
from bayesgait.video.network._survey import sample_step
from bayesgait.video.network._tracks import Track

if TYPE_CHECKING:
    from bayesgait.video.network._pretrained import Segmenter

_MARGIN = 1.2
"""A crop's side, to the body's longer one."""
_HEAD = 0.14
"""Of the height."""


def boxes_of(track: Track, walk: np.ndarray) -> dict[int, np.ndarray]:
    """A box (4,) for each tick of a walk, as wide as the nearby strides.

    The walk is carried on towards an edge, where the silhouette will show which frames are whole.
    """
    every, step = track.detections, sample_step(track.rate)
    ends = [
        at
        for at in (walk[0] - 1, walk[-1] + 1)
        if 0 <= at < len(every) and every[at].edge and not every[at].hidden
    ]
    places = np.sort(np.concatenate([walk, ends])).astype(int)
    ticks, boxes = np.array([every[at].tick for at in places]), np.array([every[at].box for at in places])
    centres, widths = boxes[:, ::2].mean(1), boxes[:, 2] - boxes[:, 0]
    widths = np.array([widths[max(0, at - 2) : at + 3].max() for at in range(len(widths))])
    boxes[:, 0], boxes[:, 2] = centres - widths / 2, centres + widths / 2
    # The detector misses a blurred head in some frames, and finds it in the next.
    heights, direction = boxes[:, 3] - boxes[:, 1], track.course.part(walk).direction()
    missed = np.minimum(dips(heights, 7, direction), dips(-boxes[:, 1], 7, direction))
    boxes[:, 1] -= np.minimum(missed, _HEAD * heights) * (missed > _HEAD * heights / 3)
    # The detector may miss the walker twice running, unless that is because someone is in the way.
    joined = (
        (np.diff(ticks) <= 3 * step) & (np.diff(places) == 1) & ~np.isin(ticks[:-1], list(track.eclipsed))
    )
    wanted = set(ticks).union(*(range(*ticks[at : at + 2]) for at in np.flatnonzero(joined)))
    wanted -= {every[at].tick for at in ends}
    return {
        int(tick): np.array([np.interp(tick, ticks, side) for side in boxes.T]) for tick in sorted(wanted)
    }


class SegmenterOutliner:
    """An `Outliner` of any species.

    Each frame is outlined twice. The first time starts from the upper half of the previous frame's outline,
    which keeps a bag or a blurred head from coming and going; the legs move too fast for that. The second
    time starts from the first, in a box that fits it.
    """

    def __init__(self, segmenter: "Segmenter", shape: tuple[int, int], *, person: bool) -> None:
        self._segmenter, self._shape, self._person = segmenter, shape, person
        self._previous: tuple[float, np.ndarray] | None = None
        self._upper = np.interp(np.linspace(0, 1, segmenter.side // 4), [0.4, 0.55], [1, 0])[:, None]

    def __call__(self, seconds: float, picture: np.ndarray, box: np.ndarray) -> Figure | None:
        reach = _MARGIN * (box[2:] - box[:2]).max()
        crop = Crop((box[:2] + box[2:]) / 2, reach, self._segmenter.side, self._shape)
        embedding = self._segmenter.embed(crop.of(picture))
        box = (box - np.tile(crop.corner, 2)) * crop.scale

        recent = self._previous and seconds - self._previous[0] < 0.25
        prior = self._previous[1] * self._upper if self._previous and recent else None
        logits = self._segmenter.outline(embedding, _grown(box, 0.025), self._head(prior, box), prior)
        left, top, width, height = 4 * np.array(cv2.boundingRect((logits > 0).astype(np.uint8)))
        if not width:
            return None
        fitted = np.array([left, min(top, box[1]), left + width, max(top + height, box[3])])
        logits = self._segmenter.outline(embedding, _grown(fitted, 0.02), self._head(logits, box), logits)
        self._previous = seconds, logits
        return crop.figure(logits)

    def _head(self, logits: np.ndarray | None, box: np.ndarray) -> np.ndarray:
        """(1, 2) a point on a person's head, or above the shoulders if it was missed; otherwise (0, 2)."""
        height = box[3] - box[1]
        for band in np.array([[0.04, 0.11], [0.11, 0.25]]):
            if self._person and logits is not None:
                rows = logits[slice(*((box[1] + band * height) / 4).astype(int))] > 0
                if len(rows) and rows.any(1).all():
                    return np.array([[4 * np.median(rows.nonzero()[1]) + 2, box[1] + 0.07 * height]])
        return np.zeros((0, 2))


def _grown(box: np.ndarray, share: float) -> np.ndarray:
    """The segmenter cuts off whatever lies outside its box, such as the crown of the head."""
    return box + share * (box[3] - box[1]) * np.array([-1, -1, 1, 1])
