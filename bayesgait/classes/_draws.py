"""Draws of each item's own sites, given those of the rest; and draws from the prior."""

from collections.abc import Callable

import torch
from pyro import poutine
from torch import Tensor

from bayesgait.classes._consensus import Consensus, Sites, joints
from bayesgait.classes._data import ClassData
from bayesgait.classes._kernel import Basis, ClassKernel
from bayesgait.classes._svi import site_values
from bayesgait.classes._votes import Votes
from bayesgait.core._runtime import isolated
from bayesgait.core._settings._classes import ClassSettings

DIMENSIONS = {
    **dict.fromkeys(("class", "apparent_class", "difficulty_level", "outlier"), ("item",)),
    **dict.fromkeys(("accuracy", "ability"), ("annotator",)),
    **dict.fromkeys(("confusion", "deviation"), ("annotator", "true_class", "answer")),
    **dict.fromkeys(("levels", "misleading"), ("level", "true_class")),
    **{
        f"{name}_by_class": ("true_class",)
        for name in ("difficulty", "misleading_rate", "hard_misleading_rate")
    },
    "habit": ("annotator", "answer"),
    "bias": ("answer",),
    **dict.fromkeys(("lookalikes", "asymmetry"), ("true_class", "answer")),
    **dict.fromkeys(("frequencies", "ease"), ("true_class",)),
    "score": ("item", "true_class"),
    "weights": ("basis_function", "true_class"),
}
_PRIOR_INDUCING = 256


def draw_items(votes: Votes, settings: ClassSettings, consensus: Consensus, outlier: Tensor | None) -> Sites:
    """(S, I) each item's ``class``, as its place on the scale, and its switches. ``outlier`` is (I,) q(z)."""
    parts = []
    for dependence, joint in joints(votes, settings, consensus.draws, consensus.expected):
        state = _categorical(joint.flatten(-2))
        level, apparent = state // votes.classes, state % votes.classes
        true = _categorical(votes.with_gold(dependence.true(dependence.certain(apparent, level))))
        parts.append(torch.stack([true, apparent, level]).to(torch.int16))
    true, apparent, level = torch.cat(parts, 1)
    draws = {"class": true}
    if "levels" in consensus.draws:
        draws |= {"apparent_class": apparent, "difficulty_level": level.to(torch.int8)}
    if outlier is not None:
        # An outlier's class follows its labels alone.
        joint = outlier[:, None] * consensus.log_weights.softmax(1)
        chance = (joint / consensus.apparent).float().T.gather(0, apparent.long())
        draws["outlier"] = (torch.rand_like(chance) < chance).to(torch.int8)
    return draws


def _categorical(chances: Tensor) -> Tensor:
    below = chances.cumsum(-1)
    return (below[..., :-1] <= torch.rand_like(below[..., -1:]) * below[..., -1:]).sum(-1)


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
