from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import linprog

from bayesgait.core._labels import make_labels
from bayesgait.core._settings._paper import PaperSettings
from bayesgait.shehata._pairs import Pairs

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "inference")
    from _shehata_sinkhorn import PlainSinkhornObjective, coupling, relative_distribution

FIRST, SECOND = np.random.default_rng(0).dirichlet(np.full(7, 2.0), 2)


def plan(regularisation, **options):
    sides = (torch.tensor(side)[None, None] for side in (FIRST, SECOND))
    return coupling(*sides, torch.tensor([regularisation]), **options)[0, 0].numpy()


@pytest.mark.parametrize("regularisation", [1.0, 2.0, 10.0])
def test_the_coupling_has_its_marginals(regularisation):
    np.testing.assert_allclose(plan(regularisation).sum(1), FIRST, atol=1e-12)
    np.testing.assert_allclose(plan(regularisation).sum(0), SECOND, atol=0.01)
    np.testing.assert_allclose(plan(regularisation, sweeps=300).sum(0), SECOND, atol=1e-9)


def test_strong_regularisation_gives_independence():
    np.testing.assert_allclose(plan(1e7), np.outer(FIRST, SECOND), atol=1e-6)


def test_weak_regularisation_gives_the_linear_programmes_plan():
    cost = np.square(np.subtract.outer(range(7), range(7)))
    sums = np.vstack([np.kron(np.eye(7), np.ones(7)), np.kron(np.ones(7), np.eye(7))])
    best = linprog(cost.ravel(), A_eq=sums, b_eq=np.r_[FIRST, SECOND]).x.reshape(7, 7)
    np.testing.assert_allclose(plan(0.1, sweeps=2000), best, atol=1e-4)


@pytest.mark.parametrize(
    ("grades", "expected"),
    [(7, [0, 0, 0.1, 0.2, 0, 0.3, 0.4]), (3, [0.1, 0.2, 0.7]), (2, [0.2, 0.8]), (4, [0, 0.2, 0.1, 0.7])],
)
def test_diagonals_are_summed_and_clipped(grades, expected):
    joint = torch.zeros(7, 7)
    joint[2, 3], joint[4, 4], joint[3, 1], joint[6, 0] = 0.1, 0.2, 0.3, 0.4
    np.testing.assert_allclose(relative_distribution(joint, grades), expected, atol=1e-7)


def test_without_the_layer_the_loss_is_of_the_common_distribution():
    labels, cpu = (
        make_labels(
            "comparisons", pd.DataFrame({"first": ["a"], "second": "b", "label": 1}), scale=(-1, 0, 1)
        ),
        "cpu",
    )
    objective = PlainSinkhornObjective(labels, PaperSettings().for_grades(3), cpu)
    outputs = torch.tensor(np.log([FIRST, SECOND]).T, dtype=torch.float32)[None, None]
    loss = objective(outputs, Pairs(labels).whole(cpu))
    assert loss.item() == pytest.approx(-np.log(np.tril(plan(2.0), -1).sum()), rel=1e-5)
