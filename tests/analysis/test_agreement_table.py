import krippendorff
import numpy as np
import pandas as pd
import pytest

from bayesgait.analysis._agreement import agreement_table, intraclass
from bayesgait.checks._questions import Questions
from bayesgait.core._labels import make_labels

# The worked example of Shrout and Fleiss (1979): six targets, four judges.
JUDGED = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])


def agreement(ratings, kind="ratings", level=0.9):
    item, rater = np.nonzero(np.isfinite(ratings))
    answer = {"rating" if kind == "ratings" else "label": ratings[item, rater].astype(int)}
    labels = make_labels(kind, pd.DataFrame({"item": item, "annotator": rater} | answer))
    return agreement_table(Questions(labels), 0, level).set_index("statistic")


def test_icc_of_the_published_example():
    table = agreement(JUDGED, level=0.95)[["value", "lower", "upper", "k"]]
    np.testing.assert_allclose(table.loc["ICC(2,1)"], [0.29, 0.019, 0.76, 1], atol=0.003)
    np.testing.assert_allclose(table.loc["ICC(2,k)"], [0.62, 0.071, 0.93, 4], atol=0.003)


def test_icc_of_an_incomplete_design_is_unbiased_and_covers():
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        rater = np.repeat(np.arange(60), 3)
        item = np.unique(
            np.concatenate([rng.choice(25, 3, replace=False) for _ in range(60)]), return_inverse=True
        )[1]
        rating = rng.normal(0, 1, 25)[item] + rng.normal(0, 0.7, 60)[rater] + rng.normal(0, 1, len(item))
        found.append(intraclass(item, rater, rating)[0])
    value, lower, upper = np.transpose(found)
    true = 1 / 2.49
    assert value.mean() == pytest.approx(true, abs=0.03)
    assert 0.83 <= np.mean((lower < true) & (true < upper)) <= 0.97


@pytest.mark.parametrize(("kind", "level"), [("ratings", "ordinal"), ("classes", "nominal")])
def test_alpha_matches_the_reference_library(kind, level):
    ratings = np.where(np.arange(24).reshape(6, 4) % 5 == 0, np.nan, JUDGED)
    expected = krippendorff.alpha(ratings.T, level_of_measurement=level)
    assert agreement(ratings, kind).loc["krippendorff_alpha", "value"] == pytest.approx(expected)


def test_the_interval_of_alpha_covers():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        # Each label is the item's class with chance 0.8 and otherwise random, so alpha is 0.8 squared.
        labels = np.where(
            rng.random((20, 4)) < 0.8, rng.integers(3, size=(20, 1)), rng.integers(3, size=(20, 4))
        )
        row = agreement(labels, "classes").iloc[0]
        covered.append(row["lower"] < 0.64 < row["upper"])
    assert 0.8 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("ratings", [JUDGED[:, :1], np.full((4, 3), 2)])
def test_undefined_agreement_says_why(ratings):
    table = agreement(ratings)
    assert table["value"].isna().all()
    assert not table["note"].isin(["ordinal", "complete design"]).any()
