import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from footage import crossing, film, write_video

from bayesgait.inputs.silhouettes._read import read_silhouettes
from bayesgait.simulate._walkers import draw_walkers
from bayesgait.video import _draft
from bayesgait.video._extract import extract

pytestmark = pytest.mark.usefixtures("without_networks")


@pytest.fixture
def without_networks(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    masks = crossing(draw_walkers(20, seed=5).iloc[0], (72, 112))
    write_video(folder / "007.mp4", film(masks, seed=0))
    shutil.copy(folder / "007.mp4", folder / "=é 步.mp4")
    write_video(folder / "nobody.mp4", film(np.zeros_like(masks[:40]), seed=0))
    (folder / "empty").mkdir()
    return folder


def test_videos_can_be_added_and_replaced_and_the_result_reads_back(cli, videos, tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESGAIT_CACHE", str(tmp_path / "cache"))
    out = tmp_path / "out"
    first = cli("extract", videos / "007.mp4", "--out", out)
    assert "Using --method background" in first.stderr
    assert "[segment]" in first.stderr
    result = cli("extract", videos / "nobody.mp4", videos / "=é 步.mp4", "--out", out)
    assert "nobody.mp4: nobody walks" in result.stderr
    assert "--overwrite" in cli("extract", videos / "007.mp4", "--out", out, code=2).stderr
    again = ("extract", videos / "007.mp4", "--out", out, "--overwrite")
    assert "--frame-rate 25" in cli(*again, "--frame-rate", 30, code=2).stderr
    cli(*again)

    index = pd.read_csv(out / "index.csv", dtype={"video": str}).sort_values("item", ascending=False)
    assert index["item"].tolist() == ["007/pass01", "'=é 步/pass01"]
    silhouettes = read_silhouettes(out, item_depth=2)
    assert silhouettes.items == ("007/pass01", "=é 步/pass01")
    assert [len(silhouettes.sequences(at)[0]) for at in (0, 1)] == index["frames"].tolist()
    assert {path.name for path in out.iterdir()} == {
        "007",
        "=é 步",
        "007_sheet.png",
        "=é 步_sheet.png",
        "index.csv",
    }

    (out / "007" / "notes.txt").write_text("mine")
    assert "left alone" in cli(*again, code=2).stderr


@pytest.mark.parametrize("theirs", ["index.csv", "007/photo.png", "007_sheet.png"])
def test_overwrite_spares_what_is_not_ours(cli, videos, tmp_path, theirs):
    (tmp_path / theirs).parent.mkdir(exist_ok=True)
    (tmp_path / theirs).write_text("item\nmine\n")
    assert "left alone" in cli("extract", videos / "007.mp4", "--out", tmp_path, "--overwrite", code=2).stderr
    assert (tmp_path / theirs).read_text() == "item\nmine\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.mp4", "no such file"),
        ("007.mp4", "both be written"),
        ("empty", "no videos in this folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, videos, tmp_path, name, cause):
    assert (
        cause in cli("extract", videos / "007.mp4", videos / name, "--out", tmp_path / "out", code=2).stderr
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--method", "magic"], "auto, pose, network or background"),
        (["--method", "network"], "[segment]"),
        (["--poses-out", "poses"], "[segment]"),
        (["--walker", "10,20"], "[segment]"),
        (["--walker", "left"], "X,Y@SECONDS"),
        (["--species", "chair"], "cow"),
        (["--frame-rate", "nan"], "from 1 to 240"),
        *(
            (["--method", "background", option, value], f"{option} is for --method")
            for option, value in {
                "--walker": "1,2",
                "--species": "cow",
                "--weights": ".",
                "--device": "cuda",
            }.items()
        ),
    ],
)
def test_an_option_is_used_or_refused(cli, videos, tmp_path, options, cause):
    assert cause in cli("extract", videos / "007.mp4", "--out", tmp_path / "out", *options, code=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_second_command_meanwhile_loses_no_rows(videos, tmp_path, monkeypatch):
    def with_a_rival(*arguments):
        monkeypatch.undo()
        extract(videos / "=é 步.mp4", tmp_path, method="background")
        return _draft.write_draft(*arguments)

    monkeypatch.setattr(_draft, "write_draft", with_a_rival)
    extract(videos / "007.mp4", tmp_path, method="background")
    assert pd.read_csv(tmp_path / "index.csv")["item"].tolist() == ["'=é 步/pass01", "007/pass01"]


def test_overwrite_repairs_an_index_that_lost_rows(cli, videos, tmp_path):
    cli("extract", videos / "007.mp4", "--out", tmp_path)
    (tmp_path / "index.csv").unlink()
    assert "lacks '007'" in cli("extract", videos / "=é 步.mp4", "--out", tmp_path).stderr
    assert "--overwrite" in cli("extract", videos / "007.mp4", "--out", tmp_path, code=2).stderr
    assert "Warning" not in cli("extract", videos / "007.mp4", "--out", tmp_path, "--overwrite").stderr
    assert len(pd.read_csv(tmp_path / "index.csv")) == 2
