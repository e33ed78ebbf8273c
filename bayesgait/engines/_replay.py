"""Replaying a function's tensor operations without the Python around them.

On a small problem, nearly all of a gradient's time goes on Pyro's handlers, autograd's bookkeeping, and
work whose result never changes. One call is recorded, backward pass included. Later calls run only the
operations that depend on the arguments or the state, each once. This needs no compiler.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_UNREPEATABLE = {
    torch.Tag.nondeterministic_seeded,
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
}
_ARITHMETIC = ("add", "sub", "mul", "div")
_METHODS = {
    *(*_ARITHMETIC, "neg", "exp", "log", "sqrt", "rsqrt", "pow", "addcmul", "sum", "mm", "t"),
    *("view", "expand", "select", "squeeze", "unsqueeze", "permute", "transpose"),
    *("gather", "scatter_add", "index_select", "index_add"),
}


class Replayed:
    """``function``, from tensors of unchanging shapes to tensors. ``state`` is what changes in place.

    The first two calls run the function itself: one to record it, and one to test the record. If it draws
    random numbers, branches on a tensor's value or fails the test, it goes on running as it is.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], state: Iterable[Tensor] = ()) -> None:
        self._function, self._state = function, list(state)
        self._tape: _Tape | None = None
        self._calls = 0

    def __call__(self, *arguments: Tensor) -> Sequence[Tensor]:
        self._calls += 1
        if self._tape is not None and self._calls > 2:
            return self._tape.run(arguments)
        if self._calls == 1:
            with _Recorder(arguments, self._state) as recorder:
                results = self._function(*arguments)
            self._tape = recorder.tape(results)
            return results
        results = self._function(*arguments)
        if self._tape is not None:
            pairs = zip(results, self._tape.run(arguments), strict=True)
            if not all(
                torch.allclose(one, other, rtol=1e-4, atol=1e-5, equal_nan=True) for one, other in pairs
            ):
                self._tape = None
        return results


@dataclass(frozen=True)
class _Slot:
    """A tensor's place on the tape."""

    at: int


@dataclass
class _Step:
    operation: Any
    arguments: list[Any]
    options: dict[str, Any]
    reads: list[int]
    writes: list[int]
    several: bool
    last_reads: list[int] = field(default_factory=list)


class _Recorder(TorchDispatchMode):
    def __init__(self, arguments: Sequence[Tensor], state: Sequence[Tensor]) -> None:
        super().__init__()
        self._values: list[Tensor] = []
        self._slots: dict[int, int] = {}
        self._memory: list[int] = []  # For each slot, the slot whose memory it views.
        self._overwritten: set[int] = set()
        self._steps: list[_Step] = []
        self._repeatable = True
        self._numbers: dict[tuple[float, torch.dtype], Tensor] = {}
        self._arguments = [self._slot(tensor) for tensor in arguments]
        self._changing = {*self._arguments, *map(self._slot, state)}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled here, and importing the compiler takes over a second.

    def _slot(self, tensor: Tensor) -> int:
        if id(tensor) not in self._slots:
            self._slots[id(tensor)] = len(self._values)
            self._memory.append(len(self._values))
            self._values.append(tensor)
        return self._slots[id(tensor)]

    def _number(self, value: float, dtype: torch.dtype) -> Tensor:
        return self._numbers.setdefault((value, dtype), torch.tensor(value, dtype=dtype, device="cpu"))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options, reads = kwargs or {}, []

        def noted(value: Any) -> Any:
            if isinstance(value, Tensor):
                reads.append(self._slot(value))
                return _Slot(reads[-1])
            return tuple(map(noted, value)) if isinstance(value, list | tuple) else value

        arguments, result = list(map(noted, args)), func(*args, **options)
        if _UNREPEATABLE.intersection(func.tags) or any(isinstance(x, Tensor) for x in options.values()):
            # Indexing has a result of unknown shape only with a mask, which the second call's test finds out.
            self._repeatable &= func is torch.ops.aten.index.Tensor
        if (
            func.__name__.split(".")[0] in _ARITHMETIC
            and isinstance(args[1], int | float)
            and result.is_floating_point()
        ):
            # Torch would otherwise turn the number into a tensor at every call.
            func = func.overloadpacket.Tensor
            arguments[1] = noted(self._number(args[1], result.dtype))
        several = isinstance(result, list | tuple)
        results = [part for part in (result if several else [result]) if isinstance(part, Tensor)]
        writes = list(map(self._slot, results))
        if func.is_view:
            for slot in writes:
                self._memory[slot] = self._memory[reads[0]]
        elif reads and writes and writes[0] == reads[0]:
            self._overwritten.add(self._memory[reads[0]])
        self._steps.append(_Step(func, arguments, options, reads, writes, several))
        return result

    def tape(self, results: Sequence[Tensor]) -> "_Tape | None":
        if not self._repeatable:
            return None
        changing, same, seen, steps = set(self._changing), {}, {}, []  # type: ignore[var-annotated]

        def renamed(value: Any) -> Any:
            if isinstance(value, _Slot):
                return _Slot(same.get(value.at, value.at))
            return tuple(map(renamed, value)) if isinstance(value, tuple) else value

        def overwritten(step: _Step) -> bool:
            return any(self._memory[slot] in self._overwritten for slot in (*step.reads, *step.writes))

        for step in self._steps:
            step.arguments = list(map(renamed, step.arguments))
            step.reads = [same.get(slot, slot) for slot in step.reads]
            if not overwritten(step):
                if changing.isdisjoint(step.reads):
                    continue  # Its recorded result stands.
                if step.operation.is_view and not step.several and self._alike(*step.writes, step.reads[0]):
                    same[step.writes[0]] = step.reads[0]
                    continue
                earlier = seen.setdefault((step.operation, repr((step.arguments, step.options))), step)
                if earlier is not step:
                    same.update(zip(step.writes, earlier.writes, strict=True))
                    continue
            changing.update(step.writes)
            steps.append(step)

        wanted = [same.get(slot, slot) for slot in map(self._slot, results)]
        needed, kept = set(wanted), []
        for step in reversed(steps):
            if overwritten(step) or not needed.isdisjoint(step.writes):
                step.last_reads = list(set(step.reads) - needed)
                needed.update(step.reads)
                kept.append(step)
        made = {slot for step in kept for slot in step.writes if slot not in step.reads}
        held = {slot: self._values[slot].detach() for slot in needed - made}
        return _Tape(kept[::-1], held, self._arguments, wanted)

    def _alike(self, *slots: int) -> bool:
        views = [self._values[slot] for slot in slots]
        return len({(view.shape, view.stride(), view.storage_offset(), view.dtype) for view in views}) == 1


def _quickest(step: _Step) -> Callable[..., Any]:
    """A tensor's own method takes half as long to call as the operator behind it."""
    name = step.operation.__name__.split(".")[0]
    return (
        getattr(Tensor, name) if name in _METHODS and isinstance(step.arguments[0], _Slot) else step.operation
    )


class _Tape:
    def __init__(
        self, steps: list[_Step], held: dict[int, Tensor], arguments: list[int], results: list[int]
    ) -> None:
        self._held, self._arguments, self._results = held, arguments, results
        self._steps = [(step, _quickest(step), *self._places(step.arguments)) for step in steps]

    @staticmethod
    def _places(arguments: list[Any]) -> tuple[list[tuple[int, int]], list[int]]:
        """Which arguments are tensors, with their slots; and which are lists that hold tensors."""
        single = [(at, value.at) for at, value in enumerate(arguments) if isinstance(value, _Slot)]
        lists = [at for at, value in enumerate(arguments) if isinstance(value, tuple)]
        return single, [at for at in lists if any(isinstance(part, _Slot) for part in arguments[at])]

    def run(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        values = self._held | dict(zip(self._arguments, arguments, strict=True))
        with torch.inference_mode():
            for step, call, single, lists in self._steps:
                given = step.arguments.copy()
                for at, slot in single:
                    given[at] = values[slot]
                for at in lists:
                    given[at] = [part and values[part.at] for part in given[at]]
                result = call(*given, **step.options)
                if step.several:
                    values.update(zip(step.writes, result, strict=True))
                elif step.writes:
                    values[step.writes[0]] = result
                for slot in step.last_reads:
                    del values[slot]
        return [values[slot].clone() for slot in self._results]
