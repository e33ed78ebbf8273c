"""The GP from items' inputs to their scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bayesgait.engines._kernels import squared_distances, stationary, variance
from bayesgait.scores.model._blocks import Basis, Block, Shared
from bayesgait.scores.model._data import ScoreData

Blocks = Mapping[str, Tensor]
Products = Mapping[str, tuple[Tensor, Tensor]]
_OWN_LENGTHS = 32
_NEGLIGIBLE = 0.03
_AMPLITUDE_LOG_SD = 1.0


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
    hyper: Mapping[str, Tensor], x: Blocks, y: Blocks, known: Products | None = None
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
    """The GP as ``basis @ weights``, and the variance that this leaves out, at the likeliest hyperparameters.

    Over the training items the basis is orthogonal, and has zero mean, since labels say nothing about a
    common level. With weights of sd 1, it gives their scores an sd of 1. Shapes: ``hyper`` values (R, ...),
    ``inducing`` blocks (Z, D), ``projection`` (R, Z, M), ``centre`` (R, M) and ``norm`` (R,).
    """

    hyper: dict[str, Tensor]
    inducing: dict[str, Tensor]
    projection: Tensor
    centre: Tensor
    norm: Tensor

    @classmethod
    def build(cls, hyper: dict[str, Tensor], training: Blocks, inducing: Tensor) -> "ScoreBasis":
        """The items' own parts stand for the white noise, and take over directions far smaller than it."""
        points = {name: block[inducing] for name, block in training.items()}
        doubled = {name: block.double() for name, block in points.items()}
        projections = []
        for own in _by_attribute(hyper):
            values, vectors = torch.linalg.eigh(score_covariance(own, doubled, doubled))
            projections.append(vectors * values.clamp_min(1e-9 * values[-1]).clamp_min(1e-12).rsqrt())
        projection, white = torch.stack(projections).float(), hyper["white"].exp()
        hyper, ones = hyper | {"white": torch.full_like(white, -30.0)}, torch.ones_like(white)
        basis = cls(hyper, points, projection, torch.zeros_like(projection[:, 0]), ones)(training)[0]
        centre = basis.mean(1, True)
        values, vectors = (
            own.flip(-1)
            for own in torch.linalg.eigh((basis - centre).mT.double() @ (basis - centre).double())
        )
        kept = vectors[..., : max(1, int((values > _NEGLIGIBLE * white[:, None]).sum(1).max()))].float()
        # What is left out must not include the common level, which is no item's own.
        level = torch.nn.functional.normalize(centre - centre @ kept @ kept.mT, dim=-1, eps=1e-3)
        kept = torch.cat([level.mT, kept], -1)
        found = cls(hyper, points, projection @ kept, (centre @ kept)[:, 0], ones)
        columns, remainder = found(training)
        return replace(found, norm=(columns.square().mean(1).sum(1) + remainder.mean(1) + 1e-12).sqrt())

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


def with_process(data: ScoreData, basis: ScoreBasis, blocks: Blocks, scale: float) -> ScoreData:
    """The model's argument with one more block of the score."""
    columns, remainder = basis(blocks)
    attributes, _, size = columns.shape
    amplitude = Shared("amplitude", (attributes,), scale, _AMPLITUDE_LOG_SD, in_unit=True)
    attribute = torch.arange(size * attributes, device=data.device) % attributes
    process = Block("process", (size, attributes), amplitude, attribute, plate="basis")
    assert isinstance(data.own.spread, Shared)
    left = replace(data.own.spread, median=scale / 3, log_sd=1.0)
    return replace(
        data,
        shared=(*(left if site.name == left.name else site for site in data.shared), amplitude),
        parts=(*data.parts, (process, Basis(columns))),
        own=replace(data.own, remainder=remainder.T.flatten()),
    )
