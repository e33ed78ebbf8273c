"""A fitted model of comparisons or ratings."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import torch

from bayesgait.core._runtime import CPU
from bayesgait.runs._fit import Fit
from bayesgait.runs._record import INTERVAL
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores._prior import prior_predictive
from bayesgait.scores._ranking import probability_above, rank_table
from bayesgait.scores._verdicts import response_curves


class ScoreFit(Fit):
    """Scores of items and habits of annotators, made by :func:`bayesgait.fit` or :func:`bayesgait.load`."""

    posterior: ScorePosterior

    def scores(self) -> pd.DataFrame:
        """One row per item and attribute, best first, as in ``scores.csv``.

        Scores are centred on the labelled items, in units of a typical item's ambiguity, with 90% intervals.
        An item without labels has no rank and comes last.
        """
        return self.posterior.scores.copy()

    def annotators(self) -> pd.DataFrame:
        """One row per annotator, as in ``annotators.csv``.

        ``reliability`` is the absolute correlation between the annotator's answer and the true signal.
        """
        return self.posterior.annotators.copy()

    def response_curves(self, signals: Sequence[float], *, attribute: Hashable | None = None) -> pd.DataFrame:
        """P(answer | signal) for each annotator, with 90% intervals.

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
                    paired=self.posterior.paired,
                )
                for draws in self.posterior.draw_blocks(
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
        return probability_above(self.posterior, first, second, self.posterior.attribute_position(attribute))

    def ranks(self) -> pd.DataFrame:
        """Each labelled item's ``rank``, its 90% interval, and ``p_first``, its chance of being top."""
        return rank_table(self.posterior)

    def prior_predictive(self, *, draws: int = 20, seed: int | None = None) -> pd.DataFrame:
        """The training table once for each ``draw``, with answers from the prior. Inputs play no part."""
        return prior_predictive(self.posterior, draws, seed)
