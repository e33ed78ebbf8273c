"""The directions in which a posterior is far wider than its conditional sds suggest."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from bayesgait.engines._hmc import Density

_ROUNDS, _MOST = 40, 32
_FLATTEST, _FLAT = 0.01, 0.5
"""Curvatures between these are corrected. Below the first, a quadratic says too little of the width."""
_PROBE = 0.3


@dataclass(frozen=True, eq=False)
class Ridges:
    """A symmetric linear map that stretches the (R, size) orthonormal ``axes`` by their (R,) ``widths``."""

    axes: Tensor
    widths: Tensor

    @classmethod
    def find(cls, density: Density, block: Tensor) -> Self:
        """The flattest eigenvectors of the curvature at zero, by block Lanczos on differences of gradients.

        The conditional sds should be near 1. The search sets out from the (C, size) directions of ``block``.
        """
        slope, basis, products = density(0 * block)[1], block[:0], [block[:0]]
        for _ in range(min(_ROUNDS, block.shape[1] // len(block))):
            for _ in range(2):  # Once leaves rounding errors, which grow.
                block = torch.linalg.qr((block - block @ basis.T @ basis).T)[0].T
            basis = torch.cat([basis, block])
            block = (slope - density(_PROBE * block)[1]) / _PROBE
            products.append(block)
        projected = torch.cat(products) @ basis.T
        curvature, vectors = torch.linalg.eigh((projected + projected.T) / 2)
        flat = curvature.abs().argsort()[: min(_MOST, int((curvature.abs() < _FLAT).sum()))]
        return cls(vectors[:, flat].T @ basis, curvature[flat].abs().clamp(min=_FLATTEST).rsqrt())

    def narrowed(self, gradients: Tensor) -> Self:
        """Narrower where (N, size) gradients at draws, in the stretched coordinates, show more curvature.

        Their variance is the mean curvature, which a ridge that bends has more of than any one point shows.
        """
        stiffness = (gradients @ self.axes.T).square().mean(0).sqrt()
        return type(self)(self.axes, self.widths / stiffness.clamp(min=1))

    def stretch(self, points: Tensor, power: float = 1.0) -> Tensor:
        """A ``power`` of -1 undoes it."""
        return torch.addmm(points, points @ self.axes.T * (self.widths**power - 1), self.axes)
