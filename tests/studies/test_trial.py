"""A few seeded trials of each design in which the effects once went wrong."""

import importlib
from pathlib import Path

import pandas as pd
import pytest

QUICK = {"scores": {"per_attribute": True}, "chains": {"warmup": 15, "max_sweeps": 30}, "draws": 120}


@pytest.mark.slow
def test_awkward_designs_give_few_false_effects(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "inference")
    study = importlib.import_module("trial")
    names = ("unequal arms", "dropout", "panel by visit", "reused ids")
    rates = study.rates(pd.concat([study.fit_trials(name, 12, 99, QUICK)[1] for name in names]))
    assert rates["trials"].tolist() == [12] * 4
    # Of 12 sound intervals, more than four miss once in 200 runs.
    assert rates["false effects"].max() <= 4 / 12
    assert rates["false effects"].mean() <= 0.2
    assert rates["covered"].mean() >= 0.8
    assert rates["found"].mean() >= 0.5
