"""Learning curves for pairs: a simulated panel answers rounds of questions, and the scores are refitted."""

import time
import tracemalloc
import warnings
from functools import lru_cache

import numpy as np
import pandas as pd
from _active_classes import OURS
from scipy.stats import spearmanr

import bayesgait as bg
from bayesgait.active._design import design
from bayesgait.active._from_fit import score_beliefs
from bayesgait.active._pool import Pool
from bayesgait.active._scores import choose_scores
from bayesgait.core._labels import DEFAULT_ATTRIBUTE
from bayesgait.simulate._annotators import PANEL, judge

GRADES = 7
PANELS = {
    "mixed panel": PANEL,
    "poor panel": ("careful", "careful", "noisy", "narrow", "random", "random", "random"),
}
"""The simulator's usual nine; and seven of whom three are irresponsible, as in the study of classes."""
STEPS = (5000, 80)
ROUNDS = (0.2, 0.3, 0.45, 0.6, 0.8, 1.0)
"""Shares of the budget. The first round is the balanced design, and all methods share it."""


def _pool(panel, items, table=None):
    people = tuple(range(len(PANELS[panel])))
    room = np.full(len(people), items**2)
    pool = Pool("comparisons", tuple(range(items)), people, (DEFAULT_ATTRIBUTE,), np.zeros(items, int), room)
    if table is not None:
        pool.note(table)
    return pool


def _answered(panel, table, truth, random):
    signal = truth[table["first"]] - truth[table["second"]]
    answers = judge(signal, np.array(PANELS[panel])[table["annotator"]], GRADES, np.sqrt(2), random)
    return table.assign(label=answers - GRADES // 2)


def _fit(table, seed, steps, start=None, **config):
    """A first fit may take ``steps[0]`` steps. A refit continues for ``steps[1]`` gentle ones."""
    svi = {"max_steps": steps[0]} if start is None else {"max_steps": steps[1], "learning_rate": 0.05}
    labels = bg.read_labels(table, scale="-3..3")
    with warnings.catch_warnings():
        if start is not None:
            warnings.filterwarnings("ignore", "The fit has not converged")
        return bg.fit(labels, config={"svi": svi, **config}, seed=seed, device="cpu", start=start)


def _balanced(panel, items, count, seed):
    random, pool = np.random.default_rng([seed, 1]), _pool(panel, items)
    truth = random.standard_normal(items)
    return truth, _answered(panel, pool.table(design(pool, count, random)), truth, random)


@lru_cache(maxsize=1)
def _first_round(panel, items, count, seed, steps):
    truth, table = _balanced(panel, items, count, seed)
    return truth, table, _fit(table, seed, steps)


def pair_curve(panel, method, seed, items, budget, rounds, steps):
    """Rank correlation with the true scores after each round, and whom each label was bought from."""
    truth, table, fit = _first_round(panel, items, round(rounds[0] * budget), seed, steps)
    random, rows = np.random.default_rng([seed, 2]), []
    for share in rounds:
        if count := round(share * budget) - len(table):
            pool = _pool(panel, items, table)
            beliefs = score_beliefs(fit, pool, fit.posterior.without_inputs([]))
            asked = pool.table(choose_scores(beliefs, pool, count, random, OURS[method]))
            table = pd.concat([table, _answered(panel, asked, truth, random)], ignore_index=True)
            fit = _fit(table, seed, steps, fit)
        scores = fit.scores()
        rows.append({"labels": len(table), "test": spearmanr(scores["mean"], truth[scores["item"]])[0]})
    return {"curve": rows, "annotators": table["annotator"].tolist()}


def _suggest(**options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "These pairs do not connect")
        bg.suggest(**options)


def suggestion_cost(items, count, steps):
    """CPU seconds and NumPy's peak memory to suggest pairs, before any labels and after three per item."""
    table, rows = _balanced("mixed panel", items, 3 * items, 0)[1], []
    fit = _fit(table, 0, steps, chains={"max_sweeps": 0})  # A suggestion costs the same from SVI's draws.
    for name, options in (("no run", {"items": range(items)}), (f"{3 * items:,} labels", {"fit": fit})):
        began = time.process_time()
        _suggest(count=count, **options)
        seconds = time.process_time() - began
        tracemalloc.start()
        _suggest(count=count, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append({"from": name, "items": items, "pairs": count, "seconds": seconds, "peak MB": peak / 1e6})
    return rows
