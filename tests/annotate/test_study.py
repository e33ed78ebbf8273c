"""The store is the study: what its owner does between one day and the next."""

import io
import shutil

import numpy as np
import pytest
from answering import answer, turn, undo
from PIL import Image

from bayesgait import BayesgaitWarning, read_labels
from bayesgait.annotate import _gallery
from bayesgait.annotate._choices import buttons
from bayesgait.annotate._people import roster
from bayesgait.annotate._rounds import round_sizes
from bayesgait.tables._read_labels import declared_scale
from bayesgait.tables._store import Store


def pictures(client, shown=None):
    views = [view for side in (shown or turn(client))["sides"] for view in side]
    return [client.get(view["url"]).raise_for_status().content for view in views]


@pytest.mark.parametrize(
    ("scale", "left", "right"),
    [
        ("left,same,right", "left", "right"),
        ("right,same,left", "left", "right"),
        ("A lot more Left,a bit left,a bit right,A lot more Right", "A lot more Left", "A lot more Right"),
        ("left beats right,right beats left", "left beats right", "right beats left"),
        ("A,tie,B", "A", "B"),
        ("1 first,2 second", "1 first", "2 second"),
        ("a lot worse,same,a lot better", "a lot better", "a lot worse"),
        ("left worse,same,right worse", "right worse", "left worse"),
    ],
)
def test_the_word_that_favours_a_side(start, launch, study, scale, left, right):
    client = start("--scale", scale)["annotator"]
    assert f"{left!r} gives the left item the higher score" in launch.told
    places = {choice["text"]: choice["place"] for choice in turn(client)["scales"][0]["choices"]}
    assert next(iter(places)) == ("left worse" if "left worse" in scale else left)
    for text in (left, right):
        answer(client, places[text])
    for declared in (None, scale):
        assert np.sign(read_labels(study.store, scale=declared).to_frame().label).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("grades", "keys"),
    [
        ("0 normal;1 slight;2 mild", "0 1 2"),
        ("none (0);grade 1;stage-2", "0 1 2"),
        ("-1;0;+1", "-1 0 1"),
        ("0;1;1+;2a;2b", "0 1 1+ 2a 2b"),
        ("1;1,5;10", "1 1.5 10"),
        ("none;1;2", " 1 2"),
        ("poor;good", "1 2"),
    ],
)
def test_a_key_is_the_number_shown(grades, keys):
    assert [choice["key"] for choice in buttons("ratings", grades.split(";"))["choices"]] == keys.split(" ")


def test_the_export_of_numbered_words_is_read_on_the_scale_of_its_store(start, study, cli):
    study.queries.write_text("item,rating\np07_after,\n")
    answer(start("--scale", "0 normal,1 slight,2 mild")["annotator"], 2)
    cli("annotate", "--store", study.store, "--export", out := study.folder / "out.csv")
    stored = read_labels(study.store)
    for labels in (stored, read_labels(out, scale=declared_scale(stored, out))):
        assert (labels.grade_values().tolist(), labels.answer.tolist()) == ([0, 1, 2], [2])


def test_a_restart_shows_the_same_study(start, launch, study, cli):
    flags = ["--fps", 10, "--views", "side", "--attribute", "grace=Graceful", "--scale", "grace=-1..1"]
    client = start(*flags)["annotator"]
    state, shown = client.get("state").json(), pictures(client)
    assert [Image.open(io.BytesIO(picture)).info["duration"] for picture in shown] == [100, 100]
    for again in (
        study.flags[:2],
        study.flags,
        [study.queries, *study.flags, "--attribute", "Grace"],
        [study.queries, *study.flags, *flags],
    ):
        client = launch(*again)["annotator"]
        assert (client.get("state").json(), pictures(client)) == (state, shown)
        assert "arning" not in launch.told
    assert "--add cannot change --fps" in cli("annotate", *study.flags, "--add", "--fps", 20, code=2).stderr
    changed = pictures(client := launch(*study.flags[:2], "--fps", 20)["annotator"])
    assert turn(client)["sides"] != state["turns"][0]["sides"]
    assert "This changes --fps" in launch.told
    assert [Image.open(io.BytesIO(picture)).info["duration"] for picture in changed] == [50, 50]


def test_a_skeleton_without_known_joints_keeps_its_bones(launch, tmp_path, cli):
    (tmp_path / "poses").mkdir()
    joints = ["head", "left_hip", "right_hip", "left_ankle", "right_ankle", "tag"]
    swing = 0.3 * np.sin(np.arange(40)[:, None] / 4) * [0, 0, 0, 1, -1, 0]
    for item, height in (
        ("m", 1.9),
        ("a", 0.8),
        ("b", 0.8),
        ("c", 0.8),
    ):  # The tag is by the head or the hips.
        points = np.tile([[0, 1.7], [0, 0.9], [0.1, 0.9], [0, 0], [0.1, 0], [0.3, height]], (40, 1, 1))
        points[..., 0] += swing + np.arange(40)[:, None] / 25
        np.savez(tmp_path / "poses" / item, keypoints=points, joints=joints)
    (queries := tmp_path / "q.csv").write_text("item,rating\nm,\n")
    store = ["--store", tmp_path / "s.sqlite"]
    first = pictures(launch(queries, *store, "--poses", tmp_path / "poses", "--fps", 25)["annotator"])
    queries.write_text("item,rating\na,\nb,\nc,\n")
    cli("annotate", queries, *store, "--add")
    assert pictures(launch(*store)["annotator"]) == first


def test_a_removed_round_stays_removed_and_keeps_its_answers(start, launch, study, cli):
    flags = ["--annotators", "ann", "--attribute", "grace"]
    ann = start(*flags)["ann"]
    for place in (6, 5):
        answer(ann, place)
    earlier, shown = undo(ann), turn(ann)
    (more := study.folder / "more.csv").write_text("first,second,attribute\np07_after,p07_after,pace\n")
    cli("annotate", more, *study.flags, "--add")
    remove = ["annotate", "--store", study.store, "--remove-round"]
    assert "6 in round 1" in cli(*remove, 3, code=2).stderr
    assert "no longer asked: 6. Answers kept: 2." in cli(*remove, 1).stdout
    assert [answer(ann, 0, to=one).json()["outcome"] for one in (earlier, shown)] == ["gone", "gone"]
    assert undo(ann) is None
    start(*flags)
    assert "Round 1 stays removed" in launch.told
    assert round_sizes(Store(study.store)) == {2: 1}
    assert Store(study.store).answers().label.tolist() == ["3", "2"]
    cli("annotate", study.queries, *study.flags, "--add")
    start(*flags)
    assert (round_sizes(Store(study.store)), roster(Store(study.store))[0][2:]) == ({2: 1, 3: 6}, (2, 7))


@pytest.mark.parametrize(("rows", "flags"), [(6, ["--add"]), (5, ["--port", 0])])
def test_a_removed_round_comes_back_when_added_or_corrected(start, study, cli, rows, flags):
    answer(start()["annotator"], 6)
    cli("annotate", "--store", study.store, "--remove-round", 1)
    header, *lines = study.queries.read_text().splitlines()
    judged = set(Store(study.store).answers().iloc[0, :2])
    lines.sort(key=lambda line: not judged <= set(line.split(",")))
    study.queries.write_text("\n".join([header, *lines[:rows]]))
    cli("annotate", study.queries, *study.flags, *flags)
    assert roster(Store(study.store))[0][2:] == (1, rows)


def test_an_attribute_is_one_however_it_is_spelt(start, study):
    study.queries.write_text("item,rating,attribute\np07_after,,Limp\n")
    start("--scale", "Limp=0..4")
    study.queries.write_text("item,rating,attribute\np07_after,,limp\np08_after,,limp\n")
    client = start("--attribute", "LIMP=Limps")["annotator"]
    for _ in range(2):
        assert (turn(client)["rows"], answer(client, 5).status_code) == (["Limps"], 422)
        answer(client, 4)
    labels = read_labels(study.store)
    assert (labels.attributes, labels.scale, client.get("state").json()["open"]) == (
        ("Limp",),
        (0, 1, 2, 3, 4),
        0,
    )


def test_beside_named_scales_no_attribute_gets_the_default(start, study, cli):
    study.queries.write_text("item,rating,attribute\np07_after,,gait\np07_after,,freezing\n")
    command = ["annotate", study.queries, *study.flags, "--scale", "gait=0..4"]
    start("--scale", "gait=0..4", "--scale", "freezing=0..1")
    before = study.store.read_bytes()
    study.queries.write_text("item,rating,attribute\np07_after,,gait\np07_after,,posture\n")
    assert "No --scale names 'posture'" in cli(*command, "--add", code=2).stderr
    assert study.store.read_bytes() == before
    study.store.unlink()
    assert "No --scale names 'posture'" in cli(*command, "--port", 0, code=2).stderr
    assert not study.store.exists()


@pytest.mark.parametrize(("shared", "first"), [("0..2", "gait"), ("1..7", "sway")])
def test_a_later_attribute_takes_the_scale_that_was_given_for_the_rest(start, study, cli, shared, first):
    study.queries.write_text(f"item,rating,attribute\np07_after,,gait\np08_after,,{first}\n")
    start("--scale", "gait=0..4", "--scale", shared)
    study.queries.write_text("item,rating,attribute\np07_after,,posture\n")
    assert "arning" not in cli("annotate", study.queries, *study.flags, "--add").stderr
    assert Store(study.store).study.grades_of("posture")[-1] == shared[-1]


def test_a_replaced_clip_is_held_back_until_it_is_put_back_or_accepted(
    start, launch, study, cli, monkeypatch
):
    study.queries.write_text("item,rating\np07_after,\n")
    clip, other = (study.folder / "walks" / item / "side.npy" for item in ("p07_after", "p08_before"))
    content = clip.read_bytes()
    ann, bo = start("--annotators", "ann,bo").values()
    answer(ann, 0)
    shown = turn(bo)
    old = pictures(bo)
    clip.write_bytes(content)  # Copied again, it is the same clip.
    assert (turn(bo), pictures(bo)) == (shown, old)
    shutil.copyfile(other, clip)
    with pytest.warns(BayesgaitWarning, match="'p07_after' was replaced after people judged it"):
        assert bo.get(shown["sides"][0][1]["url"]).status_code == 404
    assert bo.get("state").json()["turns"] == []
    assert launch(*study.flags)["bo"].get("state").json()["turns"] == []
    assert "was replaced after" in launch.told

    monkeypatch.setattr(_gallery, "monotonic", lambda: float("inf"))
    clip.write_bytes(content)
    assert pictures(bo) == old
    shutil.copyfile(other, clip)
    cli("annotate", "--store", study.store, "--add", "--accept-clips")
    assert pictures(bo)[1] != old[1]


def test_a_clip_that_nobody_has_judged_may_be_replaced(launch, clips):
    clips.queries.write_text("item,rating\nd,\n")
    Image.new("L", (8, 8), 0).save(clips.folder / "d.png")
    client = launch(clips.queries, *clips.flags)["annotator"]
    shown, old = turn(client), pictures(client)
    Image.new("L", (8, 8), 255).save(clips.folder / "d.png")
    with pytest.warns(BayesgaitWarning, match="'d' were replaced"):
        assert answer(client, 0, to=shown).json()["outcome"] == "gone"  # It was about the old one.
    assert pictures(client) != old


def test_a_link_can_be_replaced_and_a_person_removed(start, launch, study, cli):
    ann, bo = start("--annotators", "ann,bo").values()
    for client in (ann, bo):
        answer(client, 6)
    manage = ["annotate", "--store", study.store]
    assert "'ann', 'bo'" in cli(*manage, "--new-link", "cy", code=2).stderr
    token = cli(*manage, "--new-link", "Ann").stdout.split("/")[3]
    assert cli(*manage, "--remove-annotator", "bo").stdout == ""
    assert [client.get("state").status_code for client in (ann, bo)] == [404, 404]
    assert ann.get(f"http://testserver/{token}/state").json()["answered"] == 1
    assert list(start("--annotators", "ann,bo")) == ["ann"]
    assert "'bo': still removed" in launch.told
    assert read_labels(study.store).annotators == ("ann", "bo")
    assert "1 of 6" in cli(*manage, "--annotators", "bo", "--add").stdout.splitlines()[1]
    assert bo.get("state").status_code == 404
