import numpy as np
import pytest
import torch
from scipy import integrate, stats

from bayesgait.classes._argmax import argmax_probabilities
from bayesgait.classes.ep._moments import tilt, tilt_rate


def tensor(values):
    return torch.tensor(np.array(values), dtype=torch.float64)


@pytest.mark.parametrize("ratio", [1, 10, 100, 0.1])
@pytest.mark.parametrize("gap", [0.0, 0.7, -3.0])
def test_two_classes_give_the_probit_however_their_sds_differ(ratio, gap):
    sd = np.array([1.0, ratio])
    found = argmax_probabilities(tensor([gap * np.hypot(*sd), 0.0]), tensor(sd**2))
    assert found[0].item() == pytest.approx(stats.norm.cdf(gap), abs=1e-5)


@pytest.mark.parametrize("classes", [4, 50])
def test_many_classes_agree_with_adaptive_quadrature(classes):
    random = np.random.default_rng(classes)
    mean, sd = random.normal(size=classes), np.exp(random.uniform(-2, 0.5, classes))
    found = argmax_probabilities(tensor(mean), tensor(sd**2)).numpy()
    for winner in np.argsort(-found)[:3]:
        rest = np.arange(classes) != winner

        def integrand(z, winner=winner, rest=rest):
            return (
                stats.norm.pdf(z) * stats.norm.cdf(mean[winner] + sd[winner] * z, mean[rest], sd[rest]).prod()
            )

        assert found[winner] == pytest.approx(integrate.quad(integrand, -8, 8, limit=200)[0], abs=1e-5)


def test_the_gradient_ignores_the_grid_and_is_still_right():
    mean = tensor([[0.3, -0.5, 0.1]]).requires_grad_()
    variance = tensor([[1.0, 0.05, 0.4]]).requires_grad_()
    assert torch.autograd.gradcheck(argmax_probabilities, (mean, variance), atol=1e-5)


@pytest.mark.parametrize(
    ("sd", "weights", "rate"),
    [
        ((1, 0.7, 1.3), (0.9, 0.05, 0.2), 0.1),
        ((0.15, 1.5, 0.5), (0.01, 0.02, 1), 0.02),
        ((1, 1, 1), (0, 1, 0), 0),
    ],
)
def test_tilted_moments_match_brute_force(sd, weights, rate):
    mean, sd, weights = np.array([0.4, -0.3, 0.0]), np.array(sd, float), np.array(weights, float)
    scores = mean + sd * stats.norm.ppf(stats.qmc.Sobol(3, seed=0).random_base2(19))
    winner = scores.argmax(1)
    factor = (1 - rate) * weights[winner] + rate * weights.mean()
    centre = np.average(scores, axis=0, weights=factor)
    joint = weights * ((1 - rate) * np.bincount(winner) / len(winner) + rate / 3)

    found = tilt(tensor([mean]), tensor([sd**2]), tensor([rate]), tensor([weights]).log())
    assert found.log_normaliser.item() == pytest.approx(np.log(factor.mean()), abs=2e-3)
    np.testing.assert_allclose(found.mean[0], centre, atol=2e-3)
    np.testing.assert_allclose(found.variance[0], np.average((scores - centre) ** 2, 0, factor), rtol=5e-3)
    np.testing.assert_allclose(found.probabilities[0], joint / joint.sum(), atol=1e-3)
    assert found.outlier.item() == pytest.approx(rate * weights.mean() / factor.mean(), abs=1e-3)


def test_the_beta_site_matches_the_tilted_rate():
    a, b, regular, outlying = 1.5, 7.0, 0.02, 0.3

    def moment(power):
        def tilted(rho):
            return rho**power * stats.beta.pdf(rho, a, b) * ((1 - rho) * regular + rho * outlying)

        return integrate.quad(tilted, 0, 1)[0]

    outlier = a / (a + b) * outlying / moment(0)
    matched = stats.beta(*tilt_rate(tensor([[a, b]]), tensor([outlier]))[0].tolist())
    assert matched.mean() == pytest.approx(moment(1) / moment(0))
    assert matched.moment(2) == pytest.approx(moment(2) / moment(0))


def test_a_label_beyond_the_quadratures_reach_is_not_used():
    means, weights = tensor([[20.0, 0.0], [1.0, 0.0]]), tensor([[-60.0, 0.0]] * 2)
    assert tilt(means, torch.ones_like(means), tensor([0.0, 0.0]), weights).usable.tolist() == [False, True]
