"""Which class is mistaken for which: one that looks like it, and seldom one that is much rarer."""

from typing import NamedTuple

from torch import Tensor, nn

from bayesgait.classes.annotators._matrices import off_diagonal
from bayesgait.classes.annotators._sites import normal, sample_shared

_SHARPNESS = 4.0


class Likeness(NamedTuple):
    """Two (..., C, C) matrices, whose diagonals are zero.

    Attributes
    ----------
    similarity
        Symmetric. Its rows sum to 1 on average.
    log_balance
        The log of a smooth min(1, share of the column's class / share of the row's). Under this factor, as
        many items are mistaken one way between two classes as the other. So mistakes leave the classes'
        shares as they are, and those about a common class do not swamp a rare one.
    """

    similarity: Tensor
    log_balance: Tensor


def sample_likeness(shares: Tensor, sd: float) -> Likeness:
    """For classes with these (..., C) shares. The site ``similarity`` has a logarithm for each pair."""
    classes, logs = shares.shape[-1], shares.log()
    similarity = others = off_diagonal(classes, shares)
    if classes > 2:
        pairs = sample_shared("similarity", normal(shares.new_zeros(()), sd, classes * (classes - 1) // 2))
        below = others.tril()
        place = (below.long().flatten().cumsum(0).view_as(below) - 1) * below.long()
        weights = pairs.softmax(-1).to(shares) * (classes / 2)
        similarity = others * weights.index_select(-1, (place + place.T).flatten()).unflatten(-1, below.shape)
    rarer = logs.unsqueeze(-1) - logs.unsqueeze(-2)
    return Likeness(similarity, -others * nn.functional.softplus(rarer, beta=_SHARPNESS))
