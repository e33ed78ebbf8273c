"""Columns and options that are easily mistaken, or passed over."""

import numpy as np
import pandas as pd
import pytest

from bayesgait import BayesgaitWarning, InputError, read_labels
from bayesgait.tables._store import Store, Study

pytestmark = [
    pytest.mark.filterwarnings("error::bayesgait.BayesgaitWarning"),
    pytest.mark.usefixtures("pasted"),
]

DUELS = pd.DataFrame({"winner": list("aabc"), "loser": list("bcca"), "judge": "j"})
RATED = pd.DataFrame({"item": list("aabbcc"), "annotator": "ann", "rating": [1, 2, 2, 3, 3, 3]})
GRID = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (12, 3)), columns=["ann", "bo", "Max"])


def margins(labels):
    """Each answer as (a, b, by how much a beat b), with a before b in the alphabet."""
    rows = labels.to_frame()[["first", "second", "label"]].itertuples(index=False)
    return sorted((a, b, grade) if a < b else (b, a, -grade) for a, b, grade in rows)


@pytest.mark.parametrize(
    "options",
    [
        {"answers": "degree"},
        {"columns": {"label": "degree"}},
        {"answers": "degree", "scale": "-3..3"},
        {"answers": "degree", "scale": "0..3"},
    ],
)
def test_a_winners_margin_is_used(options):
    labels = read_labels(DUELS.assign(degree=[0, 3, 1, 2]), **options)
    assert margins(labels) == [("a", "b", 0), ("a", "c", -2), ("a", "c", 3), ("b", "c", 1)]
    assert (labels.scale, labels.sided) == (tuple(range(-3, 4)), False)


def test_a_margin_cannot_favour_the_loser():
    with pytest.raises(InputError, match=r"index 0 .*in favour of the loser"):
        read_labels(DUELS.assign(by=["bit", "lot"] * 2), answers="by", scale="bit,some,lot")


def test_tallies():
    right = [("a", "b", 1)] * 3 + [("a", "c", -1)] * 2 + [("a", "c", 1)]
    assert margins(read_labels(DUELS.assign(k=[3, 1, 0, 2]), columns={"count": "k"})) == right
    with pytest.warns(BayesgaitWarning, match="'wins' is read as the number"):
        assert margins(read_labels(DUELS.assign(wins=[3, 1, 0, 2]))) == right
    assert len(read_labels(DUELS.assign(wins=[3, 1, 0, 2]), columns={"count": None})) == 4
    with pytest.warns(BayesgaitWarning), pytest.raises(InputError, match="index 2: the count 'n/a'"):
        read_labels(DUELS.assign(wins=[3, 1, "n/a", 2]))
    assert len(read_labels(RATED.assign(n=2), columns={"count": "n"})) == 12
    for count, cause in (
        (1.5, "whole"),
        (-1, "whole"),
        ("", "whole"),
        ("1,000", "thousands"),
        (1e12, "limit"),
    ):
        with pytest.raises(InputError, match=cause):
            read_labels(DUELS.assign(k=count), columns={"count": "k"})


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        (DUELS.assign(degree=[0, 3, 1, 2]), "--answers degree"),
        (DUELS.assign(Stufe=[0, 3, 1, 2]), "--answers Stufe"),
        (DUELS.assign(how=["tie", "win"] * 2), "--answers how"),
        (RATED.assign(n_votes=[4, 1, 2] * 2), "--column count=n_votes"),
        (RATED.assign(aspect=["grace", "pace"] * 3), "--column attribute=aspect"),
        (RATED.assign(excluded=[0, 1] * 3), "--where excluded="),
        (RATED.assign(score=[0, 1, 2] * 2), "The answers are 'rating'"),
        (
            pd.DataFrame({"first": "a", "second": "b", "judge": "j", "label": [1, -1], "swapped": [0, 1]}),
            "lists",
        ),
    ],
)
def test_an_unused_column_that_may_matter_is_named(table, advice):
    with pytest.warns(BayesgaitWarning, match=f"{table.columns[-1]!r} is not used.*{advice}"):
        read_labels(table)


def test_columns_that_change_nothing_draw_no_warning():
    read_labels(
        RATED.assign(session=[1, 2] * 3, step_count=[8, 8, 9, 9, 7, 7], site=list("xxyyyy"), notes="")
    )
    read_labels(DUELS.assign(round=[1, 1, 2, 2], year=[2020, 2021] * 2, court=list("pqpq")))


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (RATED, {"winner_ids": True}, "--winner-ids"),
        (RATED, {"sheet": "May"}, "DataFrame"),
        (RATED, {"wide": True, "survey": True}, "not both"),
        (RATED, {"survey": True, "columns": {"item": "item"}}, "cannot be used in a survey"),
        (RATED.assign(x="a"), {"kind": "ratings", "columns": {"second": "x"}}, "second=NAME cannot"),
        (RATED.assign(x="noon"), {"columns": {"time": "x"}}, "time column"),
        (RATED.drop(columns="annotator"), {"wide": True, "columns": {"label": "rating"}}, "--wide"),
        (RATED.assign(attribute="a"), {"answers": {"grace": "rating"}}, "names the attributes"),
        (read_labels(RATED), {"missing": 0}, "--missing cannot"),
    ],
)
def test_an_option_that_cannot_be_used_is_refused(table, options, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(table, **options)


def test_a_store_takes_no_layout(tmp_path):
    Store.create(tmp_path / "s", Study("ratings", ["1", "2"], {"score": ""}))
    with pytest.raises(InputError, match=r"--where cannot be used: .* is an annotation store"):
        read_labels(tmp_path / "s", where={"annotator": "ann"})


@pytest.mark.parametrize(
    "extra",
    [
        {"Total": GRID.sum(axis=1)},
        {"Summe": GRID.sum(axis=1), "Mittel": GRID.mean(axis=1).round(2)},
        {"Average": GRID.mean(axis=1).round()},
        {"Total": GRID.sum(axis=1), "Mean": GRID.mean(axis=1), "SD": GRID.std(axis=1).round(1)},
        {"Median": GRID.median(axis=1)},
        {"Total": GRID.sum(axis=1) + (GRID.index == 3)},
        {"X": range(1, 13)},
    ],
    ids=" ".join,
)
def test_computed_columns_are_no_annotators(extra):
    with pytest.warns(BayesgaitWarning, match=f"{list(extra)[-1]}' .*not read as an annotator"):
        labels = read_labels(GRID.assign(**extra).rename_axis("item"), wide=True, kind="ratings")
    assert (labels.annotators, labels.scale) == (("Max", "ann", "bo"), (1, 2, 3, 4, 5))


def test_annotators_who_agree_are_not_each_others_mean():
    agreeing = pd.DataFrame(dict.fromkeys(["ann", "bo", "Max"], (1, 2, 3, 4, 5))).rename_axis("item")
    assert len(read_labels(agreeing, wide=True, kind="ratings")) == 15
    with pytest.warns(BayesgaitWarning, match="'consensus' is read as an annotator"):
        read_labels(agreeing.map(lambda at: "xy"[at % 2]).assign(consensus="x"), wide=True)


def test_a_row_of_means_is_no_item():
    table = pd.concat([GRID.rename(index=str), GRID.mean().round(1).to_frame("Mean").T])
    with pytest.warns(BayesgaitWarning, match="skipped 1 summing up"):
        assert len(read_labels(table, wide=True, kind="ratings").items) == 12


def test_numbers_are_not_silently_classes():
    table = RATED.rename(columns={"rating": "GS"})
    with pytest.warns(BayesgaitWarning, match="in no order"):
        read_labels(table, answers="GS")
    assert read_labels(table, answers="GS", kind="classes").scale == (1, 2, 3)
    assert read_labels(table.rename(columns={"GS": "label"})).kind == "classes"
    halves = table.assign(GS=table.GS / 2 + 1)
    with pytest.raises(InputError, match="--kind ratings or --kind classes"):
        read_labels(halves, answers="GS")
    with pytest.raises(InputError, match=r"--scale=1,1\.5,2,2\.5,3\)"):
        read_labels(halves, answers="GS", kind="ratings")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1\t0\t-1\n0\t0\t0\n-1\t-1\t1\n1\t1\t1\n", {"wide": True, "kind": "classes", "scale": "-1,0,1"}),
        ("1,1,2\n2,2,2\n1,2,1\n", {"wide": True, "kind": "ratings"}),
        ("w1,4,2,3\nw2,2,2,1\nw3,5,4,4\n", {"wide": True, "kind": "ratings"}),
        ("limp,fine\nfine,fine\nlimp,limp\n", {"survey": True}),
        ("w1,ann,limp\nw1,bo,limp\nw2,ann,fine\n", {"columns": {"item": "w1", "label": "limp"}}),
    ],
)
def test_a_first_row_of_data_is_not_a_header(tmp_path, text, options):
    (tmp_path / "t").write_text(text)
    with pytest.raises(InputError, match="header is missing"):
        read_labels(tmp_path / "t", **options)


@pytest.mark.parametrize("corner", ["item", "", "clip"])
def test_annotators_may_be_numbered(tmp_path, corner):
    (tmp_path / "t").write_text(f"{corner},1,2,3\nw1,1,2,2\nw2,3,3,2\n")
    columns = {"item": "clip"} if corner == "clip" else None
    assert read_labels(tmp_path / "t", wide=True, kind="ratings", columns=columns).annotators == (
        "1",
        "2",
        "3",
    )


@pytest.mark.parametrize("options", [{}, {"wide": True}, {"survey": True}])
@pytest.mark.parametrize("header", ["item,label", "item"])
def test_a_header_alone_is_refused_in_every_layout(tmp_path, options, header):
    (tmp_path / "t").write_text(header)
    with pytest.raises(InputError, match=r"no rows|no column"):
        read_labels(tmp_path / "t", **options)


def panel(seed=0, items=20, raters=8):
    """Grades from 0 to 4, with a column for each rater."""
    rng = np.random.default_rng(seed)
    seen = np.linspace(0, 4, items)[:, None] + rng.normal(0, 0.7, (items, raters))
    return pd.DataFrame(seen.round().clip(0, 4).astype(int)).add_prefix("rater").rename(index="w{}".format)


@pytest.mark.parametrize("codes", [(7, 2, 4, 5, 6), (1, 2, 6, 3, 4), (1, 5, 2, 3, 4)])
def test_choice_codes_out_of_order_are_refused_with_the_order(codes):
    survey = panel().map(codes.__getitem__).T.rename_axis("id")
    listed = ",".join(map(str, codes))
    with pytest.raises(InputError, match=f"--scale={listed} or its reverse"):
        read_labels(survey, survey=True, kind="ratings")
    assert read_labels(survey, survey=True, scale=listed).answer.tolist() == panel().T.stack().tolist()
    with pytest.warns(BayesgaitWarning) as warned:
        read_labels(survey.T.rename_axis("item"), wide=True, kind="ratings")
    assert any(f"--scale={listed}" in str(warning.message) for warning in warned)


def test_grades_in_order_are_not_taken_for_codes():
    for seed in range(4):
        noise = pd.DataFrame(np.random.default_rng(seed).integers(1, 6, (6, 8))).add_prefix("w")
        read_labels(noise, survey=True, kind="ratings")
        read_labels(panel(seed, raters=3).T.rename_axis("id"), survey=True, kind="ratings")
    with pytest.warns(BayesgaitWarning, match="nobody answered 3"):
        read_labels(panel().map((1, 2, 4, 5, 6).__getitem__).T.rename_axis("id"), survey=True, kind="ratings")


@pytest.mark.parametrize("grades", [(-2, -1, 1, 2, 3), (-2, -1, 0, 1, 2, 3, 4, 5), (-9, 1, 2)])
def test_negative_codes_below_a_scale_are_asked_about(grades):
    table = pd.DataFrame({"item": range(len(grades)), "annotator": "ann", "rating": grades})
    with pytest.raises(InputError, match=" ".join(f"--missing={code}" for code in grades if code < 0)):
        read_labels(table)
    assert len(read_labels(table.assign(rating=np.resize([-2, -1, 0, 1, 3], len(grades))))) == len(grades)


def test_a_visit_is_no_annotator():
    sheet = panel(raters=3).rename_axis("item").reset_index()
    with pytest.warns(BayesgaitWarning, match="not read as annotators.*'visit'"):
        labels = read_labels(sheet.assign(visit=[1, 2] * 10), wide=True, kind="ratings")
    assert (len(labels.annotators), labels.columns.visit.tolist()[:6]) == (3, [1, 1, 1, 2, 2, 2])
    for name in ("visit", "Besuch"):
        table = sheet.assign(item=np.repeat(list("abcdefghij"), 2), **{name: [1, 2] * 10})
        with pytest.raises(InputError, match=rf"--column item=item\+{name}"):
            read_labels(table, wide=True, kind="ratings")
        labels = read_labels(table, wide=True, kind="ratings", columns={"item": f"item+{name}"})
        assert (labels.items[:3], len(labels.annotators)) == (("a_1", "a_2", "b_1"), 3)
    with pytest.raises(InputError, match="'Alter' shares no answer"):
        read_labels(sheet.assign(Alter=[61, 70] * 10), wide=True, kind="ratings")


def test_a_wide_frame_with_no_columns_is_refused():
    with pytest.raises(InputError, match="no column"):
        read_labels(pd.DataFrame(index=[4, 9]), wide=True)
