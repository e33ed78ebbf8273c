"""``--engine paper``: Shehata et al.'s point objective, one model for each attribute."""

import copy
from dataclasses import asdict, replace

import numpy as np
import torch
from torch import Tensor, nn

from bayesgait.core._errors import InputError, warn
from bayesgait.core._labels import Labels, label_counts
from bayesgait.core._runtime import CPU, Convergence
from bayesgait.core._settings._paper import PaperSettings, Recipe
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._input_map import InputMap
from bayesgait.inputs.silhouettes._clips import encode_sample
from bayesgait.inputs.silhouettes._describe import describe
from bayesgait.inputs.silhouettes._read import Silhouettes
from bayesgait.runs._job import Job
from bayesgait.scores._pipeline import fit_encoder, fit_labels_alone
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.model._model import ScoreModel
from bayesgait.shehata._heads import Heads, standardised
from bayesgait.shehata._objective import PaperObjective, gaussian_scores
from bayesgait.shehata._pairs import Pairs
from bayesgait.shehata._posterior import PaperPosterior
from bayesgait.shehata._scorer import Scorer, side_by_side
from bayesgait.shehata._training import EncodedNetwork, FrozenNetwork, ItemScores, train_pairs

_MANY_ENCODINGS = 50_000


def fit_paper(job: Job) -> ScoreFit:
    if job.model is not None or job.guide is not None or job.start is not None:
        raise InputError("The paper engine has no model, guide or earlier fit to use. Use --engine svi.")
    if job.labels.scales is not None:
        raise InputError(
            "The paper engine takes one scale for all attributes. Fit each alone, with --where "
            "attribute=NAME, or use --engine svi."
        )
    recipe = job.settings.paper.for_grades(len(job.labels.scale))
    decided: dict[str, object] = {"paper": PaperSettings(**asdict(recipe))}
    if isinstance(job.inputs, Silhouettes) and job.settings.encoder.train:
        decided["encoder"] = job.settings.encoder.model_copy(update={"describe": ("embedding",)})
    job = replace(job, settings=job.settings.model_copy(update=decided))
    trainer = _Trainer(job, recipe)
    _warn_of_stiff_matrices(recipe, max(pairs.steps(recipe.batch_size) for pairs in trainer.pairs))
    if job.inputs is None:
        return trainer.on_labels()
    training = job.inputs.select(job.labels.items)
    if isinstance(training, Silhouettes) and job.settings.encoder.train:
        return trainer.end_to_end(training)
    if isinstance(training, Silhouettes) and job.settings.encoder.train is None:
        # In place of the paper's pretrained GaitSet: one for all attributes, trained as SVI trains it.
        model = ScoreModel(taste=False)
        guide = fit_labels_alone(job, model, model.prepare(job.labels, device=job.runtime.device), [])
        fit_encoder(job, model, guide, training, trainer.stages)
    return trainer.on_frozen_inputs(training)


def _warn_of_stiff_matrices(recipe: Recipe, steps_per_epoch: int) -> None:
    # Adam moves a parameter by about its rate in a step, at most.
    reach = recipe.transition_rate * recipe.epochs * steps_per_epoch
    if recipe.transition == "stochastic" and 0 < reach < 1:
        warn(
            f"At transition_rate = {recipe.transition_rate:g} the annotators' matrices can hardly leave "
            "their start, so a random or reversed annotator will pass as ok. To judge annotators, raise it "
            "under [paper] in a recipe, or use the default engine."
        )


class _Trainer:
    """Trains the attributes in turn, and gathers what they leave."""

    def __init__(self, job: Job, recipe: Recipe) -> None:
        self.job, self.recipe, self.device = job, recipe, job.runtime.device
        self.pairs = [Pairs(_one_attribute(job.labels, at)) for at in range(len(job.labels.attributes))]
        self.objectives: list[PaperObjective] = []
        self.stages: list[Convergence] = []

    def on_labels(self) -> ScoreFit:
        count = len(self.job.labels.items)
        everyone = torch.arange(count, device=CPU)[None]
        trained = [self._train(ItemScores(count, self.device), pairs) for pairs in self.pairs]
        return self._result(torch.cat([network.to(CPU)(everyone)[:, 0] for network in trained]).detach())

    def on_frozen_inputs(self, training: Inputs) -> ScoreFit:
        job, options = self.job, self.job.settings.encoder
        inputs, blocks = InputMap.learn(training, encoder=job.encoder, settings=options, runtime=job.runtime)
        table = side_by_side(blocks)
        ready = standardised(table, table).to(self.device)
        heads = [self._heads(table.shape[1]) for _ in self.pairs]
        for own, pairs in zip(heads, self.pairs, strict=True):
            self._train(FrozenNetwork(own, ready), pairs)
        scorer = Scorer.of(heads, tables := [table] * len(heads), [])
        return self._result(scorer.outputs(tables), inputs, scorer)

    def end_to_end(self, walks: Silhouettes) -> ScoreFit:
        job, options = self.job, self.job.settings.encoder
        assert job.encoder is not None
        encodings = 2 * self.recipe.epochs * sum(map(len, self.pairs))
        if self.device == CPU and encodings > _MANY_ENCODINGS:
            warn(
                f"Training end to end will encode up to {encodings:,} walks, which can take hours on a CPU. "
                "Without train = true under [encoder], one encoder is shared and frozen, which takes minutes."
            )

        def encode(encoder: nn.Module, items: Tensor) -> Tensor:
            return encode_sample(encoder, walks, items, options, self.device)

        sample = describe(job.encoder, walks.select(walks.items[:1]), options, self.device)
        heads, encoders, training = [], [], []
        for pairs in self.pairs:
            heads.append(self._heads(sample["embedding"].shape[1]))
            encoders.append(copy.deepcopy(job.encoder).train())
            self._train(EncodedNetwork(heads[-1], encoders[-1], encode), pairs)
            blocks = describe(encoders[-1].eval(), walks, options, self.device, job.runtime.progress)
            training.append(blocks["embedding"].to(CPU))
        # The first attribute's encoder also decides which walks are unfamiliar.
        inputs = InputMap.learn(walks, encoder=encoders[0], settings=options, runtime=job.runtime)[0]
        scorer = Scorer.of(heads, training, encoders)
        return self._result(scorer.outputs(training), inputs, scorer)

    def _heads(self, width: int) -> Heads:
        return Heads((1, 1), (width, *self.recipe.hidden, PaperObjective.outputs), device=self.device)

    def _train(self, network: nn.Module, pairs: Pairs) -> nn.Module:
        objective = PaperObjective(pairs.labels, self.recipe, self.device)
        (attribute,) = pairs.labels.attributes
        # The number keeps the snapshots' file names apart, whatever the attributes are called.
        stage = f"Training model {len(self.objectives) + 1} of {len(self.pairs)} ({str(attribute)[:40]})"
        report = train_pairs(
            network, objective, pairs, recipe=self.recipe, runtime=self.job.runtime, stage=stage
        )
        self.stages.append(replace(report, details={"margins": objective.margins()[0].tolist()}))
        self.objectives.append(objective.to(CPU))
        return network

    @torch.no_grad()
    def _result(
        self, outputs: Tensor, inputs: InputMap | None = None, scorer: Scorer | None = None
    ) -> ScoreFit:
        """Put the (R, 2, I) outputs in the Bayesian model's terms, whose unit is a typical item's sigma."""
        job, objectives = self.job, self.objectives
        mean, sd = (part.T[None] for part in gaussian_scores(outputs))
        weights = torch.from_numpy(label_counts(job.labels).T > 0) + 1e-9
        weights = weights / weights.sum(0)
        unit = (weights * sd.log()).sum(1).exp()
        score = mean / unit
        spread = (weights * (score - (weights * score).sum(1)).square()).sum(1).sqrt()
        transition = torch.stack([own.transitions()[0] for own in objectives], 1).flatten(0, 1)[None]
        ones = torch.ones_like(transition[..., 0, 0])
        terms = {
            "score": score,
            "ambiguity": sd / unit,
            "boundaries": torch.cat([own.boundaries() for own in objectives]) / unit[..., None],
            "transition": transition,
            "acuity": ones,
            "width": ones,
            "offset": 0 * ones,
        }
        shared = {"score_scale": spread, "unit": unit}
        if self.recipe.transition == "unconstrained":
            shared["matrices"] = torch.stack([own.matrices()[0] for own in objectives], 1).flatten(0, 1)[None]
        # Silhouettes are read for labelled items only, so these never need an attribute's own encoder.
        unlabelled = None if inputs is None else job.locate_unlabelled(inputs)
        record = job.record("paper", self.stages, inputs)
        return ScoreFit(PaperPosterior(record, terms, shared, scorer=scorer, unlabelled=unlabelled))


def _one_attribute(labels: Labels, at: int) -> Labels:
    own = labels.select(labels.attribute == at)
    return replace(own, attributes=(labels.attributes[at],), attribute=np.zeros_like(own.attribute))
