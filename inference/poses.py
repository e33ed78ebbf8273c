"""Poses as input, named measures, explain and unfamiliar, on real data and on simulated walkers.

Parts: laboratory, retest, knees, cows, recording, limps, measures, explain, traits, unfamiliar and memory.
Each writes its own table.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _study import parser, report, run_cells
from scipy.ndimage import zoom
from sklearn.svm import SVC

import bayesgait as bg
from bayesgait.core._runtime import Runtime
from bayesgait.core._settings import Settings
from bayesgait.inputs._input_map import InputMap
from bayesgait.simulate._walkers import draw_walkers, render_walker, steps_a_minute, walker_poses

Sections = dict[str, pd.DataFrame | str]


def laboratory(args: argparse.Namespace) -> Sections:
    """Events and measures against those that the laboratories stored, which bayesgait does not read."""
    import ezc3d

    gait, rows, errors = args.data / "gait", [], []
    for path in [*sorted((gait / "lab_walks").glob("*.c3d")), gait / "pose_formats" / "vicon_overground.c3d"]:
        with tempfile.TemporaryDirectory() as folder:
            found = bg.measure(poses=path, events_out=Path(folder, "events.csv")).iloc[0]
            ours = pd.read_csv(Path(folder, "events.csv"))
        content = ezc3d.c3d(str(path))
        stored, point = content["parameters"]["EVENT"], content["parameters"]["POINT"]
        rate, labels, points = point["RATE"]["value"][0], point["LABELS"]["value"], content["data"]["points"]
        seconds = np.reshape(stored["TIMES"]["value"], (2, -1), order="F")[1]
        theirs = pd.DataFrame(
            {
                "side": [side.lower() for side in stored["CONTEXTS"]["value"]],
                "event": [label.split()[-1].lower() for label in stored["LABELS"]["value"]],
                "time": seconds - content["header"]["points"]["first_frame"] / rate,
            }
        ).sort_values("time")
        both = pd.merge_asof(
            theirs, ours.assign(ours=ours["time"]), on="time", by=["side", "event"], direction="nearest"
        )
        errors.append(both.assign(walk=path.stem, ms=1000 * (both["ours"] - both["time"]).abs()))
        strides = []
        for side, own in theirs.groupby("side"):
            offs = own.query("event == 'off'")["time"]
            for start, end in pairwise(own.query("event == 'strike'")["time"]):
                frames = slice(round(start * rate), round(end * rate) + 1)
                heel, knee, hip = (
                    points[
                        :3,
                        next(at for at, name in enumerate(labels) if name.startswith(side[0].upper() + part)),
                        frames,
                    ]
                    for part in ("HEE", "KneeAngles", "HipAngles")
                )
                metres = np.linalg.norm(heel[:, -1] - heel[:, 0]) / 1000
                strides.append(
                    {"cadence": 120 / (end - start), "stride_length": metres, "speed": metres / (end - start)}
                    | {"stance": (offs[offs.between(start, end)].mean() - start) / (end - start)}
                    | {"knee_range": np.ptp(knee[0]), "hip_range": np.ptp(hip[0])}
                )
        truth = pd.DataFrame(strides).mean()
        rows += [
            {"walk": path.stem, "by": by, **own[truth.index]}
            for by, own in (("laboratory", truth), ("bayesgait", found))
        ]
    events = pd.concat(errors).groupby(["walk", "event"])["ms"].agg(["count", "mean", "max"]).reset_index()
    detected = bg.measure(poses=gait / "detector_output")[["item", "cadence", "lean", "steps"]]
    return {
        "Milliseconds from each of the laboratory's events to the nearest of ours": events,
        "Means over strides": pd.DataFrame(rows),
        "MediaPipe's raw output on three clips": detected,
    }


def retest(args: argparse.Namespace) -> Sections:
    """Each person's two walks. The heights are not known, so everyone is given the same."""
    folder = args.data / "clinical" / "knee_pd_walks"
    table = bg.measure(poses=folder / "poses", height=1.65).set_index("item")
    items = pd.read_csv(folder / "items.csv", index_col="item")
    twice = items[items.duplicated("subject", keep=False)]
    first, second = (table.loc[own.index].set_axis(own["subject"]) for _, own in twice.groupby("take"))
    found = pd.DataFrame(
        {
            "walks": table.count(),
            "people": (first - second).count(),
            "correlation": first.corrwith(second),
            "median": table.median(),
            "median difference": (first - second).abs().median(),
        }
    )
    close = (first["cadence"] - second["cadence"]).abs() < 0.1 * (first["cadence"] + second["cadence"]) / 2
    return {
        f"knee_pd_walks: {len(table)} walks, of which {len(first)} people have two": found.reset_index(
            names="measure"
        ),
        "Cadences that differ by under 10% of their mean": f"{close.sum()} of {len(close)} people "
        f"({close.mean():.1%}); a blank is a miss. The highest is {table['cadence'].max():.0f}.",
    }


def validate(folder: Path, labels: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    found = bg.cross_validate(
        folder / labels, poses=folder / "poses", items=folder / "items.csv", group="fold"
    )
    return found.predictions, found.measures


def knees(args: argparse.Namespace) -> Sections:
    cell = {"folder": args.data / "clinical" / "knee_pd_walks", "labels": "ratings.csv"}
    ((table, measures),) = run_cells(validate, [cell], args)
    exact = table.filter(regex=r"^p_\d$").idxmax(axis=1).str[2:].astype(int) == table["rating"]
    return {
        "The knee stage, in the data's five folds by person": f"Spearman "
        f"{table['expected'].corr(table['rating'], method='spearman'):.3f}; exact for {exact.mean():.0%}.",
        "As cross-validate reports it": measures,
    }


def cows(args: argparse.Namespace) -> Sections:
    folder = args.data / "gait" / "cow_poses"
    ((table, measures),) = run_cells(validate, [{"folder": folder, "labels": "labels.csv"}], args)
    table["right"] = (table["p_1"] > 0.5) == (table["rating"] == 1)
    table["loss"] = -np.log([row[f"p_{row['rating']}"] for _, row in table.iterrows()])
    by_cow = dict(
        list(table.merge(pd.read_csv(folder / "items.csv")[["item", "subject"]]).groupby("subject"))
    )

    def figures(rows: pd.DataFrame) -> pd.Series:
        spearman = rows["expected"].corr(rows["rating"], method="spearman")
        return pd.Series(
            {
                "Spearman": spearman,
                "sound against lame": rows["right"].mean(),
                "log-loss": rows["loss"].mean(),
            }
        )

    rng = np.random.default_rng(0)
    draws = [
        figures(pd.concat([by_cow[cow] for cow in rng.choice(list(by_cow), len(by_cow))])) for _ in range(200)
    ]
    found = pd.DataFrame({"value": figures(table), "se over cows": pd.DataFrame(draws).std()})
    return {
        "cow_poses, its five folds by cow": found.reset_index(names="measure"),
        "As cross-validate reports it, with standard errors over the five folds": measures,
        "Flagged unfamiliar": f"{table['unfamiliar'].mean():.1%} of held-out walks",
    }


def recording(args: argparse.Namespace) -> Sections:
    """One fold's cows, predicted as they were recorded and as they might have been."""
    folder, rng = args.data / "gait" / "cow_poses", np.random.default_rng(0)
    held = pd.read_csv(folder / "items.csv").query("fold == 1")["item"]
    labels = pd.read_csv(folder / "labels.csv")
    fit = bg.fit(labels[~labels["item"].isin(held)], poses=folder / "poses")
    changes = {
        "as recorded": lambda points: (points, 30),
        "mirrored, rescaled and moved": lambda points: (points * [-0.01, 0.01] + 40, 30),
        "interpolated to 60 fps": lambda points: (
            zoom(points, ((2 * len(points) - 1) / len(points), 1, 1), order=1),
            60,
        ),
        "every second frame": lambda points: (points[::2], 15),
        "a tenth of the points missing": lambda points: (
            np.where(rng.random((*points.shape[:2], 1)) < 0.1, np.nan, points),
            30,
        ),
    }
    scores = {}
    for name, change in changes.items():
        walks = {item: dict(np.load(folder / "poses" / f"{item}.npz")) for item in held}
        for arrays in walks.values():
            arrays["keypoints"], arrays["fps"] = change(arrays["keypoints"].astype(float))
        scores[name] = fit.predict(poses=walks)["mean"]
    table = pd.DataFrame(scores)
    shifts = table.sub(table["as recorded"], axis=0).pow(2).mean().pow(0.5) / table["as recorded"].std()
    return {
        "Root mean square change of held-out scores, in their sds": shifts[1:]
        .rename("change")
        .rename_axis("walks")
        .reset_index()
    }


def validate_limps(folder: Path) -> pd.DataFrame:
    poses, labels = bg.read_poses(folder / "poses"), pd.read_csv(folder / "labels.csv")
    found = bg.cross_validate(labels, poses=poses, items=folder / "items.csv", group="subject")
    items = pd.read_csv(folder / "items.csv", index_col="item")
    items["majority"] = labels.groupby("item")["label"].agg(lambda own: own.mode()[0])
    items["bayesgait"] = found.predictions.groupby("item")["predicted"].first()
    items["unfamiliar"] = found.predictions.groupby("item")["unfamiliar"].first()
    for actor, test in items.groupby("subject"):
        train = items[items["subject"] != actor]
        mapping, blocks = InputMap.learn(
            poses.select(train.index), encoder=None, settings=Settings().encoder, runtime=Runtime()
        )
        new = mapping.apply(poses.select(test.index), Runtime())[0]
        x, y = (torch.cat(list(own.values()), 1).numpy() for own in (blocks, new))
        for kernel in ("rbf", "linear"):
            items.loc[test.index, f"{kernel} SVM"] = SVC(kernel=kernel).fit(x, train["majority"]).predict(y)
    items.attrs["measures"] = found.measures.to_dict()
    return items


def limps(args: argparse.Namespace) -> Sections:
    (items,) = run_cells(validate_limps, [{"folder": args.data / "gait" / "limps"}], args)
    right = items[["bayesgait", "rbf SVM", "linear SVM"]].eq(items["majority"], axis=0).astype(float)
    right["flagged unfamiliar"] = items["unfamiliar"].astype(float)
    table = pd.concat([right.groupby(items["subject"]).mean(), right.mean().to_frame("both").T])
    return {
        "limps, trained on the other actor: agreement with the majority": table.reset_index(
            names="tested on"
        ),
        "The SVMs": "scikit-learn's defaults, on the same descriptors and the majority votes.",
        "As cross-validate reports it": pd.DataFrame(items.attrs["measures"]),
    }


def measures(args: argparse.Namespace) -> Sections:
    gait = args.data / "gait"
    found = bg.measure(silhouettes=gait / "mocap_walks" / "silhouettes", fps=30).set_index("item")
    truth, rows = pd.read_csv(gait / "mocap_walks" / "truth.csv", index_col="item"), []
    for name, attribute in {
        "step_length": "step_length",
        "lean": "forward_lean",
        "arm_swing": "arm_swing",
    }.items():
        own = truth[truth["attribute"] == attribute].join(found[name]).dropna()
        parts = {"all": own, "train": own[own["split"] == "train"], "test": own[own["split"] == "test"]}
        rows.append(
            {"measure": name, "walks": len(own)}
            | {split: part["score"].corr(part[name], method="spearman") for split, part in parts.items()}
        )
    items = pd.read_csv(gait / "limps" / "items.csv", index_col="item")
    poses = bg.read_poses(gait / "limps" / "poses")
    repairs = pd.Series([what for at in range(len(poses)) for what in poses.walk(at).repairs], name="repair")
    asymmetry = bg.measure(poses=poses).set_index("item")["asymmetry"]
    limp = asymmetry.corr(items["w_limp"], method="spearman")
    walkers, errors = draw_walkers(5 if args.quick else 50, seed=0).to_dict("records"), []
    for fps in (25, 60):
        for kind, record in (("silhouettes", render_walker), ("poses", walker_poses)):
            walks = {row["item"]: record(row, frames=3 * fps, fps=fps) for row in walkers}
            error = (
                bg.measure(**{kind: walks}, fps=fps)["cadence"] / list(map(steps_a_minute, walkers)) - 1
            ).abs()
            errors.append(
                {
                    "input": kind,
                    "fps": fps,
                    "walks": error.count(),
                    "mean error": error.mean(),
                    "largest": error.max(),
                }
            )
    return {
        "Mocap silhouettes: Spearman with the measures of the 3-D joints": pd.DataFrame(rows),
        "limps: Spearman of asymmetry with w_limp": f"{limp:.3f}, of {asymmetry.count()} walks",
        "limps, which no detector has touched: walks repaired": repairs.value_counts().reset_index(),
        "Simulated walkers, 3 s each: relative error of cadence": pd.DataFrame(errors),
    }


def explain_planted(seed: int, paired: bool) -> pd.DataFrame:
    """Three traits of 80 items, each on two of six measures that correlate at 0.5, and five annotators."""
    rng, correlations, residual = np.random.default_rng(seed), 0.5 + 0.5 * np.eye(6), 0.5
    values = rng.multivariate_normal(np.zeros(6), correlations, 80)
    tables, truths = [], []
    for attribute in range(3):
        weights = rng.permutation([0.6, rng.choice([-0.5, 0.5]), 0, 0, 0, 0])
        total = np.sqrt(weights @ correlations @ weights + residual**2)
        trait = (values @ weights + residual * rng.standard_normal(80)) / total
        item, annotator = np.indices((80, 5)).reshape(2, -1)
        other = (item + rng.integers(1, 80, len(item))) % 80
        signal = (
            trait[item] - (trait[other] if paired else 0) + np.array([0, 0.4, -0.4, 0.2, -0.2])[annotator]
        )
        noise = np.array([0.5, 0.7, 0.7, 1.0, 1.3])[annotator] * rng.standard_normal(len(item))
        answer = np.digitize(signal + noise, [-1.5, -0.5, 0.5, 1.5])
        rows = (
            {"first": item, "second": other, "label": answer - 2}
            if paired
            else {"item": item, "rating": answer + 1}
        )
        tables.append(pd.DataFrame(rows | {"annotator": annotator, "attribute": f"t{attribute}"}))
        truth = {"given_others": weights / total, "alone": correlations @ weights / total}
        truths.append(pd.DataFrame(truth | {"unexplained": (residual / total) ** 2}).add_prefix("true_"))
    table = pd.DataFrame(values).add_prefix("m").assign(item=np.arange(80))
    found = bg.explain(bg.fit(pd.concat(tables), seed=seed), table).table
    return found.join(pd.concat(truths, ignore_index=True)).assign(
        seed=seed, labels="comparisons" if paired else "ratings"
    )


def explain(args: argparse.Namespace) -> Sections:
    cells = [{"seed": seed, "paired": seed % 2 == 1} for seed in range(2 if args.quick else 24)]
    table, rows = pd.concat(run_cells(explain_planted, cells, args)), []
    for kind, own in [*table.groupby("labels"), ("both", table)]:
        planted = own["true_given_others"] != 0
        exact = (own["clear"] == planted).groupby([own["seed"], own["attribute"]]).all()
        row = {"labels": kind, "traits": len(exact), "names just those two": exact.mean()}
        row |= {"planted named": own["clear"][planted].mean(), "others named": own["clear"][~planted].mean()}
        for name in ("given_others", "alone", "unexplained"):
            row[f"{name} covered"] = (
                own[f"true_{name}"].between(own[f"{name}_lower"], own[f"{name}_upper"]).mean()
            )
        rows.append(row)
    return {"Simulated: a trait on two of six correlated measures, 80 items, 400 labels": pd.DataFrame(rows)}


def traits(args: argparse.Namespace) -> Sections:
    folder = args.data / "gait" / "mocap_walks"
    fit = bg.fit(folder / "perceived_ratings.csv")
    walks = bg.read_silhouettes(folder / "silhouettes", items=fit.labels.items)
    found = bg.explain(fit, bg.measure(silhouettes=walks, fps=30))
    table = found.table.query("attribute == 'extraversion'").drop(columns="attribute")
    return {"Real ratings of 30 walks": found.summary().replace("\n", "\n\n"), "Extraversion": table}


def unfamiliar(args: argparse.Namespace) -> Sections:
    gait = args.data / "gait"
    fit = bg.fit(
        gait / "mocap_walks" / "perceived_ratings.csv", silhouettes=gait / "mocap_walks" / "silhouettes"
    )
    rows = []
    for name, folder, depth in (
        ("other mocap walks", "mocap_walks", 1),
        ("KTH passes", "kth", 3),
        ("KTH people", "kth", 1),
    ):
        table = fit.predict(silhouettes=gait / folder / "silhouettes", item_depth=depth).drop_duplicates(
            "item"
        )
        table = table[~table["seen"]].set_index("item")["unfamiliar"]
        rows.append({"items": name, "count": len(table), "flagged": table.mean()})
    return {"Fitted on the 30 rated mocap walks": pd.DataFrame(rows)}


def fit_many(count: int) -> dict[str, float]:
    walkers, rng = draw_walkers(count, seed=0), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for row in walkers.to_dict("records"):
            arrays = walker_poses(row)
            arrays["keypoints"] = (arrays["keypoints"] + rng.normal(0, 0.005, (100, 17, 3))).astype(
                np.float32
            )
            np.savez(Path(folder, row["item"]), **arrays)
        rating = np.digitize(
            walkers["arm_swing"].to_numpy()[:, None] + rng.normal(0, 0.6, (count, 2)), [-1, 0, 1]
        )
        labels = pd.DataFrame(
            {"item": walkers["item"].repeat(2), "annotator": [1, 2] * count, "rating": rating.ravel()}
        )
        start = time.process_time()
        bg.fit(labels, poses=folder, out=Path(folder, "run"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"walks": count, "peak GB": peak, "CPU s": time.process_time() - start}


def memory(args: argparse.Namespace) -> Sections:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        found = fresh.submit(fit_many, 50 if args.quick else 10_000).result()
    return {
        "Reading, fitting and saving simulated walks of 100 frames and 17 joints in 3-D": pd.DataFrame(
            [found]
        )
    }


PARTS = {
    part.__name__: part
    for part in (
        laboratory,
        retest,
        knees,
        cows,
        recording,
        limps,
        measures,
        explain,
        traits,
        unfamiliar,
        memory,
    )
}

if __name__ == "__main__":
    command = parser("poses", __doc__)
    command.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
    arguments = command.parse_args()
    warnings.filterwarnings(
        "ignore",
        "No .* for|.*were bridged|.*(left out|put back|levelled)|Skipped|The measures",
        bg.BayesgaitWarning,
    )
    for part in arguments.parts:
        report(arguments.out / f"{part}.md", f"Poses: {part}", PARTS[part](arguments))
