"""What a fit of classes keeps in order to classify new items."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from bayesgait.classes._argmax import argmax_probabilities, with_outliers
from bayesgait.classes._kernel import Basis, ClassKernel, fixed_sample
from bayesgait.classes.ep._gaussian import Gaussian
from bayesgait.inputs._base import Blocks

_ROWS = 2048


class Classifier(ABC):
    """A kernel, the mean of rho, and named tensors on the CPU."""

    def __init__(self, kernel: ClassKernel, rate: float, tensors: dict[str, Tensor]) -> None:
        self.kernel, self.rate = kernel, rate
        self.tensors = {name: value.detach().cpu() for name, value in tensors.items()}

    def predict(self, blocks: Blocks) -> Tensor:
        """(J, C) Eq. 12."""
        parts = [argmax_probabilities(*self.scores(points)) for points in self._points(blocks)]
        return with_outliers(torch.cat(parts), self.rate)

    def learn_sketch(self, points: Tensor) -> Tensor:
        """Keep the principal axes of the training items' (I, D) points, and give their :meth:`sketch`."""
        sample = points[fixed_sample(len(points), 512).to(points.device)]
        axes = torch.linalg.svd(sample - sample.mean(0), full_matrices=False).Vh[:32].T
        self.tensors["axes"] = axes.cpu()
        return (points @ axes).float().cpu()

    def sketch(self, blocks: Blocks) -> Tensor:
        """(J, at most 32) the items along the kernel's leading axes, for telling alike ones from unlike."""
        return torch.cat([(points @ self.tensors["axes"]).float() for points in self._points(blocks)])

    def _points(self, blocks: Blocks) -> Iterator[Tensor]:
        names = self.kernel.lengths
        for rows in zip(*(blocks[name].split(_ROWS) for name in names), strict=True):
            yield self.kernel.points(dict(zip(names, rows, strict=True)))

    @abstractmethod
    def scores(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(J, C) means and variances."""

    @abstractmethod
    def draw(self, count: int) -> dict[str, Tensor]:
        """Posterior draws of the GP, and of rho if they have a closed form."""

    def facts(self) -> dict[str, Any]:
        return {"kernel": asdict(self.kernel), "rate": self.rate}


class DenseClassifier(Classifier):
    """EP's: the (L, D) ``points``, their sites and ``probabilities``, and rho's ``posterior`` Beta."""

    @cached_property
    def gaussian(self) -> Gaussian:
        """Its covariances are too large to store."""
        own = self.tensors
        return Gaussian(self.kernel.matrix(own["points"]), own["precision"], own["shift"])

    def scores(self, points: Tensor) -> tuple[Tensor, Tensor]:
        cross = self.kernel.cross(points, self.tensors["points"])
        return self.gaussian.predict(cross, self.kernel.variance(points))

    def draw(self, count: int) -> dict[str, Tensor]:
        a, b = self.tensors["posterior"]
        rate = torch.distributions.Beta(a, b).sample((count,)) if a > 0 else a.expand(count)
        scores = self.gaussian.draw(count)[:, self.tensors["items"].argsort()]
        return {"score": scores.float(), "outlier_rate": rate.float()}


class SparseClassifier(Classifier):
    """SVI's: the basis's ``inducing`` and ``projection``, and its weights' (M, C) ``mean`` and ``sd``."""

    def scores(self, points: Tensor) -> tuple[Tensor, Tensor]:
        basis = Basis(self.kernel.name, self.tensors["inducing"], self.tensors["projection"])
        functions, residual = basis.evaluate(points)
        variance = functions.square() @ self.tensors["sd"].double().square()
        return functions @ self.tensors["mean"].double(), variance + residual[:, None] + self.kernel.noise

    def draw(self, count: int) -> dict[str, Tensor]:
        mean, sd = self.tensors["mean"].float(), self.tensors["sd"].float()
        return {"weights": mean + sd * torch.randn(count, *mean.shape, device="cpu")}


def restore_classifier(tensors: dict[str, Tensor], facts: dict[str, Any] | None) -> Classifier | None:
    kind = DenseClassifier if "points" in tensors else SparseClassifier
    return kind(ClassKernel(**facts["kernel"]), facts["rate"], tensors) if facts else None
