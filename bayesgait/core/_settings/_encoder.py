from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from bayesgait.core._settings._section import Section


class EncoderSettings(Section):
    """The ``[encoder]`` table."""

    width: Literal["narrow", "casia-b", "oumvlp"] = "narrow"
    """GaitSet's channels. A checkpoint overrides it."""
    motion: bool = True
    """Feed frame differences beside the frames. A checkpoint overrides it."""
    pretrained: bool = True
    """Start the narrow network with motion from the weights that it learned on simulated walkers."""
    mirror: bool = True
    """Give a walk and its mirror image the same result."""
    train: bool | None = None
    """Train the network end to end. By default: yes, unless its weights come from a checkpoint.
    The paper's engine by default trains one encoder briefly and freezes it; true trains one per attribute."""
    describe: tuple[Literal["embedding", "shape", "motion"], ...] = ("embedding", "shape", "motion")
    """What the GP sees: the network's embedding, the mean silhouette, the mean frame difference."""
    epochs: PositiveFloat | None = None
    """Times that training encodes each walk, on average. By default 12, or 3 from the pretrained weights."""
    max_steps: PositiveInt = 400
    """Training stops there, however many walks there are. Raise it on a GPU."""
    batch_size: PositiveInt = 32
    """Walks in one training step."""
    frames: PositiveInt = 12
    """Frames drawn from a walk in one training step."""
    learning_rate: PositiveFloat | None = None
    """By default 0.003, or 0.001 from the pretrained weights."""

    @property
    def starts_pretrained(self) -> bool:
        return self.pretrained and self.width == "narrow" and self.motion

    @property
    def rate(self) -> float:
        return self.learning_rate or (0.001 if self.starts_pretrained else 0.003)
