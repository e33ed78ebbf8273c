"""Subjects, effects, several tables, camps and contexts in the one model, on data drawn here."""

import warnings

import numpy as np
import pandas as pd
import pytest

import bayesgait as bg
from bayesgait.scores.inference._find_camps import find_camps

CUTS = np.array([-1.5, -0.5, 0.5, 1.5])


def rated(score, raters="abc", *, noise=0.6, seed=0, names=None):
    rng, names = np.random.default_rng(seed), names or [f"c{at:03}" for at in range(len(score))]
    rows = [
        (name, who, np.searchsorted(CUTS, rng.normal(own, noise)))
        for name, own in zip(names, score, strict=True)
        for who in raters
    ]
    return pd.DataFrame(rows, columns=["item", "annotator", "rating"])


def compared(seen, count, rng):
    """From (A, I) what each annotator sees."""
    people, items = seen.shape
    first, who = rng.integers(items, size=count), rng.integers(people, size=count)
    second = (first + rng.integers(1, items, count)) % items
    label = (
        np.digitize(seen[who, first] - seen[who, second] + rng.normal(0, 1, count), [-2, -0.6, 0.6, 2]) - 2
    )
    first, second = ([f"c{at:03}" for at in side] for side in (first, second))
    return pd.DataFrame(
        {"first": first, "second": second, "annotator": [f"a{at}" for at in who], "label": label}
    )


def by_item(fit):
    return fit.scores().set_index("item").sort_index()


@pytest.fixture(scope="module")
def trial():
    """Twenty subjects with five nearly equal clips each. The arms do not differ."""
    rng, subject = np.random.default_rng(1), np.repeat(np.arange(20), 5)
    own = rng.normal(size=20)
    items = pd.DataFrame({"item": [f"c{at:03}" for at in range(100)], "subject": subject})
    items["arm"] = np.where(subject < 10, "control", "drug")
    return own, items, rated(own[subject] + rng.normal(0, 0.2, 100))


@pytest.fixture(scope="module")
def run(trial, tmp_path_factory):
    out = tmp_path_factory.mktemp("trial") / "run"
    bg.fit(trial[2], items=trial[1], formula="arm", out=out)
    return out


def test_an_effect_between_subjects_has_the_interval_of_a_t_test_of_their_means(trial, run):
    _, items, ratings = trial
    means = ratings.merge(items).groupby(["arm", "subject"])["rating"].mean()
    error = np.sqrt(means.groupby("arm").var().sum() / 10)
    (found,) = bg.load(run).effects().itertuples()
    assert found.grade == pytest.approx(means["drug"].mean() - means["control"].mean(), abs=0.5 * error)
    assert found.grade_upper - found.grade_lower == pytest.approx(2 * 1.734 * error, rel=0.3)
    assert (found.subjects, found.items) == (20, 100)


def test_the_run_stores_its_study_and_its_tables(trial, run):
    fit = bg.load(run)
    pd.testing.assert_frame_equal(
        pd.read_csv(run / "effects.csv"), fit.effects(), atol=1e-3, check_dtype=False
    )
    subjects = pd.read_csv(run / "subjects.csv").sort_values("subject")
    assert (
        np.corrcoef(subjects["mean"], trial[2].merge(trial[1]).groupby("subject")["rating"].mean())[0, 1]
        > 0.98
    )
    shares = fit.prevalence().set_index("grade")
    seen = [(trial[2]["rating"] >= grade).mean() for grade in shares.index]
    assert shares["share"].tolist() == pytest.approx(seen, abs=0.05)


def test_a_new_clip_of_a_known_subject_is_known_better_than_a_strangers(trial, run):
    new = pd.DataFrame({"item": ["x", "y", "z"], "subject": [0, 99, 99], "arm": "control"})
    found = bg.load(run).predict_jointly(items=new)
    sd, draws = found.items.set_index("item")["sd"], found.draws
    assert sd["x"] < sd["y"] / 2
    draws = draws.pivot(index="draw", columns="item", values="score").corr()
    assert draws.loc["y", "z"] > 0.8 > 0.3 > abs(draws.loc["x", "y"])


def test_predicted_subjects_have_grades_when_the_ratings_are_not_the_first_table(trial):
    score, items, ratings = trial
    pairs = compared(np.tile(score.repeat(5), (3, 1)), 300, np.random.default_rng(0))
    fit = bg.fit([pairs, ratings], items=items, config={"chains": {"max_sweeps": 0}, "draws": 100})
    new = pd.DataFrame({"item": ["x", "y"], "subject": [0, 1]})
    found, known = (
        own.set_index("subject").loc[["0", "1"], "grade"]
        for own in (fit.predict_jointly(items=new).subjects, fit.subjects())
    )
    np.testing.assert_allclose(found, known, atol=0.1)


def test_a_predicted_subjects_grade_includes_what_shifts_their_clips(trial):
    _, items, ratings = trial
    light = dict(zip(items["item"], np.tile([-1.0, -1, 1, 1, 1], 20), strict=True)) | {
        "dim": -1.0,
        "lit": 1.0,
    }
    ratings = ratings.assign(rating=(ratings["rating"] + ratings["item"].map(light)).clip(0, 4).astype(int))
    model = bg.models.ScoreModel(terms=[bg.models.Term("light", covariate=light)])
    fit = bg.fit(ratings, items=items, model=model, config={"chains": {"max_sweeps": 0}, "draws": 200})
    middling = (fit.subjects().set_index("subject")["grade"] - 2).abs().idxmin()
    arm = items.set_index(items["subject"].astype(str))["arm"][middling].iloc[0]
    new = pd.DataFrame({"item": ["dim", "lit"], "subject": middling, "arm": arm})
    found = [fit.predict_jointly(items=new[at : at + 1]) for at in range(2)]
    clips, subjects = (
        [getattr(own, name)["grade"].item() for own in found] for name in ("items", "subjects")
    )
    assert clips[1] - clips[0] > 1
    assert subjects == pytest.approx(clips, abs=0.1)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("amr", "'amr'"),
        ("arm + same", "same"),
        ("arm + twin", "twin"),
        ("item", "item"),
        ("arm + gaps", "gaps"),
        ("__import__('os')", "formula"),
    ],
    ids=["unknown", "constant", "collinear", "a level for every row", "blanks", "code"],
)
def test_a_formula_that_cannot_be_fitted_is_refused_by_name(trial, formula, message):
    _, items, ratings = trial
    items = items.assign(same=1, twin=items["arm"] + "s", gaps=np.nan)
    with pytest.raises(bg.InputError, match=message):
        bg.fit(ratings, items=items, formula=formula)


def test_a_lone_annotator_gets_no_verdict_and_grades_in_half_steps_keep_their_numbers():
    table = rated(np.linspace(-2, 2, 60), "a").assign(rating=lambda own: 1 + own["rating"] / 2)
    with warnings.catch_warnings(action="ignore"):
        fit = bg.fit(bg.read_labels(table, scale="1,1.5,2,2.5,3"))
    (who,) = fit.annotators().itertuples()
    assert who.verdict not in ("ok", "random", "reversed")
    assert np.isnan(who.reliability)
    assert fit.scores()["grade"].mean() == pytest.approx(table["rating"].mean(), abs=0.1)
    assert list(fit.scores().filter(like="p_at_least")) == [f"p_at_least_{g}" for g in (1.5, 2, 2.5, 3)]


@pytest.mark.slow
def test_comparisons_give_grades_to_items_that_nobody_rated(tmp_path):
    rng = np.random.default_rng(2)
    score = rng.normal(size=30)
    ratings, pairs = rated(score[:20], ["a0", "a1", "b"]), compared(np.tile(score, (3, 1)), 400, rng)
    bg.fit([ratings, pairs], out=tmp_path / "run")
    fit = bg.load(tmp_path / "run")
    expected = (np.abs(rng.normal(score[20:, None, None], 0.6, (10, 999, 1)) > CUTS)).sum(2).mean(1)
    assert np.abs(by_item(fit)["grade"][20:] - expected).mean() < 0.3
    assert fit.annotators()["annotator"].value_counts().to_dict() == {"a0": 2, "a1": 2, "a2": 1, "b": 1}


@pytest.mark.slow
def test_an_attribute_that_was_never_rated_has_no_grades():
    rng = np.random.default_rng(2)
    pairs = compared(np.tile(np.arange(8.0), (3, 1)), 60, rng).assign(attribute="speed")
    found = bg.fit([rated(rng.normal(size=8)).assign(attribute="limp"), pairs]).scores()
    assert found.groupby("attribute")["grade"].count().to_dict() == {"limp": 8, "speed": 0}


def test_with_two_camps_the_intervals_cover_the_populations_scores():
    rng, side = np.random.default_rng(3), np.array([1] * 7 + [-1] * 3)
    score, view = rng.normal(0, 1.2, 30), rng.normal(0, 1, 30)
    fit = bg.fit(compared(score + side[:, None] * view, 1500, rng))
    found = by_item(fit)
    assert fit.annotators()["camp"].groupby(side).nunique().tolist() == [1, 1]
    assert fit.annotators()["camp"].nunique() == 2
    assert set(fit.annotators()["verdict"]) == {"ok"}
    truth = 2**0.5 * (score - score.mean())  # The noise of one item is the unit.
    assert ((found["lower"] < truth) & (truth < found["upper"])).mean() > 0.8
    disputed = fit.posterior.tables()["disputed.csv"]["item"].head(3)
    assert set(disputed) <= set(found.index[np.argsort(-np.abs(view - view.mean()))[:6]])


def test_those_who_guess_are_no_camp_but_a_camp_that_seems_to_guess_is_one():
    def camps(labels):
        return find_camps(bg.models.ScoreModel().prepare(bg.read_labels(labels)))

    panel = ["careful", "careful", "noisy", "narrow", "random", "random", "random"]
    for seed in range(3):
        options = {"items": 100, "pairs": 1000, "answers": 1, "seed": seed}
        assert camps(bg.simulate.simulate_comparisons(annotators=panel, **options).labels) is None
    rng, side = np.random.default_rng(0), np.array([0] * 5 + [1] * 3)
    item, annotator = np.indices((150, 8)).reshape(2, -1)
    seen = rng.normal(size=(2, 150))[side[annotator], item] + rng.normal(0, 0.5, len(item))
    found = camps(
        pd.DataFrame({"item": item, "annotator": annotator, "rating": np.digitize(seen, [-1, 0, 1])})
    )
    assert abs(np.corrcoef(found["camp_side"], side)[0, 1]) > 0.9


def test_a_panel_with_only_tastes_has_no_camps():
    rng = np.random.default_rng(4)
    seen = rng.normal(0, 1.2, 30) + rng.normal(0, 1, (10, 30))
    assert bg.fit(compared(seen, 1500, rng), config={"chains": {"max_sweeps": 0}}).posterior.camps is None


@pytest.mark.slow
def test_a_shared_context_is_named_and_then_widens_the_scores():
    rng = np.random.default_rng(5)
    score = rng.normal(size=12)
    scenes = [compared(np.tile(score + rng.normal(size=12), (4, 1)), 250, rng) for _ in range(4)]
    table = pd.concat([own.assign(scene=f"s{at}") for at, own in enumerate(scenes)])
    with pytest.warns(bg.BayesgaitWarning, match=r"\(1\|item:scene\)"):
        plain = bg.fit(table)
    assert by_item(bg.fit(table, formula="(1|item:scene)"))["sd"].mean() > 2 * by_item(plain)["sd"].mean()


@pytest.mark.slow
def test_added_labels_give_a_fresh_fits_posterior_and_count_once(tmp_path):
    table = rated(np.random.default_rng(6).normal(size=30), "abcd")
    bg.fit(table[:80], out=tmp_path / "run")
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    with warnings.catch_warnings(action="ignore"):
        added, fresh = by_item(bg.fit(table[60:], add_to=tmp_path / "run")), by_item(bg.fit(table))
    assert (added["labels"] == 4).all()
    assert ((added["mean"] - fresh["mean"]) / fresh["sd"]).abs().mean() < 0.3
    assert added["sd"].mean() == pytest.approx(fresh["sd"].mean(), rel=0.15)
    assert before == {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}


@pytest.mark.slow
def test_items_that_no_table_describes_are_pooled_and_leave_the_effect_alone(trial, run):
    others = rated(np.zeros(30), seed=1, names=[f"x{at}" for at in range(30)])
    with warnings.catch_warnings(action="ignore"):
        fit = bg.fit(pd.concat([trial[2], others]), items=trial[1], formula="arm")
    assert by_item(fit)["mean"]["x":].std() < 0.4  # Unpooled, the noise of three ratings would give 0.6.
    (found,), (before,) = fit.effects().itertuples(), bg.load(run).effects().itertuples()
    assert found.estimate == pytest.approx(before.estimate, abs=0.15 * (before.upper - before.lower))


@pytest.mark.slow
def test_at_a_scales_floor_a_growing_spread_is_no_change_in_the_mean():
    """The mean stays where it was. Only the upper tail is on the scale, and it does rise."""
    rng = np.random.default_rng(0)
    who, after = np.indices((300, 2)).reshape(2, -1)
    score = rng.normal(0, 1.2, 300)[who] + after * rng.normal(0, 2.2, 300)[who]
    item, rater = np.indices((600, 3)).reshape(2, -1)
    rating = np.digitize(rng.normal(score[item]), [1.2, 2.2, 3.2, 4.2])
    who, item = np.repeat(who, 2), 2 * item + rng.permuted(np.tile([0, 1, 1], (600, 1)), axis=1).ravel()
    items = pd.DataFrame(
        {"item": range(1200), "subject": who, "visit": np.repeat(np.where(after, "after", "before"), 2)}
    )
    table = pd.DataFrame({"item": item, "annotator": rater, "rating": rating})
    (effect,) = bg.fit(table, items=items, formula="visit").effects(level=0.95).itertuples()
    assert effect.lower < 0 < effect.upper
