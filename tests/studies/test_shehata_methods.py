from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from bayesgait.core._labels import make_labels
from bayesgait.core._settings._paper import PaperSettings
from bayesgait.shehata._pairs import Pairs

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "inference")
    from _shehata_baselines import METHODS, Search, run_method
    from _shehata_protocols import pair_split

RECIPE = PaperSettings(hidden=(8,), batch_size=200).for_grades(3)


@pytest.fixture(scope="module")
def task():
    """Two attributes, each a column of the inputs; annotator z reverses the scale; sides are shuffled."""
    rng = np.random.default_rng(0)
    inputs, rows = rng.normal(size=(90, 2)), []
    for pair in rng.integers(90, size=(200, 2)):
        for annotator, way in (("x", 1), ("y", 1), ("z", -1)):
            first, second = rng.permutation(pair)
            grades = way * (np.searchsorted([-0.6, 0.6], inputs[first] - inputs[second]) - 1)
            rows += [
                (first, second, annotator, name, grade) for name, grade in zip("pq", grades, strict=True)
            ]
    labels = make_labels(
        "comparisons", pd.DataFrame(rows, columns=["first", "second", "annotator", "attribute", "label"])
    )
    train, test = (labels.select(rows) for rows in pair_split(labels, seed=0, share=0.3))
    return train, test, torch.tensor(inputs[list(labels.items)], dtype=torch.float32)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_learns_the_majority_and_all_but_one_learn_a_reversed_annotator(task, name):
    test, search = (
        task[1],
        Search(rates=(0.01,), steps=50, layer_rate=0.15),
    )
    found, pairs = run_method(name, *task, recipe=RECIPE, search=search, seed=0), Pairs(task[1])
    assert (found.common == pairs.majority).mean() > 0.7
    assert np.corrcoef(found.expected, pairs.majority)[0, 1] > 0.8
    reversed_ = (found.own == test.answer)[test.annotator == 2].mean()
    assert reversed_ < 0.4 if name == "sinkhorn" else reversed_ > 0.7


def test_tuning_keeps_the_better_rate_in_either_order(task):
    def accuracy(*rates):
        found = run_method("sqcl", *task, recipe=RECIPE, search=Search(rates=rates, steps=30), seed=0)
        return (found.own == task[1].answer).mean()

    assert min(accuracy(0.01, 1e-9), accuracy(1e-9, 0.01)) > 0.8 > accuracy(1e-9)
