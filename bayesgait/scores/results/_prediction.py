"""Predicting several items together, so that a subject's clips pool and their doubt can go on elsewhere."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesgait.core._ids import Ids, positions
from bayesgait.core._labels import Labels, label_counts
from bayesgait.core._runtime import isolated
from bayesgait.runs._reading import view_of
from bayesgait.runs._record import Located
from bayesgait.scores.model._declare import nodes
from bayesgait.scores.model._unit import subject_means
from bayesgait.scores.results._columns import grid
from bayesgait.scores.results._grades import Seen
from bayesgait.scores.results._new_items import Unknowns
from bayesgait.scores.results._tables import rated, score_rows
from bayesgait.scores.results._update import updated_noise

if TYPE_CHECKING:
    from bayesgait.scores._posterior import ScorePosterior


@dataclass(frozen=True, eq=False)
class Prediction:
    """Made by :meth:`ScoreFit.predict_jointly`.

    Attributes
    ----------
    items
        As :meth:`ScoreFit.predict` gives them.
    subjects
        As ``subjects.csv``, for the subjects of these items. None if the run has no subjects.
    draws
        ``draw, item, attribute, score``. Within a draw, the items' scores go together as they should.
    """

    items: pd.DataFrame
    subjects: pd.DataFrame | None
    draws: pd.DataFrame


def prediction(posterior: "ScorePosterior", new: Located, fresh: Labels | None = None) -> Prediction:
    """``fresh`` are labels of some of the new items. They tell of their subjects' other new items too."""
    labels, layout, subjects = posterior.labels, posterior.study.layout, None
    table, at = posterior.predict_items(new), positions(labels.items, new.items)
    subject, names = layout.subjects(layout.describe(new.items, new.table))
    with isolated(posterior.record.settings.seed):
        unknowns = Unknowns.of(posterior, new)
        scores, expected = unknowns.scores(unknowns.noise())
        if fresh is not None:
            named = (at < 0) & (positions(fresh.items, new.items) >= 0)
            places = np.flatnonzero(named | ((at < 0) & (subject >= 0) & np.isin(subject, subject[named])))
            scores[:, places], expected[:, places], rows = _updated(posterior, new.select(places), fresh)
            for name, column in rows.iloc[:, 2:].items():
                table.loc[nodes(places, len(labels.attributes)).numpy(), name] = column.to_numpy()
    scores = scores - posterior.centre
    scores[:, np.flatnonzero(at >= 0)] = posterior.score_draws[:, at[at >= 0]]
    if layout.subject is not None:
        known = np.append(layout.subjects()[0], -1)[at]
        expected[:, np.flatnonzero(known >= 0)] = posterior.shared["subject_score"][:, known[known >= 0]]
        subjects = _subject_table(posterior, tuple(names), subject_means(expected, torch.from_numpy(subject)))
    draws = grid(draw=range(len(scores)), item=new.items, attribute=labels.attributes)
    return Prediction(table, subjects, draws.assign(score=scores.flatten().double().numpy()))


def _updated(posterior: "ScorePosterior", new: Located, fresh: Labels) -> tuple[Tensor, Tensor, pd.DataFrame]:
    """The items' scores given the labels, the same without their own parts, and the columns that change."""
    unknowns = cache(lambda view: Unknowns.of(view, new, to_update=True))
    answering, ratings = view_of(posterior, fresh), rated(posterior)
    noise = updated_noise(answering, unknowns(answering), new, fresh)
    scores, expected = unknowns(posterior).scores(noise)
    seen = Seen.of(ratings, new, unknowns(ratings).scores(noise)[0]) if ratings else None
    counts = np.pad(label_counts(fresh).T, (0, 1))[positions(fresh.items, new.items)]
    counts = counts[:, positions(fresh.attributes, posterior.labels.attributes)]
    return scores, expected, _rows(posterior, new.items, scores, seen).assign(labels=counts.ravel())


def _subject_table(posterior: "ScorePosterior", names: Ids, scores: Tensor) -> pd.DataFrame:
    seen = None
    if not posterior.paired:
        own = posterior.shared["score_scale"].square()[:, None]
        seen = Seen(posterior, scores, (Seen.of(posterior).variance.mean(1, True) + own).expand_as(scores))
    return _rows(posterior, names, scores, seen).rename(columns={"item": "subject"})


def _rows(posterior: "ScorePosterior", ids: Ids, scores: Tensor, seen: Seen | None) -> pd.DataFrame:
    level = posterior.record.settings.level
    return score_rows(posterior, ids, scores - posterior.centre, posterior.usual_ambiguity, seen, level)
