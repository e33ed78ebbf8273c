"""How unlike a few training items a new one is, when there are more columns than items.

Few items lie far from each other, so the distance to a neighbour hides what sets other footage apart. That
shows in directions along which the training items hardly vary, and Mahalanobis' distance stresses those.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

FEW = range(10, 129)
"""The numbers of distinct training items for which this is used."""
_SHRINKAGE = 0.1


def learn_bound(references: Sequence[Tensor]) -> Tensor:
    """(B,) for blocks (I, D_b): units in which nine fresh items in ten have a :func:`novelty` under 1."""
    count = len(references[0])
    apart = sum(
        torch.cdist(block, block).square() / block.var(0).sum().clamp_min(1e-30) for block in references
    )
    assert isinstance(apart, Tensor)
    # Each item is left out with its nearest neighbour, which may be a second clip of the same recording.
    others = apart.argsort(1)[:, 2:]
    left_out = torch.stack(
        [
            torch.cat([_distances(block[at : at + 1], block[others[at]]) for at in range(count)])
            for block in references
        ]
    )
    typical = left_out.median(1).values.clamp_min(1e-6)
    logs = (left_out / typical[:, None]).square().mean(0).clamp_min(1e-12).log() / 2
    # A log-normal's 90% point, from the quartiles: the largest of so few would be one odd item's.
    low, middle, high = logs.quantile(logs.new_tensor([0.25, 0.5, 0.75]))
    return typical * (middle + 1.28 * (high - low) / 1.349).exp()


def novelty(blocks: Sequence[Tensor], references: Sequence[Tensor], bound: Tensor) -> Tensor:
    """(J,) the root mean square over the blocks of each item's distance, in units of the ``bound``."""
    distances = torch.stack([_distances(*own) for own in zip(blocks, references, strict=True)], 1)
    return (distances / bound).square().mean(1).sqrt()


def _distances(points: Tensor, references: Tensor) -> Tensor:
    """(J,) Mahalanobis' distance, with the variances and then the correlations shrunk.

    Long tails are compressed, so that a slight difference in many columns outweighs a great one in a few.
    """
    points, references = points.double(), references.double()
    centre, variance = references.mean(0), references.var(0)
    scale = (variance + _SHRINKAGE * variance.mean()).sqrt().clamp_min(1e-12)
    points, references = (((part - centre) / scale).asinh() for part in (points, references))
    points, references = points - references.mean(0), references - references.mean(0)
    gram, products = references @ references.T, references @ points.T
    size = gram.diagonal().mean().clamp_min(1e-12)
    explained = products * torch.linalg.solve(
        gram.diagonal_scatter(gram.diagonal() + _SHRINKAGE * size), products
    )
    return ((points.square().sum(1) - explained.sum(0)).clamp_min(0) / size).sqrt()
