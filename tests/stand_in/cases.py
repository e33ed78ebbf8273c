"""A tiny fit by every engine and of every kind of input, and all that is computed from it on a device."""

import warnings
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from pyro.infer.autoguide import AutoNormal

import bayesgait as bg
from bayesgait.models import ScoreModel, Term
from bayesgait.simulate import simulate_classes, simulate_comparisons, simulate_ratings
from bayesgait.simulate._walkers import draw_walkers, walker_poses

SMALL = {"items": 8, "new_items": 3, "annotators": ["careful", "careful", "reversed"], "grades": 5}
BRIEF = {
    "svi": {"max_steps": 8},
    "chains": {"max_sweeps": 0},
    "draws": 20,
    "encoder": {"epochs": 2, "batch_size": 4, "frames": 2},
}
CHAINS = {"svi": {}, "chains": {"warmup": 10, "r_hat": 99, "max_sweeps": 5}}
PAPER = {"engine": "paper", "paper": {"epochs": 4, "hidden": [4]}}


def inputs(study, kind):
    if kind == "poses":
        rows = draw_walkers(study.truth["item"].nunique(), seed=0).to_dict("records")
        return {"poses": {row["item"]: walker_poses(row) for row in rows}}
    if kind == "silhouettes":
        return {"silhouettes": {item: views[0][:3] for item, views in study.silhouettes.items()}}
    if kind == "kernel":
        table = study.features.set_index("item")
        return {"kernel": (table @ table.T).reset_index()}
    return {kind: study.features} if kind else {}


def drawn(kind):
    return {"poses": None, "kernel": "features"}.get(kind, kind)


def comparisons(kind=None, config=None, **options):
    study = simulate_comparisons(**SMALL, taste=0.5, inputs=drawn(kind))
    return study.labels, inputs(study, kind), {"config": BRIEF | (config or {})} | options


def ratings_on_two_scales():
    table = simulate_ratings(**SMALL, attributes=["cadence", "posture"], repeats=2, taste=0.5).labels
    table.loc[table["attribute"] == "posture", "rating"] //= 2
    labels = bg.read_labels(table, scale={"cadence": "1..5", "posture": "0..2"})
    return labels, {}, {"config": BRIEF | {"scores": {"per_attribute": True}}, "trust": "a01"}


def study():
    """Ratings and rankings, with subjects, effects, a context and a GP."""
    drawn = simulate_ratings(**SMALL, inputs="features")
    ratings = drawn.labels.assign(room=np.arange(len(drawn.labels)) % 2)
    rankings = ratings.assign(ranking=ratings["annotator"], rank=ratings["rating"]).drop(columns="rating")
    items = drawn.features[["item"]].assign(
        subject=lambda own: own.index // 2, visit=lambda own: own.index % 2
    )
    design = {"items": items, "formula": "visit + room + (1|item:room)", "config": BRIEF | CHAINS}
    return [ratings, rankings], {"features": drawn.features}, design


def own_terms():
    ages = {f"walk{number:03}": number / 8 for number in range(1, 12)}
    terms = [Term("age", covariate=ages, prior=dist.Laplace(0.0, 1.0)), Term("haste", "noise", "annotator")]
    return comparisons(model=pyro.condition(ScoreModel(terms=terms), {"concentration": 20.0}))


def own_guide():
    model = ScoreModel()
    return comparisons(model=model, guide=AutoNormal(model))


def classes(kind=None, engine=None, **settings):
    study = simulate_classes(items=12, new_items=3, classes=3, annotators=[0.9, 0.8, 0.5], inputs=drawn(kind))
    config = BRIEF | {"classes": {"max_sweeps": 3, "inducing": 6} | settings}
    return study.labels, inputs(study, kind), {"config": config, "engine": engine, "gold": study.truth[:2]}


CASES = {
    "svi": comparisons,
    "svi-in-batches": lambda: comparisons(config={"svi": BRIEF["svi"] | {"batch_size": 30}}),
    "chains": lambda: comparisons(config=CHAINS),
    "chains-of-a-study": study,
    "nuts": lambda: comparisons(
        engine="nuts", config={"nuts": {"chains": 2, "warmup": 10, "draws": 10, "max_tree_depth": 2}}
    ),
    "scales": ratings_on_two_scales,
    "terms": own_terms,
    "autoguide": own_guide,
    "features": lambda: comparisons("features"),
    "kernel": lambda: comparisons("kernel"),
    "poses": lambda: comparisons("poses"),
    "silhouettes": lambda: comparisons("silhouettes"),
    "paper": lambda: comparisons(None, PAPER),
    "paper-silhouettes": lambda: comparisons("silhouettes", PAPER),
    "paper-end-to-end": lambda: comparisons("silhouettes", PAPER | {"encoder": {"train": True, "frames": 2}}),
    "classes": classes,
    "classes-ep": lambda: classes("features", "ep"),
    "classes-ep-paper": lambda: classes("features", "ep", annotators="paper", schedule="sequential"),
    "classes-svi": lambda: classes("features", "svi"),
    "classes-silhouettes": lambda: classes("silhouettes"),
}


@contextmanager
def hurried():
    """SVI that soon passes for converged, and then a few sweeps of the chains."""
    with (
        mock.patch.multiple("bayesgait.classes._chains", _WARMUP=2, _LEAPS=(2, 2)),
        mock.patch.multiple("bayesgait.classes._annotator_fits", _STEPS=4),
        mock.patch.multiple("bayesgait.classes._mean_field", _STEPS=12),
        mock.patch.multiple("bayesgait.engines._optimiser", ROUND=2, _record=lambda *_: (True, True)),
        mock.patch("bayesgait.scores.inference._chains._MOST_LEAPS", 4),
    ):
        yield


def results(case, device, folder, **changes):
    """The tables of a fit; and of its saved run's predictions and suggestions."""
    labels, given, options = CASES[case]()
    with warnings.catch_warnings(), hurried() if case.startswith("chains") else nullcontext():
        warnings.simplefilter("ignore", bg.BayesgaitWarning)
        fit = bg.fit(labels, **given, **options | changes, device=device, out=folder / device)
        run, given = bg.load(folder / device), given | {"device": device}
        tables = fit.posterior.tables() | {"answers": run.predict(fit.labels.to_frame()[:5], **given)}
        if len(given) > 1:
            tables["predicted"] = run.predict(**given)
        if fit.posterior.record.engine != "paper":
            tables["suggested"] = bg.suggest(run, count=2, annotators=["new"], **given)
    return tables


@cache
def _installed():
    from stand_in import device

    from bayesgait.core import _runtime

    place = device.install()
    _runtime._gpu = lambda index: place
    return device


def cost_of(code):
    """The launches and waits of an expression in ``there``, two ones on the stand-in."""
    device = _installed()
    there = torch.ones(2, device=device.NAME)
    device.reset()
    eval(code, {"torch": torch, "there": there})
    return device.launches.total(), device.waits.total()


def on_stand_in(case, folder):
    """:func:`results`; each stage's launches and waits in a step, after the first few; and all launches."""
    device, marks = _installed(), defaultdict(dict)
    device.reset()

    def progress(stage, done, total):
        marks[stage].setdefault(done, (done, device.launches.total(), device.waits.total()))

    tables, costs = results(case, "cuda", folder, progress=progress), {}
    for stage, seen in marks.items():
        if len(rows := np.array(list(seen.values()))[2:]) > 1:
            steps, *spent = rows[-1] - rows[0]
            costs[stage] = np.array(spent) / steps
    return (
        tables,
        pd.DataFrame.from_dict(costs, "index", columns=["launches", "waits"]),
        device.launches.total(),
    )


def waits_of_a_sweep(case, folder):
    """The fewest in any after the warm-up. Others look at the diagnostics, or save a snapshot."""
    device, marks = _installed(), {}
    results(case, "cuda", folder, progress=lambda *at: marks.setdefault(at[:2], device.waits.total()))
    return min(marks["Sampling", done + 1] - marks["Sampling", done] for done in range(11, 14))
