"""A fitted model of scores."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, absent, positions
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import CPU
from bayesgait.inputs._sources import given_kind
from bayesgait.runs._fit import Fit
from bayesgait.runs._reading import read_like
from bayesgait.runs._record import Located, interval
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores.results._prediction import Prediction, prediction
from bayesgait.scores.results._prior import prior_predictive
from bayesgait.scores.results._ranking import probability_above, rank_table
from bayesgait.scores.results._tables import (
    prevalence_table,
    score_table,
    subject_table,
    taste_table,
    training_table,
)
from bayesgait.scores.results._verdicts import response_curves
from bayesgait.scores.study._read import described_items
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
        return score_table(self.posterior, training_table(self.posterior, level), level, total=total)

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
        return subject_table(self.posterior, self._level(level))

    def prevalence(self, *, level: float | None = None) -> pd.DataFrame:
        """The share of subjects like these who would get each grade or more, as in ``prevalence.csv``."""
        return prevalence_table(self.posterior.of_kind("ratings"), self._level(level))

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
        if self.posterior.draw_count == 1:
            raise InputError("This run is a point estimate, so it has no prior for new labels to update.")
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
        table, layout = described_items(items, ()), self.posterior.study.layout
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
        return taste_table(self.posterior, self._level(level))

    def _level(self, level: float | None) -> float:
        return self.posterior.record.settings.level if level is None else level

    def response_curves(
        self, signals: Sequence[float], *, attribute: Hashable | None = None, level: float | None = None
    ) -> pd.DataFrame:
        """P(answer | signal) for each annotator, with intervals.

        A signal is a difference of scores or, for ratings, a score.
        """
        at = self.posterior.attribute_position(attribute)
        signal = torch.tensor(signals, dtype=torch.float32, device=CPU)
        if not self.posterior.paired:
            signal = signal + self.posterior.centre[:, :, at]
        curves = torch.cat(
            [
                response_curves(
                    self.posterior.habits_for(at, draws),
                    signal[draws] if signal.dim() > 1 else signal,
                    at,
                    self.posterior.data.observation,
                )
                for draws in self.posterior.draw_blocks(
                    len(self.labels.annotators)
                    * max(len(signals), len(self.labels.scale))
                    * len(self.labels.scale)
                )
            ]
        ).numpy()
        levels = [
            self.labels.annotators,
            list(signals),
            self.posterior.data.observation.answer_values(self.labels),
        ]
        index = pd.MultiIndex.from_product(levels, names=["annotator", "signal", "answer"])
        lower, upper = np.quantile(curves, interval(self._level(level)), axis=0)
        columns = {"probability": curves.mean(0).ravel(), "lower": lower.ravel(), "upper": upper.ravel()}
        return pd.DataFrame(columns, index=index).reset_index()

    def probability_above(
        self, first: Hashable, second: Hashable, *, attribute: Hashable | None = None
    ) -> float:
        """The posterior probability that the item ``first`` has a higher score than ``second``."""
        return probability_above(self.posterior, first, second, self.posterior.attribute_position(attribute))

    def ranks(self, *, level: float | None = None) -> pd.DataFrame:
        """Each labelled item's ``rank``, its interval, and ``p_first``, its chance of being top."""
        return rank_table(self.posterior, self._level(level))

    def prior_predictive(self, *, draws: int = 20, seed: int | None = None) -> pd.DataFrame:
        """The training table once for each ``draw``, with answers from the prior. Inputs play no part."""
        return prior_predictive(self.posterior, draws, seed)
