"""The tutorials that need no videos, as they are written. `test_docs.py` runs the modeller's Python."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

DOCS = Path(__file__).parents[1] / "docs"


def follow(page, cli):
    text = (DOCS / page).read_text(encoding="utf-8")
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S)).splitlines()
    return text, {line.split()[1]: cli(*shlex.split(line)[1:]).stdout for line in lines}


@pytest.mark.slow
def test_the_clinician_finds_the_effect(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DOCS / "example", tmp_path / "example"))
    text, printed = follow("tutorial-trial.md", cli)
    effect = pd.read_csv("run/effects.csv").set_index("term").loc["arm[T.treated]:visit[T.after]"]
    assert effect["lower"] < -1.45 < effect["upper"]
    assert effect["p_positive"] < 0.15
    quoted = re.search(r"^```text\n(.*?)^```", text, re.M | re.S)[1].strip()
    assert quoted.partition("-")[0] in printed["fit"]
    assert "Methods" in Path("run/report.html").read_text(encoding="utf-8")
    assert "power" in printed["plan"]


@pytest.mark.slow
def test_the_crowd_is_classified(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("tutorial-crowd.md", cli)
    found = pd.read_csv("run/classes.csv").merge(pd.read_csv("sim/truth.csv"), on="item")
    assert (found["label_x"] == found["label_y"]).mean() > 0.8
    assert [len(pd.read_csv(f"{name}.csv")) for name in ("next", "gold")] == [50, 20]
