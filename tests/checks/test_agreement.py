import krippendorff
import numpy as np
import pandas as pd
import pytest

from bayesgait.checks._alpha import krippendorff_alpha
from bayesgait.core._labels import make_labels


def sheet(seed, grades=5):
    """(annotators, questions) noisy grades from 0, with gaps."""
    rng = np.random.default_rng(seed)
    values = np.clip(rng.integers(grades, size=40) + rng.integers(-1, 2, (4, 40)), 0, grades - 1)
    return np.where(rng.random(values.shape) < 0.4, np.nan, values)


def rows(values):
    annotator, item = np.nonzero(~np.isnan(values))
    return pd.DataFrame({"item": item, "annotator": annotator, "label": values[annotator, item].astype(int)})


def test_classes_match_the_library():
    expected = krippendorff.alpha(sheet(0), level_of_measurement="nominal")
    assert krippendorff_alpha(make_labels("classes", rows(sheet(0)))) == pytest.approx([expected])


def test_ratings_match_the_library_for_each_attribute():
    table = pd.concat(rows(sheet(seed)).assign(attribute=seed) for seed in (1, 2))
    labels = make_labels("ratings", table.rename(columns={"label": "rating"}))
    expected = [krippendorff.alpha(sheet(seed), level_of_measurement="ordinal") for seed in (1, 2)]
    assert krippendorff_alpha(labels) == pytest.approx(expected)


def test_comparisons_count_in_both_orders_whichever_was_shown():
    values = sheet(3) - 2
    table = rows(values)
    left, right = "a" + table["item"].astype(str), "b" + table["item"].astype(str)
    swap = np.random.default_rng(0).random(len(table)) < 0.5
    table = table.assign(
        first=right.where(swap, left), second=left.where(swap, right), label=table.label * (1 - 2 * swap)
    )
    itself = pd.DataFrame({"first": "a0", "second": "a0", "annotator": [0, 1], "label": [2, -2]})
    expected = krippendorff.alpha(np.hstack([values, -values]), level_of_measurement="ordinal")
    labels = make_labels("comparisons", pd.concat([table, itself]))
    assert krippendorff_alpha(labels) == pytest.approx([expected])


def test_repeating_oneself_is_not_agreement():
    table = rows(sheet(4))
    repeated = pd.concat([table, table[table.annotator == 0]])
    once, twice = (krippendorff_alpha(make_labels("classes", t)) for t in (table, repeated))
    assert twice == pytest.approx(once)
    assert np.isnan(krippendorff_alpha(make_labels("classes", repeated[repeated.annotator == 0])))


def test_replicated_answers_are_scored_one_by_one():
    labels = make_labels("classes", rows(sheet(5)))
    alpha = krippendorff_alpha(labels, np.stack([labels.answer, labels.item % 5]))
    assert alpha == pytest.approx(np.array([krippendorff_alpha(labels), [1]]))
