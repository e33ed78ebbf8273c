"""Scores of unseen walks from their silhouettes: what the encoder adds, and what ten more labels do.

    python inference/walks.py [--parts encoders default update]

The comparisons of mocap_walks and kth are simulated. The ratings of styles are people's. None of the walks is
from our simulator. `encoders` leaves the chains out, since they hardly change the order of the scores.
"""

import time
import warnings
from argparse import Namespace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from _study import chain_limit, parser, report, run_cells, truth_in_fit_unit
from scipy.stats import spearmanr

import bayesgait as bg
from bayesgait.simulate._annotators import judge

ENCODERS = {
    "none: mean silhouette and motion": {"train": False, "describe": ["shape", "motion"]},
    "from random weights": {"pretrained": False},
    "pretrained, frozen": {"train": False},
    "default: pretrained, and tuned": {},
}
NEW_WALKS, FRESH_LABELS = 80, 10


def fit_with(encoder: str, labels: object, folder: Path) -> bg.ScoreFit:
    config = {"encoder": ENCODERS[encoder], "chains": {"max_sweeps": 0}}
    return bg.fit(labels, silhouettes=folder / "silhouettes", config=config)


def against_truth(table: pd.DataFrame, folder: Path) -> dict:
    """Spearman on the test walks, and their intervals' coverage after a linear map fitted on the others."""
    joined = table.merge(pd.read_csv(folder / "truth.csv"), on=["item", "attribute"])
    found, covered = {}, []
    for attribute, own in joined.groupby("attribute"):
        seen, new = own[own["seen"]], own[own["split"] == "test"]
        found[attribute] = spearmanr(new["mean"], new["score"]).statistic
        truth = truth_in_fit_unit(seen, new)
        covered.append(((new["lower"] <= truth) & (truth <= new["upper"])).mean())
    return found | {
        "coverage": np.mean(covered),
        "by attribute": " ".join(f"{share:.2f}" for share in covered),
    }


def training_labels(folder: Path, share: float) -> pd.DataFrame:
    return pd.read_csv(folder / "train.csv").sample(frac=share, random_state=0)


def mocap_cell(folder: Path, share: float, encoder: str) -> dict:
    started = time.process_time()
    fit = fit_with(encoder, training_labels(folder, share), folder)
    seconds = time.process_time() - started
    found = against_truth(fit.predict(silhouettes=folder / "silhouettes"), folder)
    return {"Spearman": pd.Series(found).drop(["coverage", "by attribute"]).mean(), "CPU s": seconds}


def kth_cell(folder: Path, fold: int, encoder: str) -> pd.DataFrame:
    """Five simulated annotators compare 300 pairs of passes by speed; one person in four is held out."""
    index, rng = pd.read_csv(folder / "index.csv"), np.random.default_rng(fold)
    speed = index["speed_heights_per_s"]
    index["speed"] = (speed - speed.mean()) / speed.std()
    held = index["subject"].isin(index["subject"].unique()[fold::4])
    known = index[~held]
    pairs = np.stack([rng.choice(len(known), 2, replace=False) for _ in range(300)]).repeat(5, 0).T
    signal = np.subtract(*known["speed"].to_numpy()[pairs])
    labels = pd.DataFrame(dict(zip(("first", "second"), known["item"].to_numpy()[pairs], strict=True)))
    labels["annotator"] = np.tile(np.arange(5), 300)
    labels["label"] = judge(signal, np.full(len(signal), "careful"), 7, np.sqrt(2), rng) - 3
    fit = fit_with(encoder, labels, folder)
    return fit.predict(silhouettes=folder / "silhouettes").merge(index[held])


def styles_cell(folder: Path, fold: int, encoder: str) -> pd.DataFrame:
    """The real ratings of a fifth of the styles are held out, and predicted from silhouettes."""
    ratings = pd.read_csv(folder / "perceived_ratings.csv")
    style = ratings["item"].str.split("_").str[1]
    held = style.isin(sorted(style.unique())[fold::5])
    fit = fit_with(encoder, bg.read_labels(ratings[~held], scale="-3..3"), folder)
    means = ratings[held].groupby(["item", "attribute"], as_index=False)["rating"].mean()
    walks = bg.read_silhouettes(folder / "silhouettes", items=means["item"].unique().tolist())
    return fit.predict(silhouettes=walks).merge(means)


def encoders(args: Namespace) -> pd.DataFrame:
    mocap, rows = args.data / "gait" / "mocap_walks", []
    for encoder in ENCODERS:
        row = {"encoder": encoder}
        whole, tenth = run_cells(
            mocap_cell, [{"folder": mocap, "share": own, **row} for own in (1, 0.1)], args
        )
        cells = [{"folder": args.data / "gait" / "kth", "fold": fold, **row} for fold in range(4)]
        passes = pd.concat(run_cells(kth_cell, cells, args))
        styles = pd.concat(
            run_cells(styles_cell, [{"folder": mocap, "fold": own, **row} for own in range(5)], args)
        )
        by_trait = styles.groupby("attribute")[["mean", "rating"]].corr("spearman")["mean"][:, "rating"]
        row |= {"mocap": whole["Spearman"], "a tenth of its labels": tenth["Spearman"]}
        row |= {"kth, speed": spearmanr(passes["mean"], passes["speed"]).statistic}
        rows.append(row | {"rated styles": by_trait.mean(), "CPU s, mocap": whole["CPU s"]})
    return pd.DataFrame(rows)


def default_cell(folder: Path, share: float, config: dict) -> dict:
    started, walks = time.process_time(), folder / "silhouettes"
    fit = bg.fit(training_labels(folder, share), silhouettes=walks, config=config)
    row = {"labels": len(fit.labels), "CPU s": time.process_time() - started, "converged": fit.converged}
    row["sweeps"], table = fit.posterior.record.stages[-1].steps, fit.predict(silhouettes=walks)
    row["log-loss"] = bg.evaluate(fit, folder / "test.csv", silhouettes=walks)["log_loss"]
    return row | against_truth(table, folder) | {"unfamiliar": table.query("not seen")["unfamiliar"].mean()}


def update_cell(folder: Path, config: dict) -> pd.DataFrame:
    """Some training walks are held back, and then get ten of their comparisons with the rest."""
    table, walks = (
        pd.read_csv(folder / "train.csv").query("attribute == 'forward_lean'"),
        folder / "silhouettes",
    )
    new = np.random.default_rng(0).choice(np.unique(table[["first", "second"]]), NEW_WALKS, replace=False)
    is_new = table[["first", "second"]].isin(new)
    known, mixed = table[~is_new.any(axis=1)], table[is_new.sum(axis=1) == 1].sample(frac=1, random_state=0)
    whose, other = (mixed[one].where(is_new["first"], mixed[two]) for one, two in permutations(is_new))
    fresh = mixed[other.isin(known[["first", "second"]].stack())].groupby(whose).head(FRESH_LABELS)
    new = whose[fresh.index].unique().tolist()
    fit, given = bg.fit(known, silhouettes=walks, config=config), bg.read_silhouettes(walks, items=new)
    ways = {
        "from the silhouettes": lambda: fit.predict(silhouettes=given),
        "updated": lambda: fit.predict(silhouettes=given, labels=fresh),
        "refitted": lambda: bg.fit(pd.concat([known, fresh]), silhouettes=walks, config=config).scores(),
    }
    truth, found, rows = pd.read_csv(folder / "truth.csv"), {}, []
    for name, way in ways.items():
        started, scores = time.process_time(), way()
        seconds, judged = time.process_time() - started, scores if name == "refitted" else fit.scores()
        own = found[name] = scores[scores["item"].isin(new)].merge(truth).sort_values("item")
        true = truth_in_fit_unit(judged.query("labels > 0").merge(truth), own)
        covered = ((own["lower"] <= true) & (true <= own["upper"])).mean()
        rows.append({"scores": name, "walks": len(own), "Spearman": spearmanr(own["mean"], own["score"])[0]})
        rows[-1] |= {"coverage": covered, "median sd": own["sd"].median(), "CPU s": seconds}
    alike = [np.corrcoef(own["mean"], found["refitted"]["mean"])[0, 1] for own in found.values()]
    return pd.DataFrame(rows).assign(**{"correlation with the refit": alike})


def main() -> None:
    arguments, names = parser("walks", __doc__), ["encoders", "default", "update"]
    arguments.add_argument("--parts", nargs="+", choices=names, default=names)
    arguments.add_argument("--sweeps", type=int, help="stop the chains by then, mixed or not")
    args = arguments.parse_args()
    warnings.simplefilter("ignore", bg.BayesgaitWarning)
    config = chain_limit(args.sweeps)
    config = {"chains": {"max_sweeps": 0}, "draws": 50, "encoder": {"train": False}} if args.quick else config
    cell = {"folder": args.data / "gait" / "mocap_walks", "config": config}
    parts = {
        "encoders": lambda: encoders(args),
        "default": lambda: pd.DataFrame(
            run_cells(default_cell, [cell | {"share": own} for own in (1, 0.1)], args)
        ),
        "update": lambda: run_cells(update_cell, [cell], args)[0],
    }
    for name in args.parts:
        report(args.out / f"{name}.md", "Unseen walks", {name: parts[name]()})


if __name__ == "__main__":
    main()
