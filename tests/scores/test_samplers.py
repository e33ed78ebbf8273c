"""The Markov chains against importance sampling from the prior, on tables small enough for it."""

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from arviz_diagnostics import chain_diagnostics
from exact_fit import annotator_kinds
from scipy import stats

import bayesgait as bg
from bayesgait.core._runtime import Runtime, isolated
from bayesgait.core._settings import read_settings
from bayesgait.scores.inference._chains import run_chains
from bayesgait.scores.inference._gibbs import Gibbs
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.inference._start import rough_start
from bayesgait.scores.inference._svi import train
from bayesgait.scores.inference._target import ScoreTarget
from bayesgait.scores.model._likelihood import log_likelihood
from bayesgait.scores.model._transitions import TransitionPrior
from bayesgait.scores.study._read import read_study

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


def chains(model, guide, count, **config):
    settings = read_settings({"chains": {"warmup": 40}}, config)
    return run_chains(model, guide, count, stage="Sampling", settings=settings, runtime=Runtime())[1]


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
        "taste_scale": 0.3 * about(1.5, 1) * np.exp(rng.normal(size=(count, 1))),
        "log_taste": 1.5 * np.exp(0.25 * rng.normal(size=(count, 1))) * rng.normal(size=(count, 2)),
    }
    sizes = sites["taste_scale"] * (1 + 0.05 * np.exp(sites["log_taste"]))
    sites["taste"] = sizes[:, [0, 0, 0, 1, 1]] * rng.normal(size=(count, 5))
    peaks, shares = annotator_kinds(CARELESS)
    peaks = rng.choice(peaks, (count, 2), p=shares)
    gammas = rng.gamma(sites["concentration"][:, None, None, None] * peaks + 0.5)
    sites["transition"] = gammas / gammas.sum(-1, keepdims=True)
    return {name: torch.tensor(value) for name, value in sites.items()}


def watched(sites):
    columns = [sites[name].log() for name in ("score_scale", "gap", "concentration", "taste_scale")]
    columns += [
        sites["score"].diff(dim=1).asinh(),
        sites["taste"].asinh(),
        sites["log_acuity"],
        sites["log_width"],
        sites["transition"].sqrt(),  # Otherwise a rare careless annotator decides each entry's sd.
    ]
    return torch.cat([column.reshape(len(column), -1) for column in columns], 1).double()


class OwnMatrices(bg.models.ScoreModel):
    """The same model, but for slight changes of prior that the Gibbs steps know nothing of."""

    def prior(self, site, data, above):
        if site == "transition":
            return TransitionPrior(1.02 * above["concentration"], data.tables[0].grades, CARELESS)
        if site == "score":
            return dist.StudentT(60.0, 0.0, above["score_scale"] * 0.97)
        return super().prior(site, data, above)


@pytest.mark.parametrize("rows", [SIDED, pytest.param(WINNER_FIRST, marks=pytest.mark.slow)])
def test_chains_reach_the_exact_posterior_from_an_untrained_guide(rows):
    with isolated(0):
        model, data, guide = untrained(rows)
        assert_exact(chains(model, guide, 2000), model, data, within=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [bg.models.ScoreModel, OwnMatrices])
def test_nuts_reaches_the_exact_posterior_with_and_without_gibbs_steps(kind):
    with isolated(0):
        model, data, guide = untrained(SIDED, kind)
        train(model, guide, data, stage="SVI", settings=read_settings().svi, runtime=Runtime())
        steps = Gibbs(model, data, guide.coordinates.design, guide.centre())
        assert steps.moves_matrices[0] == steps.moves_blocks == (kind is bg.models.ScoreModel)
        sites = chains(model, guide, 1600, engine="nuts", nuts={"max_tree_depth": 4})
    # Only a Gibbs step takes the second annotator to the mode in which they reverse the scale.
    assert_exact(sites, model, data, within=0.3, unreversed=1 if steps.moves_blocks else 2)


def assert_exact(sites, model, data, within, unreversed=1):
    def is_upright(draws):
        rows = draws["transition"][:, :unreversed, 0]
        return (rows[..., 0] > rows[..., 2]).all(1)

    found, data = watched(sites), data.tables[0]
    prior = prior_draws(200_000, data.sided)
    weights = log_likelihood(model.derive(prior, data), data, data.answer).sum(1).softmax(0)
    # No chain crosses to the mirror image, in which everyone reverses the scale.
    weights = weights * (prior["score"][:, 0, 0] > prior["score"][:, 2, 0])
    weights, upright = weights * is_upright(prior), is_upright(sites)
    weights, found = weights / weights.sum(), found[upright & (found[:, 4].sinh() + found[:, 5].sinh() < 0)]
    mean = weights @ watched(prior)
    sd = (weights @ (watched(prior) - mean).square()).sqrt()
    assert ((mean - watched(prior).mean(0)).abs() / sd).max() > 0.5, "the labels must matter"
    assert ((found.mean(0) - mean).abs() / sd).max() < within
    # Mean distances, since even this many draws from the prior give a rare kind of annotator's sd poorly.
    distance = weights @ (watched(prior) - mean).abs()
    np.testing.assert_allclose((found - found.mean(0)).abs().mean(0), distance, rtol=within + 0.05)


def test_chains_start_apart_but_not_far_from_an_sd_that_many_values_fix():
    def spread(items):
        study = bg.simulate.simulate_ratings(items=items, new_items=0, annotators=["careful"] * 4)
        model = bg.models.ScoreModel(transitions=False, ambiguity=False)
        with isolated(0):
            data = model.prepare(bg.read_labels(study.labels))
            guide = ScoreGuide(model, data, rough_start(data))
            start = ScoreTarget(model, guide, 64).start
        at = guide.coordinates.positions(["score_scale"])
        return start[:, at].std().item(), guide.log_sd[at].exp().item()

    for found, guides in (spread(10), spread(1000)):
        assert 1.15 * guides < found < 3 * guides


@pytest.mark.slow
def test_a_sweep_changes_the_size_of_an_items_ambiguity_and_not_only_its_sign():
    """Otherwise some of many items always have a high R-hat in their tails."""
    study = bg.simulate.simulate_ratings(items=300, new_items=0, annotators=["careful"] * 2)
    model = bg.models.ScoreModel(transitions=False)
    with isolated(0):
        data = model.prepare(bg.read_labels(study.labels))
        sites = chains(
            model, ScoreGuide(model, data, rough_start(data)), 240, draws=240, chains={"max_sweeps": 60}
        )
    sizes = (sites["log_ambiguity"][..., 0] / sites["ambiguity_spread"][:, None]).square().view(4, 60, -1)
    assert np.corrcoef(sizes[:, 1:].flatten(), sizes[:, :-1].flatten())[0, 1] < 0.44


def test_a_draw_that_rounds_to_the_guides_mean_does_not_spoil_the_start(monkeypatch):
    """Among the many thousand habits of a large study, one soon does."""
    with isolated(0):
        model, _, guide = untrained(SIDED)
        at, points = torch.tensor([guide.coordinates.habits.start]), guide.points
        mean = guide.point()[0, at].item()
        monkeypatch.setattr(guide, "points", lambda count: points(count).index_fill(1, at, mean))
        assert ScoreTarget(model, guide, 4).start.isfinite().all()


def trial(clips, raters):
    """Six people in two arms, seen before and after."""
    rng = np.random.default_rng(0)
    who, after, _ = np.indices((6, 2, clips)).reshape(3, -1)
    items = pd.DataFrame({"item": range(len(who)), "subject": who, "arm": who % 2, "visit": after})
    item, rater = np.indices((len(who), raters)).reshape(2, -1)
    seen = (rng.normal(size=6)[who] + after * (who % 2))[item] + rng.normal(0, 0.8, len(item))
    ratings = pd.DataFrame({"item": item, "annotator": rater, "rating": np.digitize(seen, [-0.5, 0.8])})
    return ratings, items


@pytest.mark.parametrize("per_attribute", [False, True])
def test_coordinates_have_the_right_jacobian_and_inverse(per_attribute):
    ratings, items = trial(2, 2)
    pairs = pd.DataFrame(
        [(0, 1, 0, 1), (1, 2, 0, 0), (2, 0, 1, -1)], columns=["first", "second", "annotator", "label"]
    )
    study = read_study([bg.read_labels(table) for table in (ratings, pairs)], items, formula="arm*visit")
    model = bg.models.ScoreModel(per_attribute=per_attribute)
    with isolated(0):
        data = model.prepare(study)
        guide = ScoreGuide(model, data, rough_start(data))
        coordinates, points = guide.coordinates, guide.points(3) + 0.1 * torch.randn(3, len(guide.loc))

    def radii(point):
        return point[..., coordinates.matrices].unflatten(-1, (-1, 3)).norm(dim=-1)

    def flat(point):
        """A row of a matrix is its first two entries, and the radius that the map leaves out."""
        sites = coordinates(point[None])[0]
        own = [value[..., :2] if "transition" in name else value for name, value in sites.items()]
        return torch.cat([*(value.flatten() for value in own), radii(point)])

    exact = torch.stack(
        [torch.autograd.functional.jacobian(flat, p, vectorize=True).double().slogdet()[1] for p in points]
    )
    totals = torch.cat(
        [value.expand(-1, 3).flatten() for name, value in coordinates.state.items() if "total" in name]
    )
    exact += (2 * radii(points).log() - 2 * totals * (radii(points) - 1).square()).sum(1)
    sites, jacobian = coordinates(points)
    assert exact.std() > 0.3
    np.testing.assert_allclose(jacobian.diff(), exact.diff(), atol=2e-2)
    again = coordinates(coordinates.locate(sites, points))[0]
    for name, value in sites.items():
        np.testing.assert_allclose(again[name], value, atol=1e-4, rtol=1e-4, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize(("clips", "raters"), [(1, 1), (2, 2)])
def test_a_studys_chains_agree_with_trajectories_alone(clips, raters, monkeypatch):
    """The Gibbs steps restate the model's blocks. Without them, nothing but Pyro's density is used."""
    ratings, items = trial(clips, raters)
    plain = dict.fromkeys(["transitions", "ambiguity", "width"], False)
    config = {"scores": plain, "draws": 800, "chains": {"warmup": 40}}
    fits = [bg.fit(ratings, items=items, formula="arm*visit", config=config)]
    monkeypatch.setattr(Gibbs, "__call__", lambda self, sites: {})
    fits.append(bg.fit(ratings, items=items, formula="arm*visit", config=config, seed=1))
    for name in ("effect", "score", "sd_subject", "score_scale", "boundaries"):
        one, other = (fit.posterior.variables()[name][1].asinh() for fit in fits)
        assert ((one.mean(0) - other.mean(0)).abs() / other.std(0)).max() < 0.3, name
        np.testing.assert_allclose(one.std(0), other.std(0), rtol=0.25, err_msg=name)


def test_a_matrix_is_summed_out_as_a_dirichlet_multinomial():
    counts = np.array([[4, 1, 0], [0, 2, 2], [3, 0, 1]])

    def exact(kappa):
        peaks, shares = annotator_kinds(0.2)
        each = [stats.dirichlet_multinomial(kappa * peak + 0.5, counts.sum(1)).pmf(counts) for peak in peaks]
        return np.log(np.prod(each, axis=1) @ shares)

    found = TransitionPrior(torch.tensor([2.0, 30.0]), 3, 0.2).log_evidence(torch.tensor(counts).float())
    assert found.diff().item() == pytest.approx(exact(30) - exact(2), abs=1e-3)


@pytest.mark.slow
def test_a_converged_fit_passes_arviz_and_one_that_is_cut_short_says_so(tmp_path):
    ratings, items = trial(2, 3)
    config = {"chains": {"r_hat": 1.05, "warmup": 50}, "draws": 600}
    fit = bg.fit(ratings, items=items, formula="arm*visit", config=config)
    assert "Converged. 4 Markov chains" in fit.summary()
    draws = [value.reshape(4, 150, -1) for _, value in fit.posterior.variables().values()]
    assert chain_diagnostics(torch.cat(draws, 2).double().numpy())[0] < 1.05
    config = {"chains": {"r_hat": 1.01, "warmup": 10, "max_sweeps": 20}, "draws": 80}
    with pytest.warns(bg.BayesgaitWarning, match="has not converged"):
        bg.fit(ratings, config=config, out=tmp_path / "run")
    assert "CAUTION: The fit has not converged" in bg.load(tmp_path / "run").summary()
    assert "No Markov chains corrected" in bg.fit(ratings, config={"chains": {"max_sweeps": 0}}).summary()
