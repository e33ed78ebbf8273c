"""The annotators at their posterior means."""

from collections.abc import Mapping

import torch
from torch import Tensor

from bayesgait.classes.annotators._dependence import Dependence
from bayesgait.classes.annotators._matrices import ODDS, matrices_in


class Crowd:
    """What is known of the annotators, from the ``tensors`` of :func:`crowd_means`.

    Attributes
    ----------
    accuracy : (A,)
        eps, the chance of naming the apparent class.
    tally : (A, 2)
        A Beta distribution like the posterior of eps, as counts of right and wrong answers.
    truth : (C, C)
        P(true class | apparent class) for an item without labels.
    """

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.tensors = tensors
        self.accuracy, self.tally, self.truth = tensors["accuracy"], tensors["tally"], tensors["truth"]
        self.matrices, self.dependence = matrices_in(tensors), Dependence.among(tensors, len(self.truth))

    @property
    def confusion(self) -> Tensor:
        """(A, C, C) P(answer | apparent class), over clear and hard items together. Rows sum to 1."""
        return self.dependence.perception() @ self.matrices.dense()


def crowd_means(draws: Mapping[str, Tensor], classes: int) -> dict[str, Tensor]:
    """From (S, ...) draws of the sites and of ``accuracy``."""
    dependence = Dependence.among(draws, classes)
    means = {name: draws[name].mean(0).double() for name in ("confusion", *vars(dependence)) if name in draws}
    # The mean of odds is swayed by their largest draws, so this takes the mean logit.
    means |= {name: draws[name].log().mean(0).exp().double() for name in ODDS if name in draws}
    truth = dependence.truth().reshape(-1, classes, classes).mean(0).double()
    accuracy, variance = draws["accuracy"].double().mean(0), draws["accuracy"].double().var(0)
    size = (accuracy * (1 - accuracy) / variance.clamp(min=1e-12) - 1).clamp(min=1)
    tally = size[:, None] * torch.stack([accuracy, 1 - accuracy], dim=1)
    return means | {"accuracy": accuracy, "tally": tally, "truth": truth / truth.sum(1, keepdim=True)}
