"""The annotators at their posterior means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from bayesgait.classes.annotators._dependence import Dependence
from bayesgait.classes.annotators._matrices import Dense, Factored, Matrices, as_values, matrices_in


@dataclass(frozen=True, eq=False)
class Crowd:
    """What is known of the annotators.

    Attributes
    ----------
    accuracy : (A,)
        eps, the chance of naming the apparent class.
    tally : (A, 2)
        A Beta distribution like the posterior of eps, as counts of right and wrong answers.
    truth : (C, C)
        P(true class | apparent class) for an item without labels.
    """

    matrices: Matrices
    dependence: Dependence
    accuracy: Tensor
    tally: Tensor
    truth: Tensor

    @classmethod
    def of(cls, draws: Mapping[str, Tensor], classes: int) -> Self:
        """From (S, ...) draws of the sites and of ``accuracy``."""
        matrices, dependence = matrices_in(draws), Dependence.among(draws, classes)
        if isinstance(matrices, Dense):
            matrices = Dense(matrices.confusion.mean(0).double())
        else:
            # The mean of odds is swayed by their largest draws, so this takes the mean logit.
            matrices = Factored(*(odds.log().mean(0).exp().double() for odds in as_values(matrices).values()))
        truth, parts = dependence.truth(), list(vars(dependence).values())
        if not dependence.independent:
            truth, parts = truth.mean(0), [part.mean(0) for part in parts]
        truth, dependence = truth.double(), Dependence(*(part.double() for part in parts))
        accuracy, variance = draws["accuracy"].double().mean(0), draws["accuracy"].double().var(0)
        size = (accuracy * (1 - accuracy) / variance.clamp(min=1e-12) - 1).clamp(min=1)
        tally = size[:, None] * torch.stack([accuracy, 1 - accuracy], dim=1)
        return cls(matrices, dependence, accuracy, tally, truth / truth.sum(1, keepdim=True))

    @property
    def confusion(self) -> Tensor:
        """(A, C, C) P(answer | apparent class), over clear and hard items together. Rows sum to 1."""
        return self.dependence.perception() @ self.matrices.dense()

    def tensors(self) -> dict[str, Tensor]:
        own = {"accuracy": self.accuracy, "tally": self.tally, "truth": self.truth}
        return own | as_values(self.matrices) | vars(self.dependence)

    @classmethod
    def restore(cls, tensors: Mapping[str, Tensor]) -> Self:
        dependence = Dependence.among(tensors, len(tensors["truth"]))
        return cls(matrices_in(tensors), dependence, tensors["accuracy"], tensors["tally"], tensors["truth"])
