"""``extract --poses-out`` and ``measure --videos``, with stand-in networks."""

import shutil
from fractions import Fraction

import av
import cv2
import numpy as np
import pandas as pd
import pytest
from footage import crossing, film, write_video
from stand_in_networks import StandIns

import bayesgait as bg
from bayesgait.simulate._walkers import draw_walkers, render_walker

TIMES = np.cumsum([0, *np.tile([20, 20, 50, 30], 12)]) / 1000
"""A phone's uneven frames."""


def place(seconds):
    return 150 + 280 * seconds


@pytest.fixture(autouse=True)
def networks(monkeypatch):
    return StandIns(monkeypatch)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """A walk in a picture wide enough to be scaled down, a clip of nobody, and a file that is no video."""
    folder = tmp_path_factory.mktemp("clips")
    bodies = render_walker(draw_walkers(20, seed=5).iloc[0], "side", 40, size=224)
    with av.open(str(folder / "walk.mkv"), "w") as container:
        stream = container.add_stream("libx264", 30, width=800, height=240, options={"preset": "ultrafast"})
        stream.codec_context.time_base = Fraction(1, 1000)
        for seconds in TIMES:
            warp = np.array([[1, 0, place(seconds) - 112], [0, 1, 8]])
            picture = np.full((240, 800, 3), 128, np.uint8)
            picture[cv2.warpAffine(bodies[round(25 * seconds)], warp, (800, 240)) > 127] = 210, 40, 40
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = round(1000 * seconds), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    write_video(folder / "nobody.mp4", np.full((12, 64, 64, 3), 128, np.uint8))
    (folder / "corrupt.mp4").write_bytes((folder / "nobody.mp4").read_bytes()[:500])
    return folder


def test_keypoints_keep_the_videos_own_times_and_pixels_and_bad_clips_lose_nothing(cli, clips, tmp_path):
    command = ("extract", clips, "--out", tmp_path / "out", "--poses-out", tmp_path / "poses")
    said = cli(*command, "--frame-rate", 10).stderr
    assert "corrupt.mp4: cannot be read as a video" in said
    assert "nobody.mp4: no person is found" in said
    assert pd.read_csv(tmp_path / "out" / "index.csv")["item"].tolist() == ["walk/pass01"]
    assert bg.read_poses(tmp_path / "poses").items == ("walk/pass01",)
    with np.load(file := tmp_path / "poses" / "walk" / "pass01.npz") as poses:
        assert len(poses["times"]) >= len(TIMES) - 2
        np.testing.assert_allclose(poses["times"], TIMES[: len(poses["times"])], atol=1e-6)
        hips = poses["keypoints"][:, poses["joints"].tolist().index("left_hip")]
        np.testing.assert_allclose(hips[:, 0], place(poses["times"]), atol=8)
        assert poses["picture_size"].tolist() == [800, 240]

    shutil.rmtree(tmp_path / "out")
    assert "--overwrite" in cli(*command, code=2).stderr
    stale = shutil.copy(file, file.with_name("pass02.npz"))
    cli(*command, "--frame-rate", 5, "--overwrite")
    assert (file.exists(), stale.exists()) == (True, False)
    file.with_name("notes.txt").write_text("mine")
    assert "left alone" in cli(*command, "--overwrite", code=2).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--poses-out", "out/poses"], "neither can be in the other"),
        (["--poses-out", "."], "neither can be in the other"),
        (["--poses-out", "poses", "--species", "cow"], "--poses-out is for people"),
        (["--poses-out", "poses", "--method", "network"], "--poses-out is for --method pose"),
        (["--method", "pose", "--species", "cow"], "--species is for --method network"),
    ],
)
def test_keypoints_that_cannot_be_had_are_refused(cli, clips, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in cli("extract", clips, "--out", "out", *options, code=2).stderr
    assert not list(tmp_path.iterdir())


def test_measure_gives_a_row_for_each_pass_and_a_blank_one_for_each_bad_clip(cli, clips, tmp_path):
    outputs = ("--out", tmp_path / "t.csv", "--events-out", tmp_path / "events.csv")
    said = cli("measure", "--videos", clips, "--height", 1.7, *outputs).stderr
    assert "Outlining the walker in walk.mkv" in said
    assert "corrupt.mp4: cannot be read" in said
    table = pd.read_csv(tmp_path / "t.csv", index_col="item")
    assert table.index.tolist() == ["walk/pass01", "corrupt", "nobody"]
    assert table.iloc[1:].isna().all(axis=None)
    assert pd.read_csv(tmp_path / "events.csv").columns.tolist() == ["item", "side", "event", "time"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--height", 170], "in metres"),
        (["--events-out", "taken.csv"], "--overwrite"),
        (["--events-out", "t.csv"], "the same file"),
        (["--fps", 30], "--fps does not go with --videos"),
        (["--poses", "."], "--poses does not go with --videos"),
    ],
)
def test_measure_refuses_before_it_extracts(cli, clips, networks, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken.csv").touch()
    assert cause in cli("measure", "--videos", clips, "--out", "t.csv", *options, code=2).stderr
    assert not networks.calls


def test_measure_refuses_an_unknown_option_before_it_extracts(clips, networks):
    with pytest.raises(TypeError, match="heigth"):
        bg.measure(videos=clips, heigth=1.7)
    assert not networks.calls


def test_only_silhouettes_are_repeated_to_reach_the_frame_rate(cli, tmp_path):
    masks, red = crossing(draw_walkers(20, seed=5).iloc[1], (72, 112))[::2], (210, 40, 40)
    write_video(video := tmp_path / "slow.mp4", film(masks, seed=1, top=red, trousers=red), rate=12)
    assert "frames are repeated" in cli("extract", video, "--out", tmp_path / "out").stderr
    assert "frames are repeated" not in cli("measure", "--videos", video, "--out", tmp_path / "t.csv").stderr


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
def test_measure_takes_the_videos_that_a_glob_finds(clips):
    assert bg.measure(videos=clips.glob("*.mkv"))["item"].tolist() == ["walk/pass01"]
