from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from exact_fit import comparisons, exact_fit

import bayesgait as bg
from bayesgait.runs import _arviz, _netcdf
from bayesgait.runs._arviz_adapter import _arviz as arviz

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape")


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    score = rng.normal(0, 1.5, (6, 1)) + rng.normal(0, 0.2, (200, 6, 1))
    return exact_fit(comparisons(items=6, pairs=20, annotators=3, answers=3), score=score)


@pytest.fixture(scope="module")
def data(fit):
    return fit.to_arviz(posterior_predictive=True, log_likelihood=True)


def test_summary_gives_the_scores_by_name(fit, data):
    summary = arviz().summary(data, var_names=["score"], kind="stats")
    for row in fit.scores().itertuples():
        assert float(summary.loc[f"score[{row.item}, score]", "mean"]) == pytest.approx(row.mean, abs=0.01)
    assert data["prior"]["score"].std("draw").mean() > 4 * data["posterior"]["score"].std("draw").mean()


def test_pointwise_groups_agree_with_predict(fit, data):
    rows = fit.predict(fit.labels.to_frame())
    chances, grades = rows.filter(like="p_").to_numpy(), np.arange(-3, 4)
    assert list(data["observed_data"]["label"].values) == list(rows["label"])
    likelihood = np.exp(data["log_likelihood"]["label"]).mean(("chain", "draw"))
    np.testing.assert_allclose(likelihood, chances[range(60), fit.labels.answer], rtol=1e-3)
    replicated = data["posterior_predictive"]["label"].mean(("chain", "draw"))
    np.testing.assert_allclose(replicated, chances @ grades, atol=0.4)


def test_memory_is_bounded_by_thinning_every_group_alike(fit, data, monkeypatch):
    monkeypatch.setattr(_arviz, "POINTWISE_NUMBERS", 60 * 50)
    monkeypatch.setattr(_arviz, "_PRIOR_DRAWS", 10)
    thin = fit.to_arviz(log_likelihood=True)
    for group, name in (("posterior", "score"), ("log_likelihood", "label")):
        np.testing.assert_allclose(thin[group][name], data[group][name][:, ::4], atol=1e-3)


def test_loo_of_classes_is_near_the_held_out_log_loss():
    simulation = bg.simulate.simulate_classes(items=100, annotators=[0.8] * 4, answers=3)
    fit = bg.fit(simulation.labels, config={"draws": 200})
    found = arviz().loo(fit.to_arviz(log_likelihood=True))
    log_loss = -float(found.elpd if hasattr(found, "elpd") else found.elpd_loo) / len(fit.labels)
    # Knowing the class, a label costs 0.72 nats; knowing two other labels, about 0.95; knowing nothing, 1.39.
    assert 0.8 < log_loss < 1.15


def test_the_stored_file_loses_large_variables_before_it_is_thinned(fit, monkeypatch):
    terms = fit.posterior.terms | {"transition": torch.rand(200, 3, 7, 7)}
    posterior = replace(fit.posterior, terms=terms)
    for limit, draws in ((20_000, 200), (700, 100)):
        monkeypatch.setattr(_netcdf, "_STORED_NUMBERS", limit)
        stored = _netcdf.posterior_tree(posterior)["posterior"]
        assert stored["score"].shape[1] == draws
        assert "transition" not in stored
        assert stored.attrs["left_out"].startswith("transition")


def test_large_grades_are_stored_as_they_are():
    table = pd.DataFrame({"item": list("abc"), "rating": [40001, 40002, 40003]})
    assert _netcdf.codes(bg.read_labels(table)).tolist() == [40001, 40002, 40003]
