"""What labels keep beside their answers: the table's other columns, and the scale's own numbers."""

import numpy as np
import pandas as pd
import pytest

from bayesgait import read_labels
from bayesgait.core._labels import joined_columns

pytestmark = pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
TABLE = """item,annotator,rating,prompt,age,code,height
a,ann,1,why,30,007,1.5
b,ann,,how,31,7,1.6
b,bob,2,,32,8,NA
a,bob,3,who,33,9,1.8
"""


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    return read_labels(tmp_path / "t.csv")


def test_other_columns_follow_the_kept_labels(labels):
    assert labels.columns["age"].tolist() == [30, 32, 33]
    assert labels.columns["code"].tolist() == ["007", "8", "9"]
    assert labels.columns["prompt"].isna().tolist() == [False, True, False]
    np.testing.assert_array_equal(labels.columns["height"], [1.5, np.nan, 1.8])
    assert "age" not in labels.to_frame()
    for rows in (np.array([0, 2]), np.array([True, False, True])):
        frame = labels.select(rows).to_frame(columns=True)
        assert frame[["rating", "age"]].to_numpy().tolist() == [[1, 30], [3, 33]]


def test_other_columns_are_joined_and_repeated(labels):
    plain = read_labels(pd.DataFrame({"item": ["a"], "annotator": ["x"], "rating": [1]}))
    assert plain.columns is None
    assert joined_columns(plain, plain) is None
    np.testing.assert_array_equal(joined_columns(plain, labels)["age"], [np.nan, 30, 32, 33])
    sheet = pd.DataFrame({"item": ["a", "b"], "site": ["x", "y"], "ann": [1, 2], "bob": [3, None]})
    wide = read_labels(sheet, wide=True, kind="ratings", answers=["ann", "bob"])
    assert wide.columns["site"].tolist() == ["x", "x", "y"]


@pytest.mark.parametrize(
    ("scale", "values"),
    [
        ("1,1.5,2", [1, 1.5, 2]),
        ("0 none,2 mild,3 bad", [0, 2, 3]),
        ("poor,fair,good", [1, 2, 3]),
        ("5,4,3", [5, 4, 3]),
        ("9,2,4", [1, 2, 3]),
    ],
)
def test_grades_have_the_numbers_that_the_user_wrote(scale, values):
    table = pd.DataFrame({"item": list("abc"), "annotator": "ann", "rating": scale.split(",")})
    assert read_labels(table, scale=scale).grade_values(0).tolist() == values
