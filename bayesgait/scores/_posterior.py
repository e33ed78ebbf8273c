"""The posterior of a model of comparisons or ratings, as runs, checks and analyses ask it."""

import copy
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor, nn

from bayesgait.core._errors import InputError
from bayesgait.core._ids import positions
from bayesgait.inputs._input_map import prefixed, section
from bayesgait.runs._posterior import Draws, Predictive
from bayesgait.runs._record import Located, Record, Variables, with_saved_weights
from bayesgait.scores._anchor import Anchor
from bayesgait.scores._cautions import score_cautions
from bayesgait.scores._draws import ScoreDraws
from bayesgait.scores._likelihood import probabilities
from bayesgait.scores._model import ScoreModel
from bayesgait.scores._questions import answer_questions
from bayesgait.scores._regression import ScoreRegression
from bayesgait.scores._summary import score_findings
from bayesgait.scores._tables import new_table, score_table, training_table
from bayesgait.scores._terms import Term, declaration
from bayesgait.scores._variables import prior_draws, score_coordinates, score_variables


class ScorePosterior(ScoreDraws):
    @cached_property
    def scores(self) -> pd.DataFrame:
        settings = self.record.settings
        return score_table(self, self.training_table, settings.level, total=settings.total)

    @cached_property
    def training_table(self) -> pd.DataFrame:
        """A row for each of ``labels.items`` and attribute, in their order."""
        return training_table(self, self.record.settings.level)

    @cached_property
    def cautions(self) -> list[str]:
        return (self.anchor.cautions(self.labels) if self.anchor else []) + score_cautions(self)

    def predict_items(self, located: Located) -> pd.DataFrame:
        table, attributes = new_table(self, located, self.record.settings.level), len(self.labels.attributes)
        at = positions(self.labels.items, located.items)
        seen = np.repeat(at >= 0, attributes)
        rows = (at[at >= 0, None] * attributes + np.arange(attributes)).ravel()
        for column in table.columns[2:]:
            table.loc[seen, column] = self.training_table[column].array[rows]
        return table.assign(seen=seen, unfamiliar=np.repeat(located.unfamiliar, attributes))

    def predict_rows(self, questions: pd.DataFrame, new: Located) -> np.ndarray:
        return answer_questions(self, questions, new)

    def variables(self) -> Variables:
        return score_variables(self, self.terms, self.shared)

    def prior(self, count: int) -> tuple[Variables, Predictive]:
        terms, shared = prior_draws(self, count)

        def predictive(draws: Draws) -> Tensor:
            return probabilities({name: value[draws] for name, value in terms.items()}, self.data)

        return score_variables(self, terms, shared), predictive

    def coordinates(self) -> dict[str, Sequence[Hashable]]:
        return score_coordinates(self)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"scores.csv": self.scores, "annotators.csv": self.annotators}

    def findings(self) -> list[str]:
        level = self.record.settings.level
        cohort = self.anchor.findings(self.labels, self.score_draws, level) if self.anchor else []
        return cohort + score_findings(self, self.scores)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors = prefixed(self.terms, "terms.") | prefixed(self.shared, "shared.")
        if self.settled is not None:
            tensors["settled"] = self.settled
        if self.anchor is not None:
            tensors |= prefixed(self.anchor.state(), "anchor.")
        if self.model is not None:
            tensors |= prefixed(self.model.state_dict(), "model.")
        if self.regression is not None:
            tensors |= prefixed(self.regression.state(), "regression.")
        if self.unlabelled is not None:
            tensors |= prefixed(self.unlabelled.blocks or {}, "unlabelled.")
        return tensors, {
            "unlabelled": self.unlabelled and self.unlabelled.items,
            "terms": [*map(declaration, self.own_terms)],
        }

    @classmethod
    def restore(
        cls, record: Record, tensors: dict[str, Tensor], facts: dict[str, Any], model: nn.Module | None
    ) -> Self:
        if model is not None and not isinstance(model, ScoreModel):
            raise InputError("The model of a run of scores is a bayesgait.models.ScoreModel.")
        if "model" not in record.custom:
            model = ScoreModel(**record.settings.scores.model_dump())
        elif model is not None:
            model = with_saved_weights(copy.deepcopy(model), tensors)
        regression, others = section(tensors, "regression."), tuple(facts["unlabelled"] or ())
        return cls(
            record,
            section(tensors, "terms."),
            section(tensors, "shared."),
            model=model,
            settled=tensors.get("settled"),
            anchor=Anchor.restore(section(tensors, "anchor.")),
            own_terms=tuple(Term(**term) for term in facts.get("terms", ())),
            regression=ScoreRegression.restore(regression) if regression else None,
            unlabelled=Located(others, section(tensors, "unlabelled."), np.zeros(len(others), bool))
            if others
            else None,
        )
