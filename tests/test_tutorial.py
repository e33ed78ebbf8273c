"""The tutorial's own commands, on simulated footage, with simulated answers sent to the real server."""

import glob
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from footage import crossing, film, write_video
from scipy.stats import spearmanr

from bayesgait.annotate._session import Sessions
from bayesgait.simulate._annotators import judge
from bayesgait.simulate._walkers import draw_walkers
from bayesgait.tables._store import Store

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text(encoding="utf-8")
GAINS = {"p01": 1.6, "p02": 1.2, "p03": 0.0, "p04": 1.4, "p05": 1.0, "p06": 1.8}
TOPS = {"before": (140, 50, 50), "after": (40, 110, 60)}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def film_everyone(items):
    """Write each item's video, and return its true arm swing."""
    Path("videos").mkdir()
    people = dict(zip(GAINS, draw_walkers(len(GAINS), seed=0).to_dict("records"), strict=True))
    truth = {}
    for seed, (item, person, visit) in enumerate(items.itertuples(index=False)):
        truth[item] = 0.7 * people[person]["arm_swing"] - 0.6 + GAINS[person] * (visit == "after")
        masks = crossing(people[person] | {"arm_swing": truth[item]}, (96, 160), leftwards=seed % 3 == 0)
        masks = np.pad(masks, ((10, 10), (0, 0), (0, 0)))
        write_video(f"videos/{item}.mp4", film(masks, seed=seed, top=TOPS[visit]))
    return truth


def place(annotator, left, right, truth):
    """A careful annotator's answer, 0 to 6. It does not depend on the order and sides, which are random."""
    if left > right:
        return 6 - place(annotator, right, left, truth)
    rng = np.random.default_rng(list(f"{annotator} {left} {right}".encode()))
    return int(judge(np.array([truth[left] - truth[right]]), np.array(["careful"]), 7, 2**0.5, rng)[0])


def answer_everything(link, sessions, truth):
    """The page is blind, so the store tells which walks it shows."""
    with httpx.Client(base_url=link, trust_env=False, timeout=60) as client:
        state = client.get("state").raise_for_status().json()
        while state["turns"]:
            turn = state["turns"][0]
            assert turn["rows"] == ["Swings the arms"]
            if not state["answered"]:
                assert client.get(turn["sides"][0][0]["url"]).raise_for_status().content
            left, right = sessions.turn(state["annotator"], turn["turn"]).items
            answer = {"turn": turn["turn"], "places": [place(state["annotator"], left, right, truth)]}
            state = client.post("answer", json=answer).raise_for_status().json()


def annotate(words, truth):
    command = [sys.executable, "-m", "bayesgait", *words, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            output = ""
            while "Ctrl-C" not in output and (line := server.stdout.readline()):
                output += line
            links = re.findall(r"http://127\.0\.0\.1:\S+", output)
            assert len(links) == 3, output
            sessions = Sessions(Store(words[words.index("--store") + 1]))
            for link in links:
                answer_everything(link, sessions, truth)
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 0
        finally:
            server.kill()
    return output


@pytest.mark.slow
def test_the_tutorial_finds_the_planted_change(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "transformers", None)  # as with the page's two extras alone
    Path("items.csv").write_text(blocks("csv")[0])
    truth = film_everyone(pd.read_csv("items.csv"))
    printed = {}
    for line in "".join(blocks("sh")).splitlines():
        program, *words = shlex.split(line)
        assert program == "bayesgait"
        words = [found for word in words for found in (sorted(glob.glob(word)) if "*" in word else [word])]
        printed[words[0]] = annotate(words, truth) if words[0] == "annotate" else cli(*words).output
        print(f"$ {line}\n{printed[words[0]]}")
    assert list(printed) == ["extract", "suggest", "annotate", "fit", "check", "contrast"]

    assert sorted(pd.read_csv("walks/index.csv")["item"]) == sorted(f"{item}/pass01" for item in truth)
    assert Path("walks/p01_before_sheet.png").is_file()
    assert pd.read_csv("round1.csv")["annotator"].value_counts().tolist() == [30, 30, 30]
    assert pd.read_csv("run/annotators.csv")["labels"].tolist() == [45, 45, 45]
    scores = pd.read_csv("run/scores.csv")
    assert spearmanr(scores["mean"], scores["item"].map(truth)).statistic > 0.85
    assert "p01_before" in Path("run/report.html").read_text(encoding="utf-8")

    change = pd.read_csv("change.csv").iloc[0]
    unit = np.polyfit(scores["item"].map(truth), scores["mean"], 1)[0]
    assert 0 < change["lower"] < unit * np.mean(list(GAINS.values())) < change["upper"]
    assert pd.read_csv("people.csv").set_index("subject")["change"].idxmin() == "p03"
    # Sides are random, so the figures differ a little from those on the page.
    quoted, found = (re.sub(r"\d+\.\d+", "#", text) for text in (blocks("text")[0], printed["contrast"]))
    assert quoted.strip() in found
