import importlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pingouin
import pytest
from exact_fit import exact_fit
from exact_trial import rated, trial_table
from sklearn.metrics import cohen_kappa_score

import bayesgait as bg
from bayesgait.analysis._agreement import agreement_table
from bayesgait.checks._questions import Questions

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")
CUTS = (-0.8, 0.3, 1.2)


def graded(seen, name="score", cuts=CUTS):
    """(items, raters, showings) perceptions as a table of ratings."""
    item, rater, showing = np.indices(seen.shape).reshape(3, -1)
    table = {"item": item, "annotator": rater, "time": showing, "attribute": name}
    return pd.DataFrame(table | {"rating": np.searchsorted(cuts, seen.ravel())})


def icc(table, raters):
    found = pingouin.intraclass_corr(table, targets="item", raters=raters, ratings="rating")
    return found.iloc[1]["ICC"], found.iloc[1].filter(like="CI").iloc[0], found.iloc[4]["ICC"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    seen = rng.normal(size=(40, 1, 1)) + rng.normal(0, 0.4, (40, 2, 1)) + rng.normal(0, 0.5, (40, 2, 2))
    return graded(seen + np.array([[0], [0.6]]))


@pytest.fixture(scope="module")
def found(table):
    return bg.reliability(table, level=0.95)


def test_between_raters_matches_the_reference_libraries(table, found):
    ours, first = found.agreement.set_index("statistic"), table[table["time"] == 0]
    single, ends, mean = icc(first, "annotator")
    np.testing.assert_allclose(ours.loc[["ICC(2,1)", "ICC(2,k)"], "value"], [single, mean], rtol=1e-6)
    assert ours.loc["ICC(2,1)", "lower"] < ends[0] + 0.006 < ends[1] - 0.006 < ours.loc["ICC(2,1)", "upper"]
    one, other = (rows["rating"].to_numpy() for _, rows in first.groupby("annotator"))
    for weights in ("linear", "quadratic", None):
        assert ours.loc[f"kappa_{weights or 'cohen'}", "value"] == pytest.approx(
            cohen_kappa_score(one, other, weights=weights)
        )
    error = np.sqrt(np.mean((one - other) ** 2) / 2)
    np.testing.assert_allclose(ours.loc[["SEM", "MDC95"], "value"], [error, 2.772 * error], rtol=1e-3)


def test_within_a_rater_matches_the_reference_libraries(table, found):
    for who, own in table.groupby("annotator"):
        ours = found.annotators[found.annotators["annotator"] == who].set_index("statistic")["value"]
        one, other = (rows["rating"] for _, rows in own.groupby("time"))
        assert ours["ICC_within"] == pytest.approx(icc(own, "time")[0])
        assert ours["kappa_linear_within"] == pytest.approx(cohen_kappa_score(one, other, weights="linear"))
    pooled = found.agreement.set_index("statistic").loc["ICC_within", "value"]
    assert pooled == pytest.approx(
        found.annotators.query("statistic == 'ICC_within'")["value"].mean(), abs=0.02
    )


@pytest.mark.parametrize("design", ["nested", "severity", "rare:"])
def test_the_intervals_cover(design, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "inference")
    study = importlib.import_module("reliability")
    found = study.coverage(next(name for name in study.DESIGNS if name.startswith(design)), 15, seed=0)
    assert min(found["ICC(2,1)"], found["MDC95"]) >= 0.8  # Intervals that ignore the design cover under half.


@pytest.mark.slow
def test_the_intervals_within_raters_cover():
    rng = np.random.default_rng(0)

    def figures(items):
        table = graded(rng.normal(size=(items, 1, 1)) + rng.normal(0, 0.7, (items, 3, 2)))
        table = agreement_table(Questions(bg.read_labels(table)), 0).set_index("statistic")
        return table.filter(like="_within", axis=0)

    true = figures(5_000)["value"]
    covered = np.mean([true.between(*figures(40)[["lower", "upper"]].T.values) for _ in range(60)], 0)
    assert len(covered) == 7
    assert covered.min() >= 0.8
    assert covered.mean() <= 0.97


def test_counted_votes_are_between_annotators(cli, tmp_path):
    (tmp_path / "votes.csv").write_text("item,cat,dog\na,3,0\nb,1,2\nc,0,3\nd,2,1\n")
    printed = cli("reliability", tmp_path / "votes.csv", "--counts").stdout
    assert re.search(r"Fleiss's kappa +0\.33", printed)  # Two pairs in three agree, and chance is a half.
    assert "within" not in printed


def test_sem_is_in_the_scales_own_numbers():
    given = np.array([[1, 1.5], [2, 2], [3, 2], [2.5, 3]])
    table = pd.DataFrame({"item": np.arange(8) // 2, "annotator": np.arange(8) % 2, "rating": given.ravel()})
    found = bg.reliability(bg.read_labels(table, scale="1,1.5,2,2.5,3")).agreement.set_index("statistic")
    assert found.loc["SEM", "value"] == pytest.approx(np.sqrt(given.var(1, ddof=1).mean()))


def test_subjects_come_from_the_items_table_or_else_from_the_ids(cli, tmp_path):
    rng = np.random.default_rng(0)
    table = graded(rng.normal(size=(8, 1, 1)).repeat(8, 0) + rng.normal(0, 0.6, (64, 3, 1)))
    items = pd.DataFrame({"item": range(64), "who": np.arange(64) // 8})
    alone, told = bg.reliability(table), bg.reliability(table, items=items, subject="who")
    named = bg.reliability(table.assign(item=[f"p{at // 8}_{at}" for at in table["item"]]))
    widths = [np.ptp(one.agreement.loc[2, ["lower", "upper"]].to_numpy()) for one in (alone, told, named)]
    assert 1.5 * widths[0] < widths[1] == pytest.approx(widths[2])
    assert "each item as a subject" in alone.summary()
    table.to_csv(ratings := tmp_path / "ratings.csv", index=False)
    items.to_csv(whole := tmp_path / "items.csv", index=False)
    items[1:].to_csv(part := tmp_path / "part.csv", index=False)
    assert (
        "8 subjects, by the column 'who'"
        in cli("reliability", ratings, "--items", whole, "--subject", "who").stdout
    )
    assert "has no row" in cli("reliability", ratings, "--items", part, "--subject", "who", code=2).stderr
    assert "--items" in cli("reliability", ratings, "--subject", "who", code=2).stderr


@pytest.mark.parametrize("true", [0.0, 0.7])
def test_a_correlation_is_corrected_for_noise_halo_and_coarse_grades(true):
    rng = np.random.default_rng(0)
    scores = rng.multivariate_normal([0, 0], [[1, true], [true, 1]], (1500, 1, 1))
    seen = scores + rng.normal(0, 0.8, (1500, 3, 1, 1)) + rng.normal(0, 0.5, (1500, 3, 1, 2))
    table = pd.concat([graded(seen[..., 0], "gait"), graded(seen[..., 1], "freezing", (1.0,))])
    row = bg.reliability(bg.read_labels(table, scale={"gait": "0..3", "freezing": "0..1"})).correlations.iloc[
        0
    ]
    assert row["correlation"] == pytest.approx(true, abs=0.07)
    assert abs(row["raw"] - true) > 0.08
    assert 0.3 < row["halo_lower"] < row["halo_upper"] < 0.72
    assert 0.03 < row["correlation_upper"] - row["correlation_lower"] < 0.2


@pytest.mark.slow
def test_groups_of_raters_who_see_the_items_differently():
    rng = np.random.default_rng(0)
    seen = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 100).repeat(4, 1)
    seen = seen + np.repeat([0, 0.8], 4) + rng.normal(size=(100, 8)) * np.repeat([0.3, 0.8], 4)
    table = graded(seen[..., None])
    fit = bg.fit(table, config={"chains": {"max_sweeps": 0}, "draws": 100})
    raters = pd.DataFrame({"Rater": range(8), "kind": np.repeat(["expert", "crowd"], 4)})
    found = bg.contrast(fit, annotators=raters, by="kind").differences.set_index("term")
    means = table.groupby(table["annotator"] // 4)["rating"].mean()
    assert found.loc["mean grade", "estimate"] == pytest.approx(means[1] - means[0], abs=0.1)
    assert found.loc["reliability", "upper"] < 0 < found.loc["bias", "lower"]
    assert found.loc["correlation", "lower"] < 0.6 < found.loc["correlation", "upper"] < 0.85


def test_the_command_takes_a_table_or_a_run(cli, tmp_path):
    fit = exact_fit(rated(trial_table(5), raters=3), sample=False)
    fit.save(tmp_path / "run")
    fit.labels.to_frame().to_csv(tmp_path / "ratings.csv", index=False)
    printed = cli("reliability", tmp_path / "run", "--out", tmp_path / "out").stdout
    assert "MDC95" in printed
    assert printed == cli("reliability", tmp_path / "ratings.csv").stdout
    assert "kappa_linear" in set(pd.read_csv(tmp_path / "out" / "agreement.csv")["statistic"])
    assert "read already" in cli("reliability", tmp_path / "run", "--wide", code=2).stderr
