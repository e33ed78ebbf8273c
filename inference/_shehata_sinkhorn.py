"""The distribution-based baseline of Shehata et al.: optimal transport between two histograms of scores.

It is reconstructed from that paper's description of Makihara et al. (2021).
"""

from typing import Any

import torch
from torch import Tensor, nn

from bayesgait.core._labels import Labels
from bayesgait.core._settings._paper import Recipe
from bayesgait.shehata._objective import DistributionObjective

_BINS = 7
_SWEEPS = 20
_LEAST_REGULARISATION = 1.0
"""Below this, 20 sweeps no longer bring the coupling close to its marginals."""


def coupling(first: Tensor, second: Tensor, regularisation: Tensor, sweeps: int = _SWEEPS) -> Tensor:
    """Entropic transport under squared distance: two (R, B, bins), and (R,) -> float64 (R, B, bins, bins).

    As the regularisation falls this tends to the optimal coupling, and as it rises to the independent one.
    """
    first, second = first.double(), second.double()
    places = torch.arange(first.shape[-1], device=first.device, dtype=first.dtype)
    kernel = (-(places[:, None] - places).square() / regularisation[:, None, None]).exp()
    rows = first
    for _ in range(sweeps):
        columns = second / torch.bmm(rows, kernel)
        rows = first / torch.bmm(columns, kernel)
    return rows[..., :, None] * kernel[:, None] * columns[..., None, :]


def relative_distribution(plan: Tensor, grades: int) -> Tensor:
    """(..., bins, bins) -> (..., K) sums along the diagonals, with differences clipped to the scale.

    On a scale without a tie, the two mildest grades share the main diagonal.
    """
    top = grades // 2
    places = torch.arange(plan.shape[-1], device=plan.device)
    grade = (places[:, None] - places).clamp(-top, top).flatten() + top
    sums = plan.flatten(-2) @ nn.functional.one_hot(grade, 2 * top + 1).to(plan)
    if grades % 2:
        return sums
    lower, tie, upper = sums.split([top, 1, top], -1)
    return torch.cat([lower, upper], -1) + nn.functional.pad(
        tie.expand(*tie.shape[:-1], 2) / 2, (top - 1,) * 2
    )


class SinkhornObjective(DistributionObjective):
    """Each walk gets a softmax over score bins. The regularisation is learned, like the margins."""

    def __init__(self, labels: Labels, recipe: Recipe, device: torch.device) -> None:
        super().__init__(labels, recipe, device)
        self.outputs = max(_BINS, self.grades // 2 + 1)
        self.log_regularisation = nn.Parameter(torch.zeros((len(labels.attributes), 1), device=device))

    def consensus(self, outputs: Tensor) -> Tensor:
        first, second = outputs[:, 0].mT.softmax(-1).chunk(2, 1)
        plan = coupling(first, second, _LEAST_REGULARISATION + self.log_regularisation[:, 0].exp())
        return relative_distribution(plan, self.grades).movedim(-1, 0).float()

    def groups(self) -> list[dict[str, Any]]:
        return [*super().groups(), {"params": [self.log_regularisation], "lr": self.recipe.transition_rate}]


class PlainSinkhornObjective(SinkhornObjective):
    """Without the annotator layer: everyone answers from the same distribution."""

    def matrices(self) -> Tensor:
        return torch.eye(self.grades, device=self.layer.device).expand_as(self.layer[:, 0])
