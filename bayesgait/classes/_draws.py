"""Draws from a fit of classes, for the parts whose posterior is in closed form, and from its prior."""

from collections.abc import Callable

import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import Dirichlet

from bayesgait.classes._consensus import Consensus
from bayesgait.classes._data import ClassData
from bayesgait.classes._kernel import Basis, ClassKernel
from bayesgait.classes._svi import site_values
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._dependence import LEVELS, difficulty_prior
from bayesgait.core._runtime import isolated

DIMENSIONS = {
    **dict.fromkeys(("class", "apparent_class", "difficulty_level", "outlier"), ("item",)),
    **dict.fromkeys(("accuracy", "ability", "inattention"), ("annotator",)),
    **dict.fromkeys(("preference", "habit"), ("annotator", "answer")),
    **dict.fromkeys(("confusion", "deviation"), ("annotator", "true_class", "answer")),
    **dict.fromkeys(("mistakes", "confusability"), ("true_class", "other_class")),
    **dict.fromkeys(("frequencies", "ease"), ("true_class",)),
    "score": ("item", "true_class"),
    "weights": ("basis_function", "true_class"),
    "difficulty": ("level",),
}
_PRIOR_INDUCING = 256


def draw_items(
    votes: Votes, consensus: Consensus, count: int, rates: Tensor | None, *, with_outliers: bool
) -> dict[str, Tensor]:
    """(S, I) each item's ``class``, as its place on the scale, and its switches.

    ``rates`` (S,) are draws of the misleading rate, if labels are dependent.
    """
    drawn = torch.multinomial(consensus.probabilities, count, replacement=True).T
    draws = {"class": drawn.to(torch.int16)}
    if with_outliers:
        # An outlier's class follows its labels alone.
        joint = consensus.outlier[:, None] * consensus.crowd.log_weights.softmax(1)
        chance = (joint / consensus.probabilities).float().T.gather(0, drawn)
        draws["outlier"] = (torch.rand_like(chance) < chance).to(torch.int8)
    return draws if rates is None else draws | _draw_dependence(votes, consensus, drawn, rates)


def _draw_dependence(
    votes: Votes, consensus: Consensus, apparent: Tensor, rates: Tensor
) -> dict[str, Tensor]:
    """The true classes and the difficulties, given the (S, I) apparent classes."""
    crowd, dependence = consensus.crowd, consensus.crowd.dependence
    assert dependence is not None
    true, misled = apparent.clone(), torch.rand(apparent.shape, device="cpu") < rates[:, None]
    true[misled] = torch.multinomial(dependence.misled().float()[apparent[misled]], 1)[:, 0]
    if votes.gold is not None:
        true = torch.where(votes.gold >= 0, votes.gold, true)
    below = dependence.item_terms(votes, dependence.label_terms(votes, crowd.matrices)).softmax(1).cumsum(1)
    uniform = torch.rand(apparent.shape, device="cpu")
    passed = [uniform > below[:, at].float().T.gather(0, apparent) for at in range(LEVELS - 1)]
    level = torch.stack(passed).sum(0, dtype=torch.int8)
    counts = torch.stack([(level == at).sum(1) for at in range(LEVELS)], dim=1)
    return {
        "apparent_class": apparent.to(torch.int16),
        "class": true.to(torch.int16),
        "difficulty_level": level,
        "difficulty": Dirichlet(counts + difficulty_prior(rates)).sample(),
        "misleading_rate": rates,
    }


def draw_frequencies(drawn: Tensor, classes: int) -> Tensor:
    """(S, C) given the (S, I) classes."""
    counts = torch.stack([row.bincount(minlength=classes) for row in drawn])
    return Dirichlet(counts + 1.0).sample()


def prior_data(votes: Votes, kernel: ClassKernel | None, sketch: Tensor | None) -> ClassData:
    """The model's argument, with the GP on the leading axes of the inputs, which is all that a run keeps."""
    if kernel is None or sketch is None:
        return ClassData(votes)
    points = sketch[: votes.items].double()
    basis, residual = Basis.learn(kernel.name, points, _PRIOR_INDUCING).evaluate(points)
    return ClassData(votes, basis, residual + kernel.noise)


def draw_prior(
    sample_items: Callable[[ClassData], Tensor], data: ClassData, left_out: set[str], seed: int
) -> tuple[dict[str, Tensor], Tensor]:
    """One draw of the sites, and the (N, C) distributions of the labels under it."""
    with isolated(seed), poutine.trace() as tracer, torch.no_grad():
        chances = sample_items(data)
    sites = {name: value for name, value in site_values(tracer.trace).items() if name not in left_out}
    return {
        name: value.float() if value.is_floating_point() else value.to(torch.int16)
        for name, value in sites.items()
    }, chances.float()
