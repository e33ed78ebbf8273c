"""The default engines are inference for the published Pyro model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from pyro.infer import MCMC, NUTS, Predictive
from pyro.infer.mcmc.util import initialize_model

import bayesgait as bg
from bayesgait.classes._consensus import fit_consensus
from bayesgait.classes.annotators import _dependent, _logits
from bayesgait.classes.annotators._matrices import Dense, Factored
from bayesgait.classes.ep._gem import fit_gem
from bayesgait.core._runtime import isolated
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


def test_the_labels_only_engine_agrees_with_importance_sampling():
    model = ClassModel()
    expected = importance_sampling(model, model.prepare(TINY), 60_000)
    found = bg.fit(TINY).classes().filter(regex="^p_").to_numpy()
    assert np.abs(found - expected).mean() < 0.035
    # The mode leaves out the prior's tails, in which one of these three annotators is no good.
    np.testing.assert_allclose(found, expected, atol=0.15)


@pytest.mark.slow
def test_ep_and_gem_agree_with_importance_sampling():
    model = ClassModel(noise=0.3)
    data = model.prepare(TINY, POINTS)
    found = fit_gem(data.basis @ data.basis.T + data.residual.diag(), data.votes, model.settings)
    found = found.crowd.dependence.true_probabilities(found.sites.probabilities).numpy()
    expected = importance_sampling(model, data, 150_000)
    assert np.abs(found - expected).mean() < 0.025
    np.testing.assert_allclose(found, expected, atol=0.07)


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
    assert difference.mean() < 0.035
    ours, theirs = (source["confusion"].diagonal(0, -2, -1) for source in (fit.posterior.draws, draws))
    assert (ours.mean(0) - theirs.mean(0)).abs().mean() < 0.06
    assert 0.6 < ours.std(0).mean() / theirs.std(0).mean() < 1.4


@pytest.mark.parametrize("most_cells", [10**6, 0], ids=["whole matrices", "in factors"])
def test_the_engine_stops_where_the_pyro_models_density_is_level(most_cells, monkeypatch):
    monkeypatch.setattr(_logits, "MOST_CELLS", most_cells)
    monkeypatch.setattr(_dependent, "_LEVEL", 1e-8)
    made, model = simulate_classes(items=40, new_items=0, classes=3, hard=0.3), ClassModel()
    data = model.prepare(bg.read_labels(made.labels))
    data = replace(data, votes=replace(data.votes, gold=torch.arange(-37, 3).clamp(min=-1)))
    consensus, report = fit_consensus(data.votes, model.settings, with_inputs=False)
    values = consensus.crowd.values | {"frequencies": consensus.crowd.dependence.shares}
    with isolated(0):
        _, potential, transforms, _ = initialize_model(model, (data,))
    free = {name: transform(values[name]).clone().requires_grad_() for name, transform in transforms.items()}
    energy = potential(free)
    assert -energy.item() == pytest.approx(report.trace[-1], abs=1e-4)
    assert max(slope.abs().max() for slope in torch.autograd.grad(energy, list(free.values()))) < 0.2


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
        "diagonals": (),
        "answers": (who, classes),
        "entries": (torch.tensor([[0, 1, 2], [1, 0, 2], [2, 2, 2], [0, 2, 1]]), torch.eye(3).double()),
        "mean": (torch.tensor([0.1, 0.2, 0.3, 0.4]).double(),),
    }.items():
        np.testing.assert_allclose(getattr(factored, name)(*arguments), getattr(whole, name)(*arguments))
