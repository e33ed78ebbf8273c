"""A point estimate from Shehata et al.'s objective, as a posterior with a single draw."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels
from bayesgait.core._runtime import CPU, Runtime
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._input_map import prefixed, section
from bayesgait.inputs.silhouettes._describe import describe
from bayesgait.inputs.silhouettes._read import Silhouettes
from bayesgait.runs._posterior import Draws
from bayesgait.runs._record import Located, Record, Variables
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores.model._bins import bin_probabilities
from bayesgait.scores.model._likelihood import perceive
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.results._questions import question_attributes
from bayesgait.scores.study._study import Study
from bayesgait.shehata._objective import gaussian_scores, unconstrained_answers
from bayesgait.shehata._scorer import Scorer, side_by_side


class PaperPosterior(ScorePosterior):
    """Acuity and width are 1, offsets are 0, and there are no intervals.

    ``shared`` holds ``unit`` (1, R), the network's typical sigma, which the terms are divided by. With
    unconstrained matrices it holds ``matrices`` (1, H, K, K) too: they give the predictions, and the terms'
    ``transition``, which has their rows cut off at zero and normalised, describes the annotators.
    """

    def __init__(
        self,
        record: Record,
        terms: Terms,
        shared: dict[str, Tensor],
        *,
        scorer: Scorer | None,
        unlabelled: Located | None,
    ) -> None:
        super().__init__(record, terms, shared, Study((record.labels,)), unlabelled=unlabelled)
        self.scorer = scorer

    def locate(self, inputs: Inputs, runtime: Runtime) -> Located:
        located = super().locate(inputs, runtime)
        if self.scorer is None or not self.scorer.encoders:
            return located
        assert isinstance(inputs, Silhouettes)
        options = self.record.settings.encoder
        blocks = {
            str(at): describe(encoder, inputs, options, runtime.device, runtime.progress)["embedding"].to(CPU)
            for at, encoder in enumerate(self.scorer.encoders)
        }
        return replace(located, blocks=blocks)

    def new_terms(self, new: Located) -> Terms:
        if new.blocks is None or self.scorer is None:
            return super().new_terms(new)
        attributes = range(len(self.labels.attributes))
        if self.scorer.encoders:
            inputs = [new.blocks[str(at)] for at in attributes]
        else:
            inputs = [side_by_side(new.blocks)] * len(attributes)
        mean, sd = (
            part.T[None] / self.shared["unit"] for part in gaussian_scores(self.scorer.outputs(inputs))
        )
        return {"score": mean, "ambiguity": sd, "residual": torch.zeros_like(mean)}

    def predict_rows(self, questions: pd.DataFrame, new: Located) -> np.ndarray:
        answers = super().predict_rows(questions, new)
        if "matrices" in self.shared and "annotator" in questions:
            annotator = positions(self.labels.annotators, questions["annotator"])
            known = annotator >= 0
            habit = annotator * len(self.labels.attributes) + question_attributes(self, questions)
            bins = super().predict_rows(questions.drop(columns="annotator"), new)[known]
            answers[known] = unconstrained_answers(
                torch.from_numpy(bins).T, self.shared["matrices"][0].double(), torch.from_numpy(habit[known])
            ).numpy()
        return answers

    def label_probabilities(self, rows: Labels, draws: Draws) -> Tensor:
        if "matrices" not in self.shared:
            return super().label_probabilities(rows, draws)
        data = self.prepare(rows)
        bins = bin_probabilities(data.observation.edges(perceive(self.terms, data), self.terms, data))[:, 0]  # type: ignore[attr-defined]
        return unconstrained_answers(bins, self.shared["matrices"][0], data.habit)[None]

    def variables(self) -> Variables:
        variables = super().variables()
        return {name: variables[name] for name in ("score", "ambiguity", "boundaries", "transition")}

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, facts = super().state()
        return tensors | prefixed(self.scorer.state() if self.scorer else {}, "scorer."), facts

    @classmethod
    def restore(
        cls, record: Record, tensors: dict[str, Tensor], facts: dict[str, Any], model: nn.Module | None
    ) -> Self:
        plain, scorer = ScorePosterior.restore(record, tensors, facts, None), None
        if record.inputs is not None:
            trained = record.inputs.encoder if record.settings.encoder.train else None
            scorer = Scorer.restore(section(tensors, "scorer."), record.settings.paper.hidden, trained)
        return cls(record, plain.terms, plain.shared, scorer=scorer, unlabelled=plain.unlabelled)
