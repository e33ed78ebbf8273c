"""What the rest of this folder asks of the networks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesgait.video._pass import Figure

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
