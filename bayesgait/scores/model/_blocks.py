"""Blocks: every term of the score model is a vector with a Gaussian prior, and a design.

Fixed effects, subjects, the GP, an item's own part, tastes, habits and a user's term differ only in their
declarations. Values are flat here: a block of J levels for each of R attributes has X = J R of them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.distributions import Distribution

from bayesgait.scores.model._bins import pick
from bayesgait.scores.study._formula import Group
from bayesgait.scores.study._layout import Questions

if TYPE_CHECKING:
    from bayesgait.scores.model._data import Table

Sites = dict[str, Tensor]
"""Values of Pyro sites by name, perhaps with a leading dimension of draws."""
Role = Literal["signal", "offset", "gain", "noise", "boundary"]


@dataclass(frozen=True, eq=False)
class Shared:
    """A site that the whole study informs, such as a block's sd. By default it is log-normal.

    One that is ``in_unit`` grows with the scores' unit. Its last dimension, if it has any, is the attribute.
    """

    name: str
    shape: tuple[int, ...] = ()
    median: float = 1.0
    log_sd: float = 0.7
    in_unit: bool = False
    prior: Distribution | None = None


@dataclass(frozen=True, eq=False)
class Picks:
    """A sparse design: each of N rows adds up k of a block's values, by (k, N) ``index`` and ``weight``.

    ``unknown`` (N,) sums the squared weights of levels that have no value, such as a new subject.
    """

    index: Tensor
    weight: Tensor
    unknown: Tensor | None = None

    @classmethod
    def of(cls, index: np.ndarray, weight: np.ndarray | float = 1.0) -> Self:
        """From positions that are negative where a level has no value."""
        index, weight = np.broadcast_arrays(np.atleast_2d(index), weight)
        unknown = (np.square(weight) * (index < 0)).sum(0)
        return cls(
            torch.tensor(index.clip(min=0), device="cpu"),
            torch.from_numpy(weight * (index >= 0)).float(),
            torch.from_numpy(unknown).float() if unknown.any() else None,
        )

    def parts(self, values: Tensor) -> Tensor:
        """(..., X) -> (..., k, N)."""
        return pick(values, self.index.flatten()).unflatten(-1, self.index.shape) * self.weight

    def __call__(self, values: Tensor) -> Tensor:
        """(..., X) -> (..., N)."""
        parts = self.parts(values)
        return parts.sum(-2) if len(self.index) > 1 else parts.squeeze(-2)

    def rows(self, rows: Tensor | slice) -> Self:
        unknown = None if self.unknown is None else self.unknown[rows]
        return replace(self, index=self.index[:, rows], weight=self.weight[:, rows], unknown=unknown)

    def summed_out(self) -> Self:
        unknown = self.weight.square().sum(0) + (0 if self.unknown is None else self.unknown)
        return replace(self, weight=0 * self.weight, unknown=unknown)

    def matrix(self, size: int) -> csr_array:
        """(N, X)."""
        index, weight = self.index.cpu().numpy(), self.weight.cpu().numpy()
        rows = np.tile(np.arange(index.shape[1]), len(index))
        return csr_array((weight.ravel(), (rows, index.ravel())), (index.shape[1], size))


@dataclass(frozen=True, eq=False)
class Basis:
    """A dense design, (R, I, M), from M values to I items for each attribute."""

    columns: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        """(..., M R) -> (..., I R)."""
        return _by_attribute(values, self.columns.mT)

    def totals(self, values: Tensor) -> Tensor:
        """The transpose."""
        return _by_attribute(values, self.columns)


def _by_attribute(values: Tensor, matrices: Tensor) -> Tensor:
    """Under ``vmap``, each matrix would be read again for every draw, unless the draws lay side by side."""
    pairs = zip(values.unflatten(-1, (-1, len(matrices))).unbind(-1), matrices, strict=True)
    return torch.stack([own.clone() @ matrix.to(own.dtype) for own, matrix in pairs], -1).flatten(-2)


@dataclass(frozen=True, eq=False)
class Block:
    """A term of the model.

    Attributes
    ----------
    name, shape
        Of its Pyro site. Its first dimension lies in ``plate``, if it names one.
    spread, group
        Its prior sd: a number, or a site and each value's (X,) position in that.
    strata, stratum
        If that sd differs between strata, such as visits: a site of their logs, and each value's position.
    attribute : (X,)
        Whose unit each value moves with. R stands for all attributes.
    role
        What it is added to. Blocks of the ``signal`` are drawn jointly, as one stacked vector.
    design
        Its rows for any questions, new items and annotators included.
    folded
        Whether :meth:`ScoreModel.derive` puts it into another term, so that the likelihood passes over it.
    node, habit : (X,)
        The score that each value adds to, if it adds to just one; and who sees it, if just one does.
    information : (X,)
        Roughly what the labels tell about each value, for a block that is not of the signal.
    levels
        The names along its first dimension, if that is not one of the study's ids.
    term
        The formula's group term that it stands for, if any.
    """

    name: str
    shape: tuple[int, ...]
    spread: Shared | float
    attribute: Tensor
    group: Tensor | None = None
    role: Role = "signal"
    plate: str | None = None
    design: Callable[[Questions], Picks] | None = None
    folded: bool = False
    node: Tensor | None = None
    habit: Tensor | None = None
    information: Tensor | None = None
    levels: tuple[str, ...] = ()
    term: Group | None = None
    strata: Shared | None = None
    stratum: Tensor | None = None

    @property
    def size(self) -> int:
        return len(self.attribute)

    def flat(self, value: Tensor) -> Tensor:
        """(..., *shape) -> (..., X)."""
        return value.reshape(*value.shape[: value.dim() - len(self.shape)], self.size)

    def shaped(self, values: Tensor) -> Tensor:
        return values.reshape((*values.shape[:-1], *self.shape))

    def sd(self, sites: Mapping[str, Tensor]) -> Tensor:
        """(..., X), or (X,) if it is not learned."""
        if not isinstance(self.spread, Shared):
            return torch.full(self.attribute.shape, self.spread, device=self.attribute.device)
        value = sites[self.spread.name]
        if not self.spread.shape:
            return value[..., None].expand(*value.shape, self.size)
        group = self.attribute if self.group is None else self.group
        sd = pick(value.flatten(-len(self.spread.shape)), group)
        return sd if self.strata is None else sd * self.relative_sd(sites)

    def relative_sd(self, sites: Mapping[str, Tensor]) -> Tensor:
        """(..., X) the factor on the sd in each value's stratum. Their geometric mean is 1."""
        assert self.strata is not None
        assert self.stratum is not None
        logs = sites[self.strata.name]
        return pick((logs - logs.mean(-2, True)).exp().flatten(-2), self.stratum)

    def worth(self, sites: Mapping[str, Tensor]) -> Tensor | None:
        """(..., X) the signal that a value of 1 stands for, if the block is not in the scores' unit."""
        return None

    def multiplier(self, terms: Mapping[str, Tensor], table: "Table") -> Tensor | None:
        """(..., N) a factor on its design's rows, if that depends on other sites."""
        return None

    def unknown_variance(self, terms: Mapping[str, Tensor], table: "Table") -> Tensor:
        """(..., N) of a level that has no value, in each row."""
        assert isinstance(self.spread, Shared)
        return pick(terms[self.spread.name], table.attribute).square()


class Fixed(Block):
    """Its wide prior is in the unit of the annotators' noise.

    Otherwise all scores would grow, and all acuities fall, until the effects were as large as it allows.
    """

    def sd(self, sites: Mapping[str, Tensor]) -> Tensor:
        logs = sites.get("log_acuity")
        return super().sd(sites) if logs is None else super().sd(sites) * (-logs.mean(-1, True)).exp()


@dataclass(frozen=True, eq=False)
class Own(Block):
    """What an item has beyond the other blocks of its score.

    It also holds what the basis of any GP leaves out: the (X,) variance ``remainder``, at an amplitude of 1.
    """

    remainder: Tensor | None = None

    def sd(self, sites: Mapping[str, Tensor]) -> Tensor:
        sd = super().sd(sites)
        if self.remainder is None:
            return sd
        finest = pick(sites["amplitude"].square(), self.attribute)
        return torch.addcmul(sd.square(), self.remainder, finest).sqrt()


@dataclass(frozen=True, eq=False, kw_only=True)
class Offsets(Block):
    """An annotator's lean is added after their acuity, the site ``acuity``, has multiplied the signal."""

    acuity: Callable[[Mapping[str, Tensor]], Tensor | None]

    def worth(self, sites: Mapping[str, Tensor]) -> Tensor | None:
        logs = self.acuity(sites)
        return None if logs is None else (-logs).exp()
