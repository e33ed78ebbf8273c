"""The posterior of a model of comparisons or ratings."""

import copy
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri
from torch import Tensor, nn

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, positions, take
from bayesgait.core._labels import Labels, components, label_counts
from bayesgait.core._runtime import CPU
from bayesgait.inputs._input_map import prefixed, section
from bayesgait.runs._posterior import Draws, Posterior, Predictive
from bayesgait.runs._record import INTERVAL, Located, Record, Variables, with_saved_weights
from bayesgait.scores._data import ScoreData, score_data
from bayesgait.scores._likelihood import Terms, habit_terms, probabilities
from bayesgait.scores._model import ScoreModel
from bayesgait.scores._questions import answer_questions
from bayesgait.scores._regression import ScoreRegression
from bayesgait.scores._summary import score_findings
from bayesgait.scores._terms import Term, declaration
from bayesgait.scores._variables import prior_draws, score_coordinates, score_variables
from bayesgait.scores._verdicts import habit_table


class ScorePosterior(Posterior):
    def __init__(
        self,
        record: Record,
        terms: Terms,
        shared: dict[str, Tensor],
        *,
        model: ScoreModel | None = None,
        own_terms: tuple[Term, ...] = (),
        regression: ScoreRegression | None = None,
        unlabelled: Located | None = None,
    ) -> None:
        super().__init__(record)
        self.terms = terms  # Draws of ScoreModel.derive's terms.
        self.shared = shared  # Draws of the sites that have no value per item or annotator.
        self.own_terms = own_terms
        self.model, self.regression, self.unlabelled = model, regression, unlabelled

    def habits_for(self, attribute: int, draws: Draws) -> Terms:
        """Some draws of the terms, with one set of habits per annotator: those for this attribute."""
        own = slice(attribute, None, len(self.labels.attributes)) if self.per_attribute else slice(None)
        return {
            name: value[draws, own] if name in habit_terms(self.terms, self.data) else value[draws]
            for name, value in self.terms.items()
        }

    def attribute_position(self, attribute: Hashable | None) -> int:
        known = self.labels.attributes
        at = 0 if attribute is None and len(known) == 1 else int(positions(known, [attribute])[0])
        if at < 0:
            raise InputError(f"Name one of the attributes {name_list(known, 12)}.")
        return at

    @property
    def paired(self) -> bool:
        return self.labels.kind == "comparisons"

    @property
    def per_attribute(self) -> bool:
        return self.terms["acuity"].shape[1] > len(self.labels.annotators)

    @cached_property
    def data(self) -> ScoreData:
        return self._prepare(self.labels)

    def _prepare(self, rows: Labels) -> ScoreData:
        return score_data(rows, per_attribute=self.per_attribute, device=CPU, terms=self.own_terms)

    @cached_property
    def counts(self) -> np.ndarray:
        """(I, R) labels behind each score."""
        return label_counts(self.labels).T

    @cached_property
    def centre(self) -> Tensor:
        return self.centre_of(self.terms["score"])

    def centre_of(self, score: Tensor) -> Tensor:
        """(S, 1, R) the labelled items' mean score, which the labels cannot determine."""
        measured = torch.from_numpy(self.counts > 0).to(score.dtype)
        return torch.einsum("sir,ir->sr", score, measured / measured.sum(0).clamp_min(1))[:, None]

    @property
    def score_draws(self) -> Tensor:
        """(S, I, R) centred scores of ``labels.items``."""
        return self.terms["score"] - self.centre

    @cached_property
    def scores(self) -> pd.DataFrame:
        table = self.training_table
        if self.unlabelled is not None:
            table = pd.concat([table, self._new_table(self.unlabelled)], ignore_index=True)
        order = positions(self.labels.attributes, table["attribute"])
        return table.iloc[np.lexsort((-table["mean"], table["labels"] == 0, order))].reset_index(drop=True)

    @cached_property
    def training_table(self) -> pd.DataFrame:
        draws, raw = self.score_draws.numpy(), self.terms["score"].mean(0, True, dtype=torch.float64)
        mean = (raw - self.centre_of(raw))[0].numpy()
        lower, upper = np.quantile(draws, INTERVAL, axis=0)
        table = self._table(self.labels.items, mean, draws.std(0), lower, upper, self.terms["ambiguity"])
        table["labels"] = self.counts.ravel()
        table["component"] = pd.Series(components(self.labels).T.ravel(), dtype="Int64").where(
            table["labels"] > 0
        )
        ranked = table["mean"].where(table["labels"] > 0).groupby(table["attribute"])
        table["rank"] = ranked.rank(ascending=False, method="min").astype("Int64")
        return table

    def _new_table(self, new: Located) -> pd.DataFrame:
        terms = self.new_terms(new)
        draws = (terms["score"] - self.centre).numpy()
        mean, sd = draws.mean(0), np.sqrt(draws.var(0) + terms["residual"].mean(0).numpy())
        lower, upper = (mean + sd * ndtri(level) for level in INTERVAL)
        table = self._table(new.items, mean, sd, lower, upper, terms["ambiguity"])
        missing = pd.Series(pd.NA, index=table.index, dtype="Int64")
        return table.assign(labels=0, component=missing, rank=missing)

    def _table(
        self,
        items: Ids,
        mean: np.ndarray,
        sd: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        ambiguity: Tensor,
    ) -> pd.DataFrame:
        item, attribute = np.indices(mean.shape).reshape(2, -1)
        numbers = {
            "mean": mean,
            "sd": sd,
            "lower": lower,
            "upper": upper,
            "ambiguity": ambiguity.mean(0).numpy(),
        }
        if self.draw_count == 1:  # A point estimate has no interval.
            numbers |= dict.fromkeys(("sd", "lower", "upper"), np.full_like(mean, np.nan))
        ids = {"item": take(items, item), "attribute": take(self.labels.attributes, attribute)}
        return pd.DataFrame(ids | {name: value.ravel().astype(float) for name, value in numbers.items()})

    def new_terms(self, new: Located) -> Terms:
        """(S, J, R) ``score``, ``ambiguity``, and the ``residual`` variance that the draws leave out."""
        variance = self.shared["score_scale"].square()[:, None]
        if new.blocks is None or self.regression is None:
            score = self.centre.expand(-1, len(new.items), -1)
            residual = variance.expand_as(score)
        else:
            score, share = self.regression(new.blocks)
            residual = variance * share
        usual = {term.name: 0 * score for term in self.own_terms if term.dims == ("item",)}
        return usual | {
            "score": score,
            "ambiguity": score.new_ones(()).expand_as(score),
            "residual": residual,
        }

    @cached_property
    def annotators(self) -> pd.DataFrame:
        labels, data = self.labels, self.data
        cell = data.habit * data.attributes + data.attribute
        counts = cell.bincount(minlength=data.habits * data.attributes).view(data.habits, -1).float()
        grades = torch.tensor(labels.scale, dtype=torch.float32, device=CPU)
        table = habit_table(self.terms, torch.from_numpy(self.counts > 0), counts, grades, paired=self.paired)
        annotator, attribute = np.divmod(np.arange(data.habits), data.habits // len(labels.annotators))
        table.insert(0, "annotator", take(labels.annotators, annotator))
        table.insert(1, "attribute", take(labels.attributes, attribute) if self.per_attribute else "all")
        for name in ("acuity", "width", "offset"):
            table[name] = self.terms[name].mean(0).numpy()
        if self.draw_count == 1:
            table[["reliability_lower", "reliability_upper"]] = np.nan
        return table.astype(dict.fromkeys(table.select_dtypes("float32"), float))

    @property
    def items(self) -> Ids:
        return self.labels.items + (self.unlabelled.items if self.unlabelled else ())

    @property
    def draw_count(self) -> int:
        return len(self.terms["score"])

    def predict_items(self, located: Located) -> pd.DataFrame:
        table, attributes = self._new_table(located), len(self.labels.attributes)
        at = positions(self.labels.items, located.items)
        seen = np.repeat(at >= 0, attributes)
        rows = (at[at >= 0, None] * attributes + np.arange(attributes)).ravel()
        for column in table.columns[2:]:
            table.loc[seen, column] = self.training_table[column].array[rows]
        return table.assign(seen=seen, unfamiliar=np.repeat(located.unfamiliar, attributes))

    def predict_rows(self, questions: pd.DataFrame, new: Located) -> np.ndarray:
        return answer_questions(self, questions, new)

    def label_probabilities(self, rows: Labels, draws: Draws) -> Tensor:
        data = self.data if rows is self.labels else self._prepare(rows)
        return probabilities({name: value[draws] for name, value in self.terms.items()}, data)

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
        return score_findings(self.scores)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors = prefixed(self.terms, "terms.") | prefixed(self.shared, "shared.")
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
            own_terms=tuple(Term(**term) for term in facts.get("terms", ())),
            regression=ScoreRegression.restore(regression) if regression else None,
            unlabelled=Located(others, section(tensors, "unlabelled."), np.zeros(len(others), bool))
            if others
            else None,
        )
