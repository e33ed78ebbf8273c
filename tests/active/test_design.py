"""First rounds, which need no fit, and the options and files of ``suggest``."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import bayesgait as bg

PEOPLE = ["ann", "bo", "cy"]


def keys(table):
    return [(frozenset(row[:2]), *row[2:-1]) for row in table.itertuples(index=False)]


def spread(values):
    return np.ptp(list(Counter(values).values()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("items", "count"), [(2, 1), (7, 6), (8, 7), (30, 29), (30, 75), (31, 124), (6, 45)])
def test_a_first_round_of_pairs_is_connected_and_balanced(items, count):
    table = bg.suggest(count=count, items=range(items), annotators=PEOPLE)
    assert list(table) == ["first", "second", "annotator", "label"]
    assert table["label"].isna().all()
    assert len(set(keys(table))) == count
    assert len({key[0] for key in keys(table)}) == min(count, items * (items - 1) // 2)
    graph = coo_array((np.ones(count), (table["first"], table["second"])), shape=(items, items))
    assert connected_components(graph, directed=False)[0] == 1
    assert spread([*table["first"], *table["second"]]) <= 2
    assert spread(table["first"]) <= 1
    assert spread(table["annotator"]) <= 1


def test_too_few_pairs_cover_the_items_and_say_what_is_lacking():
    with pytest.warns(bg.BayesgaitWarning, match="at least 9 more"):
        table = bg.suggest(count=10, items=range(20))
    assert {*table["first"], *table["second"]} == set(range(20))
    assert table["annotator"].isna().all()


def test_a_pairs_attributes_go_to_one_person():
    table = bg.suggest(count=20, items=range(10), annotators=PEOPLE, attributes=["lean", "speed"])
    for _, rows in table.groupby(["first", "second"]):
        assert list(rows["attribute"]) == ["lean", "speed"]
        assert rows["annotator"].nunique() == 1


def test_pairs_stay_within_their_group():
    items = pd.DataFrame({"item": ["a1", "a2", "b1", "b2", "b3", "c1"], "patient": list("aabbbc")})
    with pytest.warns(bg.BayesgaitWarning) as caught:
        table = bg.suggest(count=50, items=items, within="patient", annotators=PEOPLE)
    assert ["'c1'" in str(caught[0].message), "Only 12 of the 50" in str(caught[1].message)] == [True, True]
    assert (table["first"].str[0] == table["second"].str[0]).all()
    assert len(set(keys(table))) == 12


@pytest.mark.parametrize(("kind", "answer"), [("ratings", "rating"), ("classes", "label")])
def test_single_items_are_covered_evenly(kind, answer):
    table = bg.suggest(count=25, kind=kind, items=range(10), annotators=PEOPLE)
    assert list(table) == ["item", "annotator", answer]
    assert not table.duplicated().any()
    assert table["item"][:10].nunique() == 10
    assert spread(table["item"]) <= 1
    assert spread(table["annotator"][:10]) <= 1
    assert spread(table["annotator"]) <= 2  # An item's last annotator is whoever has not seen it.


def test_the_papers_first_round_has_three_annotators_per_item():
    table = bg.suggest(count=12, kind="classes", method="paper", items=range(10), annotators=list("abcde"))
    assert table.groupby("item")["annotator"].nunique().tolist() == [3] * 4


def test_the_seed_decides():
    first, again, other = (bg.suggest(count=20, items=range(20), seed=seed) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_a_state_carries_the_design_on_until_nothing_is_left(cli, tmp_path):
    (tmp_path / "items.csv").write_text("item\n007\n7\n=x+1\nd\n")
    options = [
        "--items",
        tmp_path / "items.csv",
        "--annotators",
        "ann,bo",
        "--state",
        tmp_path / "state.json",
    ]
    results = [cli("suggest", "--count", 6, "--out", tmp_path / f"{at}.csv", *options) for at in range(3)]
    tables = [pd.read_csv(tmp_path / f"{at}.csv", dtype=str) for at in range(3)]
    assert len(set(keys(tables[0]) + keys(tables[1]))) == 12
    assert {*tables[0]["first"], *tables[0]["second"]} == {"007", "7", "'=x+1", "d"}
    assert "ann: 3" in results[0].stdout
    assert "nothing left to ask" in results[2].stderr
    assert tables[2].empty
    before = (tmp_path / "state.json").read_bytes()
    assert "--overwrite" in cli("suggest", "--count", 6, "--out", tmp_path / "0.csv", *options, code=2).stderr
    assert (tmp_path / "state.json").read_bytes() == before


def test_a_folder_of_silhouettes_is_only_listed(tmp_path):
    for name in ("a", "b", "c"):
        (tmp_path / f"{name}.npy").write_bytes(b"not read")
    assert set(bg.suggest(count=3, silhouettes=tmp_path)["first"]) == {"a", "b", "c"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: "item,label\n", "not a state file"),
        (lambda state: json.dumps(state)[:-9], "not a state file"),
        (lambda state: json.dumps(state | {"version": 2}), "format version 2"),
        (lambda state: json.dumps(state | {"asked": [["1"]]}), "damaged"),
        (lambda state: json.dumps(state | {"agent": {}}), "lacks 'action'"),
        (lambda state: json.dumps(state | {"agent": state["agent"] | {"state": 4}}), "agent.state"),
        (lambda state: json.dumps(state | {"agent": state["agent"] | {"table": [[0]]}}), "wrong shape"),
        (
            lambda state: json.dumps(state | {"kind": "ratings", "asked": [], "waiting": 0}),
            "study of ratings",
        ),
    ],
)
def test_a_bad_state_file_is_refused_and_kept(tmp_path, change, message):
    path = tmp_path / "state.json"
    bg.suggest(count=3, items=range(3), state=path)
    path.write_text(text := change(json.loads(path.read_text())))
    with pytest.raises(bg.InputError, match=message):
        bg.suggest(count=3, kind="comparisons", items=range(3), state=path)
    assert path.read_text() == text


def test_a_failed_write_leaves_the_earlier_state(tmp_path, monkeypatch):
    path = tmp_path / "state.json"
    bg.suggest(count=4, items=range(5), annotators=PEOPLE, state=path)
    before = path.read_bytes()

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        bg.suggest(count=4, items=range(5), annotators=PEOPLE, state=path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"items": None}, "which items"),
        ({"items": ["a"]}, "at least two"),
        ({"items": ["a", "b", "a"]}, "listed twice"),
        ({"items": 5}, "list of ids"),
        ({"count": 0}, "count"),
        ({"count": 2.5}, "count"),
        ({"per_annotator": 0}, "per_annotator"),
        ({"kind": "pairs"}, "Unknown kind"),
        ({"method": "best"}, "Unknown method"),
        ({"method": "paper"}, "class labels"),
        ({"kind": "classes", "attributes": ["lean"]}, "no attributes"),
        ({"annotators": []}, "is empty"),
        ({"within": "patient"}, "no such table"),
        ({"within": "patient", "kind": "ratings"}, "no pairs"),
        ({"within": "patient", "items": pd.DataFrame({"item": [1, 2]})}, "no column 'patient'"),
        ({"within": "p", "items": pd.DataFrame({"item": [1, 2], "p": ["x", None]})}, "'2' have no p"),
        ({"within": "p", "items": pd.DataFrame({"item": [1, 2], "p": ["x", "y"]})}, "no two items"),
        ({"features": pd.DataFrame({"item": [0, 1], "x": [0.5, 1.5]})}, "'2' are missing"),
        ({"fit": pd.DataFrame()}, "Fit the labels first"),
        ({"out": "same.csv", "state": "same.csv"}, "both"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(bg.InputError, match=message):
        bg.suggest(**{"count": 3, "items": range(3)} | options)
