"""The class model's kernel, and its low-rank form on inducing points."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from bayesgait.engines._kernels import KernelName, covariance, variance

NOISE = 0.02
"""The white noise's prior median."""
_ROWS = 4096


@dataclass(frozen=True)
class ClassKernel:
    """One kernel for all classes. The argmax ignores its amplitude, so it has none.

    Attributes
    ----------
    lengths
        The length of each block of inputs that it reads.
    noise
        The variance of the white noise in each score.
    """

    name: KernelName
    lengths: Mapping[str, float]
    noise: float

    def points(self, blocks: Mapping[str, Tensor]) -> Tensor:
        """(I, D) the blocks side by side in float64, each in units of its length."""
        parts = [blocks[block].double() / length for block, length in self.lengths.items()]
        if self.name == "dot" and "similarity" not in self.lengths:
            # An intercept: centred features alone would put every boundary through the mean item.
            parts.append(parts[0].new_full((len(parts[0]), 1), math.sqrt(0.5)))
        return torch.cat(parts, dim=1)

    def cross(self, points: Tensor, others: Tensor) -> Tensor:
        """(I, J) covariances between different items."""
        return covariance(self.name, points, others)

    def variance(self, points: Tensor) -> Tensor:
        """(I,) prior variances, noise included."""
        return variance(self.name, points) + self.noise

    def matrix(self, points: Tensor) -> Tensor:
        """(I, I) K, noise included."""
        matrix = self.cross(points, points)
        return matrix.diagonal_scatter(matrix.diagonal() + self.noise)


@dataclass(frozen=True)
class Basis:
    """M functions whose standard normal weights give the GP's values at the inducing points exactly.

    They are turned to be orthogonal over the training items, which leaves their weights nearly
    independent in the posterior too, and suits a mean-field guide.
    """

    name: KernelName
    inducing: Tensor
    projection: Tensor

    @classmethod
    def learn(cls, name: KernelName, points: Tensor, count: int) -> Self:
        """Take ``count`` of the (I, D) points, and always the same ones."""
        inducing = points[fixed_sample(len(points), count).to(points.device)]
        values, vectors = torch.linalg.eigh(covariance(name, inducing, inducing))
        kept = values >= 1e-8 * values[-1]
        projection = vectors[:, kept] / values[kept].clamp(min=1e-12).sqrt()
        sample = points[fixed_sample(len(points), 20_000).to(points.device)]
        functions = cls(name, inducing, projection).evaluate(sample)[0]
        return cls(name, inducing, projection @ torch.linalg.eigh(functions.T @ functions)[1].flip(1))

    def evaluate(self, points: Tensor, dtype: torch.dtype = torch.float64) -> tuple[Tensor, Tensor]:
        """The functions at these points (I, M), and the (I,) variance that they leave unexplained."""
        functions, residuals = [], []
        for part in points.split(_ROWS):
            values = covariance(self.name, part, self.inducing) @ self.projection
            functions.append(values.to(dtype))
            residuals.append((variance(self.name, part) - values.square().sum(1)).clamp(min=0).to(dtype))
        return torch.cat(functions), torch.cat(residuals)


def fixed_sample(total: int, count: int) -> Tensor:
    """At most ``count`` of ``total`` positions, on the CPU: at random, but the same on every call."""
    generator = torch.Generator(device="cpu").manual_seed(0)
    return torch.randperm(total, generator=generator, device="cpu")[:count].sort().values
