"""The default annotators: one shared matrix of logits, scaled by each one's ability, plus personal terms."""

import math
from collections.abc import Mapping

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._confusion import EASE
from bayesgait.classes.annotators._matrices import (
    Dense,
    Factored,
    Matrices,
    around_diagonal,
    even_mistakes,
)

SKILL = 0.5
"""The prior sd of the log of the crowd's skill."""
ABILITY, HABIT, DEVIATION = 0.5, 0.5, 0.4
"""Prior sds: of an ability around 1, of the logit that an annotator adds to an answer, and to one cell."""
FIXED_HABIT = 6.0
"""What that second sd grows by for someone who ignores the items, so that they may always give one answer."""
ATTENTIVE = -4.0
"""The usual logit of inattention. Its tails are heavy: one annotator in seventeen is above 0."""
MOST_CELLS = 1_000_000
"""Past this many cells in all matrices, labels could not fill them, and annotators have no ``deviation``."""


class HeavyTails(dist.TorchDistribution):
    """Student's t with two degrees of freedom, in closed form. Torch's copies a constant to the device."""

    arg_constraints: dict[str, constraints.Constraint] = {}  # noqa: RUF012
    support = constraints.real

    def __init__(self, centre: Tensor, scale: float) -> None:
        self._centre, self._scale = centre, scale
        super().__init__(centre.shape, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self._centre

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        share = self._centre.new_empty((*sample_shape, *self.batch_shape)).uniform_(1e-7, 1 - 1e-7)
        return self._centre + self._scale * (2 * share - 1) / (2 * share * (1 - share)).sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        return -1.5 * (2 + ((value - self._centre) / self._scale).square()).log() - math.log(self._scale)


def is_detailed(votes: Votes) -> bool:
    return votes.annotators * votes.classes**2 <= MOST_CELLS


def shared_priors(votes: Votes, like: Tensor) -> dict[str, dist.Distribution]:
    """A typical annotator is expected to be 70% of the way from chance to perfect, on an easy item."""
    classes = votes.classes
    priors = {
        "skill": dist.LogNormal(like + math.log(math.log(1 + classes * 0.7 / 0.3)), like + SKILL),
        "ease": dist.LogNormal(like.expand(classes), like + EASE).to_event(1),
    }
    if classes > 2:
        priors["confusability"] = dist.Dirichlet(like.new_ones(classes, classes - 1)).to_event(1)
    return priors


def personal_priors(votes: Votes, like: Tensor) -> dict[str, dist.Distribution]:
    """The priors of one annotator's terms."""
    classes = votes.classes
    priors = {
        "ability": dist.Normal(like + 1, like + ABILITY),
        "inattention": HeavyTails(like + ATTENTIVE, 1.5),
        "habit": dist.Normal(like.expand(classes), like + 1).to_event(1),
    }
    if is_detailed(votes):
        priors["deviation"] = dist.Normal(like.expand(classes, classes), like + DEVIATION).to_event(2)
    return priors


def habit_sd(inattention: Tensor) -> Tensor:
    return HABIT + FIXED_HABIT * inattention.square()


def _pieces(values: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shared (..., C) logits of right answers and (..., C, C) odds of wrong ones; and by annotator, the
    (..., A) attention and the sd of their habit."""
    right = values["skill"][..., None] + values["ease"].log()
    classes, inattention = right.shape[-1], values["inattention"].sigmoid()
    shares = around_diagonal(values["confusability"]) if classes > 2 else even_mistakes(classes, right)
    return right, shares * (classes - 1), 1 - inattention, habit_sd(inattention)


def _shared_logits(right: Tensor, wrong: Tensor) -> Tensor:
    return (wrong + torch.ones_like(right).diag_embed()).log() + right.diag_embed()


def confusion_matrices(values: Mapping[str, Tensor]) -> Matrices:
    """From the sites' values. Without ``deviation``, ability scales only the right answers' logits."""
    right, wrong, attention, spread = _pieces(values)
    gain, habit = attention * values["ability"], spread[..., None] * values["habit"]
    if "deviation" not in values:
        return Factored((gain[..., None] * right).exp(), wrong, habit.softmax(-1))
    logits = gain[..., None, None] * _shared_logits(right, wrong) + habit.unsqueeze(-2) + values["deviation"]
    return Dense(logits.softmax(-1))


def mean_matrices(values: Mapping[str, Tensor], asked: Tensor) -> Matrices:
    """Near the posterior mean of the matrices, from the mode's ``values`` and :func:`draw_personal`'s counts.

    The mode is too sure of an annotator with few labels. This is MacKay's moderation of a logit by its
    variance, here that of a right answer against all wrong ones.
    """
    hit = confusion_matrices(values).diagonals()
    information, squared = (asked * hit * (1 - hit)).sum(1), values["skill"].square()
    own = 1 / (1 / (squared * ABILITY**2 + 2 * (HABIT**2 + DEVIATION**2)) + information)
    shared = 1 / (1 / (squared * SKILL**2) + information.sum())
    moderation = (1 + math.pi / 8 * (own + shared)).rsqrt()
    even_odds = math.log(asked.shape[1] - 1) / values["skill"]
    return confusion_matrices({**values, "ability": even_odds + (values["ability"] - even_odds) * moderation})


def draw_personal(
    values: Mapping[str, Tensor], asked: Tensor, given: Tensor, count: int
) -> dict[str, Tensor]:
    """(S, A, ...) each annotator's ability, habit and deviation, by Laplace's approximation at ``values``.

    ``asked`` (A, C) counts their labels of items that are known to be of each class, and ``given`` (A, C) all
    their answers. The deviations are drawn given the other two, and so undo what the labels rule out.
    """
    right, wrong, attention, spread = _pieces(values)
    matrices, classes = confusion_matrices(values), len(right)
    hit = matrices.diagonals()

    def saturated(information: Tensor) -> Tensor:
        return information / (1 + information * DEVIATION**2) if "deviation" in values else information

    on_ability = attention.square() * (saturated(asked * hit * (1 - hit)) * right.square()).sum(1)
    usage = (given + 0.5) / (given + 0.5).sum(1, keepdim=True)
    on_habit = spread[:, None].square() * classes * saturated(given * (1 - usage) / classes)
    ability = _noise(count, on_ability) / (on_ability + ABILITY**-2).sqrt()
    habit = _noise(count, on_habit) / (on_habit + 1).sqrt()
    draws = {"ability": values["ability"] + ability, "habit": values["habit"] + habit}
    if "deviation" not in values:
        return draws
    # Matheron's rule: each logit is observed with its Poisson information, up to a constant in each row.
    information = asked[..., None] * matrices.dense() + 1e-12
    weight, prior = saturated(information), DEVIATION * _noise(count, information)
    moved = (attention * ability)[..., None, None] * _shared_logits(right, wrong)
    pull = weight * (moved + (spread[:, None] * habit).unsqueeze(-2) + prior)
    pull += weight / information.sqrt() * _noise(count, information)
    pull -= weight * pull.sum(-1, keepdim=True) / weight.sum(-1, keepdim=True)
    return draws | {"deviation": values["deviation"] + prior - DEVIATION**2 * pull}


def _noise(count: int, like: Tensor) -> Tensor:
    return torch.randn(count, *like.shape, dtype=like.dtype, device=like.device)
