"""Poses as input, named measures, explain and unfamiliar, on real data and on simulated walkers.

Parts: cows, recording, limps, measures, explain, traits, unfamiliar and memory by default; and on request
cycle and drawn, which try two other descriptions of the cows. Each writes its own table.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from _study import parser, report, run_cells
from scipy.ndimage import binary_dilation, zoom
from sklearn.svm import SVC

import bayesgait as bg
from bayesgait.core._runtime import Runtime
from bayesgait.core._settings import Settings
from bayesgait.inputs._input_map import InputMap
from bayesgait.inputs._signals import smooth
from bayesgait.inputs.poses._cycle import find_cycle
from bayesgait.inputs.poses._read import Poses
from bayesgait.simulate._walkers import draw_walkers, render_walker, steps_a_minute, walker_poses

Sections = dict[str, pd.DataFrame | str]


def validate_cows(folder: Path, description: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    poses = bg.read_poses(folder / "poses")
    inputs: dict[str, Any] = {"poses": poses}
    if description == "cycle":
        inputs = {"poses": WithCycle(poses.items, poses.joints, [poses.walk(at) for at in range(len(poses))])}
    elif description == "drawn":
        # GaitSet's frame is upright, so a cow is squeezed to a third of its length.
        figures = (poses.stick_figure(at, height=128)[:60] > 60 for at in range(len(poses)))
        thick = (binary_dilation(frames, np.ones((1, 3, 7)))[..., ::3] for frames in figures)
        inputs = {"silhouettes": dict(zip(poses.items, thick, strict=True))}
    found = bg.cross_validate(folder / "labels.csv", **inputs, items=folder / "items.csv", group="fold")
    return found.predictions, found.measures


class WithCycle(Poses):
    """Poses with one more block: three harmonics of each joint, in step with the first foot's."""

    def select(self, ids: Any) -> Poses:
        own = super().select(ids)
        return WithCycle(own.items, own.joints, [own.walk(at) for at in range(len(own))])

    def blocks(self, learned: Any, runtime: Runtime) -> dict[str, torch.Tensor]:
        rows = np.array([self._harmonics(at) for at in range(len(self))], dtype=np.float32)
        return super().blocks(learned, runtime) | {"cycle": torch.from_numpy(rows)}

    def _harmonics(self, position: int) -> np.ndarray:
        walk = self.walk(position)
        cycle = find_cycle(walk)
        points = (cycle.points - cycle.points.mean(0)).reshape(len(walk.points), -1)
        stride = cycle.seconds * walk.fps
        clock = 2 * np.pi * np.arange(len(points)) / stride
        # The phase follows the walk's own pace: a clock, corrected by the whole body's lead over it.
        lead = points * np.exp(-1j * clock)[:, None]
        lead = smooth(lead.real.copy(), stride / 2) + 1j * smooth(lead.imag.copy(), stride / 2)
        phase = clock + np.angle(lead @ lead.mean(0).conj())
        orders = np.arange(1, 4)[:, None]
        harmonics = (np.exp(-1j * orders * phase) * cycle.weights) @ points / cycle.weights.sum()
        foot = 2 * next(at for at, name in enumerate(walk.joints) if "Hoof" in name)
        harmonics *= np.exp(-1j * orders * np.angle(harmonics[0, foot]))
        return np.r_[harmonics.real.ravel(), harmonics.imag.ravel()]


def cows(args: argparse.Namespace, description: str = "poses") -> Sections:
    folder = args.data / "gait" / "cow_poses"
    ((table, measures),) = run_cells(validate_cows, [{"folder": folder, "description": description}], args)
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
        f"cow_poses, its five folds by cow, described by: {description}": found.reset_index(names="measure"),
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
    asymmetry = bg.measure(poses=gait / "limps" / "poses").set_index("item")["asymmetry"]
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
    part.__name__: part for part in (cows, recording, limps, measures, explain, traits, unfamiliar, memory)
}
TRIALS = {name: lambda args, name=name: cows(args, name) for name in ("cycle", "drawn")}

if __name__ == "__main__":
    command = parser("poses", __doc__)
    command.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
    arguments = command.parse_args()
    warnings.filterwarnings("ignore", "No .* for|.*were bridged|Skipped|The measures", bg.BayesgaitWarning)
    for part in arguments.parts:
        report(arguments.out / f"{part}.md", f"Poses: {part}", (PARTS | TRIALS)[part](arguments))
