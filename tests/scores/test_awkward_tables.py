"""Tables at the edge of what can be fitted, each with its right answer."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesgait as bg
from bayesgait.core._runtime import isolated
from bayesgait.engines._elbo import log_joint
from bayesgait.scores.model._model import latent_sites
from bayesgait.simulate import simulate_comparisons


def table(rows):
    return pd.DataFrame(rows, columns=["first", "second", "annotator", "label"])


def scores(rows, **options):
    found = bg.fit(table(rows), **options).scores().set_index("item")
    assert np.isfinite(found[["mean", "sd", "lower", "upper", "ambiguity"]]).all(axis=None)
    return found


@pytest.mark.parametrize("seed", [0, 8])
def test_a_thousand_wins_give_finite_scores_the_right_way_up(seed):
    found = scores([("A", "B", "x", 1)] * 1000, seed=seed)
    assert 0 < found.loc["A", "lower"] < found.loc["A", "upper"] < 20


@pytest.mark.slow
def test_a_chain_has_its_ends_in_order_with_wide_intervals():
    names = [f"i{at:02}" for at in range(15)]
    found = scores([(high, low, "x", 1) for high, low in itertools.pairwise(names)], config={"draws": 800})
    assert found.index[[0, -1]].tolist() == ["i00", "i14"]
    assert (found["rank_upper"] - found["rank_lower"] >= 8).all()
    assert found["mean"].is_unique
    assert ((found["upper"] - found["lower"]) > found["mean"].max() - found["mean"].min()).all()


def test_three_items_get_three_scores_in_order():
    found = scores([("a", "b", "x", 1), ("a", "c", "x", 1), ("b", "c", "x", 1)])
    assert found.index.tolist() == ["a", "b", "c"]
    assert (found["mean"].diff().dropna() < -0.3).all()


def test_winners_listed_first_are_not_taken_for_a_lean():
    study = simulate_comparisons(items=20, annotators=["careful"] * 3, grades=2)
    rows = [
        (a, b, who, 1) if label > 0 else (b, a, who, 1) for a, b, who, _, label in study.labels.to_numpy()
    ]
    found = scores(rows).join(study.truth.set_index("item")["score"])
    assert found["mean"].corr(found["score"]) > 0.85


def test_an_item_never_compared_has_no_rank():
    found = scores([("a", "b", "x", 1), ("b", "c", "x", 1), ("c", "a", "x", -1), *[("z", "z", "x", 1)] * 3])
    assert found.index[-1] == "z"
    assert found.loc["z", "labels"] == 0
    assert found.loc["z", ["rank", "component"]].isna().all()
    assert abs(found.loc["z", "mean"]) < 0.3 * found.loc["z", "sd"]
    assert found["rank"].dropna().tolist() == [1, 2, 3]


def test_unconnected_groups_are_named_and_not_compared_confidently():
    rows = [(a, b, who, label) for a, b in ("ab", "cd") for who in "xyz" for label in (1, 1, 1, 0, -1) * 8]
    fit = bg.fit(table(rows))
    draws = fit.posterior.score_draws[..., 0]
    assert (draws[:, 0] - draws[:, 2]).std() > 2.5 * (draws[:, 0] - draws[:, 1]).std()
    assert "2 unconnected groups" in fit.summary()


def test_an_annotator_with_one_answer_is_uninformative():
    study = simulate_comparisons(items=25, annotators=["careful"] * 5)
    labels = study.labels.copy()
    labels.loc[labels["annotator"] == "a04", "label"] = 0
    labels.loc[labels["annotator"] == "a05", "label"] = 2
    found = bg.fit(labels, config={"draws": 200}).annotators()
    assert found["verdict"].tolist() == ["ok", "ok", "ok", "constant", "constant"]
    assert (found["reliability"][3:] < 0.3).all()


def test_only_ties_give_level_scores():
    found = scores([(a, b, who, 0) for a, b in ("ab", "bc", "ca") for who in "xyz"])
    assert (found["mean"].abs() < 0.2 * found["sd"]).all()


def test_a_single_row_leans_the_right_way_and_judges_nobody():
    fit = bg.fit(table([("a", "b", "x", -1)]))
    best = fit.scores().iloc[0]
    assert best["item"] == "b"
    assert best["lower"] < 0 < best["mean"]
    assert fit.annotators()["verdict"].tolist() == ["unsure"]


def test_two_steps_have_not_converged():
    with pytest.warns(bg.BayesgaitWarning, match="not converged"):
        fit = bg.fit(simulate_comparisons(items=8).labels, config={"svi": {"max_steps": 2}, "draws": 10})
    assert not fit.converged
    assert "not converged" in fit.summary()


ROWS = st.lists(
    st.tuples(st.sampled_from("abcd"), st.sampled_from("abcd"), st.sampled_from("xy"), st.integers(-2, 2)),
    max_size=12,
)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(ROWS, st.randoms(use_true_random=False))
def test_the_density_has_the_models_symmetries(rows, random):
    rows = [("a", "b", "x", 2), ("c", "d", "y", -2), ("a", "c", "x", 0), *rows]
    model = bg.models.ScoreModel(taste=False)

    def density(rows, **changed):
        return log_joint(model, sites | changed, model.prepare(bg.read_labels(table(rows)))).item()

    with isolated(len(rows)):
        found = latent_sites(model, model.prepare(bg.read_labels(table(rows))))
    sites = {name: site["value"] for name, site in found.items()}
    expected = pytest.approx(density(rows), rel=1e-4, abs=1e-2)
    assert density(random.sample(rows, len(rows))) == expected
    swapped = [(b, a, who, -label) for a, b, who, label in rows]
    assert density(swapped, offset=-sites["offset"], transition=sites["transition"].flip(1, 2)) == expected
    rename = dict(zip("abcd", "wvut", strict=True))
    renamed = [(rename[a], rename[b], who, label) for a, b, who, label in rows]
    assert (
        density(renamed, score=sites["score"].flip(0), log_ambiguity=sites["log_ambiguity"].flip(0))
        == expected
    )


@pytest.mark.slow
def test_fits_agree_when_rows_are_shuffled_renamed_and_swapped():
    labels = simulate_comparisons(items=15, annotators=["careful", "careful", "biased"]).labels
    moved = labels.sample(frac=1, random_state=0).rename(columns={"first": "second", "second": "first"})
    moved = moved.assign(
        label=-moved["label"], first=moved["first"].str[::-1], second=moved["second"].str[::-1]
    )
    one, other = (bg.fit(rows).scores().set_index("item") for rows in (labels, moved))
    other = other.set_axis(other.index.str[::-1]).loc[one.index]
    assert ((one["mean"] - other["mean"]).abs() < 0.4 * one["sd"]).all()
