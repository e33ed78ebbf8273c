import itertools

import numpy as np
import pyro
import pytest
import torch
from scipy import stats
from torch import nn

import bayesgait as bg
from bayesgait.core._runtime import isolated
from bayesgait.engines._elbo import log_joint, negative_elbo
from bayesgait.scores.inference._amortised import AmortisedGuide, PairBatches
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.inference._start import rough_start
from bayesgait.scores.inference._svi import label_batch, labels_per_step
from bayesgait.scores.model._model import latent_sites
from bayesgait.scores.study._read import read_study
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
            parameter += 0.05 * torch.randn_like(parameter)
    return model, data, guide


def test_the_guides_gradient_is_that_of_the_elbo():
    """Against Pyro's own trace of the model, at the same draws, differentiated by autograd."""
    model, data, guide = problem()
    guide.deviations.zero_()
    with isolated(1):
        guide.negative_elbo()
    with isolated(1):
        noise = torch.randn(2, len(guide.loc))
    noise[:, guide.coordinates.linear] = 0
    loc, log_sd = (own.detach().requires_grad_() for own in (guide.loc, guide.log_sd))
    points = loc * guide.steps + torch.cat([noise, -noise]) * log_sd.exp()
    sites, jacobians = guide.coordinates(points)
    held = (points - (loc * guide.steps).detach()) / log_sd.detach().exp()
    elbo = jacobians.mean() + 0.5 * held.square().sum(1).mean()
    for at in range(4):
        one = pyro.condition(model, {name: value[at] for name, value in sites.items()})
        elbo = elbo + pyro.poutine.trace(one).get_trace(data).log_prob_sum() / 4
    for found, expected in zip(
        (guide.loc, guide.log_sd), torch.autograd.grad(-elbo, (loc, log_sd)), strict=True
    ):
        assert expected.abs().max() > 1
        np.testing.assert_allclose(found.grad, expected, rtol=0.01, atol=0.02)


def test_the_elbo_of_a_users_guide_is_pyros():
    model, data, _ = problem(transitions=False)
    with pyro.get_param_store().scope():
        trace = pyro.poutine.trace(pyro.infer.autoguide.AutoNormal(model)).get_trace(data)

    sites = {name: trace.nodes[name]["value"] for name in latent_sites(model, data)}

    def replayed(data):
        for name, value in sites.items():
            pyro.sample(name, pyro.distributions.Delta(value, 0.5, value.dim()))

    joint = pyro.poutine.trace(pyro.condition(model, sites)).get_trace(data).log_prob_sum()
    expected = 0.5 * len(sites) - joint.item()
    assert negative_elbo(model, replayed, data).item() == pytest.approx(expected, rel=1e-5)


def test_a_longer_scale_takes_fewer_labels_a_step():
    assert [labels_per_step(grades) for grades in (2, 7, 14, 101)] == [1_000_000, 1_000_000, 500_000, 100_000]


def test_batches_of_labels_average_to_the_whole():
    model, data, guide = problem()
    sites = {name: value[0] for name, value in guide.draw(1).items()}
    batches = np.array([log_joint(model, sites, label_batch(data, 12)).item() for _ in range(400)])
    assert batches.std() > 1
    assert abs(batches.mean() - log_joint(model, sites, data).item()) < 4 * stats.sem(batches)


@pytest.mark.parametrize("simulate", [simulate_comparisons, simulate_ratings])
def test_batches_of_pairs_average_to_the_whole_elbo(simulate):
    model, data, rest = problem(simulate)
    features = torch.randn(4, 3)
    guide = AmortisedGuide(nn.Linear(3, 5), lambda encoder, items: encoder(features[items]), rest)
    nn.init.normal_(guide.weight)
    sites = {name: value[0] for name, value in rest.draw(1).items()}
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


def test_the_guides_draws_lie_about_its_centre_when_scores_have_subjects():
    labels = simulate_ratings(items=24, new_items=0, annotators=["careful"] * 4).labels
    items = labels[["item"]].drop_duplicates().assign(subject=np.arange(24) // 3)
    model = bg.models.ScoreModel()
    data = model.prepare(read_study([bg.read_labels(labels)], items))
    guide = ScoreGuide(model, data, rough_start(data))
    sd, mean = torch.std_mean(guide.points(400) - guide.point(), 0)
    assert (mean / sd).abs().max() < 0.25
