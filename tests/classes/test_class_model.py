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
from bayesgait.core._runtime import isolated
from bayesgait.models import ClassModel

TABLE = pd.DataFrame({"item": list("aabbc"), "annotator": list("pqpqp"), "label": list("xxyzz")})
FEATURES = np.array([[0.0], [0.5], [2.0]])


def prepared(**options):
    model = ClassModel(**options)
    return model, model.prepare(read_labels(TABLE), FEATURES)


RATES = ("difficulty", "misleading_rate", "hard_misleading_rate")
MATRICES = {
    **{"similarity": (3,), "skill": (), "bias": (3,), "reluctance": (), "inattentive": ()},
    **{"ease": (3,), "asymmetry": (3, 3), "ability": (2,), "habit": (2, 3), "deviation": (2, 3, 3)},
}
SITES = {
    "confusion": MATRICES,
    "dependent": {
        **MATRICES,
        **dict.fromkeys(RATES, ()),
        **{f"{name}_by_class": (3,) for name in RATES},
        **{"levels": (2, 3), "misleading": (2, 3), "lookalikes": (3, 3)},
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
        **{"class": (3,), "label": (5,)},
    }
    assert {name: tuple(value.squeeze().shape[1:]) for name, value in draws.items()} == expected
    assert all(f"``{name.removesuffix('_by_class')}``" in ClassModel.__doc__ for name in expected)
    regular = draws["outlier"] == 0
    apparent = draws.get("apparent_class", draws["class"])
    assert torch.equal(apparent[regular], draws["score"].argmax(-1)[regular])


def test_a_habit_is_a_mixture_of_normals_around_nothing_and_around_each_answer():
    model, data = prepared()
    with isolated(0):
        given = pyro.condition(model, {"inattentive": torch.tensor(0.3).double()})
        prior = poutine.trace(given).get_trace(data).nodes["habit"]["fn"]
        drawn = prior.sample((2000,)).flatten(0, 1)
    fixed = [stats.multivariate_normal(centre).pdf(drawn[:50]) for centre in 7 * (np.eye(3) - 1 / 3)]
    expected = 0.7 * stats.multivariate_normal(np.zeros(3), 0.36).pdf(drawn[:50]) + 0.1 * sum(fixed)
    np.testing.assert_allclose(prior.log_prob(drawn[:50, None])[:, 0], np.log(expected))
    np.testing.assert_allclose((drawn > 2).double().mean(0), 0.1, atol=0.02)


def test_the_priors_numbers_are_arguments():
    model, data = prepared(skill=0.9, skill_sd=0.01, ability_sd=0.1, hard_misleading_prior=(50, 50))
    with isolated(0):
        draws = Predictive(model, num_samples=500, parallel=True)(data, generate=True)
    assert draws["skill"].median().item() == pytest.approx(np.log(28), abs=0.01)
    assert draws["ability"].std().item() == pytest.approx(0.1, abs=0.01)
    assert draws["hard_misleading_rate"].mean().item() == pytest.approx(0.5, abs=0.01)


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
        "difficulty": 0.8,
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


def test_nuts_finds_the_dirichlet_posterior_of_a_lone_annotator():
    model = ClassModel(annotators="flip", frequency_prior=1)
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
