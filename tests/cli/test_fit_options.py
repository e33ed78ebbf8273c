"""Options of `fit` and `predict` are used or refused."""

from pathlib import Path

import pandas as pd
import pytest

from bayesgait.simulate import simulate_ratings

STORED = Path(__file__).parents[1] / "releases" / "runs" / "1" / "comparisons"


def test_predict_refuses_a_scale_that_is_not_the_runs(cli, tmp_path):
    command = ["predict", STORED / "run", STORED / "expected.csv", "--out", tmp_path / "answers.csv"]
    assert "fit again on that scale" in cli(*command, "--scale=-3..3", code=2).output
    cli(*command, "--scale", "less,same,more")
    assert "need QUERIES" in cli(*command[:2], "--out", tmp_path / "other.csv", "--sheet", "a", code=2).output


def test_trust_level_and_total_reach_the_run(cli, tmp_path):
    study = simulate_ratings(
        items=20, annotators=["careful", "reversed"] * 2, attributes=["cadence", "posture"]
    )
    study.labels.to_csv(tmp_path / "labels.csv", index=False)
    flags = ["--trust", "a02", "--level", "0.5", "--total", "--set", "chains.max_sweeps=0"]
    assert "50% interval" in cli("fit", tmp_path / "labels.csv", "--out", tmp_path / "run", *flags).stdout
    scores = pd.read_csv(tmp_path / "run" / "scores.csv")
    assert (scores["attribute"] == "total").sum() == 20
    assert ((scores["upper"] - scores["lower"]) / scores["sd"]).mean() == pytest.approx(1.35, abs=0.05)
    assert scores.merge(study.truth).pipe(lambda both: both["mean"].corr(both["score"])) < -0.9
    assert (
        "--total" in cli("fit", STORED / "expected.csv", "--out", tmp_path / "no", "--total", code=2).output
    )
