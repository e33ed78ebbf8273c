"""BlazePose's landmark model, which gives a person's keypoints and mask at once, run by LiteRT."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayesgait.core._errors import InputError, import_extra
from bayesgait.video._pass import Figure
from bayesgait.video.network._crop import Crop

_SIDE = 256
_POINTS, _MASK, _PRESENCE = (1, 195), (1, _SIDE, _SIDE, 1), (1, 1)
"""The outputs, by their shapes. Their names and order differ between the published files."""
_FIRST_MARGIN, _MARGIN = 1.45, 1.25
"""A crop's side: to the height of a box, and to the diameter of the circle around the last pose."""
_NOWHERE = -np.inf, np.zeros(2), 0.0


class Landmarks(NamedTuple):
    points: np.ndarray
    """(39, 3) x and y in the crop, and confidence: 33 joints, the body's centre, a point on its circle."""
    logits: np.ndarray
    """(256, 256) of the mask."""


class BlazePose:
    """The model in `content`, which was read from `path`."""

    def __init__(self, content: bytes, path: Path) -> None:
        litert = import_extra("ai_edge_litert.interpreter", "segment")
        try:
            self._model = litert.Interpreter(model_content=content, num_threads=1)
            self._model.allocate_tensors()
            self._input = _by_shape(self._model.get_input_details())[1, _SIDE, _SIDE, 3]
            outputs = _by_shape(self._model.get_output_details())
            self._outputs = outputs[_POINTS], outputs[_MASK], outputs[_PRESENCE]
        except (KeyError, RuntimeError, ValueError) as error:
            raise InputError(f"{path} is not BlazePose's landmark model, or is damaged.") from error

    def __call__(self, crop: np.ndarray) -> Landmarks | None:
        """Of the person in the middle of uint8 RGB (256, 256, 3), if there is one."""
        self._model.set_tensor(self._input, crop[None] / np.float32(255))
        self._model.invoke()
        points, mask, presence = map(self._model.get_tensor, self._outputs)
        if presence.item() < 0.5:
            return None
        x, y, _, visibility, _ = points.reshape(-1, 5).T
        return Landmarks(np.column_stack([x, y, expit(visibility)]), mask[0, ..., 0])


class PoseOutliner:
    """An `Outliner` whose figures have keypoints. Each crop is placed by the last pose.

    The box keeps it on the right person: a pose that has strayed from the box is sought afresh. The crop is
    never turned, because a blurred face would turn it upside down.
    """

    def __init__(self, model: BlazePose, shape: tuple[int, int]) -> None:
        self._model, self._shape = model, shape
        self._last = _NOWHERE
        """The last pose's time, its centre (2,) and the side of its crop."""

    def __call__(self, seconds: float, picture: np.ndarray, box: np.ndarray) -> Figure | None:
        centre, height = (box[:2] + box[2:]) / 2, box[3] - box[1]
        for _ in range(2):  # A crop that a box has placed serves only to place a better one.
            then, hips, side = self._last
            follows = seconds - then < 0.15 and np.abs(hips - centre).max() < 0.2 * height
            if not follows:
                hips, side = centre, _FIRST_MARGIN * height
            crop = Crop(hips, side, _SIDE, self._shape)
            if (found := self._model(crop.of(picture))) is None:
                self._last = _NOWHERE
                if follows:
                    continue
                break
            points = crop.in_picture(found.points[:, :2])
            self._last = seconds, points[33], 2 * _MARGIN * float(np.hypot(*(points[34] - points[33])))
            if follows:
                break
        if found is None or (figure := crop.figure(found.logits)) is None:
            return None
        return figure._replace(keypoints=np.column_stack([points, found.points[:, 2]])[:33])


def _by_shape(tensors: list[dict[str, Any]]) -> dict[tuple[int, ...], int]:
    return {tuple(tensor["shape"]): tensor["index"] for tensor in tensors}
