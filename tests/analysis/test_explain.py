import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayesgait as bg
from bayesgait.analysis._explain import _regress

COEFFICIENTS = np.array([0.6, 0, 0, -0.5, 0, 0])
CORRELATIONS = 0.5 + 0.5 * np.eye(6)
RESIDUAL = 0.4
TOTAL = COEFFICIENTS @ CORRELATIONS @ COEFFICIENTS + RESIDUAL**2


def planted(count, rng):
    measures = rng.multivariate_normal(np.zeros(6), CORRELATIONS, count)
    return measures, (measures @ COEFFICIENTS + RESIDUAL * rng.standard_normal(count)) / np.sqrt(TOTAL)


def as_table(measures):
    return pd.DataFrame(measures, columns=list("abcdef")).assign(item=np.arange(len(measures)))


@pytest.fixture(scope="module")
def rated():
    """Three noisy ratings an item, so that the fit shrinks its scores by a fifth."""
    rng = np.random.default_rng(0)
    measures, trait = planted(150, rng)
    item, annotator = np.indices((150, 3)).reshape(2, -1)
    rating = np.digitize(trait[item] + 0.85 * rng.standard_normal(450), [-1.5, -0.5, 0.5, 1.5])
    return bg.fit(pd.DataFrame({"item": item, "annotator": annotator, "rating": rating})), as_table(measures)


def test_exact_values_give_pearsons_correlation_and_fishers_interval():
    rng = np.random.default_rng(1)
    measures, values = planted(200, rng)
    draws = _regress(values[None] + 3, pd.DataFrame(measures[:, :1]), np.arange(200), rng)[0]
    expected = stats.pearsonr(measures[:, 0], values).confidence_interval(0.9)
    np.testing.assert_allclose(np.quantile(draws, [0.05, 0.95]), expected, atol=0.02)


def test_the_two_planted_measures_are_named_and_not_attenuated(rated):
    found = bg.explain(*rated)
    table = found.table.set_index("measure")
    assert table.query("clear").index.tolist() == ["a", "d"]
    np.testing.assert_allclose(table["given_others"], COEFFICIENTS / np.sqrt(TOTAL), atol=0.16)
    assert table["unexplained_lower"]["a"] < RESIDUAL**2 / TOTAL < table["unexplained_upper"]["a"] < 0.55
    assert "goes with more a" in found.summary()
    assert "less d" in found.summary()
    ax = bg.plots.associations(found, ax=Figure().subplots())
    assert {label.get_text() for label in ax.get_yticklabels()[:2]} == {"a", "d"}


def test_a_class_goes_with_the_measure_that_defines_it():
    rng = np.random.default_rng(3)
    measures = rng.standard_normal((200, 6))
    item, annotator = np.indices((200, 5)).reshape(2, -1)
    label = np.where((measures[item, 2] > 0) ^ (rng.random(1000) < 0.2), "limp", "walk")
    fit = bg.fit(pd.DataFrame({"item": item, "annotator": annotator, "label": label}))
    row = bg.explain(fit, as_table(measures)).table.query("clear").set_index("class").loc["limp"]
    assert row["measure"] == "c"
    assert row["alone"] == pytest.approx(
        fit.classes().set_index("item")["p_limp"].corr(pd.Series(measures[:, 2])), abs=0.02
    )
    assert 0.6 < row["alone"] < np.sqrt(2 / np.pi)  # The correlation with the true class.


@pytest.mark.slow
def test_an_untidy_table_through_the_command(rated, cli, tmp_path):
    fit, measures = rated
    fit.save(tmp_path / "run")
    table = measures.assign(
        site="north", rare=measures["b"].where(measures.index < 30) ** 2, twice=2 * measures["a"]
    )
    table.loc[:4, "c"] = np.nan
    table[:-1].to_csv(tmp_path / "m.csv", index=False, sep=";", decimal=",")
    result = cli("explain", tmp_path / "run", "--measures", tmp_path / "m.csv", "--out", tmp_path / "out.csv")
    for words in ("lacks the items '149'", "'site' are text", "'rare', 'twice' are not weighed"):
        assert words in result.stderr
    found = pd.read_csv(tmp_path / "out.csv", index_col="measure")
    assert found.loc[["a", "c", "rare"], "items"].tolist() == [149, 144, 30]
    assert found.query("clear").index.tolist() == ["a", "d"]
    with pytest.raises(bg.InputError, match="'a' holds numbers, but 'fast' for the item '0'"):
        bg.explain(fit, measures.assign(a=["fast", *measures["a"][1:]]))
    with pytest.raises(bg.InputError, match="none of its items"):
        bg.explain(fit, measures.assign(item=measures["item"] + 1000))


@pytest.mark.filterwarnings("ignore:The measures .* not weighed")
def test_measures_that_only_tell_subjects_apart_explain_nothing():
    rng, subject = np.random.default_rng(4), np.arange(96) // 8
    measures = as_table(rng.normal(size=(12, 6))[subject] + 0.1 * rng.normal(size=(96, 6)))
    item, annotator = np.indices((96, 3)).reshape(2, -1)
    label = np.where((subject[item] % 2 == 0) ^ (rng.random(288) < 0.1), "limp", "walk")
    fit = bg.fit(pd.DataFrame({"item": item, "annotator": annotator, "label": label}))
    assert bg.explain(fit, measures, subject="item").table["clear"].any()
    with pytest.warns(bg.BayesgaitWarning, match="tight clusters"):
        found = bg.explain(fit, measures).table
    assert not found["clear"].any()
    assert (
        not bg.explain(fit, measures, items=measures[["item"]].assign(subject=subject)).table["clear"].any()
    )
