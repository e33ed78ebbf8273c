"""These run under both generations of ArviZ, and need no torch: see .ci/arviz1."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
from scipy.stats import norm

from bayesgait.runs._arviz_adapter import _arviz, loo, native, untied

TREES = os.environ.get("BAYESGAIT_ARVIZ_TREES")


@pytest.fixture(scope="module")
def normal():
    """A normal mean with a flat prior, whose leave-one-out densities are known exactly."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal(30)
    means = values.mean() + rng.standard_normal(2000) / np.sqrt(30)
    exact = norm.logpdf(values, (values.sum() - values) / 29, np.sqrt(1 + 1 / 29))
    return means, norm.logpdf(values, means[:, None]), exact


def tree(means, log_likelihood):
    score = (("chain", "draw", "item"), np.stack([means, -means], 1)[None])
    pointwise = (("chain", "draw", "observation"), log_likelihood[None])
    return xarray.DataTree.from_dict(
        {
            "posterior": xarray.Dataset({"score": score}, {"item": np.array(["007", "é步"], dtype=object)}),
            "log_likelihood": xarray.Dataset({"label": pointwise}),
        }
    )


def total(found):
    return float(found.elpd if hasattr(found, "elpd") else found.elpd_loo)


def test_loo_matches_the_exact_answer(normal):
    _, log_likelihood, exact = normal
    found = loo(log_likelihood)
    np.testing.assert_allclose(found.elpd, exact, atol=0.03)
    assert found.elpd.sum() == pytest.approx(exact.sum(), abs=0.1)
    assert (found.pareto_k < found.good_k).all()


def test_a_label_that_decides_the_fit_has_a_high_k(normal):
    means, log_likelihood, _ = normal
    found = loo(np.column_stack([log_likelihood, -((means - means.mean()) ** 2) * 30]))
    assert found.pareto_k[-1] > found.good_k


def test_labels_with_tied_draws_keep_their_value(normal):
    _, log_likelihood, _ = normal
    floored = np.where(np.arange(2000) % 2, -1.0, -2.0)
    found = loo(np.column_stack([log_likelihood, np.full(2000, -0.25), np.zeros(2000), floored]))
    np.testing.assert_allclose(found.elpd[-3:], [-0.25, 0, -np.log(np.exp([1, 2]).mean())], atol=1e-3)
    assert (found.pareto_k < found.good_k).all()


def test_summary_and_loo_take_the_native_object(normal):
    means, log_likelihood, exact = normal
    with_constant = np.column_stack([log_likelihood, np.full(2000, -3.0)]).astype(np.float32)
    data = native(tree(means, untied(with_constant)))
    summary = _arviz().summary(data, kind="stats")
    assert list(summary.index) == ["score[007]", "score[é步]"]
    assert float(summary["mean"].iloc[0]) == pytest.approx(means.mean(), abs=0.01)
    assert total(_arviz().loo(data)) == pytest.approx(exact.sum() - 3, abs=0.1)


def test_the_adapter_imports_no_torch():
    code = "import sys, bayesgait.runs._arviz_adapter; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0


@pytest.mark.skipif(not TREES, reason="only .ci/arviz1 writes these; tests/runs covers the installed ArviZ")
@pytest.mark.filterwarnings("ignore:Estimated shape")
@pytest.mark.parametrize(("kind", "variable"), [("comparisons", "score"), ("classes", "accuracy")])
def test_summary_and_loo_take_a_real_fit(kind, variable):
    data = native(xarray.load_datatree(Path(TREES) / f"{kind}.nc", engine="h5netcdf"))
    summary = _arviz().summary(data)
    means = summary.loc[summary.index.str.startswith(f"{variable}["), "mean"].astype(float)
    np.testing.assert_allclose(
        means, data["posterior"][variable].mean(("chain", "draw")).values.ravel(), atol=0.06
    )
    own = loo(np.concatenate(data["log_likelihood"]["label"].values)).elpd.sum()
    assert total(_arviz().loo(data)) == pytest.approx(own, rel=0.01)


@pytest.mark.skipif(not TREES, reason="only .ci/arviz1 writes these")
@pytest.mark.parametrize(
    ("kind", "variable"), [("comparisons", "score_scale"), ("classes", "misleading_rate")]
)
def test_prior_sensitivity_takes_a_real_fit(kind, variable):
    """Eight items say little of their sd, and labels say nothing of how often everyone is wrong."""
    data = xarray.load_datatree(Path(TREES) / f"{kind}.nc", engine="h5netcdf")
    assert _arviz().psense(data, var_names=[variable], group="prior")[variable].min() > 0.03
