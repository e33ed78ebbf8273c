"""The robust multi-class Gaussian process with several annotators (Long and Hua 2015)."""

import math
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from bayesgait.classes._argmax import argmax_probabilities, with_outliers
from bayesgait.classes._data import ClassData
from bayesgait.classes._kernel import NOISE, Basis
from bayesgait.classes._votes import (
    CONCENTRATION,
    EASE,
    PAPER_BOUNDS,
    PREFERENCE,
    SURE,
    Votes,
    accuracy_prior,
    even_mistakes,
    flip_matrix,
    usual_matrix,
)
from bayesgait.core._errors import InputError
from bayesgait.core._labels import Labels
from bayesgait.core._settings import read_settings


class ClassModel(nn.Module):
    """Each item has a score per class and takes the class of its highest, unless it is an outlier.

    ``model(data)`` sums out each item's scores, switch and class, and so has only continuous sites: use it
    for SVI and NUTS. ``model(data, generate=True)`` samples them and the labels: use it for ``Predictive``,
    ``condition`` and ``render_model``. To change a prior, override :meth:`sample_confusion`,
    :meth:`sample_outlier_rate` or :meth:`sample_frequencies`. :meth:`prepare` makes ``data``.

    ======================= ========== =====================================================================
    Site                    Shape      Meaning
    ======================= ========== =====================================================================
    ``accuracy``            (A,)       eps, an annotator's chance of a right answer
    ``mistakes``            (C, C - 1) where the crowd's wrong answers go (confusion matrices, C > 2)
    ``ease``                (C,)       multiplies the odds of a right answer, by class (confusion matrices)
    ``preference``          (A, C)     multiplies the odds of each answer (confusion matrices)
    ``concentration``       ()         kappa, how closely matrices follow those four (confusion matrices)
    ``confusion``           (A, C, C)  P(answer | class), a row per class; deterministic for the flips
    ``outlier_rate``        ()         rho (with inputs)
    ``weights``             (M, C)     the GPs' whitened values at the inducing points (with inputs)
    ``frequencies``         (C,)       the classes' shares (without inputs)
    ``score``, ``outlier``  (I, C), (I,)  s and z (generating, with inputs)
    ``class``, ``label``    (I,), (N,) y and t (generating)
    ``likelihood``          (I,)       the factor of each item's labels (otherwise)
    ``expected``            (I, C)     P(y) before the item's own labels (otherwise; deterministic)
    ``class_probabilities`` (I, C)     P(y) after them (otherwise; deterministic)
    ======================= ========== =====================================================================

    A lone annotator has no ``accuracy``: their matrix is the identity, unless there are gold classes.

    Parameters
    ----------
    **options
        Keys of a recipe's ``[classes]`` table. The model reads ``annotators`` (``confusion`` for a matrix
        each; ``flip`` for one accuracy each; ``paper`` for Eq. 4 as printed, which cannot generate labels),
        ``outliers`` and ``outlier_prior``; :meth:`prepare` reads ``kernel``, ``length``, ``noise`` and
        ``inducing``. In a fit they override the recipe.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.settings = read_settings({"classes": options}).classes

    def prepare(
        self, labels: Labels, features: ArrayLike | None = None, *, device: torch.device | str = "cpu"
    ) -> ClassData:
        """The model's argument, for these labels.

        ``features`` (I, D) has a row for each of ``labels.items``, in that order. They are used as given,
        so ``length`` (here 1 by default) is in their units. With no more items than ``inducing``, the model
        is the exact GP.
        """
        if labels.kind != "classes":
            raise InputError(f"The class model needs a table of classes, not {labels.kind}.")
        votes, settings = Votes.from_labels(labels, device), self.settings
        if features is None:
            return ClassData(votes)
        values = features if isinstance(features, Tensor) else np.array(features, dtype=float)
        points = torch.as_tensor(values, dtype=torch.float64, device=device) / (settings.length or 1.0)
        if points.ndim != 2 or len(points) != votes.items or not points.isfinite().all():
            raise InputError(f"The features must be a finite row for each of the {votes.items:,} items.")
        basis, residual = Basis.learn(settings.kernel, points, settings.inducing).evaluate(points)
        return ClassData(votes, basis, residual + (settings.noise or NOISE))

    def forward(self, data: ClassData, generate: bool = False) -> Tensor | None:
        """Score ``data``'s labels; or, with ``generate``, return (N,) new answers to its questions."""
        votes, like = data.votes, data.zero()
        if generate and self.settings.annotators == "paper" and votes.classes > 2:
            raise InputError("Eq. 4 as printed does not sum to 1, so it cannot be sampled. Use 'flip'.")
        confusion = self.sample_confusion(data) if generate or data.log_weights is None else None
        if data.basis is None:
            frequencies = _outside_plates(self.sample_frequencies(data), 1)
        else:
            rate = _outside_plates(self.sample_outlier_rate(data), 0)
            shape = (data.basis.shape[1], votes.classes)
            weights = pyro.sample("weights", dist.Normal(like, like + 1).expand(shape).to_event(2))
            weights = _outside_plates(weights.to(like), 2)
            mean = data.basis @ (weights.squeeze(-3) if weights.ndim > 2 else weights)
        with pyro.plate("items", votes.items, subsample=data.batch, dim=-1, device=like.device):
            if data.residual is None:
                expected = frequencies
            elif generate:
                score = pyro.sample("score", dist.Normal(mean, data.residual.sqrt()[:, None]).to_event(1))
                outlier = pyro.sample("outlier", dist.Bernoulli(rate))
                wins = nn.functional.one_hot(score.argmax(-1), votes.classes).to(score)
                expected = with_outliers(wins, outlier[..., None])  # Eq. 3
            else:
                # The floor keeps the log finite when there are no outliers to explain a label.
                wins = argmax_probabilities(mean, data.residual[:, None]) + 1e-9
                expected = with_outliers(wins, rate[..., None])
            if not generate:
                self._observe(data, expected, confusion)
                return None
            true_class = pyro.sample("class", dist.Categorical(expected))
        with pyro.plate("answers", len(votes.item), dim=-1, device=like.device):
            assert confusion is not None
            cell = votes.annotator * votes.classes + true_class[..., votes.item]
            draws = torch.broadcast_shapes(cell.shape[:-1], confusion.shape[:-3])
            rows = confusion.flatten(-3, -2).expand(*draws, -1, -1)
            rows = rows.take_along_dim(cell.expand(*draws, -1)[..., None], dim=-2)
            return pyro.sample("label", dist.Categorical(rows))

    def _observe(self, data: ClassData, expected: Tensor, confusion: Tensor | None) -> None:
        log_weights = data.log_weights
        if log_weights is None:
            assert confusion is not None
            if self.settings.annotators == "paper":
                accuracy = confusion[..., 0, 0]
                confusion = flip_matrix(
                    accuracy, even_mistakes(data.votes.classes, accuracy, normalised=False)
                )
            log_weights = data.votes.log_weights(confusion)
        joint = expected.log() + (log_weights if data.batch is None else log_weights[..., data.batch, :])
        with joint.device:  # Pyro would move the factor to the default device.
            pyro.factor("likelihood", joint.logsumexp(-1))  # Eq. 7
        pyro.deterministic("expected", expected.detach().expand_as(joint), event_dim=1)
        pyro.deterministic("class_probabilities", joint.detach().softmax(-1), event_dim=1)

    def sample_frequencies(self, data: ClassData) -> Tensor:
        """(C,) the classes' shares, as the site ``frequencies``."""
        return pyro.sample("frequencies", dist.Dirichlet(data.zero().new_ones(data.votes.classes)))

    def sample_outlier_rate(self, data: ClassData) -> Tensor:
        """() rho, as the site ``outlier_rate``."""
        like = data.zero()
        if not self.settings.outliers:
            return pyro.deterministic("outlier_rate", like)
        return pyro.sample("outlier_rate", dist.Beta(*like.new_tensor(self.settings.outlier_prior)))

    def sample_confusion(self, data: ClassData) -> Tensor:
        """(A, C, C) the annotators' matrices, as the site ``confusion``. Rows sum to 1."""
        votes, like = data.votes, data.zero()
        classes = votes.classes
        mistakes = even_mistakes(classes, like)
        matrices = self.settings.annotators == "confusion" and not votes.trusted
        if matrices:
            concentration = pyro.sample(
                "concentration", dist.LogNormal(like + math.log(CONCENTRATION), like + 1)
            )
            ease = pyro.sample("ease", dist.LogNormal(like, like + EASE).expand([classes]).to_event(1))
            if classes > 2:
                shares = pyro.sample(
                    "mistakes", dist.Dirichlet(like.new_ones(classes, classes - 1)).to_event(1)
                )
                mistakes = _around_diagonal(shares)
        with pyro.plate("annotators", votes.annotators, dim=-1, device=like.device):
            if votes.trusted:
                accuracy = like.new_full((1,), SURE)
            elif self.settings.annotators == "paper":
                accuracy = pyro.sample("accuracy", dist.Uniform(*like.new_tensor(PAPER_BOUNDS)))
            else:
                accuracy = pyro.sample("accuracy", dist.Beta(*like.new_tensor(accuracy_prior(classes))))
            if not matrices:
                return pyro.deterministic("confusion", flip_matrix(accuracy, mistakes), event_dim=2)
            shape = like.new_full((classes,), PREFERENCE)
            preference = pyro.sample("preference", dist.Gamma(shape, shape).to_event(1))
            usual = usual_matrix(accuracy, _outside_plates(mistakes, 2), _outside_plates(ease, 1), preference)
            rows = _outside_plates(concentration, 0)[..., None, None] * usual
            return pyro.sample("confusion", dist.Dirichlet(rows).to_event(1))


def _outside_plates(value: Tensor, event_dim: int) -> Tensor:
    """Keep a batch of draws off the plates' dimension, where ``Predictive`` puts those that it is given."""
    return value.unsqueeze(1) if value.ndim == event_dim + 1 else value


def _around_diagonal(shares: Tensor) -> Tensor:
    """(..., C, C - 1) -> (..., C, C), with zeros on the diagonal."""
    return nn.functional.pad(shares.tril(-1), (0, 1)) + nn.functional.pad(shares.triu(), (1, 0))


def off_diagonal(matrix: Tensor) -> Tensor:
    """(C, C) -> (C, C - 1), the inverse of ``_around_diagonal``."""
    return torch.tril(matrix[:, :-1], -1) + torch.triu(matrix[:, 1:])
