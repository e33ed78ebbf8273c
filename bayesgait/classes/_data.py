"""The argument of the class model."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._likeness import Likeness


@dataclass(frozen=True, eq=False)
class ClassData:
    """What :class:`ClassModel` and its guide are called with. Its ``prepare`` makes one.

    Attributes
    ----------
    votes
        The labels: ``item``, ``annotator`` and ``answer`` (N,), the counts ``items``, ``annotators`` and
        ``classes``, and ``gold`` (I,) or None.
    basis : (B, M) or None
        The GP's basis functions at the batch's items. None means that there are no inputs.
    residual : (B,) or None
        The variance of a score given the basis functions' weights, white noise included.
    batch : (B,) long or None
        The items of this mini-batch. None means all I.
    log_weights : (I, C) or None
        The log-likelihood of each item's labels under each class. Given this, the model leaves out the
        annotators' sites: GEM estimates them between runs of SVI.
    expected : (I, C) or None
        P(apparent class) from each item's inputs. Given this, the model leaves out the classifier's sites.
    likeness
        Which classes look alike. The model fills this in before it calls ``sample_confusion``.
    dtype
        Of the sites, where there is no ``basis`` to take it from.
    """

    votes: Votes
    basis: Tensor | None = None
    residual: Tensor | None = None
    batch: Tensor | None = None
    log_weights: Tensor | None = None
    expected: Tensor | None = None
    likeness: Likeness | None = None
    dtype: torch.dtype = torch.float64

    @property
    def has_inputs(self) -> bool:
        return self.basis is not None or self.expected is not None

    def zero(self) -> Tensor:
        """A zero with the model's dtype and device."""
        if self.basis is None:
            return self.votes.item.new_zeros((), dtype=self.dtype)
        return self.basis.new_zeros(())
