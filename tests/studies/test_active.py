"""The study command, at its quick size."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from bayesgait.simulate import simulate_classes


@pytest.fixture
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "inference")
    return importlib.import_module


@pytest.mark.slow
def test_the_quick_study_writes_its_results_and_resumes(scripts, tmp_path):
    options = ["--quick", "--seeds", "1", "--cache", str(tmp_path / "cache"), "--out", str(tmp_path / "out")]
    scripts("active").main(options)
    text = (tmp_path / "out" / "results.md").read_text()
    for name in (
        *scripts("_active_classes").METHODS,
        "SVM-MV",
        "RMGPC-GRD",
        "pairs, mixed panel",
        "speed-up",
    ):
        assert name in text
    assert {path.stem for path in (tmp_path / "out").glob("*.png")} == {"figure2", "figure6", "pairs"}
    cells = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}
    scripts("active").main(options)
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()} == cells
    assert (tmp_path / "out" / "results.md").read_text() == text


def test_a_replay_asks_only_those_who_answered(scripts, tmp_path):
    made = simulate_classes(items=14, new_items=10, classes=3, answers=2, separation=9, annotators=[1.0] * 5)
    paths = [tmp_path / f"{name}.csv" for name in ("labels", "features", "truth")]
    for path in paths:
        getattr(made, path.stem).to_csv(path, index=False)
    source, kernel = scripts("active").from_files("mine", *paths), ("rbf", (("raw", 1.0),), 0.01)
    for method in ("default", "MARMGPC-ASAA", "RALF-MVAS"):
        found = scripts("_active_classes").learning_curve(source, kernel, method, 0, 300)
        assert np.bincount(found["annotators"]).tolist() == made.labels.groupby("annotator").size().tolist()
        assert found["curve"][-1]["pool"] > 0.7


def test_the_summaries_of_curves_by_hand(scripts):
    def runs(*heights):
        return [{"curve": [{"labels": 100 * at, "test": value} for at, value in enumerate(heights)]}] * 2

    curves = scripts("_active_report").Curves({"ours": runs(0, 1, 1), "other": runs(0, 0.25, 0.5)}, 200, None)
    assert curves.labels_needed("ours", "other") == "25% ± 0%"
    assert curves.labels_needed("other", "ours") == "not reached"
    assert curves.lead("ours", "other") == pytest.approx([0.5, 0.5], abs=0.002)
