"""Are the posteriors right? Simulation-based calibration, split panels of real people, and NUTS.

    python inference/calibration.py [--parts scores panels screened new classes nuts long-nuts]

`scores` draws every unknown and every label from the model's own prior. `panels` fits disjoint halves of real
annotators. `screened` adds the workers whom the cows' study left out. `new` scores unjudged items from
simulated features, which the GP's prior did not make. `classes` simulates clusters.
"""

import time
from pathlib import Path

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyro
import torch
from _study import chain_limit, parser, report, run_cells, truth_in_fit_unit

import bayesgait as bg
from bayesgait.checks._split_panel import split_panel
from bayesgait.core._runtime import isolated
from bayesgait.scores.model._model import latent_sites
from bayesgait.scores.model._unit import reported
from bayesgait.scores.results._verdicts import response_curves
from bayesgait.scores.study._read import read_study

SIGNALS = torch.linspace(-3, 3, 7)
PAIRS = {"kind": "comparisons", "grades": 7, "items": 30, "pairs": 120, "annotators": 8}
TRIAL = "a trial: 16 people, 2 visits, 2 clips, 3 raters, 6 attributes"
DESIGNS = {
    "comparisons, 7 grades, tastes": PAIRS,
    "ratings, 5 grades, repeated, tastes": {
        "kind": "ratings",
        "grades": 5,
        "items": 60,
        "annotators": 6,
        "repeats": 2,
    },
    TRIAL: {},
}


def quantities(terms: dict, shared: dict, table: object) -> dict[str, np.ndarray]:
    """(S, n) for each thing whose intervals are tested. Curves are at signals about the scores' mean."""
    centre = terms["score"].mean(1, keepdim=True)
    level = centre * table.observation.absolute
    found = {"centred scores": terms["score"] - centre, "boundaries": terms["boundaries"] - level.mT}
    found["response curves"] = response_curves(terms, SIGNALS + level[..., 0], 0, table.observation)
    every = terms | shared
    every.pop("camp_scale", None)  # The prior has no camps, though a fit may take tastes for them.
    sds = [
        every[name].flatten(1) for name in sorted(every) if name.startswith("sd_") or name.endswith("_scale")
    ]
    found["sds"] = torch.cat(sds, 1)
    found |= {"tastes": terms["taste"]} if "taste" in terms else {}
    found |= {"effects": shared["coefficient"]} if "coefficient" in shared else {}
    return {name: value.flatten(1).numpy() for name, value in found.items()}


def questions_of(design: str, seed: int) -> tuple[pd.DataFrame, np.ndarray, dict]:
    """A table whose answers are yet to be drawn, its scale, and what else `fit` is told."""
    if design == TRIAL:
        who, visit, _ = np.indices((16, 2, 2)).reshape(3, -1)
        items = pd.DataFrame({"item": range(len(who)), "subject": who, "arm": who % 2, "visit": visit})
        item, rater, attribute = np.indices((len(who), 3, 6)).reshape(3, -1)
        table = pd.DataFrame({"item": item, "annotator": rater, "attribute": attribute, "rating": 1})
        return table, np.arange(1, 6), {"items": items, "formula": "arm*visit"}
    options = dict(DESIGNS[design])
    kind, options["annotators"] = options.pop("kind"), ["careful"] * options["annotators"]
    table = getattr(bg.simulate, f"simulate_{kind}")(**options, new_items=0, seed=seed).labels
    return (
        table,
        np.arange(options["grades"]) + (-(options["grades"] // 2) if kind == "comparisons" else 1),
        {},
    )


def from_prior(design: str, seed: int) -> tuple[bg.Labels, dict, tuple[dict, dict]]:
    """Labels drawn from the model, what else `fit` is told, and the draw that they came from."""
    (table, scale, told), model = questions_of(design, seed), bg.models.ScoreModel()
    data = model.prepare(read_study([bg.read_labels(table, scale=scale.tolist())], **told)).unobserved()
    with isolated(10_000 + seed):
        nodes = pyro.poutine.trace(model).get_trace(data).nodes
        sites = {name: nodes[name]["value"][None] for name in latent_sites(model, data) if name != "label"}
    table = table.assign(
        **{"label" if "first" in table else "rating": scale[nodes["label"]["value"].numpy()]}
    )
    return bg.read_labels(table, scale=scale.tolist()), told, reported(model, sites, data)[0]


def score_cell(design: str, seed: int, config: dict) -> list[dict]:
    labels, told, truth = from_prior(design, seed)
    posterior = (fit := bg.fit(labels, **told, seed=seed, config=config)).posterior
    before, after = (quantities(*own, posterior.data) for own in (truth, (posterior.terms, posterior.shared)))
    # The prior lets most annotators reverse the scale, and no labels can show that they did.
    if (after["centred scores"] * before["centred scores"]).sum() < 0:
        warned = any("which way is up" in caution for caution in posterior.cautions)
        quantity = f"none: upside down, {'with' if warned else 'WITHOUT'} a caution"
        return [{"design": design, "quantity": quantity, "coverage": np.nan, "converged": fit.converged}]
    rows = []
    for name, draws in after.items():
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
        ranks = (draws < before[name]).mean(0)
        rows.append(
            {
                "design": design,
                "quantity": name,
                "coverage": np.mean((lower <= before[name]) & (before[name] <= upper)),
                "converged": fit.converged,
                "ranks": np.histogram(ranks, 10, (0, 1))[0] / len(ranks),
            }
        )
    return rows


def score_table(rows: pd.DataFrame) -> pd.DataFrame:
    groups = pd.concat([rows, rows.assign(design="all")]).groupby(["design", "quantity"], sort=False)
    columns = {"runs": ("coverage", "size"), "converged": ("converged", "sum")}
    return groups.agg(**columns, coverage=("coverage", "mean"), se=("coverage", "sem")).reset_index()


def rank_histograms(rows: pd.DataFrame, path: Path) -> None:
    figure, grid = plt.subplots(
        1, len(DESIGNS), figsize=(12, 3.2), sharex=True, sharey=True, layout="constrained"
    )
    for ax, (design, own) in zip(
        grid.flat, rows.query("quantity == 'centred scores'").groupby("design", sort=False), strict=False
    ):
        shares = np.stack(own["ranks"])
        error = pd.DataFrame(shares).sem().to_numpy()
        ax.bar(np.arange(0.05, 1, 0.1), shares.mean(0), 0.09, yerr=2 * error, color="#56B4E9", ecolor="0.3")
        ax.axhline(0.1, color="black", linewidth=1)
        ax.set_title(design.partition(":")[0], fontsize=10)
    figure.supxlabel("rank of the true score among its draws")
    figure.supylabel("share, ± 2 standard errors")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def panel_cell(folder: Path, splits: int, config: dict) -> dict:
    parts = ["train.csv", "test.csv"]
    table = split_panel(
        bg.fit(pd.concat([pd.read_csv(folder / name) for name in parts]), config=config), splits
    )
    found = {"data": folder.name, "splits": splits, "agree": table["agree"].mean()}
    found |= {"se": table["agree"].sem()}
    return found | {
        "least": table["agree"].min(),
        "most": table["agree"].max(),
        "rms z": table["rms_z"].mean(),
    }


def screened_cell(folder: Path) -> pd.DataFrame:
    """The cows' table with every raw answer to an attention check. Names that start with s were left out."""
    columns = ["first", "second", "annotator", "label"]
    table = pd.concat([pd.read_csv(folder / f"{name}.csv")[columns] for name in ("train", "test", "checks")])
    people = bg.fit(table).annotators()
    groups = (
        people["annotator"].str[0].map({"e": "experts", "w": "workers kept", "s": "workers screened out"})
    )
    numbers = people.groupby(groups)[["labels", "reliability", "consistency"]].median().add_prefix("median ")
    return pd.concat(
        [groups.value_counts().rename("people"), numbers, pd.crosstab(groups, people["verdict"])], axis=1
    ).reset_index(names="group")


def new_items_cell(items: int, seed: int) -> dict:
    study = bg.simulate.simulate_comparisons(
        items=items, new_items=200, annotators=["careful"] * 3, inputs="features", seed=seed
    )
    fit = bg.fit(study.labels, features=study.features, seed=seed)
    table = fit.predict(features=study.features).merge(study.truth)
    seen, new = table[table["seen"]], table[~table["seen"]]
    truth = truth_in_fit_unit(seen, new)
    return {"judged items": items, "coverage": ((new["lower"] <= truth) & (truth <= new["upper"])).mean()}


def class_cell(inputs: str | None, seed: int) -> pd.DataFrame:
    """Each item's most probable class: its probability, and whether it is the true one."""
    options = {
        "items": 150,
        "new_items": 150,
        "separation": 2.5,
        "answers": 2,
        "inputs": inputs,
        "seed": seed,
    }
    study = bg.simulate.simulate_classes(**options)
    table = bg.fit(study.labels, features=study.features, seed=seed).classes()
    table = table.merge(study.truth[["item", "label"]], on="item", suffixes=("", "_true"))
    items = np.where(
        table["labels"] == 0, "new, from features", "labelled, with features" if inputs else "labels alone"
    )
    confidence = table.filter(regex="^p_").max(axis=1)
    return pd.DataFrame(
        {"items": items, "probability": confidence, "right": table["label"] == table["label_true"]}
    )


def class_table(rows: pd.DataFrame) -> pd.DataFrame:
    band = pd.cut(rows["probability"], [0, 0.5, 0.7, 0.9, 1.0]).astype(str).rename("band")
    columns = {"count": ("right", "size"), "predicted": ("probability", "mean"), "right": ("right", "mean")}
    return rows.groupby(["items", band]).agg(**columns).reset_index()


def nuts_cell(path: Path, config: dict, nuts: dict) -> dict:
    started = time.process_time()
    fit = bg.fit(path, config=config)
    cost = {"sweeps": fit.posterior.record.stages[-1].steps, "CPU s": time.process_time() - started}
    fits = fit, bg.fit(path, engine="nuts", config={"nuts": nuts}, seed=1)
    usual, long = (fit.scores().sort_values("item") for fit in fits)
    found, every = fits[1].posterior.record.stages[-1].details, fits[0].to_arviz()
    return {
        "data": f"{path.parent.name}/{path.stem}",
        "converged": fit.converged,
        **cost,
        "correlation of means": np.corrcoef(usual["mean"], long["mean"])[0, 1],
        "spread of means": usual["mean"].std(),
        "by NUTS": long["mean"].std(),
        "median sd": usual["sd"].median(),
        "by NUTS ": long["sd"].median(),
        "ArviZ's R-hat over 1.05": " ".join(
            name for name, own in arviz.rhat(every).items() if own.max() > 1.05
        ),
        "NUTS draws": fits[1].posterior.draw_count,
        "their R-hat": found["rhat"],
        "ESS": round(found["ess"]),
        "divergences": found["divergences"],
    }


def main() -> None:
    arguments = parser("calibration", __doc__)
    names = ["scores", "panels", "screened", "new", "classes", "nuts", "long-nuts"]
    arguments.add_argument("--parts", nargs="+", choices=names, default=names)
    arguments.add_argument("--runs", type=int, default=8, help="per design")
    arguments.add_argument("--sweeps", type=int, help="stop the chains of scores by then, mixed or not")
    args = arguments.parse_args()
    runs, cows = 1 if args.quick else args.runs, args.data / "gait" / "cow_pairs"
    config = chain_limit(args.sweeps)
    config = {"chains": {"warmup": 10, "max_sweeps": 10}, "draws": 40} if args.quick else config
    comparisons = [args.data / "comparisons" / name for name in ("hd_uhd", "llmfao")]

    def write(part: str, heading: str, table: pd.DataFrame) -> None:
        report(args.out / f"{part}.md", "Calibration", {heading: table})

    if "scores" in args.parts:
        cells = [
            {"design": design, "seed": 100 * at + run, "config": config}
            for run in range(runs)
            for at, design in enumerate(DESIGNS)
        ]
        rows = pd.DataFrame([row for cell in run_cells(score_cell, cells, args) for row in cell])
        write("scores", "90% intervals, on labels simulated from the prior", score_table(rows))
        rank_histograms(rows, args.out / "ranks.png")
    if "panels" in args.parts:
        cells = [
            {"folder": own, "splits": 10 if own == cows and not args.quick else 2, "config": config}
            for own in (cows, *comparisons)
        ]
        write("panels", "Split panels, on real labels", pd.DataFrame(run_cells(panel_cell, cells, args)))
    if "screened" in args.parts:
        write(
            "screened",
            "cow_pairs with its attention checks",
            *run_cells(screened_cell, [{"folder": cows}], args),
        )
    if "new" in args.parts:
        cells = [{"items": items, "seed": seed} for seed in range(runs) for items in (60,)]
        groups = pd.DataFrame(run_cells(new_items_cell, cells, args)).groupby("judged items")["coverage"]
        table = groups.agg(runs="size", coverage="mean", se="sem", least="min", most="max").reset_index()
        write("new", "90% intervals of unjudged items, from simulated features", table)
    if "classes" in args.parts:
        cells = [
            {"inputs": inputs, "seed": seed} for seed in range(runs // 2) for inputs in ("features", None)
        ]
        write(
            "classes",
            "Class probabilities, on simulated clusters",
            class_table(pd.concat(run_cells(class_cell, cells, args))),
        )
    # hd_uhd's few labels leave the spread of its scores the least sure, so it also gets a longer run.
    paths = [cows / "ratings.csv", *(own / "train.csv" for own in (*comparisons, cows))]
    for part, some, draws in (("nuts", paths, 500), ("long-nuts", paths[1:2], 2000)):
        if part in args.parts:
            nuts = {"warmup": 100, "draws": draws, "max_tree_depth": 5}
            nuts = {"warmup": 10, "draws": 10} if args.quick else nuts
            cells = [{"path": path, "config": config, "nuts": nuts} for path in some]
            table = pd.DataFrame(run_cells(nuts_cell, cells, args))
            write(part, "The default engine beside NUTS, on real labels", table)


if __name__ == "__main__":
    main()
