"""The posterior of a model of scores, as runs, checks and analyses ask it."""

import copy
from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from bayesgait.core._errors import InputError
from bayesgait.core._ids import positions
from bayesgait.inputs._input_map import prefixed, section
from bayesgait.runs._labels import labels_state, restored_labels
from bayesgait.runs._posterior import Predictive
from bayesgait.runs._record import Located, Record, Variables, with_saved_weights
from bayesgait.scores.model._declare import nodes
from bayesgait.scores.model._model import ScoreModel
from bayesgait.scores.model._terms import declaration, declared, is_gaussian
from bayesgait.scores.results import _tables
from bayesgait.scores.results._camps import Camps
from bayesgait.scores.results._cautions import convergence_cautions, score_cautions
from bayesgait.scores.results._contexts import context_cautions
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._effects import Effects, effect_cautions
from bayesgait.scores.results._published import Anchor
from bayesgait.scores.results._questions import answer_questions
from bayesgait.scores.results._regression import ScoreRegression
from bayesgait.scores.results._summary import effect_findings, score_findings
from bayesgait.scores.results._variables import prior_draws, score_coordinates, score_variables
from bayesgait.scores.results._verdicts import annotator_table
from bayesgait.scores.study._study import Study


class ScorePosterior(ScoreDraws):
    @cached_property
    def scores(self) -> pd.DataFrame:
        settings = self.record.settings
        return _tables.score_table(self, self.training_table, settings.level, total=settings.total)

    @cached_property
    def training_table(self) -> pd.DataFrame:
        """A row for each of ``labels.items`` and attribute, in their order."""
        return _tables.training_table(self, self.record.settings.level)

    @cached_property
    def effects(self) -> Effects | None:
        """None if the study has no fixed effects."""
        layout = self.study.layout
        return Effects.of(self) if layout.effects.names or layout.shifts.names else None

    @cached_property
    def camps(self) -> Camps | None:
        return Camps.of(self, self.record.settings.level)

    def everyone(self, level: float | None = None) -> pd.DataFrame:
        """The annotators of all tables, with a column ``table`` if there are several."""
        tables = [own.annotators if level is None else annotator_table(own, level) for own in self.by_table]
        if self.camps is not None:
            tables = [
                table.assign(camp=self.camps.members["camp"].array.repeat(self.data.sets)) for table in tables
            ]
        if not self.others:
            return tables[0].copy()
        named = [table.assign(table=name) for table, name in zip(tables, self.study.names, strict=True)]
        return pd.concat(named).query("labels > 0").reset_index(drop=True)

    @cached_property
    def cautions(self) -> list[str]:
        found = [*convergence_cautions(self.record), *self.study.cautions]
        found += self.anchor.cautions(self.labels) if self.anchor else []
        for own in self.by_table:
            found += score_cautions(own) + context_cautions(own)
        return list(dict.fromkeys(found + effect_cautions(self)))

    def predict_items(self, located: Located) -> pd.DataFrame:
        table = _tables.new_table(self, located, self.record.settings.level)
        at, attributes = positions(self.labels.items, located.items), len(self.labels.attributes)
        seen, rows = np.repeat(at >= 0, attributes), nodes(at[at >= 0], attributes).numpy()
        for column in table.columns[2:]:
            table.loc[seen, column] = self.training_table[column].array[rows]
        return table.assign(seen=seen, unfamiliar=np.repeat(located.unfamiliar, attributes))

    def predict_rows(self, questions: pd.DataFrame, new: Located) -> np.ndarray:
        return answer_questions(self, questions, new)

    def variables(self) -> Variables:
        found = score_variables(self, self.terms, self.shared)
        if self.effects is not None:
            found["effect"] = (("term", "attribute"), torch.from_numpy(self.effects.scores).float())
        return found

    def prior(self, count: int) -> tuple[Variables, Predictive]:
        terms, shared = prior_draws(self, count)
        return score_variables(self, terms, shared), partial(self.predictive, terms=terms)

    def log_priors(self) -> dict[str, Tensor]:
        return {name: values.sum(1) for name, values in self.log_prior.items()}

    def described_priors(self) -> dict[str, str]:
        return self.priors

    def coordinates(self) -> dict[str, Sequence[Hashable]]:
        return score_coordinates(self)

    def tables(self) -> dict[str, pd.DataFrame]:
        level = self.record.settings.level
        found = {"scores.csv": self.scores, "annotators.csv": self.everyone()}
        if self.effects is not None:
            found["effects.csv"] = self.effects.table(level)
        if self.camps is not None:
            found["disputed.csv"] = self.camps.disputed
        if "subject_score" in self.shared:
            found["subjects.csv"] = _tables.subject_table(self, level)
        if (ratings := _tables.rated(self)) is not None:
            found["prevalence.csv"] = _tables.prevalence_table(ratings, level)
        return found

    def findings(self) -> list[str]:
        level = self.record.settings.level
        lines = effect_findings(self.effects.table(level), level) if self.effects else []
        lines += self.anchor.findings(self.labels, self.score_draws, level) if self.anchor else []
        return lines + score_findings(self, self.scores) + ([self.camps.finding()] if self.camps else [])

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, tables = _draws_state(self), list[dict[str, Any]]()
        for at, labels in enumerate(self.study.tables[1:], 1):
            rows, facts = labels_state(labels)
            tensors, tables = tensors | prefixed(rows, f"labels{at}."), [*tables, facts]
        tensors |= prefixed(self.conditioned, "conditioned.")
        if self.anchor is not None:
            tensors |= prefixed(self.anchor.state(), "anchor.")
        if self.model is not None:
            tensors |= prefixed(self.model.state_dict(), "model.")
        if self.unlabelled is not None:
            tensors |= prefixed(self.unlabelled.blocks or {}, "unlabelled.")
        return tensors, {
            "unlabelled": self.unlabelled and self.unlabelled.items,
            "terms": [*map(declaration, self.own_terms)],
            "whole_model": type(self.model) is ScoreModel and all(map(is_gaussian, self.model.terms)),
            "study": self.study.facts(),
            "tables": tables,
            "priors": self.priors,
        }

    @classmethod
    def restore(
        cls, record: Record, tensors: dict[str, Tensor], facts: dict[str, Any], model: nn.Module | None
    ) -> Self:
        if model is not None and not isinstance(model, ScoreModel):
            raise InputError("The model of a run of scores is a bayesgait.models.ScoreModel.")
        terms = tuple(declared(**term) for term in facts.get("terms", ()))
        if "model" not in record.custom or (model is None and facts.get("whole_model")):
            model = ScoreModel(terms=terms, **record.settings.scores.model_dump())
        elif model is not None:
            model = with_saved_weights(copy.deepcopy(model), tensors)
        tables = [
            restored_labels(section(tensors, f"labels{at}."), own)
            for at, own in enumerate(facts.get("tables", ()), 1)
        ]
        others = tuple(facts["unlabelled"] or ())
        unlabelled = Located(others, section(tensors, "unlabelled."), np.zeros(len(others), bool))
        common: dict[str, Any] = {
            "study": Study.restore((record.labels, *tables), facts.get("study", {})),
            "model": model,
            "anchor": Anchor.restore(section(tensors, "anchor.")),
            "own_terms": terms,
            "conditioned": section(tensors, "conditioned."),
            "unlabelled": unlabelled if others else None,
            "priors": facts.get("priors", {}),
        }

        def restored(own: dict[str, Tensor], at: int = 0) -> Any:
            found = cls(record, section(own, "terms."), section(own, "shared."), at=at, **common)
            found.log_prior, later = section(own, "log_prior."), range(1, 1 if at else 1 + len(tables))
            found.others = tuple(restored(section(own, f"table{other}."), other) for other in later)
            if regression := section(own, "regression."):
                found.regression = ScoreRegression.restore(regression)
            found.labels_alone = restored(alone) if (alone := section(own, "alone.")) else None
            return found

        return restored(tensors)


def _draws_state(own: ScoreDraws) -> dict[str, Tensor]:
    tensors = prefixed(own.terms, "terms.") | prefixed(own.shared, "shared.")
    tensors |= prefixed(own.log_prior, "log_prior.")
    tensors |= prefixed(own.regression.state(), "regression.") if own.regression else {}
    for other in own.others:
        tensors |= prefixed(_draws_state(other), f"table{other.at}.")
    return tensors | (prefixed(_draws_state(own.labels_alone), "alone.") if own.labels_alone else {})
