"""A first reading of the video: who is where a few times a second, and how the camera moves."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from bayesgait.video._pass import Figure

_SAMPLE_SECONDS = 0.2
_MISSES = 5
"""Samples without anybody, after which the picture is taken to be empty."""
_SKIPPED = 4
"""Samples that the detector may skip in a row, while nobody is in view or everybody can be followed."""
_FLOW_SECONDS = 0.08
_FLOW_SIDE = 96
_CAMERA_SIDE = 320
_STILL = np.eye(2, 3)

Outliner = Callable[[float, np.ndarray, np.ndarray], Figure | None]
"""From a frame's time in seconds, its uint8 RGB picture and a box (4,), to the body in that box.

One follows one body through successive frames. The box and the figure are in a picture of the shape that the
outliner was made for, and the picture that it is given may be sharper.
"""


class Networks(NamedTuple):
    detect: Callable[[np.ndarray], np.ndarray]
    """The bodies in uint8 RGB (H, W, 3), surest first: (N, 4) left, top, right and bottom, in pixels."""
    outliner: Callable[[tuple[int, int]], Outliner]
    """Makes an outliner for pictures of this height and width."""
    quick: bool
    """Whether outlining costs so much less than detecting that it should stand in for it where it can."""


class Detection(NamedTuple):
    tick: int
    box: np.ndarray
    """(4,) left, top, right and bottom, in pixels."""
    colours: np.ndarray
    """(2, 3) CIELAB of the chest and of the hips."""
    stepping: float
    """How fast the legs move against both the trunk and the ground, in body heights per second."""
    edge: str
    """The edge of the picture that cuts the body, if one does."""
    hidden: bool
    """Whether somebody stands in front."""

    @property
    def height(self) -> float:
        return float(self.box[3] - self.box[1])


class Sample(NamedTuple):
    tick: int
    detections: list[Detection]
    camera: np.ndarray | None
    """The background's map (2, 3) from the previous sample's pixels to this one's. None after a cut."""


class _Moment(NamedTuple):
    tick: int
    picture: np.ndarray
    other: np.ndarray
    """A picture from just before, or at the start from just after."""
    seconds: float
    """Between the two."""


def sample_step(rate: float) -> int:
    return max(1, round(_SAMPLE_SECONDS * rate))


def survey(frames: Iterable[tuple[int, np.ndarray]], rate: float, networks: Networks) -> Iterator[Sample]:
    previous = None
    for moment, boxes in _searched(_moments(frames, rate), networks):
        view = _background(moment.picture, boxes)
        camera = None if previous is None else _camera(*previous, view[0], max(moment.picture.shape))
        previous = view
        yield Sample(moment.tick, [_describe(moment, box, boxes) for box in boxes], camera)


def overlap(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The share of a box that each of (N, 4) covers."""
    sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    return sides.clip(0).prod(1) / (box[2:] - box[:2]).prod()


def _moments(frames: Iterable[tuple[int, np.ndarray]], rate: float) -> Iterator[_Moment]:
    """Evenly spaced frames, with the first and the last."""
    step, lag = sample_step(rate), max(1, round(_FLOW_SECONDS * rate))
    recent: deque[tuple[int, np.ndarray]] = deque(maxlen=lag + 1)
    count = -1
    for count, frame in enumerate(frames):
        recent.append(frame)
        if count == lag:
            yield _Moment(*recent[0], frame[1], lag / rate)
        if count >= lag and count % step == 0:
            yield _Moment(*frame, recent[0][1], lag / rate)
    if count >= lag and count % step:
        yield _Moment(*recent[-1], recent[0][1], lag / rate)


def _searched(moments: Iterable[_Moment], networks: Networks) -> Iterator[tuple[_Moment, np.ndarray]]:
    """Each moment with its boxes (N, 4). Whoever turns up is traced back through the skipped moments."""
    skipped: list[tuple[_Moment, np.ndarray]] = []
    boxes, misses = np.zeros((0, 4)), 1

    def detected(moment: _Moment) -> np.ndarray:
        return _distinct(networks.detect(moment.picture), moment.picture)

    for moment, following in pairwise(chain(moments, [None])):
        assert moment is not None
        may_skip = following and len(skipped) < _SKIPPED and not 0 < misses < _MISSES
        if may_skip and (followed := _followed(boxes, moment.picture, networks)) is not None:
            skipped.append((moment, boxes := followed))
            continue
        later = boxes = detected(moment)
        misses = 0 if len(boxes) else misses + 1
        for at, (earlier, known) in reversed(list(enumerate(skipped))):
            if len(later) <= len(known):
                break
            followed = _followed(later, earlier.picture, networks)
            later = detected(earlier) if followed is None else followed
            skipped[at] = earlier, max(known, later, key=len)
        yield from [*skipped, (moment, boxes)]
        skipped = []


def _followed(boxes: np.ndarray, picture: np.ndarray, networks: Networks) -> np.ndarray | None:
    """Where the bodies of a neighbouring sample are in this one. None if it takes the detector to tell."""
    found = np.zeros((0, 4))
    for box in boxes:
        figure = networks.outliner(picture.shape[:2])(0, picture, box) if networks.quick else None
        if figure is None or figure.cut or not 0.85 < figure.height / (box[3] - box[1]) < 1.18:
            return None
        if overlap(figure.box, found).any():  # An outline can pass from one body to the other.
            return None
        found = np.vstack([found, figure.box])
    return found


def _distinct(boxes: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """Within the picture, large enough to outline, and each body once."""
    kept = np.zeros((0, 4))
    for box in boxes.clip(0, np.tile(picture.shape[1::-1], 2)):
        sides = box[2:] - box[:2]
        if sides.min() < 3 or sides.max() < max(24, min(picture.shape[:2]) / 8):
            continue
        level = kept[np.abs(kept - box)[:, 1::2].max(1) < 0.12 * sides[1]]
        if not any(max(overlap(one, box[None]), overlap(box, one[None])) > 0.85 for one in level):
            kept = np.vstack([kept, box])
    return kept


def _describe(moment: _Moment, box: np.ndarray, boxes: np.ndarray) -> Detection:
    height, (rows, columns, _) = box[3] - box[1], moment.picture.shape
    # The body stands in the middle three quarters of a small square.
    scale = 0.75 * _FLOW_SIDE / np.array([max(box[2] - box[0], height), height])
    warp = np.column_stack([np.diag(scale), _FLOW_SIDE / 2 - scale * (box[:2] + box[2:]) / 2])
    blur = max(1, round(1 / scale[1])) | 1
    now, then = (
        cv2.warpAffine(cv2.blur(one, (blur, blur)), warp, (_FLOW_SIDE,) * 2, borderMode=cv2.BORDER_REPLICATE)
        for one in (moment.picture, moment.other)
    )
    chest, hips, legs = np.s_[26:44, 44:52], np.s_[48:57, 44:52], np.s_[62:86]
    lab = cv2.cvtColor(now.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(
        *(cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) for one in (now, then)), None
    ) / (scale * height * moment.seconds)
    half = max(4, round(scale[0] * (box[2] - box[0]) / 2))
    trunk, ground = (np.median(part, axis=(0, 1)) for part in (flow[chest], flow[legs][:, np.r_[:8, -8:0]]))
    feet = flow[legs][:, _FLOW_SIDE // 2 - half : _FLOW_SIDE // 2 + half]
    own = np.minimum(*(np.linalg.norm(feet - other, axis=-1) for other in (trunk, ground)))

    margins = {"top": box[1] / rows, "bottom": 1 - box[3] / rows, "left": box[0] / columns}
    margins["right"] = 1 - box[2] / columns
    ahead = boxes[(boxes != box).any(1) & (boxes[:, 3] > box[3] - 0.02 * height)]
    return Detection(
        moment.tick,
        box,
        np.array([lab[band].mean((0, 1)) for band in (chest, hips)]),
        float(np.quantile(own, 0.9)),
        next((edge for edge, margin in margins.items() if margin < 0.006), ""),
        bool((overlap(box, ahead) > 0.25).any()),
    )


def _background(picture: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A small grey picture, and a mask of where nobody is."""
    scale = _CAMERA_SIDE / max(picture.shape)
    grey = cv2.resize(
        cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )
    free = np.full_like(grey, 255)
    for left, top, right, bottom in (scale * boxes + [-10, -10, 10, 10]).clip(0).astype(int):
        free[top:bottom, left:right] = 0
    return grey, free


def _camera(before: np.ndarray, free: np.ndarray, after: np.ndarray, side: int) -> np.ndarray | None:
    """A shift, turn and scale. With nothing to follow, as on a blank wall, the camera counts as still."""
    points = cv2.goodFeaturesToTrack(before, 200, 0.005, 10, mask=free)
    if points is not None:
        found, tracked, _ = cv2.calcOpticalFlowPyrLK(
            before, after, points, None, winSize=(15, 15), maxLevel=4
        )
        back = cv2.calcOpticalFlowPyrLK(after, before, found, None, winSize=(15, 15), maxLevel=4)[0]
        good = (tracked.ravel() > 0) & (np.linalg.norm(back - points, axis=-1).ravel() < 0.7)
        if good.sum() >= max(10, 0.2 * len(points)):
            warp, agree = cv2.estimateAffinePartial2D(points[good], found[good], ransacReprojThreshold=1.5)
            if warp is not None and agree.sum() >= max(8, 0.15 * len(points)):
                return warp * [1, 1, side / _CAMERA_SIDE]
    coarse = [cv2.blur(one, (5, 5))[free > 0].astype(np.float32) for one in (before, after)]
    changed = np.abs(coarse[1] - coarse[0] - np.median(coarse[1] - coarse[0])) > 12 if free.any() else 0
    return None if np.mean(changed) > 0.3 else _STILL
