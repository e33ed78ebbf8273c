"""A Dirichlet confusion matrix for each annotator, with labels independent given the class."""

import math

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._base import AnnotatorModel, Beliefs, Crowd, accuracy_prior, outside_plates
from bayesgait.classes.annotators._flip import count_right, draw_accuracies
from bayesgait.classes.annotators._matrices import around_diagonal, even_mistakes, flip_matrix

CONCENTRATION = 30.0
"""The centre of kappa's prior: how many labels of a class outweigh an annotator's usual matrix."""
CONCENTRATION_BOUNDS = (20.0, math.inf)
"""Labels sway each other through the classes that they imply, which drags kappa's estimate down. Below this,
held-out labels are predicted worse."""
EASE = 0.2
"""The prior sd of a class's log ease. Labels can hardly tell a hard class from a large one: with its ease
left free, a class swallows the one that it is mistaken for."""
EASE_BOUNDS = (math.exp(-2 * EASE), math.exp(2 * EASE))
PREFERENCE = 5.0
"""Shape and rate of the Gamma prior on an annotator's preference for an answer."""


class Confusion(AnnotatorModel):
    """Each row is Dirichlet around :func:`usual_matrix`."""

    def sample_confusion(self, votes: Votes, like: Tensor) -> Tensor:
        classes, mistakes = votes.classes, even_mistakes(votes.classes, like)
        centre = like + math.log(CONCENTRATION)
        concentration = pyro.sample("concentration", BoundedLogNormal(centre, 1.0, CONCENTRATION_BOUNDS))
        ease = pyro.sample("ease", BoundedLogNormal(like.expand(classes), EASE, EASE_BOUNDS).to_event(1))
        if classes > 2:
            flat = dist.Dirichlet(like.new_ones(classes, classes - 1)).to_event(1)
            mistakes = around_diagonal(outside_plates(pyro.sample("mistakes", flat), 2))
        with pyro.plate("annotators", votes.annotators, dim=-1, device=like.device):
            hits, misses = accuracy_prior(classes)
            accuracy = pyro.sample("accuracy", dist.Beta(like + hits, like + misses))
            shape = like.new_full((classes,), PREFERENCE)
            preference = pyro.sample("preference", dist.Gamma(shape, shape).to_event(1))
            usual = usual_matrix(accuracy, mistakes, outside_plates(ease, 1), preference)
            rows = outside_plates(concentration, 0)[..., None, None] * usual
            return pyro.sample("confusion", dist.Dirichlet(rows).to_event(1))

    def update(self, votes: Votes, crowd: Crowd | None, beliefs: Beliefs) -> Crowd:
        right, tally = count_right(votes, beliefs.probabilities)
        concentration = tally.new_tensor(CONCENTRATION) if crowd is None else crowd.values["concentration"]
        return _update_matrices(votes, beliefs.probabilities[votes.item], right, tally, concentration)

    def draw(self, votes: Votes, crowd: Crowd, expected: Tensor, classes: Tensor) -> dict[str, Tensor]:
        accuracy = torch.empty(len(classes), votes.annotators, device="cpu")
        confusion = accuracy.new_empty(*accuracy.shape, votes.classes, votes.classes)
        for index, (drawn, counts) in enumerate(draw_accuracies(votes, classes)):
            usual = usual_matrix(drawn, crowd.mistakes, crowd.values["ease"], crowd.values["preference"])
            matrices = torch.distributions.Dirichlet(crowd.values["concentration"] * usual + counts).sample()
            accuracy[index], confusion[index] = drawn, matrices.clamp(min=1e-12)
        return {"accuracy": accuracy, "confusion": confusion}


class BoundedLogNormal(dist.TorchDistribution):
    """A log-normal, cut off at two bounds, of which the upper may be infinite."""

    arg_constraints: dict[str, constraints.Constraint] = {}  # noqa: RUF012

    def __init__(self, centre: Tensor, sd: float, bounds: tuple[float, float]) -> None:
        self._whole, self._bounds = dist.LogNormal(centre, torch.full_like(centre, sd)), bounds
        self._low, self._high = (self._whole.cdf(torch.full_like(centre, bound)) for bound in bounds)
        super().__init__(centre.shape, validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        low, high = self._bounds
        return constraints.greater_than_eq(low) if high == math.inf else constraints.interval(low, high)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        share = self._low.new_empty((*sample_shape, *self.batch_shape)).uniform_()
        return self._whole.icdf(self._low.lerp(self._high, share))

    def log_prob(self, value: Tensor) -> Tensor:
        density = self._whole.log_prob(value) - (self._high - self._low).log()
        return density.masked_fill(~self.support.check(value), -math.inf)


def usual_matrix(accuracy: Tensor, mistakes: Tensor, ease: Tensor, preference: Tensor) -> Tensor:
    """(..., A, C, C) the prior mean of the confusion matrices.

    It is the flip matrix with the odds of a right answer multiplied by the class's ``ease`` (..., C), and the
    odds of each answer by the annotator's ``preference`` (..., A, C) for it.
    """
    odds = flip_matrix(accuracy, mistakes) * (1 + (ease - 1).diag_embed()) * preference.unsqueeze(-2)
    return odds / odds.sum(-1, keepdim=True)


def _update_matrices(
    votes: Votes, belief: Tensor, right: Tensor, tally: Tensor, concentration: Tensor
) -> Crowd:
    """Dirichlet rows around each annotator's usual matrix. ``belief`` (N, C) is q(y) at each label.

    A label is weighed by the matrix that the *other* labels give, as EP weighs a site by its cavity.
    Otherwise an annotator with few labels vouches for their own.
    """
    annotator, classes = votes.annotator, votes.classes
    cell = annotator * classes + votes.answer
    by_answer = belief.new_zeros(votes.annotators * classes, classes).index_add_(0, cell, belief)
    counts = by_answer.view(-1, classes, classes).mT
    errors = (counts.sum(0) + 1) * even_mistakes(classes, belief, normalised=False)
    accuracy, mistakes = tally[:, 0] / tally.sum(1), errors / errors.sum(1, keepdim=True)
    ease, preference = _match_margins(counts, accuracy, mistakes)
    usual = concentration * usual_matrix(accuracy, mistakes, ease, preference)

    # Take the label out of its annotator's preference and accuracy, and then out of its cell and row.
    given = counts.sum(1, keepdim=True) + PREFERENCE
    total = tally.sum(1)[:, None, None]
    prior = (usual * (1 - 1 / given) * total / (total - 1)).mT.flatten(0, 1).index_select(0, cell)
    hits, misses = tally.index_select(0, annotator).unbind(1)
    if_right, if_wrong = 1 - right / hits, 1 - (1 - right) / misses
    prior *= if_wrong[:, None].repeat(1, classes).scatter_(1, votes.answer[:, None], if_right[:, None])
    top = by_answer.index_select(0, cell).sub_(belief).clamp_(min=0).add_(prior)
    bottom = (concentration + counts.sum(2)).index_select(0, annotator).sub_(belief)
    weights = votes.pool((top / bottom).log_())

    # Half a Fisher-scoring step for log kappa on those held-out likelihoods, under its log-normal prior.
    slope = prior.div_(top).sub_(concentration / bottom).mul_(belief).sum(1)
    step = (slope.sum() - concentration.log() + math.log(CONCENTRATION)) / (slope.square().sum() + 1)
    concentration = (concentration * (0.5 * step).clamp(-0.5, 0.5).exp()).clamp(*CONCENTRATION_BOUNDS)

    dirichlet = usual + counts
    confusion = dirichlet / dirichlet.sum(2, keepdim=True)
    values = {"confusion": confusion, "concentration": concentration, "ease": ease, "preference": preference}
    return Crowd(accuracy, tally, mistakes, weights, values)


def _match_margins(counts: Tensor, accuracy: Tensor, mistakes: Tensor) -> tuple[Tensor, Tensor]:
    """Ease (C,) and preference (A, C), by iterative scaling towards the (A, C, C) counts' margins."""
    asked, given = counts.sum(2), counts.sum(1)
    right, total = counts.diagonal(0, 1, 2).sum(0), asked.sum(0)
    ease, preference = torch.ones_like(right), torch.ones_like(given)
    for _ in range(3):
        odds = (accuracy / (1 - accuracy))[:, None] * ease
        expected = (asked * odds / (1 + odds)).sum(0)
        # Two more right answers and two more wrong ones steady a rare class.
        ease = ease * (right + 2) / (expected + 2) * (total - expected + 2) / (total - right + 2)
    ease = ease.clamp(*EASE_BOUNDS)
    neutral = usual_matrix(accuracy, mistakes, ease, preference)
    for _ in range(5):
        exposure = neutral.mT @ (asked[..., None] / (neutral @ preference[..., None]))
        preference = (given + PREFERENCE) / (exposure[..., 0] + PREFERENCE)
    return ease, preference
