"""``--method background``, on simulated footage with known masks."""

from functools import partial

import cv2
import numpy as np
import pytest
from footage import crossing, film, write_video

from bayesgait.core._errors import BayesgaitWarning, InputError
from bayesgait.core._progress import silent
from bayesgait.simulate._walkers import draw_walkers, render_walker
from bayesgait.video import _extract
from bayesgait.video._decode import Frames
from bayesgait.video.background import _scene
from bayesgait.video.background._passes import BackgroundPasses

extract = partial(_extract.extract, method="background")
SHAPE = (112, 160)
WALKER, OTHER = (row for _, row in draw_walkers(20, seed=5).head(2).iterrows())
ACROSS = crossing(WALKER, SHAPE)
WHOLE = np.flatnonzero(ACROSS.any((1, 2)) & ~ACROSS[..., [0, -1]].any((1, 2)))
GREY = {"ground": (140, 140, 140), "top": (50, 50, 50), "trousers": (105, 105, 105)}


@pytest.fixture
def video(tmp_path):
    def write(pictures, **options):
        write_video(tmp_path / "walk.mp4", pictures, **options)
        return tmp_path / "walk.mp4"

    return write


def passes(path):
    return list(BackgroundPasses(Frames(path, 25), silent))


def overlap(walks, truth):
    pairs = [
        (figure.in_picture(walk.shape) > 0, truth[tick]) for walk in walks for tick, figure in walk.sightings
    ]
    return np.mean([(found & true).sum() / (found | true).sum() for found, true in pairs])


def through(pictures, warp):
    for number, picture in enumerate(pictures):
        yield cv2.warpAffine(
            picture, np.array(warp(number), float), SHAPE[::-1], borderMode=cv2.BORDER_REFLECT
        )


@pytest.mark.parametrize("scene", [{}, GREY, {"texture": 0}, {"exposure": 0.35, "noise": 8}])
def test_the_walker_is_found_without_the_shadow_or_the_cut_frames(video, scene):
    (walk,) = passes(video(film(ACROSS, seed=0, **scene)))
    ticks = {sighting.tick for sighting in walk.sightings}
    assert walk.direction == "right"
    assert ticks <= set(WHOLE)
    assert len(ticks) > 0.75 * len(WHOLE)
    assert overlap([walk], ACROSS) >= 0.85


def test_a_pause_and_a_turn_in_view_split_the_passes(video):
    there = ACROSS[: WHOLE[-3]]
    truth = np.concatenate([there, there[[-1] * 40], there[::-1]])
    walks = passes(video(film(truth, seed=0)))
    assert [walk.direction for walk in walks] == ["right", "left"]
    assert walks[1].sightings[0].tick - walks[0].sightings[-1].tick > 15


def test_someone_who_stands_for_most_of_the_video_leaves_no_ghost(video):
    onwards = ACROSS[WHOLE[4] :]
    truth = np.concatenate([onwards[[0] * 70], onwards])
    (walk,) = passes(video(film(truth, seed=0)))
    assert len(walk.sightings) > 0.8 * len(WHOLE)
    assert overlap([walk], truth) >= 0.85


def test_a_walk_towards_the_camera(video):
    truth = np.zeros((90, *SHAPE), bool)
    for number, body in enumerate(render_walker(WALKER, "front", 70)):
        size = round(108 / (2 - number / 70))
        truth[20 + number, (112 - size) // 3 :, 80 - size // 2 :][:size, :size] = (
            cv2.resize(body, (size, size)) > 127
        )
    (walk,) = passes(video(film(truth, seed=0)))
    assert walk.direction == "towards"
    assert overlap([walk], truth) > 0.8


def test_an_unsteady_camera_is_steadied(video):
    def shake(number):
        return [[1, 0, round(3 * np.sin(number / 5))], [0, 1, round(2 * np.sin(number / 3))]]

    walks = passes(video(through(film(ACROSS, seed=0), shake)))
    assert len(walks) == 1
    assert overlap(walks, np.array(list(through(ACROSS.astype(np.uint8), shake))) > 0) >= 0.85


def test_a_cut_to_another_view_starts_another_background(video):
    walks = passes(video([*film(ACROSS, seed=0), *film(ACROSS, seed=1)]))
    assert len(walks) == 2
    assert overlap(walks, np.concatenate([ACROSS] * 2)) >= 0.85


def test_a_long_video_is_streamed(monkeypatch):
    monkeypatch.setattr(_scene, "_WINDOW_SECONDS", 2)
    read = []

    def pictures():
        for picture in film(np.zeros((160, 32, 48), bool), seed=0):
            read.append(1)
            yield picture

    ahead = [len(read) - done for done, scene in enumerate(_scene.scenes(pictures(), 25)) if scene]
    assert len(ahead) == 160
    assert max(ahead) <= 50


def two_people():
    other = crossing(OTHER, SHAPE, leftwards=True)
    count = min(len(ACROSS), len(other))
    return ACROSS[:count] | other[:count]


def standing():
    masks = np.zeros((60, *SHAPE), bool)
    masks[:, 10:106, 30:126] = render_walker(WALKER, "side", 60, size=96)
    return masks


FAULTS = {
    "pan": (lambda: through(film(ACROSS, seed=0), lambda n: [[1, 0, -1.5 * n], [0, 1, 0]]), "camera moves"),
    "slow pan": (
        lambda: through(film(ACROSS, seed=0), lambda n: [[1, 0, -0.4 * n], [0, 1, 0]]),
        "camera moves",
    ),
    "zoom": (
        lambda: through(film(ACROSS, seed=0), lambda n: cv2.getRotationMatrix2D((80, 56), 0, 1.008**n)),
        "camera moves",
    ),
    "two people": (lambda: film(two_people(), seed=0), "several people"),
    "overlapping people": (lambda: film(ACROSS | np.roll(ACROSS, 7, 0), seed=0), "several people"),
    "empty": (lambda: film(np.zeros((50, *SHAPE), bool), seed=0), "nobody walks"),
    "on the spot": (lambda: film(standing(), seed=0), "(nobody walks|on the spot)"),
    "no feet": (lambda: film(ACROSS[:, :80], seed=0), "cut by the picture's edge"),
    "a moment": (lambda: film(ACROSS[30:40], seed=0), "too short"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_unusable_footage_is_reported(tmp_path, video, fault):
    pictures, cause = FAULTS[fault]
    with pytest.raises(InputError, match=f"walk.mp4: .*{cause}"):
        extract([video(pictures())], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_good_part_of_a_video_is_kept(tmp_path, video):
    path = video(film(np.concatenate([two_people(), ACROSS]), seed=0))
    with pytest.warns(BayesgaitWarning, match="several people"):
        index = extract([path], tmp_path / "out")
    assert len(index) == 1
    assert index["quality"][0] > 0.9
    assert index["first_frame"][0] > len(two_people())


@pytest.mark.realdata
@pytest.mark.parametrize("person", [3, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 4))])
@pytest.mark.slow
def test_a_kth_video_gives_its_four_passes(data, person):
    walks = passes(data / f"gait/kth/videos/person0{person}_walking_d1_uncomp.avi")
    assert [walk.direction for walk in walks] == ["left", "right", "left", "right"]
    assert min(len(walk.sightings) for walk in walks) >= 25


def test_a_reflection_in_the_floor_is_warned_of(tmp_path, video):
    masks = np.pad(crossing(WALKER, (80, 130)), ((0, 0), (0, 40), (0, 0)))
    with pytest.warns(BayesgaitWarning, match="reflection.*--method pose"):
        assert extract(video(film(masks, seed=0, gloss=0.35)), tmp_path / "out")["quality"][0] < 0.5


def test_a_shadow_on_the_wall_is_warned_of(tmp_path, video):
    shade = np.roll(ACROSS, -13, axis=2)
    shade[:, :35] = shade[:, 75:] = shade[..., -13:] = False
    pictures = np.array(list(film(ACROSS, seed=0, ground=(70, 130, 100), top=(250, 240, 250), texture=0)))
    pictures[shade & ~ACROSS] = 0.75 * pictures[shade & ~ACROSS]
    with pytest.warns(BayesgaitWarning, match="shadow.*--method pose"):
        extract(video(pictures), tmp_path / "out")


@pytest.mark.realdata
@pytest.mark.slow
@pytest.mark.parametrize("clip", ["indoor_away.mp4", "portrait_toward.mp4", "koapd_healthy.mov"])
def test_real_clips_that_it_cannot_outline_are_reported(cli, data, tmp_path, clip):
    command = ("extract", data / "gait/videos" / clip, "--out", tmp_path, "--method", "background")
    assert "--method pose" in cli(*command, code=0 if "koapd" in clip else 2).stderr


@pytest.mark.parametrize(
    ("suffix", "warning"), [("avi", "damaged"), ("mkv", r"only \d\.\d s of its \d\.\d s")]
)
def test_a_file_that_breaks_off_gives_what_it_has(tmp_path, suffix, warning):
    path = tmp_path / f"walk.{suffix}"
    write_video(path, film(np.concatenate([ACROSS, ACROSS[:40]]), seed=0))
    data = path.read_bytes()
    path.write_bytes(data[: int(0.8 * len(data))])
    with pytest.warns(BayesgaitWarning, match=warning):
        assert extract([path], tmp_path / "out")["frames"][0] > 0.8 * len(WHOLE)
