"""A decoded frame as a player would show it: square pixels, upright, and in standard dynamic range."""

from functools import cache
from typing import Any

import numpy as np

from bayesgait.core._errors import import_extra

_PQ, _HLG = 16, 18
"""The two HDR transfer functions, by their numbers in ITU-T H.273."""
_WHITE = 203.0
"""Diffuse white in HDR footage, in nits (ITU-R BT.2408)."""
_KNEE = 0.6
"""The share of white above which highlights are compressed."""
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


class Display:
    """Turns the frames of one stream into uint8 RGB (H, W, 3), all of one size.

    Parameters
    ----------
    first, stream
        PyAV's first frame, and its stream.
    longest_side
        Larger pictures are scaled down to this.
    multiple
        Both sides are rounded to a multiple of this, as some encoders need.

    Attributes
    ----------
    full_shape : tuple
        The upright picture's height and width before it is scaled down.
    """

    def __init__(self, first: Any, stream: Any, longest_side: int, multiple: int = 1) -> None:
        sides = (first.height, round(first.width * float(stream.sample_aspect_ratio or 1)))
        scale = min(1, longest_side / max(sides))
        self._height, self._width = (multiple * max(1, round(side * scale / multiple)) for side in sides)
        self._transfer = stream.codec_context.color_trc
        # A stored pixel (x, y) is shown at (a x + c y, b x + d y). An angle alone cannot tell of a mirror.
        matrix = first.side_data.get("DISPLAYMATRIX")
        (a, b, _), (c, d, _), _ = (
            np.eye(3) if matrix is None else np.frombuffer(matrix, np.int32).reshape(3, 3)
        )
        self._transposed = abs(b) > abs(a)
        self._steps = [-1 if one < 0 else 1 for one in ((b, c) if self._transposed else (d, a))]
        self.full_shape = sides[::-1] if self._transposed else sides

    def __call__(self, frame: Any) -> np.ndarray:
        if self._transfer in (_PQ, _HLG):
            picture = _tone_map(self._bt2020_rgb(frame), self._transfer)
        else:
            picture = frame.to_ndarray(
                width=self._width, height=self._height, format="rgb24", interpolation="AREA"
            )
        if self._transposed:
            picture = picture.swapaxes(0, 1)
        return np.ascontiguousarray(picture[:: self._steps[0], :: self._steps[1]])

    def _bt2020_rgb(self, frame: Any) -> np.ndarray:
        """uint16 (H, W, 3). By a filter, since older PyAV converts every frame with BT.601's matrix."""
        graph = import_extra("av.filter", "video").Graph()
        graph.link_nodes(
            graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=frame.time_base
            ),
            graph.add("scale", f"{self._width}:{self._height}:flags=area:in_color_matrix=bt2020"),
            graph.add("format", "gbrp16le"),  # FFmpeg 8.0 gets the colours of rgb48 wrong
            graph.add("buffersink"),
        ).configure()
        graph.vpush(frame)
        return graph.vpull().to_ndarray()


def _tone_map(signal: np.ndarray, transfer: int) -> np.ndarray:
    """From uint16 BT.2100 to uint8 BT.709. PyAV's FFmpeg lacks zscale, which its own tone mapper needs."""
    light = _light(transfer)[signal]
    if transfer == _HLG:
        light *= (1000 / _WHITE * (light @ _LUMINANCE) ** 0.2)[..., None]  # a display of 1,000 nits
    light = (light @ _BT2020_TO_BT709.T).clip(0)
    over = (light - _KNEE).clip(0)
    light += over / (1 + over / (1 - _KNEE)) - over
    return (255 * light ** (1 / 2.4) + 0.5).astype(np.uint8)


@cache
def _light(transfer: int) -> np.ndarray:
    """Linear light for each 16-bit level (ITU-R BT.2100): as a share of white for PQ, of the peak for HLG."""
    level = np.linspace(0, 1, 65_536)
    if transfer == _PQ:
        root = level ** (1 / 78.84375)
        light = (
            10_000 / _WHITE * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (16_384 / 2610)
        )
    else:
        light = np.where(
            level <= 0.5, level**2 / 3, (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
    return light.astype(np.float32)
