"""A damaged recording gives the measures of the clean one, and a clean one is left alone."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from bayesgait import InputError, measure, read_poses

pytestmark = pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")


def repairs(arrays):
    return " ".join(read_poses({"a": arrays}).walk(0).repairs)


def assert_sound(source, **options):
    found = measure(poses=source, **options).iloc[0]
    assert (found["cadence"], found["step_length"]) == pytest.approx((120 / 1.1, 0.6 / 1.7), rel=0.025)
    assert found["lean"] == pytest.approx(5, abs=0.5)
    assert max(found["step_time_variability"], found["asymmetry"]) < 0.03


@pytest.mark.parametrize(("left", "right"), [(0.6, 0.6), (0.6, 0.15), (0.6, 0), (0.6, -0.1), (0.2, 0.2)])
@pytest.mark.parametrize("fps", [15, 60])
def test_a_limp_or_a_shuffle_needs_no_repair(walker, filmed, left, right, fps):
    arrays = walker(left=left, right=right, fps=fps)
    rounded = filmed(arrays) | {"keypoints": 3 * (filmed(arrays)["keypoints"] / 3).round()}
    assert [repairs(own) for own in (arrays, filmed(arrays), rounded)] == [""] * 3


# The legs cross in the frames 32, 59, 87 and so on.
@pytest.mark.parametrize("frames", [np.r_[32:59], np.r_[59:142], np.r_[40:46, 70:100], np.r_[60:200:3]])
@pytest.mark.parametrize("joints", [range(7), range(2, 7), range(4, 7)])
def test_exchanged_sides_legs_or_feet(walker, filmed, frames, joints):
    arrays = filmed(walker())
    points, order = arrays["keypoints"].copy(), np.arange(14)
    order[list(joints)] += 7
    order[[at + 7 for at in joints]] -= 7
    points[frames] = points[frames][:, order]
    assert_sound({"a": arrays | {"keypoints": points}})
    found, clean = (read_poses({"a": own}).walk(0).points for own in (arrays | {"keypoints": points}, arrays))
    assert (np.abs(found - clean).max((1, 2)) > 0.3).mean() < 0.05


@pytest.mark.parametrize(("scale", "lost", "frames"), [(0.35, 0, 60), (1, 0, 40), (0.35, 100, 400)])
def test_a_bystander_who_takes_over(walker, filmed, scale, lost, frames):
    arrays = filmed(walker())
    other = scale * np.resize(filmed(walker(0.3 + 0.35 * np.arange(25)))["keypoints"], (frames, 14, 2))
    arrays["keypoints"] = np.concatenate([arrays["keypoints"], np.full((lost, 14, 2), np.nan), other])
    assert_sound({"a": arrays})
    assert "another body" in repairs(arrays)


def test_frames_upside_down_even_if_they_are_most(walker, filmed):
    arrays = filmed(walker(0.3 + 0.55 * np.arange(20)))
    arrays["keypoints"][:330, :, 1] = 900 - arrays["keypoints"][:330, :, 1]
    assert_sound({"a": arrays})


def test_a_small_skeleton_fitted_to_the_legs(walker, filmed):
    arrays = filmed(walker(0.3 + 0.55 * np.arange(14)))
    above = [0, 1, 2, 3, 7, 8, 9, 10]
    arrays["keypoints"][150:190, above, 1] = 600 - 0.5 * (600 - arrays["keypoints"][150:190, above, 1])
    assert_sound({"a": arrays})


@pytest.mark.parametrize("degrees", [-7, 20, 90, 180])
def test_a_tilted_camera_or_calibration(walker, filmed, degrees):
    turn = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    for arrays, size in ((walker(), 3), (filmed(walker()), 2)):
        assert_sound({"a": arrays | {"keypoints": arrays["keypoints"] @ turn[:size, :size]}})


def test_stairs_are_no_tilt(walker):
    arrays = walker()
    arrays["keypoints"][..., 1] += 0.5 * arrays["keypoints"][:, 2:3, 0]
    assert repairs(arrays) == ""
    assert read_poses({"a": arrays}).walk(0).up == "y"


def test_points_held_at_the_pictures_edge(walker, filmed):
    arrays = filmed(walker(0.3 + 0.55 * np.arange(14)))
    points = arrays["keypoints"] - [300, 0]
    assert_sound({"a": arrays | {"keypoints": points.clip(0, [1100, 900])}})
    cut = measure(poses={"a": arrays | {"keypoints": points.clip(None, [9000, 560])}})
    assert cut["cadence"][0] == pytest.approx(120 / 1.1, rel=0.02)
    assert cut.attrs["reasons"]["a"]["step_length"] == "the feet are out of view"


@pytest.mark.parametrize(
    ("column", "written"),
    [
        ("time", lambda seconds: seconds),
        ("timestamp_ms", lambda seconds: (1000 * seconds).round() + 1.7e12),
        ("Timestamp", lambda seconds: pd.Timestamp("2024-05-01 10:00:58") + pd.to_timedelta(seconds, "s")),
    ],
)
@pytest.mark.parametrize("steps", [[10] * 80 + [20] * 40, [10, 10, 20, 10, 30] * 20, [9, 13, 10, 8, 11] * 32])
def test_uneven_frame_times(walker, filmed, tmp_path, column, written, steps):
    arrays, rows = filmed(walker(fps=300)), np.cumsum(steps)
    names = [f"{joint}_{axis}" for joint in arrays["joints"] for axis in "xy"]
    table = pd.DataFrame(arrays["keypoints"][rows].reshape(len(rows), -1), columns=names)
    table = table.assign(frame=range(len(rows)), **{column: written(rows / 300)})
    table.loc[5, column] = None
    table.to_csv(tmp_path / "a.csv")
    assert_sound(tmp_path, fps=30)


def test_events_keep_the_clock_of_an_arrays_times(walker, tmp_path):
    arrays = walker()
    measure(poses={"a": arrays | {"times": 7 + np.arange(275) / 50}}, events_out=tmp_path / "e.csv")
    assert pd.read_csv(tmp_path / "e.csv")["time"][0] == pytest.approx(7.3, abs=0.025)


def test_joints_can_be_named(walker, cli, tmp_path):
    arrays = walker()
    names = [{"left_hip": "M1", "right_hip": "M2"}.get(name, name) for name in arrays["joints"]]
    np.savez(tmp_path / "a", **arrays | {"joints": names})
    assert "--joint" in measure(poses=tmp_path).attrs["reasons"]["a"]["lean"]
    assert_sound(read_poses(tmp_path, joint={"left_hip": "M1", "right_hip": "M2"}))
    shown = cli("inspect", "--poses", tmp_path, "--joint", "left_hip=M1", "--joint", "right_hip=M2").stdout
    assert "'right_hip'" in shown
    for joint, cause in (({"left_hip": "M9"}, "no joints 'M9'"), ({"left_knee": "M1"}, "no other joint")):
        with pytest.raises(InputError, match=cause):
            read_poses(tmp_path, joint=joint)
