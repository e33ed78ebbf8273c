"""A kind of question: how what an annotator perceives becomes an answer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor

from bayesgait.core._ids import Ids
from bayesgait.core._labels import Labels
from bayesgait.scores.model._blocks import Shared

if TYPE_CHECKING:
    from bayesgait.scores.model._data import Table

Terms = dict[str, Tensor]
"""The likelihood's parameters for one table, as :meth:`ScoreModel.derive` gives them."""
STEP = 0.05
"""Of finite differences along the signal."""


@dataclass(frozen=True, eq=False)
class Perception:
    """(..., N) the Gaussian that each row's annotator perceives (Eq. 2), and their acuity and width."""

    mean: Tensor
    variance: Tensor
    acuity: Tensor
    width: Tensor

    def shifted(self, signal: Tensor | float) -> Self:
        return replace(self, mean=self.mean + self.acuity * signal)

    @property
    def slope(self) -> Tensor:
        """The sds that the perception moves for each unit of signal."""
        return self.acuity * self.variance.rsqrt()


@dataclass(frozen=True, eq=False)
class Observation(ABC):
    """``has`` (R, K) marks the answers that each attribute allows."""

    has: Tensor

    @property
    @abstractmethod
    def levels(self) -> int:
        """G, the rows of an annotator's transition matrix."""

    @property
    def absolute(self) -> bool:
        """Whether answers tell the scores' level, and not only their differences."""
        return False

    def sites(self) -> list[Shared]:
        """Those that it needs besides the annotators' habits, such as the gaps between boundaries."""
        return []

    def derive(self, sites: Mapping[str, Tensor]) -> Terms:
        """Its own terms, from those sites."""
        return {}

    @abstractmethod
    def log_probability(self, seen: Perception, terms: Terms, table: "Table", answer: Tensor) -> Tensor:
        """(..., N) terms that add up to the answers' log probability."""

    @abstractmethod
    def probabilities(self, seen: Perception, terms: Terms, table: "Table") -> Tensor:
        """(..., N, K) each row's distribution of answers."""

    @abstractmethod
    def curves(self, seen: Perception, terms: Terms, attribute: int) -> Tensor:
        """(S, H, G, V) each annotator's chances of the V answers to a question, at G perceptions."""

    def answer_values(self, labels: Labels) -> Ids:
        """(V,) a number for each of those answers, which rises with the signal."""
        return labels.scale

    def simulate(self, seen: Perception, terms: Terms, table: "Table") -> Tensor:
        """(..., N) answers."""
        return torch.distributions.Categorical(self.probabilities(seen, terms, table).clamp_min(0)).sample()

    def information(self, seen: Perception, terms: Terms, table: "Table") -> Tensor:
        """(..., N) what each row tells about its signal, from how fast the root probabilities move."""
        high, low = (
            self.probabilities(seen.shifted(step), terms, table).clamp_min(0).sqrt() for step in (STEP, -STEP)
        )
        return (high - low).movedim(-1, 0).square().sum(0) / STEP**2
