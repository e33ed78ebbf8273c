import itertools

import numpy as np
import pyro
import pytest
import torch
from bayesgait.scores._guide_parts import log_gamma_variates
from bayesgait.scores._item_covariance import ItemCovariance
from scipy import stats
from torch import nn

import bayesgait as bg
from bayesgait.core._runtime import isolated
from bayesgait.engines._elbo import log_joint, negative_elbo
from bayesgait.scores.inference._amortised import AmortisedGuide, PairBatches
from bayesgait.scores.inference._design import LinearGaussian
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.inference._start import rough_start
from bayesgait.scores.inference._svi import label_batch, labels_per_step
from bayesgait.simulate import simulate_comparisons, simulate_ratings


@pytest.fixture(autouse=True)
def seeded():
    with isolated(0):
        yield


def problem(simulate=simulate_comparisons, **options):
    study = simulate(
        items=4, new_items=0, annotators=["careful"] * 2, attributes=["posture", "cadence"], grades=3
    )
    model = bg.models.ScoreModel(**options)
    data = model.prepare(bg.read_labels(study.labels))
    guide = ScoreGuide(model, data, rough_start(data))
    with torch.no_grad():
        for parameter in guide.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return model, data, guide


def drawn(guide, *args):
    nodes = pyro.poutine.trace(guide).get_trace(*args).nodes
    return {name: node["value"] for name, node in nodes.items() if node["type"] == "sample"}


@pytest.mark.parametrize("simulate", [simulate_comparisons, simulate_ratings])
@pytest.mark.parametrize("correlated", [False, True])
def test_the_sparse_gaussian_is_the_dense_one(simulate, correlated):
    _, data, guide = problem(simulate)
    per_label, scale = torch.rand(len(data)), torch.tensor([0.7, 2.0])
    basis, residual = torch.randn(2, 4, 2) * correlated + 0.0, torch.rand(2, 4) * correlated + 1
    cells = (
        [(int(h), int(n)) for h, n in zip(data.cells.habit, data.cells.node, strict=True)]
        if data.cells
        else []
    )
    design, others = np.zeros((len(data), 8 + len(cells))), 0.5 + torch.rand(len(cells))
    for sign, side in zip((1, -1), data.sides, strict=False):
        for row, (habit, node) in enumerate(zip(data.habit.tolist(), side.tolist(), strict=True)):
            design[row, [node, 8 + cells.index((habit, node))] if (habit, node) in cells else node] += sign
    assert bool(cells) == (data.second is not None)
    precision = design.T @ (per_label.numpy()[:, None] * design) + np.diag(np.r_[np.zeros(8), others**-2])
    for r in range(2):
        precision[r:8:2, r:8:2] += (
            (scale[r] ** 2 * (basis[r] @ basis[r].T + residual[r].diag())).inverse().numpy()
        )
    covariance = ItemCovariance.of(basis, residual) if correlated else None
    gaussian = LinearGaussian(guide.design, per_label[:, None], scale[:, None], covariance, others[:, None])
    draws, forces = gaussian.sample(40_000)
    np.testing.assert_allclose(precision @ draws.numpy(), forces, atol=2e-2)
    np.testing.assert_allclose(np.cov(draws) @ precision, np.eye(len(precision)), atol=0.15)


@pytest.mark.parametrize("shape", [0.1, 0.5, 3.0, 50.0])
def test_gamma_variates_follow_the_gamma_distribution(shape):
    draws = log_gamma_variates(torch.tensor(shape), torch.randn(100_000), torch.rand(2, 100_000) - 0.5).exp()
    assert stats.kstest(draws, stats.gamma(shape).cdf).statistic < 0.006


def test_guides_density_is_that_of_its_draws():
    """By the change of variables from its Gaussian noise, with the transition matrices' noise held still."""
    _, _, guide = problem()
    noise, gaussian = guide._noise(()), guide.gaussian()
    precision = gaussian.times(torch.eye(guide.design.size))
    root = torch.linalg.cholesky(precision.inverse())
    others, matrices = noise[0].tensor_split([-guide.transitions.logits.numel()])

    def flat(white):
        own, linear = white.split([len(others), len(root)])
        sites = guide._sample([torch.cat([own, matrices]), noise[1]], root @ linear)[0]
        assert "taste" in sites
        return torch.cat([value.flatten() for name, value in sites.items() if name != "transition"])

    white = torch.cat([others, torch.randn(len(root))])
    jacobian = torch.autograd.functional.jacobian(flat, white)
    expected = (
        stats.norm.logpdf(white).sum()
        - torch.linalg.slogdet(jacobian)[1]
        + guide.transitions(matrices.view_as(guide.transitions.logits), noise[1], True)[1]
    )
    deviation = root @ white[-len(root) :]
    found = guide._sample(noise, deviation, precision @ deviation)[1] + 0.5 * precision.logdet()
    assert found.item() == pytest.approx(expected.item(), abs=1e-2)


def test_elbo_is_pyros():
    model, data, guide = problem()
    trace = pyro.poutine.trace(guide).get_trace(data)

    def replayed(data):
        for name, node in trace.nodes.items():
            if node["type"] == "sample":
                pyro.sample(name, node["fn"])

    expected = pyro.infer.Trace_ELBO().loss(model, replayed, data)
    assert negative_elbo(model, replayed, data).item() == pytest.approx(expected, rel=1e-5)


def test_a_longer_scale_takes_fewer_labels_a_step():
    assert [labels_per_step(grades) for grades in (2, 7, 14, 101)] == [1_000_000, 1_000_000, 500_000, 100_000]


def test_batches_of_labels_average_to_the_whole():
    model, data, guide = problem()
    sites = {name: value.detach() for name, value in drawn(guide, data).items()}
    batches = np.array([log_joint(model, sites, label_batch(data, 12)).item() for _ in range(400)])
    assert batches.std() > 1
    assert abs(batches.mean() - log_joint(model, sites, data).item()) < 4 * stats.sem(batches)


@pytest.mark.parametrize("simulate", [simulate_comparisons, simulate_ratings])
def test_batches_of_pairs_average_to_the_whole_elbo(simulate):
    model, data, rest = problem(simulate)
    features = torch.randn(4, 3)
    guide = AmortisedGuide(nn.Linear(3, 5), lambda encoder, items: encoder(features[items]), rest)
    nn.init.normal_(guide.weight)
    sites = {name: value.detach() for name, value in drawn(rest, data).items()}
    mean, sd = (part.detach() for part in guide.head(guide._normalised([0, 1, 2, 3])))
    sites["score"] = mean + sd * torch.randn_like(mean)
    whole = (
        log_joint(model, sites, data) - torch.distributions.Normal(mean, sd).log_prob(sites["score"]).sum()
    )

    batches, estimates = PairBatches(data), []
    for pairs in itertools.combinations(range(len(batches)), 2):
        batch, items = batches.batch(torch.tensor(pairs))
        assert len(items) == len(set(items))
        own = sites | {"score": sites["score"][items]}
        trace = pyro.poutine.trace(pyro.condition(guide, {"score": own["score"]})).get_trace(batch, items)
        estimates.append(log_joint(model, own, batch) - trace.log_prob_sum(lambda name, _: name == "score"))
    assert torch.stack(estimates).std() > 1
    assert torch.stack(estimates).mean().item() == pytest.approx(whole.item(), rel=1e-4)
