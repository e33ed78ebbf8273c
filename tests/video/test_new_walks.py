"""``predict --videos``, and ``predict`` on a folder that ``extract`` wrote."""

import numpy as np
import pandas as pd
import pytest
from footage import crossing, film, write_video

import bayesgait as bg
from bayesgait.simulate._walkers import draw_walkers

pytestmark = pytest.mark.filterwarnings("ignore:The fit has not converged")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three videos of one pass each, extracted at an unusual rate, and a new one of two passes."""
    folder = tmp_path_factory.mktemp("study")
    (folder / "videos").mkdir()
    for seed, walker in enumerate(draw_walkers(3, seed=2).to_dict("records")):
        masks = crossing(walker, (72, 112))
        write_video(folder / "videos" / f"p{seed}.mp4", film(masks, seed=seed))
    write_video(folder / "new.mp4", film(np.concatenate([masks, masks[..., ::-1]]), seed=3))
    bg.extract(folder / "videos", folder / "walks", method="background", frame_rate=10)
    return folder


def fitted(study, suffix="", **inputs):
    labels = pd.DataFrame(
        {"item": [f"p{at}{suffix}" for at in range(3)], "annotator": "ann", "label": [1, 2, 3]}
    )
    return bg.fit(labels, **inputs, config={"svi": {"max_steps": 5}, "chains": {"max_sweeps": 0}})


@pytest.mark.slow
def test_a_new_video_is_scored_as_if_extracted_like_the_training_walks(cli, study, tmp_path):
    fitted(study, silhouettes=study / "walks").save(tmp_path / "run")

    def predict(*inputs, code=0):
        result = cli(
            "predict", tmp_path / "run", *inputs, "--out", tmp_path / "p.csv", "--overwrite", code=code
        )
        return pd.read_csv(tmp_path / "p.csv"), result.stderr

    direct, said = predict("--videos", study / "new.mp4")
    assert direct["item"].tolist() == ["new"]
    assert "extracted with" not in said
    for rate in (10, 12):
        bg.extract(study / "new.mp4", tmp_path / str(rate), method="background", frame_rate=rate)
        table, said = predict("--silhouettes", tmp_path / str(rate))
        assert table.equals(direct) == (rate == 10)
        assert ("frame rate 12.0, and the run's with 10.0" in said) == (rate == 12)
    assert "--videos" in predict(study / "new.mp4", code=2)[1]
    assert "only one" in predict("--videos", study / "new.mp4", "--silhouettes", study / "walks", code=2)[1]


def test_a_run_of_single_passes_scores_each_pass(study):
    table = fitted(study, "/pass01", silhouettes=study / "walks").predict(videos=study / "new.mp4")
    assert table["item"].tolist() == ["new/pass01", "new/pass02"]


def test_a_run_without_silhouettes_refuses_videos(study):
    with pytest.raises(bg.InputError, match="--silhouettes"):
        fitted(study).predict(videos=study / "new.mp4")
