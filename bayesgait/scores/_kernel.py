"""The GP from items' inputs to their scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from bayesgait.engines._kernels import squared_distances, stationary, variance

Blocks = Mapping[str, Tensor]
_OWN_LENGTHS = 32


def kernel_priors(blocks: Blocks) -> dict[str, tuple[Tensor, float]]:
    """Each log hyperparameter's prior mean and sd, for scores of unit variance.

    Every block has a linear part and an RBF part, so the labels choose among blocks. A narrow table of
    features also gets a length per column.
    """
    some = next(iter(blocks.values()))
    priors = {"white": (some.new_full((), math.log(0.1)), 1.5)}
    for name, block in blocks.items():
        share = some.new_full((), -math.log(2 * len(blocks)))
        priors[f"linear.{name}"] = (share, 2.5)
        if name != "similarity":
            priors |= {f"curved.{name}": (share, 2.5), f"length.{name}": (some.new_zeros(()), 0.7)}
        if name == "standard" and block.shape[1] <= _OWN_LENGTHS:
            priors[f"columns.{name}"] = (some.new_zeros(block.shape[1]), 1.0)
    return priors


def products(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return x @ y.T, squared_distances(x, y)


def score_covariance(
    hyper: Mapping[str, Tensor],
    x: Blocks,
    y: Blocks,
    known: Mapping[str, tuple[Tensor, Tensor]] | None = None,
) -> Tensor:
    """(I, J) for one attribute, without the white noise. ``known`` holds blocks' :func:`products`."""
    parts = []
    for name in x:
        if (columns := hyper.get(f"columns.{name}")) is not None:
            dots, squares = products(x[name] / columns.exp(), y[name] / columns.exp())
        else:
            dots, squares = known[name] if known else products(x[name], y[name])
        parts.append(hyper[f"linear.{name}"].exp() * dots)
        if f"curved.{name}" in hyper:
            reach = squares * (-2 * hyper[f"length.{name}"]).exp()
            parts.append(hyper[f"curved.{name}"].exp() * stationary("rbf", reach))
    return sum(parts[1:], parts[0])


def _score_variance(hyper: Mapping[str, Tensor], x: Blocks) -> Tensor:
    total = hyper["white"].exp()
    for name, block in x.items():
        length = hyper[f"columns.{name}"].exp() if f"columns.{name}" in hyper else 1.0
        total = total + hyper[f"linear.{name}"].exp() * variance("dot", block, length)
        if f"curved.{name}" in hyper:
            total = total + hyper[f"curved.{name}"].exp()
    return total


@dataclass(frozen=True, eq=False)
class ScoreBasis:
    """The GP as ``score = scale * (basis @ weights + sqrt(residual) * noise)`` with standard normal weights.

    It is exact when every training item is an inducing point. The basis has zero mean over the training
    items, since labels say nothing about a common level, and the total variance averages 1 over them.

    Shapes: ``hyper`` values (R, ...), ``inducing`` blocks (M, D), ``projection`` (R, M, M), ``centre`` (R, M)
    and ``norm`` (R,).
    """

    hyper: dict[str, Tensor]
    inducing: dict[str, Tensor]
    projection: Tensor
    centre: Tensor
    norm: Tensor

    @classmethod
    def build(cls, hyper: dict[str, Tensor], training: Blocks, inducing: Tensor) -> "ScoreBasis":
        points = {name: block[inducing] for name, block in training.items()}
        doubled = {name: block.double() for name, block in points.items()}
        projections = []
        for own in _by_attribute(hyper):
            values, vectors = torch.linalg.eigh(score_covariance(own, doubled, doubled))
            projections.append(vectors * values.clamp_min(1e-9 * values[-1]).clamp_min(1e-12).rsqrt())
        projection = torch.stack(projections).float()
        raw = cls(
            hyper, points, projection, torch.zeros_like(projection[:, 0]), torch.ones_like(hyper["white"])
        )
        basis, residual = raw(training)
        norm = (basis.var(1, correction=0).sum(1) + residual.mean(1)).sqrt()
        return cls(hyper, points, projection, basis.mean(1), norm)

    def to(self, device: torch.device) -> "ScoreBasis":
        hyper, inducing = (
            {name: value.to(device) for name, value in part.items()} for part in (self.hyper, self.inducing)
        )
        return ScoreBasis(
            hyper, inducing, *(part.to(device) for part in (self.projection, self.centre, self.norm))
        )

    def __call__(self, blocks: Blocks) -> tuple[Tensor, Tensor]:
        """The basis (R, J, M) and the residual variance (R, J) of any items."""
        x = {name: block.double() for name, block in blocks.items()}
        z = {name: block.double() for name, block in self.inducing.items()}
        known = {name: products(x[name], z[name]) for name in x}
        bases, residuals = [], []
        for own, projection in zip(_by_attribute(self.hyper), self.projection, strict=True):
            bases.append(score_covariance(own, x, z, known) @ projection.double())
            residuals.append(
                (_score_variance(own, x) - bases[-1].square().sum(1)).clamp_min(own["white"].exp())
            )
        basis = (torch.stack(bases) - self.centre[:, None]) / self.norm[:, None, None]
        return basis.float(), (torch.stack(residuals) / self.norm[:, None].square()).float()


def _by_attribute(hyper: Mapping[str, Tensor]) -> list[dict[str, Tensor]]:
    return [{name: value[at].double() for name, value in hyper.items()} for at in range(len(hyper["white"]))]
