"""Pictures for the report, as data URLs, so that it is one file. In an ``img``, an SVG can run no script."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

_STYLE = {
    "svg.fonttype": "none",  # The browser draws the text, and has fonts for any script.
    "svg.hashsalt": "bayesgait",
    "svg.image_inline": True,
    "text.usetex": False,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titlesize": 10,
}
_FRAMES = 4


def picture(panel: Callable[..., Axes], *, width: float = 4.0, height: float, **arguments: Any) -> str:
    """One plot of these arguments, in inches. About four wide can still be read on a phone."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        panel(**arguments, ax=figure.subplots())
        figure.savefig(buffer := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    return _url("svg+xml", buffer)


def strip(frames: np.ndarray) -> str:
    """A few frames from the middle of an (F, H, W) walk, dark on white."""
    reach = min(len(frames) - 1, 15)
    chosen = (len(frames) - 1 - reach) // 2 + np.unique(np.linspace(0, reach, _FRAMES).astype(int))
    Image.fromarray(255 - np.hstack(list(frames[chosen]))).save(buffer := io.BytesIO(), "png", optimize=True)
    return _url("png", buffer)


def _url(kind: str, buffer: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
