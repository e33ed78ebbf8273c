"""Scores of unseen walks from their silhouettes: what the encoder adds, and what ten more labels do.

    python inference/walks.py [--parts encoders default update] [--weights FILE]

The comparisons of mocap_walks and kth are simulated. The ratings of styles are people's. None of the walks is
from our simulator. `encoders` leaves the chains out, since they hardly change the order of the scores.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from _study import parser, report, run_cells, truth_in_fit_unit
from scipy.stats import spearmanr

import bayesgait as bg
from bayesgait.simulate._annotators import judge

ENCODERS = {
    "none: mean silhouette and motion": {"train": False, "describe": ["shape", "motion"]},
    "from random weights, trained": {"train": True},
    "pretrained, frozen": {"train": False},
    "pretrained, tuned": {"train": True, "epochs": 3, "learning_rate": 0.001},
}


def fit_with(encoder: str, weights: Path, labels: object, folder: Path) -> bg.ScoreFit:
    config = {"encoder": ENCODERS[encoder], "chains": {"max_sweeps": 0}}
    start = {"encoder_weights": weights} if encoder.startswith("pretrained") else {"encoder": None}
    return bg.fit(labels, silhouettes=folder / "silhouettes", config=config, **start)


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


def mocap_cell(folder: Path, share: float, encoder: str, weights: Path) -> dict:
    started = time.process_time()
    fit = fit_with(encoder, weights, training_labels(folder, share), folder)
    seconds = time.process_time() - started
    found = against_truth(fit.predict(silhouettes=folder / "silhouettes"), folder)
    return {"Spearman": pd.Series(found).drop(["coverage", "by attribute"]).mean(), "CPU s": seconds}


def kth_cell(folder: Path, fold: int, encoder: str, weights: Path) -> pd.DataFrame:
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
    fit = fit_with(encoder, weights, labels, folder)
    return fit.predict(silhouettes=folder / "silhouettes").merge(index[held])


def styles_cell(folder: Path, fold: int, encoder: str, weights: Path) -> pd.DataFrame:
    """The real ratings of a fifth of the styles are held out, and predicted from silhouettes."""
    ratings = pd.read_csv(folder / "perceived_ratings.csv")
    style = ratings["item"].str.split("_").str[1]
    held = style.isin(sorted(style.unique())[fold::5])
    fit = fit_with(encoder, weights, bg.read_labels(ratings[~held], scale="-3..3"), folder)
    means = ratings[held].groupby(["item", "attribute"], as_index=False)["rating"].mean()
    walks = bg.read_silhouettes(folder / "silhouettes", items=means["item"].unique().tolist())
    return fit.predict(silhouettes=walks).merge(means)


def encoders(args: object) -> pd.DataFrame:
    mocap, rows = args.data / "gait" / "mocap_walks", []
    for encoder in ENCODERS:
        own, row = {"encoder": encoder, "weights": args.weights}, {"encoder": encoder}
        whole, tenth = run_cells(
            mocap_cell, [{"folder": mocap, "share": share, **own} for share in (1, 0.1)], args
        )
        row |= {"mocap": whole["Spearman"], "a tenth of its labels": tenth["Spearman"]}
        cells = [{"folder": args.data / "gait" / "kth", "fold": fold, **own} for fold in range(4)]
        table = pd.concat(run_cells(kth_cell, cells, args))
        row["kth, speed"] = spearmanr(table["mean"], table["speed"]).statistic
        table = pd.concat(
            run_cells(styles_cell, [{"folder": mocap, "fold": fold, **own} for fold in range(5)], args)
        )
        by_trait = table.groupby("attribute")[["mean", "rating"]].corr("spearman")["mean"][:, "rating"]
        rows.append(row | {"rated styles": by_trait.mean(), "CPU s, mocap": whole["CPU s"]})
    return pd.DataFrame(rows)


def main() -> None:
    arguments = parser("walks", __doc__)
    arguments.add_argument("--parts", nargs="+")
    arguments.add_argument("--weights", type=Path)
    args = arguments.parse_args()
    report(args.out / "encoders.md", "Walks", {"Spearman on unseen walks": encoders(args)})


if __name__ == "__main__":
    main()
