"""SVI for the score model."""

import math
from typing import Any

import pyro
import torch
from torch import Tensor, nn

from bayesgait.core._errors import InputError
from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings._svi import SVISettings
from bayesgait.engines._elbo import negative_elbo
from bayesgait.engines._optimiser import optimise
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.model._data import ScoreData, Table
from bayesgait.scores.model._model import ScoreModel, latent_sites

_GAIN_PER_LABEL = 3e-3


def labels_per_step(grades: int) -> int:
    """Whole tables converge in far fewer steps than mini-batches, but memory grows as labels times grades."""
    return max(100_000, 7_000_000 // max(7, grades))


def label_batch(data: ScoreData, size: int) -> ScoreData:
    """All the labels, or about ``size`` of them at random, weighted to stand for all. Rankings stay whole."""

    def some(table: Table) -> Table:
        count = math.ceil(size * len(table) / len(data))
        rows = torch.randint(len(table), (count,), device=data.device)
        return table if table.ranking is not None else table.rows(rows, len(table) / count)

    return data if len(data) <= size else data.changed(some)


def train(
    model: ScoreModel,
    guide: nn.Module,
    data: ScoreData,
    *,
    stage: str,
    settings: SVISettings,
    runtime: Runtime,
) -> Convergence:
    size = settings.batch_size or labels_per_step(max(table.grades for table in data.tables))

    def loss() -> Tensor:
        if isinstance(guide, ScoreGuide):
            return guide.negative_elbo(None if len(data) <= size else label_batch(data, size))
        return negative_elbo(model, guide, label_batch(data, size))

    options: dict[str, Any] = {"patience": 5}  # A user's guide has no head start, and noisier gradients.
    if isinstance(guide, ScoreGuide):  # Mini-batches hide slow gains.
        options = {"prepare": guide.refresh, "patience": math.ceil(math.sqrt(len(data) / size))}
    return optimise(
        loss,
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
