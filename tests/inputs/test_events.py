"""Events and the measures from them, on a walker whose feet's times and places are known."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from bayesgait import InputError, measure

pytestmark = pytest.mark.filterwarnings("ignore:No .* for", "ignore:.*were bridged")
STRIKES = 0.3 + 0.55 * np.arange(10)


def row(arrays, **options):
    table = measure(poses={"a": arrays}, **options)
    return table.iloc[0].to_dict() | table.attrs["reasons"].get("a", {})


@pytest.mark.parametrize("fps", [25, 100])
@pytest.mark.parametrize("following", [0, 0.3, 1])
def test_events_and_metres_on_a_floor_a_treadmill_or_with_a_camera_that_follows(
    walker, filmed, tmp_path, fps, following
):
    arrays = walker(fps=fps)
    arrays["keypoints"][..., 0] -= following * 1.2 / 1.1 * np.arange(len(arrays["keypoints"]))[:, None] / fps
    found = row(filmed(arrays), height=1.7, events_out=tmp_path / "e.csv")
    events = pd.read_csv(tmp_path / "e.csv")
    strikes, offs = (events[events["event"] == kind] for kind in ("strike", "off"))
    assert strikes["side"].tolist() == ["left", "right"] * 5
    np.testing.assert_allclose(strikes["time"], STRIKES, atol=0.025)
    np.testing.assert_allclose(offs["time"][:9], STRIKES[1:] - 0.42, atol=0.05)
    expected = {"cadence": 120 / 1.1, "stride_length": 1.2, "speed": 1.2 / 1.1, "step_length": 0.6 / 1.7}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.04)
    assert found["stance"] == pytest.approx(1 - 0.42 / 1.1, abs=0.04)
    assert found["double_support"] == pytest.approx(1 - 0.84 / 1.1, abs=0.08)
    assert found["steps"] == 9


def test_ranges_against_the_triangle_of_hip_knee_and_ankle(walker):
    arrays = walker()
    hip, knee, ankle = np.moveaxis(arrays["keypoints"][50:160, 2:5], 1, 0)
    thigh, shank, leg = (np.linalg.norm(a - b, axis=1) for a, b in ((hip, knee), (knee, ankle), (hip, ankle)))
    bend = np.degrees(np.arccos(((thigh**2 + shank**2 - leg**2) / (2 * thigh * shank)).clip(-1, 1)))
    found = row(arrays)
    assert found["knee_range"] == pytest.approx(np.ptp(bend), rel=0.15)
    assert found["hip_range"] == pytest.approx(
        np.ptp(np.degrees(np.arcsin((knee - hip)[:, 0] / thigh))), rel=0.1
    )


def test_a_steady_limp_is_asymmetric_but_not_variable(walker):
    limp = row(walker(np.tile([0.5, 0.6], 8).cumsum(), 0.65, 0.35))
    assert (limp["asymmetry"], limp["step_time_asymmetry"]) == pytest.approx((0.3, 0.1 / 1.1), abs=0.015)
    assert limp["step_time_variability"] < 0.01
    uneven = np.random.default_rng(0).normal(0.55, 0.04, 40)
    found = row(walker(uneven.cumsum()))["step_time_variability"]
    assert found == pytest.approx(uneven.std() / uneven.mean(), rel=0.2)


def test_starts_and_stops_are_left_out(walker):
    arrays = walker(0.3 + 0.55 * np.arange(14))
    steady, pace = arrays["keypoints"], np.interp(np.arange(520), [40, 100, 380, 440], [0, 1, 1, 0])
    clock = pace.cumsum()
    points = np.apply_along_axis(lambda own: np.interp(clock, np.arange(len(own)), own), 0, steady)
    found = row(arrays | {"keypoints": points})
    assert found["cadence"] == pytest.approx(120 / 1.1, rel=0.015)
    assert found["step_time_variability"] < 0.03


def test_an_oblique_view_keeps_its_timing_and_loses_its_lengths(walker, filmed):
    askew, oblique = (row(filmed(walker(), turn), height=1.7) for turn in (10, 30))
    assert "askew" in askew["asymmetry"]
    assert askew["stride_length"] == pytest.approx(1.2, rel=0.04)
    assert oblique["cadence"] == pytest.approx(120 / 1.1, rel=0.01)
    for name in ("speed", "stride_length", "step_length", "asymmetry", "knee_range", "lean"):
        assert "not square" in oblique[name]


def test_too_few_steps_or_frames_leave_blanks_and_the_other_walks(walker):
    arrays = walker()
    cut = {frames: arrays | {"keypoints": arrays["keypoints"][:frames]} for frames in (4, 55, 85, 250)}
    lapse = {"keypoints": arrays["keypoints"][::20], "joints": arrays["joints"], "times": 0.4 * np.arange(14)}
    reasons = measure(poses=cut | {"lapse": lapse}).attrs["reasons"]
    assert "5 frames a second" in reasons["lapse"]["cadence"]
    assert "needs 8" in reasons[4]["cadence"]
    assert "no whole stride" in reasons[55]["cadence"]
    assert "cadence" not in reasons[85]
    assert "three steps" in reasons[85]["asymmetry"]
    assert 250 not in reasons


@pytest.mark.filterwarnings("ignore:.*left out")
def test_noise_has_no_cadence(walker, filmed):
    arrays, rng = filmed(walker()), np.random.default_rng(0)
    walks = {
        at: arrays | {"keypoints": arrays["keypoints"][0] + rng.normal(0, 1 + at, (150, 14, 2))}
        for at in range(12)
    }
    assert measure(poses=walks)["cadence"].isna().all()


def test_one_side_alone_gives_strides_but_no_asymmetry(walker, filmed):
    arrays = filmed(walker())
    arrays["keypoints"][:, 7:] = np.nan
    found = row(arrays, height=1.7)
    assert (found["cadence"], found["stride_length"]) == pytest.approx((120 / 1.1, 1.2), rel=0.03)
    assert "both feet" in found["asymmetry"]


def test_an_animal_gets_its_timing(walker, filmed, tmp_path):
    hind, fore = (walker(STRIKES + lag)["keypoints"][:270, [2, 4, 11]] for lag in (0, 0.25))
    names = ["Sacrum", "LHHoof", "RHHoof", "Withers", "LFHoof", "RFHoof"]
    cow = filmed(
        {"keypoints": np.concatenate([hind, np.add(fore, [1.5, 0, 0])], 1), "joints": names, "fps": 50}
    )
    found = row(cow, events_out=tmp_path / "e.csv")
    assert (found["cadence"], found["stance"]) == pytest.approx((120 / 1.1, 0.63), rel=0.05)
    assert "human" in found["lean"]
    assert set(pd.read_csv(tmp_path / "e.csv")["side"]) == {name for name in names if "Hoof" in name}


def test_markers_on_the_pelvis_give_the_lengths_that_hip_joints_do(walker):
    arrays = walker()
    points, hips = arrays["keypoints"].copy(), [2, 9]
    behind = points[:, hips] + [-0.11, 0.1, 0]
    points[:, hips] += [0.05, 0.08, 0]
    names = [{"left_hip": "LASI", "right_hip": "RASI"}.get(name, name) for name in arrays["joints"]]
    markers = row(
        {"keypoints": np.concatenate([points, behind], 1), "joints": [*names, "LPSI", "RPSI"], "fps": 50}
    )
    centres = row(arrays)
    assert markers["step_length"] == pytest.approx(centres["step_length"], rel=0.01)
    assert markers["lean"] == pytest.approx(5, abs=1)


def test_metres_come_from_the_files_unit_or_a_table_of_heights(walker, filmed):
    arrays, picture = walker(), filmed(walker())
    assert row(arrays | {"keypoints": 40 * arrays["keypoints"], "unit": "in"})[
        "stride_length"
    ] == pytest.approx(1.22, rel=0.02)
    assert "--height" in row(picture | {"unit": "m"})["speed"]
    heights = pd.DataFrame({"item": ["ann", "ann/2", "cy"], "height": [1.7, 0.85, 1.6]})
    table = measure(poses=dict.fromkeys(["ann/1", "ann/2", "bo"], picture), height=heights)
    np.testing.assert_allclose(table["stride_length"], [1.2, 0.6, np.nan], rtol=0.03)
    for height, cause in ((170, "in metres"), (heights, "not of 'a'"), ("tall", "neither")):
        with pytest.raises(InputError, match=cause):
            row(picture, height=height)


def test_a_picture_for_each_walk_and_nothing_is_replaced(walker, tmp_path):
    measure(poses={"ann/$1$": walker()}, pictures=tmp_path)
    with Image.open(tmp_path / "ann" / "$1$.png") as image:
        colours = {colour[:3] for _, colour in image.getcolors(2**24)}
    assert {(0xD5, 0x5E, 0), (0, 0x72, 0xB2)} <= colours
    for item, cause in (("ann/$1$", "--overwrite"), ("../a", "outside")):
        with pytest.raises(InputError, match=cause):
            measure(poses={item: walker()}, pictures=tmp_path)


@pytest.mark.realdata
@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
def test_real_walks_agree_with_their_laboratories_and_their_periodograms(data):
    pytest.importorskip("ezc3d")
    table = measure(poses=data / "gait" / "lab_walks")
    expected = [[117.9, 1.18, 1.16], [111.4, 1.34, 1.24]]
    np.testing.assert_allclose(table[["cadence", "stride_length", "speed"]], expected, rtol=0.04)
    np.testing.assert_allclose(table["stance"], [0.595, 0.608], atol=0.03)
    table = measure(poses=data / "gait" / "detector_output")
    np.testing.assert_allclose(table["cadence"], [111, 110, 91], rtol=0.05)
    assert table["lean"].abs().max() < 10
