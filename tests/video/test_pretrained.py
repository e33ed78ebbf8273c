"""Getting the weights, and the real networks. Only the slow tests download them."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from footage import crossing, film, write_video
from huggingface_hub import constants
from PIL import Image

from bayesgait.simulate._walkers import draw_walkers

TRUTH = np.pad(crossing(draw_walkers(20, seed=5).iloc[0], (130, 240)), ((0, 0), (0, 50), (0, 0)))[45:85]


@pytest.fixture
def video(tmp_path):
    """A walk over a shiny floor."""
    write_video(tmp_path / "walk.mp4", film(TRUTH, seed=0, gloss=0.3))
    return tmp_path / "walk.mp4"


def test_offline_and_without_weights_there_is_one_message(cli, video, tmp_path):
    assert constants.HF_HUB_OFFLINE, "conftest.py keeps the tests from downloading"
    (line,) = cli(
        "extract", video, "--out", tmp_path / "out", "--method", "network", code=2
    ).stderr.splitlines()
    assert "323 MB" in line
    assert "--weights" in line


def test_a_folder_that_lacks_the_weights_is_named(cli, video, tmp_path):
    said = cli("extract", video, "--out", tmp_path / "out", "--weights", tmp_path, code=2).stderr
    assert f"{tmp_path / 'detr-resnet-50' / 'config.json'} is missing" in said


@pytest.mark.slow
def test_a_damaged_network_is_refused(cli, video, tmp_path):
    for name in ("detr-resnet-50", "sam2.1-hiera-tiny"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text("{}")
        (tmp_path / name / "model.safetensors").write_text("half a download")
    said = cli("extract", video, "--out", tmp_path / "out", "--weights", tmp_path, code=2).stderr
    assert "detr-resnet-50 does not hold the expected network" in said


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_real_networks_outline_a_walker_without_the_reflection(video, tmp_path, device):
    online = {
        name: value for name, value in os.environ.items() if name not in ("HF_HUB_OFFLINE", "HF_HUB_CACHE")
    }
    command = [sys.executable, "-m", "bayesgait", "extract", video, "--out", tmp_path / "out"]
    command += ["--frame-rate", "12.5", "--device", device]
    done = subprocess.run(command, env=online, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(line.endswith(" ...") for line in done.stderr.splitlines()), done.stderr
    (row,) = pd.read_csv(tmp_path / "out" / "index.csv").itertuples()
    assert (row.method, row.direction) == ("network", "right")
    assert row.frames >= 18
    assert row.quality > 0.9
    pairs = [
        (np.array(Image.open(file)) > 0, TRUTH[2 * int(file.stem)]) for file in tmp_path.glob("out/*/*/*")
    ]
    assert np.mean([(found & true).sum() / (found | true).sum() for found, true in pairs]) > 0.85
