"""Do the checks stay quiet when the model is right, and name the culprits when it is not?

    python inference/checks.py --data DIR

Each run has its own seed, and every fit has the defaults. Simulated:

- From the model: every parameter is drawn from the prior, tastes included, and the labels from the model.
- The rest: ten annotators, three of them noisy, answer the same 100 questions by a rule that is not the
  model's likelihood. Each has tastes of half the scores' sd. Nothing else is planted; or five have the
  opposite view to the other five of a third of the items; or one copies another on half the questions, and a
  third turns random halfway.

Real, if the data sets are there:

- What the checks say of gait/cow_pairs.
- Camps planted among the raters of gait/mocap_walks/perceived_ratings.csv.
"""

import re
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from _study import parser, report, run_cells

import bayesgait as bg
from bayesgait.checks._alarms import TOO_SPARSE
from bayesgait.core._runtime import isolated
from bayesgait.models import ClassModel, ScoreModel
from bayesgait.simulate._annotators import judge

WORDS = {"copier": "copying", "turns random": "changed over time"}
HABITS = np.array(["careful"] * 7 + ["noisy"] * 3)
CLASSES, TASTE = 4, 0.5


def design(kind, items, questions, annotators, answers, rng):
    """A table without answers: ``answers`` of the annotators take each question, in an order of their own."""
    if kind == "comparisons":
        pairs = np.stack(np.triu_indices(items, 1), 1)
        sides = rng.permuted(pairs[rng.choice(len(pairs), questions, replace=False)], axis=1)
        table = pd.DataFrame(sides, columns=["first", "second"])
    else:
        table = pd.DataFrame({"item": np.arange(questions)})
    table = table.loc[table.index.repeat(answers)].reset_index(names="question")
    table["annotator"] = np.concatenate(
        [rng.choice(annotators, answers, replace=False) for _ in range(questions)]
    )
    table["time"] = rng.random(len(table))
    return table


def read(table, kind, answer, size):
    scale = list(range(size)) if kind != "comparisons" else list(range(-(size // 2), size // 2 + 1))
    answered = table.assign(**{"rating" if kind == "ratings" else "label": np.array(scale)[answer]})
    return bg.read_labels(answered.drop(columns="question"), kind=kind, scale=scale)


def outcome(checks, culprits=None):
    """For each misfit: whether a finding of its kind names the culprits, and whether one names others."""
    table, camps = checks.table(), checks.camps().query("factor == 1")
    found = {"checks": table["tail"].notna().sum(), "alarms": sorted(set(table["check"][table["alarm"]]))}
    found["too sparse"] = (table["status"] == TOO_SPARSE).any()
    for misfit, guilty in (culprits or {}).items():
        if misfit == "camps":
            # Named: three members or more of a camp, and nobody among those of the other.
            sides = [set(camps["annotator"][camps["camp"] == side]) for side in "AB"]
            wrong = any(side & guilty and side - guilty for side in sides)
            named = not wrong and max(map(len, sides)) >= 3
            wrong = wrong or "copying" in checks.summary()
        else:
            findings = [one for one in checks.contents.findings if one.annotators]
            told = [set(one.annotators) for one in findings if re.search(WORDS[misfit], one.text)]
            named, wrong = guilty in told, any(names != guilty for names in told)
            wrong = wrong or (misfit == "copier" and not camps.empty)
        found[misfit] = {"named": named, "wrongly named": wrong}
    return found


def from_model(kind, seed):
    rng, size = np.random.default_rng([seed, 0]), CLASSES if kind == "classes" else (3, 5, 7)[seed % 3]
    table = design(kind, 30, 100, 10, 10, rng)
    labels = read(table, kind, rng.integers(size, size=len(table)), size)
    with isolated(seed), torch.no_grad():
        if kind == "classes":
            model = ClassModel()
            drawn = model(model.prepare(labels), generate=True)
        else:
            model = ScoreModel()
            drawn = model(model.prepare(labels).unobserved())
    return replace(labels, answer=drawn.numpy()), {}


def plant(kind, misfit, seed):
    """Labels with tastes, and the annotators behind each misfit."""
    rng, size = np.random.default_rng([seed, 1]), 7
    items = 30 if kind == "comparisons" else 100
    table = design(kind, items, 100, 10, 10, rng)
    who = table["annotator"].to_numpy()
    sides = table[["first", "second"] if kind == "comparisons" else ["item"]].to_numpy().T
    camp = rng.permutation(10) < 5
    opposed = (rng.permutation(items) < items / 3)[sides] & camp[who] & (misfit == "camps")
    seen = rng.standard_normal(items)[sides] * np.where(opposed, -1, 1)
    seen = seen + TASTE * rng.standard_normal((10, items))[who, sides]
    signal = seen[0] - seen[1] if kind == "comparisons" else seen[0]
    answer = judge(signal, HABITS[who], size, np.sqrt(len(sides)), rng)
    culprits = {"camps": set(np.flatnonzero(camp))} if misfit == "camps" else {}
    if misfit == "copier":
        quitter = rng.integers(7)
        late = (who == quitter) & (table["time"] > table["time"][who == quitter].median())
        answer[late] = rng.integers(size, size=late.sum())
        copier, source = rng.choice(np.delete(np.arange(10), quitter), 2, replace=False)
        half = rng.permutation(100)[:50]
        answer[np.flatnonzero(who == copier)[half]] = answer[np.flatnonzero(who == source)[half]]
        culprits = {"copier": {copier, source}, "turns random": {quitter}}
    return read(table, kind, answer, size), culprits


def simulated(kind, case, seed):
    labels, culprits = from_model(kind, seed) if case == "from the model" else plant(kind, case, seed)
    return outcome(bg.check(bg.fit(labels, seed=seed)), culprits)


def personality(path, seed):
    """Half the raters turn the scale round for a third of the walks."""
    table, rng = pd.read_csv(path), np.random.default_rng([seed, 3])
    camp, items = (rng.permutation(table[name].unique()) for name in ("annotator", "item"))
    camp, rating = set(camp[: len(camp) // 2]), table["rating"]
    turned = table["annotator"].isin(camp) & table["item"].isin(items[: len(items) // 3])
    table["rating"] = rating.mask(turned, rating.min() + rating.max() - rating)
    checks = bg.check(bg.fit(table, seed=seed))
    return {"camps found": len(checks.camps()) > 0, "said to be too sparse": outcome(checks)["too sparse"]}


def cows(folder):
    return bg.check(bg.fit(f"{folder}/train.csv", seed=0)).summary()


def real_sections(runs, args):
    gait = args.data / "gait"
    (summary,) = run_cells(cows, [{"folder": str(gait / "cow_pairs")}], args)
    path = str(gait / "mocap_walks" / "perceived_ratings.csv")
    found = run_cells(personality, [{"path": path, "seed": seed} for seed in range(runs)], args)
    return {
        "Camps planted among the real personality raters, by run": pd.DataFrame(found),
        "What check says of the real cow comparisons": f"```\n{summary}\n```",
    }


def main():
    arguments = parser("checks", __doc__)
    arguments.add_argument("--runs", type=int, default=20, help="of the main rows; the others get half")
    args = arguments.parse_args()
    runs, began = 1 if args.quick else args.runs, time.process_time()
    real = real_sections(max(1, runs // 5), args) if args.data.is_dir() and not args.quick else {}
    main_rows = [("comparisons", case) for case in ("tastes", "copier", "camps")]
    others = [("ratings", "tastes"), ("ratings", "camps")]
    others += [(kind, "from the model") for kind in ("comparisons", "classes")]
    cells = [
        {"kind": kind, "case": case, "seed": seed}
        for seed in range(runs)
        for kind, case in main_rows + others * (seed % 2 == 0)
    ]
    results = [cell | found for cell, found in zip(cells, run_cells(simulated, cells, args), strict=True)]
    quiet = pd.DataFrame(results).query("case in ('tastes', 'from the model')")
    quiet = quiet.groupby(["kind", "case"], sort=False).agg(
        **{
            "runs": ("seed", "size"),
            "checks per run": ("checks", lambda counts: round(counts.mean())),
            "runs with an alarm": ("alarms", lambda found: sum(map(bool, found))),
            "raised by": ("alarms", lambda found: ", ".join(sorted({name for run in found for name in run}))),
            "too sparse for camps": ("too sparse", "sum"),
        }
    )
    loud = pd.DataFrame(
        {"kind": run["kind"], "misfit": misfit, "runs": 1, **run[misfit]}
        for run in results
        for misfit in (*WORDS, "camps")
        if misfit in run
    )
    sections = {
        "False alarms (simulated)": quiet.reset_index(),
        "Planted misfit (simulated)": loud.groupby(["kind", "misfit"], sort=False).sum().reset_index(),
    }
    report(args.out / "checks.md", "How well the checks work", sections | real, digits=4)
    print(f"{time.process_time() - began:.0f} CPU-seconds in this process")


if __name__ == "__main__":
    main()
