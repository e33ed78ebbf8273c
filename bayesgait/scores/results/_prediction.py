"""Predicting several items together, so that a subject's clips pool and their doubt can go on elsewhere."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from bayesgait.core._ids import positions, take
from bayesgait.core._runtime import isolated
from bayesgait.runs._record import Located
from bayesgait.scores.model._unit import subject_means
from bayesgait.scores.results._new_items import described, new_draws
from bayesgait.scores.results._tables import new_subject_table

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


def prediction(posterior: "ScorePosterior", new: Located) -> Prediction:
    labels, layout, subjects = posterior.labels, posterior.study.layout, None
    with isolated(posterior.record.settings.seed):
        scores, expected = new_draws(posterior, new)
    at = torch.from_numpy(positions(labels.items, new.items))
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
    return Prediction(
        posterior.predict_items(new), subjects, pd.DataFrame(draws | {"score": scores.flatten().double()})
    )
