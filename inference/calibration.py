"""Are the posteriors right? Simulation-based calibration of the default engines, and SVI beside NUTS.

    python inference/calibration.py [--parts scores new classes nuts]

`scores` draws every unknown and every label from the model's own prior. `new` scores unjudged items from
simulated features, which the GP's prior did not make. `classes` simulates clusters.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import torch
from _study import parser, report, run_cells, truth_in_fit_unit

import bayesgait as bg
from bayesgait.core._runtime import isolated
from bayesgait.scores._unit import in_common_unit
from bayesgait.scores._verdicts import response_curves

SIGNALS = torch.linspace(-3, 3, 7)
DESIGNS = {
    "comparisons, 3 grades": {"kind": "comparisons", "grades": 3, "pairs": 120, "annotators": 8},
    "comparisons, 7 grades": {"kind": "comparisons", "grades": 7, "pairs": 120, "annotators": 8},
    "comparisons, 3 grades, sparse": {
        "kind": "comparisons",
        "grades": 3,
        "items": 100,
        "pairs": 800,
        "annotators": 20,
        "answers": 1,
    },
    "ratings, 5 grades": {"kind": "ratings", "grades": 5, "items": 60, "annotators": 12},
}


def quantities(terms: dict[str, torch.Tensor], paired: bool) -> dict[str, np.ndarray]:
    """(S, n) for each thing whose intervals are tested. Curves are at signals about the scores' mean."""
    score = terms["score"][..., 0]
    centre = score.mean(1, keepdim=True)
    curves = response_curves(terms, SIGNALS if paired else SIGNALS + centre, 0, paired=paired)
    found = {"centred scores": score - centre, "score differences": score.diff(), "response curves": curves}
    found["standardised scores"] = (score - centre) / score.std(1, keepdim=True)
    return {name: value.flatten(1).numpy() for name, value in found.items()}


def score_cell(design: str, seed: int) -> list[dict]:
    options = {"items": 30} | DESIGNS[design]
    kind, grades = options.pop("kind"), options["grades"]
    options["annotators"] = ["careful"] * options["annotators"]
    questions = getattr(bg.simulate, f"simulate_{kind}")(**options, new_items=0, seed=seed).labels
    paired = kind == "comparisons"
    scale = np.arange(grades) + (-(grades // 2) if paired else 1)
    model = bg.models.ScoreModel()
    data = model.prepare(bg.read_labels(questions, scale=scale.tolist())).unobserved()
    with isolated(10_000 + seed):
        prior = pyro.infer.Predictive(model, num_samples=101)(data)
    sites = {
        name: value.reshape(101, *latent["value"].shape)
        for name, latent in _sites(model, data).items()
        for value in [prior[name]]
    }
    answers = sites.pop("label")[0].numpy()
    table = questions.assign(**{"label" if paired else "rating": scale[answers]})
    fit = bg.fit(bg.read_labels(table, scale=scale.tolist()), seed=seed)
    before, after = (
        quantities(in_common_unit(model.derive(sites, data), {}, data)[0], paired),
        quantities(fit.posterior.terms, paired),
    )
    rows = []
    for name, draws in after.items():
        truth = before[name][0]
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
        rows.append(
            {
                "design": design,
                "quantity": name,
                "coverage": np.mean((lower <= truth) & (truth <= upper)),
                "error": np.mean((draws.mean(0) - truth) ** 2),
                "prior error": np.mean((before[name][1:].mean(0) - truth) ** 2),
            }
        )
    return rows


def _sites(model: torch.nn.Module, data: object) -> dict[str, dict]:
    trace = pyro.poutine.util.prune_subsample_sites(pyro.poutine.trace(model).get_trace(data))
    return {name: site for name, site in trace.nodes.items() if site["type"] == "sample"}


def score_table(rows: list[dict]) -> pd.DataFrame:
    groups = pd.DataFrame(rows).groupby(["design", "quantity"], sort=False)
    table = groups["coverage"].agg(runs="size", coverage="mean", se="sem")
    table["rms error / prior's"] = np.sqrt(groups["error"].mean() / groups["prior error"].mean())
    return table.reset_index()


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


def nuts_cell(path: Path, draws: int) -> dict:
    svi = bg.fit(path)
    nuts = bg.fit(path, engine="nuts", config={"nuts": {"draws": draws, "warmup": min(100, draws)}})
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
        "R-hat": found["rhat"],
        "ESS": round(found["ess"]),
        "divergences": found["divergences"],
    }


def main() -> None:
    arguments = parser("calibration", __doc__)
    arguments.add_argument("--parts", nargs="+", default=["scores", "new", "classes", "nuts"])
    arguments.add_argument("--runs", type=int, default=30, help="per design")
    args = arguments.parse_args()
    runs = 2 if args.quick else args.runs
    sections = {}
    if "scores" in args.parts:
        cells = [
            {"design": design, "seed": seed}
            for run in range(runs)
            for at, design in enumerate(DESIGNS)
            for seed in [100 * at + run]
        ]
        rows = [row for cell in run_cells(score_cell, cells, args) for row in cell]
        sections["90% intervals, on labels simulated from the prior"] = score_table(rows)
    if "new" in args.parts:
        cells = [{"items": items, "seed": seed} for seed in range(-(-runs // 2)) for items in (60, 300)]
        groups = pd.DataFrame(run_cells(new_items_cell, cells, args)).groupby("judged items")["coverage"]
        sections["90% intervals of unjudged items, from simulated features"] = groups.agg(
            runs="size", coverage="mean", se="sem", least="min", most="max"
        ).reset_index()
    if "classes" in args.parts:
        cells = [{"inputs": inputs, "seed": seed} for seed in range(runs) for inputs in ("features", None)]
        sections["Class probabilities, on simulated clusters"] = class_table(
            pd.concat(run_cells(class_cell, cells, args))
        )
    if "nuts" in args.parts:
        paths = [args.data / "comparisons" / name / "train.csv" for name in ("hd_uhd", "llmfao")]
        cells = [{"path": path, "draws": 10 if args.quick else 1000} for path in paths]
        sections["SVI beside NUTS, on real labels"] = pd.DataFrame(run_cells(nuts_cell, cells, args))
    report(args.out / "README.md", "Calibration", sections)


if __name__ == "__main__":
    main()
