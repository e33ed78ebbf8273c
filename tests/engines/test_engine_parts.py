"""The optimiser, the replay of operations, and the chains' diagnostic, on problems with known answers."""

import itertools

import numpy as np
import pytest
import torch
from arviz_diagnostics import chain_diagnostics

from bayesgait.core._runtime import Runtime, isolated
from bayesgait.core._settings import Settings
from bayesgait.engines._adam import Adam
from bayesgait.engines._chains import Metric, trajectory, warm_up
from bayesgait.engines._diagnostics import effective_draws, r_hat
from bayesgait.engines._optimiser import optimise


@pytest.fixture(autouse=True)
def seeded():
    with isolated(0):
        yield


def test_adam_is_torchs():
    ours, theirs = (torch.arange(6.0).view(2, 3).clone().requires_grad_() for _ in range(2))
    steps = (
        Adam([{"params": [ours], "weight_decay": 0.1}], 0.2),
        torch.optim.Adam([theirs], 0.2, (0.9, 0.99), weight_decay=0.1),
    )
    for _ in range(5):
        for value, optimiser in zip((ours, theirs), steps, strict=True):
            value.grad = value.detach().T.contiguous().cos().T
            optimiser.step()
    np.testing.assert_allclose(ours.detach(), theirs.detach(), rtol=1e-5)


@pytest.mark.parametrize(
    ("extra", "converged"),
    [(lambda step: 0, True), (lambda step: step, False), (lambda step: 500 * torch.randn(()), False)],
    ids=["level", "falling", "noisy"],
)
def test_only_a_steady_objective_has_converged(extra, converged):
    module, steps = torch.nn.Linear(1, 1), itertools.count()

    def loss():
        return 100 + module.weight.square().sum() + module.bias.square().sum() + extra(next(steps))

    assert (
        optimise(
            loss, module, stage="test", settings=Settings().svi, runtime=Runtime(), tolerance=0.1
        ).converged
        is converged
    )


class Valley:
    """A skewed coordinate, and a pair of Gaussians with sds of 100 and a correlation of 0.99."""

    precision = torch.linalg.inv(1e4 * torch.tensor([[1, 0.99], [0.99, 1]]))

    def density(self, points):
        skewed, pair = points[:, :1], points[:, 1:]
        value = (3 * skewed - skewed.exp()).sum(1) - 0.5 * ((pair @ self.precision) * pair).sum(1)
        return value, torch.cat([3 - skewed.exp(), -pair @ self.precision], 1)

    def advance(self, points):
        return {}, points


@pytest.mark.parametrize("drifting", [False, True])
def test_chains_learn_a_metric_and_keep_the_distribution(drifting):
    first = Metric.of(torch.tensor([1.0, 5, 5]), torch.tensor([[0.0, 1, 1]]), [torch.tensor([[1, 2]])])
    points, metric, step = warm_up(Valley(), torch.zeros(2000, 3), first, 60, lambda _: 6, lambda _: None)
    drift = torch.randn(2000, 4) if drifting else None
    for _ in range(10 + 30 * drifting):
        points = trajectory(Valley(), points, metric, step, 6, drift=drift)[0]
    assert (points[:, 0].exp().mean().item(), points[:, 0].exp().var().item()) == pytest.approx(
        (3, 3), rel=0.12
    )
    np.testing.assert_allclose(points[:, 1:].std(0), 100, rtol=0.06)
    assert (points[:, 1] - points[:, 2]).std().item() == pytest.approx(100 * 0.02**0.5, rel=0.06)


class Ball:
    def __init__(self, sd=1.0):
        self.sd = sd

    def density(self, points):
        return -0.5 * (points / self.sd).square().sum(1), -points / self.sd**2

    advance = Valley.advance


def test_leaps_lose_less_energy_than_leapfrogs():
    points, step = torch.randn(500, 400), 0.5 * (0.4 + 0.8 * torch.rand(500, 1))
    moved, momentum = points, (start := torch.randn(500, 400)) - step * points / 2
    for leap in range(6):
        moved = moved + step * momentum
        momentum = momentum - step * moved / (1 + (leap == 5))
    lost = (moved**2 + momentum**2 - points**2 - start**2).sum(1) / 2
    found = trajectory(Ball(), points, Metric.of(torch.ones(400), points[:0], []), torch.tensor(0.5), 6)[1]
    assert 1 - found.mean() < 0.7 * (1 - (-lost).exp().clamp_max(1).mean())


def test_a_drift_crosses_a_wide_direction_sooner():
    def distance(drift):
        metric, points = Metric.of(torch.ones(1), torch.zeros(0, 1), [torch.tensor([[0]])]), start
        for _ in range(40):
            points = trajectory(Ball(100.0), points, metric, torch.tensor(0.5), 2, drift=drift)[0]
        return (points - start).std()

    start = 100 * torch.randn(4000, 1)
    assert distance(torch.randn(4000, 1)) > 2 * distance(None)


class Ridge(Ball):
    """Its sd is 1 in every direction but the diagonal, where it is 30."""

    def density(self, points):
        force = (1 - 30.0**-2) * points.mean(1, True) - points
        return 0.5 * (points * force).sum(1), force


def test_a_widened_metric_crosses_a_ridge_that_the_forces_do_not_show():
    def draws(count):
        return torch.randn(count, 100) + (30**2 - 1) ** 0.5 / 10 * torch.randn(count, 1)

    def correlation(metric):
        _, metric, step = warm_up(Ridge(), start[:20], metric, 30, lambda _: 8, lambda _: None)
        points = start
        for _ in range(10):
            points = trajectory(Ridge(), points, metric, step, 8)[0]
        assert points.mean(1).std().item() == pytest.approx(3, rel=0.1)
        return np.corrcoef(points.mean(1), start.mean(1))[0, 1]

    start, metric = draws(1000), Metric.of(torch.ones(100), torch.zeros(0, 100), [])
    assert correlation(metric.widened(draws(120))) < 0.3 < 0.8 < correlation(metric)


def test_a_slow_pace_keeps_the_distribution():
    metric = Metric.of(torch.ones(2), torch.zeros(0, 2), [torch.tensor([[0, 1]])], torch.tensor([1, 0.2]))
    points = start = torch.randn(20_000, 2)
    for _ in range(3):
        points, chance = trajectory(Ball(), points, metric, torch.tensor(0.5), 2)
    assert chance.mean() > 0.98
    np.testing.assert_allclose(points.std(0), 1, rtol=0.02)
    assert (points - start)[:, 1].std() < 0.4 * (points - start)[:, 0].std()


class Skews(Ball):
    """The logs of Gamma(2, 1) variables."""

    def density(self, points):
        return (2 * points - points.exp()).sum(1), 2 - points.exp()


def test_a_short_warm_up_spreads_many_coordinates_from_their_mode():
    """Their errors in energy then all have one sign, and exact trajectories would creep."""

    def error(slack):
        points = warm_up(Skews(), start, metric, 50, lambda _: 6, lambda _: None, slack=slack)[0]
        return abs(points.exp().mean() - 2)

    start = torch.full((2, 200_000), 0.7)
    metric = Metric.of(torch.full_like(start[0], 0.7), start[:0], [])
    assert error(200) < 0.06 < 0.15 < error(1)


def test_a_drift_turns_back_where_it_is_rejected():
    """Otherwise it would press on against the steep side, and the chains would gather there."""
    points = torch.nn.functional.pad(torch.distributions.Gamma(3.0, 1.0).sample((20_000, 1)).log(), (0, 2))
    metric, drift = Metric.of(torch.ones(3), points[:0], [torch.tensor([[0]])]), torch.randn_like(points)
    for _ in range(30):
        points, chance = trajectory(Valley(), points, metric, torch.tensor(0.9), 2, drift=drift)
    assert chance.mean() < 0.8
    assert drift[:, 0].mean().item() == pytest.approx(0, abs=0.025)
    assert points[:, 0].exp().mean().item() == pytest.approx(3, abs=0.04)


@pytest.mark.parametrize("fault", ["none", "drift", "wider", "sticky"])
def test_the_diagnostics_are_arvizs(fault):
    draws = torch.randn(4, 300, 1)
    if fault == "sticky":
        for at in range(1, 300):
            draws[:, at] += 0.8 * draws[:, at - 1]
    draws += (fault == "drift") * torch.linspace(0, 2, 300)[:, None]
    draws[0] *= 1 + 2 * (fault == "wider")
    expected = chain_diagnostics(draws.double().numpy())
    assert r_hat(draws).item() == pytest.approx(expected[0], abs=2e-3)
    assert effective_draws(draws).item() == pytest.approx(expected[1], rel=0.1)
    assert (expected[0] > 1.05) == (fault in ("drift", "wider"))
