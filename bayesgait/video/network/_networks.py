"""What the rest of this folder asks of the two networks."""

from typing import Any, Protocol

import numpy as np


class Networks(Protocol):
    side: int
    """Of the square crops that `embed` takes, in pixels."""

    def detect(self, picture: np.ndarray) -> np.ndarray:
        """The bodies in uint8 RGB (H, W, 3), surest first: (N, 4) left, top, right and bottom, in pixels."""

    def embed(self, crop: np.ndarray) -> Any:
        """The costly part of outlining, which several prompts can share."""

    def outline(
        self, embedding: Any, box: np.ndarray, points: np.ndarray, prior: np.ndarray | None
    ) -> np.ndarray:
        """Logits (side / 4, side / 4) of the body in a box (4,), which has these points (N, 2) on it.

        `prior` is an earlier answer to start from.
        """
