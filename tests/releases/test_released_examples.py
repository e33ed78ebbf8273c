"""The examples in version 0.2's manual still run. The files that they name are simulated here."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesgait as bg
from bayesgait.simulate._write import write_simulation

TEXT = Path(__file__).with_name("examples_0.2.md").read_text(encoding="utf-8")
PAGES = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", TEXT, re.M | re.S))
FEW = {"items": 10, "new_items": 0, "annotators": ["careful"] * 3}
pytestmark = pytest.mark.slow


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.M | re.S)


def walks(kind, simulate=bg.simulate.simulate_comparisons, **options):
    write_simulation(simulate(**FEW | options, inputs=kind), Path("made"), overwrite=False)
    Path("made", kind).rename("walks")
    for path in Path("walks").glob("*/front*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for path in Path("walks").glob("*.npz"):
        np.savez(path, **dict(np.load(path)) | {"fps": 30})
    Path("new_walks").symlink_to("walks")
    table = pd.read_csv("made/labels.csv")
    table.to_csv("labels.csv", index=False)
    return table


def with_runs():
    walks("silhouettes")
    bg.fit("labels.csv", out="run")
    bg.fit("labels.csv", config={"scores": {"acuity": False}}, out="run_without_habits")


def with_measures():
    table = walks("poses", bg.simulate.simulate_ratings, items=20)
    bg.fit("labels.csv", out="run")
    bg.measure(poses="walks")[["item", "arm_swing", "lean"]].to_csv("measures.csv", index=False)
    items = table[["item"]].drop_duplicates()
    items.assign(subject=np.arange(20) // 2).to_csv("items.csv", index=False)


def with_a_trial():
    example = Path(__file__).parents[2] / "docs" / "example"
    gait, items = (pd.read_csv(example / f"{name}.csv") for name in ("ratings", "items"))
    ratings = pd.concat([gait, gait.assign(attribute="freezing", rating=(gait["rating"] > 1) * 1)])
    ratings = ratings.astype({"rating": str}).reset_index(drop=True)
    ratings.loc[::50, "rating"] = "cannot judge"
    ratings.to_csv("ratings.csv", index=False)
    later = ratings[ratings["item"].isin(items["item"][:16])]
    later.assign(item="later_" + later["item"]).to_csv("ratings_year2.csv", index=False)
    items.rename(columns={"subject": "person"}).to_csv("items.csv", index=False)


def with_exports():
    walks("silhouettes")
    Path("ratings.csv").write_text(
        "item,annotator,attribute,rating\na,x,gait,4\na,x,freezing,no\na,x,knee,1\n"
    )
    Path("trials.csv").write_text(
        "trial_type,trial_index,time_elapsed,rt,stimulus,response,phase\n"
        "video-button-response,0,9,5,v/a.mp4,1,practice\nvideo-button-response,1,19,5,v/b.mp4,3,main\n"
        "video-button-response,2,29,5,v/c.mp4,2,main\n"
    )
    Path("batch.csv").write_text(
        "HITId,AssignmentId,WorkerId,AssignmentStatus,Input.video1,Input.video2,Answer.q1,Answer.q2\n"
        "h1,a1,w1,Approved,v/a.mp4,v/b.mp4,worse,same\nh2,a2,w2,Approved,v/a.mp4,v/c.mp4,better,worse\n"
    )


FILES = {
    "README.md": lambda: walks("silhouettes").to_csv("comparisons.csv", index=False),
    "docs/active.md": lambda: walks("silhouettes"),
    "docs/explain.md": with_measures,
    "docs/poses.md": lambda: walks("poses"),
    "docs/report.md": with_runs,
    "docs/silhouettes.md": lambda: walks("silhouettes"),
    "docs/tables.md": with_exports,
    "docs/trials.md": with_a_trial,
}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_its_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_its_commands_run(page, cli, tmp_path, monkeypatch):
    """But for those on videos, which have tests of their own, as has that version's tutorial."""
    monkeypatch.chdir(tmp_path)
    FILES.get(page, lambda: None)()
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for line in (line for line in lines if line.startswith("bayesgait") and "--videos" not in line):
        cli(*shlex.split(line, comments=True)[1:])
        if "--for-gold" in line:
            truth = pd.read_csv("sim/truth.csv")[["item", "label"]]
            pd.read_csv("gold.csv")[["item"]].merge(truth).to_csv("gold.csv", index=False)
