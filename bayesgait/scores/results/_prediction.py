"""Predicting several items together, so that a subject's clips pool and their doubt can go on elsewhere."""

from dataclasses import dataclass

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
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._grades import Seen
from bayesgait.scores.results._new_items import Unknowns
from bayesgait.scores.results._tables import rated, score_rows
from bayesgait.scores.results._update import updated_noise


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


def prediction(posterior: ScoreDraws, new: Located, fresh: Labels | None = None) -> Prediction:
    """``fresh`` are labels of some of the new items. They tell of their subjects' other new items too."""
    labels, layout, subjects = posterior.labels, posterior.study.layout, None
    table, at = posterior.predict_items(new), positions(labels.items, new.items)
    subject, names = layout.subjects(layout.describe(new.items, new.table))
    # Grades come from the scores as the ratings see them, which may be in another table's unit.
    ratings = rated(posterior)
    with isolated(posterior.record.settings.seed):
        unknowns = {view: Unknowns.of(view, new) for view in dict.fromkeys([posterior, ratings or posterior])}
        noise = unknowns[posterior].noise()
        drawn = {view: own.scores(noise) for view, own in unknowns.items()}
        if fresh is not None:
            named = (at < 0) & (positions(fresh.items, new.items) >= 0)
            places = np.flatnonzero(named | ((at < 0) & (subject >= 0) & np.isin(subject, subject[named])))
            updated, rows = _updated(posterior, new.select(places), fresh)
            for view, (scores, expected) in drawn.items():
                scores[:, places], expected[:, places] = updated[view]
            for name, column in rows.iloc[:, 2:].items():
                table.loc[nodes(places, len(labels.attributes)).numpy(), name] = column.to_numpy()
    scores = drawn[posterior][0] - posterior.centre
    scores[:, np.flatnonzero(at >= 0)] = posterior.score_draws[:, at[at >= 0]]
    if layout.subject is not None:
        known, means = np.append(layout.subjects()[0], -1)[at], {}
        for view, (_, expected) in drawn.items():
            expected[:, np.flatnonzero(known >= 0)] = view.shared["subject_score"][:, known[known >= 0]]
            means[view] = subject_means(expected, torch.from_numpy(subject))
        seen = None
        if ratings is not None:
            clips = drawn[ratings][0]
            seen = Seen.of(ratings, new, clips).of_subjects(clips, torch.from_numpy(subject), means[ratings])
        subjects = _rows(posterior, tuple(names), means[posterior], seen).rename(columns={"item": "subject"})
    draws = grid(draw=range(len(scores)), item=new.items, attribute=labels.attributes)
    return Prediction(table, subjects, draws.assign(score=scores.flatten().double().numpy()))


def _updated(
    posterior: ScoreDraws, new: Located, fresh: Labels
) -> tuple[dict[ScoreDraws, tuple[Tensor, Tensor]], pd.DataFrame]:
    """By table, the items' scores given the labels, with and without their own parts; and the new columns."""
    answering, ratings = view_of(posterior, fresh), rated(posterior)
    views = dict.fromkeys([posterior, ratings or posterior, answering])
    unknowns = {view: Unknowns.of(view, new, to_update=True) for view in views}
    noise = updated_noise(answering, unknowns[answering], new, fresh)
    drawn = {view: own.scores(noise) for view, own in unknowns.items()}
    seen = Seen.of(ratings, new, drawn[ratings][0]) if ratings else None
    counts = np.pad(label_counts(fresh).T, (0, 1))[positions(fresh.items, new.items)]
    counts = counts[:, positions(fresh.attributes, posterior.labels.attributes)]
    return drawn, _rows(posterior, new.items, drawn[posterior][0], seen).assign(labels=counts.ravel())


def _rows(posterior: ScoreDraws, ids: Ids, scores: Tensor, seen: Seen | None) -> pd.DataFrame:
    level = posterior.record.settings.level
    return score_rows(posterior, ids, scores - posterior.centre, posterior.usual_ambiguity, seen, level)
