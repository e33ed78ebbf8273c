import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from bayesgait.analysis._mixed_model import MixedModel
from exact_fit import answered
from exact_trial import rated, trial_table
from scipy import stats

import bayesgait as bg
from bayesgait.report._contrast_plots import before_and_after

MODEL = {"formula": "arm*visit + age", "subject": "who"}
INTERACTION = "arm[T.treated]:visit[T.after]"


@pytest.fixture(scope="module")
def table():
    return trial_table()


@pytest.fixture(scope="module")
def fit(table):
    return rated(table)


@pytest.fixture(scope="module")
def found(fit, table):
    return bg.contrast(fit, table, **MODEL)


@pytest.fixture(scope="module")
def rough(table):
    return rated(table, raters=4)


def test_nearly_exact_scores_give_the_intervals_of_statsmodels(found, table):
    coded = table.assign(visit=pd.Categorical(table["visit"], ["before", "after"]))
    other = smf.mixedlm(
        "score ~ arm*visit + age", coded, groups="who", re_formula="1", vc_formula={"visit": "0 + visit"}
    ).fit()
    ours = found.differences.set_index("term")
    error = other.bse[ours.index]
    assert (abs(ours["estimate"] - other.params[ours.index]) < 0.3 * error).all()
    # statsmodels takes the variances as known. With 20 subjects, Student's interval is 5% wider.
    np.testing.assert_allclose(ours["upper"] - ours["lower"], 2 * stats.t.ppf(0.95, 17) * error, rtol=0.1)
    sds = found.spreads.set_index("between")["sd"]
    np.testing.assert_allclose(
        sds[["who", "who:visit"]], np.sqrt([other.cov_re.iloc[0, 0], *other.vcomp]), rtol=0.15
    )


def test_the_mixed_model_matches_quadrature():
    rng = np.random.default_rng(0)
    x, information = rng.normal(size=(10, 1)), rng.uniform(0.5, 4, 10)
    seen = 0.7 * x[:, 0] + rng.normal(0, np.sqrt(0.3 + 1 / information))
    model = MixedModel(np.diag(information), information * seen, x, [np.eye(10)], 1.0)
    effects, sds = model.draw(20_000, rng)
    slope, sd = np.meshgrid(np.linspace(-4, 5, 300), np.linspace(0.005, 5, 300))
    weights = 1 / (sd[..., None] ** 2 + 1 / information)
    left = seen - slope[..., None] * x[:, 0]
    squares = (weights * left**2).sum(-1) - (weights * left).sum(-1) ** 2 / weights.sum(-1)
    mass = np.sqrt(weights.prod(-1) / weights.sum(-1)) * np.exp(-squares / 2)
    mass *= stats.cauchy.pdf(sd, scale=0.5) * stats.norm.pdf(slope, scale=3 / x.std())
    mass /= mass.sum()
    mean = (mass * slope).sum()
    expected = mean, np.sqrt((mass * (slope - mean) ** 2).sum()), (mass * sd).sum()
    np.testing.assert_allclose((effects.mean(), effects.std(), sds.mean()), expected, rtol=0.04)


def test_the_effect_in_grades_is_that_of_the_mean_ratings(found, fit, table):
    means = fit.labels.to_frame().merge(table).groupby(["arm", "visit"])["rating"].mean().unstack()
    change = means["after"] - means["before"]
    row = found.differences.set_index("term").loc[INTERACTION]
    assert row["grade"] == pytest.approx(change["treated"] - change["sham"], abs=0.03)
    paired = bg.contrast(fit, table, by="visit", subject="who").differences.iloc[0]
    assert paired["grade"] == pytest.approx(change.mean(), abs=0.03)


def test_the_draws_level_and_baseline(found, fit, table):
    other = bg.contrast(fit, table, **MODEL, level=0.5, baseline=["treated"]).differences.iloc[-1]
    assert other["term"] == "arm[T.sham]:visit[T.after]"
    expected = np.quantile(-found.draws["score", INTERACTION], (0.25, 0.75))
    np.testing.assert_allclose(other[["lower", "upper"]].astype(float), expected, atol=0.02)


def test_the_plot_shows_each_arms_mean_grades(found, fit, table):
    means = fit.labels.to_frame().merge(table).groupby(["arm", "visit"])["rating"].mean()
    ax = before_and_after(found)
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert len(lines) == 22
    np.testing.assert_allclose(lines["treated (10)"], means["treated"][["before", "after"]], atol=0.04)


def test_clips_are_not_silently_counted_as_people(rough, table):
    with pytest.warns(bg.BayesgaitWarning, match="'Patient ID', so that column is taken"):
        found = bg.contrast(rough, table.rename(columns={"who": "Patient ID"}), by="arm")
    assert found.differences["subjects"][0] == 20
    with pytest.warns(bg.BayesgaitWarning, match="--subject who"):
        assert "CAUTION" in bg.contrast(rough, table, by="arm").summary()
    assert not bg.contrast(rough, table, by="arm", subject="item").cautions
    assert not bg.contrast(rough, table.assign(person=table["item"]), by="arm").cautions


def test_groups_that_only_the_prior_links_get_no_verdict(table):
    fit = rated(table, raters=3, panel=table["arm"] == "sham")
    fit = answered(fit, fit.labels.answer)
    fit.posterior.shared["offset_spread"] = 0.2 * fit.posterior.terms["acuity"][:, 0]
    with pytest.raises(bg.InputError, match="severity"):
        bg.contrast(fit, table, by="arm", subject="who")
    with pytest.warns(bg.BayesgaitWarning) as caught:
        found = bg.contrast(fit, table, **MODEL)
    assert "'arm[T.treated]' cannot be estimated" in str(caught[0].message)
    assert list(found.differences["estimate"].isna()) == [True, False, False, False]
    assert "panels" in found.summary()


def test_a_subject_spelt_in_two_ways_is_pointed_out(rough, table):
    with pytest.warns(bg.BayesgaitWarning, match="'p0', 'P0' in the column 'who'"):
        bg.contrast(rough, table.assign(who=["P0", *table["who"][1:]]), by="arm", subject="who")


def test_an_empty_cell_has_no_interaction(rough, table):
    with pytest.warns(bg.BayesgaitWarning, match="no items"):
        found = bg.contrast(rough, table.query("arm == 'sham' or visit == 'before'"), **MODEL)
    assert list(found.differences["estimate"].isna()) == [False, False, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "arm*dose"}, "no column 'dose'"),
        ({"formula": "arm + (1|who)"}, "--subject"),
        ({"formula": "arm +* visit"}, "cannot be read"),
        ({"formula": "0 + arm"}, "intercept"),
        ({"formula": "1"}, "names no column"),
        ({"formula": "log(age - 60)"}, "not finite"),
        ({"formula": "arm + who"}, "only with --subject"),
        ({"formula": "typed"}, "holds numbers, but '7o'"),
        ({"formula": "arm", "by": "visit"}, "either"),
        ({"formula": "arm", "baseline": "none"}, "baseline 'none'"),
        ({"formula": "arm", "level": 95}, "between 0 and 1"),
        ({"by": ["arm", "visit"]}, "--formula"),
    ],
)
def test_bad_requests(rough, table, options, message):
    typed = table.assign(typed=["7o", *table["age"][1:]])
    with pytest.raises(bg.InputError, match=message):
        bg.contrast(rough, typed, subject="who", **options)


def test_the_command(rough, table, cli, tmp_path):
    rough.save(tmp_path / "run")
    table.assign(age=table["age"] + 0.5).to_csv(tmp_path / "items.csv", index=False, sep=";", decimal=",")
    command = ["contrast", tmp_path / "run", "--items", tmp_path / "items.csv", "--subject", "who"]
    assert '--formula "arm*visit"' in cli(*command, "--by", "arm", "--by", "visit", code=2).stderr
    files = [
        "--out",
        tmp_path / "out.csv",
        "--draws-out",
        tmp_path / "draws.csv",
        "--plot",
        tmp_path / "a.svg",
    ]
    assert "95% interval" in cli(*command, "--formula", MODEL["formula"], "--level", 0.95, *files).stdout
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written)[:6] == ["attribute", "term", "estimate", "lower", "upper", "p_positive"]
    medians = pd.read_csv(tmp_path / "draws.csv").groupby("term", sort=False)["value"].median()
    np.testing.assert_allclose(medians, written["estimate"])
    assert (tmp_path / "a.svg").stat().st_size
