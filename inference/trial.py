"""Do a trial's 90% intervals hold in awkward designs, and is a planned power then found?

    python inference/trial.py [--batches 5] [--pilots 40]

Every trial is simulated; `_trial_data.py` has the designs. A batch is one fit of 40 trials, each an attribute
with habits of its own. The model is the default one. Its chains stop after 60 sweeps, sooner than by default.
The first trials with two arms are also pilots, whose plans are set beside how often the effect is found.
"""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _study import parser, report, run_cells
from _trial_data import CUTS, DESIGNS, INTERACTION, simulate_trials

import bayesgait as bg

BATCH = 40
CONFIG = {"scores": {"per_attribute": True}, "chains": {"warmup": 20, "max_sweeps": 40}, "draws": 160}
PLANNED = {"two arms": (24, 5, (2, 3)), "small": (16, 2, (1,))}
"""Subjects, raters and clips."""


def fit_trials(name: str, count: int, seed: int, config: dict[str, Any] = CONFIG) -> tuple[Any, pd.DataFrame]:
    """The fit, and its effects beside their true values in its unit."""
    design = DESIGNS[name]
    ratings, items, facts = simulate_trials(design, count, 100 * seed + list(DESIGNS).index(name))
    scales = {row.attribute: range(len(CUTS[row.scale]) + 1) for row in facts.itertuples()}
    formula = design.formula + " + (1|site)" * bool(design.sites)
    with warnings.catch_warnings(action="ignore", category=bg.BayesgaitWarning):
        fit = bg.fit(bg.read_labels(ratings, scale=scales), items=items, formula=formula, config=config)
    table = fit.effects().merge(facts).assign(design=name)
    return fit, table.assign(true=table["term"].map(design.effects).fillna(0) / table["unit"])


def batch(name: str, count: int, seed: int, cache: Path) -> pd.DataFrame:
    fit, table = fit_trials(name, count, seed)
    if (name, seed) == ("two arms", 0):
        fit.save(cache / f"pilots{count}", overwrite=True)
    return table


def rates(table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for name, own in table.groupby("design", sort=False):
        null, real = (own[own["term"] == term] for term in (DESIGNS[name].null, DESIGNS[name].real))
        rows.append(
            {
                "design": name,
                "trials": len(null),
                "term with no effect": DESIGNS[name].null,
                "false effects": (null["lower"] * null["upper"] > 0).mean(),
                "term with an effect": DESIGNS[name].real,
                "covered": real["true"].between(real["lower"], real["upper"]).mean(),
                "median estimate / truth": (real["estimate"] / real["true"]).median(),
                "found": _found(real).mean(),
            }
        )
    return pd.DataFrame(rows)


def _found(rows: pd.DataFrame) -> pd.Series:
    return np.where(rows["true"] > 0, rows["lower"], rows["upper"]) * rows["true"] > 0


def powers(table: pd.DataFrame, pilots: Path, count: int) -> pd.DataFrame:
    fit, effects, plans = bg.load(pilots), table[table["term"] == INTERACTION], []
    for pilot in effects[effects["design"] == "two arms"][:count].itertuples():
        for name, (subjects, raters, clips) in PLANNED.items():
            sizes = {"subjects": subjects, "raters": raters, "clips": clips}
            power = bg.plan(fit, attribute=pilot.attribute, effect=pilot.true, **sizes).power["power"].mean()
            plans.append({"design": name, "scale": pilot.scale, "planned": power})
    planned, effects = pd.DataFrame(plans), effects[effects["design"].isin(PLANNED)]
    planned, effects = (
        pd.concat([own, own.assign(scale="all")], ignore_index=True) for own in (planned, effects)
    )
    found = _found(effects).groupby([effects["design"], effects["scale"]]).agg(["size", "mean", "sem"])
    found = found.set_axis(["trials", "found", "its se"], axis=1)
    return found.join(planned.groupby(["design", "scale"]).mean()).reset_index()


def write_example(folder: Path) -> None:
    ratings, items, _ = simulate_trials(replace(DESIGNS["two arms"], clips=(2,), raters=3), 1, 0)
    folder.mkdir(parents=True, exist_ok=True)
    ratings.assign(annotator="rater" + (ratings["annotator"] + 1).astype(str), attribute="gait").to_csv(
        folder / "ratings.csv", index=False
    )
    items.drop(columns="speed").to_csv(folder / "items.csv", index=False)


def main() -> None:
    options = parser("trial", __doc__)
    options.add_argument("--batches", type=int, default=5, help=f"of {BATCH} trials, for each design")
    options.add_argument("--pilots", type=int, default=BATCH)
    options.add_argument("--example", type=Path, metavar="DIR", help="only write the tutorial's trial there")
    args = options.parse_args()
    if args.example:
        return write_example(args.example)
    warnings.simplefilter("ignore", bg.BayesgaitWarning)
    count, batches = (4, 1) if args.quick else (BATCH, args.batches)
    cells = [
        {"name": name, "count": count, "seed": seed, "cache": args.cache}
        for seed in range(batches)
        for name in DESIGNS
    ]
    table = pd.concat(run_cells(batch, cells, args), ignore_index=True)
    sections = {
        "90% intervals (simulated)": rates(table),
        "Power for the interaction (simulated)": powers(
            table, args.cache / f"pilots{count}", min(count, args.pilots)
        ),
    }
    report(args.out / "trial.md", "Trials", sections, digits=3)


if __name__ == "__main__":
    main()
