"""Stores that releases 1 and 2 wrote open whole."""

import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pandas as pd
import pytest
from answering import answer, turn, undo

from bayesgait import InputError, read_labels
from bayesgait.annotate._people import roster
from bayesgait.tables._store import Store

FIXTURE = Path(__file__).with_name("store_v1.sqlite")
FIRST_ANSWERS = [["b", "a", "ann", "grace", 1], ["a", "b", "bo", "grace", -1]]


def test_a_store_of_the_first_format_is_read_without_writing(tmp_path, cli):
    path = Path(shutil.copy(FIXTURE, tmp_path))
    # Permissions do not bind every user, but nobody can write while another holds the writer's lock.
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        path.chmod(0o444)
        labels = read_labels(path)
        cli("annotate", "--store", path, "--export", tmp_path / "out.csv")
    assert labels.scale == (-1, 0, 1)
    assert labels.to_frame().drop(columns="time").to_numpy().tolist() == FIRST_ANSWERS
    assert path.read_bytes() == FIXTURE.read_bytes()


def test_a_store_of_the_first_format_is_migrated_and_carries_on(study, start):
    copy_with_walks(FIXTURE.name, study)
    before = roster(Store(study.store))
    study.queries.write_text("first,second,attribute\na,p07_after,pace\n")
    ann = start("--scale", "pace=-2..2", "--cannot-judge")["ann"]
    assert roster(Store(study.store)) == [
        (name, token, done, asked + 1) for name, token, done, asked in before
    ]
    answer(ann, 4)
    table = read_labels(study.store).to_frame()
    assert table.drop(columns="time").to_numpy().tolist()[:2] == FIRST_ANSWERS
    assert table[["attribute", "label"]].to_numpy().tolist()[2:] == [["pace", 2]]
    with Store(study.store).transaction() as database:
        assert database.execute("PRAGMA user_version").fetchone() == (3,)


def test_a_store_on_a_windows_share_opens(tmp_path, monkeypatch):
    # There, the first part of a path becomes the host of its URI, as in file://server/share/study.sqlite.
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file:/{PureWindowsPath(path).as_posix()}")
    assert len(Store(shutil.copy(FIXTURE, tmp_path / "50% #1.sqlite")).answers()) == 2


def test_other_stores_get_a_clear_error(tmp_path):
    for change, cause in (
        ("user_version = 4", "format version 4"),
        ("application_id = 0", "not an annotation"),
    ):
        with closing(sqlite3.connect(shutil.copy(FIXTURE, tmp_path / "s"))) as database:
            database.execute(f"PRAGMA {change}")
        with pytest.raises(InputError, match=cause):
            read_labels(tmp_path / "s")
    (tmp_path / "s").write_bytes(FIXTURE.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot be used"):
        read_labels(tmp_path / "s")


# What ann pressed in store_v2_ratings.sqlite. Its round 2, on Limp, was removed; then bo pressed Undo there.
PRESSED = [
    ("a", "half", "1.5"),
    ("a", "down", "5"),
    ("a", "word", "2"),
    ("a", "plain", "good"),
    ("b", "half", "3"),
    ("b", "down", "1"),
    ("b", "word", "0"),
    ("b", "plain", "cannot judge"),
    ("c", "Limp", "3"),
    ("a", "limp", "6"),
]


def copy_with_walks(name, study):
    shutil.copyfile(FIXTURE.with_name(name), study.store)
    for item in "abc":
        shutil.copytree(study.folder / "walks/p07_after", study.folder / "walks" / item)


@pytest.mark.filterwarnings("ignore:.*cannot judge")
def test_a_store_of_the_second_format_exports_what_was_pressed_and_carries_on(study, launch, cli):
    copy_with_walks("store_v2_ratings.sqlite", study)
    out = study.folder / "out.csv"

    def check():
        advice = cli("annotate", "--store", study.store, "--export", out, "--overwrite").stderr
        table = pd.read_csv(out, dtype=str)
        assert list(table[["item", "attribute", "rating"]].itertuples(index=False, name=None)) == PRESSED
        shown = cli("inspect", out, *shlex.split(advice.partition("Read it with")[2])).stdout
        assert "Limp: 5 grades" in shown
        labels = read_labels(study.store)
        tops = {name: labels.grade_values(at)[-1] for at, name in enumerate(labels.attributes)}
        assert tops == {"Limp": 4, "down": 0, "half": 3, "limp": 7, "plain": 3, "word": 4}

    check()
    assert study.store.read_bytes() == FIXTURE.with_name("store_v2_ratings.sqlite").read_bytes()
    with closing(sqlite3.connect(study.store)) as database:
        links = database.execute("SELECT name, token FROM annotators").fetchall()
    ann, bo = launch(*study.flags).values()
    check()
    assert [row[:2] for row in roster(Store(study.store))] == links
    states = [client.get("state").json() for client in (ann, bo)]
    assert [(one["answered"], one["skipped"], one["open"]) for one in states] == [(4, 0, 1), (0, 1, 3)]
    assert (states[0]["instructions"], states[0]["cannot_judge"]) == ("Watch the legs.", True)
    assert (len(turn(bo)["sides"][0]), undo(ann)["given"]) == (1, [5])


def test_sides_that_were_chosen_in_the_second_format_win(study, launch):
    copy_with_walks("store_v2_sides.sqlite", study)  # The later letter's side was always pressed.
    for _ in range(2):
        table = read_labels(study.store).to_frame()
        assert table.label.tolist() == [1 if row.first > row.second else -1 for row in table.itertuples()]
        assert len(table) == 3
        launch(*study.flags, "--scale", "left,same,right")


def test_two_spellings_on_one_scale_are_read_as_one_attribute(study):
    copy_with_walks("store_v2_ratings.sqlite", study)
    with closing(sqlite3.connect(study.store)) as database, database:
        database.execute("UPDATE study SET description = json_remove(description, '$.scales.Limp')")
    with pytest.warns(match="cannot judge"):
        assert read_labels(study.store).to_frame().query("attribute == 'limp'").rating.tolist() == [3, 6]
