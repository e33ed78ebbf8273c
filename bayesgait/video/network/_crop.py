"""The square around a body that a network sees, and the way back from it to the picture."""

import cv2
import numpy as np

from bayesgait.video._pass import Figure, without_specks

_GREY = (124, 116, 104)
"""Beyond the picture: ImageNet's mean, which the networks take for nothing."""


class Crop:
    """A square of side `reach` about `centre` (2,) in a picture of `shape`, scaled to `side` pixels."""

    def __init__(self, centre: np.ndarray, reach: float, side: int, shape: tuple[int, int]) -> None:
        self.corner, self.scale, self._side, self._shape = centre - reach / 2, side / reach, side, shape

    def of(self, picture: np.ndarray) -> np.ndarray:
        """Cut from a picture that may be sharper than `shape`."""
        scale = self.scale * self._shape[1] / picture.shape[1]
        if scale < 0.7:
            picture = cv2.GaussianBlur(picture, (0, 0), 0.35 / scale)
        warp = np.column_stack([scale * np.eye(2), (scale - 1) / 2 - self.corner * self.scale])
        return cv2.warpAffine(picture, warp, (self._side, self._side), borderValue=_GREY)

    def in_picture(self, points: np.ndarray) -> np.ndarray:
        return self.corner + points / self.scale

    def figure(self, logits: np.ndarray) -> Figure | None:
        """From the logits of a mask, at any resolution, that cover the crop."""
        scale = self._side / len(logits) / self.scale
        warp = np.column_stack([scale * np.eye(2), self.corner + (scale - 1) / 2])
        mask = cv2.warpAffine(logits, warp, self._shape[::-1], borderValue=-10) > 0
        # Specks go, and pinholes are filled. A hand or a foot that has come apart is larger, and stays.
        least = 0.01 * mask.sum()
        figure = Figure.within(~without_specks(~without_specks(mask, least), least / 2))
        return figure if figure.height >= 12 else None
