"""Simulated trials: two arms, two visits, a few clips a visit, and four graded items.

It shares no code with the package's model. All sizes are in units of about the true scores' sd.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

CUTS = {
    "gait": (-1.5, -0.3, 1.0, 2.3),
    "knee": (-0.6, 0.8),
    "contact": (0.0, 1.4),
    "freezing": (1.1,),
}
SCALES = {name: f"0..{len(cuts)}" for name, cuts in CUTS.items()}
RATERS = {"r1": (0.0, 0.5), "r2": (0.5, 0.5), "r3": (-0.4, 0.5), "r4": (0.1, 0.55), "r5": (-0.1, 0.7)}
"""Each one's offset, and the sd of their noise."""
UNIT = float(np.exp(np.mean([np.log(noise) for _, noise in RATERS.values()])))
"""A typical rater's noise, which is the unit of a fit's scores."""
EFFECT, PLACEBO, PER_YEAR = -0.8, -0.3, 0.04
SUBJECT_SD, CHANGE_SD, CLIP_SD, TASTE_SD, AGE_SD = 0.8, 0.35, 0.25, 0.15, 8.0
_REPEATED, _MISSING = 0.2, 0.04


@dataclass(frozen=True)
class Trial:
    """``items`` describes the clips, and ``truth`` has their scores, with a column for each attribute."""

    ratings: pd.DataFrame
    items: pd.DataFrame
    truth: pd.DataFrame


def simulate_trial(
    seed: int,
    effects: dict[str, float],
    *,
    subjects: int = 24,
    clips: tuple[int, ...] = (2, 3),
    raters: int = 5,
    repeats: bool = True,
    shift: float = 0.0,
    prefix: str = "p",
) -> Trial:
    """``effects`` is each attribute's further change under treatment. Attributes are independent."""
    rng = np.random.default_rng([seed, ord(prefix)])
    ages = (68 + AGE_SD * rng.standard_normal(subjects)).round()
    rows = [
        (f"{prefix}{who:02}_{visit}_{clip}", f"{prefix}{who:02}", ("sham", "treated")[who % 2], visit, age)
        for who, age in enumerate(ages)
        for visit in ("before", "after")
        for clip in range(rng.choice(clips))
    ]
    items = pd.DataFrame(rows, columns=["item", "person", "arm", "visit", "age"])
    who, count = pd.factorize(items["person"])[0], len(items)
    after, treated = (items["visit"] == "after").to_numpy(), (items["arm"] == "treated").to_numpy()
    again = np.flatnonzero(rng.random(count) < _REPEATED * repeats)
    shown, truth, tables = np.concatenate([np.arange(count), again]), {}, []
    panel = rng.permutation(list(RATERS))[:raters]
    for attribute, effect in effects.items():
        change = PLACEBO + effect * treated + rng.normal(0, CHANGE_SD, subjects)[who]
        own = rng.normal(0, SUBJECT_SD, subjects)[who] + rng.normal(0, CLIP_SD, count)
        truth[attribute] = score = shift + PER_YEAR * (ages[who] - 68) + own + after * change
        for rater in panel:
            offset, noise = RATERS[rater]
            seen = (score + offset + rng.normal(0, TASTE_SD, count))[shown] + rng.normal(0, noise, len(shown))
            table = {"item": items["item"].to_numpy()[shown], "annotator": rater, "attribute": attribute}
            tables.append(pd.DataFrame(table | {"rating": np.searchsorted(CUTS[attribute], seen)}))
    ratings = pd.concat(tables, ignore_index=True)
    return Trial(ratings[rng.random(len(ratings)) > _MISSING], items, pd.DataFrame(truth, items["item"]))


def interaction_in_grades(attribute: str, effect: float) -> float:
    """The population's difference between the arms' changes in the grade that a typical rater gives."""
    before = SUBJECT_SD**2 + (PER_YEAR * AGE_SD) ** 2 + CLIP_SD**2 + TASTE_SD**2 + UNIT**2

    def after(mean: float) -> float:
        return float(ndtr((mean - np.array(CUTS[attribute])) / np.sqrt(before + CHANGE_SD**2)).sum())

    return after(PLACEBO + effect) - after(PLACEBO)
