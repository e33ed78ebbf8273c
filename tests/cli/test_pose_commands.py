import json

import numpy as np
import pandas as pd
import pytest

import bayesgait as bg
from bayesgait.simulate._write import write_simulation


@pytest.mark.slow
def test_poses_go_wherever_silhouettes_do(cli, tmp_path, monkeypatch):
    study = bg.simulate.simulate_ratings(items=20, new_items=12, annotators=["careful"] * 4, inputs="poses")
    write_simulation(study, tmp_path, overwrite=False)
    for item, arrays in study.poses.items():
        np.savez(tmp_path / "poses" / item, keypoints=arrays["keypoints"], joints=arrays["joints"])
    monkeypatch.chdir(tmp_path)
    assert "Pass --fps" in cli("fit", "labels.csv", "--poses", "poses", "--out", "run", code=2).stderr
    poses = ("--poses", "poses", "--fps", 25)
    cli("fit", "labels.csv", *poses, "--out", "run")
    found = json.loads(cli("evaluate", "run", "test.csv", *poses, "--truth", "truth.csv", "--json").stdout)
    assert found["truth"]["unseen"]["spearman"]["arm_swing"] > 0.8
    cli("predict", "run", *poses, "--out", "new.csv")
    assert pd.read_csv("new.csv")["seen"].sum() == 20
    cli("suggest", "run", *poses, "--count", 6, "--out", "next.csv")
    assert set(pd.read_csv("next.csv")["item"]) <= set(study.test["item"])
    refused = cli("predict", "run", *poses, "--joints", "head,neck,left_toe", "--out", "few.csv", code=2)
    assert "differ from those in training: they lack 'left_ankle'" in refused.stderr


@pytest.mark.slow
def test_classes_from_poses_and_their_report(tmp_path):
    study = bg.simulate.simulate_ratings(
        items=40, new_items=20, grades=2, annotators=["careful"] * 3, inputs="poses"
    )
    labels = study.labels.assign(label=study.labels["rating"].map({1: "stiff", 2: "loose"}))
    bg.fit(labels[["item", "annotator", "label"]], poses=study.poses, out=tmp_path / "run")
    new = bg.load(tmp_path / "run").predict(poses=study.poses).query("~seen").merge(study.truth, on="item")
    assert ((new["label"] == "loose") == (new["score"] > 0)).mean() > 0.75
    bg.check(bg.fit(study.labels, poses=study.poses), poses=study.poses).save(tmp_path / "checks")
    assert (tmp_path / "checks" / "report.html").read_text(encoding="utf-8").count("data:image/png") >= 4
