"""The probability of each answer, given the score model's terms."""

from typing import ClassVar

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from bayesgait.scores import _bins
from bayesgait.scores._bins import pick
from bayesgait.scores._data import ScoreData
from bayesgait.scores._tastes import taste_sd
from bayesgait.scores._terms import Term

Terms = dict[str, Tensor]
"""As :meth:`ScoreModel.derive` gives them."""
STEP = 0.05
"""Of finite differences along the signal."""


def habit_terms(terms: Terms, data: ScoreData) -> list[str]:
    """The names of those that have a value for each annotator."""
    own = [term.name for term in data.terms if term.dims == ("annotator",)]
    return [name for name in ("acuity", "width", "offset", "transition", "taste_size", *own) if name in terms]


def edges(terms: Terms, data: ScoreData, shift: Tensor | float | None = None) -> Tensor:
    """(K - 1, ..., N) each row's boundaries, standardised by what its annotator perceives (Eq. 2).

    ``shift`` is added to the score, or to the difference of scores.
    """
    return perception(terms, data, shift)[0]


def perception(
    terms: Terms, data: ScoreData, shift: Tensor | float | None = None, *, widen: float = 1.0
) -> tuple[Tensor, Tensor]:
    """:func:`edges`, with the variance times ``widen``; and (..., N) their fall per unit of signal."""
    sides, score = data.sides, terms["score"].flatten(-2)
    variance = widen * terms["ambiguity"].flatten(-2).square()
    if data.cells and "taste" in terms:
        score = torch.cat([pick(score, data.cells.node) + terms["taste"], score], -1)
    signals = [pick(score, side) for side in (data.seen if data.cells and "taste" in terms else sides)]
    noises = [pick(variance, side) for side in sides]
    acuity, width, offset = (pick(terms[name], data.habit) for name in ("acuity", "width", "offset"))
    for term in data.terms:
        values = [_row_values(term, terms[term.name], data, side) for side in sides]
        if term.role == "signal":
            signals = [signal + value for signal, value in zip(signals, values, strict=True)]
        elif term.role == "noise":
            noises = [noise * (2 * value).exp() for noise, value in zip(noises, values, strict=True)]
        elif term.role == "offset":
            by_item = term.covariate is not None or term.dims == ("item",)
            offset = offset + (_contrast(values) if by_item else values[0])
        else:
            factor = (sum(values[1:], values[0]) / len(values)).exp()
            acuity, width = (acuity * factor, width) if term.role == "gain" else (acuity, width * factor)
    signal, noise = _contrast(signals), noises[0]
    if data.second is not None:
        # A walk beside itself gets the common ambiguity, so that it informs only the annotator's habits.
        noise = torch.where(data.first == data.second, 2 * widen, noise + noises[1])
    if (unknown := _summed_out(terms, data, widen)) is not None:
        noise = torch.addcmul(noise, acuity.square(), unknown)
    boundaries = terms["boundaries"].movedim(-1, 0)
    if data.attributes > 1:
        boundaries = pick(boundaries, data.attribute)
    signal = signal if shift is None else signal + shift
    return standardise(boundaries, signal, noise, acuity, width, offset), acuity * noise.rsqrt()


def _summed_out(terms: Terms, data: ScoreData, widen: float) -> Tensor | None:
    """(..., N) the signal's variance that the draws leave out: of lone tastes, and of new items' scores."""
    apart = widen * (torch.ones_like(data.first) if data.second is None else data.first != data.second)
    parts = []
    if "taste_scale" in terms:
        lone = sum(side >= len(data.cells or ()) for side in data.seen or data.sides) * apart
        sd = taste_sd(terms, data.habit, data.attribute)
        parts.append(sd.square() * lone)
    if "residual" in terms:
        parts += [pick(terms["residual"].flatten(-2), side) * apart for side in data.sides]
    return sum(parts[1:], parts[0]) if parts else None


def _contrast(sides: list[Tensor]) -> Tensor:
    return sides[0] if len(sides) == 1 else sides[0] - sides[1]


def _row_values(term: Term, value: Tensor, data: ScoreData, side: Tensor) -> Tensor:
    """(..., N) a user's term, for the item on one side of each row."""
    if term.dims == ("item",):
        value = pick(value.flatten(-2), side)
    elif term.dims:
        value = pick(value, data.habit if term.dims == ("annotator",) else data.attribute)
    else:
        value = value[..., None]
    return value if term.covariate is None else value * data.covariates[term.name][side // data.attributes]


def standardise(
    boundaries: Tensor, signal: Tensor, variance: Tensor, acuity: Tensor, width: Tensor, offset: Tensor
) -> Tensor:
    precision = variance.rsqrt()
    return boundaries * (width * precision) + (acuity * signal + offset) * -precision


def probabilities(terms: Terms, data: ScoreData, shift: Tensor | float | None = None) -> Tensor:
    """(..., N, K) each row's distribution of answers."""
    if "transition" not in terms:
        found = _bins.log_bin_probabilities(edges(terms, data, shift)).exp().movedim(0, -1)
    else:
        bins = _bins.bin_probabilities(edges(terms, data, shift))
        found = data.observation.answers(bins, terms["transition"], data.habit, data.attribute)
    return found * data.observation.has[data.attribute] if len(data.observation.onto) > 1 else found


def log_likelihood(
    terms: Terms, data: ScoreData, answer: Tensor | None = None, shift: Tensor | float | None = None
) -> Tensor:
    """(..., N) the log probability of each row's ``answer``, by default its own answer."""
    answer = data.answer if answer is None else answer
    assert answer is not None
    if "transition" not in terms:
        logs = _bins.log_bin_probabilities(edges(terms, data, shift))
        return logs.gather(0, answer.expand_as(logs[:1]))[0]
    steps = data.observation.steps(terms["transition"], data.habit, data.attribute, answer)
    chance = _bins.mixed_probability(perception(terms, data, shift, widen=2.0)[0], *steps)
    return (chance.relu() + 1e-9).log()


def slopes(terms: Terms, data: ScoreData) -> Tensor:
    """(..., N) the derivative of each label's log probability along its signal."""
    return (log_likelihood(terms, data, shift=STEP) - log_likelihood(terms, data, shift=-STEP)) / (2 * STEP)


def fisher_information(terms: Terms, data: ScoreData) -> Tensor:
    """(..., N) what each label tells about its signal, from how fast the answers' root probabilities move."""
    high, low = (probabilities(terms, data, shift).clamp_min(0).sqrt() for shift in (STEP, -STEP))
    return (high - low).movedim(-1, 0).square().sum(0) / STEP**2


class Answers(dist.TorchDistribution):
    """A categorical that works out only what it is asked for."""

    arg_constraints: ClassVar[dict] = {}
    support = constraints.nonnegative_integer

    def __init__(self, terms: Terms, data: ScoreData) -> None:
        self.terms, self.data = terms, data
        draws = np.broadcast_shapes(terms["score"].shape[:-2], terms["boundaries"].shape[:-2])
        super().__init__(torch.Size((*draws, len(data))), validate_args=False)

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> dist.TorchDistribution:
        return self if tuple(batch_shape) == self.batch_shape else super().expand(batch_shape)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return dist.Categorical(probabilities(self.terms, self.data).detach()).sample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return log_likelihood(self.terms, self.data, value)
