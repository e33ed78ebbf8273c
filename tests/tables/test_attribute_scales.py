"""A scale for each attribute, and answers that decline to grade."""

import json
import shlex
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from bayesgait import BayesgaitWarning, InputError, read_labels
from bayesgait.cli._table_options import split_scales
from bayesgait.core._labels import grade_mask, grade_names
from bayesgait.tables._read_labels import declared_scale
from bayesgait.tables._store import Store, Study

pytestmark = pytest.mark.filterwarnings("error::bayesgait.BayesgaitWarning")


def rated(**answers):
    rows = [(f"w{at % 7}", "ann", name, x) for name, given in answers.items() for at, x in enumerate(given)]
    return pd.DataFrame(rows, columns=["item", "annotator", "attribute", "rating"])


def compared(**answers):
    return rated(**answers).rename(columns={"item": "first", "rating": "label"}).assign(second="z")


def grades(labels):
    return [labels.scale[at] for at in labels.answer]


def test_each_attribute_has_its_grades_and_its_words():
    table = rated(gait=[0, 3], Freezing=["none", "Some"], knee=[2, "none"])
    with pytest.warns(BayesgaitWarning, match="skipped 1 blank"):
        labels = read_labels(table, scale={"gait": "0..4", "freezing": "none,some", None: (2, 6)})
    assert (labels.attributes, labels.scale) == (("Freezing", "gait", "knee"), (0, 1, 2, 3, 4, 6))
    assert labels.scales == ((1, 2), (0, 1, 2, 3, 4), (2, 6))
    assert grades(labels) == [0, 3, 1, 2, 2]
    assert grade_mask(labels).tolist() == [[0, 1, 1, 0, 0, 0], [1, 1, 1, 1, 1, 0], [0, 0, 1, 0, 0, 1]]
    assert (labels.declared, grade_names(labels)[0]) == (None, ("none", "some"))
    later = rated(Freezing=["some"])
    assert grades(read_labels(later, scale=declared_scale(labels, later))) == [2]
    saved = labels.to_frame()
    assert grades(read_labels(saved, scale=declared_scale(labels, saved))) == grades(labels)


def test_comparisons_have_scales_too():
    table = compared(grace=[7, 4], pace=["slower", "faster"], sway=[-2, 1])
    labels = read_labels(table, scale={"grace": "1..7", "pace": "slower,faster"})
    assert labels.scales == ((-3, -2, -1, 0, 1, 2, 3), (-1, 1), (-2, -1, 1, 2))
    assert grades(labels) == [3, 0, -1, 1, -2, 1]


def test_scales_that_agree_are_one_scale():
    labels = read_labels(rated(a=["lo"], b=["hi"]), scale={"a": "lo,hi", "b": "lo,hi"})
    assert (labels.scales, labels.declared_scales, labels.declared) == (None, None, ("lo", "hi"))
    labels = read_labels(rated(a=["lo"], b=["yes"]), scale={"a": "lo,hi", "b": "no,yes"})
    assert (labels.scales, labels.declared_scales) == (None, (("lo", "hi"), ("no", "yes")))
    assert grade_mask(labels).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scale": {"gait": "0..4", "freezing": "0..1"}}, "index 1: the answer '2' is not on the scale"),
        ({"scale": {"gate": "0..4"}}, "names 'gate', but the attributes are 'gait', 'freezing'"),
        ({"scale": {"gait": "4"}}, "attribute 'gait': --scale must list"),
        ({"scale": {"gait": "0..4"}, "kind": "classes", "columns": {"attribute": None}}, "no attributes"),
    ],
)
def test_a_scale_that_does_not_fit_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(rated(gait=[4], freezing=[2]), **options)


@pytest.mark.parametrize(
    ("table", "scales"),
    [
        (rated(gait=[0, 1, 2, 3, 4] * 9, knee=[0, 1, 2] * 15), ((0, 1, 2, 3, 4), (0, 1, 2))),
        (rated(**{"a b": [0, 1, 2] * 15, "c": [1, 2] * 15}), ((0, 1, 2), (1, 2))),
        (compared(a=[-2, -1, 0, 1, 2] * 9, b=[-1, 1] * 15), ((-2, -1, 0, 1, 2), (-1, 1))),
    ],
)
def test_different_ranges_are_pointed_out_with_flags_that_work(table, scales):
    with pytest.warns(BayesgaitWarning, match="different ranges") as warned:
        read_labels(table)
    flags = shlex.split(str(warned[0].message).split("pass ")[1].split(", adding")[0])
    assert read_labels(table, scale=split_scales(flags[1::2])).scales == scales
    assert read_labels(table, scale="-2..2" if "first" in table else "0..4").scales is None


def test_grades_that_tail_off_draw_no_warning():
    rng = np.random.default_rng(0)
    answers = {f"q{at}": rng.normal(4 + at / 10, 1, 200).round().clip(1, 7) for at in range(-10, 11)}
    table = rated(**answers)
    assert table.groupby("attribute").rating.max().nunique() > 1
    assert read_labels(table).scales is None


@pytest.mark.parametrize("plain", ["-3..3", "<,=,>", "<=2,>2", "0=none,1=mild", "1 = poor;2;3 = good"])
def test_a_plain_scale_may_hold_an_equals_sign(plain):
    assert split_scales([plain]) == plain
    assert split_scales([f"3.10={plain}", "0..1"]) == {"3.10": plain, None: "0..1"}
    with pytest.raises(InputError, match="twice"):
        split_scales([plain, "0..1"])


def test_declined_answers_are_counted(cli, tmp_path):
    table = rated(gait=[0, "Cannot judge", 4, ""], knee=[1, "cannot judge", "cannot judge"])
    table["annotator"] = ["ann", "ANN", "bo", "bo", "ann", "ann", "cy"]
    with pytest.warns(BayesgaitWarning, match="skipped 4 blank.* 3 that declined"):
        labels = read_labels(table, missing="cannot judge")
    assert json.loads(json.dumps(labels.abstentions)) == {
        "annotator": {"ann": 2, "cy": 1},
        "item": {"w1": 2, "w2": 1},
        "attribute": {"knee": 2, "gait": 1},
    }
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = ["--missing", "cannot judge", "--scale", "0..4", "--scale", "knee=0..1"]
    shown = cli("inspect", tmp_path / "t.csv", *flags).stdout
    for line in ("by annotator: 'ann': 2, 'cy': 1", "by item: 'w1': 2", "knee: 2 grades, 0 to 1"):
        assert line in shown


def test_a_stores_words_are_kept_and_its_export_can_follow(tmp_path):
    store = Store.create(tmp_path / "s", Study("ratings", ["poor", "fair", "good"], {"gait": ""}))
    stored = rated(gait=["good", "poor"]).assign(time="2026-03-05T10:00:00").astype(object)
    with mock.patch.object(Store, "answers", return_value=stored):
        labels = read_labels(store.path)
    assert grade_names(labels) == (("poor", "fair", "good"),)
    for later in (rated(gait=[2]), rated(gait=["fair"])):
        assert grades(read_labels(later, scale=declared_scale(labels, later))) == [2]
