"""An encoder as the amortised guide: q(score | walk), trained through the ELBO on batches of pairs."""

import math
from dataclasses import replace

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings import Settings
from bayesgait.engines._amortised import Encode, encoder_steps, normalised
from bayesgait.engines._elbo import negative_elbo
from bayesgait.engines._optimiser import optimise
from bayesgait.engines._parallel import replicated
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.model._data import ScoreData, Table
from bayesgait.scores.model._model import ScoreModel

_PROBED = 48


class PairBatches:
    """Random sets of pairs with all their labels, weighted so that the ELBO's estimate is unbiased.

    Each walk is encoded once per batch, and its prior term counts once over all its pairs. For ratings a
    "pair" is one item. The bookkeeping stays on the CPU, where the walks are read.
    """

    def __init__(self, data: ScoreData) -> None:
        self._data = data
        first, second = (torch.cat(side) for side in zip(*map(_ends, data.tables), strict=True))
        keys, pair = torch.unique(
            first.minimum(second) * data.items + first.maximum(second), return_inverse=True
        )
        self._ends = torch.stack([keys // data.items, keys % data.items], 1)
        self._rows = pair.argsort(stable=True).split(pair.bincount().tolist())
        self._degree = self._ends.flatten().bincount(minlength=data.items)

    def __len__(self) -> int:
        return len(self._ends)

    def batch(self, pairs: Tensor) -> tuple[ScoreData, list[int]]:
        """The data of these pairs, and the items to encode."""
        device, share, tables = self._data.device, len(self) / len(pairs), []
        items, times = self._ends[pairs].unique(return_counts=True)
        rows = torch.cat([self._rows[pair] for pair in pairs.tolist()])
        weights = (share * times / self._degree[items]).to(device, non_blocking=True)
        for table in self._data.tables:
            own, rows = rows[rows < len(table)], rows[rows >= len(table)] - len(table)
            tables.append(table.rows(own.to(device, non_blocking=True), share))
        batch = replace(self._data, tables=tuple(tables))
        return replace(
            batch, subset=items.to(device, non_blocking=True), subset_weight=weights
        ), items.tolist()


def _ends(table: Table) -> tuple[Tensor, Tensor]:
    return table.sides[0].cpu() // table.attributes, table.sides[-1].cpu() // table.attributes


class AmortisedGuide(nn.Module):
    """Scores from the encoder; every other site from the labels-only guide, which stays as it is."""

    centre: Tensor

    def __init__(self, encoder: nn.Module, encode: Encode, rest: ScoreGuide) -> None:
        super().__init__()
        self.encoder, self._encode, self._rest = encoder, encode, (rest,)
        self._unit = rest.centre()["score"][0].square().mean(0).sqrt().clamp_min(0.5)
        with torch.no_grad():
            probed = torch.randperm(rest.data.items, device="cpu")[:_PROBED]
            sample = self._normalised(probed.tolist())
        # An untrained encoder gives every walk nearly the same embedding; the head sees only the differences.
        self.register_buffer("centre", sample.mean(0))
        self._gain = (
            1 / ((sample - self.centre).square().mean().sqrt().item() + 1e-3) / math.sqrt(sample.shape[1])
        )
        self.weight = nn.Parameter(sample.new_zeros((sample.shape[1], 2 * rest.data.attributes)))
        self.bias = nn.Parameter(sample.new_zeros(2 * rest.data.attributes))

    def _normalised(self, items: list[int]) -> Tensor:
        return normalised(self._encode(self.encoder, items))

    def head(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """(B, E) -> the scores' means and sds, each (B, R)."""
        mean, spread = torch.addmm(self.bias, (embedding - self.centre) * self._gain, self.weight).chunk(
            2, -1
        )
        return self._unit * mean, self._unit * (0.01 + 0.3 * nn.functional.softplus(spread))

    def forward(self, data: ScoreData, items: list[int]) -> None:
        for name, value in self._rest[0].others().items():
            pyro.sample(name, dist.Delta(value, event_dim=value.dim()))
        mean, sd = self.head(self._normalised(items))
        with (
            pyro.plate("batch", len(items), device=mean.device),
            pyro.poutine.scale(scale=data.subset_weight),
        ):
            pyro.sample("score", dist.Normal(mean, sd).to_event(1))


class AmortisedLoss(nn.Module):
    """Minus the ELBO per label, on some pairs. It is a module so that DistributedDataParallel can wrap it."""

    def __init__(self, model: ScoreModel, guide: AmortisedGuide, data: ScoreData) -> None:
        super().__init__()
        self.guide, self._model = guide, (model,)
        self.batches, self._labels = PairBatches(data), len(data)

    def forward(self, pairs: Tensor) -> Tensor:
        batch, items = self.batches.batch(pairs)
        return negative_elbo(self._model[0], lambda data: self.guide(data, items), batch) / self._labels


def train_encoder(
    model: ScoreModel, guide: AmortisedGuide, data: ScoreData, *, settings: Settings, runtime: Runtime
) -> Convergence:
    objective = AmortisedLoss(model, guide, data)
    options = settings.encoder
    pairs = min(len(objective.batches), max(1, options.batch_size // len(data.tables[0].sides)))
    step = replicated(objective, lambda: torch.randperm(len(objective.batches), device="cpu")[:pairs])
    was_training = guide.encoder.training
    guide.train()
    report = optimise(
        step,
        objective,
        stage="Training the encoder",
        settings=settings.svi,
        runtime=runtime,
        steps=encoder_steps(options, data.items),
        groups=[
            {"params": list(guide.encoder.parameters()), "lr": options.rate},
            {"params": [guide.weight, guide.bias], "lr": 0.02},
        ],
        objective="ELBO per label",
    )
    guide.encoder.train(was_training).zero_grad()
    return report
