"""The Markov chains against importance sampling from the prior, on tables small enough for it."""

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from bayesgait.scores._refine import refine
from bayesgait.scores.inference._nuts import sample_nuts
from scipy import stats

import bayesgait as bg
from bayesgait.core._runtime import Runtime, isolated
from bayesgait.core._settings import read_settings
from bayesgait.scores.inference._coordinates import Coordinates
from bayesgait.scores.inference._gibbs import Gibbs
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.inference._start import rough_start
from bayesgait.scores.inference._svi import train
from bayesgait.scores.model._likelihood import log_likelihood
from bayesgait.scores.model._transitions import TransitionPrior

KAPPA, CARELESS = 5.0, 0.1
SIDED = (
    [("a", "b", "x", 1)] * 5
    + [("b", "c", "x", 0), ("c", "a", "x", -1), ("a", "c", "y", 1)] * 2
    + [("b", "a", "y", 0)]
)
WINNER_FIRST = [(*((b, a) if label < 0 else (a, b)), who, abs(label)) for a, b, who, label in SIDED]


def untrained(rows, kind=bg.models.ScoreModel, **options):
    model = kind(concentration=KAPPA, careless=CARELESS, **options)
    table = pd.DataFrame(rows, columns=["first", "second", "annotator", "label"])
    data = model.prepare(bg.read_labels(table, scale="-1..1"))
    return model, data, ScoreGuide(model, data, rough_start(data))


def prior_draws(count, sided):
    """The table of priors in models/scores.md, for three items and two annotators."""
    rng = np.random.default_rng(0)

    def about(median, *shape):
        return median * np.exp(0.7 * rng.normal(size=(count, *shape)))

    sites = {"score_scale": about(1.5, 1), "gap": about(1, 1, 1), "concentration": about(KAPPA)}
    sites["score"] = sites["score_scale"][:, None] * rng.normal(size=(count, 3, 1))
    sites["log_ambiguity"] = about(0.15, 1, 1) * rng.normal(size=(count, 3, 1))
    for name, spread in {"log_acuity": 0.4, "log_width": 0.3, "offset": 0.2 * sided}.items():
        sites[name] = about(spread, 1) * rng.normal(size=(count, 2))
    # Both annotators see every item at least twice, but for y and b.
    sites |= {
        "taste_ratio": 0.3 * np.exp(rng.normal(size=(count, 1))),
        "log_taste": 1.5 * np.exp(0.25 * rng.normal(size=(count, 1))) * rng.normal(size=(count, 2)),
    }
    sizes = sites["taste_ratio"] * sites["score_scale"] * (1 + 0.05 * np.exp(sites["log_taste"]))
    sites["taste"] = sizes[:, [0, 0, 0, 1, 1]] * rng.normal(size=(count, 5))
    kinds = rng.choice(3, (count, 2), p=[1 - CARELESS, CARELESS / 2, CARELESS / 2])
    peaks = np.stack([np.eye(3), np.eye(3)[::-1], np.zeros((3, 3))])[kinds]
    gammas = rng.gamma(sites["concentration"][:, None, None, None] * peaks + 0.5)
    sites["transition"] = gammas / gammas.sum(-1, keepdims=True)
    return {name: torch.tensor(value) for name, value in sites.items()}


def watched(sites):
    columns = [sites[name].log() for name in ("score_scale", "gap", "concentration", "taste_ratio")]
    columns += [
        sites["score"].diff(dim=1).asinh(),
        sites["taste"].asinh(),
        sites["log_acuity"],
        sites["log_width"],
        sites["transition"],
    ]
    return torch.cat([column.reshape(len(column), -1) for column in columns], 1).double()


class OwnMatrices(bg.models.ScoreModel):
    """The same model, but for slight changes of prior that the Gibbs steps know nothing of."""

    def prior(self, site, data, above):
        if site == "transition":
            return TransitionPrior(1.02 * above["concentration"], data.grades, CARELESS)
        if site == "score":
            return dist.StudentT(60.0, 0.0, above["score_scale"] * 0.97)
        return super().prior(site, data, above)


@pytest.mark.parametrize("rows", [SIDED, WINNER_FIRST])
def test_chains_reach_the_exact_posterior_from_an_untrained_guide(rows):
    with isolated(0):
        model, data, guide = untrained(rows)
        assert_exact(refine(model, data, guide, 3000, Runtime())[1], model, data, within=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [bg.models.ScoreModel, OwnMatrices])
def test_nuts_reaches_the_exact_posterior_with_and_without_gibbs_steps(kind, monkeypatch):
    # Five stretches of each chain, so that a fault in carrying one on would show.
    for name, value in {"_STRETCH": 100, "_MOST_STRETCHES": 5, "_GOOD_ESS": np.inf}.items():
        monkeypatch.setattr(f"bayesgait.scores.inference._nuts.{name}", value)
    settings = read_settings({"nuts": {"max_tree_depth": 4}})
    with isolated(0):
        model, data, guide = untrained(SIDED, kind)
        train(model, guide, data, stage="SVI", settings=settings.svi, runtime=Runtime())
        steps = Gibbs(model, data, guide.centre())
        assert steps.moves_matrices == steps.moves_scores == (kind is bg.models.ScoreModel)
        sites = sample_nuts(model, data, guide, settings=settings, runtime=Runtime())[1]
    assert_exact(sites, model, data, within=0.3)


def assert_exact(sites, model, data, within):
    found = watched(sites)
    prior = prior_draws(200_000, data.sided)
    weights = log_likelihood(model.derive(prior, data), data, data.answer).sum(1).softmax(0)
    # No chain crosses to the mirror image, in which everyone reverses the scale.
    weights = weights * (prior["score"][:, 0, 0] > prior["score"][:, 2, 0])
    weights = weights * (prior["transition"][:, 0, 0, 0] > prior["transition"][:, 0, 0, 2])
    upright = sites["transition"][:, 0, 0, 0] > sites["transition"][:, 0, 0, 2]
    weights, found = weights / weights.sum(), found[upright & (found[:, 4].sinh() + found[:, 5].sinh() < 0)]
    mean = weights @ watched(prior)
    sd = (weights @ (watched(prior) - mean).square()).sqrt()
    assert ((mean - watched(prior).mean(0)).abs() / sd).max() > 0.5, "the labels must matter"
    assert ((found.mean(0) - mean).abs() / sd).max() < within
    np.testing.assert_allclose(found.std(0), sd, rtol=within + 0.05)


def test_coordinates_have_the_right_jacobian():
    with isolated(0):
        guide = untrained(SIDED, transitions=False)[2]
        for parameter in guide.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        coordinates = Coordinates(guide)
        points = torch.randn(3, coordinates.size)

    def flat(point):
        """The last two coordinates trade acuity and width against the rest, and are kept beside the sites."""
        return torch.cat([*(value.flatten() for value in coordinates(point[None])[0].values()), point[-2:]])

    exact = torch.stack([torch.autograd.functional.jacobian(flat, point).slogdet()[1] for point in points])
    assert exact.std() > 0.3
    # What is left is the log density of the two Gaussians, over values that those coordinates only shift.
    untraded = coordinates(points * (torch.arange(coordinates.size) < coordinates.size - 2))[0]
    for trade in coordinates._trades:
        exact -= 0.5 * (untraded[trade._effect] @ trade._weights - trade._centre) ** 2
    np.testing.assert_allclose(coordinates(points)[1].diff(), exact.diff(), atol=1e-2)


def test_a_matrix_is_summed_out_as_a_dirichlet_multinomial():
    counts = np.array([[4, 1, 0], [0, 2, 2], [3, 0, 1]])

    def exact(kappa):
        peaks = np.eye(3), np.eye(3)[::-1], np.zeros((3, 3))
        each = [stats.dirichlet_multinomial(kappa * peak + 0.5, counts.sum(1)).pmf(counts) for peak in peaks]
        return np.log(np.prod(each, axis=1) @ [0.8, 0.1, 0.1])

    found = TransitionPrior(torch.tensor([2.0, 30.0]), 3, 0.2).log_evidence(torch.tensor(counts).float())
    assert found.diff().item() == pytest.approx(exact(30) - exact(2), abs=1e-3)


def test_the_summary_says_whether_chains_ran():
    labels = pd.DataFrame(SIDED, columns=["first", "second", "annotator", "label"])
    fit = bg.fit(labels)
    assert dict(fit.to_arviz()["posterior"]["score"].sizes) == {
        "chain": 20,
        "draw": 20,
        "item": 3,
        "attribute": 1,
    }
    assert "20 Markov chains" in fit.summary()
    fit = bg.fit(labels, config={"svi": {"refine_up_to": len(labels) - 1}})
    assert len(fit.posterior.score_draws) == 1000
    assert "No Markov chains corrected the draws, because there are more labels" in fit.summary()
