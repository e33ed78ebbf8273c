import krippendorff
import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from bayesgait.analysis._agreement import agreement_table
from bayesgait.analysis._coefficients import anovas
from bayesgait.checks._questions import Questions
from bayesgait.core._labels import make_labels

# The worked example of Shrout and Fleiss (1979): six targets, four judges.
JUDGED = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])


def agreement(ratings, kind="ratings", level=0.9):
    item, rater = np.nonzero(np.isfinite(ratings))
    answer = {"rating" if kind == "ratings" else "label": ratings[item, rater].astype(int)}
    labels = make_labels(kind, pd.DataFrame({"item": item, "annotator": rater} | answer))
    return agreement_table(Questions(labels), 0, level).set_index("statistic")


def test_the_six_iccs_of_the_published_example():
    table = agreement(JUDGED, level=0.95)
    names = ["ICC(2,1)", "ICC(2,k)", "ICC(3,1)", "ICC(3,k)", "ICC(1,1)", "ICC(1,k)"]
    assert list(table.index[:6]) == names
    np.testing.assert_allclose(table["value"][:6], [0.29, 0.62, 0.71, 0.91, 0.17, 0.44], atol=0.005)
    tables = anovas(*np.indices(JUDGED.shape).reshape(2, -1), JUDGED.ravel() * 1.0)
    # The textbook's intervals, as pingouin gives them. Ours are never narrower.
    for name, ends in (("ICC(1,1)", (-0.13, 0.72)), ("ICC(2,1)", (0.02, 0.76)), ("ICC(3,1)", (0.34, 0.95))):
        lower, upper = tables[name].interval((0.025, 0.975))
        assert (lower, upper) == pytest.approx(ends, abs=0.005)
        assert table.loc[name, "lower"] <= lower + 1e-6 < upper - 1e-6 <= table.loc[name, "upper"]


def test_fleiss_kappa_and_percent_agreement_match_a_peer():
    labels = np.random.default_rng(0).integers(3, size=(25, 1)) + np.random.default_rng(1).integers(
        2, size=(25, 5)
    )
    table = agreement(labels, "classes")["value"]
    assert table["kappa_fleiss"] == pytest.approx(fleiss_kappa(aggregate_raters(labels)[0]))
    same = [np.mean(labels[:, one] == labels[:, other]) for one in range(5) for other in range(one)]
    assert table["percent_agreement"] == pytest.approx(100 * np.mean(same))


def test_raters_who_each_see_one_item_get_the_one_way_icc_first():
    own = np.full((6, 24), np.nan)
    own[np.arange(24) // 4, np.arange(24)] = JUDGED.ravel()
    table = agreement(own)["value"]
    assert list(table.index[:3]) == ["ICC(1,1)", "ICC(1,k)", "krippendorff_alpha"]
    np.testing.assert_allclose(table[:2], [0.17, 0.44], atol=0.005)


def test_perfect_agreement_on_three_rare_cases_leaves_a_wide_interval():
    table = agreement(np.repeat([[0, 0], [1, 1]], [27, 3], 0))
    assert table.loc["ICC(2,1)", "value"] == pytest.approx(1)
    assert table.loc["ICC(2,1)", "lower"] < 0.5
    assert table.loc["MDC95", "upper"] > 0.5


def test_icc_of_an_incomplete_design_is_unbiased_and_covers():
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        rater = np.repeat(np.arange(60), 3)
        item = np.unique(
            np.concatenate([rng.choice(25, 3, replace=False) for _ in range(60)]), return_inverse=True
        )[1]
        rating = rng.normal(0, 1, 25)[item] + rng.normal(0, 0.7, 60)[rater] + rng.normal(0, 1, len(item))
        table = anovas(item, rater, rating)["ICC(2,1)"]
        found.append((table.icc(), *table.interval((0.05, 0.95))))
    value, lower, upper = np.transpose(found)
    true = 1 / 2.49
    assert value.mean() == pytest.approx(true, abs=0.03)
    assert 0.83 <= np.mean((lower < true) & (true < upper)) <= 0.97


@pytest.mark.parametrize(("kind", "level"), [("ratings", "ordinal"), ("classes", "nominal")])
def test_alpha_matches_the_reference_library(kind, level):
    ratings = np.where(np.arange(24).reshape(6, 4) % 5 == 0, np.nan, JUDGED)
    expected = krippendorff.alpha(ratings.T, level_of_measurement=level)
    assert agreement(ratings, kind).loc["krippendorff_alpha", "value"] == pytest.approx(expected)


@pytest.mark.slow
def test_the_interval_of_alpha_covers():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        # Each label is the item's class with chance 0.8 and otherwise random, so alpha is 0.8 squared.
        labels = np.where(
            rng.random((20, 4)) < 0.8, rng.integers(3, size=(20, 1)), rng.integers(3, size=(20, 4))
        )
        row = agreement(labels, "classes").iloc[0]
        covered.append(row["lower"] < 0.64 < row["upper"])
    assert 0.8 <= np.mean(covered) < 1


@pytest.mark.parametrize("ratings", [JUDGED[:, :1], np.full((4, 3), 2)])
def test_undefined_agreement_says_why(ratings):
    table = agreement(ratings)
    assert table.loc["krippendorff_alpha", "note"] in (
        "no question has two annotators",
        "the answers hardly vary",
    )
    assert table["value"].filter(regex="ICC|kappa|alpha").isna().all()
