"""The robust multi-class Gaussian process with several annotators (Long and Hua 2015)."""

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
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._base import AnnotatorModel, outside_plates, without_plates
from bayesgait.classes.annotators._choose import annotator_model
from bayesgait.classes.annotators._dependence import Dependence
from bayesgait.classes.annotators._matrices import Dense
from bayesgait.core._errors import InputError
from bayesgait.core._labels import Labels
from bayesgait.core._settings import read_settings


class ClassModel(nn.Module):
    """Each item has a score per class and looks like the class of its highest, unless it is an outlier.

    ``model(data)`` sums out each item's scores, switches and classes, and so has only continuous sites: use
    it for SVI and NUTS. ``model(data, generate=True)`` samples them and the labels: use it for
    ``Predictive``, ``condition`` and ``render_model``. To change a prior, override :meth:`sample_confusion`,
    :meth:`sample_outlier_rate` or :meth:`sample_frequencies`. :meth:`prepare` makes ``data``.

    ========================== ============ =================================================================
    Site                       Shape        Meaning
    ========================== ============ =================================================================
    ``skill``, ``ease``        (), (C,)     the crowd's logit of a right answer, and a factor on its odds
    ``confusability``          (C, C - 1)   where the crowd's wrong answers go (C > 2)
    ``ability``                (A,)         multiplies those shared logits
    ``habit``, ``deviation``   (A, C), (A, C, C)  an annotator's own logits, by answer and by cell
    ``inattention``            (A,)         the logit of how far their habit replaces the item
    ``confusion``              (A, C, C)    P(answer | perceived class), a row per class
    ``difficulty``             (3,)         the shares of easy, harder and hard items
    ``misleading_rate``        ()           the share of items whose true class is a look-alike
    ``outlier_rate``           ()           rho (with inputs)
    ``weights``                (M, C)       the GPs' whitened values at the inducing points (with inputs)
    ``frequencies``            (C,)         the classes' shares (without inputs)
    ``score``, ``outlier``     (I, C), (I,) s and z (generating, with inputs)
    ``apparent_class``         (I,)         what the item looks like (generating)
    ``difficulty_level``       (I,)         0, 1 or 2 (generating)
    ``class``, ``label``       (I,), (N,)   the true class y, and t (generating)
    ``likelihood``             (I,)         the factor of each item's labels and gold class (otherwise)
    ``expected``               (I, C)       P(apparent class) before the item's labels (otherwise)
    ``apparent_probabilities`` (I, C)       the same after them (otherwise)
    ``class_probabilities``    (I, C)       P(y) after them (otherwise)
    ========================== ============ =================================================================

    The other annotator models have independent labels, and so no difficulty and no apparent class apart from
    y. Their ``confusion`` comes from ``accuracy`` (A,), and for ``annotators="confusion"`` also from
    ``mistakes`` (C, C - 1), ``ease`` (C,), ``preference`` (A, C) and ``concentration``. With inputs and no
    gold classes, a lone annotator's matrix is the identity.

    Parameters
    ----------
    **options
        Keys of a recipe's ``[classes]`` table. The model reads ``annotators`` (``dependent``; ``confusion``
        for a Dirichlet matrix each; ``flip`` for one accuracy each; ``paper`` for Eq. 4 as printed, which
        cannot generate labels), ``misleading_prior``, ``outliers`` and ``outlier_prior``; :meth:`prepare`
        reads ``kernel``, ``length``, ``noise`` and ``inducing``. In a fit they override the recipe.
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
        if not generate:
            self._observe(data)
            return None
        if self.settings.annotators == "paper" and data.votes.classes > 2:
            raise InputError("Eq. 4 as printed does not sum to 1, so it cannot be sampled. Use 'flip'.")
        chances = self.sample_items(data)
        with pyro.plate("answers", len(data.votes.item), dim=-1, device=chances.device):
            return pyro.sample("label", dist.Categorical(chances))

    def sample_items(self, data: ClassData) -> Tensor:
        """Sample every site but the labels, and return their (N, C) distributions."""
        votes, confusion = data.votes, self.sample_confusion(data)
        expected, mean, rate = self._sample_classifier(data)
        dependence = self._sample_dependence(data, confusion, expected)
        with pyro.plate("items", votes.items, dim=-1, device=expected.device):
            if data.residual is not None:
                score = pyro.sample("score", dist.Normal(mean, data.residual.sqrt()[:, None]).to_event(1))
                outlier = pyro.sample("outlier", dist.Bernoulli(rate))
                wins = nn.functional.one_hot(score.argmax(-1), votes.classes).to(score)
                expected = with_outliers(wins, outlier[..., None])  # Eq. 3
            apparent = pyro.sample("apparent_class" if dependence else "class", dist.Categorical(expected))
            perceived = nn.functional.one_hot(apparent.long(), votes.classes).to(confusion)
            if dependence:
                pyro.sample("class", dist.Categorical(perceived @ dependence.truth()))
                levels = dist.Categorical(dependence.difficulty.unsqueeze(-2))
                perceived = dependence.perceive(apparent, pyro.sample("difficulty_level", levels))
        return Dense(confusion).answers(votes.annotator, perceived[..., votes.item, :])

    def _observe(self, data: ClassData) -> None:
        votes, log_weights, dependence = data.votes, data.log_weights, None
        confusion = self.sample_confusion(data) if log_weights is None else None
        expected = self._sample_classifier(data)[0]
        if confusion is not None:
            dependence = self._sample_dependence(data, confusion, expected)
            log_weights = self._annotators(data).log_weights(votes, confusion, dependence)
        assert log_weights is not None
        batch = slice(None) if data.batch is None else data.batch
        joint = expected.log() + log_weights[..., batch, :]
        with pyro.plate("items", votes.items, subsample=data.batch, dim=-1, device=joint.device):
            with joint.device:  # Pyro would move the factor to the default device.
                pyro.factor("likelihood", joint.logsumexp(-1))  # Eq. 7
            pyro.deterministic("expected", expected.detach().expand_as(joint), event_dim=1)
            probabilities = joint.detach().softmax(-1)
            if dependence:
                pyro.deterministic("apparent_probabilities", probabilities, event_dim=1)
                gold = None if votes.gold is None else votes.gold[batch]
                probabilities = dependence.true_probabilities(probabilities, gold).detach()
            pyro.deterministic("class_probabilities", probabilities, event_dim=1)

    def _sample_classifier(self, data: ClassData) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """(B or 1, C) P(apparent class); and with inputs, the scores' (B, C) means and rho."""
        if data.basis is None or data.residual is None:
            return without_plates(self.sample_frequencies(data), 1).unsqueeze(-2), None, None
        like, shape = data.zero(), (data.basis.shape[1], data.votes.classes)
        rate = outside_plates(self.sample_outlier_rate(data), 0)
        weights = pyro.sample("weights", dist.Normal(like, like + 1).expand(shape).to_event(2))
        mean = data.basis @ without_plates(weights, 2).to(like)
        # The floor keeps the log finite when there are no outliers to explain a label.
        wins = argmax_probabilities(mean, data.residual[:, None]) + 1e-9
        return with_outliers(wins, rate[..., None]), mean, rate

    def _annotators(self, data: ClassData) -> AnnotatorModel:
        return annotator_model(self.settings, data.votes, with_inputs=data.basis is not None)

    def _sample_dependence(self, data: ClassData, confusion: Tensor, expected: Tensor) -> Dependence | None:
        return self._annotators(data).sample_dependence(data.votes, confusion, expected.mean(-2))

    def sample_frequencies(self, data: ClassData) -> Tensor:
        """(C,) the classes' shares, as the site ``frequencies``."""
        return pyro.sample("frequencies", dist.Dirichlet(data.zero().new_ones(data.votes.classes)))

    def sample_outlier_rate(self, data: ClassData) -> Tensor:
        """() rho, as the site ``outlier_rate``."""
        like = data.zero()
        if not self.settings.outliers:
            return pyro.deterministic("outlier_rate", like)
        alpha, beta = self.settings.outlier_prior
        return pyro.sample("outlier_rate", dist.Beta(like + alpha, like + beta))

    def sample_confusion(self, data: ClassData) -> Tensor:
        """(A, C, C) the annotators' matrices, as the site ``confusion``. Rows sum to 1."""
        return self._annotators(data).sample_confusion(data.votes, data.zero())
