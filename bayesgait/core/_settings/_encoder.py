from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from bayesgait.core._settings._section import Section


class EncoderSettings(Section):
    """The ``[encoder]`` table."""

    width: Literal["narrow", "casia-b", "oumvlp"] = "narrow"
    """GaitSet's channels. A checkpoint overrides it."""
    motion: bool = True
    """Feed frame differences beside the frames. A checkpoint overrides it."""
    mirror: bool = True
    """Give a walk and its mirror image the same result."""
    train: bool | None = None
    """Train the network end to end. By default: yes, unless its weights come from a checkpoint.
    The paper's engine by default trains one encoder briefly and freezes it; true trains one per attribute."""
    describe: tuple[Literal["embedding", "shape", "motion"], ...] = ("embedding", "shape", "motion")
    """What the GP sees: the network's embedding, the mean silhouette, the mean frame difference."""
    epochs: PositiveFloat = 12
    """Times that training encodes each walk, on average."""
    max_steps: PositiveInt = 400
    """Training stops there, however many walks there are. Raise it on a GPU."""
    batch_size: PositiveInt = 32
    """Walks in one training step."""
    frames: PositiveInt = 12
    """Frames drawn from a walk in one training step."""
    learning_rate: PositiveFloat = 0.003
