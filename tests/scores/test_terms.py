"""A researcher's own terms, subclasses and conditioning, through every engine and after reloading."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import bayesgait as bg
from bayesgait.api._refit import refit
from bayesgait.core._runtime import isolated
from bayesgait.models import ScoreModel, Term
from bayesgait.scores.model._likelihood import probabilities
from bayesgait.scores.model._model import latent_sites
from bayesgait.scores.model._unit import in_common_unit
from bayesgait.scores.results._variables import prior_draws
from bayesgait.simulate import simulate_comparisons, simulate_ratings

RNG = np.random.default_rng(0)
LIGHT = pd.Series(RNG.normal(size=61), [f"i{at:02}" for at in range(61)])
LIGHTING = Term("lighting", prior=dist.Normal(0.0, 2.0), covariate=LIGHT)
SMALL = {"items": 5, "new_items": 0, "annotators": ["careful"] * 3, "attributes": ["posture", "cadence"]}
EVERY_KIND = [
    Term("a", "signal", "attribute", covariate={f"walk00{at}": at / 4 for at in range(6)}),
    Term("b", "gain", "annotator", spread=0.2),
    Term("c", "noise", "item", spread=0.2),
    Term("d", "boundary", prior=dist.Uniform(-0.2, 0.2)),
    Term("e", "offset", "annotator", covariate={f"walk00{at}": at % 2 for at in range(6)}),
]


def lit_comparisons():
    """Sixty items whose perceived score is 0.5 z + 1.2 light, in the unit of the noise."""
    seen = 0.5 * RNG.normal(size=60) + 1.2 * LIGHT[:60].to_numpy()
    first, step = RNG.integers(60, size=700), RNG.integers(1, 60, size=700)
    second = (first + step) % 60
    label = np.searchsorted([-2.5, -0.8, 0.8, 2.5], seen[first] - seen[second] + RNG.normal(0, 2**0.5, 700))
    sides = {"first": LIGHT.index[first], "second": LIGHT.index[second]}
    return pd.DataFrame(sides | {"annotator": RNG.integers(3, size=700), "label": label - 2})


LABELS = lit_comparisons()
ENGINES = {
    "svi": {"chains": {"max_sweeps": 0}, "draws": 200},
    "chains": {"draws": 200},
    "nuts": {"engine": "nuts", "nuts": {"warmup": 20, "draws": 40, "max_tree_depth": 4}},
}


@pytest.mark.filterwarnings("ignore:The fit has not converged")
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.slow
def test_a_planted_covariate_is_recovered_and_survives_reloading(engine, tmp_path):
    fit = bg.fit(LABELS, model=ScoreModel(terms=[LIGHTING]), config=ENGINES[engine], out=tmp_path / "run")
    again = bg.load(tmp_path / "run", model=ScoreModel(terms=[LIGHTING]))
    draws = again.to_arviz()["posterior"]["lighting"].values
    assert draws.mean() == pytest.approx(1.2, abs=0.25)
    assert 0.03 < draws.std() < 0.3
    scores = fit.scores().set_index("item")["mean"]
    assert abs(scores.corr(LIGHT)) < 0.45  # What the light explains is no longer in the scores.
    brightest, dimmest = LIGHT[:60].idxmax(), LIGHT[:60].idxmin()
    asked = pd.DataFrame({"first": [brightest, "i60"], "second": dimmest, "annotator": [0, 9]})
    with pytest.warns(bg.BayesgaitWarning, match="not in training"):
        found, plain = fit.predict(asked), bg.load(tmp_path / "run").predict(asked)
    assert found["p_2"][0] > 0.8
    pd.testing.assert_frame_equal(found, plain)
    if engine == "svi":
        assert not bg.check(fit).table()["alarm"].any()
        assert len(bg.suggest(fit, count=4)) == 4
        with (
            pytest.raises(bg.InputError, match="no number for the items 'new'"),
            pytest.warns(bg.BayesgaitWarning),
        ):
            fit.predict(asked.assign(first="new"))


def drawn(model, data, count=1):
    with isolated(3):
        traces = [latent_sites(model, data) for _ in range(count)]
    return {name: torch.stack([trace[name]["value"] for trace in traces]) for name in traces[0]}


def test_each_role_acts_where_it_says():
    labels = bg.read_labels(simulate_comparisons(**SMALL, grades=3).labels)
    off = dict.fromkeys(["ambiguity", "acuity", "width", "offset", "transitions", "taste"], False)
    model = ScoreModel(terms=EVERY_KIND, **off)
    data = model.prepare(labels)
    sites = drawn(model, data)
    site = {name: value[0].numpy() for name, value in sites.items()}
    number = np.array([int(item[-1]) for item in labels.items])
    one, other, who, at = labels.item, labels.second, labels.annotator, labels.attribute
    seen = site["score"] + site["a"] * number[:, None] / 4
    mean = np.exp(site["b"][who]) * (seen[one, at] - seen[other, at])
    mean += site["e"][who] * (number[one] % 2 - number[other] % 2)
    sd = np.hypot(np.exp(site["c"][one, at]), np.exp(site["c"][other, at]))
    expected = stats.norm(mean, sd).sf(site["gap"][at, 0] * np.exp(site["d"]))
    np.testing.assert_allclose(
        probabilities(model.derive(sites, data.tables[0]), data.tables[0])[0, :, 2], expected, atol=1e-5
    )


@pytest.mark.slow
def test_terms_of_every_kind_are_fitted_and_named_in_arviz():
    labels = simulate_ratings(**SMALL).labels
    group = bg.fit(labels, model=ScoreModel(terms=EVERY_KIND), config={"draws": 50}).to_arviz()["posterior"]
    dims = [group[name].dims[2:] for name in "abcde"]
    assert dims == [("attribute",), ("annotator",), ("item", "attribute"), (), ("annotator",)]
    assert abs(group["d"].values).max() < 0.2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Term("x", "lean"), "role is one of"),
        (lambda: Term("x", dims="clip"), "varies by"),
        (lambda: Term("x", covariate=[1, 2]), "map each item"),
        (lambda: ScoreModel(terms=[Term("offset")]), "already has a site 'offset'"),
        (
            lambda: ScoreModel(terms=[Term("x", covariate={"i00": 1})]).prepare(bg.read_labels(LABELS)),
            "'i01'",
        ),
        (lambda: bg.fit(LABELS, model=pyro.condition(ScoreModel(), {"scale": 1.0})), "no site 'scale'"),
        (lambda: bg.fit(LABELS, model=pyro.condition(ScoreModel(), {"gap": -1.0})), "cannot take"),
    ],
)
def test_a_bad_declaration_is_refused(make, message):
    with pytest.raises(bg.InputError, match=message):
        make()


class Shifted(ScoreModel):
    """Adds to the scores in its own way, and passes on a term of its own."""

    def derive(self, sites, data):
        terms = super().derive(sites, data)
        shift = sites["concentration"].log()[..., None, None] * torch.arange(data.items)[:, None] / 5
        return terms | {"score": terms["score"] + shift, "shift": shift}


@pytest.mark.parametrize("model", [Shifted(), ScoreModel(terms=EVERY_KIND), ScoreModel(per_attribute=True)])
def test_the_unit_changes_no_probability(model):
    data = model.prepare(bg.read_labels(simulate_ratings(**SMALL).labels))
    table = data.tables[0]
    raw = model.derive(drawn(model, data, 5), table)
    common = in_common_unit(raw, {}, data, table)[0]
    assert (common["score"] / raw["score"] - 1).abs().max() > 0.1
    np.testing.assert_allclose(probabilities(common, table), probabilities(raw, table), atol=1e-5)


@pytest.mark.parametrize("per_attribute", [False, True])
def test_points_of_equal_likelihood_have_the_same_unit(per_attribute):
    model = ScoreModel(per_attribute=per_attribute)
    data = model.prepare(bg.read_labels(simulate_comparisons(**SMALL).labels))
    raw = model.derive(drawn(model, data, 5), data.tables[0])
    factor = torch.tensor([5.0, 0.3 if per_attribute else 5.0])
    moved = raw | {"score": raw["score"] * factor, "taste_scale": raw["taste_scale"] * factor}
    moved["acuity"] = raw["acuity"] / (factor.repeat(3) if per_attribute else 5.0)
    one, other = (in_common_unit(terms, {}, data, data.tables[0])[0]["score"] for terms in (raw, moved))
    np.testing.assert_allclose(one, other, rtol=1e-4)


@pytest.mark.slow
def test_a_subclass_with_a_term_of_its_own_is_saved(tmp_path):
    labels = simulate_ratings(**SMALL).labels
    fit = bg.fit(labels, model=Shifted(), config={"draws": 20}, out=tmp_path / "run")
    pd.testing.assert_frame_equal(bg.load(tmp_path / "run").predict(labels), fit.predict(labels))


@pytest.mark.slow
def test_a_subclass_that_changes_nothing_gives_the_same_answer():
    class Same(ScoreModel):
        def forward(self, data):
            return super().forward(data)

        def derive(self, sites, data):
            return super().derive(sites, data)

    labels = simulate_comparisons(**SMALL).labels[:40]
    one, other = (bg.fit(labels, model=model, config={"draws": 50}).scores() for model in (None, Same()))
    pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize("simulate", [simulate_comparisons, simulate_ratings])
def test_vectorised_draws_have_the_density_of_single_ones(simulate):
    model = ScoreModel(terms=EVERY_KIND)
    data = model.prepare(bg.read_labels(simulate(**SMALL).labels))
    with isolated(0):
        together = pyro.poutine.trace(pyro.plate("draws", 4, dim=-2)(model)).get_trace(data)
        assert (
            pyro.infer.Predictive(model, num_samples=3, parallel=True)(data.unobserved())["label"].ndim == 2
        )
    together.compute_log_prob()
    shapes = {name: site["value"].shape for name, site in latent_sites(model, data).items()}
    for at in range(4):
        one = {name: together.nodes[name]["value"][at].reshape(shape) for name, shape in shapes.items()}
        alone = pyro.poutine.trace(pyro.condition(model, one)).get_trace(data).log_prob_sum()
        total = sum(together.nodes[name]["log_prob"][at].sum() for name in [*shapes, "label"])
        assert total.item() == pytest.approx(alone.item(), rel=1e-4)
    guide = pyro.infer.autoguide.AutoNormal(model)
    with pyro.get_param_store().scope():
        loss = pyro.infer.Trace_ELBO(3, 1, vectorize_particles=True).loss(model, guide, data)
    assert np.isfinite(loss)


def test_conditioning_gives_the_conditional_posterior():
    """Two items, with the scores' sd fixed: the posterior of their difference is one integral."""
    table = pd.DataFrame({"first": "a", "second": "b", "label": [1] * 9 + [-1] * 3})
    model = ScoreModel(ambiguity=False, offset=False, transitions=False)
    fit = bg.fit(table, model=pyro.condition(model, {"score_scale": torch.tensor([0.3])}))
    grid = np.linspace(-3, 3, 601)
    density = stats.norm(0, 0.3 * 2**0.5).pdf(grid) * stats.binom.pmf(9, 12, stats.norm.cdf(grid / 2**0.5))
    assert -fit.scores()["mean"].diff()[1] == pytest.approx(np.average(grid, weights=density), abs=0.06)
    np.testing.assert_allclose(fit.to_arviz()["posterior"]["score_scale"], 0.3)


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("simulate", [simulate_comparisons, simulate_ratings])
@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_arviz_draws_go_back_into_predictive(simulate, parallel):
    fit = bg.fit(simulate(**SMALL).labels, config={"draws": 10, "svi": {"max_steps": 20}})
    found = fit.to_arviz(prior_predictive=True)
    samples = {name: torch.tensor(value.values[0]) for name, value in found["posterior"].items()}
    model, seen = ScoreModel(), []

    def spy(data):
        answers = pyro.poutine.trace(model).get_trace(data).nodes["label"]["fn"]
        seen.append(probabilities(answers.terms, answers.table))

    pyro.infer.Predictive(spy, samples, parallel=parallel)(model.prepare(fit.labels).unobserved())
    expected = fit.posterior.label_probabilities(fit.labels, slice(None))
    np.testing.assert_allclose(seen[-1] if parallel else torch.stack(seen[-10:]), expected, atol=1e-4)
    assert found["prior_predictive"]["label"].shape == (1, 200, len(fit.labels))
    assert set(np.unique(found["prior_predictive"]["label"])) == set(fit.labels.scale)


QUICK = {"chains": {"max_sweeps": 0}, "draws": 40}


def refitted(fit):
    return refit(fit.posterior, fit.posterior.study)


def test_a_fixed_site_stays_fixed_in_a_stored_runs_refits_and_prior(tmp_path):
    model = pyro.condition(ScoreModel(), {"score_scale": 0.3})
    bg.fit(simulate_ratings(**SMALL).labels, model=model, config=QUICK, out=tmp_path / "run")
    fit = bg.load(tmp_path / "run")
    np.testing.assert_allclose(refitted(fit).shared["score_scale"], 0.3)
    np.testing.assert_allclose(prior_draws(fit.posterior, 5)[1]["score_scale"], 0.3)


def test_a_stored_term_is_refitted_under_its_own_prior(tmp_path):
    model = ScoreModel(terms=[Term("lean", "offset", prior=dist.Normal(0.0, 0.001))])
    bg.fit(simulate_comparisons(**SMALL).labels, model=model, config=QUICK, out=tmp_path / "run")
    assert refitted(bg.load(tmp_path / "run")).terms["lean"].abs().max() < 0.01


class Subclass(ScoreModel):
    pass


@pytest.mark.parametrize("model", [Subclass(), ScoreModel(terms=EVERY_KIND[3:4])])
def test_no_other_model_stands_in_for_one_that_a_run_cannot_store(model, tmp_path):
    bg.fit(simulate_comparisons(**SMALL).labels, model=model, config=QUICK, out=tmp_path / "run")
    with pytest.raises(bg.InputError, match=r"load\(path, model="):
        refitted(bg.load(tmp_path / "run"))
    assert type(refitted(bg.load(tmp_path / "run", model=model)).model) is type(model)


def test_a_prior_that_a_run_cannot_store_is_not_lost_by_saving_again(tmp_path):
    model = ScoreModel(terms=EVERY_KIND[3:4])
    bg.fit(simulate_comparisons(**SMALL).labels, model=model, config=QUICK, out=tmp_path / "run")
    bg.load(tmp_path / "run", model=model).save(tmp_path / "again")
    assert bg.load(tmp_path / "again").posterior.model is None


def two_traits():
    items = pd.DataFrame(
        {"item": range(24), "arm": np.tile(["a", "b"], 12), "sex": np.repeat(["f", "m"], 12)}
    )
    item, rater = np.indices((24, 3)).reshape(2, -1)
    rating = np.digitize(2 * (item >= 12) + np.random.default_rng(0).normal(size=72), [0, 1, 2])
    return pd.DataFrame({"item": item, "annotator": rater, "rating": rating}), items


def test_a_fixed_effect_is_not_passed_on_to_another_formulas_terms():
    (ratings, items), model = two_traits(), pyro.condition(ScoreModel(), {"coefficient": 0.0})
    fit = bg.fit(ratings, items=items, formula="arm", model=model, config=QUICK)
    assert bg.contrast(fit, items=items, formula="sex").differences["lower"].item() > 0


def test_a_run_of_the_papers_engine_is_refitted_with_the_usual_model():
    study = simulate_comparisons(**SMALL | {"inputs": "features"})
    fit = bg.fit(
        study.labels, features=study.features, engine="paper", config=QUICK | {"paper": {"epochs": 1}}
    )
    assert refitted(fit).draw_count == 40
