"""What training an encoder as a guide needs, whatever the model."""

import math
from collections.abc import Callable

from torch import Tensor, nn

from bayesgait.core._settings._encoder import EncoderSettings

Encode = Callable[[nn.Module, list[int]], Tensor]
"""Embeds the items at some positions with the encoder: (B, E)."""
_FEWEST_STEPS = 30


def encoder_steps(options: EncoderSettings, items: int) -> int:
    """A set number of epochs: run to convergence, an encoder would learn its walks by heart."""
    epochs, fewest = (3, 1) if options.starts_pretrained else (12, _FEWEST_STEPS)
    steps = math.ceil((options.epochs or epochs) * items / options.batch_size)
    return min(options.max_steps, max(fewest, steps))


def normalised(embedding: Tensor) -> Tensor:
    return nn.functional.layer_norm(embedding.float(), embedding.shape[-1:], eps=1e-12)
