"""A second reading of the video: the walker's silhouette in each frame of a walk."""

import cv2
import numpy as np

from bayesgait.video._pass import Figure, without_specks
from bayesgait.video._shape import dips
from bayesgait.video.network._networks import Networks
from bayesgait.video.network._survey import sample_step
from bayesgait.video.network._tracks import Track

_MARGIN = 1.2
"""A crop's side, to the body's longer one."""
_HEAD = 0.14
"""Of the height."""
_GREY = (124, 116, 104)
"""Beyond the picture: ImageNet's mean, which the segmenter takes for nothing."""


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


class Outliner:
    """Outlines one body in successive frames, in pictures of `shape`, from pictures that may be sharper.

    Each frame is outlined twice. The first time starts from the upper half of the previous frame's outline,
    which keeps a bag or a blurred head from coming and going; the legs move too fast for that. The second
    time starts from the first, in a box that fits it.
    """

    def __init__(self, networks: Networks, shape: tuple[int, int], *, person: bool) -> None:
        self._networks, self._shape, self._person = networks, shape, person
        self._previous: tuple[int, np.ndarray] | None = None
        self._upper = np.interp(np.linspace(0, 1, networks.side // 4), [0.4, 0.55], [1, 0])[:, None]

    def __call__(self, tick: int, picture: np.ndarray, box: np.ndarray) -> Figure | None:
        side = self._networks.side
        reach = _MARGIN * (box[2:] - box[:2]).max()
        corner, scale = (box[:2] + box[2:] - reach) / 2, side / reach
        embedding = self._networks.embed(
            _crop(picture, corner * scale, scale * self._shape[1] / picture.shape[1], side)
        )
        box = (box - np.tile(corner, 2)) * scale

        prior = self._previous[1] * self._upper if self._previous and tick - self._previous[0] <= 2 else None
        logits = self._networks.outline(embedding, _grown(box, 0.025), self._head(prior, box), prior)
        left, top, width, height = 4 * np.array(cv2.boundingRect((logits > 0).astype(np.uint8)))
        if not width:
            return None
        fitted = np.array([left, min(top, box[1]), left + width, max(top + height, box[3])])
        logits = self._networks.outline(embedding, _grown(fitted, 0.02), self._head(logits, box), logits)
        self._previous = tick, logits
        return self._figure(logits, corner, 4 / scale)

    def _head(self, logits: np.ndarray | None, box: np.ndarray) -> np.ndarray:
        """(1, 2) a point on a person's head, or above the shoulders if it was missed; otherwise (0, 2)."""
        height = box[3] - box[1]
        for band in np.array([[0.04, 0.11], [0.11, 0.25]]):
            if self._person and logits is not None:
                rows = logits[slice(*((box[1] + band * height) / 4).astype(int))] > 0
                if len(rows) and rows.any(1).all():
                    return np.array([[4 * np.median(rows.nonzero()[1]) + 2, box[1] + 0.07 * height]])
        return np.zeros((0, 2))

    def _figure(self, logits: np.ndarray, corner: np.ndarray, scale: float) -> Figure | None:
        warp = np.column_stack([scale * np.eye(2), corner + (scale - 1) / 2])
        mask = (cv2.warpAffine(logits, warp, self._shape[::-1], borderValue=-10) > 0).astype(np.uint8)
        # Specks go, and pinholes are filled. A hand or a foot that has come apart is larger, and stays.
        least = 0.01 * mask.sum()
        mask = ~without_specks(~without_specks(mask > 0, least), least / 2)
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        if height < 12:
            return None
        cut = min(left, top, self._shape[1] - left - width, self._shape[0] - top - height) < 1
        return Figure(mask[top : top + height, left : left + width].copy(), left, top, cut)


def _crop(picture: np.ndarray, corner: np.ndarray, scale: float, side: int) -> np.ndarray:
    if scale < 0.7:
        picture = cv2.GaussianBlur(picture, (0, 0), 0.35 / scale)
    warp = np.column_stack([scale * np.eye(2), (scale - 1) / 2 - corner])
    return cv2.warpAffine(picture, warp, (side, side), borderValue=_GREY)


def _grown(box: np.ndarray, share: float) -> np.ndarray:
    """The segmenter cuts off whatever lies outside its box, such as the crown of the head."""
    return box + share * (box[3] - box[1]) * np.array([-1, -1, 1, 1])
