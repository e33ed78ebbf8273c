import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import bayesgait as bg
from bayesgait.scores.inference._design import Design, LinearGaussian
from bayesgait.scores.study._read import read_study


@pytest.mark.parametrize("kind", ["comparisons", "ratings"])
def test_the_design_sums_repeats_and_cancels_an_item_beside_itself(kind):
    sides = {"first": list("aaabbb"), "second": list("aabbaa")} if kind == "comparisons" else {"item": "a"}
    table = pd.DataFrame(sides | {"annotator": list("xyxyxy"), "label": [0, 1, 1, 0, -1, 1]})
    data = bg.models.ScoreModel().prepare(bg.read_labels(table, kind=kind))
    design = Design.of_scores(data, data.tables[0])
    expected = np.outer([0, 0, 1, 0, -1, -1], [1, -1]) if kind == "comparisons" else np.ones((6, 1))
    np.testing.assert_array_equal(design.signals(torch.eye(design.size)), expected)
    np.testing.assert_array_equal(design.totals(torch.eye(6), squared=True), abs(expected).T)


def test_the_sparse_gaussian_is_the_dense_one():
    """Subjects, a fixed effect, scores, a location and offsets, against the matrices written out."""
    torch.manual_seed(0)
    item, who = np.divmod(np.arange(12), 2)
    items = pd.DataFrame({"item": range(6), "subject": [0, 0, 1, 1, 2, 2], "age": [1, 1, 2, 2, 6, 6]})
    labels = bg.read_labels(pd.DataFrame({"item": item, "annotator": who, "rating": item % 3}))
    design = Design(bg.models.ScoreModel().prepare(read_study([labels], items, formula="age")))
    assert list(design.places) == ["coefficient", "by_subject", "score", "offset", "location"]
    weights, sds = torch.rand(12, 1), 0.5 + torch.rand(design.size, 1)
    onto = np.column_stack([stats.zscore(items["age"]), np.eye(3)[items["subject"]]])
    seen = np.column_stack([np.zeros((12, 4)), np.eye(6)[item], np.eye(2)[who], -np.ones(12)])
    built = np.eye(design.size)
    built[4:10, :4] = onto  # From independent values to the unknowns, in which a score includes its parts.
    precision = np.linalg.inv(built @ np.diag(sds[:, 0] ** 2) @ built.T) + seen.T @ (weights.numpy() * seen)
    draws, forces = LinearGaussian(design, weights, sds).sample(40_000)
    np.testing.assert_allclose(precision @ draws.numpy(), forces, atol=2e-2)
    np.testing.assert_allclose(np.cov(draws) @ precision, np.eye(len(precision)), atol=0.1)


def test_strong_labels_beside_wide_tastes_take_few_iterations(monkeypatch):
    """The diagonal alone, as a preconditioner, takes a hundred."""
    torch.manual_seed(0)
    study = bg.simulate.simulate_comparisons(items=20, new_items=0, pairs=150, taste=0.5)
    data = bg.models.ScoreModel(offset=False).prepare(bg.read_labels(study.labels))
    design, products, times = Design(data), [], LinearGaussian.times
    sds = 0.3 + 2 * torch.rand(design.size, 1)
    sds[design.scores] = 3
    gaussian = LinearGaussian(design, 20 * torch.rand(len(data), 1), sds)
    precision, force = gaussian.times(torch.eye(design.size)).double(), gaussian.noise(4)
    monkeypatch.setattr(LinearGaussian, "times", lambda *given: products.append(1) or times(*given))
    error = gaussian.solve(force) - torch.linalg.solve(precision, force.double())
    assert (error * (precision @ error)).sum(0).max() < 1e-2
    assert len(products) <= 24
