"""The study as its server keeps it."""

import io
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from answering import answer, turn, undo
from fastapi.testclient import TestClient
from PIL import Image

from bayesgait import BayesgaitWarning, read_labels
from bayesgait.annotate import _gallery
from bayesgait.annotate._people import roster
from bayesgait.tables._store import Store


def test_sides_and_order_are_random_and_stored_as_shown(start, study):
    clients = start("--annotators", "a,b,c,d,e,f")
    for client in clients.values():
        for _ in range(6):
            shown = turn(client)
            pictures = [Image.open(io.BytesIO(client.get(side[0]["url"]).content)) for side in shown["sides"]]
            left, right = (np.sum(picture) for picture in pictures)
            answer(client, 6 if left > right else 0, to=shown)
    assert [picture.n_frames for picture in pictures] == [4, 4]
    table = read_labels(study.store).to_frame()
    wider = table["first"].map(study.widths) > table["second"].map(study.widths)
    assert table.label.tolist() == np.where(wider, 3, -3).tolist()
    assert 0 < wider.sum() < len(table) == 36
    pair = table[["first", "second"]].apply(frozenset, axis=1)
    assert pair.groupby(table.annotator).agg(tuple).nunique() > 1


def test_no_id_reaches_the_browser(start):
    client = start()["annotator"]
    urls = [
        "",
        "page.js",
        "player.js",
        "page.css",
        "state",
        *(view["url"] for side in turn(client)["sides"] for view in side),
    ]
    assert len(urls) == 9
    for reply in [*map(client.get, urls), answer(client, 0)]:
        assert reply.status_code == 200
        assert b"p07" not in (sent := str(reply.headers).encode() + reply.content)
        assert b"p08" not in sent
        assert "default-src 'self'" in reply.headers["content-security-policy"]


def test_nothing_is_served_or_stored_without_ones_own_token(start, study):
    ann, bo = start("--annotators", "ann,bo").values()
    shown = turn(ann)
    view = shown["sides"][0][0]["url"]
    stranger = TestClient(ann.app, f"http://testserver/{'0' * 32}/")
    for url in ("", "state", "page.js", view, "http://testserver/", "http://testserver/docs"):
        assert stranger.get(url).status_code == 404
    assert answer(stranger, 0, to=shown).status_code == 404
    assert bo.get(view).status_code == 404
    assert answer(bo, 0, to=shown).json()["outcome"] == "gone"
    for url in (view[:-1] + "2", view[:-1] + "-1", "study.sqlite"):
        assert ann.get(url).status_code == 404
    assert Store(study.store).answers().empty


def test_a_double_submit_counts_once_and_undo_keeps_it_until_it_is_replaced(start, study):
    client = start()["annotator"]
    shown = turn(client)
    for places in ([7], [-1], [], [1, 1], [True], [None]):
        assert answer(client, *places, to=shown).status_code == 422
    outcomes = [answer(client, place, to=shown).json()["outcome"] for place in (6, 6, 0)]
    assert outcomes == ["saved", "repeated", "answered"]
    earlier = undo(client)
    assert (earlier["turn"], earlier["given"]) == (shown["turn"], [6])
    assert client.post("skip", json={"turn": shown["turn"]}).json()["outcome"] == "answered"
    assert Store(study.store).answers().label.tolist() == ["3"]
    answer(client, 4, to=earlier)
    for late in (shown, earlier):  # Late copies of what was sent before.
        assert answer(client, 6, to=late).json()["outcome"] == "answered"
    assert Store(study.store).answers().label.tolist() == ["1"]


def test_skipped_questions_can_be_revisited(start, study):
    client = start()["annotator"]
    client.post("skip", json={"turn": turn(client)["turn"]})
    for _ in range(5):
        state = answer(client, 3).json()
    assert (state["turns"], state["answered"], state["skipped"]) == ([], 5, 1)
    with pytest.warns(match="skipped 1 passed over"):
        assert read_labels(study.store).scale == tuple(range(-3, 4))
    assert client.post("revisit").json()["open"] == 1


def test_queries_join_a_running_study_once(start, study, cli):
    ann = start("--annotators", "ann", "--attribute", "grace=How graceful", "--attribute", "pace")["ann"]
    assert turn(ann)["rows"] == ["How graceful", "pace"]
    cli("annotate", study.queries, *study.flags, "--add")
    assert ann.get("state").json()["open"] == 6
    shutil.copytree(study.folder / "walks/p07_after", study.folder / "walks/new")
    (study.folder / "more.csv").write_text(
        "first,second,annotator,attribute\n"
        "new,p07_after,Ann,pace\nnew,p07_after,Ann,sway\nnew,p07_after,Ann,pace\nnew,p08_after,bo,pace\n"
    )
    cli("annotate", study.folder / "more.csv", *study.flags, "--add")
    cli("annotate", study.queries, *study.flags, "--add")
    assert [(name, total) for name, _, _, total in roster(Store(study.store))] == [("ann", 8), ("bo", 7)]
    for _ in range(6):
        answer(ann, 0, 6)
    late = ann.get("state").json()["turns"]
    assert sorted(one["rows"] for one in late) == [["pace"], ["pace", "sway"]]
    assert all(ann.get(side[0]["url"]).status_code == 200 for side in late[0]["sides"])
    assert Store(study.store).answers().groupby("attribute").label.agg(set).to_dict() == {
        "grace": {"-3"},
        "pace": {"3"},
    }


@pytest.mark.parametrize(
    ("header", "scale", "buttons", "stored"),
    [
        ("item,rating", "poor,fair,good", [("poor", "1"), ("fair", "2"), ("good", "3")], 1),
        ("item,rating", "0..2", [("0", "0"), ("1", "1"), ("2", "2")], 0),
        ("item,label", "007,NA,=1+1", [("007", "007"), ("NA", ""), ("=1+1", "1+")], "007"),
        ("first,second", "-1,1", [("Left more", "1"), ("Right more", "2")], 1),
        ("first,second", "worse,same,better", [("better", "1"), ("same", "2"), ("worse", "3")], 1),
    ],
)
def test_every_kind_is_asked_stored_and_exported(start, study, cli, header, scale, buttons, stored):
    study.queries.write_text(f"{header}\np07_after,{'p08_after' * ('second' in header)}\n")
    client = start(f"--scale={scale}")["annotator"]
    choices = turn(client)["scales"][0]["choices"]
    assert [(choice["text"], choice["key"]) for choice in choices] == buttons
    answer(client, choices[0]["place"])
    labels = read_labels(study.store)
    assert (labels.scale[labels.answer[0]], len(labels.scale)) == (stored, len(buttons))
    cli("annotate", "--store", study.store, "--export", study.folder / "out.csv")
    exported = read_labels(study.folder / "out.csv", scale=scale)
    pd.testing.assert_frame_equal(exported.to_frame(), labels.to_frame())


def test_each_attribute_has_its_own_scale_and_may_be_beyond_judging(start, study, cli):
    study.queries.write_text("item,rating\np07_after,\np07_before,\n")
    flags = ["--scale", "gait=0..4", "--scale", "freezing=absent,present", "--cannot-judge"]
    client = start(*flags)["annotator"]
    start(*flags)  # The same command adds nothing.
    assert [[choice["text"] for choice in row["choices"]] for row in turn(client)["scales"]] == [
        list("01234"),
        ["absent", "present"],
    ]
    assert answer(client, 0, 2).status_code == 422
    answer(client, 4, 1)
    answer(client, None, None)
    assert answer(client, None, 0, to=undo(client)).json()["open"] == 0
    table = Store(study.store).answers()
    assert table[["attribute", "rating"]].to_numpy().tolist()[:2] == [["gait", "4"], ["freezing", "present"]]

    advice = cli("annotate", "--store", study.store, "--export", study.folder / "out.csv").stderr
    assert "--scale=gait=0,1,2,3,4 --scale=freezing=absent,present --missing 'cannot judge'" in advice
    options = {"scale": {"gait": "0..4", "freezing": "absent,present"}, "missing": "cannot judge"}
    with pytest.warns(BayesgaitWarning, match="skipped 1"):
        both = read_labels(study.store), read_labels(study.folder / "out.csv", **options)
    for labels in both:
        assert (len(labels), labels.scales) == (3, ((1, 2), (0, 1, 2, 3, 4)))
        assert labels.abstentions == {
            "annotator": {"annotator": 1},
            "item": {table["item"].iloc[-1]: 1},
            "attribute": {"gait": 1},
        }
    for scale, cause in (("gait=0..3", "cannot change"), ("giat=0..4", "the attributes are")):
        assert cause in cli("annotate", *study.flags, "--add", "--scale", scale, code=2).stderr


def test_a_missing_clip_fails_only_its_own_questions_until_it_is_back(start, study, monkeypatch):
    client = start()["annotator"]
    (study.folder / "walks/p07_after").rename(study.folder / "away")
    with pytest.warns(BayesgaitWarning, match="1 item cannot be shown: 'p07_after'"):
        states = [answer(client, 3).raise_for_status().json() for _ in range(3)]
    assert (states[-1]["turns"], states[-1]["answered"], states[-1]["open"]) == ([], 3, 3)
    (study.folder / "away").rename(study.folder / "walks/p07_after")
    monkeypatch.setattr(_gallery, "monotonic", lambda: float("inf"))
    assert client.get(turn(client)["sides"][0][0]["url"]).status_code == 200


def test_clips_in_another_folder_are_refused_and_a_lost_one_does_not_stop_a_restart(launch, clips, cli):
    other = Path(shutil.copytree(clips.folder, clips.folder.with_name("other")))
    (other / "a.avi").rename(other / "d.avi")
    (more := other / "more.csv").write_text("item,rating\nd,\n")
    add = ["annotate", more, "--store", clips.store, "--port", 0, "--media"]
    launch(clips.queries, *clips.flags)
    assert "--add cannot change" in cli(*add, other, "--add", code=2).stderr
    assert "no video or image for 'd'" in cli(*add, clips.folder, "--add", code=2).stderr
    assert "One folder must hold all" in cli(*add, other, code=2).stderr
    assert roster(Store(clips.store))[0][3] == 3

    (clips.folder / "a.avi").unlink()
    assert len(launch(clips.queries, *clips.flags)["annotator"].get("state").json()["turns"]) == 2


def test_videos_are_converted_and_watched_before_anyone_asks(serve, clips):
    process, _ = serve(clips.queries, *clips.flags)
    for _ in range(600):
        if len(copies := list(clips.folder.parent.glob(".bayesgait.*/*"))) == 3:
            break
        time.sleep(0.1)
    assert len(copies) == 3
    with (clips.folder / "a.avi").open("ab") as file:
        file.write(b"\0")
    with ThreadPoolExecutor() as pool:
        told = pool.submit(process.stdout.readline)
        try:
            assert "'a' were replaced" in told.result(60)
        finally:
            process.kill()


def test_the_owner_is_told_of_an_annotator_without_questions_and_of_an_unnamed_attribute(
    start, launch, study, cli
):
    study.queries.write_text("first,second,annotator\np07_after,p08_after,ann\n")
    start("--annotators", "bo")
    told = launch.told
    assert "There are no questions for 'bo'." in told
    assert "No attribute is named" in told
    assert "No attribute" not in cli("annotate", *study.flags, "--add", "--attribute", "score=Steady").stderr


def test_mistakes_are_refused_before_anything_is_stored(start, cli, study):
    other = study.folder / "other.csv"

    def refusal(text, *flags):
        other.write_text(text)
        return cli("annotate", other, *study.flags, "--port", 0, *flags, code=2).stderr

    assert "'nobody'" in refusal("first,second\np07_after,nobody\n")
    assert "--kind" in refusal("item\np07_after\n", "--scale", "1..5")
    assert "not for rankings" in refusal("ranking,item,rank\n1,p07_after,\n1,p08_after,\n")
    assert "Name the classes" in refusal("item,label\np07_after,\n")
    assert "study.sqlite does not exist" in refusal("first,second\np07_after,p08_after\n", "--add")
    assert not study.store.exists()
    start()
    before = study.store.read_bytes()
    assert "cannot change" in refusal("first,second\np07_after,p08_after\n", "--scale", "1..5")
    assert "holds comparisons" in refusal("item\np07_after\n", "--kind", "ratings")
    export = ["--export", study.store, "--overwrite"]
    assert "never replaces" in cli("annotate", "--store", study.store, *export, code=2).stderr
    assert "no answers yet" in cli("inspect", study.store, code=2).stderr
    assert study.store.read_bytes() == before


@pytest.mark.slow
def test_twenty_annotators_and_a_killed_server_lose_no_confirmed_answer(serve, study):
    flags = [study.queries, *study.flags, "--annotators", ",".join(f"a{at}" for at in range(20))]
    process, links = serve(*flags)
    confirmed = {name: [] for name in links}
    enough = threading.Event()

    def work(name):
        try:
            turns = web.get(links[name] + "state").json()["turns"]
            while turns:
                place = len(confirmed[name])
                reply = web.post(links[name] + "answer", json={"turn": turns[0]["turn"], "places": [place]})
                turns = reply.raise_for_status().json()["turns"]
                confirmed[name].append(place - 3)
                if sum(map(len, confirmed.values())) >= 30:
                    enough.set()
        except httpx.TransportError:
            pass

    def stored():
        table = Store(study.store).answers()
        return {name: table.label[table.annotator == name].map(int).tolist() for name in links}

    with httpx.Client(timeout=120, trust_env=False) as web, ThreadPoolExecutor(20) as pool:
        working = pool.map(work, links)
        enough.wait(120)
        process.kill()
        list(working)
        assert 30 <= sum(map(len, confirmed.values())) < 120
        for name, kept in stored().items():
            assert kept[: len(confirmed[name])] == confirmed[name]
        confirmed.update(stored())  # An answer may be on disk although its reply was cut off.

        process.wait()
        process, again = serve(*flags, port=httpx.URL(links["a0"]).port)
        assert again == links
        list(pool.map(work, links))
    assert stored() == {name: [-3, -2, -1, 0, 1, 2] for name in links}
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    assert "Traceback" not in process.stdout.read()
    assert not list(study.folder.glob(".bayesgait.*"))  # Nor do the killed server's copies stay.
