"""Simulated comparisons and ratings of walkers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.simulate._annotators import PANEL, Tastes, camp, judge, panel
from bayesgait.simulate._simulation import Simulation
from bayesgait.simulate._walkers import ATTRIBUTES, draw_walkers, render_walker, walker_poses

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
    tastes = Tastes(taste, camps, seed)
    return _simulate(
        True, items, new_items, pairs, attributes, annotators, answers, 1, grades, tastes, inputs, seed
    )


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
    if repeats < 1:
        raise InputError(f"Each walker is rated at least once, so repeats cannot be {repeats}.")
    tastes = Tastes(taste, camps, seed)
    return _simulate(
        False, items, new_items, None, attributes, annotators, answers, repeats, grades, tastes, inputs, seed
    )


def _simulate(
    paired: bool,
    items: int,
    new_items: int,
    pairs: int | None,
    attributes: Sequence[str],
    annotators: Sequence[str],
    answers: int | None,
    repeats: int,
    grades: int,
    tastes: Tastes,
    inputs: Source,
    seed: int,
) -> Simulation:
    people, attributes = panel(annotators), list(attributes)
    if not attributes or set(attributes) - set(ATTRIBUTES):
        raise InputError(
            f"Simulated walkers have the attributes {name_list(ATTRIBUTES)}, not {name_list(attributes)}."
        )
    if items < 2 or grades < 2 or new_items < 0 or (pairs is not None and pairs < 1):
        raise InputError("A simulation needs at least 2 items, 2 grades and 1 pair.")
    if answers is not None and not 1 <= answers <= len(people):
        raise InputError(
            f"Each question can have 1 to {len(people)} answers, one per annotator, not {answers}."
        )
    if inputs not in (None, "features", "silhouettes", "poses"):
        raise InputError(f"Simulated inputs are features, silhouettes or poses, not {inputs!r}.")
    walkers = draw_walkers(items + new_items, seed=seed)
    walkers["split"] = ["train"] * items + ["test"] * new_items
    rng = np.random.default_rng([seed, 1])
    tables = []
    for group, count in ((walkers[:items], pairs or 3 * items), (walkers[items:], 3 * new_items)):
        sides = _pairs(len(group), count, rng) if paired else np.arange(len(group))[None]
        asked = _ask(group, sides, attributes, people, answers or len(people), grades, rng, tastes, repeats)
        tables.append(asked)
    truth = walkers.melt(["item", "split"], attributes, "attribute", "score")[
        ["item", "attribute", "score", "split"]
    ]
    silhouettes = None
    if inputs == "silhouettes":
        rows = walkers.to_dict("records")
        silhouettes = {row["item"]: [render_walker(row, "side"), render_walker(row, "front")] for row in rows}
    features = _features(walkers, rng) if inputs == "features" else None
    poses = (
        {row["item"]: walker_poses(row) for row in walkers.to_dict("records")} if inputs == "poses" else None
    )
    if tastes.camps:
        people["camp"] = camp(np.arange(len(people)))
    return Simulation(tables[0], tables[1], truth, people, features, silhouettes, poses)


def _pairs(items: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(2, count): neighbours on random circuits of the items, so all are compared about equally often."""
    if items < 2:
        return np.zeros((2, 0), dtype=np.int64)
    circuits = np.stack([rng.permutation(items) for _ in range(-(-count // items))])
    return np.stack([circuits.ravel(), np.roll(circuits, -1, 1).ravel()])[:, :count]


def _ask(
    walkers: pd.DataFrame,
    sides: np.ndarray,
    attributes: list[str],
    people: pd.DataFrame,
    answers: int,
    grades: int,
    rng: np.random.Generator,
    tastes: Tastes | None = None,
    repeats: int = 1,
) -> pd.DataFrame:
    paired, questions = len(sides) == 2, sides.shape[1]
    question, turn, _, attribute = np.indices((questions, answers, repeats, len(attributes))).reshape(4, -1)
    # A run of annotators from a random start, in a random order: distinct, without a table of all pairings.
    orders = np.stack([rng.permutation(len(people)) for _ in range(16)])
    order, start = (rng.integers(0, len(options), (questions,)) for options in (orders, people))
    who = turn if answers == len(people) else orders[order[question], (start[question] + turn) % len(people)]
    scores = walkers[attributes].to_numpy()[sides[:, question], attribute]
    if tastes is not None:
        scores = scores + tastes.draw(who, sides[:, question] * len(attributes) + attribute)
    signal = scores[0] - scores[1] if paired else scores[0]
    answer = judge(signal, people["habit"].to_numpy()[who], grades, np.sqrt(len(sides)), rng)
    names = ("first", "second") if paired else ("item",)
    table = pd.DataFrame(dict(zip(names, walkers["item"].to_numpy()[sides[:, question]], strict=True)))
    table["annotator"] = people["annotator"].to_numpy()[who]
    table["attribute"] = np.array(attributes)[attribute]
    if not paired:
        return table.assign(rating=answer + 1)
    return table.assign(label=answer - grades // 2 + ((grades % 2 == 0) & (answer >= grades // 2)))


def _features(walkers: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Noisy, gently bent mixtures of the true scores."""
    mixing = np.linalg.qr(rng.standard_normal((_FEATURES, len(ATTRIBUTES))))[0].T
    values = 2 * np.tanh(walkers[list(ATTRIBUTES)].to_numpy() @ mixing / 2)
    values += 0.25 * rng.standard_normal(values.shape)
    table = pd.DataFrame(values, columns=[f"x{number}" for number in range(1, _FEATURES + 1)])
    return pd.concat([walkers[["item"]], table], axis=1)
