"""Recording the operations whose results can change, each once."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from bayesgait.engines.replay._tape import Step, Tape, View, mapped

_VALUE_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_SHAPE_ONLY = {"new_zeros", "new_ones", "new_full", "zeros_like", "ones_like", "full_like"}


class Recorder(TorchDispatchMode):
    """``changing`` are the tensors whose values will differ at the next call."""

    def __init__(self, changing: Sequence[Tensor]) -> None:
        super().__init__()
        self._numbers = count()
        self._blocks = WeakIdKeyDictionary()  # Weak, so that recording takes no more memory than a call.
        self._given: dict[int, Tensor] = {}
        self._steps: dict[tuple[Any, ...], Step] = {}
        self._inputs = {self._view(tensor).block for tensor in changing}
        self._changing = set(self._inputs)
        self._repeatable = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled here, and importing the compiler takes over a second.

    def _view(self, tensor: Tensor) -> View:
        if tensor not in self._blocks:
            block = next(self._numbers)
            self._blocks[tensor], self._given[block] = block, tensor
        return View.of(tensor, self._blocks[tensor])

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options, tensors = kwargs or {}, list[Tensor]()
        mapped(args, Tensor, tensors.append)
        self._repeatable &= torch.Tag.nondeterministic_seeded not in func.tags
        if not any(self._changes(tensor) for tensor in (*tensors, *options.values())):
            return func(*args, **options)  # Its result stands.
        operator = func
        if func is torch.ops.aten.logical_and_.default:  # Torch's own gradients do this to masks of theirs.
            operator = torch.ops.aten.logical_and.default
        self._repeatable &= _can_repeat(operator, tensors, options)
        if not self._repeatable:
            return func(*args, **options)
        call = operator, mapped(args, Tensor, self._view), mapped(list(options.items()), Tensor, self._view)
        result, made = func(*args, **options), list[Tensor]()
        mapped(result, Tensor, made.append)
        name = func.overloadpacket.__name__
        if func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view":
            blocks = [call[1][0].block] * len(made)
        elif name in _SHAPE_ONLY:
            return result
        else:
            if call not in self._steps:
                self._steps[call] = Step(*call, tuple(View.of(part, next(self._numbers)) for part in made))
            blocks = [view.block for view in self._steps[call].results]
        self._changing.update(blocks)
        for part, block in zip(made, blocks, strict=True):
            self._blocks[part] = block
        return result

    def _changes(self, value: Any) -> bool:
        return isinstance(value, Tensor) and self._blocks.get(value) in self._changing

    def tape(self, results: Sequence[Tensor]) -> Tape | None:
        """None if the call cannot be repeated from its record."""
        if not self._repeatable:
            return None
        views = list(map(self._view, results))
        given = {block: tensor.detach() for block, tensor in self._given.items()}
        return Tape(list(self._steps.values()), views, given, self._inputs, results[0].device).pruned()


def _can_repeat(operator: Any, tensors: list[Tensor], options: dict[str, Any]) -> bool:
    if any(tensor.layout != torch.strided for tensor in tensors) or any(
        map(torch.is_tensor, options.values())
    ):
        return False
    if operator is torch.ops.aten.index.Tensor:  # Only with a mask does its shape depend on values.
        return all(index.dtype != torch.bool for index in tensors[1:])
    in_place = operator.overloadpacket.__name__.endswith("_") and torch.Tag.inplace_view not in operator.tags
    return not in_place and _VALUE_DEPENDENT.isdisjoint(operator.tags)
