"""Priors as arguments, their log densities for ArviZ, and what rests on them."""

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import xarray
from scipy import stats

import bayesgait as bg
from bayesgait.checks._sensitivity import _shifts

TERM = "arm[T.treated]"
PLAIN = {"scores": dict.fromkeys(("acuity", "width", "transitions", "ambiguity"), False), "draws": 600}


def two_arms(subjects=20, seed=0):
    """Two clips of each subject. The treated score 2 more."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(subjects), 2)
    items = pd.DataFrame(
        {"item": range(len(who)), "subject": who, "arm": np.where(who % 2, "treated", "sham")}
    )
    score = 2.0 * (who % 2) - 1 + rng.normal(0, 0.7, subjects)[who]
    item, rater = np.indices((len(who), 3)).reshape(2, -1)
    rating = np.digitize(rng.normal(score[item]), [-1.5, -0.5, 0.5, 1.5])
    return pd.DataFrame({"item": item, "annotator": rater, "rating": rating}), items


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    (ratings, items), folder = two_arms(), tmp_path_factory.mktemp("priors") / "run"
    priors = {TERM: "normal(0, 0.2)", "sd_subject": dist.HalfNormal(1.0)}
    usual = bg.fit(ratings, items=items, formula="arm", config=PLAIN)
    bg.fit(ratings, items=items, formula="arm", config=PLAIN, priors=priors, out=folder)
    return usual, bg.load(folder), folder


def test_a_prior_on_an_effect_is_in_the_scores_unit_and_is_printed(fits):
    usual, sceptical, _ = fits
    assert usual.effects()["lower"].item() > 1
    assert sceptical.effects()["upper"].item() < 0.7
    assert sceptical.to_arviz().prior["coefficient"].std() * 0.2 / 4 == pytest.approx(0.2, rel=0.2)
    assert f"{TERM} Normal(0, 0.2)" in sceptical.summary()
    assert "sd_subject HalfNormal(1)" in sceptical.summary()
    assert "sd_subject LogNormal(-0.511, 1)" in usual.summary()


def test_the_stored_log_prior_is_that_of_the_stored_draws(fits):
    """With no acuities or widths to trade against, the reported unit is the model's own."""
    tree = xarray.load_datatree(fits[2] / "posterior.nc", engine="h5netcdf")
    expected = stats.halfnorm.logpdf(tree["posterior"]["sd_subject"]).sum((2, 3))
    np.testing.assert_allclose(tree["log_prior"]["sd_subject"], expected, atol=0.02)
    assert "log_prior" in fits[1].to_arviz()


def test_check_names_only_what_rests_on_a_prior(fits):
    usual, sceptical = (bg.check(fit) for fit in fits[:2])
    assert not usual.sensitivity()["rests_on_it"].any()
    assert f"'{TERM}' rests on the prior of coefficient" in sceptical.summary()


def test_the_shift_is_a_conjugate_normals():
    """The prior N(0, 1) and a measurement of 2 with variance 1. At the power p, the precision is 1 + p."""
    draws = np.random.default_rng(0).normal(1, 0.5**0.5, 400_000)
    upper = [2 / (1 + p) + 1.645 / (1 + p) ** 0.5 for p in (0.999, 1.001)]
    exact = (upper[0] - upper[1]) / 0.002 / 0.5**0.5
    assert _shifts(draws, -0.5 * draws[:, None] ** 2)[0].item() == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"sd_person": "HalfNormal(1)"}, "No prior is named 'sd_person'.*sd_subject"),
        ({"sd_subject": "Normal(0, 1)"}, "positive"),
        ({TERM: "Gamma(2, 1)"}, "an effect"),
        ({TERM: "Normal(1, 1)"}, r"Normal\(0, sd\)"),
        ({"gap": "HalfNormal(-1)"}, "a prior is"),
        ({"gap": "__import__('os')"}, "a prior is"),
    ],
)
def test_a_prior_that_cannot_be_used_is_refused(priors, message):
    ratings, items = two_arms()
    with pytest.raises(bg.InputError, match=message):
        bg.fit(ratings, items=items, formula="arm", priors=priors)


def test_a_class_fit_has_its_log_prior():
    found = bg.fit(bg.simulate.simulate_classes(items=30).labels).to_arviz()
    expected = stats.beta(1, 24).logpdf(found.posterior["misleading_rate"])
    np.testing.assert_allclose(found.log_prior["misleading_rate"], expected, atol=1e-3)


@pytest.mark.slow
def test_leaving_out_subjects_shows_what_leaving_out_labels_cannot(fits):
    """A subject's other labels tell their score, so only a new subject needs the arm."""
    ratings, items = two_arms()
    config = PLAIN | {"draws": 100, "chains": {"warmup": 10}}
    runs = {name: bg.fit(ratings, items=items, formula=name, config=config) for name in ("arm", "1")}
    whole = bg.compare(runs, by="subject", folds=2)
    assert whole["run"].tolist() == ["arm", "1"]
    assert -whole["difference"][1] > max(12, 2 * whole["difference_se"][1])
    assert (whole["log_loss"] > 1.1).all()
    with pytest.raises(bg.InputError, match="for refits"):
        bg.compare(runs, folds=2)
