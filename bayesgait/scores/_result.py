"""A fitted model of scores."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids, absent, positions
from bayesgait.core._labels import ANSWER_COLUMN, Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import CPU, isolated
from bayesgait.inputs._sources import given_kind
from bayesgait.runs._fit import Fit
from bayesgait.runs._reading import read_like
from bayesgait.runs._record import Located
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores.model._likelihood import Answers
from bayesgait.scores.results import _tables
from bayesgait.scores.results._columns import described, grid
from bayesgait.scores.results._prediction import Prediction, prediction
from bayesgait.scores.results._questions import with_items
from bayesgait.scores.results._variables import prior_draws
from bayesgait.scores.results._verdicts import response_curves
from bayesgait.scores.study._read import described_items
from bayesgait.scores.study._study import components
from bayesgait.scores.study._variables import column_named

_MOST_FRESH = 20_000


class ScoreFit(Fit):
    """Scores of items and habits of annotators, made by :func:`bayesgait.fit` or :func:`bayesgait.load`."""

    posterior: ScorePosterior

    def scores(self, *, level: float | None = None, total: bool | None = None) -> pd.DataFrame:
        """One row per item and attribute, best first, as in ``scores.csv``.

        A score is the mean perception of the population that the annotators come from. Scores are centred on
        the labelled items, in units of a typical item's ambiguity. An item without labels has no rank and
        comes last. Ratings also get the ``grade`` expected from a typical annotator.

        Parameters
        ----------
        level
            Of the intervals. By default the fit's, which is 0.9 unless it was set.
        total
            For ratings, add a row with each item's grades summed over the attributes.
        """
        if level is None and total is None:
            return self.posterior.scores.copy()
        level, total = self._level(level), self.posterior.record.settings.total if total is None else total
        training = _tables.training_table(self.posterior, level)
        return _tables.score_table(self.posterior, training, level, total=total)

    def annotators(self, *, level: float | None = None) -> pd.DataFrame:
        """One row per annotator, as in ``annotators.csv``.

        ``reliability`` is the absolute correlation between the annotator's answer and the true signal. With
        tastes, ``consistency`` is that with the signal as they see it, and ``taste`` is the sd of their
        tastes, in units of the scores' sd.
        """
        return self.posterior.everyone(level)

    def effects(self, *, level: float | None = None) -> pd.DataFrame:
        """The formula's effects, as in ``effects.csv``. :func:`bayesgait.contrast` has their draws too."""
        if self.posterior.effects is None:
            raise InputError("This run has no effects. Fit it with --items and --formula, or use `contrast`.")
        return self.posterior.effects.table(self._level(level))

    def subjects(self, *, level: float | None = None) -> pd.DataFrame:
        """One row per subject and attribute, as in ``subjects.csv``."""
        if "subject_score" not in self.posterior.shared:
            raise InputError(
                "This run has no subjects with several items. Fit it with --items and --subject."
            )
        return _tables.subject_table(self.posterior, self._level(level))

    def prevalence(self, *, level: float | None = None) -> pd.DataFrame:
        """The share of subjects like these who would get each grade or more, as in ``prevalence.csv``."""
        return _tables.prevalence_table(self.posterior.of_kind("ratings"), self._level(level))

    def predict_jointly(
        self,
        *,
        labels: Any = None,
        items: Any = None,
        videos: Any = None,
        device: str = "auto",
        progress: Progress = silent,
        **inputs: Any,
    ) -> Prediction:
        """As :meth:`predict` for items, with their subjects' scores and the joint draws too."""
        runtime, table = self.posterior.runtime(device, progress), self._described(items)
        fresh, named = (None, ()) if labels is None else self._fresh(labels)
        with self._sources(inputs, videos, device, progress) as sources:
            if fresh is None or given_kind(sources):
                new = self._located(sources, table, inputs.get("item_depth"), runtime)
            else:
                new = self._without_inputs([*named, *absent(() if table is None else table["item"], named)])
        self.posterior.without_inputs(absent(named, new.items))
        return prediction(self.posterior, replace(new, table=table), fresh)

    def _fresh(self, source: Any) -> tuple[Labels, Ids]:
        """Labels to update from, and the new items that they name."""
        self._need_draws("prior for new labels to update")
        labels = read_like(self.posterior, source)
        if not (named := absent(labels.items, self.labels.items)) or len(labels) > _MOST_FRESH:
            why = f"there are over {_MOST_FRESH:,}" if named else "every item in them was in training"
            raise InputError(f"These labels need a refit, since {why}. Use `fit --add-to`.")
        self.posterior.warn_of_strangers((), labels.annotators)
        return labels, named

    def _without_inputs(self, items: list[Hashable]) -> Located:
        """The run may have had their inputs, though they had no labels then."""
        stored = self.posterior.unlabelled
        if stored is None:
            new = self.posterior.without_inputs(absent(items, self.labels.items))
            return replace(new, unfamiliar=~new.unfamiliar)
        at = positions(stored.items, items)
        return stored.select(at[at >= 0])

    def _described(self, items: Any) -> pd.DataFrame | None:
        if items is None:
            return None
        table, layout = described_items(items), self.posterior.study.layout
        if len(layout.described.columns) == 1:
            raise InputError(
                "This run was fitted without subjects or a formula, so it cannot use a table of items."
            )
        if missing := [name for name in layout.described if column_named(table, name) is None]:
            raise InputError(
                f"The table of items lacks the columns {name_list(missing)}, which the run's had."
            )
        return table

    def tastes(self, *, level: float | None = None) -> pd.DataFrame:
        """How far above its score each annotator sees each item that they judged more than once."""
        return _tables.taste_table(self.posterior, self._level(level))

    def _level(self, level: float | None) -> float:
        return self.posterior.record.settings.level if level is None else level

    def _need_draws(self, what: str) -> None:
        if self.posterior.draw_count == 1:
            raise InputError(f"This run is a point estimate, so it has no {what}. Refit with --engine svi.")

    def response_curves(
        self, signals: Sequence[float], *, attribute: Hashable | None = None, level: float | None = None
    ) -> pd.DataFrame:
        """P(answer | signal) for each annotator, with intervals.

        A signal is a difference of scores or, for ratings, a score.
        """
        posterior, labels, observation = self.posterior, self.labels, self.posterior.data.observation
        at = posterior.attribute_position(attribute)
        signal = torch.tensor(signals, dtype=torch.float32, device=CPU)
        signal = signal + posterior.centre[:, :, at] * (not posterior.paired)
        size = len(labels.annotators) * max(len(signals), len(labels.scale)) * len(labels.scale)
        curves = [
            response_curves(posterior.habits_for(at, draws), signal[draws], at, observation)
            for draws in posterior.draw_blocks(size)
        ]
        table = grid(annotator=labels.annotators, signal=signals, answer=observation.answer_values(labels))
        return table.assign(**described("probability", torch.cat(curves), self._level(level)))

    def probability_above(
        self, first: Hashable, second: Hashable, *, attribute: Hashable | None = None
    ) -> float:
        """The posterior probability that the item ``first`` has a higher score than ``second``."""
        posterior, column = self.posterior, self.posterior.attribute_position(attribute)
        self._need_draws("probabilities")
        if ((at := positions(posterior.items, [first, second])) < 0).any():
            raise InputError(f"The run has no item {str((first, second)[at.argmin()])!r}.")
        if at[0] == at[1]:
            return 0.0
        terms, residual = {"score": posterior.score_draws + posterior.centre}, np.zeros(1)
        if posterior.unlabelled is not None and at.max() >= len(self.labels.items):
            # An item with inputs but no labels has a Gaussian remainder beside its draws.
            terms = with_items(posterior.terms | terms, [posterior.new_terms(posterior.unlabelled)])
            residual = terms["residual"][:, at, column].sum(1).numpy()
        elif posterior.record.inputs is None:
            parts = components(posterior.study)[column, at]
            if parts[0] != parts[1] or not parts.all():
                pair = f"{str(first)!r} with {str(second)!r}"
                warn(f"No chain of labels links {pair}: only the prior compares them.")
        one, other = terms["score"][:, at, column].numpy().T
        return float(ndtr((one - other) / np.sqrt(residual + 1e-20)).mean())

    def ranks(self, *, level: float | None = None) -> pd.DataFrame:
        """Each labelled item's ``rank``, its interval, and ``p_first``, its chance of being top."""
        self._need_draws("probabilities")
        return _tables.rank_table(self.posterior, self.posterior.training_table, self._level(level))

    def prior_predictive(self, *, draws: int = 20, seed: int | None = None) -> pd.DataFrame:
        """The training table once for each ``draw``, with answers from the prior. Inputs play no part."""
        self._need_draws("prior")
        if draws < 1:
            raise InputError(f"Ask for one draw or more, not {draws}.")
        posterior, labels = self.posterior, self.labels
        with isolated(posterior.record.settings.seed if seed is None else seed):
            priors = (prior_draws(posterior, 1)[0] for _ in range(draws))
            answers = [Answers(terms, posterior.data).sample()[0] for terms in priors]
        table = pd.concat([labels.to_frame()] * draws, ignore_index=True)
        table[ANSWER_COLUMN[labels.kind]] = np.array(labels.scale)[torch.cat(answers).numpy()]
        table.insert(0, "draw", np.repeat(np.arange(draws), len(labels)))
        return table
