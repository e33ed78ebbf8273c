"""What answers mean, and what is refused rather than guessed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bayesgait import BayesgaitWarning, InputError, read_labels
from bayesgait.core._labels import components, label_counts
from bayesgait.tables._read_labels import declared_scale

pytestmark = [
    pytest.mark.filterwarnings("error::bayesgait.BayesgaitWarning"),
    pytest.mark.usefixtures("pasted"),
]


def pairs(*labels):
    return pd.DataFrame({"first": "a", "second": "b", "annotator": "ann", "label": list(labels)})


def singles(column, *answers):
    return pd.DataFrame({"item": [f"w{at % 3}" for at in range(len(answers))], column: list(answers)})


def answers(labels):
    return [labels.scale[at] for at in labels.answer]


@pytest.mark.parametrize(
    ("given", "scale"),
    [
        ((1, -1), (-1, 1)),
        ((2, -1), (-2, -1, 1, 2)),
        ((1, 0, -1), (-1, 0, 1)),
        ((0, -2), (-2, -1, 0, 1, 2)),
        ((3, 0, -1), (-3, -2, -1, 0, 1, 2, 3)),
        ((0, 0), (-1, 0, 1)),
        ((1,) * 1000, (-1, 1)),
        ((2,), (-2, -1, 1, 2)),
        (("+1", "0"), (-1, 0, 1)),
    ],
)
def test_a_comparison_scale_is_inferred(given, scale):
    labels = read_labels(pairs(*given))
    assert labels.scale == scale
    assert answers(labels) == [int(label) for label in given]


@pytest.mark.parametrize(
    ("given", "scale", "grades", "size"),
    [
        ((0, 1), "-1..1", [0, 1], 3),
        ((0, 1), "0,1", [-1, 1], 2),
        ((1, 2), "2,1", [1, -1], 2),
        ((1, 4, 7), "1..7", [-3, 0, 3], 7),
        ((1, 4, 7), "7..1", [3, 0, -3], 7),
        ((1, 3, 4), "1-6", [-3, -1, 1], 6),
        ((4, 4), range(1, 6), [1, 1], 5),
        (("Much Worse", "same"), "much worse, worse, same, better, much better", [-2, 0], 5),
    ],
)
def test_the_middle_of_a_scale_is_asked_for_and_then_used(given, scale, grades, size):
    with pytest.raises(InputError, match="--scale"):
        read_labels(pairs(*given))
    labels = read_labels(pairs(*given), scale=scale)
    assert (answers(labels), len(labels.scale)) == (grades, size)


def test_a_fits_scale_reads_its_test_table():
    scale = read_labels(pairs(-3, 0, 2)).scale
    assert answers(read_labels(pairs(1, 2), scale=scale)) == [1, 2]
    assert answers(read_labels(pairs("a", "b", "tie"), scale=scale)) == [1, -1, 0]
    with pytest.raises(InputError, match="index 1: the answer 'tie' is not on the scale"):
        read_labels(pairs("left", "tie"), scale=(-1, 1))
    with pytest.raises(InputError, match="index 1: the answer '4' is not on the scale"):
        read_labels(pairs(1, 4), scale=scale)


@pytest.mark.parametrize("scale", ["-1..2", "5", "a,,b", "a,a", "1..999999999", 7])
def test_a_bad_scale(scale):
    with pytest.raises(InputError, match="--scale"):
        read_labels(pairs(1), scale=scale)


def test_rating_scales():
    assert read_labels(singles("rating", 2, 4)).scale == (2, 3, 4)
    assert read_labels(singles("rating", 25), scale="0,25,50").scale == (0, 25, 50)
    assert answers(read_labels(singles("rating", "good", "none"), scale="none,fair,good")) == [3, 1]
    assert answers(read_labels(singles("rating", "1,5", "2.0"), scale="1,1.5,2")) == [2, 3]
    assert read_labels(singles("label", 1, 2), kind="ratings").kind == "ratings"
    with pytest.raises(InputError, match=r"'1\.5' is not a whole number"):
        read_labels(singles("rating", 1, 1.5))


@pytest.mark.parametrize(
    ("table", "code"),
    [
        (singles("rating", 1, 2, 5, -1), -1),
        (singles("rating", 1, 2, 5, 99), 99),
        (singles("label", 0, 1, 2, -1), -1),
        (pairs(-1, 0, 2, -99), -99),
    ],
)
def test_a_code_for_no_answer_is_never_guessed(table, code):
    with pytest.raises(InputError, match=f"index 3: .*--missing={code};"):
        read_labels(table)
    with pytest.warns(BayesgaitWarning, match="skipped 1 blank"):
        assert answers(read_labels(table, missing=code)) == table.iloc[:3, -1].tolist()


def test_a_code_among_float_classes_is_quoted_as_it_would_be_typed():
    with pytest.raises(InputError, match=r"--missing=-1(?!\.0)"):
        read_labels(pd.DataFrame({"item": list("abc"), "label": [1.0, 2.0, -1.0]}))


def test_minus_one_among_positive_comparisons_is_asked_about():
    with pytest.raises(InputError, match="--missing=-1"):
        read_labels(pairs(1, 3, 5, -1))


def test_a_gap_in_the_grades_is_pointed_out():
    with pytest.warns(BayesgaitWarning, match="between 5 and 9"):
        read_labels(singles("rating", *[1, 2, 3, 4, 5] * 4, 9))


def test_blank_answers_are_counted_and_bring_no_items():
    table = pd.DataFrame(
        {"first": list("abcd"), "second": "z", "annotator": None, "label": [1, None, "NA", -1]}
    )
    with pytest.warns(BayesgaitWarning, match="skipped 2 blank"):
        labels = read_labels(table)
    assert (labels.items, labels.annotators, labels.skipped) == (
        ("a", "d", "z"),
        ("annotator",),
        {"blank": 2},
    )
    with pytest.raises(InputError, match="no answers"):
        read_labels(pairs("", ""))


def test_an_annotator_left_blank_in_some_rows_is_refused():
    with pytest.raises(InputError, match="index 1: the annotator is blank"):
        read_labels(pairs(1, -1).assign(annotator=["ann", None]))


def test_spellings_of_one_name_are_joined_aloud():
    table = singles("label", "limp", "Limp ", "limp", "2", "2.0", "02").assign(
        annotator=["Bo", "bo", " bo"] * 2
    )
    with pytest.warns(BayesgaitWarning, match="--keep-case") as warned:
        labels = read_labels(table)
    assert (labels.scale, labels.annotators, len(warned)) == (("02", "2", "limp"), ("bo",), 2)
    assert read_labels(table, keep_case=True).annotators == ("Bo", "bo")


def test_numbered_classes_lose_a_spreadsheets_decimals():
    assert read_labels(singles("label", "1.0", "2,00", "007")).scale == ("007", "1", "2")
    assert read_labels(singles("label", "1.0", "1.5")).scale == ("1.0", "1.5")


def test_items_that_look_alike_stay_apart():
    with pytest.warns(BayesgaitWarning, match="different items"):
        assert read_labels(pairs(1).assign(second="A")).items == ("A", "a")


def test_a_dataframe_keeps_its_id_types_and_is_not_changed():
    table = pd.DataFrame({"item": [10, 2], "annotator": pd.Categorical([5, 5]), "label": [1.0, 2.0]})
    before = table.copy()
    labels = read_labels(table.set_index("item"))
    assert repr((labels.items, labels.annotators, labels.scale)) == "((10, 2), (5,), (1, 2))"
    assert read_labels(labels) is labels
    read_labels(table)
    pd.testing.assert_frame_equal(table, before)


def test_attributes_are_refused_for_classes():
    with pytest.raises(InputError, match="cannot have attributes"):
        read_labels(singles("label", "x", "y").assign(attribute=["limp", "sway"]))


def test_an_unknown_annotator_column_is_pointed_out():
    table = singles("label", "x", "y").assign(Participant=["p", "q"])
    with pytest.warns(BayesgaitWarning, match="'Participant'.*--column annotator="):
        read_labels(table)
    assert read_labels(table, columns={"annotator": "participant"}).annotators == ("p", "q")
    assert read_labels(table, columns={"annotator": None}).annotators == ("annotator",)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (singles("label", *(f"id{at}" for at in range(30))), "column of ids"),
        (singles("rating", *range(30)), "column of ids"),
        (pd.DataFrame({"item": list(range(25)) * 4, "label": list(range(25)) * 4}), "column of ids"),
        (singles("label", *list(range(1001)) * 3), "1,001 classes"),
        (singles("rating", *list(range(102)) * 2), "102 grades"),
        (pairs(*range(-51, 52)), "103 grades"),
        (pairs(1, "1e300"), "limit is 101"),
    ],
)
def test_limits(table, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(table)


def test_a_walk_compared_with_itself_is_kept_but_measures_nothing():
    labels = read_labels(pd.DataFrame({"first": list("aac"), "second": list("bbc"), "label": [1, 1, -1]}))
    assert len(labels) == 3
    assert label_counts(labels).tolist() == [[2, 2, 0]]
    assert components(labels).tolist() == [[1, 1, 0]]


@pytest.mark.parametrize(
    "times",
    [
        ["10", "3610"],
        ["2024-03-05T10:00:00+01:00", "2024-03-05 10:00:00Z"],
        ["Sun Mar 10 01:30:00 PST 2024", "Sun Mar 10 03:30:00 PDT 2024"],
        ["31/03/2024 23:30", "01/04/2024 00:30"],
        ["3/31/2024 11:30 PM", "4/1/2024 12:30 AM"],
        ["01.02.2024 23:30", "02.02.2024 00:30"],
        ["31 Mar 2024 23:30:00", "1 Apr 2024 00:30:00"],
        pd.to_datetime(["2024-03-05 10:00", "2024-03-05 11:00"]),
    ],
)
def test_times_an_hour_apart(times):
    assert np.diff(read_labels(pairs(1, -1).assign(time=times)).time) == [3600]


@pytest.mark.parametrize(
    "times",
    [
        ["01/02/2024", "02/01/2024"],
        ["13/01/2024", "01/13/2024"],
        ["2024-03-05", ""],
        ["morning", "noon"],
        ["01:30", "02:10"],
    ],
)
def test_doubtful_times_are_ignored_aloud(times):
    with pytest.warns(BayesgaitWarning, match="time column is ignored"):
        assert read_labels(pairs(1, -1).assign(time=times)).time is None


def test_numbered_words_keep_their_numbers():
    scale = "0 normal,1 slight,2 mild"
    labels = read_labels(singles("rating", "1 slight", "2", 1), scale=scale)
    assert (labels.scale, answers(labels)) == ((0, 1, 2), [1, 2, 1])
    assert answers(read_labels(labels.to_frame(), scale=scale)) == [1, 2, 1]


def test_an_old_runs_numbered_words_keep_their_places(monkeypatch):
    monkeypatch.undo()  # No flag gives names the grades of an old run.
    old = replace(read_labels(singles("rating", 0), scale="0 normal,1 slight,2 mild"), scale=(1, 2, 3))
    new = read_labels(singles("rating", 2, "1 slight"), scale=declared_scale(old, None))
    assert (new.scale, new.answer.tolist()) == (old.scale, [2, 1])
