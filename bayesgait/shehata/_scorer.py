"""The trained single stream of Shehata et al.'s network: from an item's inputs to its mu and sigma."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from bayesgait.core._runtime import CPU
from bayesgait.encoders._build import encoder_state
from bayesgait.inputs._input_map import Blocks, prefixed, section
from bayesgait.shehata._heads import Heads, standardiser


def side_by_side(blocks: Blocks) -> Tensor:
    return torch.cat([blocks[name] for name in sorted(blocks)], 1)


@dataclass(frozen=True, eq=False)
class Scorer:
    """For each attribute: its heads, its inputs' ``centre`` (R, D) and ``gain`` (R,), and its encoder.

    ``encoders`` is empty unless they were trained end to end.
    """

    heads: Sequence[Heads]
    centre: Tensor
    gain: Tensor
    encoders: Sequence[nn.Module]

    @classmethod
    def of(cls, heads: Sequence[Heads], training: Sequence[Tensor], encoders: Sequence[nn.Module]) -> Self:
        """``training`` holds each attribute's (I, D) inputs of the training items."""
        centre, gain = map(torch.stack, zip(*map(standardiser, training), strict=True))
        return cls([own.to(CPU) for own in heads], centre, gain, [own.to(CPU) for own in encoders])

    @torch.no_grad()
    def outputs(self, inputs: Sequence[Tensor]) -> Tensor:
        """Each attribute's (J, D) inputs -> (R, 2, J)."""
        parts = zip(self.heads, inputs, self.centre, self.gain, strict=True)
        return torch.cat([heads((own - centre) * gain)[:, 0] for heads, own, centre, gain in parts])

    def state(self) -> dict[str, Tensor]:
        tensors = {"centre": self.centre, "gain": self.gain}
        for at, heads in enumerate(self.heads):
            tensors |= prefixed(heads.state_dict(), f"heads.{at}.")
        for at, encoder in enumerate(self.encoders[1:], 1):  # The run holds the first as its own.
            tensors |= prefixed(encoder_state(encoder)[0], f"encoders.{at}.")
        return tensors

    @classmethod
    def restore(cls, tensors: dict[str, Tensor], hidden: Sequence[int], first: nn.Module | None) -> Self:
        """``first`` is the first attribute's encoder, if they were trained end to end."""
        attributes, width = tensors["centre"].shape
        heads = [Heads((1, 1), (width, *hidden, 2), device=CPU) for _ in range(attributes)]
        for at, own in enumerate(heads):
            own.load_state_dict(section(tensors, f"heads.{at}."))
        encoders = [] if first is None else [first, *(copy.deepcopy(first) for _ in heads[1:])]
        for at, encoder in enumerate(encoders[1:], 1):
            encoder.load_state_dict(section(tensors, f"encoders.{at}."))
        return cls(heads, tensors["centre"], tensors["gain"], encoders)
