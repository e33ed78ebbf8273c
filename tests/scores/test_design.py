import numpy as np
import pandas as pd
import pytest
import torch

import bayesgait as bg
from bayesgait.scores.inference._design import Design, LinearGaussian


@pytest.mark.parametrize("kind", ["comparisons", "ratings"])
def test_the_design_sums_repeats_and_cancels_an_item_beside_itself(kind):
    sides = {"first": list("aaabbb"), "second": list("aabbaa")} if kind == "comparisons" else {"item": "a"}
    table = pd.DataFrame(sides | {"annotator": list("xyxyxy"), "label": [0, 1, 1, 0, -1, 1]})
    design = Design(bg.models.ScoreModel().prepare(bg.read_labels(table, kind=kind)), tastes=False)
    expected = np.outer([0, 0, 1, 0, -1, -1], [1, -1]) if kind == "comparisons" else np.ones((6, 1))
    np.testing.assert_array_equal(design.signals(torch.eye(design.size)), expected)
    np.testing.assert_array_equal(design.totals(torch.eye(6), unsigned=True), abs(expected).T)


def test_strong_labels_beside_wide_tastes_take_few_iterations(monkeypatch):
    """The diagonal alone, as a preconditioner, takes a hundred."""
    torch.manual_seed(0)
    study = bg.simulate.simulate_comparisons(items=20, new_items=0, pairs=150, taste=0.5)
    data = bg.models.ScoreModel().prepare(bg.read_labels(study.labels))
    design, products, times = Design(data), [], LinearGaussian.times
    weights, others = 20 * torch.rand(len(data), 1), 0.3 + 2 * torch.rand(design.cells, 1)
    gaussian = LinearGaussian(design, weights, torch.full((data.attributes, 1), 3.0), None, others)
    precision, force = gaussian.times(torch.eye(design.size)).double(), gaussian.noise(4)
    monkeypatch.setattr(LinearGaussian, "times", lambda *given: products.append(1) or times(*given))
    error = gaussian.solve(force) - torch.linalg.solve(precision, force.double())
    assert (error * (precision @ error)).sum(0).max() < 1e-2
    assert len(products) <= 24
