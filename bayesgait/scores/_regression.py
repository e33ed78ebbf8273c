"""Scores of items that nobody judged, from their inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from bayesgait.inputs._input_map import prefixed, section
from bayesgait.scores._kernel import ScoreBasis

_ITEMS = 4096


@dataclass(frozen=True, eq=False)
class ScoreRegression:
    """A GP's basis and (S, R, M) draws of its weights, in the scores' unit, one per draw of the scores."""

    basis: ScoreBasis
    weights: Tensor

    @classmethod
    def given(cls, basis: ScoreBasis, training: Mapping[str, Tensor], score: Tensor, scale: Tensor) -> Self:
        """Draw the weights given (S, I, R) scores of the training items and their (S, R) scale."""
        design, residual = (part.double() for part in basis(training))
        weighted = design / residual[..., None]
        root = torch.linalg.cholesky(design.mT @ weighted + torch.eye(design.shape[-1], device=score.device))
        mean = torch.cholesky_solve(weighted.mT @ score.permute(2, 1, 0).double(), root)
        noise = torch.randn((*mean.shape[:2], (len(score) + 1) // 2, 1), device=score.device).double()
        noise = torch.cat([noise, -noise], -1).flatten(-2)[..., : len(score)]
        spread = torch.linalg.solve_triangular(root.mT, noise, upper=True) * scale.T[:, None]
        return cls(basis, (mean + spread).permute(2, 0, 1).float())

    def __call__(self, blocks: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """(S, J, R) draws of the GP, and (J, R) the variance left over, in units of the scale squared."""
        count = len(next(iter(blocks.values())))
        scores, residuals = [], []
        for start in range(0, count, _ITEMS):
            design, residual = self.basis(
                {name: block[start : start + _ITEMS] for name, block in blocks.items()}
            )
            scores.append(torch.einsum("rjm,srm->sjr", design, self.weights))
            residuals.append(residual.T)
        return torch.cat(scores, 1), torch.cat(residuals)

    def state(self) -> dict[str, Tensor]:
        basis = self.basis
        own = {
            "weights": self.weights,
            "projection": basis.projection,
            "centre": basis.centre,
            "norm": basis.norm,
        }
        return own | prefixed(basis.hyper, "hyper.") | prefixed(basis.inducing, "inducing.")

    @classmethod
    def restore(cls, tensors: dict[str, Tensor]) -> Self:
        parts = (tensors[name] for name in ("projection", "centre", "norm"))
        return cls(
            ScoreBasis(section(tensors, "hyper."), section(tensors, "inducing."), *parts), tensors["weights"]
        )
