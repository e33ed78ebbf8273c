"""The default engines are inference for the published Pyro model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, Predictive

import bayesgait as bg
from bayesgait.classes._annotator_fits import start_annotators
from bayesgait.classes._density import Density
from bayesgait.classes.annotators import _logits
from bayesgait.classes.annotators._matrices import Dense, Factored
from bayesgait.classes.ep._gem import fit_gem
from bayesgait.core._runtime import Runtime, isolated
from bayesgait.core._settings import Settings
from bayesgait.models import ClassModel
from bayesgait.simulate import simulate_classes

ANSWERS = ["xxx", "xxx", "xxy", "yyy", "yyz", "zzz", "zxz"]
TINY = bg.read_labels(
    pd.DataFrame(
        [
            (item, who, answer)
            for item, row in enumerate(ANSWERS)
            for who, answer in zip("pqr", row, strict=True)
        ],
        columns=["item", "annotator", "label"],
    )
)
POINTS = np.array([[-2.0], [-1.7], [-1.4], [-0.2], [0.1], [1.5], [1.9]])


def importance_sampling(model, data, draws):
    """The posterior mean of the class probabilities, with the prior as the proposal."""
    with isolated(0), torch.no_grad(), torch.device("cpu"):
        trace = Predictive(model, num_samples=draws).get_vectorized_trace(data).nodes
    weights = trace["likelihood"]["fn"].log_factor.sum(-1).softmax(0)
    assert 1 / weights.square().sum() > 100
    return torch.tensordot(weights, trace["class_probabilities"]["value"], 1).numpy()


@pytest.mark.slow
def test_the_labels_only_engine_agrees_with_importance_sampling():
    model = ClassModel()
    expected = importance_sampling(model, model.prepare(TINY), 60_000)
    fit = bg.fit(TINY, config={"draws": 800})
    assert fit.engine == "hmc"
    found = fit.classes().filter(regex="^p_").to_numpy()
    assert np.abs(found - expected).mean() < 0.012
    np.testing.assert_allclose(found, expected, atol=0.04)


@pytest.mark.slow
def test_ep_and_gem_agree_with_importance_sampling():
    model = ClassModel(noise=0.3)
    data = model.prepare(TINY, POINTS)
    with isolated(0):
        annotators = start_annotators(data.votes, Settings(classes=model.settings), Runtime())
        found = fit_gem(data.basis @ data.basis.T + data.residual.diag(), annotators)
        found = annotators.consensus(found.expected).true.numpy()
    expected = importance_sampling(model, data, 150_000)
    # On seven items, variational annotators leave a split vote up to 0.1 less sure than it should be.
    assert np.abs(found - expected).mean() < 0.03
    np.testing.assert_allclose(found, expected, atol=0.11)
    assert (found.max(1) < expected.max(1) + 0.02).all()


@pytest.mark.slow
def test_the_labels_only_engine_and_its_draws_agree_with_nuts():
    made = simulate_classes(
        items=60, new_items=0, classes=3, annotators=[0.9, 0.8, 0.7, 0.5], answers=4, hard=0.2
    )
    model, fit = ClassModel(), bg.fit(made.labels)
    data = model.prepare(fit.labels)
    with isolated(0):
        chain = MCMC(NUTS(model, max_tree_depth=4), 200, warmup_steps=100, disable_progbar=True)
        chain.run(data)
        draws = Predictive(model, chain.get_samples(), parallel=True)(data)
    difference = (fit.posterior.probabilities - draws["class_probabilities"].mean(0)).abs()
    assert difference.mean() < 0.015
    ours, theirs = (source["confusion"].diagonal(0, -2, -1) for source in (fit.posterior.draws, draws))
    assert (ours.mean(0) - theirs.mean(0)).abs().mean() < 0.03
    assert 0.8 < ours.std(0).mean() / theirs.std(0).mean() < 1.25


@pytest.mark.parametrize("most_cells", [10**6, 0], ids=["whole matrices", "in factors"])
def test_the_chains_density_is_the_pyro_models_and_its_gradient_matches_differences(most_cells, monkeypatch):
    monkeypatch.setattr(_logits, "MOST_CELLS", most_cells)
    made, model = simulate_classes(items=40, new_items=0, classes=3, hard=0.3), ClassModel()
    data = model.prepare(bg.read_labels(made.labels))
    data = replace(data, votes=replace(data.votes, gold=torch.arange(-37, 3).clamp(min=-1)))
    with isolated(0):
        density = Density(model, data)
        points, direction = 0.5 * torch.randn(2, 4, len(density.point({}))).double()
        value, gradient = density(points)
        rise = density(points + 1e-5 * direction)[0] - density(points - 1e-5 * direction)[0]
    np.testing.assert_allclose((gradient * direction).sum(1), rise / 2e-5, rtol=1e-5)
    assert density._replayed._program is not None

    def constrained(point):
        """Each site's values, less the last share of a simplex."""
        parts = zip(density.sites.items(), point.split(density.sizes), strict=True)
        values = {name: site.value(free[None])[0].squeeze() for (name, site), free in parts}
        free = [own[:-1] if name == "frequencies" else own for name, own in values.items()]
        return values, torch.cat([own.flatten() for own in free])

    jacobian = torch.autograd.functional.jacobian(
        lambda point: constrained(point)[1], points[2], vectorize=True
    )
    trace = poutine.trace(poutine.condition(model, constrained(points[2])[0])).get_trace(data)
    assert value[2].item() == pytest.approx((trace.log_prob_sum() + jacobian.slogdet()[1]).item())


def test_matrices_in_factors_answer_as_whole_ones_do():
    random = torch.Generator().manual_seed(0)
    right, preference, wrong, classes = (
        torch.rand(shape, generator=random).double() for shape in ((2, 4, 3), (2, 4, 3), (3, 3), (5, 3))
    )
    factored = Factored(5 * right, wrong.fill_diagonal_(0), preference)
    whole, who = Dense(factored.dense()), torch.tensor([0, 3, 3, 1, 2])
    np.testing.assert_allclose(whole.confusion.sum(-1), 1)
    for name, arguments in {
        "columns": (who, torch.tensor([2, 0, 1, 1, 0])),
        "answers": (who, classes),
        "right_answers": (classes[:3],),
        "mean": (torch.tensor([0.1, 0.2, 0.3, 0.4]).double(),),
    }.items():
        np.testing.assert_allclose(getattr(factored, name)(*arguments), getattr(whole, name)(*arguments))
