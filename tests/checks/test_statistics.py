"""Each check's observed value against a count made by hand, and each check against the misfit it is for."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from exact_fit import answered, comparisons, exact_fit

import bayesgait as bg
from bayesgait.checks import _pair_checks
from bayesgait.checks._others import Others
from bayesgait.checks._questions import Questions
from bayesgait.core._labels import make_labels


@pytest.fixture(scope="module")
def fit():
    return exact_fit(comparisons())


@pytest.fixture(scope="module")
def table(fit):
    return bg.check(fit).table()


@pytest.fixture(scope="module")
def rows(fit):
    return ordered(fit)


def ordered(fit):
    """The labels, with every pair in one order."""
    rows = fit.labels.to_frame()
    pair = rows[["first", "second"]]
    grade = rows["label"].where(rows["first"] < rows["second"], -rows["label"])
    return rows.assign(low=pair.min(axis=1), high=pair.max(axis=1), grade=grade)


def alarms(checks, check):
    table = checks.table()
    return table[table["alarm"] & (table["check"] == check)]


def consensus(kind, rows, **options):
    names = ["first", "second"] if kind == "comparisons" else ["item"]
    labels = make_labels(kind, pd.DataFrame(rows, columns=[*names, "annotator", "label"]), **options)
    return [labels.scale[at] if at >= 0 else None for at in Others(Questions(labels))(labels.answer)]


def test_consensus_of_classes_leaves_out_all_of_the_annotators_own_labels():
    rows = [(1, "a", "x"), (1, "a", "x"), (1, "b", "y"), (1, "c", "x"), (2, "a", "y")]
    assert consensus("classes", rows) == [None, None, "x", "x", None]


def test_consensus_of_grades_follows_the_sides_and_rounds_outwards():
    rows = [("p", "q", "a", 3), ("q", "p", "b", -2), ("p", "q", "c", -1)]
    assert consensus("comparisons", rows) == [1, -1, 3]


def test_consensus_of_a_lone_pair_comes_from_its_items():
    rows = [("p", "r", "b", 2), ("r", "q", "c", 1), ("p", "q", "a", -1), ("p", "new", "a", 1)]
    assert consensus("comparisons", rows, scale=range(-3, 4))[2:] == [3, None]


def test_labels_from_the_model_raise_no_alarm_and_every_check_is_made(table):
    assert not table["alarm"].any()
    made = table[table["tail"].notna()]
    assert made["check"].nunique() == 9
    assert made["observed"].between(made["lower"], made["upper"]).mean() == pytest.approx(0.92, abs=0.06)


def test_grade_use_and_side_bias_by_hand(table, rows):
    own, found = rows[rows["annotator"] == 4], table[table["annotator"] == 4].set_index("check")
    shares = found.loc["grade_use"].set_index("detail")["observed"]
    np.testing.assert_allclose(shares, [(own["label"] == grade).mean() for grade in shares.index], atol=1e-6)
    assert found.loc["side_bias", "observed"] == pytest.approx(np.sign(own["label"]).mean())


def test_pair_agreement_by_hand(table, rows):
    wide = rows.drop_duplicates(["low", "high", "annotator"]).pivot(
        index=["low", "high"], columns="annotator", values="grade"
    )
    pairs = table[table["check"] == "pair_agreement"]
    assert len(pairs) == 45
    for pair in pairs.itertuples():
        assert pair.observed == pytest.approx((wide[pair.annotator] == wide[pair.other]).mean())


def test_intransitive_triples_by_brute_force():
    fit = exact_fit(comparisons(pairs=200, answers=5))
    rows = ordered(fit)
    shuffled = np.random.default_rng(0).permutation(len(rows))
    flips = np.where(rows["first"] < rows["second"], 1, -1)
    wins = np.sign(
        rows.assign(grade=rows["label"].to_numpy()[shuffled] * flips).groupby(["low", "high"])["grade"].sum()
    )
    triples = [
        (a, b, c) for a, b, c in combinations(range(30), 3) if {(a, b), (b, c), (a, c)} <= set(wins.index)
    ]
    circles = [wins[a, b] == wins[b, c] == -wins[a, c] != 0 for a, b, c in triples]
    checks = bg.check(answered(fit, fit.labels.answer[shuffled]))
    row = alarms(checks, "intransitive").iloc[0]
    assert (row["labels"], row["observed"]) == (len(triples), pytest.approx(np.mean(circles)))
    for check in ("alpha", "calibration", "confusion"):
        assert len(alarms(checks, check))


def test_a_copier_is_named(fit):
    labels, answer = fit.labels, fit.labels.answer.copy()
    source, copier = (np.flatnonzero(labels.annotator == who)[::2] for who in (2, 7))
    answer[copier] = np.where(labels.item[copier] == labels.item[source], answer[source], 6 - answer[source])
    checks = bg.check(answered(fit, answer))
    assert alarms(checks, "pair_agreement")[["annotator", "other"]].to_numpy().tolist() == [[2, 7]]
    assert "'2' and '7' gave the same answer" in checks.summary()
    assert alarms(checks, "factions").empty


def test_factions_are_named_though_they_share_no_pair():
    labels = comparisons(pairs=1500, answers=1)
    score = np.random.default_rng(1).standard_normal((30, 1))
    third = np.arange(30)[:, None] % 3 == 0
    one, other = (exact_fit(labels, score=score * np.where(third, sign, 1), seed=2) for sign in (1, -1))
    answer = np.where(labels.annotator < 5, one.labels.answer, other.labels.answer)
    checks = bg.check(answered(exact_fit(labels, score=score * ~third), answer))
    (camps,) = (finding.annotators for finding in checks.contents.findings if "two camps" in finding.text)
    assert sorted(map(sorted, (camps[:5], camps[5:]))) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]


def test_turning_random_leaning_and_creeping_are_each_named(fit):
    labels, answer = fit.labels, fit.labels.answer.copy()
    quits = (labels.annotator == 3) & (labels.time > 0.5)
    answer[quits] = np.random.default_rng(0).integers(7, size=quits.sum())
    answer[labels.annotator == 5] = (answer[labels.annotator == 5] + 2).clip(max=6)
    creeps = labels.annotator == 8
    answer[creeps] = (answer[creeps] + np.where(labels.time[creeps] > 0.5, 1, -1)).clip(0, 6)
    checks = bg.check(answered(fit, answer))
    drift = alarms(checks, "drift").dropna(subset="annotator")
    assert set(zip(drift["annotator"], drift["detail"], strict=True)) == {(3, "surprise"), (8, "grade")}
    assert set(alarms(checks, "side_bias")["annotator"].dropna()) == {5}
    assert 5 in set(alarms(checks, "grade_use")["annotator"])
    assert "'3' changed over time: their later labels" in checks.summary()


def test_a_table_that_lists_the_winner_first_is_no_misfit():
    labels = comparisons()
    frame = labels.to_frame().assign(label=1)
    fit = exact_fit(make_labels("comparisons", frame, scale=(-1, 1)))
    labels, lost = fit.labels, fit.labels.answer == 0
    sides = {
        "item": np.where(lost, labels.second, labels.item),
        "second": np.where(lost, labels.item, labels.second),
    }
    table = bg.check(answered(fit, np.ones_like(labels.answer), **sides)).table()
    assert not table["alarm"].any()
    assert list(table.loc[table["check"] == "side_bias", "status"]) == ["the winner is always on one side"]


def test_too_few_labels_is_said_and_not_passed():
    checks = bg.check(exact_fit(comparisons(items=4, pairs=3, annotators=2, answers=2)))
    table = checks.table()
    assert set(table.loc[table["check"] != "calibration", "status"]) == {"too few labels"}
    assert "no annotator gave enough labels" in checks.summary()


@pytest.mark.parametrize(("limit", "value", "pairs"), [("_COMPARED", 1000, 20), ("_SCANNED", 1000, 10)])
def test_pairs_beyond_the_budget_are_reported(fit, monkeypatch, limit, value, pairs):
    monkeypatch.setattr(_pair_checks, limit, value)
    table = bg.check(fit).table().query("check == 'pair_agreement'")
    assert table["status"].value_counts().to_dict() == {"ok": pairs, "too many pairs": 1}


def test_a_confusion_table_that_rounds_to_enough_labels_is_really_compared():
    item, who = np.indices((15, 4)).reshape(2, -1)
    table = pd.DataFrame({"item": item, "annotator": who, "rating": np.where(who, item % 2, 1 - item % 2)})
    # The others of annotator 0 are two on the last item, and leave it no consensus in a few replicates.
    labels = make_labels("ratings", table[:-1])
    fit = exact_fit(labels, score=np.where(np.array(labels.items)[:, None] % 2, 1.3, -1.3), sample=False)
    row = bg.check(fit).table().query("check == 'confusion' and annotator == 0").iloc[0]
    assert (row["labels"], row["status"]) == (15, "alarm")
