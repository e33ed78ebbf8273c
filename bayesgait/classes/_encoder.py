"""Training a silhouette encoder through the class model's ELBO, under a sparse GP on its embedding."""

import torch
from torch import Tensor, nn

from bayesgait.classes._data import ClassData
from bayesgait.classes._guide import ClassGuide
from bayesgait.classes._model import default_model
from bayesgait.classes._votes import Votes
from bayesgait.core._runtime import Convergence, all_threads
from bayesgait.engines._amortised import encoder_steps, normalised
from bayesgait.engines._elbo import negative_elbo
from bayesgait.engines._kernels import covariance
from bayesgait.engines._optimiser import optimise
from bayesgait.engines._parallel import replicated
from bayesgait.inputs.silhouettes._clips import encode_sample
from bayesgait.inputs.silhouettes._read import Silhouettes
from bayesgait.runs._job import Job

_INDUCING = 32
_WIDTH = 16
_NOISE = 0.05


class EncoderLoss(nn.Module):
    """Minus the ELBO per item, on some items. The annotators stay at the labels-only estimate.

    The GP sees the embedding projected onto a unit sphere. However far training moves the embedding,
    it then stays within reach of the inducing points.
    """

    centre: Tensor

    def __init__(
        self, encoder: nn.Module, job: Job, walks: Silhouettes, votes: Votes, log_weights: Tensor
    ) -> None:
        super().__init__()
        self.encoder, self._job, self._walks = encoder, job, walks
        self._votes, self._log_weights = votes, log_weights.float()
        with torch.no_grad():
            probed = torch.randperm(votes.items, device="cpu")[:_INDUCING]
            sample = self._embed(probed)
            # An untrained encoder embeds all walks nearly alike; the GP sees only the differences.
            self.register_buffer("centre", sample.mean(0))
            self.projection = nn.Parameter(torch.randn(sample.shape[1], _WIDTH, device=sample.device))
            self.inducing = nn.Parameter(self._project(sample))
            example = self._data(probed, self._project(sample))
        self.model = default_model(job.settings.classes)
        self.guide = ClassGuide(self.model, example)

    def _embed(self, items: Tensor) -> Tensor:
        options, device = self._job.settings.encoder, self._job.runtime.device
        return normalised(encode_sample(self.encoder, self._walks, items.tolist(), options, device))

    def _project(self, embedding: Tensor) -> Tensor:
        return nn.functional.normalize((embedding - self.centre) @ self.projection, dim=1, eps=1e-6)

    def _data(self, items: Tensor, points: Tensor) -> ClassData:
        among = covariance("rbf", self.inducing, self.inducing)
        factor = torch.linalg.cholesky_ex(among + 1e-3 * torch.eye(len(among), device=among.device))[0]
        basis = torch.linalg.solve_triangular(factor, covariance("rbf", self.inducing, points), upper=False).T
        residual = (1 - basis.square().sum(1)).clamp(min=0) + _NOISE
        batch = items.to(points.device, non_blocking=True)
        return ClassData(self._votes, basis, residual, batch, self._log_weights)

    def forward(self, items: Tensor) -> Tensor:
        data = self._data(items, self._project(self._embed(items)))
        return negative_elbo(self.model, self.guide, data) / self._votes.items


def train_class_encoder(job: Job, walks: Silhouettes, votes: Votes, log_weights: Tensor) -> Convergence:
    assert job.encoder is not None
    encoder, options, was_training = job.encoder, job.settings.encoder, job.encoder.training
    with all_threads():
        objective = EncoderLoss(encoder.train(), job, walks, votes, log_weights)
        report = optimise(
            replicated(objective, lambda: torch.randperm(votes.items, device="cpu")[: options.batch_size]),
            objective,
            stage="Training the encoder",
            settings=job.settings.svi,
            runtime=job.runtime,
            steps=encoder_steps(options, votes.items),
            groups=[
                {"params": list(encoder.parameters()), "lr": options.rate},
                {"params": [objective.projection, objective.inducing], "lr": 0.02},
                {"params": list(objective.guide.parameters()), "lr": 0.1},
            ],
            objective="ELBO per item",
        )
    encoder.train(was_training).zero_grad()
    return report
