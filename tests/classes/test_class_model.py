from dataclasses import replace

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, Predictive
from pyro.infer.inspect import get_model_relations
from scipy import stats

from bayesgait import InputError, read_labels
from bayesgait.classes.annotators._confusion import usual_matrix
from bayesgait.classes.annotators._matrices import even_mistakes, flip_matrix
from bayesgait.core._runtime import isolated
from bayesgait.models import ClassModel

TABLE = pd.DataFrame({"item": list("aabbc"), "annotator": list("pqpqp"), "label": list("xxyzz")})
FEATURES = np.array([[0.0], [0.5], [2.0]])


def prepared(**options):
    model = ClassModel(**options)
    return model, model.prepare(read_labels(TABLE), FEATURES)


SITES = {
    "confusion": {"accuracy": (2,), "mistakes": (3, 2), "preference": (2, 3), "concentration": ()},
    "dependent": {
        **{"skill": (), "confusability": (3, 2), "ability": (2,), "inattention": (2,), "habit": (2, 3)},
        **{"deviation": (2, 3, 3), "difficulty": (3,), "misleading_rate": ()},
        **{"apparent_class": (3,), "difficulty_level": (3,)},
    },
}


@pytest.mark.parametrize("annotators", SITES)
@pytest.mark.parametrize("parallel", [False, True])
def test_predictive_draws_the_documented_sites(parallel, annotators):
    model, data = prepared(annotators=annotators)
    with isolated(0), pyro.validation_enabled():
        draws = Predictive(model, num_samples=4, parallel=parallel)(data, generate=True)
    expected = SITES[annotators] | {
        **{"confusion": (2, 3, 3), "outlier_rate": (), "weights": (3, 3), "score": (3, 3), "outlier": (3,)},
        **{"ease": (3,), "class": (3,), "label": (5,)},
    }
    assert {name: tuple(value.squeeze().shape[1:]) for name, value in draws.items()} == expected
    assert all(f"``{name}``" in ClassModel.__doc__ for name in expected)
    regular = draws["outlier"] == 0
    apparent = draws.get("apparent_class", draws["class"])
    assert torch.equal(apparent[regular], draws["score"].argmax(-1)[regular])


def test_inattention_has_students_t_prior():
    model, data = prepared()
    with isolated(0):
        prior = poutine.trace(model).get_trace(data).nodes["inattention"]["fn"]
        drawn = prior.sample((2000,))
    expected = stats.t(2, -4, 1.5)
    assert stats.kstest(drawn.flatten(), expected.cdf).pvalue > 0.01
    np.testing.assert_allclose(prior.log_prob(drawn[:5]), expected.logpdf(drawn[:5]))


def test_the_priors_of_kappa_and_ease_end_where_gem_stops():
    model, data = prepared(annotators="confusion")
    with isolated(0):
        draws = Predictive(model, num_samples=3000, parallel=True)(data, generate=True)
        prior = poutine.trace(model).get_trace(data).nodes["concentration"]["fn"]
    expected = stats.truncnorm(np.log(20 / 30), np.inf, loc=np.log(30))
    assert stats.kstest(draws["concentration"].log().flatten(), expected.cdf).pvalue > 0.01
    assert prior.log_prob(torch.tensor(25.0)).exp() * 25 == pytest.approx(expected.pdf(np.log(25)))
    assert prior.log_prob(torch.tensor(19.0)) == -np.inf
    assert 0.39 < draws["ease"].log().abs().max() <= 0.4


@pytest.mark.parametrize("inducing", [3, 1])
def test_scores_have_the_kernels_variance_and_with_enough_inducing_points_its_covariance(inducing):
    model, data = prepared(noise=0.2, inducing=inducing)
    with isolated(0):
        scores = Predictive(model, num_samples=8000, parallel=True)(data, generate=True)["score"]
    found = np.cov(scores.transpose(0, 1).flatten(1))
    expected = np.exp(-0.5 * (FEATURES - FEATURES.T) ** 2) + 0.2 * np.eye(3)
    np.testing.assert_allclose(found.diagonal(), 1.2, atol=0.04)
    assert np.allclose(found, expected, atol=0.04) == (inducing == 3)


@pytest.mark.parametrize("annotators", ["dependent", "confusion", "flip"])
def test_the_summed_out_likelihood_is_how_often_the_story_gives_the_labels_and_the_gold(annotators):
    model, data = prepared(annotators=annotators, noise=0.5)
    data = replace(data, votes=replace(data.votes, gold=torch.tensor([-1, 2, -1])))
    given = {
        "accuracy": [0.8, 0.6],
        "outlier_rate": 0.3,
        "misleading_rate": 0.4,
        "difficulty": [0.2, 0.2, 0.6],
    }
    given = {name: torch.tensor(value).double() for name, value in given.items()}
    with isolated(1):
        drawn = poutine.trace(pyro.condition(model, given)).get_trace(data)
        given |= {
            name: drawn.nodes[name]["value"]
            for name in drawn.stochastic_nodes
            if name not in ("items", "annotators")
        }
        with pyro.plate("draws", 30_000, dim=-2), poutine.trace() as story:
            answers = pyro.condition(model, given)(data, generate=True)
    matches = answers == data.votes.answer
    matches[:, 2] &= story.trace.nodes["class"]["value"][:, 1] == 2
    frequency = [matches[:, data.votes.item == item].all(1).double().mean() for item in range(3)]
    np.testing.assert_allclose(drawn.nodes["likelihood"]["fn"].log_factor.exp(), frequency, atol=0.006)


def test_eq_4_as_printed_weighs_each_mismatch_by_one_minus_eps_and_cannot_be_sampled():
    model = ClassModel(annotators="paper")
    data = model.prepare(read_labels(TABLE))
    given = {"accuracy": torch.tensor([0.8, 0.6]).double(), "frequencies": torch.full((3,), 1 / 3).double()}
    factor = poutine.trace(pyro.condition(model, given)).get_trace(data).nodes["likelihood"]["fn"].log_factor
    assert factor[0].exp().item() == pytest.approx((0.8 * 0.6 + 2 * 0.2 * 0.4) / 3)
    with pytest.raises(InputError, match="cannot be sampled"):
        model(data, generate=True)


def test_ease_and_preference_multiply_the_odds():
    accuracy, mistakes = torch.tensor([0.5]), even_mistakes(3, torch.zeros(()))
    np.testing.assert_allclose(flip_matrix(accuracy, mistakes)[0, 0], [0.5, 0.25, 0.25])
    found = usual_matrix(accuracy, mistakes, torch.tensor([3.0, 1, 1]), torch.tensor([[1.0, 2, 1]]))
    np.testing.assert_allclose(found[0, :2], [[6 / 9, 2 / 9, 1 / 9], [1 / 6, 4 / 6, 1 / 6]], rtol=1e-6)


def test_nuts_finds_the_dirichlet_posterior_of_a_lone_annotator():
    model = ClassModel(annotators="flip")
    data = model.prepare(
        read_labels(pd.DataFrame({"item": range(10), "annotator": "p", "label": list("xxxxxxxxyy")}))
    )
    with isolated(0):
        chain = MCMC(NUTS(model, max_tree_depth=3), 120, warmup_steps=40, disable_progbar=True)
        chain.run(data)
    assert chain.get_samples()["frequencies"][:, 0].mean().item() == pytest.approx(9 / 12, abs=0.05)


def test_the_diagram_is_the_papers():
    pytest.importorskip("graphviz")
    model, data = prepared(annotators="flip")
    with isolated(0):
        parents = get_model_relations(model, (data, True))["sample_sample"]
        assert "outlier_rate -> outlier" in pyro.render_model(model, (data, True)).source
    assert set(parents["class"]) == {"score", "outlier"}
    assert "class" in parents["label"]


def test_features_of_the_wrong_shape_are_refused():
    with pytest.raises(InputError, match="each of the 3 items"):
        ClassModel().prepare(read_labels(TABLE), FEATURES[:2])
