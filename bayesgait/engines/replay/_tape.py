"""A record of tensor operations. Views are not operations here: each is a window on a block of memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True, slots=True)
class View:
    """A tensor, as the arguments of ``as_strided`` on a numbered block. A dimension of one has stride 0."""

    block: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor, block: int) -> Self:
        shape = tuple(tensor.shape)
        strides = tuple(stride * (size > 1) for size, stride in zip(shape, tensor.stride(), strict=True))
        return cls(block, shape, strides, int(tensor.storage_offset()), tensor.dtype)

    @property
    def axes(self) -> list[tuple[int, int]]:
        """The size and stride of each dimension that is longer than one."""
        return [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] != 1]

    def on(self, memory: Tensor) -> Tensor:
        """Some kernels divide by strides, so a dimension of one gets that of a contiguous tensor again."""
        strides = [
            stride if size > 1 else max(1, math.prod(self.shape[at + 1 :]))
            for at, (size, stride) in enumerate(zip(self.shape, self.strides, strict=True))
        ]
        return memory.as_strided(self.shape, strides, self.offset)


@dataclass(frozen=True, slots=True)
class Step:
    """An ATen operator. Each of its results is a new block, which nothing writes to again."""

    operator: Any
    arguments: tuple[Any, ...]
    options: tuple[tuple[str, Any], ...]
    results: tuple[View, ...]

    @property
    def name(self) -> str:
        return self.operator.overloadpacket.__name__

    @property
    def reads(self) -> list[View]:
        return list(_views(self.arguments))


@dataclass(frozen=True)
class Tape:
    """``given`` has the blocks that no step makes. Those not in ``changing`` are constants."""

    steps: list[Step]
    results: list[View]
    given: dict[int, Tensor]
    changing: set[int]
    device: torch.device

    def pruned(self) -> Self:
        """Without the steps that the results do not need."""
        needed, kept = {view.block for view in self.results}, []
        for step in reversed(self.steps):
            if any(view.block in needed for view in step.results):
                needed.update(view.block for view in step.reads)
                kept.append(step)
        return replace(self, steps=kept[::-1])


def mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """With ``change`` applied to everything of that kind, and tuples for lists."""
    if isinstance(value, list | tuple):
        return tuple([mapped(part, kind, change) for part in value])
    return change(value) if isinstance(value, kind) else value


def _views(arguments: tuple[Any, ...]) -> Iterator[View]:
    for value in arguments:
        if isinstance(value, View):
            yield value
        elif isinstance(value, tuple):
            yield from _views(value)
