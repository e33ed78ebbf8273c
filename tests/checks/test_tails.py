import numpy as np
import pytest
from scipy.stats import norm, poisson

from bayesgait.checks._alarms import LEVEL, TOO_FEW, Family, judge, skipped


def family(observed, replicated, step, **options):
    observed = np.atleast_1d(observed).astype(float)
    return Family(
        "test", np.full(len(observed), 100), np.vstack([observed, replicated]), reach=100 * step, **options
    )


def test_a_smooth_statistic_has_the_normal_tail():
    replicated = norm.ppf(np.linspace(0, 1, 20_002)[1:-1])[:, None].repeat(3, 1)
    table = judge([family([0.5, -2, 5], replicated, 1e-4, keys={"detail": [0, 1, 2]})]).sort_values("detail")
    np.testing.assert_allclose(table["tail"], 2 * norm.sf([0.5, 2, 5]), rtol=0.03)
    np.testing.assert_allclose(table[["lower", "upper"]], [[-1.645, 1.645]] * 3, atol=0.01)
    assert list(table["alarm"]) == [False, False, True]


@pytest.mark.parametrize(("rate", "count"), [(0.1, 3), (1, 7), (10, 25)])
def test_a_small_count_has_the_poisson_tail(rate, count):
    replicated = poisson.ppf(np.linspace(0, 1, 20_002)[1:-1], rate)[:, None]
    tail = judge([family(count, replicated, 1.0, one_sided=True)])["tail"][0]
    assert 0.5 < tail / poisson.sf(count - 1, rate) < 3


@pytest.mark.parametrize("rate", [0.05, 2, 50])
def test_three_thousand_checks_rarely_raise_any_alarm(rate):
    rng = np.random.default_rng(0)
    runs = [rng.poisson(rate, (51, 3000)) for _ in range(40)]
    alarms = [judge([family(counts[0], counts[1:], 1.0)])["alarm"].any() for counts in runs]
    assert np.mean(alarms) <= LEVEL


def test_one_misfit_among_three_thousand_is_found():
    counts = np.random.default_rng(0).poisson(20, (101, 3000))
    counts[0, 1234] = 60
    table = judge([family(counts[0], counts[1:], 1.0, keys={"annotator": np.arange(3000)})])
    assert list(table.loc[table["alarm"], "annotator"]) == [1234]


def test_heavy_tails_are_judged_by_the_replicates_own_worst():
    draws = np.random.default_rng(0).standard_t(2, (20, 101, 300))
    alarms = [judge([family(run[0], run[1:], 1e-3)])["alarm"].any() for run in draws]
    assert np.mean(alarms) <= 2 * LEVEL


def test_statuses():
    noise = np.random.default_rng(0).normal(0, 1e-4, (100, 1))
    outcomes = [family(0.01, noise, 1e-6), family(-1, noise, 1e-6, one_sided=True), skipped("x", TOO_FEW)]
    table = judge(outcomes)
    assert list(table["status"]) == ["negligible", "ok", "too few labels"]
    assert not table["alarm"].any()
    assert np.isnan(table["tail"][2])
