import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from exact_trial import PLAIN, mean_ratings, rated, trial_table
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
    return bg.fit(rated(table, raters=8), items=table, **MODEL, config=PLAIN | {"draws": 600})


@pytest.fixture(scope="module")
def found(fit):
    return bg.contrast(fit)


def test_the_effects_in_grades_are_those_of_statsmodels_on_mean_ratings(found, fit, table):
    coded = mean_ratings(fit.labels, table).assign(visit=pd.Categorical(table["visit"], ["before", "after"]))
    other = smf.mixedlm(
        "rating ~ arm*visit + age", coded, groups="who", re_formula="1", vc_formula={"visit": "0 + visit"}
    ).fit()
    ours = found.differences.set_index("term")
    error = other.bse[ours.index]
    # The models differ, and long chains put age about half an error away.
    assert (abs(ours["grade"] - other.params[ours.index]) < 0.6 * error).all()
    # statsmodels takes the variances as known. With 20 subjects, Student's interval is 5% wider.
    widths = ours["grade_upper"] - ours["grade_lower"]
    np.testing.assert_allclose(widths, 2 * stats.t.ppf(0.95, 17) * error, rtol=0.25)
    sds = found.spreads.groupby("between")["sd"].mean()
    assert sds["who"] == pytest.approx(np.sqrt(other.cov_re.iloc[0, 0]), rel=0.25)


def test_the_runs_own_design_is_not_fitted_again(found, fit, table):
    stages = []
    again = bg.contrast(fit, table, **MODEL, progress=lambda *step: stages.append(step))
    assert not stages
    pd.testing.assert_frame_equal(again.differences, fit.effects())


@pytest.mark.slow
def test_the_draws_level_and_baseline(found, fit, table):
    other = bg.contrast(fit, table, **MODEL, level=0.5, baseline=["treated"]).differences.iloc[-1]
    assert other["term"] == "arm[T.sham]:visit[T.after]"
    expected = np.quantile(-found.draws["score", INTERACTION], (0.25, 0.75))
    np.testing.assert_allclose(other[["lower", "upper"]].astype(float), expected, atol=0.06)


def test_the_plot_shows_each_arms_mean_grades(found, fit, table):
    means = fit.labels.to_frame().merge(table).groupby(["arm", "visit"])["rating"].mean()
    ax = before_and_after(found)
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert len(lines) == 22
    np.testing.assert_allclose(lines["treated (10)"], means["treated"][["before", "after"]], atol=0.06)


def test_groups_that_only_the_prior_links_get_no_verdict(table):
    labels = rated(table, raters=3, panel=table["arm"] == "sham")
    with pytest.warns(bg.BayesgaitWarning):
        fit = bg.fit(labels, items=table, **MODEL, config=PLAIN)
    with pytest.warns(bg.BayesgaitWarning, match="'arm.T.treated.' cannot be estimated"):
        found = bg.contrast(fit)
    assert list(found.differences["estimate"].isna()) == [True, False, False, False]
    assert "panels" in found.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "arm*dose"}, "column 'dose'"),
        ({"formula": "arm +* visit"}, "cannot be read"),
        ({"formula": "0 + arm"}, "intercept"),
        ({"formula": "log(age - 60)"}, "not finite"),
        ({"formula": "arm + who"}, "has a term of its own"),
        ({"formula": "typed"}, "holds numbers, but also '7o'"),
        ({"formula": "arm", "by": "visit"}, "either"),
        ({"formula": "arm", "baseline": "none"}, "baseline 'none'"),
        ({"formula": "arm", "level": 95}, "between 0 and 1"),
        ({"by": ["arm", "visit"]}, "--formula"),
    ],
)
def test_bad_requests(fit, table, options, message):
    typed = table.assign(typed=["7o", *table["age"][1:]])
    with pytest.raises(bg.InputError, match=message):
        bg.contrast(fit, typed, subject="who", **options)


def test_the_command(fit, table, cli, tmp_path):
    fit.save(tmp_path / "run")
    table.assign(age=table["age"] + 0.0).to_csv(tmp_path / "items.csv", index=False, sep=";", decimal=",")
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
