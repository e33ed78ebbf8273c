"""Scores from comparisons and ratings on the public data sets, with default settings.

    python inference/scores.py [--parts comparisons paper ratings]

Every label is a person's. Test labels are only measured against.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from _study import chain_limit, parser, report, run_cells
from scipy.stats import norm

import bayesgait as bg


def comparisons_cell(folder: Path, config: dict) -> dict:
    started = time.process_time()
    fit = bg.fit(folder / "train.csv", config=config)
    cost = {"sweeps": fit.posterior.record.stages[-1].steps, "CPU s": time.process_time() - started}
    found = bg.evaluate(fit, folder / "test.csv")
    measures = {name: found[name] for name in ("log_loss", "frequency_log_loss", "accuracy")}
    tastes = (fit.posterior.terms["taste_scale"] / fit.posterior.score_draws.std(1)).median().item()
    return {
        "data": folder.name,
        "labels": len(fit.labels),
        **measures,
        "taste ratio": tastes,
        "converged": fit.converged,
        **cost,
    }


def paper_cell(folder: Path) -> dict:
    fit = bg.fit(folder / "train.csv", engine="paper")
    return {"data": folder.name, "log_loss": bg.evaluate(fit, folder / "test.csv")["log_loss"]}


def ratings_cell(folder: Path, fold: int) -> dict:
    """A fifth of the real ratings are held out. Per-walk means come with a rounded Gaussian about them."""
    ratings = pd.read_csv(folder / "perceived_ratings.csv")
    held = np.random.default_rng(0).permutation(len(ratings)) % 5 == fold
    train, test = ratings[~held], ratings[held].copy()
    table = bg.fit(bg.read_labels(train, scale="-3..3")).predict(test)
    test["bayesgait"] = table.filter(like="p_").to_numpy()[range(len(test)), test["rating"] + 3]
    counts = train.groupby("attribute")["rating"].value_counts().unstack(fill_value=0) + 0.5
    test["label frequencies"] = (
        counts.div(counts.sum(axis=1), axis=0)
        .stack()[list(zip(test["attribute"], test["rating"], strict=True))]
        .to_numpy()
    )
    by_walk = train.groupby(["item", "attribute"])["rating"]
    mean = by_walk.mean()[list(zip(test["item"], test["attribute"], strict=True))].to_numpy()
    sd = test["attribute"].map(by_walk.var().groupby("attribute").mean() ** 0.5).to_numpy()
    high, low = (test["rating"] + 0.5).replace(3.5, np.inf), (test["rating"] - 0.5).replace(-3.5, -np.inf)
    test["per-walk means"] = norm.cdf(high, mean, sd) - norm.cdf(low, mean, sd)
    return -np.log(test.set_index("attribute")[["bayesgait", "per-walk means", "label frequencies"]])


def main() -> None:
    arguments = parser("scores", __doc__)
    names = ["comparisons", "paper", "ratings"]
    arguments.add_argument("--parts", nargs="+", choices=names, default=names)
    arguments.add_argument("--sweeps", type=int, help="stop the real comparisons' chains by then")
    args = arguments.parse_args()
    gait = args.data / "gait"
    mocap = gait / "mocap_walks"
    sections = {}
    if "comparisons" in args.parts:
        names = ["hd_uhd"] if args.quick else ["hd_uhd", "llmfao", "ukpconvarg1", "tournesol"]
        cells = [{"folder": args.data / "comparisons" / name} for name in names]
        cells += [] if args.quick else [{"folder": gait / "cow_pairs"}]
        config = chain_limit(args.sweeps)
        sections["Real comparisons, labels alone, test labels"] = pd.DataFrame(
            run_cells(comparisons_cell, [cell | {"config": config} for cell in cells], args)
        )
    if "paper" in args.parts:
        cells = [{"folder": own} for own in (gait / "cow_pairs", args.data / "comparisons" / "hd_uhd")]
        sections["The same by --engine paper"] = pd.DataFrame(run_cells(paper_cell, cells, args))
    if "ratings" in args.parts:
        cells = [{"folder": mocap, "fold": fold} for fold in range(5)]
        losses = pd.concat(run_cells(ratings_cell, cells, args))
        table = losses.groupby("attribute").mean()
        table.loc["all"] = losses.mean()
        sections["Real ratings, labels alone: held-out log-loss"] = table.reset_index()
    page = "scores" if args.parts == names else "-".join(args.parts)
    report(args.out / f"{page}.md", "Scores", sections)


if __name__ == "__main__":
    main()
