"""A score model's draws, as one of the study's tables sees them."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, Index, positions
from bayesgait.core._labels import Labels, label_counts
from bayesgait.runs._posterior import Draws, Posterior
from bayesgait.runs._record import Located, Record
from bayesgait.scores.model._blocks import Sites
from bayesgait.scores.model._data import ScoreData, Table
from bayesgait.scores.model._likelihood import HABITS, Answers, log_likelihood, probabilities
from bayesgait.scores.model._model import ScoreModel
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.model._prepare import asking, prepare
from bayesgait.scores.model._terms import Term
from bayesgait.scores.results._new_items import Unknowns
from bayesgait.scores.results._published import Anchor
from bayesgait.scores.results._regression import ScoreRegression
from bayesgait.scores.results._verdicts import MISLEADING, annotator_table
from bayesgait.scores.study._study import Study


@dataclass(eq=False, repr=False)
class ScoreDraws(Posterior):
    """What tables, predictions and ArviZ are made from.

    Attributes
    ----------
    terms, shared
        Draws of the likelihood's terms and of the other sites, in the unit of this table's annotators.
    at, others
        This table's position in the study; and for the first, the same fit as the others see it.
    labels_alone
        With inputs and a formula, the fit without the inputs, from which the effects are read.
    anchor
        The earlier runs' scores, if this one is on their scale.
    conditioned
        The values that ``pyro.condition`` gave to sites.
    log_prior, priors
        The (S, n) log densities of the priors at the top of the hierarchy, and those priors as text.
    """

    record: Record
    terms: Terms
    shared: Sites
    study: Study
    model: ScoreModel | None = None
    own_terms: tuple[Term, ...] = ()
    regression: ScoreRegression | None = None
    unlabelled: Located | None = None
    anchor: Anchor | None = None
    at: int = 0
    others: tuple[Self, ...] = ()
    labels_alone: Self | None = None
    conditioned: Sites = field(default_factory=dict)
    log_prior: Sites = field(default_factory=dict)
    priors: dict[str, str] = field(default_factory=dict)
    labels: Labels = field(init=False)

    def __post_init__(self) -> None:
        self.record = replace(self.record, labels=self.study.tables[self.at])
        self.labels = self.record.labels

    @property
    def by_table(self) -> tuple[Self, ...]:
        return (self, *self.others)

    def model_for(self, purpose: str) -> ScoreModel:
        """A run stores a model whole only if it is the usual one, with any Gaussian terms."""
        if self.model is None:
            raise InputError(f"{purpose} needs this run's own model: pass bayesgait.load(path, model=...).")
        return self.model

    @cached_property
    def prepared(self) -> ScoreData:
        """The model's argument, but for any GP."""
        used = {"per_attribute": self.per_attribute, "taste": "taste" in self.terms, "trusted": ()}
        with torch.device("cpu"):
            return prepare(self.study, self.record.settings.scores.model_copy(update=used), self.own_terms)

    @property
    def data(self) -> Table:
        return self.prepared.tables[self.at]

    def prepare(self, rows: Labels) -> Table:
        """Any rows that have the fit's own ids."""
        if rows is self.labels:
            return self.data
        return asking(self.data, self.study.layout.questions(rows), rows)

    @property
    def habits(self) -> list[str]:
        """The names of the built-in terms that have a value for each annotator."""
        return [name for name in HABITS if name in self.terms]

    def terms_at(self, draws: Draws) -> Terms:
        return {name: value[draws] for name, value in self.terms.items()}

    def habits_for(self, attribute: int, draws: Draws) -> Terms:
        """Some draws of the terms, with one set of habits per annotator: those for this attribute."""
        own = slice(attribute, None, len(self.labels.attributes)) if self.per_attribute else slice(None)
        return self.terms_at(draws) | {name: self.terms[name][draws, own] for name in self.habits}

    def attribute_position(self, attribute: Hashable | None) -> int:
        known = self.labels.attributes
        at = 0 if attribute is None and len(known) == 1 else int(positions(known, [attribute])[0])
        if at < 0:
            raise InputError(f"Name one of the attributes {name_list(known, 12)}.")
        return at

    @property
    def paired(self) -> bool:
        """Whether the labels tell only differences between items, and so give no grades."""
        return self.labels.kind != "ratings"

    @property
    def per_attribute(self) -> bool:
        return self.terms["acuity"].shape[1] > len(self.labels.annotators)

    @cached_property
    def counts(self) -> np.ndarray:
        """(I, R) labels behind each score, in all tables."""
        return sum(label_counts(table).T for table in self.study.tables)  # type: ignore[return-value]

    @cached_property
    def centre(self) -> Tensor:
        return self.centre_of(self.shared.get("score", self.terms["score"]))

    def centre_of(self, score: Tensor) -> Tensor:
        """(S, 1, R) the labelled items' mean score, which the labels cannot determine."""
        first = self.anchor is None or self.anchor.cohort_of(len(self.counts))[:, None] == 0
        measured = torch.from_numpy((self.counts > 0) & first).to(score.dtype)
        return torch.einsum("sir,ir->sr", score, measured / measured.sum(0).clamp_min(1))[:, None]

    @property
    def score_draws(self) -> Tensor:
        """(S, I, R) centred scores of ``labels.items``."""
        return self.shared.get("score", self.terms["score"]) - self.centre

    def new_terms(self, new: Located) -> Terms:
        """(S, J, R) ``score``, ``ambiguity``, and the ``residual`` variance that the draws leave out."""
        unknowns = Unknowns.of(self, new)
        ambiguity = self.usual_ambiguity if self.draw_count > 1 else unknowns.known.new_ones(())
        residual = torch.stack([sd.square() for _, sd in unknowns.parts]).sum(0)
        return {"score": unknowns.known, "ambiguity": ambiguity.expand_as(residual), "residual": residual}

    @property
    def usual_ambiguity(self) -> Tensor:
        """(S, 1, R)."""
        return self.terms["ambiguity"].log().mean(1, True).exp()

    def lenders(self, count: int) -> Index:
        """A new annotator, in each of ``count`` draws: the known one whose habits they have in that draw.

        They are drawn evenly from those who answer in earnest. Their tastes are their own, and unknown.
        """
        table, annotators = self.annotators, len(self.labels.annotators)
        present = table["labels"].to_numpy().reshape(annotators, -1).any(1)
        earnest = present & ~table["verdict"].isin(MISLEADING).to_numpy().reshape(annotators, -1).any(1)
        pool = np.flatnonzero(earnest if earnest.any() else present)
        if self.draw_count == 1:  # With no draws to spread over, take the one of middling reliability.
            order = table["reliability"].to_numpy().reshape(annotators, -1).mean(1)[pool].argsort()
            return np.full(count, pool[order[len(order) // 2]])
        return pool[np.arange(count) * len(pool) // count]

    def lent_habits(self, draws: Index) -> Terms:
        """A new annotator's habits in these draws, shaped as those of a study with one annotator."""
        lenders, shape = self.lenders(len(draws)), (len(self.labels.annotators), -1)
        return {name: self.terms[name].unflatten(1, shape)[draws, lenders] for name in self.habits}

    @cached_property
    def annotators(self) -> pd.DataFrame:
        return annotator_table(self, self.record.settings.level)

    @property
    def items(self) -> Ids:
        return self.labels.items + (self.unlabelled.items if self.unlabelled else ())

    @property
    def draw_count(self) -> int:
        return len(self.terms["score"])

    def label_probabilities(self, rows: Labels, draws: Draws) -> Tensor:
        return probabilities(self.terms_at(draws), self.prepare(rows))

    def log_likelihood(self, draws: Draws) -> Tensor:
        return log_likelihood(self.terms_at(draws), self.data)

    def predictive(self, draws: Draws, terms: Terms | None = None) -> Tensor:
        """The answers are drawn here already, because a ranking's rows depend on each other."""
        answers = Answers({name: value[draws] for name, value in (terms or self.terms).items()}, self.data)
        return torch.nn.functional.one_hot(answers.sample(), self.data.grades).float()
