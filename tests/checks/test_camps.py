"""Camps and copying where annotators have tastes, and the checks of attributes with scales of their own."""

import numpy as np
import pandas as pd
import pytest
import torch
from exact_fit import answered, comparisons, exact_fit

import bayesgait as bg
from bayesgait.core._labels import make_labels
from bayesgait.runs._predictive import sample_answers


def ratings(items, annotators, each, rng):
    """Every annotator rates ``each`` of the items, once."""
    item = np.concatenate([rng.permutation(items)[:each] for _ in range(annotators)])
    table = pd.DataFrame({"item": item, "annotator": np.arange(annotators).repeat(each), "rating": 1})
    return make_labels("ratings", table, scale=range(1, 8))


def perceiving(labels, score, deviation, rng, *, taste=None):
    """An exact fit, whose annotators add (A, I) deviations to the scores. With ``taste`` it knows them."""
    fit = exact_fit(labels, score=score[:, None], sample=False)
    seen = score + deviation
    signal = seen[labels.annotator, labels.item] + rng.standard_normal(len(labels))
    if labels.second is not None:
        signal -= seen[labels.annotator, labels.second] + rng.standard_normal(len(labels))
    if taste is not None:
        terms = fit.posterior.terms
        terms |= {"taste": None, "taste_scale": torch.full((2, 1), taste), "taste_size": terms["acuity"]}
        cells, _ = fit.posterior.data.load("taste")
        terms["taste"] = torch.tensor(deviation[cells.habit, cells.node], dtype=torch.float32).expand(2, -1)
    return answered(fit, np.searchsorted(np.arange(-2.5, 3), signal))


def sides(checks, factor=1):
    camps = checks.camps().query(f"factor == {factor} and camp != ''")
    return sorted(sorted(names) for _, names in camps.groupby("camp")["annotator"])


@pytest.mark.parametrize("seed", range(2))
def test_strong_tastes_are_neither_copying_nor_camps(seed):
    rng = np.random.default_rng(seed)
    fit = perceiving(
        comparisons(), 1.5 * rng.standard_normal(30), rng.standard_normal((10, 30)), rng, taste=1.0
    )
    checks = bg.check(fit)
    assert not checks.table().query("check == 'pair_agreement'")["alarm"].any()
    assert checks.camps().empty
    assert checks.disputed().empty


def test_two_annotators_with_the_same_tastes_are_not_copying_and_are_no_camp():
    rng = np.random.default_rng(0)
    deviation = 1.5 * rng.standard_normal((10, 30))
    deviation[7] = deviation[2]
    labels, score = comparisons(pairs=300), 1.5 * rng.standard_normal(30)
    checks = bg.check(perceiving(labels, score, deviation, rng, taste=1.5))
    assert not checks.table()["alarm"].any()
    assert "copying" in bg.check(perceiving(labels, score, deviation, rng)).summary()


def test_the_fits_camps_are_named_with_the_items_and_the_size_of_their_difference():
    rng = np.random.default_rng(0)
    labels, effect = ratings(40, 10, 40, rng), np.repeat([1.5, -1.5, 0], [6, 6, 28])
    side = np.where(np.array(labels.annotators) < 6, 1, -1)
    blind = perceiving(labels, 1.5 * rng.standard_normal(40), np.outer(side, effect), rng)
    checks = bg.check(blind)
    assert sides(checks) == [list(range(6)), list(range(6, 10))]
    assert "camps of annotators, which this fit lacks" in checks.summary()
    checks = bg.check(fit := bg.fit(blind.labels, config={"chains": {"max_sweeps": 0}, "draws": 100}))
    assert sides(checks) == [list(range(6)), list(range(6, 10))]
    assert checks.summary().startswith("Verdict\n  - These results can be used")
    assert "The fit allows for that" in checks.summary()
    disputed = checks.disputed()[:12]
    assert len(set(disputed["item"]) & set(labels.items[:12])) >= 11
    given = fit.labels.to_frame().merge(checks.camps()).pivot_table("rating", "item", "camp")
    given = given.loc[disputed["item"]]
    assert np.corrcoef(given["A"] - given["B"], disputed["camp_a"] - disputed["camp_b"])[0, 1] > 0.95
    assert np.corrcoef(given["B"], disputed["camp_b"])[0, 1] > 0.95


def test_a_division_that_the_fits_camps_leave_raises_an_alarm():
    rng = np.random.default_rng(1)
    labels = ratings(80, 12, 80, rng)
    who = np.array(labels.annotators)
    deviation = np.outer(np.where(who < 6, 1.2, -1.2), rng.standard_normal(80))
    deviation += np.outer(np.where(who % 2, 0.7, -0.7), rng.standard_normal(80))
    labels = perceiving(labels, 1.5 * rng.standard_normal(80), deviation, rng).labels
    checks = bg.check(bg.fit(labels, config={"chains": {"max_sweeps": 0}, "draws": 100}))
    assert sides(checks, 1) == [list(range(6)), list(range(6, 12))]
    assert sides(checks, 2) == [list(range(0, 12, 2)), list(range(1, 12, 2))]
    assert "groups of annotators err together" in checks.summary()


@pytest.mark.parametrize(("annotators", "each", "sparse"), [(100, 3, True), (10, 30, False)])
def test_a_design_that_cannot_show_camps_says_so(annotators, each, sparse):
    checks = bg.check(exact_fit(ratings(30, annotators, each, np.random.default_rng(0))))
    assert ("too sparse" in checks.summary()) == sparse
    assert ("pass all" in checks.summary()) != sparse


def test_agreement_on_the_size_of_differences_alone_is_not_called_copying():
    fit = exact_fit(comparisons(pairs=400))
    grade = fit.labels.answer - 3
    one, other = (np.flatnonzero(fit.labels.annotator == who) for who in (2, 7))
    size = np.random.default_rng(0).integers(1, 4, len(one))
    for rows in (one, other):
        grade[rows] = np.sign(grade[rows]) * size
    summary = bg.check(answered(fit, grade + 3)).summary()
    assert "how large a difference is more often than expected: '2' with '7'" in summary
    assert "copying" not in summary


def test_no_check_is_of_a_grade_that_its_attribute_lacks():
    item, who, attribute = np.indices((40, 4, 2)).reshape(3, -1)
    table = pd.DataFrame({"item": item, "annotator": who, "attribute": np.array(["fall", "gait"])[attribute]})
    table["rating"] = np.where(attribute, "0", "no")
    labels = bg.read_labels(table, scale={"fall": ["no", "yes"], "gait": range(5)})
    fit = exact_fit(labels, sample=False)
    fit.posterior.terms["boundaries"] = torch.tensor([[-1e3, 0, 1e3, 1e3], [-1.5, -0.5, 0.5, 1.5]]).expand(
        2, 2, 4
    )
    chances = fit.posterior.label_probabilities(labels, slice(0, 1))[0].numpy()
    checks = bg.check(answered(fit, sample_answers(chances, np.random.default_rng(0))))
    table = checks.table()
    assert not table["alarm"].any()
    used = table.query("check == 'grade_use'").groupby("attribute")["detail"].agg(set)
    assert used.to_dict() == {"fall": {"yes"}, "gait": set(range(5))}
    assert table.query("check == 'calibration'")["labels"].sum() == 160 * (2 + 5)
    ax = bg.plots.confusion(checks, attribute="fall")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["no", "yes"]
    ax = bg.plots.boundaries(fit, attribute="fall")
    assert ([line.get_xdata()[0] < 10 for line in ax.lines], [text.get_text() for text in ax.texts]) == (
        [True],
        ["no", "yes"],
    )
    assert len(bg.plots.response_curves(fit, 0, attribute="fall").collections) == 2
    with pytest.raises(bg.InputError, match="different scales"):
        bg.plots.grade_use(checks)
