"""Pictures for the report, as data URLs, so that it is one file. In an ``img``, an SVG can run no script."""

import base64
import io
import warnings
from collections.abc import Callable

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
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titlesize": 10,
}
_FRAMES = 4


def picture(*panels: Callable[..., Axes], width: float, height: float) -> str:
    """Plots side by side, in a figure of this many inches."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        for panel, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            panel(ax=ax)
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
