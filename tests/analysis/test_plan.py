import numpy as np
import pandas as pd
import pytest
from exact_fit import comparisons, exact_fit
from exact_trial import PLAIN, rated, trial_table
from statsmodels.formula.api import ols
from statsmodels.stats.power import TTestIndPower, TTestPower

import bayesgait as bg
from bayesgait.analysis._pilot import Pilot

MODEL = {"formula": "arm*visit + age", "subject": "who"}
RATERS = 8


@pytest.fixture(scope="module")
def table():
    return trial_table(60)


@pytest.fixture(scope="module")
def fit(table):
    return bg.fit(rated(table, raters=RATERS), items=table, **MODEL, config=PLAIN)


@pytest.fixture(scope="module")
def plain(table):
    return bg.fit(rated(table, raters=RATERS), config=PLAIN)


def test_the_pilots_own_design_gives_its_iccs(plain):
    planned = bg.plan(plain, raters=[1, RATERS]).reliability
    found = bg.reliability(plain).agreement.set_index("statistic")["value"]
    np.testing.assert_allclose(planned["reliability"], found[["ICC(2,1)", "ICC(2,k)"]], atol=0.025)
    assert planned["sem"][0] == pytest.approx(found["SEM"], rel=0.03)


@pytest.mark.parametrize("design", ["trial", "paired", "parallel"])
def test_power_is_that_of_a_t_test_on_mean_ratings(fit, table, design):
    """Away from the ends of the scale, a rating is the score with a noise of variance 1 + 1/12."""
    found = bg.plan(fit, table, **MODEL, raters=3, clips=[1, 3], effect=0.5, subjects=30, design=design).power
    # A plan can only know the pilot's own variances, so these come from an ANOVA of its mean ratings.
    # The ANOVA takes them as known, and a plan averages over what eight raters leave open.
    clips = table.join(fit.labels.to_frame().groupby("item")["rating"].mean(), on="item")
    cells = clips.groupby(["who", "arm", "age", "visit"])["rating"]
    within, means = cells.var().mean(), cells.mean().unstack().reset_index()
    of_change = ols("I(after - before) ~ arm", means).fit().scale / 2
    subject = ols("I((after + before) / 2) ~ arm + age", means).fit().scale - of_change / 2
    for row in found.itertuples():
        visit = of_change - within / 2 + (within + 13 / 12 * (1 / 3 - 1 / RATERS)) / row.clips
        size = 0.5 / np.sqrt(subject + visit if design == "parallel" else 2 * visit)
        test, count = (TTestPower(), 30) if design == "paired" else (TTestIndPower(), 15)
        assert row.power == pytest.approx(test.power(size, count, 0.05, alternative="larger"), abs=0.07)


def test_an_effect_in_grades_and_the_command(plain, cli, tmp_path):
    plain.save(tmp_path / "run")
    command = [
        "plan",
        tmp_path / "run",
        "--raters",
        "2",
        "--subjects",
        "20,40",
        "--out",
        tmp_path / "plan.csv",
    ]
    assert "each seen once" in cli(*command, "--effect-in-grades", "-0.4").stdout
    written = pd.read_csv(tmp_path / "plan.csv")
    assert written["effect"][0] == pytest.approx(-0.4, abs=0.03)  # These grades are one score apart.
    assert written["power"][0] < written["power"][1]
    assert "whole numbers" in cli("plan", tmp_path / "run", "--raters", "two", code=2).stderr


def test_comparisons_gain_from_raters_as_spearman_and_brown_say():
    one, four = bg.plan(exact_fit(comparisons(pairs=30, answers=2)), raters=[1, 4]).reliability["reliability"]
    assert 0.3 < one < 0.8
    assert four == pytest.approx(4 * one / (1 + 3 * one), abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effect": 0.5}, "both --subjects"),
        ({"clips": 2}, "several clips"),
        ({"raters": [0]}, "whole numbers"),
        ({"subject": "who"}, "--items"),
        ({"effect": 1, "subjects": 20, "design": "trial"}, "how subjects change"),
        ({"effect_in_grades": 5, "subjects": 20}, "has room for"),
    ],
)
def test_bad_requests(plain, options, message):
    with pytest.raises(bg.InputError, match=message):
        bg.plan(plain, **options)


def test_a_rare_item_leaves_few_degrees_of_freedom():
    """With one rater and no spread, a share p has an excess kurtosis of 1 / (p (1 - p)) - 6."""
    grid, flat, nothing = np.linspace(-1, 1, 3), np.ones((200, 1, 3)), np.full(200, 1e-6)
    pilot = Pilot(
        nothing, nothing, nothing, nothing, grid, flat, flat, flat, np.tile([0.95, 0.05], (200, 3, 1))
    )
    assert pilot.error("parallel", 0.1, 1, 1)[1] == pytest.approx(2 / (1 / (0.05 * 0.95) - 4), rel=0.15)
