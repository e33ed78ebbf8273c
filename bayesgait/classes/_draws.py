"""Draws of each item's own sites, given those of the rest; and draws from the prior."""

from collections.abc import Callable

import torch
from pyro import poutine
from torch import Tensor

from bayesgait.classes._consensus import Consensus, Sites, joints
from bayesgait.classes._data import ClassData
from bayesgait.classes._kernel import Basis, ClassKernel
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._matrices import ODDS
from bayesgait.classes.annotators._sites import site_values
from bayesgait.core._runtime import isolated
from bayesgait.core._settings._classes import ClassSettings
from bayesgait.runs._posterior import Draws, Predictive
from bayesgait.runs._record import Variables

_DIMENSIONS = {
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
_NOT_IN_PRIOR = ("weights", "score", "deviation", *ODDS)


def named(draws: Sites) -> Variables:
    variables = {}
    for name, value in draws.items():
        dimensions = _DIMENSIONS.get(name, ())
        if len(dimensions) != value.ndim - 1:
            dimensions = tuple(f"{name}_dim_{axis}" for axis in range(value.ndim - 1))
        variables[name] = (dimensions, value)
    return variables


def draw_items(votes: Votes, settings: ClassSettings, consensus: Consensus) -> Sites:
    """(S, I) each item's ``class``, as its place on the scale, and its switches."""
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
    if consensus.outlier is not None:
        # An outlier's class follows its labels alone.
        joint = consensus.outlier[:, None] * consensus.log_weights.softmax(1)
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
    model: Callable[[ClassData], Tensor], data: ClassData, count: int
) -> tuple[Variables, Predictive]:
    """``model`` samples the sites, and gives the labels' (N, C) distributions, which are too many to keep."""
    seeds = torch.randint(2**31, (count,), device="cpu")

    def draw(seed: int) -> tuple[Sites, Tensor]:
        with isolated(seed), poutine.trace() as tracer, torch.no_grad():
            chances = model(data).float()
        sites = {name: own for name, own in site_values(tracer.trace).items() if name not in _NOT_IN_PRIOR}
        small = {name: own.float() if own.is_floating_point() else own.short() for name, own in sites.items()}
        return small, chances

    def predictive(draws: Draws) -> Tensor:
        return torch.stack([draw(seed)[1] for seed in seeds[draws].tolist()])

    drawn = [draw(seed)[0] for seed in seeds.tolist()]
    return named({name: torch.stack([sites[name] for sites in drawn]) for name in drawn[0]}), predictive
