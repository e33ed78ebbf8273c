"""Running a function from its record.

On a small problem, nearly all of a gradient's time goes on Pyro's handlers, autograd's bookkeeping, and
work whose result never changes. One call is recorded, backward pass included. Later calls run only the
arithmetic that depends on the arguments or the state, in memory that is laid out once. It needs no compiler.
"""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from bayesgait.engines.replay._program import Program
from bayesgait.engines.replay._record import Recorder

_ROUNDING = 3e-3


class Replayed:
    """``function``, from tensors of unchanging shapes to tensors. ``state`` is what changes between calls.

    The first two calls also run the function itself, to record it and to test the record. They too return the
    record's results, so that a resumed fit rounds as an unbroken one does. If the function draws random
    numbers, branches on a tensor's value, writes in place or fails the test, it goes on running as it is.
    The next call overwrites the results, so clone those that must last.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], state: Iterable[Tensor] = ()) -> None:
        self._function, self._state = function, list(state)
        self._program: Program | None = None
        self._calls = 0

    def __call__(self, *arguments: Tensor) -> Sequence[Tensor]:
        self._calls += 1
        if self._program is not None and self._calls > 2:
            return self._program(arguments)
        if self._calls == 1:
            own = [given.detach().clone().requires_grad_(given.requires_grad) for given in arguments]
            with Recorder([*own, *self._state]) as recorder:
                results = self._function(*own)
            if (tape := recorder.tape(results)) is not None:
                self._program = Program(tape, own)
        else:
            results = self._function(*arguments)
        replay = None if self._program is None else _tested(self._program, arguments, results)
        if replay is None:
            self._program = None
        return results if replay is None else replay


def _tested(
    program: Program, arguments: Sequence[Tensor], expected: Sequence[Tensor]
) -> Sequence[Tensor] | None:
    """The program's results, if they are the expected ones."""
    try:
        found = program(arguments)
        return found if all(map(_agree, expected, found)) else None
    except (RuntimeError, TypeError):  # A user's model may hold any operator, in any of its overloads.
        return None


def _agree(one: Tensor, other: Tensor) -> bool:
    """Kernels may round differently when told where to write, and a gradient is a small difference."""
    size = one.nan_to_num(0, 0, 0).abs().max().item()
    return torch.allclose(one, other, rtol=0, atol=_ROUNDING * (size + 0.1), equal_nan=True)
