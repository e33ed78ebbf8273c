"""SVI for the score model."""

import math
from collections.abc import Callable
from typing import Any

import pyro
import torch
from torch import Tensor, nn

from bayesgait.core._errors import InputError
from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings._svi import SVISettings
from bayesgait.engines._elbo import negative_elbo
from bayesgait.engines._optimiser import optimise
from bayesgait.engines.replay._replayed import Replayed
from bayesgait.scores._data import ScoreData
from bayesgait.scores._guide import ScoreGuide, latent_sites
from bayesgait.scores._model import ScoreModel

_GAIN_PER_LABEL = 1e-3


def labels_per_step(grades: int) -> int:
    """Whole tables converge in far fewer steps than mini-batches, but memory grows as labels times grades."""
    return max(100_000, 7_000_000 // max(7, grades))


def label_batch(data: ScoreData, size: int) -> ScoreData:
    """All the labels, or a random ``size`` of them weighted to stand for all."""
    if len(data) <= size:
        return data
    return data.rows(torch.randint(len(data), (size,), device=data.first.device), len(data) / size)


def _replayed_loss(model: ScoreModel, guide: ScoreGuide, data: ScoreData) -> Callable[[], Tensor]:
    """Minus the ELBO of the whole table. It sets the parameters' gradients itself."""
    both = nn.ModuleList([model, guide])
    trained = [parameter for parameter in both.parameters() if parameter.requires_grad and parameter.numel()]

    def differentiated(*noise: Tensor) -> list[Tensor]:
        value = negative_elbo(model, lambda data: guide(data, noise), data)
        return [value.detach(), *torch.autograd.grad(value, trained, materialize_grads=True)]

    replayed = Replayed(differentiated, [*both.parameters(), *both.buffers()])

    def loss() -> Tensor:
        value, *gradients = replayed(*guide.next_noise())
        for parameter, gradient in zip(trained, gradients, strict=True):
            parameter.grad = gradient
        return value.clone()

    return loss


def train(
    model: ScoreModel,
    guide: nn.Module,
    data: ScoreData,
    *,
    stage: str,
    settings: SVISettings,
    runtime: Runtime,
) -> Convergence:
    options: dict[str, Any] = {"patience": 5}  # A user's guide has no head start, and noisier gradients.
    size = settings.batch_size or labels_per_step(data.grades)

    def loss() -> Tensor:
        return negative_elbo(model, guide, label_batch(data, size))

    if isinstance(guide, ScoreGuide):
        groups = guide.groups(settings.learning_rate)
        groups[0]["params"] += list(model.parameters())
        patience = math.ceil(math.sqrt(len(data) / size))  # Mini-batches hide slow gains.
        options = {"groups": groups, "prepare": guide.refresh, "patience": patience}
    return optimise(
        _replayed_loss(model, guide, data) if isinstance(guide, ScoreGuide) and len(data) <= size else loss,
        nn.ModuleList([model, guide]),
        stage=stage,
        settings=settings,
        runtime=runtime,
        tolerance=_GAIN_PER_LABEL * len(data),
        **options,
    )


def train_own_guide(
    model: ScoreModel,
    guide: nn.Module,
    data: ScoreData,
    count: int,
    *,
    settings: SVISettings,
    runtime: Runtime,
) -> tuple[Convergence, dict[str, Tensor]]:
    """Train a user's guide and draw from it. Pyro's autoguides get a parameter store of their own."""
    with pyro.get_param_store().scope():
        guide(data)
        if not list(guide.parameters()):
            raise InputError("The guide has no parameters. Make it a torch module that holds them.")
        report = train(model, guide, data, stage="Fitting scores", settings=settings, runtime=runtime)
        names = latent_sites(model, data)
        with torch.no_grad():
            traces = [pyro.poutine.trace(guide).get_trace(data).nodes for _ in range(count)]
    sites = {name: [trace[name]["value"] for trace in traces] for name in names if name not in data.fixed}
    sites |= {name: [value] * count for name, value in data.fixed.items()}
    return report, {name: torch.stack(values).cpu() for name, values in sites.items()}
