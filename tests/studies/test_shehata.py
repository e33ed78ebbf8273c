import importlib
from pathlib import Path

import numpy as np
import pytest

from bayesgait.simulate import simulate_comparisons


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "inference")
    return importlib.import_module("shehata")


def test_the_quick_size_writes_every_table_and_resumes(study, tmp_path, monkeypatch):
    arguments = ["--quick", "--sets", "simulated_3grade", "--bayesian-folds", "1", "--cache", str(tmp_path)]
    study.main(arguments)
    page = tmp_path / "results" / "simulated_3grade.md"
    text = page.read_text(encoding="utf-8")
    assert all(f"## Table {number}" in text for number in ("1a", "1b", 3, 4, 5, "6a", "6b", 7))
    assert "| Bayesian default (1 of 2 folds) |" in text
    assert len(list(page.parent.glob("*_figure[467].png"))) == 3

    # As after an interruption: one cell is missing, and only that is computed.
    next(tmp_path.glob("network-*.joblib")).unlink()
    calls, run_method = [], study.run_method
    monkeypatch.setattr(
        study, "run_method", lambda *args, **more: calls.append(1) or run_method(*args, **more)
    )
    monkeypatch.setattr(study, "write_figures", lambda *_: None)
    study.main(arguments)
    assert len(calls) == 1
    assert page.read_text(encoding="utf-8").split("## Table 7")[0] == text.split("## Table 7")[0]


def test_it_takes_a_users_labels_and_silhouettes(study, tmp_path, monkeypatch):
    made = simulate_comparisons(items=12, new_items=0, pairs=40, answers=3, grades=4, inputs="silhouettes")
    made.labels.to_csv(tmp_path / "mine.csv", index=False)
    (tmp_path / "walks").mkdir()
    for item, views in made.silhouettes.items():
        np.save(tmp_path / "walks" / f"{item}.npy", views[0][:6])
    monkeypatch.chdir(tmp_path)
    study.main(["--quick", "--untuned", "--labels", "mine.csv", "--silhouettes", "walks", "--cache", "cells"])
    text = Path("cells/results/mine.md").read_text(encoding="utf-8")
    assert "120 labels of 12 walks; 4 grades" in text
    assert "| Proposed, unconstrained |" in text.split("## Table 3")[1].split("## Table 4")[0]

    with pytest.raises(SystemExit, match="2"):
        study.main(["--labels", "mine.csv", "--silhouettes", "nowhere", "--cache", "cells"])
