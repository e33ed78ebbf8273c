import json

import numpy as np
import pandas as pd
import pytest
import torch

from bayesgait.simulate._walkers import ATTRIBUTES


@pytest.fixture(scope="module")
def study(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    options = ["--items", 20, "--annotators", "careful,careful,careful,reversed", "--inputs", "features"]
    cli("simulate", "comparisons", "--out", folder, *options)
    fitted = cli("fit", folder / "labels.csv", "--features", folder / "features.csv", "--out", folder / "run")
    assert "reversed" in fitted.stdout
    assert "Fitting" in fitted.stderr
    return folder


def test_predictions_follow_the_rows_and_their_annotators(cli, study, tmp_path):
    scores = pd.read_csv(study / "run" / "scores.csv").query("attribute == 'posture' and labels > 0")
    pair = {"first": scores["item"].iloc[0], "second": scores["item"].iloc[-1], "attribute": "posture"}
    queries = pd.DataFrame(
        pair | {"annotator": ["a04", "a01", "stranger"], "label": "", "note": ["x", "007", "z"]}
    )
    for name, table in (("who", queries), ("consensus", queries.drop(columns="annotator"))):
        table.to_csv(tmp_path / "queries.csv", index=False)
        cli("predict", study / "run", tmp_path / "queries.csv", "--out", tmp_path / f"{name}.csv")
    who, consensus = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("who", "consensus"))
    assert who["note"].tolist() == ["x", "007", "z"]
    assert who.filter(like="p_").idxmax(axis=1).tolist() == ["p_-3", "p_3", "p_3"]
    np.testing.assert_allclose(who.filter(like="p_").sum(axis=1), 1, atol=1e-4)
    assert (consensus["p_3"] > who["p_3"][1]).all()
    assert (
        "--overwrite"
        in cli(
            "predict", study / "run", tmp_path / "queries.csv", "--out", tmp_path / "who.csv", code=2
        ).stderr
    )


def test_evaluate_reports_the_log_loss_of_predicts_probabilities(cli, study, tmp_path):
    cli("predict", study / "run", study / "test.csv", "--out", tmp_path / "p.csv")
    table = pd.read_csv(tmp_path / "p.csv")
    given = table.filter(like="p_").to_numpy()[range(len(table)), table["label"] + 3]
    found = json.loads(
        cli("evaluate", study / "run", study / "test.csv", "--truth", study / "truth.csv", "--json").stdout
    )
    assert found["log_loss"] == pytest.approx(-np.log(given).mean(), abs=1e-3)
    assert set(found["truth"]["unseen"]["spearman"]) == set(ATTRIBUTES)
    assert min(found["truth"]["seen"]["spearman"].values()) > 0.85


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("first,annotator,label\na,x,1\n", [], "second"),
        ("first,second,annotator,label\na,b,x,1\nb,a,x,-5\n", ["--scale=-3..3"], "-5"),
        ("first,second,annotator,label\n", [], "labels.csv"),
        ("first,second,annotator,label\na,gone,x,-1\n", ["--silhouettes", "walks"], "gone"),
        ("first,second,annotator,label\na,blank,x,-1\n", ["--silhouettes", "walks"], "blank"),
        ("first,second,annotator,label\na,b,x,-1\n", ["--engine", "ep"], "does not fit comparisons"),
        ("first,second,annotator,label\na,b,x,-1\n", ["--set", "svi.stepz=3"], "svi.stepz"),
        pytest.param(
            "first,second,annotator,label\na,b,x,-1\n",
            ["--device", "cuda"],
            "no such GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_is_named_before_any_fitting(cli, tmp_path, monkeypatch, text, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.csv").write_text(text)
    (tmp_path / "walks").mkdir()
    frames = np.zeros((8, 64, 64), np.uint8)
    np.save("walks/blank.npy", frames)
    frames[:, 8:56, 24:40] = 255
    np.save("walks/a.npy", frames)
    result = cli("fit", "labels.csv", "--out", "run", *options, code=2)
    assert cause in result.stderr
    assert "Fitting" not in result.stderr
    assert not (tmp_path / "run").exists()


def test_ctrl_c_exits_cleanly(cli, study, tmp_path, monkeypatch):
    def interrupted(job):
        raise KeyboardInterrupt

    monkeypatch.setattr("bayesgait.api._fit._run", interrupted)
    assert cli("fit", study / "labels.csv", "--out", tmp_path / "run", code=130).stderr == "Interrupted.\n"
    assert not list(tmp_path.iterdir())


def test_simulate_replaces_only_a_simulation(cli, tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    assert "never replaced" in cli("simulate", "ratings", "--out", tmp_path, "--overwrite", code=2).stderr
    assert "--pairs" in cli("simulate", "ratings", "--out", tmp_path / "new", "--pairs", 5, code=2).stderr


@pytest.mark.slow
def test_demo_recovers_the_truth_and_says_it_is_simulated(cli, tmp_path):
    printed = cli("demo", "--out", tmp_path).stdout
    assert "simulated" in printed
    rows = {line.split()[0]: line.split() for line in printed.splitlines() if line.strip()}
    assert min(float(rows[attribute][2]) for attribute in ATTRIBUTES) > 0.7
    assert [rows[name][2] for name in ("a06", "a07", "a08", "a09")] == [
        "random",
        "reversed",
        "biased",
        "narrow",
    ]
    assert (tmp_path / "run" / "report.html").stat().st_size > 10_000
