"""Shehata et al.'s method and their baselines on frozen inputs, all trained and tuned in one way."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np
import torch
from _shehata_protocols import pair_split
from _shehata_ranking import RankingObjective, dra, greedy_thresholds, ranknet, sqcl
from _shehata_sinkhorn import PlainSinkhornObjective, SinkhornObjective
from torch import Tensor, nn

from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels
from bayesgait.core._runtime import CPU, Runtime, isolated
from bayesgait.core._settings._paper import Recipe
from bayesgait.shehata._heads import Heads, standardised
from bayesgait.shehata._objective import DistributionObjective, PairObjective, PaperObjective
from bayesgait.shehata._pairs import PairBatch, Pairs
from bayesgait.shehata._training import FrozenNetwork, train_pairs

METHODS: dict[str, Callable[[Labels, Recipe, torch.device], PairObjective]] = {
    "ranknet": lambda labels, _, device: RankingObjective(ranknet, labels, device),
    "dra": lambda labels, _, device: RankingObjective(dra, labels, device),
    "sqcl": lambda labels, _, device: RankingObjective(sqcl, labels, device),
    "sinkhorn": PlainSinkhornObjective,
    "sinkhorn_adul": SinkhornObjective,
    "proposed": PaperObjective,
    "unconstrained": lambda labels, recipe, device: PaperObjective(
        labels, replace(recipe, transition="unconstrained"), device
    ),
}


@dataclass(frozen=True)
class Search:
    """Every network trains at each rate, and keeps the rate and epoch of its least loss on held-out pairs.

    ``layer_rate`` is for what follows the network: matrices, margins and Sinkhorn's regularisation.
    """

    rates: tuple[float, ...] = (3e-4, 1e-3)
    steps: int = 400
    layer_rate: float = 0.03
    held_out: float = 0.15


@dataclass(frozen=True, eq=False)
class Prediction:
    """For P test pairs with N labels. A score-based method has no distributions.

    Attributes
    ----------
    common : (P,), own : (N,)
        The position of the predicted grade: annotator-independent, and for each label's annotator.
    expected : (P,)
        The expected grade.
    consensus : (P, K), answers : (N, K), transitions : (R, A, K, K), margins : (R, M)
    seconds
        CPU time for ``training``, and for one network to answer one ``pair``.
    """

    common: Index
    own: Index
    expected: np.ndarray
    consensus: np.ndarray | None = None
    answers: np.ndarray | None = None
    transitions: np.ndarray | None = None
    margins: np.ndarray | None = None
    seconds: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, consensus: np.ndarray, answers: np.ndarray, test: Labels) -> "Prediction":
        return cls(
            consensus.argmax(1), answers.argmax(1), consensus @ np.array(test.scale), consensus, answers
        )


def run_method(
    name: str,
    train: Labels,
    test: Labels,
    inputs: Tensor,
    *,
    recipe: Recipe,
    search: Search | None,
    seed: int,
) -> Prediction:
    """``inputs`` is (I, D), for the items that both sets of labels index. No search means the recipe."""
    assert train.second is not None
    started = time.process_time()
    inputs = standardised(inputs, inputs[np.union1d(train.item, train.second)])
    with isolated(seed):
        if search is None:
            model = _trained(name, inputs, Pairs(train), recipe)
        else:
            model = _tuned(name, inputs, train, recipe, search, seed)
    training, asked = time.process_time() - started, Pairs(test)
    with torch.no_grad():
        batch, started = asked.whole(CPU), time.process_time()
        model.loss(batch)
        each = (time.process_time() - started) / (len(asked) * model.objective.variants)
        if isinstance(model.objective, RankingObjective):
            found = _by_thresholds(model, Pairs(train), asked)
        else:
            found = _by_distributions(model, asked)
    return replace(found, seconds={"training": training, "pair": each})


class _Model(nn.Module):
    def __init__(self, objective: PairObjective, attributes: int, inputs: Tensor, recipe: Recipe) -> None:
        super().__init__()
        widths = (inputs.shape[1], *recipe.hidden, objective.outputs)
        self.network = FrozenNetwork(Heads((attributes, objective.variants), widths, device=CPU), inputs)
        self.objective = objective

    def loss(self, batch: PairBatch) -> Tensor:
        return self.objective(self.network(batch.items), batch)


def _trained(
    name: str, inputs: Tensor, pairs: Pairs, recipe: Recipe, watch: Callable[[_Model], None] | None = None
) -> _Model:
    model = _Model(METHODS[name](pairs.labels, recipe, CPU), len(pairs.labels.attributes), inputs, recipe)
    after_epoch = partial(watch, model) if watch else None
    train_pairs(
        model.network,
        model.objective,
        pairs,
        recipe=recipe,
        runtime=Runtime(),
        stage=name,
        after_epoch=after_epoch,
    )
    return model


def _tuned(name: str, inputs: Tensor, train: Labels, recipe: Recipe, search: Search, seed: int) -> _Model:
    kept, held = (Pairs(train.select(rows)) for rows in pair_split(train, seed=seed, share=search.held_out))
    best = _Best(held.whole(CPU))
    recipe = replace(
        recipe,
        epochs=math.ceil(search.steps / kept.steps(recipe.batch_size)),
        boundary_rate=search.layer_rate if recipe.boundary_rate else 0.0,
    )
    # A step in a probability goes about ten times as far as the same step in its logit.
    layer_rates = [search.layer_rate, *([search.layer_rate / 10] if name == "unconstrained" else [])]
    for rate, layer_rate in product(search.rates, layer_rates):
        tried = replace(recipe, learning_rate=rate, transition_rate=layer_rate)
        model = _trained(name, inputs, kept, tried, best.see)
    model.load_state_dict(best.weights, strict=False)
    return model


class _Best:
    """Each of the (R, V) networks' weights at its least loss on a batch; of equals, the latest."""

    def __init__(self, batch: PairBatch) -> None:
        self._batch, self._least = batch, torch.tensor(math.inf)
        self.weights: dict[str, Tensor] = {}

    @torch.no_grad()
    def see(self, model: _Model) -> None:
        loss = model.loss(self._batch)
        better, self._least = loss <= self._least, self._least.minimum(loss)
        for name, value in model.named_parameters():
            self.weights.setdefault(name, value.clone())[better] = value[better]


def _by_distributions(model: _Model, test: Pairs) -> Prediction:
    objective, batch = model.objective, test.whole(CPU)
    assert isinstance(objective, DistributionObjective)
    bins = objective.consensus(model.network(batch.items))
    given = (replace(batch, answer=torch.full_like(batch.answer, grade)) for grade in range(len(bins)))
    answers = torch.stack([objective.chances(bins, own) for own in given], 1)
    answers = answers.double().numpy()[test.batch_places]
    found = Prediction.of(bins[:, batch.real].T.double().clamp_min(0).numpy(), answers, test.labels)
    return replace(
        found,
        transitions=None
        if isinstance(objective, PlainSinkhornObjective)
        else objective.transitions().numpy(),
        margins=objective.margins().numpy() if isinstance(objective, PaperObjective) else None,
    )


def _by_thresholds(model: _Model, train: Pairs, test: Pairs) -> Prediction:
    labels, grades = train.labels, len(train.labels.scale)
    (seen_common, seen_own), (new_common, new_own) = (_differences(model, pairs) for pairs in (train, test))
    common, own, expected = np.zeros_like(test.majority), np.zeros_like(test.answer), np.zeros(len(test))
    for attribute in range(len(labels.attributes)):
        seen, new = train.attribute == attribute, test.attribute == attribute
        cuts = greedy_thresholds(seen_common[seen], train.majority[seen], grades)
        common[new] = np.searchsorted(cuts, new_common[new])
        # A loss sets the scale of its scores as it likes, so they are put in grades by least squares.
        means = train.shares[seen] @ np.array(labels.scale)
        expected[new] = new_common[new] * np.linalg.lstsq(seen_common[seen, None], means)[0]
        for annotator in range(len(labels.annotators)):
            seen, new = (
                (rows.attribute == attribute) & (rows.annotator == annotator)
                for rows in (labels, test.labels)
            )
            if seen.any():
                own[new] = np.searchsorted(
                    greedy_thresholds(seen_own[seen], labels.answer[seen], grades), new_own[new]
                )
            else:  # A stranger is taken to side with the majority.
                own[new] = np.searchsorted(
                    cuts, np.where(test.flipped, -1, 1)[new] * new_common[test.pair[new]]
                )
    return Prediction(common, own, expected)


def _differences(model: _Model, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    assert isinstance(model.objective, RankingObjective)
    batch = pairs.whole(CPU)
    common, own = model.objective.differences(model.network(batch.items), batch)
    return common[batch.real].numpy(), own.numpy()[pairs.batch_places]
