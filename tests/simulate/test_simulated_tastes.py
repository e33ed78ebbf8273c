import numpy as np
import pandas as pd
import pytest

from bayesgait import InputError
from bayesgait.simulate import simulate_comparisons, simulate_ratings

CAREFUL = ["careful"] * 4


def residuals(study):
    """(items, annotators, repeats): ratings on a fine scale, in units of the scores, less the truth."""
    truth = study.truth.set_index("item")["score"]
    table = study.labels.sort_values(["item", "annotator"])
    seen = (table["rating"] - 51) * 4 / 102
    return (seen - table["item"].map(truth)).to_numpy().reshape(table["item"].nunique(), 4, -1)


def rated(**options):
    return simulate_ratings(items=3000, new_items=0, annotators=CAREFUL, grades=101, repeats=2, **options)


@pytest.mark.parametrize("taste", [0.0, 0.4])
def test_a_taste_lasts_over_repeats_and_is_not_shared(taste):
    study = rated(taste=taste)
    middling = np.abs(study.truth["score"].to_numpy()) < 0.5  # Far from the ends of the scale.
    left = residuals(study)[middling]
    assert np.mean(left[..., 0] * left[..., 1]) == pytest.approx(taste**2, abs=0.02)
    assert np.mean(left[:, 0] * left[:, 1]) == pytest.approx(0, abs=0.03)


def test_camps_take_opposite_sides_of_one_deviation():
    study = rated(camps=0.4)
    left = residuals(study)[np.abs(study.truth["score"].to_numpy()) < 0.5]
    side = np.where(study.annotators["camp"] == 1, 1, -1)
    assert side.sum() == 0
    np.testing.assert_allclose(
        left[..., 0].T @ left[..., 1] / len(left), 0.16 * np.outer(side, side), atol=0.04
    )


def test_a_taste_follows_an_item_from_pair_to_pair():
    def agreement(taste):
        """Between what one annotator makes of each item in two halves of the pairs, beyond another."""
        options = {"items": 100, "pairs": 4000, "annotators": ["careful"] * 2, "taste": taste}
        table = simulate_comparisons(**options).labels
        gap = table[::2].assign(label=table["label"].to_numpy()[::2] - table["label"].to_numpy()[1::2])
        return gap[:2000].groupby("first")["label"].mean().corr(-gap[2000:].groupby("second")["label"].mean())

    assert abs(agreement(0.0)) < 0.3
    assert agreement(0.7) > 0.8


def test_tastes_change_the_answers_and_nothing_else():
    plain, tasted = (simulate_comparisons(answers=3, inputs="features", taste=size) for size in (0, 1))
    assert (plain.labels["label"] != tasted.labels["label"]).mean() > 0.3
    pd.testing.assert_frame_equal(plain.test.drop(columns="label"), tasted.test.drop(columns="label"))
    pd.testing.assert_frame_equal(plain.features, tasted.features)


@pytest.mark.parametrize("options", [{"taste": -1}, {"camps": float("nan")}, {"repeats": 0}])
def test_impossible_sizes_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        simulate_ratings(**options)
