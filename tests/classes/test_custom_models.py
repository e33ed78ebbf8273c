import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoDelta

import bayesgait as bg
from bayesgait.core._runtime import isolated
from bayesgait.models import ClassModel
from bayesgait.simulate import simulate_classes

MADE = simulate_classes(items=20, new_items=0, classes=3, separation=6)
LABELS = bg.read_labels(MADE.labels)
QUICK = {"draws": 40, "classes": {"length": 1.0, "noise": 0.05, "standardise": False}}
INPUTS = pytest.mark.parametrize("features", [None, MADE.features], ids=["labels alone", "features"])


def prepared(model, features):
    return model.prepare(LABELS, None if features is None else features.iloc[:, 1:] / 6)


class Empty(ClassModel):
    pass


class Delegating(ClassModel):
    def sample_confusion(self, data):
        return super().sample_confusion(data)


class Penalised(ClassModel):
    def sample_confusion(self, data):
        confusion = super().sample_confusion(data)
        pyro.factor("penalty", -confusion[0, 0, 0])
        return confusion


class EvenShares(ClassModel):
    def sample_frequencies(self, data):
        return pyro.sample("frequencies", dist.Dirichlet(data.zero().new_full((3,), 50.0)))


@INPUTS
def test_a_model_that_changes_nothing_changes_neither_the_engine_nor_the_answer(features):
    config = QUICK | {"classes": QUICK["classes"] | {"annotators": "flip"}}
    expected = bg.fit(LABELS, features=features, config=config)
    for model in (Empty(), Delegating()):
        found = bg.fit(LABELS, features=features, config=config, model=model)
        assert found.engine == expected.engine == ("hmc" if features is None else "ep")
        pd.testing.assert_frame_equal(found.classes(), expected.classes(), check_exact=True)


@pytest.mark.parametrize("model", [Penalised(), EvenShares()])
def test_ep_refuses_a_model_with_another_density(model):
    with pytest.raises(bg.InputError, match="with SVI"):
        bg.fit(LABELS, model=model, engine="ep")


@INPUTS
def test_vectorised_particles_give_the_loss_of_one(features):
    model = ClassModel()
    data, guide = prepared(model, features), AutoDelta(model)
    with isolated(0), pyro.validation_enabled(), pyro.get_param_store().scope():
        one = Trace_ELBO().loss(model, guide, data)
        many = Trace_ELBO(num_particles=3, vectorize_particles=True).loss(model, guide, data)
    assert many == pytest.approx(one)


@INPUTS
def test_parallel_predictive_gives_each_draw_its_own_probabilities(features):
    model = ClassModel()
    data = prepared(model, features)
    with isolated(0), pyro.validation_enabled():
        draws = Predictive(model, num_samples=4)(data)
        expected = draws.pop("class_probabilities")
        del draws["expected"], draws["likelihood"]
        draws = {name: value.squeeze() for name, value in draws.items()}
        found = Predictive(model, draws, parallel=True)(data)["class_probabilities"]
    np.testing.assert_allclose(found.squeeze(), expected.squeeze())


@pytest.mark.parametrize(
    ("features", "parallel"), [(None, True), (MADE.features, False)], ids=["alone", "features"]
)
def test_arviz_draws_go_back_into_predictive(features, parallel):
    fit = bg.fit(LABELS, features=features, config=QUICK)
    draws = {
        name: torch.tensor(value.values).flatten(0, 1) for name, value in fit.to_arviz().posterior.items()
    }
    model = ClassModel()
    with isolated(0), pyro.validation_enabled():
        answers = Predictive(model, draws, parallel=parallel)(prepared(model, features), generate=True)
    expected = fit.posterior.label_probabilities(LABELS, slice(None))[
        :, range(len(LABELS)), LABELS.answer.tolist()
    ]
    agreement = (answers["label"].squeeze().numpy() == LABELS.answer).mean()
    assert agreement == pytest.approx(expected.mean().item(), abs=0.05)
    assert agreement > 0.5


@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_a_conditioned_site_keeps_its_value_and_moves_the_answer():
    model = pyro.condition(ClassModel(), {"misleading_rate": torch.tensor(0.4)})
    fit = bg.fit(LABELS, model=model, config={"draws": 20, "svi": {"learning_rate": 0.02, "max_steps": 40}})
    assert fit.engine == "svi"
    for variables in (fit.posterior.variables(), fit.posterior.prior(3)[0]):
        np.testing.assert_allclose(variables["misleading_rate"][1], 0.4)
    assert fit.classes().filter(regex="^p_").max(axis=1).median() < 0.7


@pytest.mark.parametrize(
    ("values", "engine", "message"),
    [
        ({"skill": torch.tensor(2.0)}, "ep", "with SVI"),
        ({"class": torch.zeros(20)}, None, "cannot fix 'class'"),
        ({"ability": torch.ones(3)}, None, r"shape \(7,\)"),
        ({"misleading_rate": torch.tensor(1.5)}, None, "misleading_rate"),
    ],
)
def test_values_that_a_fit_cannot_use_are_refused(values, engine, message):
    with pytest.raises(bg.InputError, match=message):
        bg.fit(LABELS, model=pyro.condition(ClassModel(), values), engine=engine)


@INPUTS
def test_the_prior_predictive_ignores_the_labels(features):
    found = bg.fit(LABELS, features=features, config=QUICK).posterior
    with isolated(0):
        variables, predictive = found.prior(60)
    chances = predictive(slice(None)).numpy()
    assert chances[:, range(len(LABELS)), LABELS.answer].mean() == pytest.approx(1 / 3, abs=0.05)
    apparent = variables["apparent_class"][1].numpy()[:, LABELS.item]
    assert np.take_along_axis(chances, apparent[..., None], 2).mean() > 0.5
