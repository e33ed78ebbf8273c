import numpy as np
import pandas as pd
import pytest
from exact_fit import answered, comparisons, exact_fit

import bayesgait as bg


@pytest.fixture(scope="module")
def fits():
    """The truth with a little doubt about it, and the same with its scores shrunk too far."""
    rng, labels = np.random.default_rng(0), comparisons(items=10, pairs=40, annotators=3, answers=3)
    score = rng.normal(0, 1.5, (10, 1)) + rng.normal(0, 0.05, (200, 10, 1))
    good = exact_fit(labels, score=score)
    return good, exact_fit(good.labels, score=0.2 * score, sample=False)


def test_the_better_fit_ranks_first_with_importance_samplings_elpd(fits):
    good, poor = fits
    table = bg.compare({"poor": poor, "good": good})
    assert list(table["run"]) == ["good", "poor"]
    pointwise = []
    for fit in fits:
        chances = fit.posterior.label_probabilities(fit.labels, slice(None)).numpy()[
            :, range(120), fit.labels.answer
        ]
        pointwise.append(-np.log((1 / chances).mean(0)))
    np.testing.assert_allclose(table["elpd"], np.sum(pointwise, 1), atol=0.05)
    assert table["difference_se"][1] == pytest.approx(
        np.std(pointwise[0] - pointwise[1]) * 120**0.5, rel=0.01
    )
    assert table["reliable"].all()


def test_rows_in_another_order_are_lined_up(fits):
    good = fits[0]
    shuffled = good.labels.select(np.random.default_rng(0).permutation(120))
    table = bg.compare([good, exact_fit(shuffled, score=good.posterior.terms["score"].numpy(), sample=False)])
    assert table["difference_se"].max() < 1e-4


def test_a_failed_diagnostic_is_a_warning(fits):
    vague = exact_fit(fits[0].labels, score=np.random.default_rng(0).normal(0, 2, (200, 10, 1)), sample=False)
    with pytest.warns(bg.BayesgaitWarning, match="unreliable for vague"):
        table = bg.compare({"good": fits[0], "vague": vague})
    assert list(table["reliable"]) == [True, False]


def test_other_labels_and_point_estimates_are_refused(fits):
    good = fits[0]
    with pytest.raises(bg.InputError, match="different labels"):
        bg.compare([good, answered(good, good.labels.answer[::-1].copy())])
    with pytest.raises(bg.InputError, match="point estimate"):
        bg.compare([good, exact_fit(good.labels, draws=1, sample=False)])


def test_the_command(fits, cli, tmp_path):
    for name, fit in zip(("good", "poor"), fits, strict=True):
        fit.save(tmp_path / name)
    result = cli("compare", tmp_path / "poor", tmp_path / "good", "--out", tmp_path / "ranks.csv")
    assert "good predicts better than" in result.stdout
    assert pd.read_csv(tmp_path / "ranks.csv")["run"][0].endswith("good")


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
def test_each_run_is_refitted_with_its_own_kind_of_inputs(fits):
    labels, quick = fits[0].labels, {"chains": {"max_sweeps": 0}, "svi": {"max_steps": 5}, "draws": 50}
    points, ids = np.random.default_rng(0).normal(size=(10, 2)), pd.Index(labels.items, name="item")
    features = pd.DataFrame(points, ids, ["x", "y"]).reset_index()
    kernel = pd.DataFrame(points @ points.T + np.eye(10), ids, ids.astype(str).tolist()).reset_index()
    inputs = {"features": features, "kernel": kernel}
    runs = {kind: bg.fit(labels, **{kind: own}, config=quick) for kind, own in inputs.items()}
    assert set(bg.compare(runs, by="item", folds=2, **inputs)["run"]) == set(inputs)


def test_inputs_that_no_run_had_are_refused(fits):
    with pytest.raises(bg.InputError, match="No run was fitted with 'features'"):
        bg.compare(fits, by="item", features="features.csv")
