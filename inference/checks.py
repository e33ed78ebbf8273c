"""Do the checks stay quiet when the model is right, and name the culprits when not? Does contrast cover?

    python inference/checks.py

Everything is simulated. Each run has its own seed, and every fit has the defaults.

- False alarms: every parameter is drawn from the model's prior, and the labels from the model.
- Planted misfit: ten annotators answer the same 100 questions. Either five have the opposite taste to the
  other five on a third of the items; or one copies another on half the questions, and a third annotator
  turns random halfway.
- Contrast: twelve subjects walk before and after a treatment that changes one attribute by 0.8 on
  average and another by 0. Five such trials, with separate annotators, share each fit.
"""

import re
import time
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import torch
from _study import parser, report, run_cells

import bayesgait as bg
from bayesgait.core._runtime import isolated
from bayesgait.models import ClassModel, ScoreModel
from bayesgait.simulate._annotators import judge

WORDS = {"copier": "copying", "factions": "two camps|A group", "turns random": "changed over time"}
KINDS = ("comparisons", "ratings", "classes")
HABITS = np.array(["careful"] * 7 + ["noisy"] * 3)
CLASSES, SUBJECTS, EFFECT_SD = 4, 12, 0.5
EFFECTS = {"planted": 0.8, "none": 0.0}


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


def false_alarm(kind, annotators, seed):
    rng, size = np.random.default_rng([seed, 0]), CLASSES if kind == "classes" else (3, 5, 7)[seed % 3]
    questions, answers = (100, 10) if annotators == 10 else (4 * annotators, 5)
    table = design(kind, max(30, annotators // 10), questions, annotators, answers, rng)
    labels = read(table, kind, rng.integers(size, size=len(table)), size)
    with isolated(seed), torch.no_grad():
        if kind == "classes":
            model = ClassModel()
            drawn = model(model.prepare(labels), generate=True)
        else:
            model = ScoreModel()
            drawn = model(model.prepare(labels).unobserved())
    found = bg.check(bg.fit(replace(labels, answer=drawn.numpy()), seed=seed)).table()
    alarms = found[found["alarm"]]
    return {"checks": found["tail"].notna().sum(), "alarms": sorted(set(alarms["check"]))}


def plant(kind, size, factions, seed):
    """Labels with factions, or else with both other misfits; and the annotators behind each."""
    rng = np.random.default_rng([seed, 1])
    items = 30 if kind == "comparisons" else 100
    table = design(kind, items, 100, 10, 10, rng)
    who = table["annotator"].to_numpy()
    sides = table[["first", "second"] if kind == "comparisons" else ["item"]].to_numpy().T
    camp = rng.permutation(10) < 5
    opposed = (rng.permutation(items) < items / 3)[sides] & camp[who] & factions
    if kind == "classes":
        true = (rng.integers(size, size=items)[sides[0]] + opposed[0] * size // 2) % size
        right = rng.random(len(table)) < np.where(HABITS[who] == "careful", 0.8, 0.6)
        answer = np.where(right, true, (true + rng.integers(1, size, size=len(table))) % size)
    else:
        seen = rng.standard_normal(items)[sides] * np.where(opposed, -1, 1)
        signal = seen[0] - seen[1] if kind == "comparisons" else seen[0]
        answer = judge(signal, HABITS[who], size, np.sqrt(len(sides)), rng)
    culprits = {"factions": set(np.flatnonzero(camp))}
    if not factions:
        quitter = rng.integers(7)
        late = (who == quitter) & (table["time"] > table["time"][who == quitter].median())
        answer[late] = rng.integers(size, size=late.sum())
        copier, source = rng.choice(np.delete(np.arange(10), quitter), 2, replace=False)
        half = rng.permutation(100)[:50]
        answer[np.flatnonzero(who == copier)[half]] = answer[np.flatnonzero(who == source)[half]]
        culprits = {"copier": {copier, source}, "turns random": {quitter}}
    return read(table, kind, answer, size), culprits


def planted(kind, size, factions, seed):
    """For each misfit: whether a finding of its kind names the culprits, and whether one names others."""
    labels, culprits = plant(kind, size, factions, seed)
    checks = bg.check(bg.fit(labels, seed=seed))
    rows = []
    for misfit, guilty in culprits.items():
        told = [
            set(found.annotators)
            for found in checks.contents.findings
            if re.search(WORDS[misfit], found.text)
        ]
        named, wrong = guilty in told, any(names != guilty for names in told)
        if factions and told:
            # Named: a camp, or both, with three members or more and nobody from the other.
            tastes = checks.contents.evidence.tastes
            up = {labels.annotators[at] for at in tastes.annotators[tastes.loadings > 0]}
            camps = told[0] & up, told[0] - up
            wrong = any(camp & guilty and camp - guilty for camp in camps)
            named = not wrong and max(map(len, camps)) >= 3
        rows.append({"kind": kind, "answers": size, "misfit": misfit, "named": named, "wrongly named": wrong})
    return rows


def covered(trials, seed):
    """Several trials in one fit, each with its own attributes, subjects' scores and annotators.

    Labels come from the model's likelihood in its own unit, so that the true difference is known.
    """
    rng = np.random.default_rng([seed, 2])
    items = pd.DataFrame({"item": range(2 * SUBJECTS), "subject": [*range(SUBJECTS)] * 2})
    items["visit"] = np.repeat(["before", "after"], SUBJECTS)
    changes, tables = {}, []
    for trial, (name, effect) in product(range(trials), EFFECTS.items()):
        before, attribute = rng.standard_normal(SUBJECTS), f"{name} {trial}"
        changes[attribute] = effect + EFFECT_SD * rng.standard_normal(SUBJECTS)
        score = np.concatenate([before, before + changes[attribute]])
        table = design("comparisons", len(items), 60, 6, 2, rng)
        seen = score[table["first"]] - score[table["second"]] + np.sqrt(2) * rng.standard_normal(len(table))
        table["annotator"] += 6 * trial
        tables.append(table.assign(attribute=attribute, answer=np.searchsorted(np.arange(-2.5, 3), seen)))
    table = pd.concat(tables)
    fit = bg.fit(read(table.drop(columns="answer"), "comparisons", table["answer"].to_numpy(), 7), seed=seed)
    together = bg.contrast(fit, items, by="visit", paired="subject")
    # Half the subjects before, against the other half after.
    apart = bg.contrast(fit, items[(items["subject"] % 2 == 0) == (items["visit"] == "before")], by="visit")
    rows = []
    for at, attribute in enumerate(fit.labels.attributes):
        name = attribute.split()[0]
        draws = fit.posterior.score_draws[:, np.argsort(fit.labels.items), at].numpy()
        plain = (draws[:, SUBJECTS:] - draws[:, :SUBJECTS]).mean(1)
        rows.append(
            (name, "plain difference of scores", EFFECTS[name], *np.quantile(plain, (0.5, 0.05, 0.95)))
        )
        for method, found in (("contrast, paired", together), ("contrast, unpaired", apart)):
            rows.append(
                (name, method, EFFECTS[name], *found.differences.loc[at, ["difference", "lower", "upper"]])
            )
        rows += [
            (name, "each subject's change", changes[attribute][row.subject], row.change, row.lower, row.upper)
            for row in together.subjects[together.subjects["attribute"] == attribute].itertuples()
        ]
    return pd.DataFrame(rows, columns=["effect", "method", "true", "estimate", "lower", "upper"])


def main():
    arguments = parser("checks", __doc__)
    arguments.add_argument("--runs", type=int, default=50, help="runs in each row; ratings get 2 in 5")
    arguments.add_argument("--kind", choices=KINDS, default="comparisons", help="of the labels with misfits")
    arguments.add_argument(
        "--answers", type=int, choices=(3, 5, 7), default=7, help="their grades or classes"
    )
    args = arguments.parse_args()
    seeds, began = range(1 if args.quick else args.runs), time.process_time()

    def run(function, rows, lesser=()):
        cells = [row | {"seed": seed} for row in rows for seed in seeds]
        cells += [row | {"seed": seed} for row in lesser for seed in seeds[: max(1, 2 * len(seeds) // 5)]]
        return pd.DataFrame(cells), run_cells(function, cells, args)

    cells, results = run(
        false_alarm,
        [{"kind": kind, "annotators": 10} for kind in ("classes", "comparisons")],
        [{"kind": "ratings", "annotators": 10}],
    )
    crowds = [
        {"kind": "comparisons", "annotators": 30 if args.quick else 3000, "seed": seed} for seed in seeds[:2]
    ]
    quiet = pd.concat([cells, pd.DataFrame(crowds)], ignore_index=True)
    quiet = quiet.join(pd.DataFrame(results + run_cells(false_alarm, crowds, args)))
    quiet = quiet.groupby(["kind", "annotators"], sort=False).agg(
        **{
            "runs": ("seed", "size"),
            "checks per run": ("checks", lambda counts: round(counts.mean())),
            "runs with an alarm": ("alarms", lambda found: sum(map(bool, found))),
            "raised by": ("alarms", lambda found: ", ".join(sorted({name for run in found for name in run}))),
        }
    )

    plantings = [
        {"kind": args.kind, "size": args.answers, "factions": factions} for factions in (False, True)
    ]
    results = run(planted, plantings)[1]
    loud = pd.DataFrame([row for rows in results for row in rows]).assign(runs=1)
    loud = loud.groupby(["kind", "answers", "misfit"], sort=False)[["runs", "named", "wrongly named"]].sum()

    batches = [{"trials": len(seeds[start : start + 5]), "seed": start} for start in seeds[::5]]
    found = pd.concat(run_cells(covered, batches, args))
    found["coverage"] = (found["lower"] <= found["true"]) & (found["true"] <= found["upper"])
    found = found.assign(bias=found["estimate"] - found["true"], width=found["upper"] - found["lower"])
    found["excludes zero"] = found["lower"] * found["upper"] > 0
    coverage = found.groupby(["effect", "method"])[["coverage", "bias", "width", "excludes zero"]].mean()

    sections = {
        "False alarms, on labels drawn from the model": quiet.reset_index(),
        "Planted misfit: runs in which it was found": loud.reset_index(),
        f"90% intervals of a contrast, over {len(seeds)} trials of each effect": coverage.reset_index(),
    }
    report(args.out / "checks.md", "The checks and contrast, on simulated labels", sections, digits=2)
    print(f"{time.process_time() - began:.0f} CPU-seconds in this process")


if __name__ == "__main__":
    main()
