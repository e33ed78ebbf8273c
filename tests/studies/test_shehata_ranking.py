from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from bayesgait.core._labels import make_labels
from bayesgait.shehata._pairs import Pairs

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "inference")
    from _shehata_ranking import RankingObjective, dra, greedy_thresholds, ranknet, sqcl

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (ranknet, [0.474077, 0.974077, 0.724077, 0.126928, 1.126928]),
        (dra, [0.5, 1.5, 0.125, 0, 2]),
        (sqcl, [0.125, 1.125, 0.125, 0, 2]),
    ],
)
def test_losses_by_hand(loss, expected):
    found = loss(torch.tensor([0.5, 0.5, 0.5, -2, -2]), torch.tensor([1.0, -1, 0, -1, 0]))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_each_annotator_and_the_majority_have_their_own_network():
    rows = [("a", "b", "x", 3), ("b", "a", "y", -3), ("a", "b", "z", 0)]
    labels = make_labels("comparisons", pd.DataFrame(rows, columns=["first", "second", "annotator", "label"]))
    scores_of_a = torch.tensor([0.25, -1.0, 0.5, 3.0])
    outputs = torch.stack([scores_of_a, torch.zeros(4)], 1)[None, :, None]
    found = RankingObjective(dra, labels, CPU)(outputs, Pairs(labels).whole(CPU))
    assert found.tolist() == [[0.75, 2, 0.5, 4.5]]


def test_thresholds_separate_what_can_be_separated():
    differences, answers = np.array([5.0, -3, 0, 1, -2, 9]), np.array([4, 0, 2, 2, 0, 4])
    np.testing.assert_array_equal(
        np.searchsorted(greedy_thresholds(differences, answers, 5), differences), answers
    )


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_match_brute_force_on_noisy_labels(seed):
    rng = np.random.default_rng(seed)
    differences = rng.normal(size=80).round(1)
    answers = np.searchsorted([-0.3, 0.9], differences + rng.normal(scale=0.5, size=80))

    def right(cuts):
        return (np.searchsorted(cuts, differences) == answers).sum()

    best = max(map(right, combinations_with_replacement([-9, *np.unique(differences)], 2)))
    assert right(greedy_thresholds(differences, answers, 3)) == best
