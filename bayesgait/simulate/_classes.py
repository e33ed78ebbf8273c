"""Items of known classes, and a crowd of known habits that labels them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesgait._errors import InputError
from bayesgait.simulate._simulation import Simulation

_HABITS = {"careful": 0.9, "noisy": 0.6, "random": 0.0, "biased": 0.9}
"""How far each habit's accuracy is from chance towards 1. A biased annotator then often names the first class."""
_CROWD = ("careful", "careful", "noisy", "careful", "random", "noisy", "biased")


def simulate_classes(
    *,
    items: int = 300,
    classes: int = 4,
    annotators: int | Sequence[float] = 7,
    labels_per_item: int = 3,
    features: int = 8,
    separation: float = 4.0,
    outliers: float = 0.03,
    test_share: float = 0.25,
    seed: int = 0,
) -> Simulation:
    """Simulate Gaussian clusters of items, and a crowd's labels of them.

    Parameters
    ----------
    annotators
        How many, with the habits careful, noisy, random and biased in turn; or each one's accuracy,
        with mistakes spread evenly over the other classes.
    labels_per_item
        Distinct annotators for each item, drawn at random.
    features, separation
        Columns, and the typical distance between two clusters' centres, in the clusters' sds.
    outliers
        The share of items whose class is redrawn at random, whatever their cluster.
    test_share
        The share of items whose labels go to ``test``.

    Returns
    -------
    Simulation
        ``truth`` has a column ``outlier``: true where the class is not the cluster's. ``annotators`` has
        ``habit`` and ``accuracy``.
    """
    if min(items, labels_per_item, features) < 1 or classes < 2:
        raise InputError("Simulate at least one item, label per item and feature, and at least two classes.")
    if not (0 <= outliers <= 1 and 0 <= test_share < 1 and separation >= 0 and seed >= 0):
        raise InputError(
            "outliers is from 0 to 1, test_share from 0 to under 1, and separation and seed 0 or more."
        )
    habits, confusion = _crowd(annotators, classes)
    random = np.random.default_rng(seed)
    cluster = random.permutation(items) % classes
    centres = random.normal(size=(classes, features))
    centres *= separation / np.sqrt(2 * centres.var(axis=0, ddof=1).sum())
    values = centres[cluster] + random.normal(size=(items, features))
    true = np.where(random.random(items) < outliers, random.integers(classes, size=items), cluster)

    asked = min(labels_per_item, len(habits))
    item = np.repeat(np.arange(items), asked)
    who = np.concatenate([np.sort(random.choice(len(habits), asked, replace=False)) for _ in range(items)])
    answer = (random.random((len(item), 1)) > confusion[who, true[item]].cumsum(1)[:, :-1]).sum(1)

    item_ids, class_ids, people = _names("item", items), _names("class", classes), _names("a", len(habits))
    table = pd.DataFrame({"item": item_ids[item], "annotator": people[who], "label": class_ids[answer]})
    held_out = np.arange(items) >= items - int(test_share * items)
    described = pd.DataFrame(values, columns=_names("x", features))
    described.insert(0, "item", item_ids)
    truth = {
        "item": item_ids,
        "label": class_ids[true],
        "split": np.where(held_out, "test", "train"),
        "outlier": true != cluster,
    }
    accuracy = np.trace(confusion, axis1=1, axis2=2) / classes
    return Simulation(
        labels=table[~held_out[item]].reset_index(drop=True),
        test=table[held_out[item]].reset_index(drop=True),
        truth=pd.DataFrame(truth),
        annotators=pd.DataFrame({"annotator": people, "habit": habits, "accuracy": accuracy}),
        features=described,
    )


def _crowd(annotators: int | Sequence[float], classes: int) -> tuple[list[str], NDArray[np.float64]]:
    """Each annotator's habit, and their (A, C, C) confusion matrices."""
    if isinstance(annotators, int | np.integer):
        habits = [_CROWD[index % len(_CROWD)] for index in range(annotators)]
        skill = np.array([_HABITS[habit] for habit in habits])
    else:
        skill = (np.asarray(annotators, dtype=float) * classes - 1) / (classes - 1)
        habits = ["careful" if value > 0.75 else "random" if abs(value) < 0.1 else "noisy" for value in skill]
    confusion = skill[:, None, None] * np.eye(classes) + (1 - skill[:, None, None]) / classes
    if not habits or not (confusion > -1e-9).all():
        raise InputError("Give at least one annotator, and accuracies from 0 to 1.")
    biased = np.array(habits) == "biased"
    confusion[biased] = 0.35 * confusion[biased] + 0.65 * np.eye(classes)[0]
    return habits, confusion


def _names(prefix: str, count: int) -> NDArray[np.str_]:
    return np.array([f"{prefix}{number:0{max(2, len(str(count)))}d}" for number in range(1, count + 1)])
