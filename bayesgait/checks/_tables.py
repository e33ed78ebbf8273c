"""Each label table of a run, as a fit of that table alone. Rankings become the pairs that they order."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesgait.checks._alarms import Family
from bayesgait.checks._questions import pairs_within
from bayesgait.core._ids import Index
from bayesgait.core._labels import Labels
from bayesgait.runs._fit import Fit
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.model._likelihood import Answers
from bayesgait.scores.study._study import with_ids

_REACH, _SIMULATED = 10, 16
_PLACES = {-1: "below", 0: "tied", 1: "above"}


def tables_of(fit: Fit) -> list[Fit]:
    if not isinstance(fit, ScoreFit) or (not fit.posterior.others and fit.labels.ranking is None):
        return [fit]
    return [(TableFit if own.labels.ranking is None else RankingsFit)(own) for own in fit.posterior.by_table]


class TableFit(ScoreFit):
    """Its ``labels`` list only the table's own annotators and attributes, and its posterior's list all."""

    @cached_property
    def labels(self) -> Labels:
        labels = self.posterior.labels
        annotators = tuple(labels.annotators[at] for at in np.unique(labels.annotator))
        attributes = tuple(labels.attributes[at] for at in np.unique(labels.attribute))
        return with_ids(labels, labels.items, annotators, attributes)

    def annotators(self, *, level: float | None = None) -> pd.DataFrame:
        return self.posterior.annotators.query("labels > 0")


class RankingsFit(TableFit):
    """Pairs are only a way to look at rankings. Replicates are drawn whole, and then parted alike."""

    @cached_property
    def _rows(self) -> Index:
        """(2, P) in the order of the items' ids. In a long ranking, an item meets only the next few."""
        labels = self.posterior.labels
        assert labels.ranking is not None
        order = np.lexsort((labels.item, labels.ranking))
        left, right = pairs_within(labels.ranking[order])
        return order[np.stack([left, right])[:, right - left <= _REACH]]

    def _signs(self, ranks: Index) -> Index:
        return np.sign(ranks[..., self._rows[1]] - ranks[..., self._rows[0]])

    @cached_property
    def labels(self) -> Labels:
        rankings, (first, second) = super().labels, self._rows
        tied = pd.MultiIndex.from_arrays([rankings.ranking, rankings.answer]).has_duplicates
        scale = (-1, 0, 1) if tied else (-1, 1)
        return replace(
            rankings.select(first),
            kind="comparisons",
            second=rankings.item[second],
            answer=np.searchsorted(scale, self._signs(rankings.answer)),
            scale=scale,
            declared=tuple(map(_PLACES.get, scale)),
            sided=False,
            ranking=None,
            scales=None,
            declared_scales=None,
        )

    def amended(self, families: list[Family]) -> list[Family]:
        """Which item of a pair is first means nothing. And moving one item turns several pairs at once."""
        turned = max(1.0, len(self.labels) / len(self.posterior.labels))
        kept = (own for own in families if own.check not in ("grade_use", "side_bias"))
        return [replace(own, reach=turned * own.reach) for own in kept]

    def replicate(self, draw: int) -> tuple[Index, np.ndarray]:
        """(P,) answers; and (P, K) their chances, from other replicates. The caller seeds torch."""
        terms = {name: value[draw] for name, value in self.posterior.terms.items()}
        ranks = Answers(terms, self.posterior.data).sample((1 + _SIMULATED,)).numpy()
        answers = np.searchsorted(np.array(self.labels.scale), self._signs(ranks))
        return answers[0], np.eye(len(self.labels.scale), dtype=np.float32)[answers[1:]].mean(0)
