"""A point estimate from Shehata et al.'s objective, as a score fit with a single draw."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels
from bayesgait.core._runtime import CPU, Runtime
from bayesgait.inputs._input_map import Inputs, prefixed, section
from bayesgait.inputs.silhouettes._describe import describe
from bayesgait.inputs.silhouettes._read import Silhouettes
from bayesgait.runs._fit import Located, Record, Variables
from bayesgait.scores._bins import bin_probabilities
from bayesgait.scores._data import score_data
from bayesgait.scores._likelihood import Terms, edges
from bayesgait.scores._questions import question_attributes
from bayesgait.scores._result import ScoreFit
from bayesgait.shehata._objective import gaussian_scores, unconstrained_answers
from bayesgait.shehata._scorer import Scorer, side_by_side


class PaperFit(ScoreFit):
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
        super().__init__(record, terms, shared, unlabelled=unlabelled)
        self._scorer = scorer

    def _locate(self, inputs: Inputs, runtime: Runtime) -> Located:
        located = super()._locate(inputs, runtime)
        if self._scorer is None or not self._scorer.encoders:
            return located
        assert isinstance(inputs, Silhouettes)
        options = self._record.settings.encoder
        blocks = {
            str(at): describe(encoder, inputs, options, runtime.device, runtime.progress)["embedding"].to(CPU)
            for at, encoder in enumerate(self._scorer.encoders)
        }
        return replace(located, blocks=blocks)

    def _new_terms(self, new: Located) -> Terms:
        if new.blocks is None or self._scorer is None:
            return super()._new_terms(new)
        attributes = range(len(self.labels.attributes))
        if self._scorer.encoders:
            inputs = [new.blocks[str(at)] for at in attributes]
        else:
            inputs = [side_by_side(new.blocks)] * len(attributes)
        mean, sd = (
            part.T[None] / self._shared["unit"] for part in gaussian_scores(self._scorer.outputs(inputs))
        )
        return {"score": mean, "ambiguity": sd, "residual": torch.zeros_like(mean)}

    def _predict_rows(self, questions: pd.DataFrame, new: Located) -> np.ndarray:
        answers = super()._predict_rows(questions, new)
        if "matrices" in self._shared and "annotator" in questions:
            annotator = positions(self.labels.annotators, questions["annotator"])
            known = annotator >= 0
            habit = annotator * len(self.labels.attributes) + question_attributes(self, questions)
            bins = super()._predict_rows(questions.drop(columns="annotator"), new)[known]
            answers[known] = unconstrained_answers(
                torch.from_numpy(bins).T, self._shared["matrices"][0].double(), torch.from_numpy(habit[known])
            ).numpy()
        return answers

    def _label_probabilities(self, rows: Labels, draws: slice) -> Tensor:
        if "matrices" not in self._shared:
            return super()._label_probabilities(rows, draws)
        data = score_data(rows, per_attribute=True, device=CPU)
        bins = bin_probabilities(edges(self._terms, data))[:, 0]
        return unconstrained_answers(bins, self._shared["matrices"][0], data.habit)[None]

    def _variables(self) -> Variables:
        variables = super()._variables()
        return {name: variables[name] for name in ("score", "ambiguity", "boundaries", "transition")}

    def _prior_variables(self, count: int) -> Variables:
        return {}  # The objective has no prior.

    def _state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, facts = super()._state()
        return tensors | prefixed(self._scorer.state() if self._scorer else {}, "scorer."), facts

    @classmethod
    def _restore(
        cls, record: Record, tensors: dict[str, Tensor], facts: dict[str, Any], model: nn.Module | None
    ) -> Self:
        plain, scorer = ScoreFit._restore(record, tensors, facts, None), None
        if record.inputs is not None:
            trained = record.inputs.encoder if record.settings.encoder.train else None
            scorer = Scorer.restore(section(tensors, "scorer."), record.settings.paper.hidden, trained)
        return cls(record, plain._terms, plain._shared, scorer=scorer, unlabelled=plain._unlabelled)
