"""The probability of each answer, given the score model's terms."""

from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from bayesgait.scores import _bins
from bayesgait.scores._bins import pick
from bayesgait.scores._data import ScoreData

Terms = dict[str, Tensor]
"""As :meth:`ScoreModel.derive` gives them."""
HABIT_TERMS = ("acuity", "width", "offset", "transition")
"""Those that have a value for each annotator."""
STEP = 0.05
"""Of finite differences along the signal."""


def edges(terms: Terms, data: ScoreData, shift: Tensor | float | None = None) -> Tensor:
    """(K - 1, ..., N) each row's boundaries, standardised by what its annotator perceives (Eq. 2).

    ``shift`` is added to the score, or to the difference of scores.
    """
    score, variance = terms["score"].flatten(-2), terms["ambiguity"].flatten(-2).square()
    signal, noise = pick(score, data.first), pick(variance, data.first)
    if data.second is not None:
        signal = signal - pick(score, data.second)
        # A walk beside itself gets the common ambiguity, so that it informs only the annotator's habits.
        noise = torch.where(data.first == data.second, 2.0, noise + pick(variance, data.second))
    boundaries = terms["boundaries"].movedim(-1, 0)
    if data.attributes > 1:
        boundaries = pick(boundaries, data.attribute)
    acuity, width, offset = (pick(terms[name], data.habit) for name in ("acuity", "width", "offset"))
    if "residual" in terms:  # Of a new item's score, summed out in closed form.
        residual = terms["residual"].flatten(-2)
        unknown = pick(residual, data.first)
        if data.second is not None:
            unknown = (unknown + pick(residual, data.second)) * (data.first != data.second)
        noise = noise + acuity.square() * unknown
    return standardise(boundaries, signal if shift is None else signal + shift, noise, acuity, width, offset)


def standardise(
    boundaries: Tensor,
    signal: Tensor,
    variance: Tensor | float,
    acuity: Tensor,
    width: Tensor,
    offset: Tensor,
) -> Tensor:
    precision = variance**-0.5
    return boundaries * (width * precision) - torch.addcmul(offset, acuity, signal) * precision


def probabilities(terms: Terms, data: ScoreData, shift: Tensor | float | None = None) -> Tensor:
    """(..., N, K) each row's distribution of answers."""
    if "transition" not in terms:
        return _bins.log_bin_probabilities(edges(terms, data, shift)).exp().movedim(0, -1)
    bins = _bins.bin_probabilities(edges(terms, data, shift))
    return _bins.answer_probabilities(bins, terms["transition"], data.habit)


def log_likelihood(
    terms: Terms, data: ScoreData, answer: Tensor, shift: Tensor | float | None = None
) -> Tensor:
    """(..., N) the log probability of each row's ``answer``, at a Kth of the cost of all its answers'."""
    standard = edges(terms, data, shift)
    if "transition" not in terms:
        logs = _bins.log_bin_probabilities(standard)
        return logs.gather(0, answer.expand_as(logs[:1]))[0]
    bins = _bins.bin_probabilities(standard)
    return _bins.answer_probability(bins, terms["transition"], data.habit, answer).clamp_min(1e-12).log()


def fisher_information(terms: Terms, data: ScoreData) -> Tensor:
    """(N,) what each label tells about its signal, from how fast the answers' root probabilities move."""
    high, low = (probabilities(terms, data, shift).clamp_min(0).sqrt() for shift in (STEP, -STEP))
    return (high - low).movedim(-1, 0).square().sum(0) / STEP**2


class Answers(dist.TorchDistribution):
    """A categorical that works out only what it is asked for."""

    arg_constraints: ClassVar[dict] = {}
    support = constraints.nonnegative_integer

    def __init__(self, terms: Terms, data: ScoreData) -> None:
        self.terms, self.data = terms, data
        super().__init__(torch.Size((len(data),)), validate_args=False)

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> dist.TorchDistribution:
        return self if tuple(batch_shape) == self.batch_shape else super().expand(batch_shape)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return dist.Categorical(probabilities(self.terms, self.data).detach()).sample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return log_likelihood(self.terms, self.data, value)
