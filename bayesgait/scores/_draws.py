"""A score model's draws, and their extension to new items and new annotators."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, Index, positions, take
from bayesgait.core._labels import Labels, label_counts
from bayesgait.core._runtime import CPU
from bayesgait.runs._posterior import Draws, Posterior
from bayesgait.runs._record import Located, Record, interval
from bayesgait.scores._anchor import Anchor
from bayesgait.scores._data import ScoreData, score_data
from bayesgait.scores._likelihood import Terms, habit_terms, probabilities
from bayesgait.scores._model import ScoreModel
from bayesgait.scores._regression import ScoreRegression
from bayesgait.scores._terms import Term
from bayesgait.scores._verdicts import MISLEADING, habit_table


class ScoreDraws(Posterior):
    """What tables, predictions and ArviZ are made from.

    Attributes
    ----------
    terms
        Draws of :meth:`ScoreModel.derive`'s terms, in the common unit.
    shared
        Draws of the sites that have no value per item or annotator.
    settled : (I, R) or None
        The mean scores without Monte Carlo noise, where that matters.
    anchor
        The earlier runs' scores, if this one is on their scale.
    """

    def __init__(
        self,
        record: Record,
        terms: Terms,
        shared: dict[str, Tensor],
        *,
        model: ScoreModel | None = None,
        own_terms: tuple[Term, ...] = (),
        settled: Tensor | None = None,
        regression: ScoreRegression | None = None,
        unlabelled: Located | None = None,
        anchor: Anchor | None = None,
    ) -> None:
        super().__init__(record)
        self.terms = terms
        self.shared = shared
        self.own_terms, self.settled, self.anchor = own_terms, settled, anchor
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
        return self.prepare(self.labels)

    def prepare(self, rows: Labels) -> ScoreData:
        """Any rows that have the fit's own ids, with the fit's own tastes."""
        training = rows is self.labels
        options = {"per_attribute": self.per_attribute, "taste": training and "taste" in self.terms}
        data = score_data(rows, device=CPU, terms=self.own_terms, **options)  # type: ignore[arg-type]
        return data if training else data.with_cells(self.data.cells)

    @cached_property
    def counts(self) -> np.ndarray:
        """(I, R) labels behind each score."""
        return label_counts(self.labels).T

    @cached_property
    def centre(self) -> Tensor:
        return self.centre_of(self.terms["score"])

    def centre_of(self, score: Tensor) -> Tensor:
        """(S, 1, R) the labelled items' mean score, which the labels cannot determine."""
        first = self.anchor is None or self.anchor.cohort_of(len(self.counts))[:, None] == 0
        measured = torch.from_numpy((self.counts > 0) & first).to(score.dtype)
        return torch.einsum("sir,ir->sr", score, measured / measured.sum(0).clamp_min(1))[:, None]

    @property
    def score_draws(self) -> Tensor:
        """(S, I, R) centred scores of ``labels.items``."""
        return self.terms["score"] - self.centre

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

    def lenders(self, count: int) -> Index:
        """A new annotator, in each of ``count`` draws: the known one whose habits they have in that draw.

        They are drawn evenly from those who answer in earnest. Their tastes are their own, and unknown.
        """
        table, annotators = self.annotators, len(self.labels.annotators)
        earnest = ~table["verdict"].isin(MISLEADING).to_numpy().reshape(annotators, -1).any(1)
        pool = np.flatnonzero(earnest) if earnest.any() else np.arange(annotators)
        if self.draw_count == 1:  # With no draws to spread over, take the one of middling reliability.
            order = table["reliability"].to_numpy().reshape(annotators, -1).mean(1)[pool].argsort()
            return np.full(count, pool[order[len(order) // 2]])
        return pool[np.arange(count) * len(pool) // count]

    @cached_property
    def annotators(self) -> pd.DataFrame:
        return self.annotator_table(self.record.settings.level)

    def annotator_table(self, level: float) -> pd.DataFrame:
        labels, data = self.labels, self.data
        table = habit_table(
            self.terms, data, torch.from_numpy(self.counts > 0), labels.scale, interval(level)
        )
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

    def label_probabilities(self, rows: Labels, draws: Draws) -> Tensor:
        data = self.data if rows is self.labels else self.prepare(rows)
        return probabilities({name: value[draws] for name, value in self.terms.items()}, data)
