import importlib
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from bayesgait.classes._votes import Votes


@pytest.fixture
def voting(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "inference")
    return importlib.import_module("_active_voting")


def test_the_majority_wins_and_priority_breaks_only_ties(voting):
    columns = ([0, 0, 0, 2, 2], [0, 1, 2, 0, 1], [1, 1, 0, 0, 2])
    voted = voting.majority_votes(
        Votes(*map(torch.tensor, columns), 3, 3, 3), np.tile([0.5, 0.0, 0.99], (3, 1))
    )
    assert (voted.item.tolist(), voted.answer.tolist(), voted.lone) == ([0, 2], [1, 2], True)


def test_propagation_against_its_closed_form(voting):
    weights = np.zeros((6, 6))
    weights[range(4), range(1, 5)] = [1.0, 0.5, 0.2, 1.0]
    weights += weights.T
    found = voting.propagate(csr_array(weights), np.array([0, 4]), np.array([2, 0]), 3)
    degree = weights[:5].sum(1)
    given = np.zeros((5, 3))
    given[[0, 4], [2, 0]] = 1
    expected = np.linalg.solve(
        np.eye(5) - voting.SPREADING * weights[:5, :5] / np.sqrt(np.outer(degree, degree)), given
    )
    assert found[:5] == pytest.approx(expected / expected.sum(1, keepdims=True), abs=5e-3)
    assert found[5] == pytest.approx([1 / 3] * 3)


def test_the_svm_separates_what_no_line_can(voting):
    train, new = np.linspace(-3, 3, 30), np.array([-2.5, 0.1, 2.2])
    matrix, cross = (np.exp(-((points[:, None] - train) ** 2)) for points in (train, new))
    assert voting.svm_classes(matrix, (np.abs(train) > 1.2).astype(int), cross).tolist() == [1, 0, 1]
