import numpy as np
import pyro
import pytest
import torch
from exact_fit import annotator_kinds
from scipy import special, stats

import bayesgait as bg
from bayesgait.core._runtime import isolated
from bayesgait.engines._gaussians import Gaussians
from bayesgait.scores.model._kernel import ScoreBasis, with_process
from bayesgait.scores.model._likelihood import probabilities
from bayesgait.scores.model._transitions import BASE, TransitionPrior
from bayesgait.simulate import simulate_comparisons, simulate_ratings

SMALL = {
    "items": 5,
    "new_items": 0,
    "annotators": ["careful"] * 3,
    "attributes": ["posture", "cadence"],
    "grades": 5,
}


def traced(model, data):
    with isolated(1):
        return pyro.poutine.trace(model).get_trace(data)


@pytest.mark.parametrize("simulate", [simulate_comparisons, simulate_ratings])
def test_likelihood_is_the_generative_story(simulate):
    labels = bg.read_labels(simulate(**SMALL).labels.sample(28, random_state=0))
    model = bg.models.ScoreModel()
    data = model.prepare(labels)
    nodes, data = traced(model, data).nodes, data.tables[0]
    tastes = data.load("taste")
    site = {name: node["value"].numpy() for name, node in nodes.items() if node["type"] == "sample"}
    sigma = np.exp(site["log_ambiguity"] - site["log_ambiguity"].mean(0))
    both = labels.to_frame().melt(["annotator", "attribute"], ["first", "second"] if tastes else [])
    cells = list(zip(tastes[0].habit.tolist(), tastes[0].node.tolist(), strict=True)) if tastes else []
    times = both.value_counts(["annotator", "attribute", "value"])
    assert len(cells) == (times > 1).sum()
    assert (times == 1).any() == (times > 1).any() == (labels.second is not None)
    expected = []
    for row in range(len(labels)):
        item, who, attribute = labels.item[row], labels.annotator[row], labels.attribute[row]
        signal, variance = site["score"][item, attribute], sigma[item, attribute] ** 2
        for sign, side in zip((1, -1), (labels.item, labels.second), strict=True):
            if side is not None and (who, side[row] * 2 + attribute) in cells:
                signal += sign * site["taste"][cells.index((who, side[row] * 2 + attribute))]
            elif cells and side is not None:
                size = site["taste_scale"] * (1 + 0.05 * np.exp(site["log_taste"][who]))
                variance += (np.exp(site["log_acuity"][who]) * size[attribute]) ** 2
        if labels.second is None:
            steps = np.cumsum(site["gap"][attribute])
            cuts = np.r_[0, steps] - np.r_[0, steps].mean()
            signal -= site["location"][attribute]
        else:
            signal -= site["score"][labels.second[row], attribute]
            variance += sigma[labels.second[row], attribute] ** 2
            root = np.logaddexp(0, 4 * (1 + site["spacing"][who])) / 4
            steps = np.cumsum(site["gap"][attribute] * root**2)
            cuts = np.r_[-steps[::-1], steps]
        seen = stats.norm(np.exp(site["log_acuity"][who]) * signal + site["offset"][who], np.sqrt(variance))
        bins = np.diff(np.r_[0, seen.cdf(np.exp(site["log_width"][who]) * cuts), 1])
        expected.append(bins @ site["transition"][who])
    expected = np.array(expected)
    found = nodes["label"]["fn"].log_prob(data.answer).exp()
    np.testing.assert_allclose(found, expected[range(len(labels)), labels.answer], atol=1e-5)
    np.testing.assert_allclose(probabilities(nodes["label"]["fn"].terms, data), expected, atol=1e-5)


def test_transition_prior_is_a_mixture_of_dirichlets():
    matrix = np.random.default_rng(0).dirichlet(np.ones(3), 3)
    peaks, shares = annotator_kinds(0.2)
    parts = [
        sum(stats.dirichlet(2 * row + BASE).logpdf(x) for row, x in zip(p, matrix, strict=True))
        for p in peaks
    ]
    kappa = torch.tensor(2.0, dtype=torch.float64)
    assert TransitionPrior(kappa, 3, 0.0).log_prob(torch.tensor(matrix)).item() == pytest.approx(parts[0])
    mixed = special.logsumexp(parts, b=shares)
    assert TransitionPrior(kappa, 3, 0.2).log_prob(torch.tensor(matrix)).item() == pytest.approx(mixed)
    with isolated(0):
        draws = TransitionPrior(torch.tensor(20.0), 3, 0.2).sample((20_000,))
    means = [(20 * peak + BASE) / (20 * peak + BASE).sum(1, keepdims=True) for peak in peaks]
    np.testing.assert_allclose(draws.mean(0), np.average(means, 0, shares), atol=0.01)


def test_light_gaussians_match_scipy():
    values = torch.tensor([[0.3, 1.2], [2.0, 0.1]])
    normal = Gaussians(0, torch.tensor([0.5, 2.0]), values.device).to_event(1).expand((2,))
    np.testing.assert_allclose(
        normal.log_prob(values), stats.norm(0, [0.5, 2]).logpdf(values).sum(1), rtol=1e-5
    )
    positive = Gaussians(0.4, 0.7, values.device, positive=True)
    expected = stats.lognorm(0.7, scale=np.exp(0.4))
    np.testing.assert_allclose(positive.log_prob(values), expected.logpdf(values), rtol=1e-5)
    with isolated(0):
        assert stats.kstest(positive.sample((2000,)), expected.cdf).pvalue > 0.01


def test_the_gps_block_has_the_kernels_covariance():
    """Its amplitude is the sd that it gives the training items' scores."""
    labels = bg.read_labels(simulate_ratings(**SMALL | {"items": 12, "attributes": ["posture"]}).labels)
    x = np.random.default_rng(0).normal(size=(12, 3))
    blocks, logs = {"plain": torch.tensor(x).float()}, {"linear": -1.0, "curved": 0.5, "length": 0.3}
    hyper = {f"{name}.plain": torch.tensor([log]) for name, log in logs.items()} | {
        "white": torch.tensor([-9.0])
    }
    basis = ScoreBasis.build(hyper, blocks, torch.arange(12))
    data = with_process(bg.models.ScoreModel().prepare(labels), basis, blocks, 1.5)
    (process, design), centring = data.parts[0], np.eye(12) - 1 / 12
    kernel = np.exp(-1) * x @ x.T + np.exp(0.5 - np.square(x[:, None] - x).sum(-1) / (2 * np.exp(0.6)))
    kernel = centring @ kernel @ centring
    columns = (design.columns[0] * process.sd({"amplitude": torch.tensor([2.0])})).numpy()
    np.testing.assert_allclose(columns @ columns.T, 4 * kernel / kernel.diagonal().mean(), atol=5e-3)


def test_model_works_with_pyros_own_tools():
    model = bg.models.ScoreModel(transitions=False, taste=False)
    data = model.prepare(labels := bg.read_labels(simulate_comparisons(**SMALL).labels))
    ladder = 1000.0 * torch.arange(5.0)[:, None].expand(5, 2)
    with isolated(0):
        draws = pyro.infer.Predictive(pyro.condition(model, {"score": ladder}), num_samples=5)(
            data.unobserved()
        )
        chain = pyro.infer.MCMC(
            pyro.infer.NUTS(bg.models.ScoreModel(), max_tree_depth=2), 3, 2, disable_progbar=True
        )
        chain.run(full := bg.models.ScoreModel().prepare(labels))
    assert (draws["label"] == 4 * (data.tables[0].first > data.tables[0].second)).all()
    np.testing.assert_allclose(chain.get_samples()["transition"].sum(-1), np.ones((3, 3, 5)), atol=1e-5)
    diagram = pyro.render_model(bg.models.ScoreModel(), model_args=(full,)).source
    assert "score -> label" in diagram
    assert "concentration -> transition" in diagram
