"""Tables on which a confident answer would be wrong, each over several seeds."""

import warnings

import numpy as np
import pandas as pd
import pytest

import bayesgait as bg
from bayesgait.simulate import simulate_comparisons, simulate_ratings

QUICK = {"draws": 100, "chains": {"max_sweeps": 0}}
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))]


def spearman(fit, study):
    both = fit.scores().merge(study.truth)
    return both["mean"].corr(both["score"], method="spearman")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_three_who_see_are_found_among_seven_who_guess(seed):
    habits = ["noisy", "noisy", "reversed", *["random"] * 7]
    study = simulate_comparisons(items=30, pairs=600, answers=1, annotators=habits, seed=seed)
    with pytest.warns(bg.BayesgaitWarning, match="which way is up"):  # Two against one is no safe majority.
        fit = bg.fit(study.labels, seed=seed, config={"draws": 200})
    assert spearman(fit, study) > 0.8
    verdicts = fit.annotators()["verdict"]
    assert verdicts[:3].tolist() == ["ok", "ok", "reversed"]
    assert "ok" not in set(verdicts[3:])
    assert (verdicts[3:] == "random").sum() >= 4


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("simulate", [simulate_comparisons, simulate_ratings])
def test_guesses_hold_no_signal(simulate, seed):
    with pytest.warns(bg.BayesgaitWarning, match="no signal"):
        fit = bg.fit(simulate(items=30, annotators=["random"] * 6, seed=seed).labels, config=QUICK)
    assert "ok" not in set(fit.annotators()["verdict"])
    assert "CAUTION: The labels hold no signal" in fit.summary()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("simulate", [simulate_comparisons, simulate_ratings])
def test_an_even_split_is_reported_and_one_trusted_annotator_settles_it(simulate, seed):
    study = simulate(items=20, annotators=["careful", "reversed"] * 3, seed=seed)
    with pytest.warns(bg.BayesgaitWarning, match="cannot tell which way is up.*--trust"):
        bg.fit(study.labels, config=QUICK)
    with warnings.catch_warnings(action="error", category=bg.BayesgaitWarning):
        assert spearman(bg.fit(study.labels, trust="a01", config=QUICK), study) > 0.9
        assert spearman(bg.fit(study.labels, trust=["a02"], config=QUICK), study) < -0.9
    with pytest.raises(bg.InputError, match="no annotator 'a7' to trust"):
        bg.fit(study.labels, trust="a7")


@pytest.mark.parametrize("seed", SEEDS)
def test_panels_that_share_nothing_are_said_to_be_unlinked(seed):
    table = simulate_ratings(items=16, annotators=["careful"] * 3, seed=seed).labels
    table["annotator"] += np.where(table["item"] > "walk008", "B", "A")
    with pytest.warns(bg.BayesgaitWarning, match="2 panels that share no item"):
        fit = bg.fit(table, config=QUICK)
    assert fit.scores()["component"].value_counts().tolist() == [8, 8]
    with pytest.warns(bg.BayesgaitWarning, match="only the prior"):
        fit.probability_above("walk001", "walk016")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("paired", [False, True])
def test_sixty_attributes_keep_their_scores_in_bounds(paired, seed):
    simulate = simulate_comparisons if paired else simulate_ratings
    parts = [
        simulate(
            items=12, new_items=0, annotators=["noisy"] * 3, grades=5, seed=60 * seed + at
        ).labels.assign(attribute=at)
        for at in range(60)
    ]
    fit = bg.fit(pd.concat(parts), seed=seed, config=QUICK)
    assert fit.converged
    assert 1 < fit.scores()["mean"].abs().max() < 6


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fit_of_other_items_does_not_colour_a_new_cohort(seed):
    old, new = (
        simulate_ratings(items=20, annotators=["careful"] * 4, seed=seed + at).labels for at in (0, 9)
    )
    new = new.assign(item="next " + new["item"])
    with warnings.catch_warnings(action="ignore"):
        warm = bg.fit(new, start=bg.fit(old, config=QUICK), config=QUICK)
    pd.testing.assert_frame_equal(warm.annotators(), bg.fit(new, config=QUICK).annotators())


@pytest.mark.slow
def test_widths_do_not_jump_with_the_number_of_annotators():
    labels = simulate_comparisons(items=100, pairs=2000, answers=1, annotators=["noisy"] * 2).labels

    def width(annotators):
        shared_out = labels.assign(annotator=np.arange(len(labels)) % annotators)
        return bg.fit(shared_out, config={"draws": 400, "chains": {"warmup": 50}}).scores()["sd"].mean()

    assert width(420) == pytest.approx(width(400), rel=0.12)
