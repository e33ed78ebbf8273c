"""Planted truth comes back, the right way up."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesgait as bg
from bayesgait.simulate import simulate_comparisons, simulate_ratings

VERDICTS = ["ok"] * 5 + ["random", "reversed", "biased", "narrow"]


def correlation(scores, study):
    joined = scores.merge(study.truth, on=["item", "attribute"])
    return joined["mean"].corr(joined["score"])


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(at, marks=pytest.mark.slow) for at in range(4, 8))]
)
def test_scores_are_the_right_way_up_among_bad_annotators(seed):
    habits = ["careful", "careful", "noisy", "reversed", "random", "random"]
    grades = [2, 3, 5, 7][seed % 4]
    study = simulate_comparisons(items=25, annotators=habits, grades=grades, seed=seed)
    fit = bg.fit(study.labels, seed=seed, config={"draws": 100})
    assert fit.converged
    assert len(fit.labels.scale) == grades
    assert correlation(fit.scores(), study) > 0.85
    assert fit.annotators()["verdict"][3] == "reversed"


@pytest.mark.parametrize("simulate", [simulate_comparisons, simulate_ratings])
def test_every_habit_gets_its_verdict(simulate):
    study = simulate(items=50, attributes=["posture", "cadence", "arm_swing"])
    fit = bg.fit(study.labels, config={"draws": 200})
    table = fit.annotators()
    assert table["verdict"].tolist() == VERDICTS
    assert (table["attribute"] == "all").all()
    assert table["reliability"].idxmin() == 5
    assert table["reliability"][0] > table["reliability_upper"][4]
    assert correlation(fit.scores(), study) > 0.95


@pytest.mark.slow
def test_boundaries_and_matrices_are_recovered():
    rng = np.random.default_rng(0)
    score, count = rng.normal(0, 2, 20), 12_000
    matrices = np.stack([np.eye(5)] * 5 + [0.6 * np.eye(5) + 0.4 * np.eye(5)[0]])
    first, second, who = (
        rng.integers(20, size=count),
        rng.integers(20, size=count),
        rng.integers(6, size=count),
    )
    seen = np.searchsorted([-3, -1, 1, 3], score[first] - score[second] + np.sqrt(2) * rng.normal(size=count))
    label = (matrices[who, seen].cumsum(1) < rng.random((count, 1))).sum(1) - 2
    table = pd.DataFrame({"first": first, "second": second, "annotator": who, "label": label})
    fit = bg.fit(table, config={"draws": 100, "svi": {"batch_size": 6000}})
    np.testing.assert_allclose(fit.posterior.terms["boundaries"].mean(0)[0], [-3, -1, 1, 3], rtol=0.12)
    np.testing.assert_allclose(fit.posterior.terms["transition"].mean(0), matrices, atol=0.15)
    np.testing.assert_allclose(fit.scores().sort_values("item")["mean"], score - score.mean(), atol=0.45)
    curve = fit.response_curves([20.0]).query("annotator == 5 and answer == -2").iloc[0]
    assert curve["probability"] == pytest.approx(0.4, abs=0.08)


def test_habits_can_differ_by_attribute():
    study = simulate_comparisons(items=25, annotators=["careful"] * 4, attributes=["cadence", "posture"])
    labels = study.labels.copy()
    labels.loc[(labels["annotator"] == "a02") & (labels["attribute"] == "posture"), "label"] *= -1
    fit = bg.fit(labels, config={"draws": 100, "scores": {"per_attribute": True}})
    flagged = fit.annotators().query("verdict != 'ok'")
    assert flagged[["annotator", "attribute", "verdict"]].to_numpy().tolist() == [
        ["a02", "posture", "reversed"]
    ]
    assert bg.evaluate(fit, labels)["log_loss"] < 1.1


@pytest.mark.slow
def test_features_score_new_items_with_honest_intervals():
    # With far fewer judged items, one fit's coverage is a matter of luck: see inference/calibration.py.
    study = simulate_comparisons(items=300, new_items=200, annotators=["careful"] * 3, inputs="features")
    fit = bg.fit(study.labels, features=study.features, config={"draws": 200})
    table = fit.predict(features=study.features).merge(study.truth)
    seen, new = table[table["seen"]], table[~table["seen"]]
    assert (new["split"] == "test").all()
    assert new["mean"].corr(new["score"]) > 0.9
    truth = np.polyval(np.polyfit(seen["score"], seen["mean"], 1), new["score"])
    assert 0.8 < ((new["lower"] < truth) & (truth < new["upper"])).mean() < 0.98
    assert new["sd"].mean() > seen["sd"].mean()
    assert new["unfamiliar"].mean() < 0.15
    far = study.features.tail(5).set_index("item").add(30).reset_index()
    assert fit.predict(features=far)["unfamiliar"].all()
    assert fit.scores().query("labels == 0")["rank"].isna().sum() == 200
    found = bg.evaluate(fit, study.test)
    assert found["log_loss"] < found["frequency_log_loss"] - 0.4


def test_a_similarity_matrix_serves_as_features():
    study = simulate_comparisons(items=40, annotators=["careful"] * 3, inputs="features")
    features = study.features.set_index("item")
    similarity = (features @ features.T).rename_axis(index="item", columns=None)
    fit = bg.fit(study.labels, kernel=similarity.iloc[:40, :40].reset_index(), config={"draws": 100})
    assert correlation(fit.predict(kernel=similarity.iloc[40:, :40].reset_index()), study) > 0.85


@pytest.mark.slow
def test_nuts_agrees_with_quadrature():
    """Two items and nothing else unknown but their scale: the posterior of the difference is one integral."""
    table = pd.DataFrame({"first": "a", "second": "b", "label": [1] * 9 + [-1] * 3})
    off = dict.fromkeys(["ambiguity", "offset", "transitions"], False)
    config = {"scores": off, "nuts": {"warmup": 30, "draws": 200, "max_tree_depth": 4}}
    grid, scales = np.linspace(-6, 6, 601), stats.lognorm(0.7, scale=1.5).ppf(np.linspace(0.001, 0.999, 500))
    prior = stats.norm(0, np.sqrt(2) * scales[:, None]).pdf(grid).mean(0)
    density = prior * stats.binom.pmf(9, 12, stats.norm.cdf(grid / np.sqrt(2)))
    mean = np.average(grid, weights=density)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=density))
    for engine in ("svi", "nuts"):
        fit = bg.fit(table, engine=engine, config=config)
        difference = -fit.posterior.score_draws[..., 0].diff()
        assert difference.mean().item() == pytest.approx(mean, abs=0.12)
        assert difference.std().item() == pytest.approx(sd, rel=0.2)
    assert "R-hat" in fit.summary()


def test_a_surprising_label_or_two_does_not_make_an_annotator_erratic():
    study = simulate_comparisons(items=30, new_items=0, pairs=300, annotators=["noisy"] * 3, grades=3)
    passing = study.labels.index[::3]
    study.labels.loc[passing, "annotator"] = [f"passer{at // 2}" for at in range(len(passing))]
    table = bg.fit(study.labels, config={"chains": {"max_sweeps": 0}, "draws": 100}).annotators()
    passers, typical = table.query("labels <= 2"), table.query("labels > 2")["reliability"].mean()
    assert (passers["reliability"] < 0.6 * typical).mean() < 0.02


def test_a_lean_and_a_narrow_scale_are_learned_as_offset_and_width():
    study = simulate_comparisons(items=40, new_items=0, pairs=160)
    fit = bg.fit(study.labels, config={"chains": {"max_sweeps": 0}, "draws": 100})
    found = fit.annotators().merge(study.annotators).set_index("habit")
    careful = found.loc["careful"].mean(numeric_only=True)
    assert found.loc["biased", "offset"] > 1
    assert found.loc["biased", "reliability"] > careful["reliability"] - 0.08
    assert found.loc["narrow", "width"] > 2 * careful["width"]
