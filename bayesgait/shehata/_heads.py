"""The fully connected layers after the encoder: many independent networks, held as one set of tensors."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_LENGTH = 32.0
"""The root mean square length of an input. Under Adam a layer learns faster the longer its input is, so this
lets step sizes that were chosen for a wide embedding serve a table of a few columns too."""
_START = 0.3
"""The sd of the first layer's outputs before training."""


def standardised(inputs: Tensor, reference: Tensor) -> Tensor:
    """(..., D), centred and scaled as a whole by (J, D) ``reference``."""
    centre, gain = standardiser(reference)
    return (inputs - centre) * gain


def standardiser(reference: Tensor) -> tuple[Tensor, Tensor]:
    """The centre (D,) and the gain () of :func:`standardised`."""
    centre = reference.mean(0)
    squares = (reference - centre).square().sum(1).mean()
    return centre, _LENGTH * squares.clamp_min(1e-20).rsqrt()


class Heads(nn.Module):
    """V networks for each of R attributes. No two share a weight, and every weight is (R, V, ...)."""

    def __init__(self, shape: tuple[int, int], widths: Sequence[int], *, device: torch.device | str) -> None:
        """``widths`` runs from the input's, D, to the output's, O."""
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for layer, (inputs, outputs) in enumerate(pairwise(widths)):
            sd = 1 / math.sqrt(inputs) if layer else _START / _LENGTH
            self.weights.append(sd * torch.randn((*shape, outputs, inputs), device=device))
            self.biases.append(torch.zeros((*shape, outputs, 1), device=device))

    def forward(self, inputs: Tensor) -> Tensor:
        """(R, J, D) or (J, D) standardised inputs -> (R, V, O, J)."""
        layers = zip(self.weights, self.biases, strict=True)
        weight, bias = next(layers)
        # An attribute's networks see the same items, so their first layers are one product.
        columns = inputs.mT.expand(len(weight), -1, -1)
        values = torch.baddbmm(bias.flatten(1, 2), weight.flatten(1, 2), columns).unflatten(
            1, bias.shape[1:3]
        )
        for weight, bias in layers:
            values = weight @ values.relu() + bias
        return values
