import numpy as np
import pandas as pd
import pytest
import torch
from bayesgait.analysis._label_likelihood import score_likelihoods
from exact_fit import exact_fit

from bayesgait.core._labels import make_labels

ITEMS, RATERS, TASTE = 6, 4, 0.8


def rated_again_and_again(times):
    item, rater = np.indices((ITEMS, RATERS)).reshape(2, -1).repeat(times, 1)
    table = pd.DataFrame({"item": item, "annotator": rater, "rating": 0})
    return exact_fit(make_labels("ratings", table, scale=range(7)), score=np.zeros((ITEMS, 1)))


def test_many_looks_by_one_rater_are_one_opinion():
    """However often R raters look, a score's variance cannot fall below a taste's over R."""
    plain, fit = rated_again_and_again(50), rated_again_and_again(50)
    fit.posterior.terms |= {
        "taste": torch.zeros(2, ITEMS * RATERS),
        "taste_scale": torch.full((2, 1), TASTE),
        "taste_size": torch.ones(2, RATERS),
    }
    noise = 1 / score_likelihoods(plain)[0].of_items(np.arange(ITEMS), 1.0)[0].diagonal()
    assert noise == pytest.approx((1 + 1 / 12) / (50 * RATERS), rel=0.02)  # Sheppard's correction.
    likelihood = score_likelihoods(fit)[0]
    precision, pull = likelihood.of_items(np.arange(ITEMS), 1.0)
    assert 1 / precision.diagonal() == pytest.approx(noise + TASTE**2 / RATERS, rel=1e-3)
    np.testing.assert_allclose(likelihood.of_each(1.0), (precision.diagonal(), pull), rtol=1e-3)
