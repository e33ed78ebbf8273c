"""The directions in which a posterior is far wider than its conditional sds suggest."""

import torch
from torch import Tensor

from bayesgait.engines._chains import Target

_ROUNDS, _MOST = 40, 32
_FLATTEST, _FLAT = 0.01, 0.5
"""Curvatures between these are corrected. Below the first, a quadratic says too little of the width."""
_PROBE = 0.3


def find_ridges(target: Target, centre: Tensor, sd: Tensor, block: Tensor) -> Tensor:
    """(E, size) a metric's ``valleys``: the flattest eigenvectors of the curvature at the (size,) ``centre``.

    This is block Lanczos on differences of gradients, in units of the conditional ``sd``. The search sets
    out from the (C, size) directions of ``block``.
    """

    def slope(away: Tensor) -> Tensor:
        return target.density(torch.addcmul(centre, sd, away))[1] * sd

    at_centre, basis, products = slope(0 * block), block[:0], [block[:0]]
    for _ in range(min(_ROUNDS, block.shape[1] // len(block))):
        for _ in range(2):  # Once leaves rounding errors, which grow.
            block = torch.linalg.qr((block - block @ basis.T @ basis).T)[0].T
        basis = torch.cat([basis, block])
        block = (at_centre - slope(_PROBE * block)) / _PROBE
        products.append(block)
    projected = torch.cat(products) @ basis.T
    curvature, vectors = torch.linalg.eigh((projected + projected.T) / 2)
    flat = curvature.abs().argsort()[: min(_MOST, int((curvature.abs() < _FLAT).sum()))]
    # The coordinates' own velocities give each direction a variance of 1 already.
    widths = (1 / curvature[flat].abs().clamp(min=_FLATTEST) - 1).sqrt()
    return (vectors[:, flat] * widths).T @ basis * sd
