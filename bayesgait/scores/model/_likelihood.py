"""What each annotator perceives, and the probability of their answers, given the score model's terms."""

from dataclasses import replace
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from bayesgait.scores.model._bins import pick
from bayesgait.scores.model._data import Table
from bayesgait.scores.model._observation import Perception, Terms

HABITS = ("acuity", "width", "spacing", "offset", "transition", "taste_size", "camp")
"""The terms that have a value for each annotator."""


def perceive(terms: Terms, table: Table) -> Perception:
    """A block that the ``terms`` lack is taken as zero."""
    sides = table.sides
    signal, *other = (pick(terms["score"].flatten(-2), side) for side in sides)
    signal = signal - other[0] if other else signal
    noises = [pick(terms["ambiguity"].flatten(-2).square(), side) for side in sides]
    acuity, width, offset = (pick(terms[name], table.habit) for name in ("acuity", "width", "offset"))
    apart = sides[0] != sides[1] if other else torch.ones_like(table.first)
    # The variance that the draws leave out: of new items' scores, and of levels that have no value.
    unknown = [pick(terms["residual"].flatten(-2), side) * apart for side in sides if "residual" in terms]
    for block, design in table.loads:
        if design.unknown is not None and getattr(block.spread, "name", None) in terms:
            unknown.append(block.unknown_variance(terms, table) * design.unknown)
        if block.folded or block.name not in terms:
            continue
        values = block.flat(terms[block.name])
        if block.role == "signal":
            factor = block.multiplier(terms, table)
            signal = (
                signal + design(values) if factor is None else torch.addcmul(signal, factor, design(values))
            )
        elif block.role == "offset":
            offset = offset + design(values)
        elif block.role == "noise":
            logs = design.parts(values).unbind(-2)
            noises = [noise * (2 * log).exp() for noise, log in zip(noises, logs, strict=True)]
        elif block.role == "gain":
            acuity = acuity * design(values).exp()
        else:
            width = width * design(values).exp()
    # A walk beside itself gets the common ambiguity, so that it informs only the annotator's habits.
    variance = torch.where(apart, noises[0] + noises[1], 2.0) if other else noises[0]
    if unknown:
        variance = torch.addcmul(variance, acuity.square(), sum(unknown[1:], unknown[0]))
    return Perception(torch.addcmul(offset, acuity, signal), variance, acuity, width)


def without(table: Table, name: str) -> Table:
    """The same rows, where no level of this block has a value: all are summed out into the noise."""
    return replace(
        table, loads=tuple((b, own.summed_out() if b.name == name else own) for b, own in table.loads)
    )


def probabilities(terms: Terms, table: Table, shift: Tensor | float | None = None) -> Tensor:
    """(..., N, K) each row's distribution of answers. ``shift`` is added to the signal."""
    seen = perceive(terms, table)
    return table.observation.probabilities(seen if shift is None else seen.shifted(shift), terms, table)


def log_likelihood(
    terms: Terms, table: Table, answer: Tensor | None = None, shift: Tensor | float | None = None
) -> Tensor:
    """(..., N) the log probability of each row's ``answer``, by default its own answer."""
    answer, seen = table.answer if answer is None else answer, perceive(terms, table)
    assert answer is not None
    return table.observation.log_probability(
        seen if shift is None else seen.shifted(shift), terms, table, answer
    )


def slopes(terms: Terms, table: Table) -> Tensor:
    """(..., N) the derivative of the labels' log probability along each row's signal."""
    seen = perceive(terms, table)
    assert table.answer is not None
    with torch.enable_grad():
        shift = torch.zeros_like(seen.mean, requires_grad=True)
        logs = table.observation.log_probability(seen.shifted(shift), terms, table, table.answer)
        return torch.autograd.grad(logs.sum(), shift)[0]


def fisher_information(terms: Terms, table: Table) -> Tensor:
    """(..., N) what each label tells about its signal."""
    return table.observation.information(perceive(terms, table), terms, table)


class Answers(dist.TorchDistribution):
    """A table's answers. It works out only what it is asked for."""

    arg_constraints: ClassVar[dict] = {}
    support = constraints.nonnegative_integer

    def __init__(self, terms: Terms, table: Table) -> None:
        self.terms, self.table, self.seen = terms, table, perceive(terms, table)
        super().__init__(self.seen.mean.shape, validate_args=False)

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> dist.TorchDistribution:
        return self if tuple(batch_shape) == self.batch_shape else super().expand(batch_shape)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        count = torch.Size(sample_shape).numel()
        with torch.no_grad():
            draws = [self.table.observation.simulate(self.seen, self.terms, self.table) for _ in range(count)]
        return torch.stack(draws).view(self.shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.table.observation.log_probability(self.seen, self.terms, self.table, value)
