import numpy as np
import pandas as pd
import pytest
from bayesgait.analysis._group_model import fit_groups
from exact_fit import answered, comparisons, exact_fit
from scipy import stats

import bayesgait as bg
from bayesgait.analysis import _label_likelihood
from bayesgait.core._labels import make_labels

SUBJECTS, EFFECT = 60, 2.0


def exactly_measured(values, group):
    draws = fit_groups(1e6 * np.eye(len(values)), 1e6 * values, group, 1.0, 20_000, np.random.default_rng(0))
    np.testing.assert_allclose(draws.values.mean(0), values, atol=1e-3)
    return draws.means


def test_exact_values_give_students_interval():
    values = np.random.default_rng(0).normal(1, 1, 8)
    found = np.quantile(exactly_measured(values, np.zeros(8, int)), (0.05, 0.95))
    np.testing.assert_allclose(found, stats.ttest_1samp(values, 0).confidence_interval(0.9), atol=0.02)


def test_two_groups_give_about_welchs_interval():
    rng = np.random.default_rng(0)
    one, other = rng.normal(0, 0.7, 40), rng.normal(1, 1.6, 12)
    means = exactly_measured(np.concatenate([one, other]), np.repeat([0, 1], [40, 12]))
    welch = stats.ttest_ind(other, one, equal_var=False).confidence_interval(0.9)
    np.testing.assert_allclose(np.quantile(means[:, 1] - means[:, 0], (0.05, 0.95)), welch, atol=0.07)


@pytest.fixture(scope="module")
def items():
    visit = np.repeat(["after", "before"], SUBJECTS)
    return pd.DataFrame({"item": range(2 * SUBJECTS), "visit": visit, "who": [*range(SUBJECTS)] * 2})


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    before = rng.normal(0, 0.5, SUBJECTS)
    return np.concatenate([before + EFFECT, before])


@pytest.fixture(scope="module")
def fit(truth):
    """A real fit with so few labels that it shrinks the scores, on a scale whose unit is held fixed."""
    labels = comparisons(items=2 * SUBJECTS, pairs=330, annotators=1, answers=1)
    drawn = exact_fit(labels, score=truth[list(labels.items), None]).labels
    plain = dict.fromkeys(("ambiguity", "transitions", "offset"), False)
    return bg.fit(drawn, config={"scores": plain})


def test_the_shrinkage_of_the_scores_is_undone(fit, items):
    found = bg.contrast(fit, items[items["item"].isin(fit.labels.items)], by="visit", subject="item")
    found = found.differences.iloc[0]
    scores = fit.scores().merge(items).groupby("visit")["mean"].mean()
    unit = float(fit.posterior.terms["boundaries"].diff().mean())
    assert (found["group"], found["baseline"]) == ("after", "before")
    assert found["lower"] < EFFECT * unit < found["upper"]
    assert found["difference"] > 1.1 * (scores["after"] - scores["before"])


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
def test_subjects_are_shrunk_to_their_groups_change_and_not_to_zero(fit, items):
    found = bg.contrast(fit, items, by="visit", paired="who")
    assert found.subjects["change"].mean() == pytest.approx(found.differences["difference"][0], rel=0.03)
    assert (found.subjects["lower"] > 0).mean() > 0.9
    turned = bg.contrast(fit, items, by="visit", paired="who", baseline="after").differences
    assert turned["difference"][0] == pytest.approx(-found.differences["difference"][0], rel=0.02)


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
def test_the_iterative_solver_agrees_with_the_factorisation(fit, items, monkeypatch):
    few = items[items["who"] < 6]
    expected = bg.contrast(fit, few, by="visit", paired="who").differences
    monkeypatch.setattr(_label_likelihood, "_FACTORISED", 0)
    pd.testing.assert_frame_equal(
        bg.contrast(fit, few, by="visit", paired="who").differences, expected, atol=0.05
    )


@pytest.fixture(scope="module")
def precise():
    """Twelve items with many labels each: six subjects, whose changes differ."""
    labels, change = comparisons(items=12, pairs=600), np.array([3.0, -1, 2, 0, 1.5, -0.5])
    score = np.concatenate([np.linspace(-1, 1, 6), np.linspace(-1, 1, 6) + change])[list(labels.items), None]
    table = pd.DataFrame({"item": range(12), "visit": np.repeat(["t0", "t1"], 6), "who": [*"abcdef"] * 2})
    return exact_fit(labels, score=score), table, change


def test_the_interval_allows_for_variation_between_subjects(precise):
    fit, table, change = precise
    found = bg.contrast(fit, table, by="visit", paired="who")
    expected = stats.ttest_1samp(change, 0).confidence_interval(0.9)
    np.testing.assert_allclose(
        found.differences.loc[0, ["lower", "upper"]].astype(float), expected, atol=0.12
    )
    np.testing.assert_allclose(found.subjects["change"], change, atol=0.2)
    assert "not clearly different" in found.summary()


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
def test_an_annotators_lean_cannot_pose_as_a_difference():
    table = pd.DataFrame({"item": np.arange(20).repeat(30), "rating": 0})
    annotator = np.where(table.index == 0, 1, table["item"] // 10)  # One rating links the two.
    labels = make_labels("ratings", table.assign(annotator=annotator), scale=range(7))
    groups = pd.DataFrame({"item": range(20), "group": np.arange(20) // 10})
    fit = exact_fit(labels, score=np.array(labels.items)[:, None] // 10 - 0.5)
    assert bg.contrast(fit, groups, by="group").differences["lower"][0] > 0.7
    fit = answered(fit, fit.labels.answer)
    fit.posterior.shared = fit.posterior.shared | {"offset_spread": fit.posterior.terms["acuity"][:, 0]}
    assert bg.contrast(fit, groups, by="group").differences["lower"][0] < 0.3


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
def test_groups_that_no_label_links_are_refused(precise):
    fit, table, _ = precise
    frame = fit.labels.to_frame()
    apart = exact_fit(make_labels("comparisons", frame[(frame["first"] < 6) == (frame["second"] < 6)]))
    for paired in (None, "who"):
        with pytest.raises(bg.InputError, match="no label, or chain of labels"):
            bg.contrast(apart, table, by="visit", paired=paired)


def test_items_and_subjects_that_cannot_be_used_are_named(precise):
    fit, table, _ = precise
    with pytest.warns(bg.BayesgaitWarning) as caught:
        found = bg.contrast(fit, table.replace({"item": {0: 99}}), by="visit", paired="who")
    assert "'99' have no labels" in str(caught[0].message)
    assert "'a' are not in both" in str(caught[1].message)
    assert list(found.subjects["subject"]) == [*"bcdef"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "arm"}, "no column 'arm'"),
        ({"by": "visit", "paired": "visit"}, "cannot also be"),
        ({"by": "visit", "baseline": "t9"}, "no group 't9'"),
        ({"by": "same"}, "two groups or more"),
    ],
)
def test_bad_requests(precise, options, message):
    with pytest.raises(bg.InputError, match=message):
        bg.contrast(precise[0], precise[1].assign(same="x"), **options)


def test_the_command(precise, cli, tmp_path):
    fit, table, change = precise
    fit.save(tmp_path / "run")
    table.to_csv(tmp_path / "items.csv", index=False)
    command = [
        "contrast",
        tmp_path / "run",
        "--items",
        tmp_path / "items.csv",
        "--by",
        "visit",
        "--paired",
        "who",
    ]
    command += ["--out", tmp_path / "out.csv", "--subjects-out", tmp_path / "subjects.csv"]
    assert "'t1' less 't0'" in cli(*command).stdout
    assert pd.read_csv(tmp_path / "out.csv")["difference"][0] == pytest.approx(change.mean(), abs=0.1)
    assert len(pd.read_csv(tmp_path / "subjects.csv")) == 6
    assert "--overwrite" in cli(*command, code=2).stderr
