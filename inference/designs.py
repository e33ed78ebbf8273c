"""The study model on real designs with published answers, and on mixed kinds, contexts and camps.

    python inference/designs.py [--parts nimh diving summaries cows both prompts camps added clinical]

Every label is a person's, but those of `camps`, which are simulated. All fits have the default settings,
unless --sweeps limits their chains.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from _study import chain_limit, parser, report, run_cells
from scipy.stats import spearmanr

import bayesgait as bg
from bayesgait.checks._split_panel import compare_halves

NIMH = {"drug": -0.052, "sqrt_week": -0.459, "drug:sqrt_week": -0.672}
SYSTEMS = {
    "coherence": {"bart": 1.372, "asr": -0.245, "pg": 0.728, "seneca": -1.174},
    "repetition": {"bart": -0.598, "asr": -2.142, "pg": -0.869, "seneca": -1.715},
}


def timed(*tables: object, config: dict, **options: object) -> tuple[bg.ScoreFit, dict]:
    started = time.process_time()
    fit = bg.fit(list(tables), config=config, **options)
    cost = {"converged": fit.converged, "sweeps": fit.posterior.record.stages[-1].steps}
    return fit, cost | {"CPU s": time.process_time() - started}


def nimh(data: Path, config: dict) -> pd.DataFrame:
    """By default, and with the published model's one random effect."""
    folder, parts = data / "clinical" / "nimh_trial", []
    models = {
        "default": {},
        "intercepts only": {"subject": "item", "formula": "drug*sqrt_week + (1|subject)"},
    }
    for name, design in models.items():
        design = {"items": folder / "items.csv", "formula": "drug*sqrt_week"} | design
        fit, cost = timed(folder / "ratings.csv", config=config, **design)
        table = fit.effects(level=0.95)[["term", "estimate", "lower", "upper"]]
        table = table.assign(
            published=table["term"].map(NIMH), width=(table["upper"] - table["lower"]) / -table["estimate"]
        )
        variance = {"term": "subject variance", "published": 1.227}
        variance["estimate"] = fit.posterior.shared["sd_subject"].square().flatten(1).mean(1).median().item()
        parts.append(pd.concat([table, pd.DataFrame([variance])]).assign(model=name, **cost))
    return pd.concat(parts)


def diving(data: Path, config: dict) -> pd.DataFrame:
    folder = data / "judged" / "diving"
    fit, cost = timed(folder / "ratings.csv", config=config, items=folder / "items.csv", formula="compatriot")
    return fit.effects()[["term", "grade", "grade_lower", "grade_upper"]].assign(least_squares=0.58, **cost)


def summaries(data: Path, config: dict) -> pd.DataFrame:
    folder = data / "judged" / "summaries"
    fit, cost = timed(folder / "ratings.csv", config=config, items=folder / "items.csv", formula="system")
    table = fit.effects()[["attribute", "term", "estimate", "lower", "upper"]]
    table["published (logit)"] = [SYSTEMS[row.attribute][row.term[9:-1]] for row in table.itertuples()]
    return table.sort_values(["attribute", "estimate"]).assign(**cost)


def log_loss(fit: bg.ScoreFit, held: pd.DataFrame) -> float:
    return bg.evaluate(fit, held)["log_loss"]


def cows(data: Path, config: dict) -> pd.DataFrame:
    """Each third of the cows loses its ratings in turn, and keeps its comparisons."""
    folder, rows = data / "gait" / "cow_pairs", []
    pairs = pd.concat([pd.read_csv(folder / f"{name}.csv") for name in ("train", "test")])
    ratings = pd.read_csv(folder / "ratings.csv").drop(columns="round")
    third = ratings["item"].map(dict(zip(sorted(set(ratings["item"])), np.arange(30) % 3, strict=True)))
    for fold in range(3):
        kept = bg.read_labels(ratings[third != fold], scale=sorted(set(ratings["rating"])))
        fit, cost = timed(kept, pairs, config=config)
        rows.append(
            {"third": fold + 1, "log-loss of its ratings": log_loss(fit, ratings[third == fold]), **cost}
        )
    return pd.DataFrame(rows)


def both(data: Path, config: dict) -> pd.DataFrame:
    """A fifth of the ratings and of the rankings are held out. Rankings are scored whole."""
    folder, rng = data / "judged" / "summaries", np.random.default_rng(0)
    ratings, rankings = (pd.read_csv(folder / f"{name}.csv") for name in ("ratings", "rankings"))
    lists = rankings.groupby(["ranking", "attribute"]).ngroup()
    tables = {"ratings": (ratings, rng.permutation(len(ratings)) % 5 == 0)}
    tables["rankings"] = rankings, rng.permutation(lists.max() + 1)[lists] % 5 == 0
    rows = []
    for kinds in (["ratings"], ["rankings"], ["ratings", "rankings"]):
        fit, cost = timed(*(tables[kind][0][~tables[kind][1]] for kind in kinds), config=config)
        losses = {f"log-loss of {kind}": log_loss(fit, tables[kind][0][tables[kind][1]]) for kind in kinds}
        rows.append({"fitted": " and ".join(kinds), **losses, **cost})
    return pd.DataFrame(rows)


def prompts(data: Path, config: dict) -> pd.DataFrame:
    """Halves of llmfao that share no prompt."""
    table, rows = pd.read_csv(data / "comparisons" / "llmfao" / "with_prompts.csv"), []
    labels, names = bg.read_labels(table), np.array(sorted(set(table["prompt"])))
    for split in range(2):
        first = table["prompt"].isin(np.random.default_rng(split).permutation(names)[:6]).to_numpy()
        halves = [
            bg.fit(labels.select(own), formula="(1|item:prompt)", config=config) for own in (first, ~first)
        ]
        rows.append(
            {
                "split": split + 1,
                **compare_halves(halves[0], *halves),
                "converged": all(own.converged for own in halves),
            }
        )
    return pd.DataFrame(rows)


def camps(data: Path, config: dict) -> pd.DataFrame:
    """Ten annotators, each from one of two equal camps in the population, compare 60 items."""
    rows = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        score, view = rng.normal(0, 1.5, 60), rng.normal(0, 1.0, 60)
        side = rng.choice([-1, 1], 10)
        first, who = rng.integers(60, size=1500), rng.integers(10, size=1500)
        second = (first + rng.integers(1, 60, 1500)) % 60
        seen = (
            score[first]
            - score[second]
            + side[who] * (view[first] - view[second])
            + rng.normal(0, 2**0.5, 1500)
        )
        label = np.digitize(seen, [-2.5, -0.8, 0.8, 2.5]) - 2
        fit = bg.fit(
            pd.DataFrame({"first": first, "second": second, "annotator": who, "label": label}), config=config
        )
        found = fit.scores().set_index("item").sort_index()
        covered = pd.Series(score - score.mean()).between(found["lower"], found["upper"]).mean()
        rows.append(
            {
                "in the smaller camp": min((side > 0).sum(), (side < 0).sum()),
                "camps found": fit.posterior.camps is not None,
                "coverage": covered,
            }
        )
    table = pd.DataFrame(rows).sort_values("in the smaller camp")
    return pd.concat(
        [table, pd.DataFrame([{"in the smaller camp": "all", "coverage": table["coverage"].mean()}])]
    )


def added(data: Path, config: dict) -> pd.DataFrame:
    """The cows' third round of ratings, added to a run of the first two; and two fresh fits of all."""
    ratings = pd.read_csv(data / "gait" / "cow_pairs" / "ratings.csv")
    early = bg.fit(ratings[ratings["round"] < 3], config=config)
    fits = {"--add-to": timed(ratings[ratings["round"] == 3], config=config, add_to=early)}
    fits |= {f"afresh, seed {seed}": timed(ratings, config=config, seed=seed) for seed in (1, 2)}
    last, rows = fits["afresh, seed 2"][0].posterior.training_table, []
    for name, (fit, cost) in fits.items():
        own = fit.posterior.training_table
        shift = {
            "rms shift from the last, in sds": np.sqrt(
                (((own["mean"] - last["mean"]) / last["sd"]) ** 2).mean()
            )
        }
        rows.append({"fit": name, **shift, "median sd": own["sd"].median(), **cost})
    return pd.DataFrame(rows)


def clinical(data: Path, config: dict) -> pd.DataFrame:
    """Finger tapping from its features, in the data's own five folds of subjects, against the consensus."""
    folder, parts = data / "clinical" / "finger_tapping", []
    ratings, items, features = (
        pd.read_csv(folder / f"{name}.csv") for name in ("ratings", "items", "features")
    )
    for fold in sorted(set(items["fold"])):
        held = items.loc[items["fold"] == fold, "item"]
        fit = bg.fit(ratings[~ratings["item"].isin(held)], features=features, items=items, config=config)
        parts.append(fit.scores().loc[lambda table, held=held: table["item"].isin(held)])
    found = pd.concat(parts).merge(pd.read_csv(folder / "consensus.csv"))
    errors = (
        (found["grade"].round() - found["rating"]).abs().mean(),
        (found["grade"] - found["rating"]).abs().mean(),
    )
    return pd.DataFrame(
        [
            {
                "Spearman": spearmanr(found["grade"], found["rating"]).statistic,
                "MAE, rounded": errors[0],
                "MAE": errors[1],
            }
        ]
    )


PARTS = {own.__name__: own for own in (nimh, diving, summaries, cows, both, prompts, camps, added, clinical)}


def main() -> None:
    arguments = parser("designs", __doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--sweeps", type=int, help="stop the chains by then, mixed or not")
    args = arguments.parse_args()
    config = chain_limit(args.sweeps)
    config = {"chains": {"max_sweeps": 0}, "draws": 20} if args.quick else config
    for name in args.parts:
        (table,) = run_cells(PARTS[name], [{"data": args.data, "config": config}], args)
        report(args.out / f"{name}.md", "Designs", {name: table})


if __name__ == "__main__":
    main()
