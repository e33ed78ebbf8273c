"""Merging neighbouring arithmetic. A third of a gradient's operations only negate, scale or accumulate."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from bayesgait.engines.replay._products import as_products
from bayesgait.engines.replay._tape import Step, Tape, View

aten = torch.ops.aten


@dataclass(frozen=True)
class _Form:
    """``base + factor * left * right``, or ``/ right``. ``base`` and ``right`` may be absent."""

    left: View
    factor: float = 1.0
    right: View | None = None
    divides: bool = False
    base: View | None = None


def fused(tape: Tape) -> Tape:
    """The same results but for rounding, in fewer steps."""
    while len((shorter := _Pass(tape).run()).steps) < len(tape.steps):
        tape = shorter
    return as_products(shorter)


class _Pass:
    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._uses = tape.uses()
        self._makers: dict[int, Step] = {}
        self._forms: dict[int, _Form] = {}

    def run(self) -> Tape:
        steps = []
        for recorded in self._tape.steps:
            step = recorded.reading(self._original)
            if (form := self._form(step)) is not None:
                (result,) = step.results
                form = self._forms[result.block] = self._merged(form, result)
                step = self._scattered(form, result) or self._written(form, result)
            self._makers.update((view.block, step) for view in step.results)
            steps.append(step)
        return replace(
            self._tape, steps=steps, results=list(map(self._original, self._tape.results))
        ).pruned()

    def _constant(self, value: Any) -> float | None:
        """The number, if it is one, or is a constant tensor that holds only one."""
        if not isinstance(value, View):
            return value
        if value.block in self._tape.given and value.block not in self._tape.changing and all(value.shape):
            low, high = (end.item() for end in value.on(self._tape.given[value.block]).aminmax())
            return low if low == high and math.isfinite(low) else None
        return None

    def _number(self, value: Any, dtype: torch.dtype) -> View:
        """Torch would otherwise turn the number into a tensor at every call."""
        if isinstance(value, View):
            return value
        return self._tape.constant(torch.full((), value, dtype=dtype, device=self._tape.device))

    def _form(self, step: Step) -> _Form | None:
        result, options = step.results[0], dict(step.options)
        if not result.dtype.is_floating_point or any(view.dtype != result.dtype for view in step.reads):
            return None
        padded: tuple[Any, ...] = (*step.arguments, None, None)
        first, second, *rest = padded
        match step.name:
            case "neg":
                return _Form(first, -1.0)
            case "sum" | "clone" if first.axes == result.axes:
                return _Form(replace(result, block=first.block, offset=first.offset))
            case "pow" if isinstance(first, View) and second in (1, 2):
                return _Form(first, right=first if second == 2 else None)
            case "addcmul" | "addcdiv":
                base = None if self._constant(first) == 0 else first
                return _Form(second, options.get("value", 1), rest[0], step.name == "addcdiv", base)
            case "mul" | "div" if not options:
                if number := self._constant(second):
                    return _Form(first, number if step.name == "mul" else 1 / number)
                if step.name == "mul" and (number := self._constant(first)):
                    return _Form(second, number)
                return _Form(first, 1.0, self._number(second, result.dtype), step.name == "div")
            case "add" | "sub" | "rsub" if rest[0] is None:
                base, left = (second, first) if step.name == "rsub" else (first, second)
                factor = options.get("alpha", 1) * (1 if step.name == "add" else -1)
                if self._constant(left) == 0:
                    return _Form(base)
                base = None if self._constant(base) == 0 else self._number(base, result.dtype)
                return _Form(self._number(left, result.dtype), factor, base=base)
        return None

    def _behind(self, view: View) -> _Form | None:
        """The form that made this view's block, seen through the same window. Sums are left as they are."""
        form = self._forms.get(view.block)
        if form is None or form.base is not None:
            return None
        (whole,) = self._makers[view.block].results

        def windowed(operand: View) -> View | None:
            if operand.axes == whole.axes:
                return replace(view, block=operand.block, offset=operand.offset + view.offset)
            if not any(operand.strides):
                return replace(operand, shape=view.shape, strides=(0,) * len(view.shape))
            return operand if view == whole and form.right else None

        left, right = windowed(form.left), form.right and windowed(form.right)
        return replace(form, left=left, right=right) if left and (right or not form.right) else None

    def _original(self, view: View) -> View:
        """What the view is a plain copy of, or else itself."""
        form = self._behind(view)
        return form.left if form and form.right is None and form.factor == 1 else view

    def _unscaled(self, view: View) -> tuple[View, float]:
        form = self._behind(view)
        return (form.left, form.factor) if form and form.right is None else (view, 1.0)

    def _merged(self, form: _Form, result: View) -> _Form:
        if form.right is not None:
            (left, one), (right, other) = self._unscaled(form.left), self._unscaled(form.right)
            factor = form.factor * (one / other if form.divides else one * other)
            return replace(form, left=left, right=right, factor=factor)
        for base, left in _either_way(form):
            inner = self._behind(left)
            if inner and (inner.right is None or self._serves_only(left, result)):
                return replace(inner, factor=inner.factor * form.factor, base=base)
        return form

    def _serves_only(self, view: View, result: View) -> bool:
        """Whether its step can move into the result's without being worked out more often."""
        made = math.prod(self._makers[view.block].results[0].shape)
        return self._uses[view.block] == 1 and made >= math.prod(result.shape)

    def _scattered(self, form: _Form, result: View) -> Step | None:
        """A gradient that is scattered onto zeros and then added can be scattered onto the sum so far."""
        if form.right is not None or form.factor != 1:
            return None
        for base, left in _either_way(form):
            maker = self._makers.get(left.block)
            if (
                maker is not None
                and maker.name in ("index_add", "scatter_add")
                and self._uses[left.block] == 1
                and maker.results == (left,)
                and base is not None
                and base.shape == left.shape == result.shape
                and self._constant(maker.arguments[0]) == 0
            ):
                return replace(maker, arguments=(base, *maker.arguments[1:]), results=(result,))
        return None

    def _written(self, form: _Form, result: View) -> Step:
        left, right = _broadcast(form.left, result), form.right
        if right is None and form.base is None:
            return Step(aten.mul.Tensor, (left, self._number(form.factor, result.dtype)), (), (result,))
        if right is None:
            return Step(aten.add.Tensor, (form.base, left), _unless_one("alpha", form.factor), (result,))
        if form.base is None and form.factor == 1:
            return Step(aten.div.Tensor if form.divides else aten.mul.Tensor, (left, right), (), (result,))
        base, options = form.base or self._number(0.0, result.dtype), _unless_one("value", form.factor)
        operator = aten.addcdiv.default if form.divides else aten.addcmul.default
        return Step(operator, (base, left, right), options, (result,))


def _either_way(form: _Form) -> list[tuple[View | None, View]]:
    """A sum's base and its other term; and the other way round, if that is the same sum."""
    swapped = [(form.left, form.base)] if form.base is not None and form.factor == 1 else []
    return [(form.base, form.left), *swapped]


def _broadcast(view: View, like: View) -> View:
    """The operand that gave the result its shape may have been merged away."""
    return replace(view, shape=like.shape, strides=(0,) * (len(like.shape) - len(view.shape)) + view.strides)


def _unless_one(name: str, factor: float) -> tuple[Any, ...]:
    return () if factor == 1 else ((name, factor),)
