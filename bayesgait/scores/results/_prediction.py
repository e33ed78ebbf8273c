"""Predicting several items together, so that a subject's clips pool and their doubt can go on elsewhere."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from bayesgait.core._ids import Index, positions, take
from bayesgait.core._labels import Labels, label_counts
from bayesgait.core._runtime import isolated
from bayesgait.runs._reading import view_of
from bayesgait.runs._record import Located
from bayesgait.scores.model._declare import nodes
from bayesgait.scores.model._unit import subject_means
from bayesgait.scores.results._new_items import Unknowns, described
from bayesgait.scores.results._tables import new_subject_table, updated_table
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
    """``fresh`` are labels of some of the new items."""
    labels, layout, subjects = posterior.labels, posterior.study.layout, None
    table, at = posterior.predict_items(new), torch.from_numpy(positions(labels.items, new.items))
    with isolated(posterior.record.settings.seed):
        unknowns = Unknowns.of(posterior, new)
        scores, expected = unknowns.scores(unknowns.noise())
        if fresh is not None:
            places = _informed(posterior, new, fresh)
            some, attributes = new.select(places), len(labels.attributes)
            noise = updated_noise(view_of(posterior, fresh), some, fresh)
            updated = cache(lambda view: Unknowns.of(view, some, to_update=True).scores(noise))
            scores[:, places], expected[:, places] = updated(posterior)
            found = updated_table(posterior, some, lambda view: updated(view)[0]).iloc[:, 2:]
            counts = np.pad(label_counts(fresh), ((0, 1), (0, 1)))
            counts = counts[positions(fresh.attributes, labels.attributes)][
                :, positions(fresh.items, some.items)
            ]
            for name, column in found.assign(labels=counts.T.ravel()).items():
                table.loc[nodes(places, attributes).numpy(), name] = column.to_numpy()
    scores = scores - posterior.centre
    scores[:, at >= 0] = posterior.score_draws[:, at[at >= 0]]
    if layout.subject is not None:
        known = torch.from_numpy(layout.subjects(layout.described)[0])[at]
        seen = (at >= 0) & (known >= 0)
        expected[:, seen] = posterior.shared["subject_score"][:, known[seen]]
        subject, names = layout.subjects(described(posterior, new)[len(labels.items) :])
        means = subject_means(expected, torch.from_numpy(subject))
        subjects = new_subject_table(posterior, tuple(names), means, posterior.record.settings.level)
    draw, item, attribute = np.indices(scores.shape).reshape(3, -1)
    draws = {"draw": draw, "item": take(new.items, item), "attribute": take(labels.attributes, attribute)}
    return Prediction(table, subjects, pd.DataFrame(draws | {"score": scores.flatten().double()}))


def _informed(posterior: "ScorePosterior", new: Located, fresh: Labels) -> Index:
    """The places of the new items that the labels name, and of their subjects' other new items."""
    unseen, layout = positions(posterior.labels.items, new.items) < 0, posterior.study.layout
    named = unseen & (positions(fresh.items, new.items) >= 0)
    if layout.subject is not None:
        subject = layout.subjects(described(posterior, new)[len(posterior.labels.items) :])[0]
        named |= unseen & (subject >= 0) & np.isin(subject, subject[named])
    return np.flatnonzero(named)
