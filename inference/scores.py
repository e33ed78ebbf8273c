"""Scores from comparisons and ratings on the public data sets, with default settings.

    python inference/scores.py [--parts comparisons mocap encoder kth ratings styles]

The comparisons of mocap_walks and kth are simulated; every other label is a person's. Test labels and true
scores are only measured against.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _study import parser, report, run_cells, truth_in_fit_unit
from scipy.stats import norm, spearmanr

import bayesgait as bg
from bayesgait.core._runtime import CPU, isolated
from bayesgait.core._settings import Settings
from bayesgait.inputs.silhouettes._clips import encode_sample
from bayesgait.runs._job import Job
from bayesgait.scores._pipeline import fit_encoder, fit_labels_alone
from bayesgait.simulate._annotators import judge

ABLATIONS = {
    "untrained encoder, mean silhouette and motion": {"train": False},
    "untrained encoder alone": {"train": False, "describe": ["embedding"]},
    "no encoder: mean silhouette and motion": {"train": False, "describe": ["shape", "motion"]},
    "no encoder: mean silhouette": {"train": False, "describe": ["shape"]},
}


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


def measured(fit: bg.ScoreFit, folder: Path) -> tuple[dict, pd.DataFrame]:
    walks = folder / "silhouettes"
    table = fit.predict(silhouettes=walks)
    log_loss = bg.evaluate(fit, folder / "test.csv", silhouettes=walks)["log_loss"]
    return against_truth(table, folder) | {"log_loss": log_loss}, table


def mocap_cell(gait: Path, run: Path) -> dict:
    """The command itself, in a process of its own, so that its time and memory are what a user would see."""
    folder, started = gait / "mocap_walks", time.perf_counter()
    command = [
        "fit",
        folder / "train.csv",
        "--silhouettes",
        folder / "silhouettes",
        "--out",
        run,
        "--overwrite",
    ]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "bayesgait", *map(str, command)], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = {
        "seconds": time.perf_counter() - started,
        "CPU seconds": used.ru_utime + used.ru_stime - before.ru_utime - before.ru_stime,
        "peak GB": used.ru_maxrss / 1e6,
    }
    fit = bg.load(run)
    found, table = measured(fit, folder)
    camera = fit.predict(silhouettes=gait / "kth" / "silhouettes", item_depth=3)
    shares = {"unseen mocap walks": table.query("not seen"), "kth passes": camera}
    unfamiliar = [
        {
            "items": name,
            "scored": rows.dropna(subset="mean")["item"].nunique(),
            "unfamiliar": rows["unfamiliar"].mean(),
        }
        for name, rows in shares.items()
    ]
    annotators = fit.annotators()[
        ["annotator", "verdict", "reliability", "reliability_lower", "reliability_upper"]
    ]
    return {"default": found, "cost": cost, "unfamiliar": unfamiliar, "annotators": annotators}


def ablation_cell(folder: Path, options: dict, weights: Path | None = None) -> dict:
    config = {"encoder": options}
    fit = bg.fit(
        folder / "train.csv", silhouettes=folder / "silhouettes", config=config, encoder_weights=weights
    )
    return measured(fit, folder)[0]


def guide_cell(folder: Path) -> dict:
    """The amortised guide's own means and sds, with no GP after it."""
    labels, settings = bg.read_labels(folder / "train.csv"), Settings()
    walks, model = bg.read_silhouettes(folder / "silhouettes", item_depth=1), bg.models.ScoreModel()
    with isolated(0):
        job = Job(labels, settings, encoder=bg.encoders.GaitSet())
        alone = fit_labels_alone(job, model, model.prepare(labels), [])
        guide = fit_encoder(job, model, alone, walks.select(labels.items), [])
        guide._encode = lambda encoder, items: encode_sample(encoder, walks, items, settings.encoder, CPU)
        with torch.no_grad():
            batches = [batch.tolist() for batch in torch.arange(len(walks)).split(32)]
            clips = [torch.cat([guide._normalised(batch) for batch in batches]) for _ in range(4)]
            mean, sd = (part.flatten().numpy() for part in guide.head(torch.stack(clips).mean(0)))
    index = pd.MultiIndex.from_product([walks.items, labels.attributes], names=["item", "attribute"])
    table = pd.DataFrame(
        {"mean": mean, "lower": mean - 1.645 * sd, "upper": mean + 1.645 * sd}, index
    ).reset_index()
    return against_truth(table.assign(seen=table["item"].isin(labels.items)), folder)


def kth_cell(folder: Path, fold: int) -> pd.DataFrame:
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
    fit = bg.fit(labels, silhouettes=folder / "silhouettes")
    return fit.predict(silhouettes=folder / "silhouettes").merge(index[held])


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


def styles_cell(folder: Path, fold: int) -> pd.DataFrame:
    """The real ratings of a fifth of the styles are held out, and predicted from silhouettes."""
    ratings = pd.read_csv(folder / "perceived_ratings.csv")
    style = ratings["item"].str.split("_").str[1]
    held = style.isin(sorted(style.unique())[fold::5])
    fit = bg.fit(bg.read_labels(ratings[~held], scale="-3..3"), silhouettes=folder / "silhouettes")
    means = ratings[held].groupby(["item", "attribute"], as_index=False)["rating"].mean()
    walks = bg.read_silhouettes(folder / "silhouettes", items=means["item"].unique().tolist())
    return fit.predict(silhouettes=walks).merge(means)


def main() -> None:
    arguments = parser("scores", __doc__)
    names = ["comparisons", "mocap", "encoder", "kth", "ratings", "styles"]
    arguments.add_argument("--parts", nargs="+", choices=names, default=names)
    arguments.add_argument("--sweeps", type=int, help="stop the real comparisons' chains by then")
    args = arguments.parse_args()
    gait, run = args.data / "gait", args.cache / "mocap_run"
    mocap = gait / "mocap_walks"
    sections = {}
    if "comparisons" in args.parts:
        names = ["hd_uhd"] if args.quick else ["hd_uhd", "llmfao", "ukpconvarg1", "tournesol"]
        cells = [{"folder": args.data / "comparisons" / name} for name in names]
        cells += [] if args.quick else [{"folder": gait / "cow_pairs"}]
        config = {} if args.sweeps is None else {"chains": {"max_sweeps": args.sweeps}}
        sections["Real comparisons, labels alone, test labels"] = pd.DataFrame(
            run_cells(comparisons_cell, [cell | {"config": config} for cell in cells], args)
        )
    if {"mocap", "encoder"} & set(args.parts):
        (found,) = run_cells(mocap_cell, [{"gait": gait, "run": run}], args)
        rows = {"default: trained encoder, mean silhouette and motion": found["default"]}
        if "encoder" in args.parts:
            cells = [{"folder": mocap, "options": {"describe": ["embedding"]}, "weights": run}]
            cells += [{"folder": mocap, "options": options} for options in ABLATIONS.values()]
            rows |= dict(
                zip(["trained encoder alone", *ABLATIONS], run_cells(ablation_cell, cells, args), strict=True)
            )
            (rows["the amortised guide, with no GP"],) = run_cells(guide_cell, [{"folder": mocap}], args)
        table = pd.DataFrame.from_dict(rows, orient="index").reset_index(names="scores from")
        sections["mocap_walks (simulated comparisons), unseen walks: Spearman and 90% intervals"] = table
        sections["The default fit's cost"] = pd.DataFrame([found["cost"]])
        sections["Its annotators"] = found["annotators"]
        sections["What it finds unfamiliar"] = pd.DataFrame(found["unfamiliar"])
    if "kth" in args.parts:
        table = pd.concat(
            run_cells(kth_cell, [{"folder": gait / "kth", "fold": fold} for fold in range(4)], args)
        )
        found = {"passes": len(table), "Spearman": spearmanr(table["mean"], table["speed"]).statistic}
        sections["kth (simulated comparisons), speed of held-out people"] = pd.DataFrame([found])
    if "ratings" in args.parts:
        cells = [{"folder": mocap, "fold": fold} for fold in range(5)]
        losses = pd.concat(run_cells(ratings_cell, cells, args))
        table = losses.groupby("attribute").mean()
        table.loc["all"] = losses.mean()
        sections["Real ratings, labels alone: held-out log-loss"] = table.reset_index()
    if "styles" in args.parts:
        cells = [{"folder": mocap, "fold": fold} for fold in range(5)]
        styles = pd.concat(run_cells(styles_cell, cells, args)).groupby("attribute")
        table = styles.apply(lambda own: spearmanr(own["mean"], own["rating"]).statistic)
        sections["Real ratings of held-out styles, from silhouettes"] = table.reset_index(name="Spearman")
    page = "scores" if args.parts == names else "-".join(args.parts)
    report(args.out / f"{page}.md", "Scores", sections)


if __name__ == "__main__":
    main()
