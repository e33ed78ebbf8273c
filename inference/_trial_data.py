"""Simulated trials of several designs. They share no code with the package's model.

One table holds many trials as its attributes. They share the schedule and the ages, and nothing else: each
has patients and raters of its own. Sizes are in units of about the true scores' sd.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

CUTS = {
    "gait": (-1.5, -0.3, 1.0, 2.3),
    "knee": (-0.6, 0.8),
    "contact": (0.0, 1.4),
    "freezing": (1.1,),
    "floor": (0.6, 1.4, 2.2),
}
ARM, VISIT, INTERACTION = "arm[T.treated]", "visit[T.after]", "arm[T.treated]:visit[T.after]"
NOISE, SUBJECT_SD, CLIP_SD, AGE_SD = 0.55, 0.8, 0.25, 8.0
_SEVERITY_SD, _NOISE_LOG_SD = 0.3, 0.15


@dataclass(frozen=True)
class Design:
    """``effects`` are the true values of the formula's terms. ``null`` and ``real`` are those under test."""

    formula: str
    null: str
    real: str
    effects: dict[str, float]
    arms: tuple[int, int] = (12, 12)
    clips: tuple[int, ...] = (1,)
    raters: int = 3
    scales: tuple[str, ...] = ("gait",)
    change_sd: tuple[float, float] = (0.35, 0.35)
    skewed: bool = False
    sites: int = 0
    taste_sd: float = 0.0
    repeated: float = 0.0
    missing: float = 0.0
    spoil: Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame] = field(default=lambda seen, _: seen)
    ids_reused: bool = False


def _worst_third_leave(seen: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    first = seen[seen["visit"] == "before"].groupby("who")["rating"].mean()
    gone = (first + rng.uniform(0, 1e-3, len(first))).nlargest(len(first) // 3).index
    return seen[(seen["visit"] == "before") | ~seen["who"].isin(gone)]


def _a_severer_panel_after(seen: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Three raters see the first visit and three others the second. Two ratings link them."""
    later, after = seen["annotator"] >= 3, seen["visit"] == "after"
    links = rng.choice(seen.index[after & ~later], 2, replace=False)
    seen = seen.assign(rating=np.searchsorted(CUTS["gait"], seen["seen"] + 1.0 * later))
    return seen[(later == after) | seen.index.isin(links)]


_TRIAL = {VISIT: -0.3, INTERACTION: -0.8, "age": 0.04}
_ITEMS = ("gait", "knee", "contact", "freezing")
DESIGNS = {
    "unequal arms": Design(
        "arm*visit", INTERACTION, VISIT, {VISIT: -0.3}, (40, 8), (2,), change_sd=(0.2, 1.2)
    ),
    "dropout": Design("visit + age", VISIT, "age", {"age": 0.04}, (60, 0), spoil=_worst_third_leave),
    "panel by visit": Design(
        "visit + age", VISIT, "age", {"age": 0.04}, (24, 0), raters=6, spoil=_a_severer_panel_after
    ),
    "reused ids": Design("arm*visit", ARM, INTERACTION, {INTERACTION: -0.6}, (10, 10), ids_reused=True),
    "two arms": Design(
        "arm*visit + age",
        *(ARM, INTERACTION, _TRIAL, (12, 12), (2, 3), 5, _ITEMS),
        taste_sd=0.15,
        repeated=0.2,
        missing=0.04,
    ),
    "covariate": Design(
        "speed", "speed (within)", "speed (between)", {"speed (between)": -0.6}, (30, 0), (2,), 2
    ),
    "six sites": Design("arm + age", ARM, "age", {"age": 0.04}, (18, 18), raters=2, sites=6),
    "skewed, at the floor": Design(
        "arm*visit",
        *(INTERACTION, VISIT, {VISIT: -0.3}, (20, 12), (1, 1, 1, 4), 2, ("floor",), (0.6, 0.6)),
        skewed=True,
    ),
    "small": Design("arm*visit + age", ARM, INTERACTION, _TRIAL, (8, 8), (1,), 2, _ITEMS, taste_sd=0.15),
}


def schedule(design: Design, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each clip."""
    rows = []
    for who, treated in enumerate(np.repeat([False, True], design.arms)):
        person = {
            "who": who,
            "subject": f"p{who - design.arms[0] * (treated and design.ids_reused)}",
            "arm": "treated" if treated else "sham",
            "site": f"s{who * design.sites // sum(design.arms)}",
            "age": round(rng.normal(68, AGE_SD)),
        }
        pace = rng.normal()
        for visit in ("before", "after"):
            clips = range(rng.choice(design.clips))
            rows += [person | {"visit": visit, "speed": pace + rng.normal(0, 0.5)} for _ in clips]
    return pd.DataFrame(rows).rename(index="clip{}".format).rename_axis("item").reset_index()


def true_scores(design: Design, items: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    who, people = items["who"].to_numpy(), sum(design.arms)
    after, treated = (items["visit"] == "after").to_numpy(), (items["arm"] == "treated").to_numpy()
    columns = {VISIT: after, INTERACTION: after & treated, "age": items["age"] - 68}
    columns["speed (between)"] = items.groupby("who")["speed"].transform("mean")
    change = rng.exponential(size=people) - 1 if design.skewed else rng.standard_normal(people)
    score = sum(effect * np.asarray(columns[term]) for term, effect in design.effects.items())
    score += after * (change * np.repeat(design.change_sd, design.arms))[who]
    if design.sites:
        score += rng.normal(0, 0.5, design.sites)[pd.factorize(items["site"])[0]]
    return score + rng.normal(0, SUBJECT_SD, people)[who] + rng.normal(0, CLIP_SD, len(items))


def simulate_trials(design: Design, count: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The ratings and the items; and each trial's ``scale`` and ``unit``, its typical rater's noise."""
    rng = np.random.default_rng(seed)
    items, tables, facts = schedule(design, rng), [], []
    for trial in range(count):
        scale, score = design.scales[trial % len(design.scales)], true_scores(design, items, rng)
        shown = np.append(items.index, np.flatnonzero(rng.random(len(items)) < design.repeated))
        noises, panel = NOISE * rng.lognormal(0, _NOISE_LOG_SD, design.raters), []
        for rater, noise in enumerate(noises):
            view = score + rng.normal(0, _SEVERITY_SD) + rng.normal(0, design.taste_sd, len(score))
            panel.append(items.iloc[shown].assign(annotator=rater, seen=rng.normal(view[shown], noise)))
        seen = pd.concat(panel, ignore_index=True)
        seen = design.spoil(seen.assign(rating=np.searchsorted(CUTS[scale], seen["seen"])), rng)
        kept = seen[rng.random(len(seen)) >= design.missing]
        tables.append(kept[["item", "annotator", "rating"]].assign(attribute=f"trial{trial}"))
        # A taste that is seen only once cannot be told from noise, and is then part of the unit.
        unit = np.hypot(np.exp(np.log(noises).mean()), design.taste_sd * (not design.repeated))
        facts.append({"attribute": f"trial{trial}", "scale": scale, "unit": unit})
    unused = ["who", *["site"] * (not design.sites)]
    return pd.concat(tables, ignore_index=True), items.drop(columns=unused), pd.DataFrame(facts)
