"""Reading a fit's posterior for the items and annotators of a pool, some of whom it has never seen."""

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor

from bayesgait.active._beliefs import Floats, Panel
from bayesgait.active._pool import Pool
from bayesgait.active._scores import ScoreBeliefs
from bayesgait.checks._tables import tables_of
from bayesgait.classes._result import ClassFit
from bayesgait.core._errors import InputError
from bayesgait.core._ids import Ids, Index, positions
from bayesgait.core._labels import Labels
from bayesgait.core._runtime import isolated
from bayesgait.runs._fit import Fit
from bayesgait.runs._record import Located
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.model._declare import every_node, nodes
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.results._new_items import Unknowns

_HABIT_DRAWS, _FEWEST_HABIT_DRAWS, _CURVES = 32, 4, 2000
_LEAST_CROWDING = 0.1
"""The best and worst items change few ranks, but people care about them."""


def table_to_extend(fit: Fit, kind: str | None) -> Fit:
    """The run's first table of this kind, or else its first. Rankings are followed up by comparisons."""
    return min(tables_of(fit), key=lambda own: (own.posterior.labels.kind != kind, own.labels.kind != kind))


def class_beliefs(fit: ClassFit, pool: Pool, new: Located) -> tuple[Floats, Floats | None, Panel]:
    """(I, C) probabilities, (I, D) points if the fit had inputs, and the panel. ``new`` are items it lacks.

    The probabilities are of the class that the crowd sees: more labels cannot show that all of it is wrong.
    """
    at = positions((*fit.posterior.items, *new.items), pool.items)
    probabilities, points = fit.posterior.apparent, fit.posterior.points()
    if new.items:
        probabilities = torch.cat([probabilities, fit.posterior.classify(new)])
        if points is not None and (more := fit.posterior.points(new)) is not None:
            points = torch.cat([points, more])
    place = positions(fit.labels.annotators, pool.annotators)
    labels = _experience(fit.labels, place)
    labels += [pool.awaited.count(person) for person in range(len(place))]
    located = None if points is None else points.double().numpy()[at]
    return probabilities.double().numpy()[at], located, Panel.of(fit.posterior.crowd, place, labels)


def score_beliefs(fit: ScoreFit, pool: Pool, new: Located) -> ScoreBeliefs:
    """``new`` holds the pool's items that the fit does not know."""
    if fit.posterior.draw_count == 1:
        raise InputError(
            "This run is a point estimate, and suggestions need uncertainty. Refit with --engine svi."
        )
    posterior, labels = fit.posterior, fit.labels
    groups = [group for group in (posterior.unlabelled, new) if group is not None and group.items]
    items = (*labels.items, *(item for group in groups for item in group.items))
    item = positions(items, pool.items)
    attribute = positions(posterior.labels.attributes, pool.attributes)
    with isolated(posterior.record.settings.seed):
        unknowns = [Unknowns.of(posterior, group) for group in groups]
        scores = torch.cat([posterior.terms["score"], *(own.scores(own.noise())[0] for own in unknowns)], 1)
    unit = posterior.score_draws.square().mean((0, 1)).sqrt()
    standard = (scores[:, item] - posterior.centre).mean(0) / unit
    crowding = (-0.5 * standard[:, attribute].square()).exp().clamp_min(_LEAST_CROWDING)

    # How large all the scores are is often the least certain thing about them, and changes no rank. Left in,
    # it makes the pairs that are furthest apart look the most uncertain. So every draw gets the same size.
    labelled = _signal(posterior, scores, items, np.arange(len(labels.items)))
    centre = posterior.centre_of(labelled)
    size = posterior.centre_of((labelled - centre).square()).sqrt() + 1e-6
    centred = _signal(posterior, scores, items, item) - centre
    centred, centre = (centred * (size.median(0)[0] / size))[..., attribute], centre[..., attribute]

    place = positions(posterior.labels.annotators, pool.annotators)
    habits, taste_variance = _habits(posterior, place, attribute)
    layout, subject = posterior.study.layout, None
    if layout.subject is not None:
        whose = layout.subjects(layout.describe(pool.items, new.table))[0]
        subject = nodes(np.where(whose < 0, -1 - np.arange(len(whose)), whose), len(attribute)).numpy()
    return ScoreBeliefs(
        mean=(centred.mean(0) + centre.median(0)[0]).flatten().double().numpy(),
        deviations=(centred - centred.mean(0)).flatten(1).T.contiguous().numpy(),
        habits=habits,
        crowding=crowding.flatten().double().numpy(),
        experience=_experience(posterior.labels, place),
        observation=posterior.data.observation,
        taste_variance=taste_variance,
        exposure=None if taste_variance is None else _exposure(labels, pool),
        subject=subject,
    )


def _experience(labels: Labels, place: Index) -> Index:
    """(A,) how many labels those at ``place`` have given, where -1 is new."""
    return np.bincount(labels.annotator, minlength=len(labels.annotators) + 1)[place]


def _signal(posterior: ScorePosterior, scores: Tensor, items: Ids, wanted: Index) -> Tensor:
    """(S, J, R) the ``wanted`` items' scores, plus the user's terms that everyone perceives with them."""
    signal, own = scores[:, wanted], {term.name for term in posterior.own_terms if term.role == "signal"}
    for block, _ in posterior.data.loads:
        if block.name in own and block.design is not None:
            asked = every_node(items, posterior.study.layout.describe(items), signal.shape[2], wanted)
            signal = signal + block.design(asked)(block.flat(posterior.terms[block.name])).view_as(signal)
    return signal


def _habits(
    posterior: ScorePosterior, place: Index, attribute: Index
) -> tuple[list[tuple[int, Terms]], Floats | None]:
    """Draws of the habits of those at ``place``, where -1 is new; and (R, A) their tastes' variance."""
    draws = posterior.thinned(min(max(_CURVES // len(place), _FEWEST_HABIT_DRAWS), _HABIT_DRAWS))
    if (place < 0).any():
        place = np.where(place >= 0, place, posterior.lenders(len(draws))[:, None])
    habits, variance = [], []
    for at in attribute.tolist():
        terms = posterior.habits_for(at, draws)
        own = {name: terms[name][np.arange(len(draws))[:, None], place] for name in posterior.habits}
        if "taste_scale" in terms:
            variance.append((terms["taste_scale"][:, at, None] * own.pop("taste_size")).square().mean(0))
        habits.append((at, own | {name: terms[name] for name in ("boundaries",) if name in terms}))
    return habits, torch.stack(variance).double().numpy() if variance else None


def _exposure(labels: Labels, pool: Pool) -> coo_array:
    """From the answers given, also beside items outside the pool, and those that are still to come."""
    items = positions(pool.items, labels.items)
    attribute = positions(pool.attributes, labels.attributes)[labels.attribute]
    sides = np.stack([items[side] for side in (labels.item, labels.second) if side is not None])
    nodes = np.where((sides >= 0) & (attribute >= 0), sides * len(pool.attributes) + attribute, -1)
    people = np.tile(positions(pool.annotators, labels.annotators)[labels.annotator], len(sides))
    cells = np.array([np.append(nodes, pool.waiting), np.append(people, pool.awaited)], np.int64)
    cells = cells[:, (cells >= 0).all(0)]
    shape = len(pool.items) * len(pool.attributes), len(pool.annotators)
    return coo_array((np.ones(cells.shape[1]), tuple(cells)), shape)
