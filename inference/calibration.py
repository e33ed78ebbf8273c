"""Are the posteriors right? Simulation-based calibration, split panels of real people, and SVI beside NUTS.

    python inference/calibration.py [--parts scores panels screened switch new classes nuts]

`scores` draws every unknown and every label from the model's own prior. `panels` fits disjoint halves of real
annotators. `screened` adds the workers whom the cows' study left out. `switch` fits one simulated table with
and without the Markov chains. `new` scores unjudged items from simulated features, which the GP's prior did
not make. `classes` simulates clusters. Each part writes a page of its own.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyro
import torch
from _study import parser, report, run_cells, truth_in_fit_unit

import bayesgait as bg
from bayesgait.checks._split_panel import split_panel
from bayesgait.core._runtime import isolated
from bayesgait.scores.inference._guide import latent_sites
from bayesgait.scores.model._unit import in_common_unit
from bayesgait.scores.results._verdicts import response_curves

SIGNALS = torch.linspace(-3, 3, 7)
PAIRS = {"kind": "comparisons", "grades": 7, "items": 30, "pairs": 120, "annotators": 8}
LARGE = "comparisons, 3 grades, 24,000 labels, tastes"
DESIGNS = {
    "comparisons, 7 grades, tastes": PAIRS,
    "comparisons, 7 grades, no tastes": PAIRS | {"taste": False},
    "comparisons, 3 grades, sparse, tastes": PAIRS
    | {"grades": 3, "items": 100, "pairs": 800, "annotators": 20, "answers": 1},
    "ratings, 5 grades, repeated, tastes": {
        "kind": "ratings",
        "grades": 5,
        "items": 60,
        "annotators": 6,
        "repeats": 2,
    },
    "ratings, 5 grades, no tastes": {"kind": "ratings", "grades": 5, "items": 60, "annotators": 12},
    LARGE: PAIRS | {"grades": 3, "items": 400, "pairs": 8000, "annotators": 40, "answers": 3},
}


def quantities(terms: dict[str, torch.Tensor], data: object) -> dict[str, np.ndarray]:
    """(S, n) for each thing whose intervals are tested. Curves are at signals about the scores' mean."""
    score = terms["score"][..., 0]
    centre = score.mean(1, keepdim=True)
    signals = SIGNALS if data.observation.paired else SIGNALS + centre
    found = {"centred scores": score - centre, "score differences": score.diff()}
    found["response curves"] = response_curves(terms, signals, 0, data.observation)
    if "taste" in terms:
        found["tastes"] = terms["taste"]
    return {name: value.flatten(1).numpy() for name, value in found.items()}


def from_prior(design: dict, seed: int) -> tuple[bg.Labels, bg.models.ScoreModel, dict[str, torch.Tensor]]:
    """Labels drawn from the model, the model, and the terms that they were drawn with."""
    options = dict(design)
    kind, model = options.pop("kind"), bg.models.ScoreModel(taste=options.pop("taste", True))
    options["annotators"] = ["careful"] * options["annotators"]
    questions = getattr(bg.simulate, f"simulate_{kind}")(**options, new_items=0, seed=seed).labels
    paired = kind == "comparisons"
    scale = np.arange(options["grades"]) + (-(options["grades"] // 2) if paired else 1)
    data = model.prepare(bg.read_labels(questions, scale=scale.tolist())).unobserved()
    with isolated(10_000 + seed):
        nodes = pyro.poutine.trace(model).get_trace(data).nodes
        sites = {name: nodes[name]["value"][None] for name in latent_sites(model, data) if name != "label"}
    table = questions.assign(**{"label" if paired else "rating": scale[nodes["label"]["value"].numpy()]})
    truth = in_common_unit(model.derive(sites, data), {}, data)[0]
    return bg.read_labels(table, scale=scale.tolist()), model, truth


def score_cell(design: str, seed: int) -> list[dict]:
    labels, model, truth = from_prior(DESIGNS[design], seed)
    fit = bg.fit(labels, model=model, seed=seed)
    before, after = (quantities(terms, fit.posterior.data) for terms in (truth, fit.posterior.terms))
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
    figure, grid = plt.subplots(2, 3, figsize=(11, 5), sharex=True, sharey=True, layout="constrained")
    for ax, (design, own) in zip(
        grid.flat, rows.query("quantity == 'centred scores'").groupby("design", sort=False), strict=False
    ):
        shares = np.stack(own["ranks"])
        error = shares.std(0, ddof=1) / np.sqrt(len(shares))
        ax.bar(np.arange(0.05, 1, 0.1), shares.mean(0), 0.09, yerr=2 * error, color="#56B4E9", ecolor="0.3")
        ax.axhline(0.1, color="black", linewidth=1)
        ax.set_title(design, fontsize=10)
    figure.supxlabel("rank of the true score among its draws")
    figure.supylabel("share of scores, with two standard errors")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def panel_cell(folder: Path, splits: int) -> dict:
    """All of a set's labels, or for the largest its training labels."""
    parts = ["train.csv"] if folder.name == "ukpconvarg1" else ["train.csv", "test.csv"]
    table = split_panel(bg.fit(pd.concat([pd.read_csv(folder / name) for name in parts])), splits)
    found = {"data": folder.name, "splits": splits, "agree": table["agree"].mean()}
    found |= {"se": table["agree"].sem(), "the first ten": table["agree"][:10].mean()}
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


def switch_cell(labels: int, seed: int) -> dict:
    """Twenty labels an annotator and ten an item, which is where SVI alone is weakest."""
    design = PAIRS | {
        "grades": 3,
        "items": labels // 10,
        "pairs": labels,
        "annotators": labels // 20,
        "answers": 1,
    }
    table = from_prior(design, seed)[0]
    plain, chained = (bg.fit(table, config={"svi": {"refine_up_to": most}}).scores() for most in (0, labels))
    return {
        "labels": labels,
        "seed": seed,
        "mean sd, SVI alone": plain["sd"].mean(),
        "with chains": chained["sd"].mean(),
    }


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


def nuts_cell(path: Path, config: dict) -> dict:
    svi, nuts = bg.fit(path), bg.fit(path, engine="nuts", config=config)
    approximate, exact = (fit.posterior.score_draws[..., 0].numpy() for fit in (svi, nuts))
    first, second = np.triu_indices(exact.shape[1], 1)
    ratios = (approximate[:, first] - approximate[:, second]).std(0) / (
        exact[:, first] - exact[:, second]
    ).std(0)
    component = svi.posterior.training_table["component"].to_numpy(int)
    found = nuts.posterior.record.stages[-1].details
    return {
        "data": path.parent.name,
        "correlation of means": np.corrcoef(approximate.mean(0), exact.mean(0))[0, 1],
        "median sd ratio": float(np.median(ratios)),
        "the same, connected pairs": float(np.median(ratios[component[first] == component[second]])),
        "NUTS draws": len(exact),
        "R-hat": found["rhat"],
        "ESS": round(found["ess"]),
        "divergences": found["divergences"],
    }


def main() -> None:
    arguments = parser("calibration", __doc__)
    names = ["scores", "panels", "screened", "switch", "new", "classes", "nuts"]
    arguments.add_argument("--parts", nargs="+", choices=names, default=names)
    arguments.add_argument("--runs", type=int, default=14, help="per design; half as many of the largest")
    args = arguments.parse_args()
    runs, cows = 2 if args.quick else args.runs, args.data / "gait" / "cow_pairs"

    def write(part: str, heading: str, table: pd.DataFrame) -> None:
        report(args.out / f"{part}.md", "Calibration", {heading: table})

    if "scores" in args.parts:
        cells = [
            {"design": design, "seed": 100 * at + run}
            for run in range(runs)
            for at, design in enumerate(DESIGNS)
            if design != LARGE or (run % 2 == 0 and not args.quick)
        ]
        rows = pd.DataFrame([row for cell in run_cells(score_cell, cells, args) for row in cell])
        write("scores", "90% intervals, on labels simulated from the prior", score_table(rows))
        rank_histograms(rows, args.out / "ranks.png")
    if "panels" in args.parts:
        cells = [{"folder": cows, "splits": 20}]
        cells += [
            {"folder": args.data / "comparisons" / name, "splits": 2}
            for name in ("hd_uhd", "llmfao", "ukpconvarg1")
        ]
        write("panels", "Split panels, on real labels", pd.DataFrame(run_cells(panel_cell, cells, args)))
    if "screened" in args.parts:
        write(
            "screened",
            "cow_pairs with its attention checks",
            *run_cells(screened_cell, [{"folder": cows}], args),
        )
    if "switch" in args.parts:
        cells = [{"labels": 300 if args.quick else 30_000, "seed": seed} for seed in range(2)]
        write(
            "switch",
            "Simulated labels, at the size where the chains stop",
            pd.DataFrame(run_cells(switch_cell, cells, args)),
        )
    if "new" in args.parts:
        cells = [{"items": items, "seed": seed} for seed in range(-(-runs // 4)) for items in (60, 300)]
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
    if "nuts" in args.parts:
        config = {"nuts": {"warmup": 10, "draws": 10}} if args.quick else {}
        cells = [
            {"path": args.data / "comparisons" / name / "train.csv", "config": config}
            for name in ("hd_uhd", "llmfao")
        ]
        write(
            "nuts",
            "The default engine beside NUTS, on real labels",
            pd.DataFrame(run_cells(nuts_cell, cells, args)),
        )


if __name__ == "__main__":
    main()
