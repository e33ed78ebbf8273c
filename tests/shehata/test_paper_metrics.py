import numpy as np
import pandas as pd
import pytest
import torch
from exact_fit import exact_fit
from scipy import stats
from scipy.spatial.distance import jensenshannon

from bayesgait.core._labels import make_labels
from bayesgait.shehata._metrics import (
    divergences,
    empirical_transitions,
    fitted_transitions,
    paired_t_test,
    paper_metrics,
    significance,
)
from bayesgait.shehata._pairs import Pairs

ROWS = [
    ("a", "b", "x", 1),
    ("a", "b", "y", 1),
    ("b", "a", "z", 0),
    ("c", "d", "x", 1),
    ("c", "d", "y", 0),
    ("c", "d", "z", 1),
    ("e", "f", "x", -1),
]
PAIRS = Pairs(
    make_labels("comparisons", pd.DataFrame(ROWS, columns=["first", "second", "annotator", "label"]))
)
SHARES = np.array([[0, 1 / 3, 2 / 3], [0, 1 / 3, 2 / 3], [1, 0, 0]])
CONSENSUS = np.array([[0.1, 0.2, 0.7], [0.2, 0.5, 0.3], [0, 0, 1]])


def test_the_divergence_is_in_bits_and_is_1_for_disjoint_distributions():
    found = divergences(PAIRS, CONSENSUS)
    np.testing.assert_allclose(found, jensenshannon(SHARES, CONSENSUS, base=2, axis=1) ** 2)
    assert found[2] == pytest.approx(1)


def test_true_matrices_count_answers_given_the_majority_as_each_annotator_saw_it():
    none = [np.nan] * 3
    expected = [[[1, 0, 0], none, [0, 0, 1]], [none, none, [0, 0.5, 0.5]], [[0, 1, 0], none, [0, 0, 1]]]
    np.testing.assert_array_equal(empirical_transitions(PAIRS)[0], expected)


def test_metrics_by_hand():
    always_plus_one = np.tile([0.2, 0.2, 0.6], (7, 1))
    found = paper_metrics(PAIRS, CONSENSUS, always_plus_one, np.tile(np.eye(3), (1, 3, 1, 1)))
    assert found["annotator_dependent_accuracy"] == pytest.approx(4 / 7)
    assert found["annotator_independent_accuracy"] == pytest.approx(1 / 3)
    assert found["transition_error_frobenius"] == pytest.approx((0 + 0.5**0.5 + 2**0.5) / 3)
    assert found["transition_error_rms"] == pytest.approx((0 + (0.5 / 3) ** 0.5 + (2 / 6) ** 0.5) / 3)


def test_the_t_test_is_section_471s():
    # The annotators' means are 2/3, 2/3 and -1. Ours are 0.6, 0.1 and 1, and the other's are 0.
    gaps = np.array([2 / 3 - 0.6, 2 / 3 - 0.1, 2]) - [2 / 3, 2 / 3, 1]
    t = gaps.mean() / np.sqrt(gaps.var(ddof=1) / 3)
    found = significance(PAIRS, CONSENSUS, np.full((3, 3), 1 / 3))
    assert found == pytest.approx({"t": t, "p_value": stats.t.cdf(t, 2)})
    assert paired_t_test(np.array([0.1, 0.2, 0.1]), np.array([1.0, 1.2, 0.9]))[1] < 0.01
    assert significance(PAIRS, CONSENSUS, CONSENSUS) == {"t": None, "p_value": None}


def test_a_long_scales_matrices_are_given_over_its_grades():
    table = pd.DataFrame({"first": "a", "second": "b", "annotator": ["x", "y"], "label": [-10, 10]})
    fit = exact_fit(make_labels("comparisons", table, scale=range(-10, 11)), sample=False)
    fit.posterior.terms["transition"] = torch.stack([torch.eye(7), torch.eye(7).flip(0)]).expand(
        2, -1, -1, -1
    )
    (faithful, backwards), *_ = fitted_transitions(fit, fit.labels)
    np.testing.assert_allclose(faithful, np.eye(21), atol=1e-6)
    assert backwards[0, -3:].sum() == pytest.approx(1)
