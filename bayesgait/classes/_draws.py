"""Draws from a fit of classes, for the parts whose posterior is in closed form, and from its prior."""

import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import Beta, Dirichlet

from bayesgait.classes._consensus import Consensus
from bayesgait.classes._data import ClassData
from bayesgait.classes._model import ClassModel
from bayesgait.classes._svi import site_values
from bayesgait.classes._votes import PAPER_BOUNDS, SURE, Votes, accuracy_prior, usual_matrix
from bayesgait.core._settings._classes import AnnotatorModel

DIMENSIONS = {
    "class": ("item",),
    "outlier": ("item",),
    "score": ("item", "true_class"),
    "weights": ("basis_function", "true_class"),
    "frequencies": ("true_class",),
    "accuracy": ("annotator",),
    "confusion": ("annotator", "true_class", "answer"),
    "ease": ("true_class",),
    "preference": ("annotator", "answer"),
    "mistakes": ("true_class", "other_class"),
}


def draw_items(consensus: Consensus, count: int, *, with_outliers: bool) -> dict[str, Tensor]:
    """(S, I) each item's ``class``, as its place on the scale, and its ``outlier`` switch."""
    drawn = torch.multinomial(consensus.probabilities, count, replacement=True).T
    draws = {"class": drawn.to(torch.int16)}
    if with_outliers:
        # An outlier's class follows its labels alone.
        joint = consensus.outlier[:, None] * consensus.crowd.log_weights.softmax(1)
        chance = (joint / consensus.probabilities).float().T.gather(0, drawn)
        draws["outlier"] = (torch.rand_like(chance) < chance).to(torch.int8)
    return draws


def draw_frequencies(drawn: Tensor, classes: int) -> Tensor:
    """(S, C) given the (S, I) classes."""
    counts = torch.stack([row.bincount(minlength=classes) for row in drawn])
    return Dirichlet(counts + 1.0).sample()


def draw_annotators(
    votes: Votes, consensus: Consensus, model: AnnotatorModel, drawn: Tensor
) -> dict[str, Tensor]:
    """``accuracy`` (S, A) and ``confusion`` (S, A, C, C), each given its own draw of the (S, I) classes."""
    crowd, classes = consensus.crowd, votes.classes
    hits, misses = accuracy_prior(classes)
    accuracy = torch.empty(len(drawn), votes.annotators, device="cpu")
    confusion = accuracy.new_empty(*accuracy.shape, classes, classes)
    for index, true in enumerate(drawn):
        cell = (votes.annotator * classes + true[votes.item]) * classes + votes.answer
        counts = cell.bincount(minlength=confusion[0].numel()).view(-1, classes, classes).double()
        right = counts.diagonal(0, 1, 2).sum(1)
        skill = Beta(hits + right, misses + counts.sum((1, 2)) - right).sample()
        if votes.trusted:
            skill = torch.full_like(skill, SURE)
        elif model == "paper":
            skill = skill.clamp(*PAPER_BOUNDS)
        matrices = usual_matrix(skill, crowd.mistakes, crowd.ease, crowd.preference)
        if crowd.dirichlet is not None:
            matrices = Dirichlet(crowd.concentration * matrices + counts).sample()
        accuracy[index], confusion[index] = skill, matrices.clamp(min=1e-12)
    return {"accuracy": accuracy, "confusion": confusion}


def draw_prior(model: ClassModel, votes: Votes, count: int, *, with_inputs: bool) -> dict[str, Tensor]:
    """(S, ...) the annotators' sites, and rho or the classes' shares."""
    data = ClassData(votes)
    draws: dict[str, list[Tensor]] = {}
    for _ in range(count):
        with poutine.trace() as tracer, torch.no_grad():
            model.sample_confusion(data)
            (model.sample_outlier_rate if with_inputs else model.sample_frequencies)(data)
        for name, value in site_values(tracer.trace).items():
            draws.setdefault(name, []).append(value.float())
    return {name: torch.stack(values) for name, values in draws.items()}
