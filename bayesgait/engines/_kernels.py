"""Covariance functions, shared by the score and class models."""

import math
from typing import Literal

import torch
from torch import Tensor

KernelName = Literal["rbf", "matern", "dot"]


def squared_distances(x: Tensor, y: Tensor) -> Tensor:
    """(..., I, D), (..., J, D) -> (..., I, J)."""
    lengths = x.square().sum(-1)[..., :, None] + y.square().sum(-1)[..., None, :]
    return (lengths - 2 * x @ y.mT).clamp_min(0)


def stationary(name: KernelName, squared: Tensor) -> Tensor:
    """The RBF or Matérn-5/2 correlation at a squared distance, measured in length scales."""
    if name == "rbf":
        return torch.exp(-0.5 * squared)
    # The square root has no gradient at zero.
    reach = math.sqrt(5) * squared.clamp_min(1e-12).sqrt()
    return (1 + reach + reach.square() / 3) * torch.exp(-reach)


def covariance(name: KernelName, x: Tensor, y: Tensor, length: Tensor | float = 1.0) -> Tensor:
    """(I, D), (J, D) -> (I, J). ``length`` is one number, or one per column."""
    x, y = x / length, y / length
    return x @ y.mT if name == "dot" else stationary(name, squared_distances(x, y))


def variance(name: KernelName, x: Tensor, length: Tensor | float = 1.0) -> Tensor:
    """(I, D) -> (I,): the diagonal of ``covariance(name, x, x, length)``."""
    return (x / length).square().sum(-1) if name == "dot" else x.new_ones(x.shape[:-1])
