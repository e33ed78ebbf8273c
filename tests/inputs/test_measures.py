import numpy as np
import pandas as pd
import pytest
from PIL import Image

from bayesgait import InputError, measure, read_features
from bayesgait.simulate._walkers import draw_walkers, render_walker, steps_a_minute, walker_poses

pytestmark = pytest.mark.filterwarnings("ignore:No .* for")
WALKERS = draw_walkers(8, seed=3)
ROWS = WALKERS.to_dict("records")


@pytest.mark.parametrize("fps", [25, 60])
@pytest.mark.parametrize("kind", ["poses", "silhouettes"])
def test_simulated_walkers_in_either_direction(kind, fps):
    def record(row, sign):
        if kind == "silhouettes":
            return render_walker(row, frames=2 * fps + 10, fps=fps)[..., ::sign]
        arrays = walker_poses(row, 2 * fps + 10, fps=fps)
        return arrays | {"keypoints": arrays["keypoints"] * [sign, 1, sign]}

    table = measure(**{kind: {row["item"]: record(row, (-1) ** at) for at, row in enumerate(ROWS)}}, fps=fps)
    np.testing.assert_allclose(table["cadence"], [steps_a_minute(row) for row in ROWS], rtol=0.03)
    np.testing.assert_allclose(table["lean"], 9 - 19 * np.tanh(WALKERS["posture"] / 3), atol=3)
    assert table["step_length"].corr(WALKERS["step_length"]) > 0.9
    assert table["arm_swing"].corr(WALKERS["arm_swing"]) > 0.8
    assert table["asymmetry"].max() < 0.04


def test_what_cannot_be_measured_is_blank_with_the_reason():
    side, front = (render_walker(ROWS[0], view, 60) for view in ("side", "front"))
    table = measure(
        silhouettes={"side": side, "front": front, "still": side[[0] * 30], "both": [side, front]}
    )
    assert table["step_length"].isna().tolist() == [False, True, True, False]
    assert table["step_length"][3] == table["step_length"][0]
    assert "--fps" in table.attrs["reasons"]["side"]["cadence"]
    arrays = walker_poses(ROWS[0])
    for poses, reason in (
        (arrays | {"keypoints": arrays["keypoints"][..., [2, 1]]}, "not seen from the side"),
        (arrays | {"keypoints": arrays["keypoints"][[0] * 50]}, "no step"),
        ({"keypoints": arrays["keypoints"], "fps": 25}, "--joint names them"),
    ):
        assert reason in measure(poses={"a": poses}).attrs["reasons"]["a"]["cadence"]


def test_the_command_takes_the_rate_from_an_extracted_folder_and_writes_features(cli, tmp_path):
    (folder := tmp_path / "walks" / "clip" / "1").mkdir(parents=True)
    for at, frame in enumerate(render_walker(ROWS[0], frames=150, fps=40)):
        Image.fromarray(frame).save(folder / f"{at:04}.png")
    index = {"item": "clip/1", "video": "clip", "pass": 1, "direction": "right", "frame_rate": 40}
    pd.DataFrame([index]).to_csv(tmp_path / "walks" / "index.csv", index=False)
    cli("measure", "--silhouettes", tmp_path / "walks", "--out", tmp_path / "m.csv")
    features = read_features(tmp_path / "m.csv")
    assert (features.items, features.columns[0]) == (("clip/1",), "cadence")
    assert features.values[0, 0] == pytest.approx(steps_a_minute(ROWS[0]), rel=0.02)
    with pytest.raises(InputError, match="states 40 frames a second"):
        measure(silhouettes=tmp_path / "walks", fps=25)
    assert "--up needs --poses" in cli("measure", "--up", "z", "--out", tmp_path / "n.csv", code=2).stderr
