"""Features, similarities, truth, items and queries."""

import numpy as np
import pandas as pd
import pytest

from bayesgait import BayesgaitWarning, InputError
from bayesgait.inputs._features import read_features, read_similarity
from bayesgait.scores.study._read import described_annotators
from bayesgait.tables._queries import read_queries
from bayesgait.tables._truth import read_items, read_truth


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "t.csv").write_text(text)
        return tmp_path / "t.csv"

    return write


def test_features_from_every_source_agree(file, tmp_path):
    values = np.array([[1.5, 1], [-2, 0]])
    np.savez(tmp_path / "f.npz", item=[7, 8], features=values)
    frame = pd.DataFrame({"item": [7, 8], "a": [1.5, -2], "b": [True, False]})
    for source in (
        file(",a,b\n7,1.5,TRUE\n8,-2e0,false\n"),
        tmp_path / "f.npz",
        frame,
        frame.set_index("item"),
        pd.DataFrame(values, index=["7", "8"]),
    ):
        chosen = read_features(source).select(["8", 7])
        assert (chosen.items, chosen.values.tolist()) == (("8", 7), values[::-1].tolist())
    with pytest.raises(InputError, match="no features for 1 of the 2 items: '007'"):
        read_features(frame).select(["007", 8])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("item,a\nx,inf\n", "'inf', which is not a finite number"),
        ("item,a\nx,1_2\n", "'1_2', which is not a finite number"),
        ("item,a,split\nx,1,train\n", "the column 'split'"),
        ("item,a\nx,1\nx,2\n", "row 3: the item 'x' is listed twice"),
        ("item,a,a\nx,1,2\n", "several columns are named 'a'"),
        ("item,a,\nx,1,2\n", "column 3 holds '2' but has no name"),
        ("a,b\n1,2\n", "no column 'item'"),
        ("item\nx\n", "no columns of numbers"),
        ("item,a\n", "header but no rows"),
        ('item,a\nx,"1,234"\ny,15\n', "decimals or thousands"),
        ("item;a\nx;1.234\ny;15\n", "decimals or thousands"),
        ("item;a\nx;1.234\ny;0,5\n", "one decimal mark"),
    ],
)
def test_bad_features(file, text, cause):
    with pytest.raises(InputError, match=cause):
        read_features(file(text))


def test_a_decimal_mark_is_settled_by_any_one_cell(file):
    assert read_features(file("item\ta\nx\t1,234\ny\t0,5\n")).values.tolist() == [[1.234], [0.5]]
    assert read_features(file("item;a\nx;1\u00a0234,5\n")).values.tolist() == [[1234.5]]


def test_a_total_row_is_pointed_out(file):
    with pytest.warns(BayesgaitWarning, match="'Total', is read as an item"):
        read_features(file("item,a\nx,1\ny,2\nTotal,3\n"))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"item": np.array(["a"], dtype=object), "features": [[1]]}, "cannot be read"),
        ({"ids": ["a"], "x": [[1]]}, "holds the arrays 'ids', 'x'"),
        ({"item": ["a", "b"], "features": [[1]]}, "a row of numbers for each item"),
        ({"item": ["a"], "features": [[np.inf]]}, "no finite number"),
    ],
)
def test_bad_archives(tmp_path, arrays, cause):
    np.savez(tmp_path / "f.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read_features(tmp_path / "f.npz")


def test_similarities_are_matched_by_id(file, tmp_path):
    square = read_similarity(file(",b,a\na,0.5,1\nb,2,0.5\n"))
    assert (square.columns, square.values.tolist()) == (("a", "b"), [[1, 0.5], [0.5, 2]])
    np.savez(tmp_path / "k.npz", item=["new"], columns=["b", "a"], kernel=[[0.1, 0.2]])
    new = read_similarity(tmp_path / "k.npz").select(["new"])
    assert (new.columns, new.values.tolist()) == (("b", "a"), [[0.1, 0.2]])


def test_truth(file):
    classes = read_truth(file("task,true_label,split\n007,NA,test\n7,,test\n007,NA,test\n"))
    assert classes.to_dict("records") == [{"item": "007", "label": "NA", "split": "test"}]
    scores = read_truth(file("item,score\na,0.5\nb,NA\n"))
    assert scores.to_dict("records") == [{"item": "a", "score": 0.5, "attribute": "score"}]
    series = pd.Series([2.0, None], index=pd.Index([5, 6], name="task"), name="true_label")
    assert read_truth(series).astype(str).to_dict("records") == [{"item": "5", "label": "2"}]
    with pytest.raises(InputError, match="row 3: the item 'a' already has another label"):
        read_truth(file("item,label\na,x\na,y\n"))
    with pytest.raises(InputError, match="no column 'label'"):
        read_truth(file("item,age\na,3\n"))


def test_items(file):
    assert read_items(file("Item,Group\n007,01\n")).to_dict("records") == [{"item": "007", "Group": "01"}]
    assert read_items(file("item\nwalk one\nwalk two\n"))["item"].tolist() == ["walk one", "walk two"]
    with pytest.raises(InputError, match="listed twice"):
        read_items(file("item\na\na\n"))


def test_queries_keep_the_users_rows_and_ignore_labels(file):
    queries = read_queries(file("Note,Left,Right,Worker,label\n01,b,a,ann,\n02,a,a,,nonsense\n"))
    assert queries.kind == "comparisons"
    assert list(queries.table) == ["Note", "Left", "Right", "Worker", "label"]
    assert queries.table["Note"].tolist() == ["01", "02"]
    assert queries.columns.to_dict("list") == {
        "first": ["b", "a"],
        "second": ["a", "a"],
        "annotator": ["ann", ""],
    }
    frame = pd.DataFrame({"item": [3, 1], "annotator": None, "rating": np.nan}, index=[5, 5])
    queries = read_queries(frame)
    assert (queries.kind, queries.columns.to_dict("list")) == ("ratings", {"item": [3, 1]})
    pd.testing.assert_frame_equal(queries.table, frame.reset_index(drop=True))
    with pytest.raises(InputError, match="no column 'first'"):
        read_queries(frame, "comparisons")


def test_two_columns_of_annotators_are_named_as_such(file):
    with pytest.raises(InputError, match="could each be the annotator column"):
        described_annotators(file("rater,worker,years\nann,bo,3\n"), ("ann",))
