from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from exact_fit import comparisons, exact_fit
from exact_trial import PLAIN, mean_ratings, rated
from scipy import stats

import bayesgait as bg
from bayesgait.core._labels import make_labels

CHANGE = np.array([3.0, -1, 2, 0, 1.5, -0.5, 1, 2.5, -1.5, 0.5])
BY_VISIT = {"formula": "C(`visit`)", "subject": "who"}


@pytest.fixture(scope="module")
def table():
    return pd.DataFrame({"item": range(20), "visit": np.repeat(["t0", "t1"], 10), "who": [*"abcdefghij"] * 2})


@pytest.fixture(scope="module")
def precise(table):
    """Ten subjects, whose changes differ, with many comparisons each."""
    labels, before = comparisons(items=20, pairs=400, annotators=2, answers=2), np.linspace(-3, 3, 10)
    score = np.concatenate([before, before + CHANGE])[list(labels.items), None]
    return bg.fit(
        exact_fit(labels, score=score).labels, items=table, **BY_VISIT, config=PLAIN | {"draws": 600}
    )


def test_paired_subjects_get_about_students_interval(precise, table):
    found = bg.contrast(precise, table, by="visit", paired="who")
    change = found.subjects["change"]
    np.testing.assert_allclose(change, CHANGE, atol=0.75)
    expected = stats.ttest_1samp(change, 0).confidence_interval(0.9)
    np.testing.assert_allclose(found.differences.loc[0, ["lower", "upper"]].astype(float), expected, atol=0.2)
    assert found.differences["subject_sd"][0] == pytest.approx(change.std(), rel=0.1)


@pytest.mark.slow
def test_unequal_groups_get_about_welchs_interval():
    rng = np.random.default_rng(0)
    score = np.concatenate([rng.normal(0, 0.4, 40), rng.normal(0.5, 1.5, 10)])
    table = pd.DataFrame({"item": range(50), "arm": np.repeat(["sham", "new"], [40, 10]), "score": score})
    fit = bg.fit(rated(table, 8, grades=9), items=table, formula="C(`arm`)", config=PLAIN | {"draws": 600})
    found = bg.contrast(fit, by="arm").differences.iloc[0]
    new, sham = (own for _, own in mean_ratings(fit.labels, table).groupby("arm")["rating"])
    welch, pooled = (stats.ttest_ind(new, sham, equal_var=same).confidence_interval(0.9) for same in (0, 1))
    assert np.ptp(welch) > 1.5 * np.ptp(pooled)
    assert found["grade_upper"] - found["grade_lower"] == pytest.approx(np.ptp(welch), rel=0.25)
    assert (found["paired"], found["subjects"]) == (False, 50)


@pytest.mark.slow
def test_the_shrinkage_of_the_scores_is_undone():
    rng, effect = np.random.default_rng(0), 2.0
    items = pd.DataFrame({"item": range(120), "visit": np.repeat(["after", "before"], 60)})
    labels = comparisons(items=120, pairs=330, annotators=1, answers=1)
    truth = rng.normal(0, 0.5, 120) + effect * (items["visit"] == "after").to_numpy()
    drawn = exact_fit(labels, score=truth[list(labels.items), None]).labels
    fit = bg.fit(drawn, config={"scores": PLAIN["scores"] | {"offset": False}})
    found = bg.contrast(fit, items, by="visit").differences.iloc[0]
    scores = fit.scores().merge(items).groupby("visit")["mean"].mean()
    assert (found["group"], found["baseline"]) == ("after", "before")
    assert found["lower"] < effect < found["upper"]
    assert found["difference"] > 1.1 * (scores["after"] - scores["before"])


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
def test_groups_that_no_label_links_are_refused(precise, table):
    frame = precise.labels.to_frame()
    apart = make_labels("comparisons", frame[(frame["first"] < 10) == (frame["second"] < 10)][:100])
    with pytest.raises(bg.InputError, match="no label, or chain of labels"):
        bg.contrast(bg.fit(apart, items=table, **BY_VISIT, config=PLAIN), by="visit")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "arm"}, "column 'arm'"),
        ({"by": "visit", "paired": "visit"}, "cannot also be"),
        ({"by": "visit", "baseline": "t9"}, "baseline 't9'"),
        ({"by": "same"}, "two values or more"),
    ],
)
def test_bad_requests(precise, table, options, message):
    with pytest.raises(bg.InputError, match=message):
        bg.contrast(precise, table.assign(same="x"), **options)


def test_the_command(precise, table, cli, tmp_path):
    precise.save(tmp_path / "run")
    table.to_csv(tmp_path / "items.csv", index=False)
    command = ["contrast", tmp_path / "run", "--items", tmp_path / "items.csv", "--by", "visit"]
    command += ["--paired", "who", "--out", tmp_path / "out.csv", "--subjects-out", tmp_path / "subjects.csv"]
    assert "'t1' less 't0'" in cli(*command).stdout
    assert pd.read_csv(tmp_path / "out.csv")["difference"][0] == pytest.approx(CHANGE.mean(), abs=0.2)
    assert len(pd.read_csv(tmp_path / "subjects.csv")) == 10
    assert "--overwrite" in cli(*command, code=2).stderr


def test_groups_are_not_taken_from_a_column_of_the_labels():
    labels = comparisons(items=8, pairs=20, annotators=2, answers=2)
    labels = replace(labels, columns=pd.DataFrame({"room": ["a", "b"] * 20}))
    with pytest.raises(bg.InputError, match=r"'room' is a column of the labels.*--formula"):
        bg.contrast(exact_fit(labels), by="room")
