import numpy as np
import pytest
from exact_fit import comparisons, exact_fit
from scipy.stats import norm

import bayesgait as bg


@pytest.fixture(scope="module")
def fit():
    """Items 0 and 1 are close, far above 2; all three share a large error that cancels between them."""
    rng = np.random.default_rng(0)
    score = (
        np.array([[5.3], [5.0], [0.0]]) + rng.normal(0, 0.3, (4000, 3, 1)) + rng.normal(0, 5, (4000, 1, 1))
    )
    return exact_fit(comparisons(items=3, pairs=10, annotators=2, answers=2), score=score)


def test_probability_above_uses_the_joint_draws(fit):
    assert fit.probability_above(0, 1) == pytest.approx(norm.cdf(0.3 / (0.3 * 2**0.5)), abs=0.02)
    assert fit.probability_above("2", "0") == 0
    with pytest.raises(bg.InputError, match="no item 'x'"):
        fit.probability_above(0, "x")


def test_rank_intervals(fit):
    table = fit.ranks()
    assert table[["item", "rank", "lower", "upper"]].to_numpy().tolist() == [
        [0, 1, 1, 2],
        [1, 2, 1, 2],
        [2, 3, 3, 3],
    ]
    assert table["p_first"][0] == pytest.approx(fit.probability_above(0, 1))


def test_prior_predictive_knows_nothing_of_the_labels(fit):
    table = fit.prior_predictive(draws=60)
    assert table.groupby("draw").size().tolist() == [20] * 60
    assert set(table["label"]) == set(range(-3, 4))
    assert abs(table.loc[table["second"] == 2, "label"].mean()) < 0.8
    assert fit.labels.to_frame().query("second == 2")["label"].mean() > 2.5


def test_a_point_estimate_has_no_probabilities(fit):
    with pytest.raises(bg.InputError, match="point estimate"):
        exact_fit(fit.labels, draws=1).ranks()
