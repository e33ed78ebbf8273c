"""``--method pose`` and ``network`` on simulated scenes, with stand-in networks."""

import re
import warnings

import cv2
import numpy as np
import pytest
from footage import write_video
from PIL import Image
from scipy import ndimage
from stand_in_networks import StandIns

from bayesgait.core._errors import BayesgaitWarning, InputError
from bayesgait.simulate._walkers import draw_walkers, render_walker
from bayesgait.video._extract import extract

SHAPE = (120, 240)
WALKER = draw_walkers(20, seed=5).iloc[0].to_dict() | {"height": 1.1, "girth": 1.2}
RED, GREEN, BLUE = range(3)


@pytest.fixture(autouse=True)
def networks(monkeypatch):
    return StandIns(monkeypatch)


def person(xs, sizes=96, feet=112, view="side", mirrored=False, still=False):
    """Masks (F, H, W) of a body centred at each of `xs`."""
    bodies = render_walker(WALKER, view, len(xs))[..., :: -1 if mirrored else 1]
    masks = []
    for at, (x, size) in enumerate(zip(xs, np.broadcast_to(sizes, len(xs)), strict=True)):
        warp = np.array([[size / 112, 0, x - size / 2], [0, size / 112, feet - 0.93 * size]])
        masks.append(cv2.warpAffine(bodies[0 if still else at], warp, SHAPE[::-1]) > 127)
    return np.array(masks)


def line(start, stop, frames=60):
    return np.linspace(start, stop, frames)


@pytest.fixture
def run(tmp_path):
    """Film {colour: masks}, the last in front, and extract. It gives the rows and the warnings."""

    def film_and_extract(people, pan=0, **options):
        wall = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((SHAPE[0], 600)), 2)
        wall = (128 + 25 * wall / wall.std()).clip(0, 255).astype(np.uint8)
        pictures = []
        for at in range(len(next(iter(people.values())))):
            pictures.append(np.dstack([wall[:, 200 + round(pan * at) :][:, : SHAPE[1]]] * 3))
            for colour, masks in people.items():
                pictures[-1][masks[at]] = 40 + 170 * np.eye(3)[colour]
        write_video(tmp_path / "walk.mp4", pictures)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", BayesgaitWarning)
            rows = extract(tmp_path / "walk.mp4", tmp_path / "out", overwrite=True, **options)
        return rows, " ".join(str(one.message) for one in caught if one.category is BayesgaitWarning)

    return film_and_extract


@pytest.fixture
def overlaps(tmp_path):
    def with_truth(truth):
        pairs = [
            (np.array(Image.open(file)) > 0, truth[int(file.stem)]) for file in tmp_path.glob("out/*/*/*")
        ]
        return np.array([(found & true).sum() / (found | true).sum() for found, true in pairs])

    return with_truth


@pytest.mark.parametrize(("method", "detections"), [("pose", 42), ("network", 180 / 5 + 150 / 10)])
def test_the_networks_are_spent_only_where_somebody_walks(run, networks, overlaps, method, detections):
    there, back = person(line(-30, 270, 90)), person(line(270, -30, 90), mirrored=True)
    truth = np.concatenate([there, np.zeros((150, *SHAPE), bool), back])
    rows, warned = run({RED: truth}, method=method)
    whole = (truth.any((1, 2)) & ~truth[..., [0, -1]].any((1, 2))).sum()
    assert (rows["direction"].tolist(), warned) == (["right", "left"], "")
    assert rows["frames"].sum() == pytest.approx(whole, abs=3)
    assert overlaps(truth).mean() > 0.85
    assert networks.calls["embed"] < 1.15 * whole
    assert networks.calls["landmarks"] < 1.7 * whole
    assert networks.calls["detect"] < detections
    np.testing.assert_allclose(rows["speed_heights_per_s"], 300 / 89 * 25 / rows["height_pixels"], rtol=0.06)


@pytest.mark.parametrize(("drift", "pan", "direction"), [(0, 2.5, "right"), (15, -2.5, "left")])
def test_a_camera_that_follows_the_walker_gives_a_direction_and_no_speed(run, drift, pan, direction):
    rows, _ = run({RED: person(line(120, 120 + drift), mirrored=pan < 0)}, pan=pan)
    assert rows["direction"].tolist() == [direction]
    assert rows["speed_heights_per_s"].isna().all()


def test_someone_who_stands_while_the_camera_pans_does_not_walk(run, networks):
    with pytest.raises(InputError, match="nobody walks"):
        run({RED: person(200 - 2 * np.arange(60), still=True)}, pan=2)
    assert networks.calls["detect"] <= 4


@pytest.mark.parametrize(("sizes", "direction"), [((55, 110), "towards"), ((110, 55), "away")])
def test_walks_towards_and_away(run, sizes, direction):
    rows, _ = run({RED: person(line(120, 120), np.geomspace(*sizes, 60), view="front")})
    assert rows["direction"].tolist() == [direction]


def test_a_treadmill_with_a_passer_by(run, overlaps):
    truth = person(line(60, 60, 100), mirrored=True)
    rows, _ = run({GREEN: person(line(130, 230, 100), 45, feet=70), RED: truth})
    assert rows[["direction", "frames"]].to_numpy().tolist() == [["left", 100]]
    assert overlaps(truth).min() > 0.75


def test_the_one_who_walks_is_followed_past_a_larger_one_who_stands(run, overlaps):
    truth = person(line(30, 210), 80)
    rows, warned = run({BLUE: person(line(120, 120), 105, feet=105, view="front", still=True), RED: truth})
    assert (rows["frames"].tolist(), warned) == ([60], "")
    assert np.quantile(overlaps(truth), 0.1) > 0.75


def test_two_who_cross_are_refused_and_the_message_settles_it(run, overlaps):
    people = {GREEN: person(line(210, 30, 70), 90, feet=104, mirrored=True), RED: person(line(30, 210, 70))}
    with pytest.raises(InputError, match="several people walk") as refusal:
        run(people)
    red, green = re.findall(r"--walker (\S+\d)", str(refusal.value))
    for pointer, colour, direction in [
        (red, RED, "right"),
        (green, GREEN, "left"),
        ("0.88,0.5", GREEN, "left"),
    ]:
        rows, warned = run(people, walker=pointer)
        assert set(rows["direction"]) == {direction}
        assert rows["frames"].sum() > 45
        assert overlaps(people[colour]).min() > 0.6
        assert ("someone is in front" in warned) == (colour == GREEN)
    with pytest.raises(InputError, match=f"nobody is at --walker 5,5@1. .*{red}"):
        run(people, walker="5,5@1")


def test_another_person_afterwards_is_not_taken_for_the_walker(run, overlaps):
    nobody = np.zeros((100, *SHAPE), bool)
    truth = np.concatenate([person(line(30, 270, 80)), nobody])
    other = np.concatenate([nobody, nobody[:45], person(line(0, 90, 35), 85)])
    rows, warned = run({RED: truth, BLUE: other})
    assert len(rows) == 1
    assert "For someone else who moves, give --walker" in warned


def test_legs_alone_are_reported_and_nobody_else_is_followed(run):
    people = {GREEN: person(line(170, 220), 45, feet=70), RED: person(line(80, 80), 220, feet=110)}
    with pytest.raises(InputError, match="only the legs"):
        run(people)


def test_a_detector_that_blinks_loses_no_frames(run, networks, monkeypatch):
    detect, seen = networks.detect, iter([1, 1, 1, 0, 0, 1, 1, 0, 1, 1, 1, 1, 1])
    monkeypatch.setattr(networks, "detect", lambda picture: detect(picture)[: next(seen)])
    assert run({RED: person(line(40, 200))}, method="network")[0]["frames"].tolist() == [60]


def test_someone_who_comes_in_while_another_is_followed_is_traced_back(run, overlaps):
    truth = np.concatenate([np.zeros((27, *SHAPE), bool), person(line(40, 130, 33))])
    rows, _ = run({BLUE: person(line(205, 205), view="front", still=True), RED: truth})
    assert rows[["first_frame", "last_frame"]].to_numpy().tolist() == [[30, 59]]


def test_a_head_that_comes_and_goes_loses_no_frames(run):
    masks = person(line(40, 200))
    top = masks.any((0, 2)).argmax()
    masks[18:28, : top + 19] = False
    assert run({RED: masks})[0]["frames"].tolist() == [60]


def test_an_empty_video(run):
    with pytest.raises(InputError, match="no cow is found"):
        run({RED: np.zeros((10, *SHAPE), bool)}, species="cow")


def test_a_folder_keeps_to_its_method_species_and_weights(run, networks):
    people = {RED: person(line(60, 140, 25))}
    assert run(people, species="dog", frame_rate=12)[0]["method"][0] == "network"
    again, _ = run(people)
    assert (again["species"][0], again["frame_rate"][0]) == ("dog", 12)
    for options, held in [
        ({"method": "background"}, "--method network"),
        ({"species": "cow"}, "--species dog"),
    ]:
        with pytest.raises(InputError, match=held):
            run(people, **options)
    networks.digest = "w1"
    with pytest.raises(InputError, match="other weights"):
        run(people)
