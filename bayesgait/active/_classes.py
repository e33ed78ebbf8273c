"""The class labels with the greatest expected information."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from bayesgait.active._beliefs import BOTH, Active, Floats, Panel, entropy
from bayesgait.core._ids import Index

LEVELS = 9
"""Quantiles that stand for the posterior of an annotator's accuracy."""
KNOWN, TRIALS, TRIAL_SHARE = 10, 4, 0.2
"""Someone with fewer labels than the first gets up to so many trials, within this share of a batch."""
_NUMBERS = 20_000_000


def information(probabilities: Floats, confusion: Floats) -> tuple[Floats, Floats]:
    """What an answer tells, in nats, for (I, C) classes and S equally likely (S, A, C, C) matrices.

    Returns
    -------
    about_class : (S, A, I)
        The mutual information of answer and class, under each matrix.
    about_annotator : (A, I)
        That of the answer and the choice of matrix.
    """
    answers = probabilities @ confusion
    spread = entropy(answers)
    return spread - entropy(confusion) @ probabilities.T, entropy(answers.mean(0)) - spread.mean(0)


def choose_classes(
    probabilities: Floats,
    panel: Panel,
    allowed: NDArray[np.bool_],
    count: int,
    *,
    points: Floats | None,
    room: Index,
    random: np.random.Generator,
    waiting: Sequence[int] = (),
    active: Active = BOTH,
) -> list[tuple[int, int, float]]:
    """Up to ``count`` (item, annotator, expected gain in nats), best first.

    Questions go to whoever is expected to tell most about an item's class. Last come a few trials for each
    little-known annotator, on the items that tell most about them.

    Parameters
    ----------
    probabilities : (I, C)
    allowed : (I, A)
        The questions that may be asked.
    points : (I, D)
        The items' inputs, by which a batch is spread out.
    room : (A,)
        How many questions each annotator can take.
    waiting
        Items with answers still to come, once for each.
    """
    allowed, room = allowed & (room > 0), room.copy()
    levels = (np.arange(LEVELS)[:, None] + 0.5) / LEVELS
    confusion = panel.confusion_at(betaincinv(*panel.tally.T, levels))
    left = 0.25 ** np.bincount(np.array(waiting, dtype=np.int64), minlength=len(allowed))
    trials = _trials(panel.labels, np.minimum(room, allowed.sum(0)), count * active.annotators, random)
    room -= np.bincount(trials, minlength=len(room))
    tried = _try_out(probabilities, confusion, allowed, trials, random)
    allowed &= room > 0
    chosen: list[tuple[int, int, float]] = []
    count -= len(tried)
    while len(chosen) < count and allowed.any():
        items = random.permutation(np.flatnonzero(allowed.any(1)))
        most = max(2 * count, _NUMBERS // confusion[0, ..., 0].size)
        if len(items) > most and active.items:
            items = items[np.argsort(-entropy(probabilities[items]) * left[items], kind="stable")]
        items = items[:most]
        about_class = information(probabilities[items], confusion.mean(0, keepdims=True))[0][0].clip(min=0)
        # Even a poor answer should move the batch on to other items.
        settles = (about_class / entropy(probabilities[items]).clip(min=1e-12)).clip(0.5, 0.99)
        closeness = None if points is None or not active.items else _closeness(points[items], count)
        # Values are lowered for what the batch's answers are expected to tell.
        free, unsettled = allowed[items].T.copy(), left[items]
        while len(chosen) < count and free.any():
            person, at = _pick(np.where(free, about_class * unsettled, -np.inf), random, active)
            chosen.append((int(items[at]), person, float(about_class[person, at] * unsettled[at])))
            unsettled *= 1 - settles[person, at] * (closeness(at) if closeness else items == items[at])
            free[person, at] = False
            room[person] -= 1
            if not room[person]:
                free[person] = allowed[:, person] = False
        allowed[items] = False
    return chosen + tried


def _trials(labels: Index, room: Index, count: int, random: np.random.Generator) -> Index:
    """The annotators to try in a batch of ``count``, once for each trial. The least known come first."""
    order = random.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    due = np.minimum(KNOWN - labels, room).clip(0, TRIALS)[order]
    most = int(TRIAL_SHARE * count)
    newcomers = max(1, int((labels == 0).sum()))  # They share the trials, if there are too few for all.
    return order.repeat(due.clip(max=max(1, most // newcomers)))[:most]


def _try_out(
    probabilities: Floats,
    confusion: Floats,
    allowed: NDArray[np.bool_],
    trials: Index,
    random: np.random.Generator,
) -> list[tuple[int, int, float]]:
    """An item of each class in turn, the surest first. These are struck from ``allowed``."""
    tried = []
    turn, likeliest = int(random.integers(probabilities.shape[1])), probabilities.argmax(1)
    for at, person in enumerate(trials.tolist()):
        of_class = likeliest == (turn + at) % probabilities.shape[1]
        item = int(np.where(allowed[:, person], probabilities.max(1) + of_class, -1).argmax())
        about_class, about_annotator = information(probabilities[[item]], confusion[:, [person]])
        allowed[item, person] = False
        tried.append((item, person, float(about_class.mean() + about_annotator.sum())))
    return tried


def _pick(value: Floats, random: np.random.Generator, active: Active) -> tuple[int, int]:
    """The annotator and the item of the best of (A, I) values, which are -inf where they cannot be asked."""
    free = value > -np.inf
    item = value.max(0).argmax() if active.items else random.choice(np.flatnonzero(free)) % free.shape[1]
    person = value[:, item].argmax() if active.annotators else random.choice(np.flatnonzero(free[:, item]))
    return int(person), int(item)


def _closeness(points: Floats, count: int) -> Callable[[int], Floats]:
    """Each question of a batch speaks for its share of the pool: its nearest I / count items."""
    norms, reach = np.square(points).sum(1), min(max(2, len(points) // count), len(points) - 1)

    def to(item: int) -> Floats:
        """(I,) 1 for the item and its duplicates, falling to 0 at the edge of its share."""
        squared = (norms + norms[item] - 2 * points @ points[item]).clip(min=0)
        edge = np.partition(squared, reach)[reach]
        return (1 - squared / max(edge, 1e-9 * norms.mean(), 1e-300)).clip(min=0)

    return to
