"""A tape, bound to memory: a list of calls that allocate nothing."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bayesgait.engines.replay._tape import Step, Tape, View, mapped

_WITH_OUT = {
    *("add", "sub", "neg", "mul", "div", "reciprocal", "addcmul", "addcdiv", "pow", "sqrt", "rsqrt"),
    *("exp", "expm1", "log", "erf", "lgamma", "digamma", "clamp_min", "where", "ge", "sum", "mean"),
    *("logsumexp", "mm", "mv", "bmm", "dot", "addmm", "cat", "stack"),
    *("gather", "scatter_add", "index_select", "index_add"),
    *("_softmax", "_log_softmax", "_softmax_backward_data", "_log_softmax_backward_data"),
}
"""Operators whose function in ``torch`` takes the same arguments, and can be told where to write."""


class Program:
    """``arguments`` are the tensors that the tape was recorded with. A call's own are copied into them."""

    def __init__(self, tape: Tape, arguments: Sequence[Tensor]) -> None:
        self._arguments = [tensor.detach() for tensor in arguments]
        last_read = {view.block: at for at, step in enumerate(tape.steps) for view in step.reads}
        last_read |= {view.block: len(tape.steps) for view in tape.results}
        memory, spare = dict(tape.given), defaultdict[tuple[int, torch.dtype], list[Tensor]](list)

        def tensor(view: View) -> Tensor:
            return view.on(memory[view.block])

        self._calls: list[Callable[[], Any]] = []
        for at, step in enumerate(tape.steps):
            for view in step.results:
                # The block that was freed last is the likeliest to be in the processor's cache.
                free = spare[size := _extent(view), view.dtype]
                fresh = partial(torch.empty, size, dtype=view.dtype, device=tape.device)
                memory[view.block] = free.pop() if free else fresh()
            self._calls.append(
                _call(step, mapped(step.arguments, View, tensor), [*map(tensor, step.results)])
            )
            for block in dict.fromkeys(view.block for view in step.reads):
                if last_read[block] == at and block not in tape.given:
                    spare[len(memory[block]), memory[block].dtype].append(memory[block])
        self._results = list(map(tensor, tape.results))

    def __call__(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        with torch.inference_mode():
            torch._foreach_copy_(self._arguments, list(arguments))
            for call in self._calls:
                call()
        return self._results


def _extent(view: View) -> int:
    return all(view.shape) * (view.offset + 1 + sum((size - 1) * stride for size, stride in view.axes))


def _call(step: Step, arguments: tuple[Any, ...], targets: list[Tensor]) -> Callable[[], Any]:
    options = dict(step.options)
    if step.name == "clone":
        return partial(targets[0].copy_, arguments[0])
    if step.name == "relu":
        return partial(torch.clamp_min, arguments[0], 0, out=targets[0])
    if step.name in _WITH_OUT:
        every_dim = (None,) if step.name in ("sum", "mean") and len(arguments) == 1 else ()
        options["grad_input" if step.name == "_softmax_backward_data" else "out"] = targets[0]
        return partial(getattr(torch, step.name), *arguments, *every_dim, **options)

    def copied() -> None:
        found = step.operator(*arguments, **options)
        parts = [found] if isinstance(found, Tensor) else [part for part in found if part is not None]
        for target, part in zip(targets, parts, strict=True):
            target.copy_(part)

    return copied
