"""Do contrasts, anchored cohorts and plans hold on simulated trials? And reliability, on real cows?

    python inference/trial.py [--trials 100] [--cohorts 40] [--small 50] [--pilots 30]

- Trials: 24 patients in two arms walk before and after, in two or three clips. Five raters grade four items
  of 5, 3, 3 and 2 grades. In each trial two of the items have an effect, in turn.
- Cohorts: the first trials are each followed by a cohort that is higher by 1, fitted with `anchor`.
  `contrast` estimates the shift in the population, and the fit's own summary that between the clips rated.
- Power: the first trials are pilots. Their plans are set beside how often refitted trials find the
  effect, at the pilots' own size and with 16 patients, one clip and two raters.
- Cows: five experts' gait scores of 30 cows in three rounds (Sheng et al. 2025).

Every fit has the default settings.
"""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _study import parser, report, run_cells
from _trial_data import CUTS, EFFECT, SCALES, UNIT, Trial, interaction_in_grades, simulate_trial

import bayesgait as bg
from bayesgait.scores._posterior import ScorePosterior

MODEL: dict[str, Any] = {"formula": "arm*visit + age", "subject": "person"}
SMALL: dict[str, Any] = {"subjects": 16, "clips": (1,), "raters": 2, "repeats": False}
SHIFT = 1.0


def effects_of(seed: int) -> dict[str, float]:
    return {name: EFFECT * ((seed + at) % 2) for at, name in enumerate(CUTS)}


def fit(trial: Trial, **options: Any) -> Any:
    return bg.fit(bg.read_labels(trial.ratings, scale=SCALES), **options)


def fitted(seed: int) -> tuple:
    posterior = fit(simulate_trial(seed, effects_of(seed))).posterior
    return posterior.record, *posterior.state()


def first_fit(seed: int, cache: Path) -> Any:
    """A trial's fit, which is made once for all the parts."""
    (saved,) = run_cells(fitted, [{"seed": seed}], Namespace(cache=cache, dask=None, jobs=1))
    return bg.ScoreFit(ScorePosterior.restore(*saved, None))


def interactions(found: Any, trial: Trial, effects: dict[str, float]) -> pd.DataFrame:
    table = bg.contrast(found, trial.items, **MODEL).differences
    table = table[table["term"].str.contains(":")]
    own = (
        trial.truth.join(trial.items.set_index("item")).groupby(["arm", "visit", "person"])[list(CUTS)].mean()
    )
    means = own.groupby(["arm", "visit"]).mean()
    change = means.xs("after", level="visit") - means.xs("before", level="visit")
    return table.assign(
        true=table["attribute"].map(effects) / UNIT,
        in_sample=table["attribute"].map(change.loc["treated"] - change.loc["sham"]) / UNIT,
        true_grade=[interaction_in_grades(name, effects[name]) for name in table["attribute"]],
    )


def contrasted(seed: int, cache: Path) -> pd.DataFrame:
    effects = effects_of(seed)
    return interactions(first_fit(seed, cache), simulate_trial(seed, effects), effects)


def unit_found(seed: int, cache: Path) -> pd.DataFrame:
    """The width of the five-grade scale in the fit, over its true width in units of a rater's noise."""
    found = first_fit(seed, cache)
    cuts = found.posterior.terms["boundaries"][:, found.labels.attributes.index("gait")].mean(0)
    return pd.DataFrame({"ratio": [float(cuts[-1] - cuts[0]) * UNIT / np.ptp(CUTS["gait"])]})


def small_trial(seed: int) -> pd.DataFrame:
    effects = dict.fromkeys(CUTS, EFFECT)
    trial = simulate_trial(seed, effects, prefix="s", **SMALL)
    return interactions(fit(trial), trial, effects)


def planned(seed: int, cache: Path) -> pd.DataFrame:
    items, sizes = simulate_trial(seed, effects_of(seed)).items, {"raters": (2, 5), "subjects": (16, 24)}
    pilot = first_fit(seed, cache)
    return bg.plan(pilot, items, **MODEL, **sizes, clips=(1, 2, 3), effect=EFFECT / UNIT).power


def anchored(seed: int, cache: Path) -> pd.DataFrame:
    first, effects = first_fit(seed, cache), effects_of(seed)
    old, new = simulate_trial(seed, effects), simulate_trial(seed, effects, shift=SHIFT, prefix="q")
    second = fit(new, anchor=first)
    published = first.scores().merge(second.scores(), on=["item", "attribute"])
    scores = second.posterior.score_draws[:, pd.Index(second.labels.items).isin(new.items["item"])].mean(1)
    names = list(second.labels.attributes)
    lower, upper = np.quantile(scores.numpy(), (0.05, 0.95), axis=0)
    table = {"attribute": names, "estimate": scores.mean(0).numpy(), "lower": lower, "upper": upper}
    true = (new.truth.mean() - old.truth.mean())[names].to_numpy() / UNIT
    items = pd.concat([old.items.assign(cohort="first"), new.items.assign(cohort="second")])
    formula = f"cohort + {MODEL['formula']}"
    contrast = bg.contrast(second, items, formula=formula, subject="person").differences
    both = [
        contrast[contrast["term"].str.startswith("cohort")].assign(true=SHIFT / UNIT, source="contrast"),
        pd.DataFrame(table).assign(true=true, source="the fit's summary"),
    ]
    return pd.concat(both).assign(moved=(published["mean_x"] - published["mean_y"]).abs().max())


def with_total(table: pd.DataFrame) -> pd.DataFrame:
    table = table.assign(covered=table["true"].between(table["lower"], table["upper"]))
    return pd.concat([table, table.assign(attribute="all")])


def coverage(table: pd.DataFrame) -> pd.DataFrame:
    """Errors are shares of the effect. Against the sample's own effect they have less Monte Carlo noise."""
    table = with_total(table).assign(
        effect=lambda t: np.where(t["true"] != 0, "yes", "none"),
        bias=lambda t: (t["estimate"] - t["true"]) / (EFFECT / UNIT),
        against_sample=lambda t: (t["estimate"] - t["in_sample"]) / (EFFECT / UNIT),
        in_grades=lambda t: t["true_grade"].between(t["grade_lower"], t["grade_upper"]),
    )
    columns = {"intervals": ("bias", "size"), "covered": ("covered", "mean"), "bias": ("bias", "mean")}
    columns |= {"its se": ("bias", "sem"), "bias against the sample": ("against_sample", "mean")}
    columns |= {"covered in grades": ("in_grades", "mean"), "mean grades": ("grade", "mean")}
    found = table.groupby(["effect", "attribute"], sort=False).agg(
        **columns, **{"true grades": ("true_grade", "mean")}
    )
    return found.reset_index().sort_values("effect", kind="stable")


def shifts(table: pd.DataFrame) -> pd.DataFrame:
    groups = with_total(table).groupby(["source", "attribute"])
    found = {
        "intervals": groups.size(),
        "true shift": groups["true"].mean(),
        "estimate": groups["estimate"].mean(),
    }
    found |= {"covered": groups["covered"].mean(), "published scores moved": groups["moved"].max()}
    return pd.DataFrame(found).reset_index()


def powers(plans: pd.DataFrame, full: pd.DataFrame, small: pd.DataFrame) -> pd.DataFrame:
    tables = []
    for design, asked, trials in (
        ("24 patients, 2-3 clips, 5 raters", "subjects == 24 and clips > 1 and raters == 5", full),
        ("16 patients, 1 clip, 2 raters", "subjects == 16 and clips == 1 and raters == 2", small),
    ):
        trials = trials[trials["true"] != 0]
        found = (
            with_total(trials)
            .assign(found=lambda t: t["upper"] < 0)
            .groupby("attribute", sort=False)["found"]
        )
        planned = plans.query(asked).groupby("attribute")["power"].mean()
        planned["all"] = planned.mean()
        table = pd.DataFrame({"planned": planned, "refitted": found.mean(), "its se": found.sem()})
        tables.append(table.assign(trials=found.size(), design=design).reset_index())
    return pd.concat(tables)[["design", "attribute", "trials", "planned", "refitted", "its se"]]


def cows(path: Path) -> pd.DataFrame:
    ratings, columns = pd.read_csv(path), ["value", "lower", "upper"]
    rows = []
    for name, own in ratings.groupby("round"):
        table = bg.reliability(own.drop(columns="round"), level=0.95).agreement.set_index("statistic")
        rows.append((f"between experts, round {name}", "0.42-0.47", *table.loc["ICC(2,1)", columns]))
    whole = bg.reliability(ratings.sort_values("round", kind="stable").drop(columns="round"), level=0.95)
    for row in whole.annotators.query("statistic == 'ICC_within'").itertuples():
        rows.append((f"within {row.annotator}", "0.49-0.73", row.value, row.lower, row.upper))
    rows += [(row.statistic, "", row.value, row.lower, row.upper) for row in whole.agreement.itertuples()]
    return pd.DataFrame(rows, columns=["statistic", "published ICC", *columns])


def main() -> None:
    options = parser("trial", __doc__)
    for name, count in (("trials", 100), ("cohorts", 40), ("small", 50), ("pilots", 30)):
        options.add_argument(f"--{name}", type=int, default=count)
    args = options.parse_args()
    warnings.simplefilter("ignore", bg.BayesgaitWarning)

    def run(function: Any, count: int, **more: Any) -> pd.DataFrame:
        seeds = range(min(count, 2) if args.quick else count)
        return pd.concat(run_cells(function, [{"seed": s, **more} for s in seeds], args))

    trials = run(contrasted, args.trials, cache=args.cache)
    cohorts = run(anchored, args.cohorts, cache=args.cache)
    sections: dict[str, Any] = {
        "The interaction's 90% interval (simulated)": coverage(trials),
        "The fitted width of gait's scale, over the true (simulated)": run(
            unit_found, args.trials, cache=args.cache
        )
        .agg(["mean", "std"])
        .T,
        "An anchored cohort's shift, in scores (simulated)": shifts(cohorts),
        "Power (simulated)": powers(
            run(planned, args.pilots, cache=args.cache), trials, run(small_trial, args.small)
        ),
    }
    if (path := args.data / "gait" / "cow_pairs" / "ratings.csv").exists():
        sections["Experts' gait scores of cows, with 95% intervals (real)"] = cows(path)
    report(args.out / "trial.md", "Trials", sections, digits=2)


if __name__ == "__main__":
    main()
