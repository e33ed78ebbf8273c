"""Turning sums into matrix products, which can also multiply beforehand and accumulate afterwards."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch

from bayesgait.engines.replay._tape import Step, Tape, View

aten = torch.ops.aten


def as_products(tape: Tape) -> Tape:
    """``base + factor * (x * y).sum()`` and ``base + factor * x @ y`` each become one step."""
    uses, steps = tape.uses(), list[Step]()
    makers: dict[int, Step] = {}
    for step in tape.steps:
        merge = {"sum": _dot, "add": _accumulated}.get(step.name)
        steps.append((merge and merge(step, makers, uses, tape)) or step)
        makers.update((view.block, steps[-1]) for view in step.results)
    return replace(tape, steps=steps).pruned()


def _only_maker(view: View, makers: dict[int, Step], uses: Counter[int]) -> Step | None:
    """The step that made all of this view, for this use alone."""
    maker = makers.get(view.block)
    return maker if maker and uses[view.block] == 1 and maker.results[0].axes == view.axes else None


def _flat(view: View) -> View | None:
    """In the order of memory, if it has no gaps or repeats."""
    size = 1
    for length, stride in sorted(view.axes, key=lambda axis: axis[1]):
        if stride != size:
            return None
        size *= length
    return replace(view, shape=(size,), strides=(1,))


def _dot(step: Step, makers: dict[int, Step], uses: Counter[int], _: Tape) -> Step | None:
    maker, (result,) = _only_maker(step.reads[0], makers, uses), step.results
    if result.axes or maker is None or maker.name != "mul" or len(maker.reads) != 2:
        return None
    left, right = maker.reads
    flat = _flat(left), _flat(right)
    alike = left.axes == right.axes == maker.results[0].axes and left.dtype == right.dtype == result.dtype
    if not (alike and all(flat) and result.dtype.is_floating_point):
        return None
    return Step(aten.dot.default, flat, (), (replace(result, shape=(), strides=()),))


def _accumulated(step: Step, makers: dict[int, Step], uses: Counter[int], tape: Tape) -> Step | None:
    (result,), factor = step.results, dict(step.options).get("alpha", 1)
    if len(step.reads) != 2 or not result.dtype.is_floating_point:
        return None
    for (base, term), (beta, alpha) in ((step.reads, (1, factor)), (step.reads[::-1], (factor, 1))):
        maker = _only_maker(term, makers, uses)
        if maker is None or any(view.dtype != result.dtype for view in (base, *maker.reads)):
            continue
        shape = maker.results[0].shape if maker.name == "mm" else (1, 1)
        operands, *ends = _operands(maker, tape), _as_matrix(base, shape), _as_matrix(result, shape)
        if operands and all(ends) and math.prod(term.shape) == math.prod(shape):
            options = (("beta", beta), ("alpha", alpha))
            return Step(aten.addmm.default, (ends[0], *operands), options, (ends[1],))  # type: ignore[arg-type]
    return None


def _operands(step: Step, tape: Tape) -> Sequence[View | None]:
    """Two matrices whose product is the step's result, if there are any."""
    if step.name == "mm":
        return step.reads
    vectors = step.reads if step.name == "dot" else []
    if step.name == "sum" and not step.results[0].axes and (flat := _flat(step.reads[0])):
        vectors = [flat, tape.constant(torch.ones(flat.shape, dtype=flat.dtype, device=tape.device))]
    if not vectors:
        return ()
    (size,), (row, column) = vectors[0].shape, vectors
    return [_as_matrix(row, (1, size)), _as_matrix(column, (size, 1))]


def _as_matrix(view: View, shape: tuple[int, ...]) -> View | None:
    """The same numbers, if the view has that shape but for dimensions of one."""
    if [size for size, _ in view.axes] != [size for size in shape if size != 1]:
        return None
    strides = (stride for _, stride in view.axes)
    return replace(view, shape=shape, strides=tuple(0 if size == 1 else next(strides) for size in shape))
