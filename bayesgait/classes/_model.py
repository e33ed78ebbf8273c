"""The robust multi-class Gaussian process with several annotators (Long and Hua 2015)."""

from dataclasses import replace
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
from bayesgait.classes.annotators._dependence import Dependence, log_total, normalised, sample_dependence
from bayesgait.classes.annotators._flip import flip_kind, likelihood_of, sample_flip
from bayesgait.classes.annotators._likeness import sample_likeness
from bayesgait.classes.annotators._logits import sample_matrices
from bayesgait.classes.annotators._matrices import Dense, Factored, Matrices
from bayesgait.classes.annotators._sites import outside_plates, without_plates
from bayesgait.core._errors import InputError
from bayesgait.core._labels import Labels
from bayesgait.core._settings import read_settings
from bayesgait.core._settings._classes import ClassSettings


class ClassModel(nn.Module):
    """Each item has a score per class and looks like the class of its highest, unless it is an outlier.

    ``model(data)`` sums out each item's scores, switches and classes, and so has only continuous sites: use
    it for SVI and NUTS. ``model(data, generate=True)`` samples them and the labels: use it for
    ``Predictive``, ``condition`` and ``render_model``. :meth:`prepare` makes ``data``. A prior's numbers are
    arguments. To change its form, override :meth:`sample_confusion`, :meth:`sample_outlier_rate` or
    :meth:`sample_frequencies`.

    ========================== ============ =================================================================
    Site                       Shape        Meaning
    ========================== ============ =================================================================
    ``frequencies``            (C,)         the classes' shares (without inputs)
    ``outlier_rate``           ()           rho (with inputs)
    ``weights``                (M, C)       the GPs' whitened values at the inducing points (with inputs)
    ``similarity``             (pairs,)     how alike two classes are, as a logarithm (C > 2)
    ``skill``, ``bias``        (), (C,)     the crowd's logit of a right answer, and of each answer
    ``ease``, ``asymmetry``    (C,), (C, C) the same of one right answer, and one mistake (with inputs)
    ``reluctance``             ()           how far mistakes avoid rare classes
    ``ability``                (A,)         multiplies those shared logits
    ``habit``, ``deviation``   (A, C), (A, C, C)  an annotator's own logits, by answer and by cell
    ``habit_size``             ()           a factor on those two, if no item has a second label
    ``inattentive``            ()           the share of annotators whose habit is one fixed answer
    ``confusion``              (A, C, C)    P(answer | perceived class), a row per class
    ``difficulty``             ()           twice the share of hard items
    ``misleading_rate``        ()           the share of clear items whose true class is a look-alike
    ``hard_misleading_rate``   ()           the same for hard items
    ``<those three>_by_class`` (C,)         each class's departure from it, in log odds
    ``levels``, ``misleading`` (2, C)       the shares and the rates that result, for clear and hard items
    ``lookalikes``             (C, C)       what each class is taken for
    ``score``, ``outlier``     (I, C), (I,) s and z (generating, with inputs)
    ``apparent_class``         (I,)         what the item looks like (generating)
    ``difficulty_level``       (I,)         0 if clear and 1 if hard (generating)
    ``class``, ``label``       (I,), (N,)   the true class y, and t (generating)
    ``likelihood``             (I,)         the factor of each item's labels and gold class (otherwise)
    ``expected``               (I, C)       P(apparent class) before the item's labels (otherwise)
    ``apparent_probabilities`` (I, C)       the same after them (otherwise)
    ``class_probabilities``    (I, C)       P(y) after them (otherwise)
    ========================== ============ =================================================================

    The other annotator models have independent labels, and so none of the sites from ``difficulty`` to
    ``lookalikes``, and no apparent class apart from y. For ``flip`` and ``paper``, ``confusion`` comes from
    ``accuracy`` (A,) alone. With inputs and no gold classes, a lone annotator's matrix is the identity.

    Parameters
    ----------
    **options
        Keys of a recipe's ``[classes]`` table, which they override in a fit. The model reads ``annotators``
        (``dependent``; ``confusion`` for independent labels; ``flip`` for one accuracy each; ``paper`` for
        Eq. 4 as printed, which cannot generate labels), ``outliers``, ``skill``, and the keys that end in
        ``_prior`` or ``_sd``. :meth:`prepare` reads ``kernel``, ``length``, ``noise`` and ``inducing``.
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
        votes, (expected, mean, rate) = data.votes, self._sample_classifier(data)
        matrices, dependence = self._sample_crowd(data, expected)
        with pyro.plate("items", votes.items, dim=-1, device=expected.device):
            if data.residual is not None:
                score = pyro.sample("score", dist.Normal(mean, data.residual.sqrt()[:, None]).to_event(1))
                outlier = pyro.sample("outlier", dist.Bernoulli(rate))
                wins = nn.functional.one_hot(score.argmax(-1), votes.classes).to(score)
                expected = with_outliers(wins, outlier[..., None])  # Eq. 3
            name = "class" if dependence.independent else "apparent_class"
            apparent = pyro.sample(name, dist.Categorical(expected))
            perceived = nn.functional.one_hot(apparent.long(), votes.classes).to(dependence.levels)
            if not dependence.independent:
                level = pyro.sample("difficulty_level", dist.Categorical(perceived @ dependence.levels.mT))
                state = dependence.certain(apparent, level)
                pyro.sample("class", dist.Categorical(dependence.true(state)))
                perceived = dependence.perceived(state)
        return matrices.answers(votes.annotator, perceived[..., votes.item, :])

    def sample_parameters(self, data: ClassData) -> None:
        """Sample the sites that are not an item's own."""
        self._sample_crowd(data, self._sample_classifier(data)[0])

    def _observe(self, data: ClassData) -> None:
        votes, expected = data.votes, self._sample_classifier(data)[0]
        if data.batch is not None:
            votes = replace(votes, gold=None if votes.gold is None else votes.gold[data.batch])
        batch = slice(None) if data.batch is None else data.batch
        if data.log_weights is None:
            matrices, dependence = self._sample_crowd(data, expected)
            cells = dependence.cell_terms(data.votes, likelihood_of(matrices, self.settings))
            terms = dependence.item_terms(data.votes, cells, expected, data.batch)
        else:
            dependence = Dependence.none(votes.classes, expected)
            terms = (expected.log() + data.log_weights[batch]).unsqueeze(-2)
        with pyro.plate("items", votes.items, subsample=data.batch, dim=-1, device=terms.device):
            with terms.device:  # Pyro would move the factor to the default device.
                pyro.factor("likelihood", log_total(terms))  # Eq. 7
            joint = normalised(terms.detach())
            results = {
                "expected": expected.expand_as(joint[..., 0, :]),
                "apparent_probabilities": joint.sum(-2),
                "class_probabilities": votes.with_gold(dependence.true(joint)),
            }
            for name, value in results.items():
                pyro.deterministic(name, value.detach(), event_dim=1)

    def _sample_classifier(self, data: ClassData) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """(B or 1, C) P(apparent class); and with inputs, the scores' (B, C) means and rho."""
        if data.expected is not None:
            return data.expected, None, None
        if data.basis is None or data.residual is None:
            return without_plates(self.sample_frequencies(data), 1).unsqueeze(-2), None, None
        like, shape = data.zero(), (data.basis.shape[1], data.votes.classes)
        rate = outside_plates(self.sample_outlier_rate(data), 0)
        weights = pyro.sample("weights", dist.Normal(like, like + 1).expand(shape).to_event(2))
        mean = data.basis @ without_plates(weights, 2).to(like)
        # The floor keeps the log finite when there are no outliers to explain a label.
        wins = argmax_probabilities(mean, data.residual[:, None]) + 1e-9
        return with_outliers(wins, rate[..., None]), mean, rate

    def _flip(self, data: ClassData) -> str | None:
        return flip_kind(self.settings, data.votes, with_inputs=data.has_inputs)

    def _sample_crowd(self, data: ClassData, expected: Tensor) -> tuple[Matrices, Dependence]:
        likeness = (
            None if self._flip(data) else sample_likeness(expected.mean(-2), self.settings.similarity_sd)
        )
        found = self.sample_confusion(replace(data, likeness=likeness))
        matrices = Dense(found.to(expected)) if isinstance(found, Tensor) else found
        if likeness is None or self.settings.annotators != "dependent":
            return matrices, Dependence.none(data.votes.classes, expected)
        return matrices, sample_dependence(self.settings, likeness)

    def sample_frequencies(self, data: ClassData) -> Tensor:
        """(C,) the classes' shares, as the site ``frequencies``."""
        weights = data.zero().new_full((data.votes.classes,), self.settings.frequency_prior)
        return pyro.sample("frequencies", dist.Dirichlet(weights))

    def sample_outlier_rate(self, data: ClassData) -> Tensor:
        """() rho, as the site ``outlier_rate``."""
        like = data.zero()
        if not self.settings.outliers:
            return pyro.deterministic("outlier_rate", like)
        alpha, beta = self.settings.outlier_prior
        return pyro.sample("outlier_rate", dist.Beta(like + alpha, like + beta))

    def sample_confusion(self, data: ClassData) -> Tensor | Factored:
        """(A, C, C) the annotators' matrices, as the site ``confusion``. Rows sum to 1.

        With very many annotators and classes, the default matrices come in factors instead.
        """
        if kind := self._flip(data):
            return sample_flip(kind, data.votes, data.zero())
        assert data.likeness is not None
        matrices = sample_matrices(self.settings, data.votes, data.likeness, with_inputs=data.has_inputs)
        return matrices.confusion if isinstance(matrices, Dense) else matrices


def default_model(settings: ClassSettings) -> ClassModel:
    return ClassModel(**settings.model_dump())
