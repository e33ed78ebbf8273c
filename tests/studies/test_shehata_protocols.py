from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesgait.core._errors import InputError
from bayesgait.core._labels import make_labels

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "inference")
    from _shehata_protocols import pair_split, walker_folds


def judged_twice(first, second):
    """The second annotator sees each pair the other way round."""
    table = {"first": np.r_[first, second], "second": np.r_[second, first], "label": 1}
    return make_labels("comparisons", pd.DataFrame(table).assign(annotator=np.repeat(["x", "y"], len(first))))


def walkers(labels, rows):
    return set(labels.item[rows]) | set(labels.second[rows])


def test_six_folds_have_the_papers_sizes_and_no_walker_on_both_sides():
    ring = np.random.default_rng(0).permutation(1200)
    labels, tested = judged_twice(ring, np.roll(ring, 1)), []
    for train, test in walker_folds(labels, seed=0, most_pairs=(800, 100)):
        assert (train.sum(), test.sum()) == (2 * 800, 2 * 100)
        assert not walkers(labels, train) & walkers(labels, test)
        tested += walkers(labels, test)
    assert len(tested) == len(set(tested)) > 600


def test_folds_of_a_random_graph_keep_walkers_apart_and_depend_on_the_seed():
    labels = judged_twice(*np.random.default_rng(0).integers(120, size=(2, 200)))
    folds = walker_folds(labels, seed=0)
    assert len(folds) == 6
    assert not any(walkers(labels, train) & walkers(labels, test) for train, test in folds)
    assert not np.array_equal(folds, walker_folds(labels, seed=1))


def test_1200_pairs_split_into_1080_and_120_with_their_labels():
    train, test = pair_split(judged_twice(*np.arange(2400).reshape(2, -1)), seed=0)
    assert (train.sum(), test.sum(), (train & test).sum()) == (2 * 1080, 2 * 120, 0)
    np.testing.assert_array_equal(test[:1200], test[1200:])


@pytest.mark.parametrize("protocol", [walker_folds, pair_split])
def test_one_pair_cannot_be_split(protocol):
    with pytest.raises(InputError, match=r"too few|at least two"):
        protocol(judged_twice([0], [1]), seed=0)
