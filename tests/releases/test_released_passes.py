"""Folders that earlier releases' ``extract`` wrote from simulated footage open whole, and can grow."""

import shutil
from pathlib import Path

import pandas as pd
from footage import crossing, film, write_video
from stand_in_networks import StandIns

from bayesgait import read_silhouettes
from bayesgait.simulate._walkers import draw_walkers

FIRST = Path(__file__).parent / "extracted" / "1"
SECOND = FIRST.with_name("2")


def test_release_1s_folder_is_extended_in_its_own_way(cli, tmp_path):
    out = shutil.copytree(FIRST, tmp_path / "walks")
    video = tmp_path / "new.mp4"
    write_video(video, film(crossing(draw_walkers(20, seed=5).iloc[1], (72, 112)), seed=1))
    assert "--method background" in cli("extract", video, "--out", out, "--method", "network", code=2).stderr
    assert cli("extract", video, "--out", out).stderr.count("Warning") == 0

    before, after = (pd.read_csv(one / "index.csv", dtype=str) for one in (FIRST, out))
    pd.testing.assert_frame_equal(after.iloc[:1, : before.shape[1]], before)
    assert after[["method", "frame_rate"]].to_numpy().tolist() == [["background", "10.0"]] * 2
    assert after["quality"].isna().tolist() == [True, False]
    for file in FIRST.rglob("*.png"):
        assert (out / file.relative_to(FIRST)).read_bytes() == file.read_bytes()
    silhouettes = read_silhouettes(out, item_depth=2)
    assert silhouettes.items == ("007/pass01", "new/pass01")
    assert [str(len(silhouettes.sequences(at)[0])) for at in (0, 1)] == after["frames"].tolist()


def test_release_2s_folder_keeps_its_segmenter(cli, tmp_path, monkeypatch):
    out, before = shutil.copytree(SECOND, tmp_path / "walks"), pd.read_csv(SECOND / "index.csv", dtype=str)
    networks, video = StandIns(monkeypatch, before["weights"][0]), tmp_path / "new.mp4"
    masks = crossing(draw_walkers(20, seed=5).iloc[1], (72, 112))
    write_video(video, film(masks, seed=1, top=(210, 40, 40), trousers=(210, 40, 40)))
    said = cli("extract", video, "--out", out, "--poses-out", tmp_path / "poses", code=2).stderr
    assert "the method here is network" in said
    cli("extract", video, "--out", out)
    assert (networks.calls["embed"] > 0, networks.calls["landmarks"]) == (True, 0)

    after = pd.read_csv(out / "index.csv", dtype=str)
    pd.testing.assert_frame_equal(after.iloc[:1], before)
    assert after[["method", "frame_rate"]].to_numpy().tolist() == [["network", "8.0"]] * 2
    silhouettes = read_silhouettes(out, item_depth=2)
    assert [str(len(silhouettes.sequences(at)[0])) for at in (0, 1)] == after["frames"].tolist()
