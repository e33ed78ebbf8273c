import itertools

import numpy as np
import pytest
import torch
from scipy import stats

from bayesgait.scores.model import _bins

CUTS = np.array([-3.0, -1.5, -0.5, 0.5, 1.5, 3.0])


def scipy_log_bins(edges):
    bounds = np.concatenate([[-np.inf], edges, [np.inf]])
    found = []
    for low, high in itertools.pairwise(bounds):
        big, small = (
            (stats.norm.logsf(low), stats.norm.logsf(high)) if low > 0 else stats.norm.logcdf([high, low])
        )
        found.append(big + np.log1p(-np.exp(small - big)))
    return np.array(found)


@pytest.mark.parametrize("mean", [0.0, 0.7, -4.0, 12.0, -40.0, 300.0])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_bins_match_scipy_far_into_the_tails(mean, dtype):
    edges = (CUTS - mean) / 1.3
    expected = scipy_log_bins(edges)
    logs = _bins.log_bin_probabilities(torch.tensor(edges, dtype=dtype))
    np.testing.assert_allclose(logs, expected, rtol=2e-5, atol=1e-6)
    plain = _bins.bin_probabilities(torch.tensor(edges, dtype=dtype))
    np.testing.assert_allclose(plain, np.exp(expected), atol=2e-7)


@pytest.mark.parametrize("mean", [0.3, -8.0, 50.0, -1e4])
def test_gradients_hold_in_the_tails(mean):
    step = 1e-4 * max(1, abs(mean) / 100)
    expected = (scipy_log_bins(CUTS - mean - step) - scipy_log_bins(CUTS - mean + step)) / (2 * step)
    found = torch.autograd.functional.jacobian(
        lambda at: _bins.log_bin_probabilities(torch.tensor(CUTS, dtype=torch.float32) - at),
        torch.tensor(mean),
    )
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


def test_boundaries_are_symmetric_and_a_forced_choice_has_no_tie_bin():
    margins = torch.tensor([0.5, 1.5])
    assert _bins.symmetric_boundaries(margins, tie=True).tolist() == [-1.5, -0.5, 0.5, 1.5]
    assert _bins.symmetric_boundaries(margins, tie=False).tolist() == [-1.5, -0.5, 0, 0.5, 1.5]
    assert _bins.symmetric_boundaries(margins[:0], tie=False).tolist() == [0]


def test_transitions_multiply_from_the_right():
    rng = np.random.default_rng(0)
    bins, matrices = rng.dirichlet(np.ones(3), (2, 5)), rng.dirichlet(np.ones(3), (2, 4, 3))
    habit, answer = np.array([3, 0, 0, 1, 2]), np.array([0, 2, 1, 1, 2])
    expected = np.einsum("sny,snyl->snl", bins, matrices[:, habit])
    given = (torch.tensor(bins).movedim(-1, 0), torch.tensor(matrices), torch.tensor(habit))
    np.testing.assert_allclose(_bins.answer_probabilities(*given), expected)
    np.testing.assert_allclose(
        _bins.answer_probability(*given, torch.tensor(answer)), expected[:, range(5), answer]
    )


@pytest.mark.filterwarnings("error")
def test_log_probabilities_batch_over_chains_without_a_warning():
    edges = torch.randn(3, 4, 5).mul(8).sort(1)[0].requires_grad_()
    batched = torch.vmap(_bins.log_bin_probabilities)(edges)
    looped = torch.stack([_bins.log_bin_probabilities(chain) for chain in edges])
    torch.testing.assert_close(batched, looped)
    torch.testing.assert_close(*(torch.autograd.grad(logs.sum(), edges)[0] for logs in (batched, looped)))
