from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats

from bayesgait import FitError, read_labels
from bayesgait.classes._annotator_fits import Maximised, start_annotators
from bayesgait.classes._argmax import argmax_probabilities, with_outliers
from bayesgait.classes._kernel import ClassKernel
from bayesgait.classes._votes import Votes
from bayesgait.classes.ep._gaussian import Gaussian
from bayesgait.classes.ep._gem import fit_gem, prior_bound
from bayesgait.classes.ep._kernel import _steady_matrix, evidence_gradient, learn_kernel
from bayesgait.classes.ep._run import EP
from bayesgait.core._runtime import Runtime, isolated
from bayesgait.core._settings import Settings
from bayesgait.core._settings._classes import ClassSettings
from bayesgait.simulate import simulate_classes

TIGHT = ClassSettings(tolerance=1e-5)


def rbf(points, length=1.0, noise=0.02):
    points = torch.tensor(np.asarray(points), dtype=torch.float64).reshape(len(points), -1)
    return torch.exp(-0.5 * torch.cdist(points, points) ** 2 / length**2) + noise * torch.eye(len(points))


def one_annotator(answers, classes):
    answers = torch.as_tensor(answers)
    return Votes(torch.arange(len(answers)), torch.zeros_like(answers), answers, len(answers), 1, classes)


def trusted(votes):
    return (votes.shares() + 1e-6).log()


def run_ep(covariance, votes, log_weights, settings):
    return EP(covariance, votes, settings).run(log_weights)


def gem(covariance, votes, start=None, **options):
    with isolated(0):
        settings = Settings(draws=50, classes=ClassSettings(**options))
        annotators = start_annotators(votes, settings, Runtime())
        found = fit_gem(covariance, annotators, start=start)
        return found, annotators.consensus(found.expected)


def probabilities(found, covariance):
    """q(y) where there are labels, and Eq. 12 elsewhere."""
    scores = found.gaussian.predict(covariance[:, found.items], covariance.diagonal())
    predicted = with_outliers(argmax_probabilities(*scores), found.rate)
    return predicted.index_copy(0, found.items, found.moments.probabilities)


def crowd_problem(**options):
    made = simulate_classes(new_items=0, **options)
    return made, Votes.from_labels(read_labels(made.labels)), rbf(made.features.iloc[:, 1:].to_numpy(), 6.0)


def test_a_single_site_is_exact():
    """With two classes the difference of the scores is a mixture of half normals."""
    votes, (a, b) = one_annotator([0], 2), (2.0, 5.0)
    settings = ClassSettings(tolerance=1e-9, outlier_prior=(a, b))
    found = run_ep(2 * torch.eye(1), votes, torch.tensor([[0.9, 0.2]]).double().log(), settings)
    rate = a / (a + b)
    shift = (1 - rate) * (0.9 - 0.2) / (0.9 + 0.2) * stats.halfnorm.mean(scale=2) / 2
    mean, variance = found.gaussian.marginals()
    np.testing.assert_allclose(mean[0], [shift, -shift], atol=1e-5)
    np.testing.assert_allclose(variance[0], 2 - shift**2, atol=1e-5)
    np.testing.assert_allclose(found.beta, [a, b], rtol=0.25)
    assert found.rate.item() == pytest.approx(rate)
    assert found.moments.outlier.item() == pytest.approx(rate)
    assert found.evidence[-1] == pytest.approx(np.log(0.55), abs=1e-5)


def test_a_tiny_problem_agrees_with_importance_sampling():
    points, answers = [-2.0, -1.7, -1.4, -0.2, 0.1, 1.5, 1.9, -1.8], [0, 0, 0, 1, 1, 2, 2, 2]
    covariance, votes = rbf(points, noise=0.1), one_annotator(answers, 3)
    weights = np.where(np.eye(3)[answers], 0.96, 0.02)
    found = run_ep(covariance, votes, torch.tensor(weights).log(), TIGHT)

    random = np.random.default_rng(0)
    scores = np.linalg.cholesky(covariance.numpy()) @ random.normal(size=(300_000, 8, 3))
    rho = random.beta(1, 9, size=(len(scores), 1, 1))
    joint = weights * ((1 - rho) * np.eye(3)[scores.argmax(2)] + rho / 3)
    factors = joint.sum(2)
    importance = factors.prod(1)

    def average(values):
        return np.average(values, axis=0, weights=importance)

    mean, variance = found.gaussian.marginals()
    assert np.abs(average(scores)).max() > 0.7
    np.testing.assert_allclose(mean, average(scores), atol=0.12)
    # Sites that factorise over classes, and whose precisions are never negative, understate the spread.
    np.testing.assert_allclose(variance.sqrt(), np.sqrt(average(scores**2) - average(scores) ** 2), atol=0.22)
    np.testing.assert_allclose(found.moments.probabilities, average(joint / factors[..., None]), atol=0.05)
    np.testing.assert_allclose(
        found.moments.outlier, average(rho[..., 0] * weights.mean(1) / factors), atol=0.05
    )
    assert found.moments.outlier.argmax() == 7
    assert found.rate.item() == pytest.approx(average(rho).item(), abs=0.01)
    assert found.evidence[-1] == pytest.approx(np.log(importance.mean()), abs=0.35)


def textbook_probit_ep(covariance, signs, cross, variance):
    """Rasmussen and Williams (2006), Algorithms 3.5 and 3.6."""
    tau, nu = np.zeros(len(signs)), np.zeros(len(signs))
    for i in list(range(len(signs))) * 10:
        sigma = np.linalg.solve(np.eye(len(signs)) + covariance * tau, covariance)
        v = 1 / (1 / sigma[i, i] - tau[i])
        m = v * ((sigma @ nu)[i] / sigma[i, i] - nu[i])
        z = signs[i] * m / np.sqrt(1 + v)
        ratio = np.exp(stats.norm.logpdf(z) - stats.norm.logcdf(z))
        new_v = v - v**2 * ratio * (z + ratio) / (1 + v)
        tau[i], nu[i] = 1 / new_v - 1 / v, (m + signs[i] * v * ratio / np.sqrt(1 + v)) / new_v - m / v
    inverse = np.linalg.inv(covariance + np.diag(1 / tau))
    left = variance - np.einsum("ji,ik,jk->j", cross, inverse, cross)
    return stats.norm.cdf(cross @ inverse @ (nu / tau) / np.sqrt(1 + left))


def test_two_classes_and_a_perfect_annotator_give_probit_ep():
    random, noise = np.random.default_rng(1), 0.25
    points = np.concatenate([random.uniform(-3, 3, 20), np.linspace(-3, 3, 25)])
    first = np.sin(1.5 * points[:20]) + 0.4 * random.normal(size=20) > 0
    covariance = rbf(points, noise=noise)
    found = gem(covariance, replace(one_annotator(1 - first, 2), items=45), outliers=False)[0]
    # The difference of two scores is a GP with white noise, which is the probit's own noise in these units.
    scaled = rbf(points, noise=0).numpy() / noise
    expected = textbook_probit_ep(scaled[:20, :20], 2 * first - 1, scaled[20:, :20], 1 / noise)
    assert np.ptp(expected) > 0.7
    np.testing.assert_allclose(probabilities(found, covariance)[20:, 0], expected, atol=0.05)


def test_sequential_and_parallel_sweeps_agree():
    _, votes, covariance = crowd_problem(items=30, classes=3)
    parallel, sequential = (
        gem(covariance, votes, annotators="flip", tolerance=1e-3, schedule=name)[0]
        for name in ("parallel", "sequential")
    )
    assert parallel.converged
    assert sequential.converged
    np.testing.assert_allclose(parallel.expected, sequential.expected, atol=0.01)
    assert parallel.evidence[-1] == pytest.approx(sequential.evidence[-1], abs=0.1)


def test_the_covariances_are_the_dense_inverse_however_they_are_reached():
    generator = torch.Generator().manual_seed(0)
    prior = rbf(torch.randn(300, 3, generator=generator))
    precision = torch.rand(300, 2, generator=generator).double() ** 8 * 50 + 1e-6
    precision[280:] = 1e-6
    gaussian = Gaussian(prior, precision, precision.clone())
    gaussian.revise(torch.tensor([[3, 290], [299, 4]]), torch.tensor([[9.0, 2.0], [1.0, 1e-6]]).double())
    for index, own in enumerate(gaussian.precision.T):
        expected = torch.linalg.inv(torch.linalg.inv(prior) + own.diag())
        np.testing.assert_allclose(gaussian.covariance[index], expected, atol=1e-5)
        assert gaussian.log_determinant[index] == pytest.approx(
            (prior.logdet() - expected.logdet()).item(), abs=1e-4
        )


def test_a_kernel_that_is_not_positive_definite_fails_aloud():
    with pytest.raises(FitError, match="positive"):
        Gaussian(
            torch.tensor([[1.0, 3.0], [3.0, 1.0]]).double(), torch.ones(2, 2).double(), torch.zeros(2, 2)
        )


@pytest.mark.parametrize("kind", ["flip", "paper"])
def test_the_m_steps_gradient_matches_finite_differences(kind):
    _, votes, _ = crowd_problem(items=20)
    generator = torch.Generator().manual_seed(0)
    outlier = torch.rand(20, generator=generator).double()
    regular = (1 - outlier[:, None]) * torch.randn(20, 4, generator=generator).double().softmax(1)
    accuracy = torch.linspace(0.55, 0.95, 7).double().requires_grad_()
    bound = partial(Maximised(votes, Settings(), kind).bound, regular, outlier)
    assert torch.autograd.gradcheck(bound, accuracy, rtol=1e-5)


def test_the_outlier_priors_term_is_its_expected_log_density():
    prior, posterior = torch.tensor([2.0, 7.0]).double(), torch.tensor([3.0, 30.0]).double()

    def expected(a, b):
        return stats.beta(3, 30).expect(lambda rho: stats.beta.logpdf(rho, a, b))

    gradient, value = torch.func.grad_and_value(partial(prior_bound, posterior))(prior)
    assert value.item() == pytest.approx(expected(2, 7))
    slopes = [expected(2.001, 7) - expected(1.999, 7), expected(2, 7.001) - expected(2, 6.999)]
    np.testing.assert_allclose(gradient, np.array(slopes) / 0.002, atol=1e-4)


@pytest.mark.parametrize("model", ["dependent", "confusion", "flip"])
def test_planted_accuracies_and_outliers_are_recovered(model):
    planted = [0.95, 0.9, 0.75, 0.6, 0.25]
    made, votes, covariance = crowd_problem(
        items=200, annotators=planted, answers=5, separation=8, outliers=0.1
    )
    found, consensus = gem(covariance, votes, annotators=model)
    right = made.labels["label"] == made.labels["item"].map(made.truth.set_index("item")["label"])
    np.testing.assert_allclose(
        consensus.crowd().accuracy, right.groupby(made.labels["annotator"]).mean(), atol=0.03
    )
    outlier = made.truth["outlier"].to_numpy()
    assert found.moments.outlier[outlier.nonzero()].mean() > 0.65
    assert found.moments.outlier[(~outlier).nonzero()].mean() < 0.08
    # The dependent model takes a few strays for items that misled the whole crowd.
    assert found.rate.item() == pytest.approx(
        outlier.mean() * 4 / 3, abs=0.03 + 0.01 * (model == "dependent")
    )


def test_the_order_of_rows_and_classes_is_immaterial():
    _, votes, covariance = crowd_problem(items=40)
    rows = torch.randperm(len(votes.item), generator=torch.Generator().manual_seed(0))
    renamed = torch.tensor([2, 0, 3, 1])
    shuffled = replace(
        votes, item=39 - votes.item[rows], annotator=votes.annotator[rows], answer=renamed[votes.answer[rows]]
    )
    first = gem(covariance, votes, annotators="flip")[0]
    second = gem(covariance.flip(0, 1), shuffled, annotators="flip")[0]
    np.testing.assert_allclose(
        second.moments.probabilities.flip(0)[:, renamed], first.moments.probabilities, atol=1e-6
    )


def test_a_warm_start_reaches_the_cold_result_sooner_and_leaves_its_start_alone():
    _, votes, covariance = crowd_problem(items=120)
    rows = (votes.item != 17) & (torch.arange(len(votes.item)) != 0)
    fewer = replace(votes, item=votes.item[rows], annotator=votes.annotator[rows], answer=votes.answer[rows])
    earlier = gem(covariance, fewer, annotators="flip")[0]
    before = probabilities(earlier, covariance)
    cold = gem(covariance, votes, annotators="flip")[0]
    warm = gem(covariance, replace(votes, annotators=8), earlier.sites, annotators="flip")[0]
    assert len(warm.changes) < len(cold.changes)
    np.testing.assert_allclose(probabilities(warm, covariance), probabilities(cold, covariance), atol=0.015)
    assert len(earlier.gaussian.prior) == 119
    assert torch.equal(probabilities(earlier, covariance), before)


def test_each_m_step_sees_an_ep_that_has_converged(monkeypatch):
    _, votes, covariance = crowd_problem(items=40)
    annotators = start_annotators(votes, Settings(classes=ClassSettings(annotators="paper")), Runtime())
    right = votes.shares()[votes.item, votes.answer]
    by_votes = np.array([right[votes.annotator == one].mean() for one in range(7)])
    np.testing.assert_allclose(annotators.accuracy, by_votes.clip(0.5), atol=2e-3)
    revise, gaps = annotators.revise, []

    def watched(expected, rate):
        gaps.append(
            (expected - run_ep(covariance, votes, annotators.log_weights, TIGHT).expected).abs().max()
        )
        return revise(expected, rate)

    monkeypatch.setattr(annotators, "revise", watched)
    fit_gem(covariance, annotators)
    assert len(gaps) > 1
    assert max(gaps) < 0.015


def test_no_labels_leave_the_prior():
    nothing = torch.zeros(0, dtype=torch.long)
    found = gem(rbf([0.0, 1.0]), Votes(nothing, nothing, nothing, 2, 1, 4))[0]
    np.testing.assert_allclose(probabilities(found, rbf([0.0, 1.0])), 0.25)


def test_a_run_that_is_cut_short_says_so():
    _, votes, covariance = crowd_problem(items=40)
    assert not gem(covariance, votes, annotators="flip", max_sweeps=1)[0].converged


def test_the_evidences_gradient_matches_finite_differences():
    points = torch.linspace(-2, 2, 12).double()[:, None]
    votes, blocks = one_annotator([0] * 4 + [1] * 4 + [2] * 4, 3), {"x": points}

    def run(length, noise):
        matrix = _steady_matrix(ClassKernel("rbf", {"x": length}, noise), blocks)
        return run_ep(matrix, votes, trusted(votes), ClassSettings(outliers=False, tolerance=1e-6))

    step = np.exp(0.05)
    slopes = [
        (run(0.7 * step, 0.3).evidence[-1] - run(0.7 / step, 0.3).evidence[-1]) / 0.1,
        (run(0.7, 0.3 * step).evidence[-1] - run(0.7, 0.3 / step).evidence[-1]) / 0.1,
    ]
    found = evidence_gradient(ClassKernel("rbf", {"x": 0.7}, 0.3), blocks, run(0.7, 0.3))
    np.testing.assert_allclose(found, slopes, rtol=0.03)


def test_the_kernel_shortens_for_fine_stripes_and_ignores_a_useless_block():
    generator = torch.Generator().manual_seed(0)
    blocks = {name: torch.randn(150, 1, generator=generator) * 0.5**0.5 for name in ("signal", "noise")}
    stripes = (torch.sin(5 * blocks["signal"][:, 0]) > 0).long()
    votes = one_annotator(stripes, 2)
    lengths = learn_kernel(blocks, votes, trusted(votes), ClassSettings()).lengths
    assert lengths["signal"] < 0.7
    assert lengths["noise"] > 2.5
