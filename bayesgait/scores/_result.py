"""A fitted model of comparisons or ratings."""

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
from bayesgait.runs._fit import INTERVAL, Fit, Located, Record, Variables, with_saved_weights
from bayesgait.scores._data import ScoreData, score_data
from bayesgait.scores._likelihood import HABIT_TERMS, Terms, probabilities
from bayesgait.scores._model import ScoreModel
from bayesgait.scores._prior import prior_predictive
from bayesgait.scores._questions import answer_questions
from bayesgait.scores._ranking import probability_above, rank_table
from bayesgait.scores._regression import ScoreRegression
from bayesgait.scores._summary import score_findings
from bayesgait.scores._variables import prior_draws, score_coordinates, score_variables
from bayesgait.scores._verdicts import habit_table, response_curves


class ScoreFit(Fit):
    """Scores of items and habits of annotators, made by :func:`bayesgait.fit` or :func:`bayesgait.load`."""

    def __init__(
        self,
        record: Record,
        terms: Terms,
        shared: dict[str, Tensor],
        *,
        model: ScoreModel | None = None,
        regression: ScoreRegression | None = None,
        unlabelled: Located | None = None,
    ) -> None:
        super().__init__(record)
        self._terms = terms  # Draws of ScoreModel.derive's terms.
        self._shared = shared  # Draws of the sites that have no value per item or annotator.
        self._model, self._regression, self._unlabelled = model, regression, unlabelled

    def scores(self) -> pd.DataFrame:
        """One row per item and attribute, best first, as in ``scores.csv``.

        Scores are centred on the labelled items, in units of a typical item's ambiguity, with 90% intervals.
        An item without labels has no rank and comes last.
        """
        return self._scores.copy()

    def annotators(self) -> pd.DataFrame:
        """One row per annotator, as in ``annotators.csv``.

        ``reliability`` is the absolute correlation between the annotator's answer and the true signal.
        """
        return self._annotators.copy()

    def response_curves(self, signals: Sequence[float], *, attribute: Hashable | None = None) -> pd.DataFrame:
        """P(answer | signal) for each annotator, with 90% intervals.

        A signal is a difference of scores or, for ratings, a score.
        """
        at = self._attribute_position(attribute)
        signal = torch.tensor(signals, dtype=torch.float32, device=CPU)
        if not self._paired:
            signal = signal + self._centre[:, :, at]
        curves = torch.cat(
            [
                response_curves(
                    self._habits_for(at, draws),
                    signal[draws] if signal.dim() > 1 else signal,
                    at,
                    paired=self._paired,
                )
                for draws in self._draw_slices(
                    len(self.labels.annotators) * len(signals) * len(self.labels.scale)
                )
            ]
        ).numpy()
        levels = [self.labels.annotators, list(signals), self.labels.scale]
        index = pd.MultiIndex.from_product(levels, names=["annotator", "signal", "answer"])
        lower, upper = np.quantile(curves, INTERVAL, axis=0)
        columns = {"probability": curves.mean(0).ravel(), "lower": lower.ravel(), "upper": upper.ravel()}
        return pd.DataFrame(columns, index=index).reset_index()

    def probability_above(
        self, first: Hashable, second: Hashable, *, attribute: Hashable | None = None
    ) -> float:
        """The posterior probability that the item ``first`` has a higher score than ``second``."""
        return probability_above(self, first, second, self._attribute_position(attribute))

    def ranks(self) -> pd.DataFrame:
        """Each labelled item's ``rank``, its 90% interval, and ``p_first``, its chance of being top."""
        return rank_table(self)

    def prior_predictive(self, *, draws: int = 20, seed: int | None = None) -> pd.DataFrame:
        """The training table once for each ``draw``, with answers from the prior. Inputs play no part."""
        return prior_predictive(self, draws, seed)

    def _habits_for(self, attribute: int, draws: slice) -> Terms:
        """Some draws of the terms, with one set of habits per annotator: those for this attribute."""
        own = slice(attribute, None, len(self.labels.attributes)) if self._per_attribute else slice(None)
        return {
            name: value[draws, own] if name in HABIT_TERMS else value[draws]
            for name, value in self._terms.items()
        }

    def _attribute_position(self, attribute: Hashable | None) -> int:
        known = self.labels.attributes
        at = 0 if attribute is None and len(known) == 1 else int(positions(known, [attribute])[0])
        if at < 0:
            raise InputError(f"Name one of the attributes {name_list(known, 12)}.")
        return at

    @property
    def _paired(self) -> bool:
        return self.labels.kind == "comparisons"

    @property
    def _per_attribute(self) -> bool:
        return self._terms["acuity"].shape[1] > len(self.labels.annotators)

    @cached_property
    def _data(self) -> ScoreData:
        return score_data(self.labels, per_attribute=self._per_attribute, device=CPU)

    @cached_property
    def _counts(self) -> np.ndarray:
        """(I, R) labels behind each score."""
        return label_counts(self.labels).T

    @cached_property
    def _centre(self) -> Tensor:
        return self._centre_of(self._terms["score"])

    def _centre_of(self, score: Tensor) -> Tensor:
        """(S, 1, R) the labelled items' mean score, which the labels cannot determine."""
        measured = torch.from_numpy(self._counts > 0).to(score.dtype)
        return torch.einsum("sir,ir->sr", score, measured / measured.sum(0).clamp_min(1))[:, None]

    @property
    def _score_draws(self) -> Tensor:
        """(S, I, R) centred scores of ``labels.items``."""
        return self._terms["score"] - self._centre

    @cached_property
    def _scores(self) -> pd.DataFrame:
        table = self._training_table
        if self._unlabelled is not None:
            table = pd.concat([table, self._new_table(self._unlabelled)], ignore_index=True)
        order = positions(self.labels.attributes, table["attribute"])
        return table.iloc[np.lexsort((-table["mean"], table["labels"] == 0, order))].reset_index(drop=True)

    @cached_property
    def _training_table(self) -> pd.DataFrame:
        draws, raw = self._score_draws.numpy(), self._terms["score"].mean(0, True, dtype=torch.float64)
        mean = (raw - self._centre_of(raw))[0].numpy()
        lower, upper = np.quantile(draws, INTERVAL, axis=0)
        table = self._table(self.labels.items, mean, draws.std(0), lower, upper, self._terms["ambiguity"])
        table["labels"] = self._counts.ravel()
        table["component"] = pd.Series(components(self.labels).T.ravel(), dtype="Int64").where(
            table["labels"] > 0
        )
        ranked = table["mean"].where(table["labels"] > 0).groupby(table["attribute"])
        table["rank"] = ranked.rank(ascending=False, method="min").astype("Int64")
        return table

    def _new_table(self, new: Located) -> pd.DataFrame:
        terms = self._new_terms(new)
        draws = (terms["score"] - self._centre).numpy()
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
        if self._draw_count == 1:  # A point estimate has no interval.
            numbers |= dict.fromkeys(("sd", "lower", "upper"), np.full_like(mean, np.nan))
        ids = {"item": take(items, item), "attribute": take(self.labels.attributes, attribute)}
        return pd.DataFrame(ids | {name: value.ravel().astype(float) for name, value in numbers.items()})

    def _new_terms(self, new: Located) -> Terms:
        """(S, J, R) ``score``, ``ambiguity``, and the ``residual`` variance that the draws leave out."""
        variance = self._shared["score_scale"].square()[:, None]
        if new.blocks is None or self._regression is None:
            score = self._centre.expand(-1, len(new.items), -1)
            residual = variance.expand_as(score)
        else:
            score, share = self._regression(new.blocks)
            residual = variance * share
        return {"score": score, "ambiguity": score.new_ones(()).expand_as(score), "residual": residual}

    @cached_property
    def _annotators(self) -> pd.DataFrame:
        labels, data = self.labels, self._data
        cell = data.habit * data.attributes + data.attribute
        counts = cell.bincount(minlength=data.habits * data.attributes).view(data.habits, -1).float()
        grades = torch.tensor(labels.scale, dtype=torch.float32, device=CPU)
        table = habit_table(
            self._terms, torch.from_numpy(self._counts > 0), counts, grades, paired=self._paired
        )
        annotator, attribute = np.divmod(np.arange(data.habits), data.habits // len(labels.annotators))
        table.insert(0, "annotator", take(labels.annotators, annotator))
        table.insert(1, "attribute", take(labels.attributes, attribute) if self._per_attribute else "all")
        for name in ("acuity", "width", "offset"):
            table[name] = self._terms[name].mean(0).numpy()
        if self._draw_count == 1:
            table[["reliability_lower", "reliability_upper"]] = np.nan
        return table.astype(dict.fromkeys(table.select_dtypes("float32"), float))

    @property
    def _items(self) -> Ids:
        return self.labels.items + (self._unlabelled.items if self._unlabelled else ())

    @property
    def _draw_count(self) -> int:
        return len(self._terms["score"])

    def _predict_items(self, located: Located) -> pd.DataFrame:
        table, attributes = self._new_table(located), len(self.labels.attributes)
        at = positions(self.labels.items, located.items)
        seen = np.repeat(at >= 0, attributes)
        rows = (at[at >= 0, None] * attributes + np.arange(attributes)).ravel()
        for column in table.columns[2:]:
            table.loc[seen, column] = self._training_table[column].array[rows]
        return table.assign(seen=seen, unfamiliar=np.repeat(located.unfamiliar, attributes))

    def _predict_rows(self, questions: pd.DataFrame, new: Located) -> np.ndarray:
        return answer_questions(self, questions, new)

    def _label_probabilities(self, rows: Labels, draws: slice) -> Tensor:
        data = (
            self._data
            if rows is self.labels
            else score_data(rows, per_attribute=self._per_attribute, device=CPU)
        )
        return probabilities({name: value[draws] for name, value in self._terms.items()}, data)

    def _variables(self) -> Variables:
        return score_variables(self, self._terms, self._shared)

    def _prior_variables(self, count: int) -> Variables:
        return score_variables(self, *prior_draws(self, count))

    def _coordinates(self) -> dict[str, Sequence[Hashable]]:
        return score_coordinates(self)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"scores.csv": self._scores, "annotators.csv": self._annotators}

    def _findings(self) -> list[str]:
        return score_findings(self._scores)

    def _state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors = prefixed(self._terms, "terms.") | prefixed(self._shared, "shared.")
        if self._model is not None:
            tensors |= prefixed(self._model.state_dict(), "model.")
        if self._regression is not None:
            tensors |= prefixed(self._regression.state(), "regression.")
        if self._unlabelled is not None:
            tensors |= prefixed(self._unlabelled.blocks or {}, "unlabelled.")
        return tensors, {"unlabelled": self._unlabelled and self._unlabelled.items}

    @classmethod
    def _restore(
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
            regression=ScoreRegression.restore(regression) if regression else None,
            unlabelled=Located(others, section(tensors, "unlabelled."), np.zeros(len(others), bool))
            if others
            else None,
        )
