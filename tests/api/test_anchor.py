import numpy as np
import pandas as pd
import pytest
from exact_fit import comparisons, exact_fit

import bayesgait as bg
from bayesgait.api._join import _joined_labels

QUICK = {"chains": {"max_sweeps": 0}, "draws": 200}
NOISE, OFFSETS = 0.6, {"a": 0.0, "b": 0.5, "c": -0.5, "harsh": 1.5, "stranger": 1.0}


def cohort(name, mean, raters="abc", items=40):
    rng = np.random.default_rng(ord(name))
    scores = rng.normal(size=items)
    scores += mean - scores.mean()
    rows = [
        (
            f"{name}{at}",
            who,
            np.searchsorted([-1.5, -0.5, 0.5, 1.5, 2.5], rng.normal(score + OFFSETS[who], NOISE)),
        )
        for at, score in enumerate(scores)
        for who in raters
    ]
    return pd.DataFrame(rows, columns=["item", "annotator", "rating"])


def mean_of(fit, name, column="mean"):
    scores = fit.scores(total=False)
    return scores.loc[scores["item"].str.startswith(name), column].mean()


def assert_unmoved(earlier, later, **options):
    before = earlier.scores(**options).drop(
        columns=["rank", "rank_lower", "rank_upper", "labels", "component", "published"], errors="ignore"
    )
    after = before[["item", "attribute"]].merge(later.scores(**options))
    pd.testing.assert_frame_equal(before, after[before.columns], atol=1e-6)
    assert after["published"].all()


@pytest.fixture(scope="module")
def first():
    return bg.fit(bg.read_labels(cohort("p", 0), scale="0..5"), config=QUICK)


@pytest.fixture(scope="module")
def second(first, tmp_path_factory):
    out = tmp_path_factory.mktemp("anchored") / "run"
    bg.fit(cohort("q", 1.2, ["a", "b", "harsh"]), anchor=first, config=QUICK, out=out)
    return bg.load(out)


def test_the_new_cohorts_shift_is_found_despite_a_harsh_new_rater(first, second):
    unit = first.posterior.terms["boundaries"].diff()[..., :3].mean().item()  # The true cuts are 1 apart.
    assert mean_of(second, "q") == pytest.approx(1.2 * unit, rel=0.15)
    assert mean_of(second, "q", "grade") - mean_of(second, "p", "grade") == pytest.approx(1.17, abs=0.2)
    assert not second.posterior.cautions
    assert "40 linked new items average" in second.summary()


def test_published_scores_do_not_move(first, second):
    assert_unmoved(first, second)
    assert_unmoved(first, second, level=0.5, total=True)


def test_the_draws_are_on_the_published_scale_and_still_explain_the_labels(first, second):
    old = second.posterior.score_draws[:, :40]
    assert old.mean().abs() < 1e-4
    assert abs(old.std(1).mean() / first.posterior.score_draws.std(1).mean() - 1) < 0.01
    table = second.labels.to_frame()
    expected = second.predict(table.drop(columns="rating")).filter(like="p_") @ np.arange(6)
    errors = (table["rating"] - expected).groupby([table["annotator"], table["item"].str[0]]).mean()
    assert errors.abs().max() < 0.2


def test_cohorts_can_be_contrasted(second):
    items = pd.DataFrame({"item": second.labels.items}).assign(year=lambda table: table["item"].str[0])
    found = bg.contrast(second, items, formula="year").differences.iloc[0]
    assert found["grade"] == pytest.approx(1.17, abs=0.15)


@pytest.mark.slow
def test_anchoring_again_and_raters_who_are_not_linked(second):
    table = pd.concat([cohort("r", -1, items=20), cohort("s", 0, ["stranger"], items=10)])
    with pytest.warns(bg.BayesgaitWarning) as caught:
        third = bg.fit(table, anchor=second, config=QUICK)
    assert "annotators 'stranger' are not linked" in str(caught[0].message)
    assert_unmoved(second, third)
    assert mean_of(third, "r") == pytest.approx(-mean_of(second, "q") / 1.2, rel=0.3)


def test_old_rows_in_the_new_file_count_once(first):
    both = bg.read_labels(pd.concat([cohort("p", 0), cohort("q", 1)]))
    with pytest.warns(bg.BayesgaitWarning, match="120 rows repeat"):
        assert len(_joined_labels(first.labels, both, anchored=True)) == 240
    again = cohort("q", 0).assign(item=lambda table: table["item"].str.replace("q", "p"))
    assert (
        len(_joined_labels(first.labels, bg.read_labels(pd.concat([again, cohort("q", 1)])), anchored=True))
        == 360
    )


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (cohort("p", 0), {}, "nothing to anchor"),
        (cohort("q", 0).assign(attribute="speed"), {}, "no scale for 'speed'"),
        (cohort("q", 0), {"features": "features.csv"}, "cannot go with 'features'"),
        (cohort("q", 0), {"config": {"scores": {"per_attribute": True}}}, "earlier run's model is kept"),
    ],
)
def test_bad_requests(first, table, options, message):
    with pytest.raises(bg.InputError, match=message):
        bg.fit(table, anchor=first, **options)


def test_another_scale_is_refused(first):
    with pytest.raises(bg.InputError, match="must agree"):
        bg.fit(bg.read_labels(cohort("q", 0), scale="0..9"), anchor=first)


@pytest.mark.slow
def test_comparisons_with_the_default_chains():
    labels = comparisons(items=24, pairs=150, annotators=4, answers=2)
    new = np.array(labels.items) >= 16
    true = np.random.default_rng(0).normal(size=24) + 2 * new
    table = exact_fit(labels, score=true[:, None]).labels.to_frame()
    old = (table[["first", "second"]] < 16).all(axis=1)
    earlier = bg.fit(table[old])
    later = bg.fit(table[~old], anchor=earlier)
    assert_unmoved(earlier, later)
    shift = later.scores().query("not published")["mean"].mean()
    assert shift == pytest.approx(true[new].mean() - true[~new].mean(), rel=0.3)


@pytest.mark.slow
def test_the_command_and_from_points_to_it(first, cli, tmp_path):
    first.save(tmp_path / "first")
    cohort("q", 1, items=10).to_csv(tmp_path / "new.csv", index=False)
    command = [
        "fit",
        tmp_path / "new.csv",
        "--set",
        "chains.max_sweeps=0",
        "--out",
        tmp_path / "run",
        "--overwrite",
    ]
    assert "--anchor" in cli(*command, "--from", tmp_path / "first").stderr
    assert "10 are new" in cli(*command, "--anchor", tmp_path / "first").stdout
    assert (
        "--from" in cli(*command, "--anchor", tmp_path / "first", "--from", tmp_path / "first", code=2).stderr
    )
