"""The fits that `gpu_check.py` compares, and the work that it times."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _measure import timed

import bayesgait as bg
from bayesgait.core._runtime import isolated, resolve_device
from bayesgait.engines._chains import trajectory
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.inference._start import rough_start
from bayesgait.scores.inference._target import ScoreTarget
from bayesgait.simulate import simulate_classes, simulate_comparisons, simulate_ratings

BRIEF = {"chains": {"warmup": 20, "max_sweeps": 50}, "draws": 200, "encoder": {"frames": 4, "batch_size": 8}}
SMALL = {"items": 24, "new_items": 6, "annotators": ["careful"] * 4 + ["reversed"], "taste": 0.4}
MOST_SHIFT, MOST_RATIO, MOST_CHANGE, LEAST_CORRELATION = 0.5, 1.3, 0.05, 0.95


def _comparisons(inputs: str | None = None, **options: object) -> tuple[object, dict, dict]:
    study = simulate_comparisons(**SMALL, inputs=inputs)
    return study.labels, {inputs: getattr(study, inputs)} if inputs else {}, {"config": BRIEF} | options


def _trial() -> tuple[object, dict, dict]:
    """Ratings and rankings of subjects in two arms."""
    ratings = simulate_ratings(**SMALL).labels
    items = pd.DataFrame({"item": ratings["item"].unique()})
    items = items.assign(subject=items.index // 2, visit=items.index % 2, arm=items.index // 2 % 2)
    again = simulate_ratings(**SMALL | {"annotators": ["careful"] * 3}).labels
    rankings = again.assign(ranking=again.index // 12, rank=8 - again["rating"]).drop(columns="rating")
    return [ratings, rankings], {}, {"items": items, "formula": "arm*visit", "config": BRIEF}


def _classes(engine: str) -> tuple[object, dict, dict]:
    study = simulate_classes(items=60, new_items=20, classes=3, inputs="features")
    return study.labels, {"features": study.features}, {"engine": engine}


COMPARED = {
    "comparisons": _comparisons,
    "trial": _trial,
    "nuts": lambda: _comparisons(
        engine="nuts", config={"nuts": {"warmup": 20, "draws": 50, "max_tree_depth": 3}}
    ),
    "features": lambda: _comparisons("features"),
    "poses": lambda: _comparisons("poses"),
    "silhouettes": lambda: _comparisons("silhouettes"),
    "paper": lambda: _comparisons(engine="paper"),
    "classes-ep": lambda: _classes("ep"),
    "classes-svi": lambda: _classes("svi"),
}


def _table(name: str, device: str, seed: int) -> pd.DataFrame:
    """From the saved run, as a user would have it."""
    labels, inputs, options = COMPARED[name]()
    with tempfile.TemporaryDirectory() as folder:
        bg.fit(labels, **inputs, **options, device=device, seed=seed, out=Path(folder) / "run")
        run = bg.load(Path(folder) / "run")
        return (run.predict(**inputs, device=device) if inputs else run.scores()).sort_values("item")


def compare(name: str, device: str) -> tuple[bool, str]:
    """A GPU has random numbers of its own, so the two agree only within Monte Carlo error."""
    found, expected = _table(name, device, 1), _table(name, "cpu", 0)
    if "mean" not in found:
        change = np.abs(found.filter(regex="^p_").to_numpy() - expected.filter(regex="^p_").to_numpy()).mean()
        return change < MOST_CHANGE, f"probabilities differ by {change:.3f} on average"
    if expected["sd"].isna().all():
        correlation = np.corrcoef(found["mean"], expected["mean"])[0, 1]
        return correlation > LEAST_CORRELATION, f"scores correlate at {correlation:.3f}"
    shift = np.sqrt(np.mean(((found["mean"].to_numpy() - expected["mean"]) / expected["sd"]) ** 2))
    ratio = np.median(found["sd"].to_numpy() / expected["sd"])
    passed = shift < MOST_SHIFT and 1 / MOST_RATIO < ratio < MOST_RATIO
    return passed, f"means differ by {shift:.2f} sd (rms); sds are in the ratio {ratio:.2f}"


def _gaitset(device: str, quick: bool) -> float:
    """A fit from silhouettes that trains the full-width network, without the chains."""
    study = simulate_comparisons(items=6 if quick else 40, new_items=0, answers=3, inputs="silhouettes")
    encoder = {"width": "casia-b", "train": True, "frames": 8, "max_steps": 1 if quick else 10}
    config = {"encoder": encoder, "chains": {"max_sweeps": 0}}
    return timed(bg.fit, study.labels, silhouettes=study.silhouettes, config=config, device=device)[0]


def _million_labels(device: str, quick: bool) -> float:
    """One sweep of four chains, with eight leapfrog steps. A whole fit is some hundreds of longer sweeps."""
    count, model = 500 if quick else 1_000_000, bg.models.ScoreModel()
    study = simulate_comparisons(items=count // 10, new_items=0, pairs=count, answers=1)
    with isolated(0, place := resolve_device(device)), torch.no_grad():
        data = model.prepare(bg.read_labels(study.labels), device=place)
        target = ScoreTarget(model, ScoreGuide(model, data, rough_start(data)), 4)
        step = target.start.new_tensor(0.01)
        return timed(lambda: target.advance(trajectory(target, target.start, target.metric, step, 8)[0]))[0]


def _crowd_gp(device: str, quick: bool) -> float:
    study = simulate_classes(items=40 if quick else 1000, new_items=0, classes=8, inputs="features")
    return timed(bg.fit, study.labels, features=study.features, engine="ep", device=device)[0]


TIMED = {"time-gaitset": _gaitset, "time-million-labels": _million_labels, "time-crowd-gp": _crowd_gp}
