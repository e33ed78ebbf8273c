"""Small trials with known scores, whose raters have no habits."""

import numpy as np
import pandas as pd

from bayesgait.core._labels import make_labels

PLAIN = {"scores": dict.fromkeys(("acuity", "width", "ambiguity", "transitions", "taste"), False)}
"""Settings without the habits that these raters lack, which fit sooner."""


def trial_table(subjects=20, clips=2, seed=0):
    """Two arms and two visits. The treated change by 0.6 less, and a year of age adds 0.02."""
    rng = np.random.default_rng(seed)
    who, after, _ = np.indices((subjects, 2, clips)).reshape(3, -1)
    age = rng.integers(50, 80, subjects)[who]
    score = 0.02 * (age - 65) - 0.6 * after * (who % 2) + rng.normal(0, 0.6, subjects)[who]
    score += rng.normal(0, 0.3, (subjects, 2))[who, after] + rng.normal(0, 0.2, len(who))
    return pd.DataFrame(
        {
            "item": [f"clip{at:03}" for at in range(len(who))],
            "who": [f"p{at}" for at in who],
            "arm": np.where(who % 2, "treated", "sham"),
            "visit": np.where(after, "after", "before"),
            "age": age,
            "score": score,
        }
    )


def rated(table, raters=4, panel=0, grades=7, seed=0):
    """Each item is rated by so many raters without habits. Items of different panels share none."""
    item, rater = np.indices((len(table), raters)).reshape(2, -1)
    rater = rater + raters * (np.zeros(len(table), int) + np.asarray(panel))[item]
    seen = table["score"].to_numpy()[item] + np.random.default_rng(seed).standard_normal(len(item))
    rating = np.searchsorted(np.arange(grades - 1) - (grades - 2) / 2, seen)
    rows = pd.DataFrame({"item": table["item"].to_numpy()[item], "annotator": rater, "rating": rating})
    return make_labels("ratings", rows, scale=range(grades))


def mean_ratings(labels, table):
    return table.join(labels.to_frame().groupby("item")["rating"].mean(), on="item")
