"""What we write stays text in a spreadsheet, and comes back unchanged."""

import csv
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bayesgait import InputError, read_labels
from bayesgait.inputs._features import read_features
from bayesgait.tables._queries import read_queries
from bayesgait.tables._write import guard, unguard, write_table

pytestmark = pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
awkward = st.text("'\"=+-@,;|\t\r\n .01eaé雪", min_size=1, max_size=6)
familiar = st.sampled_from(["NA", "None", "007", "7", "left", "item", "score", "annotator", '="7"'])
ids = (awkward | familiar).map(str.strip).filter(bool)
suffixes = st.sampled_from([".csv", ".tsv"])


def test_only_text_that_would_run_is_touched(tmp_path):
    run = ["=1+1", "+cmd", "-dQw4", "@SUM(A1)", "\t=1", "'=1"]
    safe = ["-3", "+2.5e3", "-", "a=b", "'tis", "007"]
    write_table(
        pd.DataFrame({"=id": run + safe, "mean": -0.5, "seen": True, "rank": np.nan}), tmp_path / "t.csv"
    )
    header, *rows = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert header[0] == "'=id"
    assert [row[0] for row in rows] == [f"'{text}" for text in run] + safe
    assert rows[0][1:] == ["-0.5", "true", ""]


@seeded
@given(awkward)
@example("''=1")
@example("'-3")
def test_the_guard_is_undone_exactly(text):
    assert unguard(guard(text)) == text


@seeded
@given(st.lists(st.tuples(ids, ids, ids, ids, st.integers(-3, 3)), min_size=1, max_size=6), suffixes)
def test_comparisons_round_trip(tmp_path_factory, rows, suffix):
    table = pd.DataFrame(rows, columns=["first", "second", "annotator", "attribute", "label"])
    path = tmp_path_factory.getbasetemp() / f"pairs{suffix}"
    write_table(table, path, overwrite=True)
    assert read_labels(path, scale="-3..3", keep_case=True).to_frame().to_numpy().tolist() == list(
        map(list, rows)
    )
    assert read_queries(path).table.to_numpy().tolist() == [list(map(str, row)) for row in rows]


@seeded
@given(st.lists(st.tuples(ids, ids), min_size=1, max_size=6), suffixes, st.randoms())
def test_classes_round_trip_in_any_order(tmp_path_factory, rows, suffix, random):
    path = tmp_path_factory.getbasetemp() / f"classes{suffix}"
    shuffled = random.sample(rows, len(rows))
    write_table(pd.DataFrame(shuffled, columns=["item", "label"]), path, overwrite=True)
    labels = read_labels(path, scale=sorted({label for _, label in rows} | {"x", "y"}))
    assert list(labels.to_frame()[["item", "label"]].itertuples(index=False, name=None)) == shuffled
    assert labels.items == tuple(sorted({item for item, _ in rows}))


@seeded
@given(
    st.dictionaries(ids, st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=6), suffixes
)
def test_features_round_trip_to_the_last_bit(tmp_path_factory, rows, suffix):
    path = tmp_path_factory.getbasetemp() / f"features{suffix}"
    write_table(pd.DataFrame({"item": list(rows), "-x": list(rows.values())}), path, overwrite=True)
    found = read_features(path)
    assert (dict(zip(found.items, found.values[:, 0], strict=True)), found.columns) == (rows, ("-x",))


def test_an_earlier_file_survives_a_refusal_and_a_full_disk(tmp_path, monkeypatch):
    path, table = tmp_path / "t.csv", pd.DataFrame({"item": ["a"]})
    path.write_text("earlier")
    for target, cause in ((path, "--overwrite"), (tmp_path, "folder"), (path / "u.csv", "not a folder")):
        with pytest.raises(InputError, match=cause):
            write_table(table, target)

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_table(table, path, overwrite=True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.csv", "earlier")]
