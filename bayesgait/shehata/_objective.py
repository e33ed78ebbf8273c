"""Shehata et al.'s two uncertainty layers and their loss: Eqs. 2 to 12.

As in ``_bins``, grades run along the first dimension. Every parameter is (R, V, ...), like the heads'.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bayesgait.core._labels import Labels
from bayesgait.core._settings._paper import Recipe
from bayesgait.scores.model import _bins
from bayesgait.shehata._pairs import PairBatch

_TINY = 1e-12
_SHARPNESS = 200.0


def gaussian_scores(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """A network's (..., 2, J) outputs -> each item's mu and sigma, (..., J)."""
    return outputs[..., 0, :], functional.softplus(outputs[..., 1, :]) + 1e-3


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """Eqs. 10 and 11, in nats: two (K, ...) -> (...)."""
    middle = ((first + second) / 2).clamp_min(_TINY)
    own = first * (first.clamp_min(_TINY) / middle).log() + second * (second.clamp_min(_TINY) / middle).log()
    return own.sum(0) / 2


def unconstrained_answers(bins: Tensor, matrices: Tensor, habit: Tensor) -> Tensor:
    """Eq. 5 with real-valued matrices: (K, N), (H, K, K), (N,) -> (N, K).

    The product need not be a distribution, so it is cut off at zero and normalised. The cut is smooth, or an
    answer that once fell below zero would never have a gradient again.
    """
    mixed = _bins.answer_probabilities(bins, matrices, habit)
    positive = functional.softplus(mixed, beta=_SHARPNESS) + _TINY
    return positive / positive.sum(-1, keepdim=True)


class PairObjective(nn.Module, ABC):
    """What follows a two-stream network with ``variants`` (V) heads of ``outputs`` (O) per attribute."""

    variants: int = 1
    outputs: int

    @abstractmethod
    def forward(self, outputs: Tensor, batch: PairBatch) -> Tensor:
        """(R, V, O, 2B) outputs for ``batch.items`` -> (R, V) each network's loss, summed over the pairs."""

    def groups(self) -> list[dict[str, Any]]:
        """Adam's groups for the objective's own parameters."""
        return []


class DistributionObjective(PairObjective):
    """A distribution of grades for each pair, the annotator-dependent layer (ADUL), and Eq. 12."""

    def __init__(self, labels: Labels, recipe: Recipe, device: torch.device) -> None:
        super().__init__()
        self.recipe, self.grades = recipe, len(labels.scale)
        diagonal = torch.eye(self.grades, device=device).bool()
        start = torch.where(diagonal, recipe.diagonal, (1 - recipe.diagonal) / (self.grades - 1))
        start = start.log() if recipe.transition == "stochastic" else start
        self.layer = nn.Parameter(start.repeat(len(labels.attributes), 1, len(labels.annotators), 1, 1))

    @abstractmethod
    def consensus(self, outputs: Tensor) -> Tensor:
        """(R, 1, O, 2B) -> (K, R, B) the annotator-independent distributions."""

    def matrices(self) -> Tensor:
        """(R, A, K, K) as Eq. 5 uses them."""
        return self.layer[:, 0].softmax(-1) if self.recipe.transition == "stochastic" else self.layer[:, 0]

    def transitions(self) -> Tensor:
        """(R, A, K, K) with rows that are distributions, for showing and scoring the matrices."""
        positive = self.matrices().clamp_min(_TINY)
        return positive / positive.sum(-1, keepdim=True)

    def chances(self, bins: Tensor, batch: PairBatch) -> Tensor:
        """(K, R, B) -> (N,) the probability of each label under its annotator's distribution (Eq. 5)."""
        _, attributes, size = bins.shape
        # Each label gets its pair's distribution, the way round that its annotator saw it.
        both, matrices = torch.cat([bins, bins.flip(0)], 1).flatten(1), self.matrices().flatten(0, 1)
        shown = _bins.pick(both, (batch.flipped * attributes + batch.attribute) * size + batch.place)
        habit = batch.attribute * self.layer.shape[2] + batch.annotator
        if self.recipe.transition == "stochastic":
            return _bins.answer_probability(shown, matrices, habit, batch.answer)
        return unconstrained_answers(shown, matrices, habit).gather(1, batch.answer[:, None])[:, 0]

    def forward(self, outputs: Tensor, batch: PairBatch) -> Tensor:
        bins = self.consensus(outputs)
        surprise = -self.chances(bins, batch).clamp_min(_TINY).log()
        loss = surprise.new_zeros(len(outputs)).index_add(0, batch.attribute, surprise)  # Eq. 7
        if self.recipe.jensen_shannon:
            loss = loss + (jensen_shannon(batch.shares, bins) * batch.real).sum(1)  # Eqs. 9 and 12
        return loss[:, None]

    def groups(self) -> list[dict[str, Any]]:
        return [{"params": [self.layer], "lr": self.recipe.transition_rate}]


class PaperObjective(DistributionObjective):
    """The proposed method: Gaussian scores, binned by the annotator-independent layer (AIUL)."""

    outputs = 2

    def __init__(self, labels: Labels, recipe: Recipe, device: torch.device) -> None:
        super().__init__(labels, recipe, device)
        start = torch.tensor(recipe.margins, device=device)
        self.free_margins = nn.Parameter(start.repeat(len(labels.attributes), 1, 1))

    def margins(self) -> Tensor:
        """(R, M). They are trained as they are, so nothing else keeps them positive and in order."""
        return self.free_margins[:, 0].abs().sort(-1).values

    def boundaries(self) -> Tensor:
        """(R, K - 1), Eq. 3."""
        return _bins.symmetric_boundaries(self.margins(), tie=self.grades % 2 == 1)

    def consensus(self, outputs: Tensor) -> Tensor:
        (first, second), sds = (part.chunk(2, -1) for part in gaussian_scores(outputs[:, 0]))
        edges = (self.boundaries().T[..., None] - (first - second)) / torch.hypot(*sds)  # Eq. 2
        return _bins.bin_probabilities(edges)  # Eq. 4

    def groups(self) -> list[dict[str, Any]]:
        return [*super().groups(), {"params": [self.free_margins], "lr": self.recipe.boundary_rate}]
