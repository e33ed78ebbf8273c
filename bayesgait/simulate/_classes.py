"""Items of known classes, and a crowd of known habits that labels them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait.core._errors import InputError
from bayesgait.core._ids import Index
from bayesgait.simulate._simulation import Simulation, numbered
from bayesgait.simulate._walkers import ATTRIBUTES, draw_walkers, render_walkers

CROWD = ("careful", "careful", "noisy", "careful", "random", "noisy", "biased")
_SKILLS = {"careful": 0.9, "noisy": 0.6, "random": 0.0, "biased": 0.9}
"""How far each habit's accuracy is from chance towards 1. The biased then often name the first class."""
_MISPERCEIVED = 0.4


def simulate_classes(
    *,
    items: int = 225,
    new_items: int = 75,
    classes: int = 4,
    annotators: Sequence[str | float] = CROWD,
    answers: int | None = None,
    inputs: Literal["features", "silhouettes"] | None = "features",
    dimensions: int = 8,
    separation: float = 4.0,
    outliers: float = 0.03,
    hard: float = 0.0,
    misleading: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """Gaussian clusters of items, sorted into classes by annotators of known habits.

    Parameters
    ----------
    items, new_items
        Items in the training labels, and in the test labels.
    annotators
        For each, a habit (``careful``, ``noisy``, ``random`` or ``biased``), or an accuracy from 0 to 1.
    answers
        Annotators who label each item, drawn at random; by default three, if there are so many.
    inputs
        Give the items' coordinates as features, or draw walkers whose four attributes they are.
    dimensions, separation
        The features' columns, and the typical distance between two clusters' centres, in the clusters' sds.
    outliers
        The share of items whose class is redrawn at random, whatever their cluster.
    hard, misleading
        The shares of items on which annotators err together. On a hard item each sees the next class instead,
        two times in five. A misleading item is really of the next class, which nobody sees.

    Returns
    -------
    Simulation
        ``truth`` has a column ``outlier``: true where the class that the crowd sees is not the cluster's; and
        ``hard`` and ``misleading``, if there are such items. ``annotators`` has ``habit`` and ``accuracy``.
    """
    habits, confusion = make_crowd(annotators, max(classes, 2))
    answers = min(3, len(habits)) if answers is None else answers
    if min(items, classes) < 2 or dimensions < 1 or new_items < 0:
        raise InputError("A simulation needs at least 2 items, 2 classes and 1 dimension.")
    if not 1 <= answers <= len(habits):
        raise InputError(f"Each item can have 1 to {len(habits)} answers, one per annotator, not {answers}.")
    if not (all(0 <= share <= 1 for share in (outliers, hard, misleading)) and separation >= 0):
        raise InputError(
            "The shares of outliers, and of hard and misleading items, are from 0 to 1, and the separation "
            "is 0 or more."
        )
    if inputs not in (None, "features", "silhouettes"):
        raise InputError(f"Simulated inputs are features or silhouettes, not {inputs!r}.")
    random, total = np.random.default_rng(seed), items + new_items
    cluster = random.permutation(total) % classes
    centres = random.normal(size=(classes, len(ATTRIBUTES) if inputs == "silhouettes" else dimensions))
    centres *= separation / np.sqrt(2 * centres.var(axis=0, ddof=1).sum())
    values = centres[cluster] + random.normal(size=(total, centres.shape[1]))
    apparent = np.where(random.random(total) < outliers, random.integers(classes, size=total), cluster)
    item, who, answer = ask_crowd(apparent, confusion, answers, random)
    is_hard, misleads = random.random(total) < hard, random.random(total) < misleading
    mistaken = is_hard[item] & (random.random(len(item)) < _MISPERCEIVED)
    lookalike = (apparent + 1) % classes
    answer[mistaken] = _answer(confusion[who[mistaken], lookalike[item[mistaken]]], random)
    true = np.where(misleads, lookalike, apparent)
    kinds = {"hard": is_hard, "misleading": misleads} if hard or misleading else {}

    ids, class_ids, people = numbered("item", total), numbered("class", classes), numbered("a", len(habits))
    table = pd.DataFrame({"item": ids[item], "annotator": people[who], "label": class_ids[answer]})
    split = ["train"] * items + ["test"] * new_items
    features = pd.DataFrame(values, index=pd.Index(ids, name="item"), columns=numbered("x", values.shape[1]))
    accuracy = np.trace(confusion, axis1=1, axis2=2) / classes
    return Simulation(
        labels=table[item < items],
        test=table[item >= items].reset_index(drop=True),
        truth=pd.DataFrame(
            {"item": ids, "label": class_ids[true], "split": split, "outlier": apparent != cluster, **kinds}
        ),
        annotators=pd.DataFrame({"annotator": people, "habit": habits, "accuracy": accuracy}),
        features=features.reset_index() if inputs == "features" else None,
        silhouettes=_walks(ids, values, seed) if inputs == "silhouettes" else None,
    )


def make_crowd(annotators: Sequence[str | float], classes: int) -> tuple[list[str], NDArray[np.float64]]:
    """Each annotator's habit, and their (A, C, C) confusion matrices."""
    habits, matrices = [], []
    for given in annotators:
        if given in _SKILLS:
            habit, skill = str(given), _SKILLS[str(given)]
        elif isinstance(given, str) or not 0 <= given <= 1:
            raise InputError(
                f"An annotator of classes is {', '.join(_SKILLS)}, or an accuracy from 0 to 1, not {given!r}."
            )
        else:
            skill = (given * classes - 1) / (classes - 1)
            habit = "careful" if skill > 0.75 else "random" if abs(skill) < 0.1 else "noisy"
        matrix = skill * np.eye(classes) + (1 - skill) / classes
        habits.append(habit)
        matrices.append(0.35 * matrix + 0.65 * np.eye(classes)[0] if habit == "biased" else matrix)
    if not habits:
        raise InputError("A simulation needs at least one annotator.")
    return habits, np.stack(matrices)


def ask_crowd(
    true: Index, confusion: NDArray[np.float64], answers: int, random: np.random.Generator
) -> tuple[Index, Index, Index]:
    """Each label's item, annotator and answer, for items of the (I,) true classes."""
    item = np.repeat(np.arange(len(true)), answers)
    who = np.concatenate([np.sort(random.choice(len(confusion), answers, replace=False)) for _ in true])
    return item, who, _answer(confusion[who, true[item]], random)


def _answer(chances: NDArray[np.float64], random: np.random.Generator) -> Index:
    return (random.random((len(chances), 1)) > chances.cumsum(1)[:, :-1]).sum(1)


def _walks(ids: NDArray[np.str_], values: NDArray[np.float64], seed: int) -> dict[str, list[np.ndarray]]:
    walkers = draw_walkers(len(ids), seed=seed).assign(item=ids)
    walkers[list(ATTRIBUTES)] = (values - values.mean(0)) / values.std(0)
    return render_walkers(walkers)
