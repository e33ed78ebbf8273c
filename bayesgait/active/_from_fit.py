"""Reading a fit's posterior for the items and annotators of a pool, some of whom it has never seen."""

import numpy as np
import torch

from bayesgait.active._criteria import Floats
from bayesgait.active._pool import Pool
from bayesgait.active._scores import ScoreBeliefs
from bayesgait.classes._result import ClassFit
from bayesgait.core._errors import InputError
from bayesgait.core._ids import positions
from bayesgait.runs._record import Located
from bayesgait.scores._likelihood import habit_terms
from bayesgait.scores._result import ScoreFit

_HABIT_DRAWS, _FEWEST_HABIT_DRAWS, _CURVES = 32, 4, 2000
_LEAST_CROWDING = 0.1
"""The best and worst items change few ranks, but people care about them."""


def class_beliefs(fit: ClassFit, pool: Pool, new: Located) -> tuple[Floats, Floats | None]:
    """(I, C) probabilities, and (I, D) points if the fit had inputs. ``new`` are the items it lacks.

    They are of the class that the crowd sees: more labels cannot show that all of it is wrong.
    """
    at = positions((*fit.posterior.items, *new.items), pool.items)
    probabilities, points = fit.posterior.apparent, fit.posterior.points()
    if new.items:
        probabilities = torch.cat([probabilities, fit.posterior.classify(new)])
        if points is not None and (more := fit.posterior.points(new)) is not None:
            points = torch.cat([points, more])
    return probabilities.double().numpy()[at], None if points is None else points.double().numpy()[at]


def score_beliefs(fit: ScoreFit, pool: Pool, new: Located, random: np.random.Generator) -> ScoreBeliefs:
    """``new`` holds the pool's items that the fit does not know."""
    if fit.posterior.draw_count == 1:
        raise InputError(
            "This run is a point estimate, and suggestions need uncertainty. Refit with --engine svi."
        )
    labels = fit.labels
    groups = [group for group in (fit.posterior.unlabelled, new) if group is not None and group.items]
    known = {
        "score": fit.posterior.terms["score"],
        "residual": torch.zeros_like(fit.posterior.terms["score"][:1]),
    }
    parts = [known, *map(fit.posterior.new_terms, groups)]
    item = positions((*labels.items, *(item for group in groups for item in group.items)), pool.items)
    attribute = positions(labels.attributes, pool.attributes)
    score = torch.cat([part["score"] for part in parts], 1)[:, item][:, :, attribute]
    residual = torch.cat([part["residual"].mean(0) for part in parts])[item][:, attribute]
    centred = (score - fit.posterior.centre[:, :, attribute]).flatten(1)
    spread = fit.posterior.shared["score_scale"].mean(0)[attribute]
    crowding = (
        (-0.5 * (centred.mean(0).view(len(item), -1) / spread).square()).exp().clamp_min(_LEAST_CROWDING)
    )

    place = positions(labels.annotators, pool.annotators)
    count = min(max(_CURVES // len(place), _FEWEST_HABIT_DRAWS), _HABIT_DRAWS, fit.posterior.draw_count)
    # In each draw, a newcomer has the habits of another known annotator.
    lender = np.where(place >= 0, place, random.integers(len(labels.annotators), size=(count, len(place))))
    draw, habits = np.arange(count)[:, None], []
    for at in attribute.tolist():
        terms = fit.posterior.habits_for(at, fit.posterior.thinned(count))
        own = {name: terms[name][draw, lender] for name in habit_terms(terms, fit.posterior.data)}
        habits.append(
            (at, own | {name: terms[name] for name in ("boundaries", "taste_scale") if name in terms})
        )
    return ScoreBeliefs(
        mean=score.mean(0).flatten().double().numpy(),
        deviations=(centred - centred.mean(0)).T.contiguous().numpy(),
        residual=residual.flatten().double().numpy(),
        habits=habits,
        crowding=crowding.flatten().double().numpy(),
        experience=np.bincount(labels.annotator, minlength=len(labels.annotators) + 1)[place],
        observation=fit.posterior.data.observation,
    )
