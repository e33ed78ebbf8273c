"""Simulated comparisons and ratings of walkers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.simulate._annotators import PANEL, Panel
from bayesgait.simulate._simulation import Simulation
from bayesgait.simulate._walkers import ATTRIBUTES, draw_walkers, render_walkers, walker_poses

Source = Literal["features", "silhouettes", "poses"] | None
_FEATURES = 8


def simulate_comparisons(
    *,
    items: int = 60,
    new_items: int = 20,
    pairs: int | None = None,
    attributes: Sequence[str] = ("arm_swing",),
    annotators: Sequence[str] = PANEL,
    answers: int | None = None,
    grades: int = 7,
    taste: float = 0.0,
    camps: float = 0.0,
    inputs: Source = None,
    seed: int = 0,
) -> Simulation:
    """Walkers of known style, compared by annotators of known habits.

    Parameters
    ----------
    items, new_items
        Walkers in the training labels, and in the test labels.
    pairs
        Training pairs; three per walker by default. From ``items - 1`` up, they connect all the walkers.
    attributes
        Among ``arm_swing``, ``step_length``, ``cadence`` and ``posture``.
    annotators
        A habit for each: ``careful``, ``noisy``, ``random``, ``reversed``, ``biased`` or ``narrow``.
    answers
        Annotators who judge each pair; all by default.
    grades
        An even number has no tie, and 2 is a forced choice.
    taste
        The sd of each annotator's own, lasting deviation on each item. The true scores have sd 1.
    camps
        The sd of a shared deviation on each item, which every other annotator adds and the rest
        subtract. ``Simulation.annotators`` then has a column ``camp``, 1 or 2.
    inputs
        Also make noisy features of the walkers, or their silhouettes, or their poses.
    """
    panel = Panel(annotators, grades, answers, taste, camps, seed)
    return _simulate(panel, items, new_items, 3 * items if pairs is None else pairs, attributes, inputs, seed)


def simulate_ratings(
    *,
    items: int = 60,
    new_items: int = 20,
    attributes: Sequence[str] = ("arm_swing",),
    annotators: Sequence[str] = PANEL,
    answers: int | None = None,
    repeats: int = 1,
    grades: int = 7,
    taste: float = 0.0,
    camps: float = 0.0,
    inputs: Source = None,
    seed: int = 0,
) -> Simulation:
    """As :func:`simulate_comparisons`, with each walker rated alone, from 1 to ``grades``.

    Whoever rates a walker does so ``repeats`` times, with the same taste and fresh noise.
    """
    panel = Panel(annotators, grades, answers, taste, camps, seed, repeats)
    return _simulate(panel, items, new_items, None, attributes, inputs, seed)


def _simulate(
    panel: Panel,
    items: int,
    new_items: int,
    pairs: int | None,
    attributes: Sequence[str],
    inputs: Source,
    seed: int,
) -> Simulation:
    """Without ``pairs``, the walkers are rated alone."""
    attributes = list(attributes)
    if not attributes or set(attributes) - set(ATTRIBUTES):
        raise InputError(
            f"Simulated walkers have the attributes {name_list(ATTRIBUTES)}, not {name_list(attributes)}."
        )
    if items < 2 or panel.grades < 2 or new_items < 0 or (pairs is not None and pairs < 1):
        raise InputError("A simulation needs at least 2 items, 2 grades and 1 pair.")
    if inputs not in (None, "features", "silhouettes", "poses"):
        raise InputError(f"Simulated inputs are features, silhouettes or poses, not {inputs!r}.")
    walkers = draw_walkers(items + new_items, seed=seed)
    walkers["split"] = ["train"] * items + ["test"] * new_items
    rng = np.random.default_rng([seed, 1])
    tables = []
    for group, count in ((walkers[:items], pairs or 0), (walkers[items:], 3 * new_items)):
        sides = _pairs(len(group), count, rng) if pairs else np.arange(len(group))[None]
        tables.append(panel.ask(group, sides, attributes, rng))
    truth = walkers.melt(["item", "split"], attributes, "attribute", "score")
    return Simulation(
        labels=tables[0],
        test=tables[1],
        truth=truth[["item", "attribute", "score", "split"]],
        annotators=panel.people,
        features=_features(walkers, rng) if inputs == "features" else None,
        silhouettes=render_walkers(walkers) if inputs == "silhouettes" else None,
        poses={row["item"]: walker_poses(row) for _, row in walkers.iterrows()}
        if inputs == "poses"
        else None,
    )


def _pairs(items: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(2, count): neighbours on random circuits of the items, so all are compared about equally often."""
    if items < 2:
        return np.zeros((2, 0), dtype=np.int64)
    circuits = np.stack([rng.permutation(items) for _ in range(-(-count // items))])
    return np.stack([circuits.ravel(), np.roll(circuits, -1, 1).ravel()])[:, :count]


def _features(walkers: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Noisy, gently bent mixtures of the true scores."""
    mixing = np.linalg.qr(rng.standard_normal((_FEATURES, len(ATTRIBUTES))))[0].T
    values = 2 * np.tanh(walkers[list(ATTRIBUTES)].to_numpy() @ mixing / 2)
    values += 0.25 * rng.standard_normal(values.shape)
    table = pd.DataFrame(values, columns=[f"x{number}" for number in range(1, _FEATURES + 1)])
    return pd.concat([walkers[["item"]], table], axis=1)
