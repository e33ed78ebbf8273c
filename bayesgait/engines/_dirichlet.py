"""The Dirichlet's normaliser, which both models' evidence needs."""

from torch import Tensor


def log_beta(weights: Tensor) -> Tensor:
    """The log normaliser of a Dirichlet, or of a Beta, whose weights are the last dimension."""
    return weights.lgamma().sum(-1) - weights.sum(-1).lgamma()
