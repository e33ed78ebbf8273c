"""Scoring new items on an earlier run's scale.

The old labels and the new are fitted together, so the boundaries and the known annotators' habits carry over
with their uncertainty. Each cohort has a mean of its own. The draws are then put in the published unit.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from bayesgait.core._errors import FitError
from bayesgait.core._ids import positions
from bayesgait.core._labels import Labels
from bayesgait.scores.model._data import ScoreData
from bayesgait.scores.model._declare import nodes
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.model._unit import rescaled
from bayesgait.scores.results._grades import Seen
from bayesgait.scores.results._published import Anchor, Cohort
from bayesgait.scores.results._verdicts import MISLEADING

if TYPE_CHECKING:
    from bayesgait.scores._posterior import ScorePosterior


def anchor_to(earlier: "ScorePosterior", labels: Labels) -> Anchor:
    """``labels`` hold all of the earlier run's items, and more."""
    count, before = len(earlier.labels.items), earlier.anchor or Anchor(())
    items = torch.from_numpy(np.flatnonzero(before.is_new(count)))
    mean, ambiguity = (
        torch.tensor(earlier.training_table[name].to_numpy().reshape(count, -1))[items]
        for name in ("mean", "ambiguity")
    )
    scores = earlier.score_draws[:, items]
    grades = scores[:0] if earlier.paired else Seen.of(earlier).grades()[:, items]
    chances = torch.tensor(earlier.training_table.filter(like="p_at_least").to_numpy(float))
    chances = chances.unflatten(0, (count, -1))[items].flatten(0, 1)
    cohorts = (*before.cohorts, Cohort(items, mean, ambiguity, scores, grades, chances))
    place = torch.from_numpy(positions(labels.items, earlier.labels.items))
    return Anchor(tuple(replace(cohort, items=place[cohort.items]) for cohort in cohorts))


def on_published_scale(
    terms: Terms, shared: Terms, data: ScoreData, labels: Labels, earlier: "ScorePosterior"
) -> tuple[Terms, Terms]:
    """The same points of the likelihood, with the earlier run's unit and its typical annotator."""
    table, groups = data.tables[0], data.tables[0].sets
    known = nodes(positions(labels.annotators, earlier.labels.annotators), groups)
    earnest = torch.from_numpy(~earlier.annotators["verdict"].isin(MISLEADING).to_numpy())
    weights = (earlier.data.workload * (earnest + 1e-6) + 1e-9).view(-1, groups)

    def average(values: Tensor) -> Tensor:
        """(S, H) of the known annotators -> (groups,)."""
        return (values.mean(0).view(-1, groups) * weights).sum(0) / weights.sum(0)

    def steps(draws: Terms) -> Tensor:
        return (draws["width"] / draws["acuity"]).log()

    gain = _gain(terms["score"][:, positions(labels.items, earlier.labels.items)], earlier, groups)
    stretch = gain * average(steps(terms)[:, known] - steps(earlier.terms).mean(0)).exp()
    terms, shared = rescaled(terms, shared, data, table, gain, stretch)
    if table.observation.absolute and "offset_spread" in shared:
        # Moving the boundaries and every offset together changes no answer, only who counts as typical.
        lean = average(earlier.terms["offset"]) - average(terms["offset"][:, known])
        move = lean / average(terms["width"][:, known])
        terms = terms | {
            "boundaries": terms["boundaries"] + move[:, None],
            "offset": terms["offset"] + terms["width"] * move.repeat(table.habits // groups),
        }
    return terms, shared


def _gain(scores: Tensor, earlier: "ScorePosterior", groups: int) -> Tensor:
    """(S, groups) factors that give the published items' spread the distribution that it had before."""
    measured = torch.from_numpy(earlier.counts > 0)
    then, now = (
        (draws - (draws * measured).sum(1, True) / measured.sum(0).clamp_min(1)) * measured
        for draws in (earlier.terms["score"], scores)
    )
    if (then.mean(0) * now.mean(0)).sum() <= 0:
        raise FitError(
            "With the new labels, the published items come out in the opposite order. Check that the new "
            "annotators use the scale the same way round, or name a known one who does: --trust NAME."
        )
    then, now = (draws.norm(dim=1).clamp_min(1e-6).log() for draws in (then, now))
    if groups == 1:  # The attributes share their annotators' acuity, and so one factor.
        weights = measured.any(0) / then.var(0).clamp_min(1e-6)
        then, now = ((logs @ weights / weights.sum())[:, None] for logs in (then, now))
    rank = now.argsort(0).argsort(0)
    return (then.sort(0)[0].gather(0, (2 * rank + 1) * len(then) // (2 * len(now))) - now).exp()
