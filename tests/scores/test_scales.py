"""A scale for each attribute, and scales of many grades."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import bayesgait as bg
from bayesgait.core._runtime import isolated
from bayesgait.scores.inference._gibbs import _moves
from bayesgait.scores.model._likelihood import log_likelihood, probabilities
from bayesgait.scores.model._model import latent_sites

SCALES = {"gait": "0..4", "freezing": "0..1", "posture": "1..3"}
CUTS = {"gait": ([-2, -0.7, 0.7, 2], 0), "freezing": ([0.8], 0), "posture": ([-1, 1.2], 1)}


def ratings(items=30, seed=0):
    """Four raters without habits, and one who has every scale the wrong way round."""
    rng, parts = np.random.default_rng(seed), []
    for attribute, (cuts, lowest) in CUTS.items():
        score = 1.8 * rng.normal(size=items)
        expected = lowest + stats.norm.cdf(score[:, None] - cuts).sum(1)
        for who in "abcde":
            grade = np.searchsorted(cuts, score + rng.normal(size=items))
            grade = lowest + (len(cuts) - grade if who == "e" else grade)
            parts.append(
                pd.DataFrame(
                    {
                        "item": range(items),
                        "annotator": who,
                        "attribute": attribute,
                        "rating": grade,
                        "expected": expected,
                    }
                )
            )
    return pd.concat(parts, ignore_index=True)


TABLE = ratings()


@pytest.fixture(scope="module")
def fit():
    return bg.fit(bg.read_labels(TABLE.drop(columns="expected"), scale=SCALES), config={"draws": 200})


def test_no_probability_falls_on_a_grade_that_an_attribute_lacks(fit, tmp_path):
    fit.save(tmp_path / "run")
    again = bg.load(tmp_path / "run")
    assert again.labels.scales == fit.labels.scales == ((0, 1), (0, 1, 2, 3, 4), (1, 2, 3))
    asked = TABLE[["item", "annotator", "attribute"]]
    for questions in (asked, asked.assign(annotator="new"), asked.drop(columns="annotator")):
        found = again.predict(questions).groupby("attribute")[[f"p_{grade}" for grade in range(5)]].max()
        assert (found > 0).to_numpy().tolist() == [[1, 1, 0, 0, 0], [1] * 5, [0, 1, 1, 1, 0]]
    drawn = again.to_arviz(posterior_predictive=True, prior_predictive=True)
    for group in ("posterior_predictive", "prior_predictive"):
        assert set(np.unique(drawn[group]["label"].values[..., fit.labels.attribute == 2])) == {1, 2, 3}


def test_habits_are_shared_between_the_scales(fit):
    assert fit.annotators()["verdict"].tolist() == ["ok"] * 4 + ["reversed"]


def test_expected_grades_are_in_the_scales_own_units(fit):
    found = fit.scores(total=True)
    truth = TABLE.groupby(["item", "attribute"])["expected"].first()
    own = found.join(truth, on=["item", "attribute"]).dropna(subset="expected")
    assert len(own) == 90
    assert (own["grade"] - own["expected"]).abs().mean() < 0.25
    assert 0.8 < own["expected"].between(own["grade_lower"], own["grade_upper"]).mean() < 1
    totals = found.query("attribute == 'total'").set_index("item").sort_index()
    np.testing.assert_allclose(totals["grade"], own.groupby("item")["grade"].sum(), atol=1e-4)
    widths = [table["grade_upper"] - table["grade_lower"] for table in (fit.scores(level=0.5), fit.scores())]
    assert (widths[0] < widths[1]).all()
    with pytest.raises(bg.InputError, match="between 0 and 1"):
        fit.scores(level=95)


def spelt_out(matrix, size):
    """(size, size) by following a fine grid of points through the story in the module's docstring."""
    levels = len(matrix)
    points = (np.arange(size * levels) + 0.5) / (size * levels)
    grade, level = (points * size).astype(int), (points * levels).astype(int)
    found = np.zeros((size, size))
    for seen, source in zip(grade, level, strict=True):
        for target in range(levels):
            lands = (
                np.eye(size)[seen]
                if target == source
                else np.bincount(grade[level == target], minlength=size) / size
            )
            found[seen] += matrix[source, target] * lands / levels
    return found


@pytest.mark.parametrize("scales", [SCALES, SCALES | {"gait": "0..20"}])
def test_the_likelihood_follows_the_story(scales):
    labels = bg.read_labels(ratings(items=3).drop(columns="expected"), scale=scales)
    model = bg.models.ScoreModel(acuity=False, width=False, offset=False, ambiguity=False, concentration=3.0)
    data = model.prepare(labels)
    with isolated(0):
        sites = {name: site["value"] for name, site in latent_sites(model, data).items()}
    data = data.tables[0]
    terms, expected = model.derive(sites, data), np.zeros((len(labels), data.grades))
    for row, (item, who, at) in enumerate(zip(labels.item, labels.annotator, labels.attribute, strict=True)):
        own = labels.scales[at]
        gaps = sites["gap"][at, : len(own) - 2].numpy()
        if "gap_scale" in sites:
            gaps = gaps * sites["gap_scale"][at].item() * min(1, 5 / max(1, len(own) - 2))
        steps = np.r_[0, gaps.cumsum()]
        below = stats.norm.cdf(
            steps - steps.mean() + (sites["location"][at] - sites["score"][item, at]).item()
        )
        expected[row, list(own)] = np.diff(np.r_[0, below, 1]) @ spelt_out(
            sites["transition"][who].numpy(), len(own)
        )
    np.testing.assert_allclose(probabilities(terms, data), expected, atol=1e-5)
    np.testing.assert_allclose(
        log_likelihood(terms, data).exp(), expected[range(len(labels)), labels.answer], atol=1e-5
    )


def test_the_gibbs_steps_counts_have_the_right_mean():
    """The mean count of an entry is the derivative of the log likelihood by the entry's logarithm."""
    data = (
        bg.models.ScoreModel()
        .prepare(bg.read_labels(ratings(items=4).drop(columns="expected"), scale=SCALES))
        .tables[0]
    )
    with isolated(0):
        logs = torch.randn(5, 5, 5).log_softmax(-1).requires_grad_()
        grade = data.answer.roll(4).where(data.attribute.roll(4) == data.attribute, data.answer)
        columns = data.observation.columns(logs.exp(), data.habit, data.attribute, data.answer)
        expected = torch.autograd.grad(columns.gather(0, grade[None]).log().sum(), logs)[0]
        found = _moves(grade.expand(4000, -1), logs.detach().exp().expand(4000, -1, -1, -1), data).mean(0)
    assert expected.max() > 1
    np.testing.assert_allclose(found, expected, atol=0.07)


def test_comparisons_take_a_forced_choice_beside_a_graded_scale():
    study = bg.simulate.simulate_comparisons(
        items=12, annotators=["careful"] * 3, attributes=["cadence", "posture"]
    )
    table = study.labels.copy()
    forced = table["attribute"] == "posture"
    table.loc[forced, "label"] = np.where(table["label"][forced] > 0, 1, -1)
    fit = bg.fit(bg.read_labels(table, scale={"cadence": "-3..3", "posture": "-1,1"}), config={"draws": 50})
    assert np.allclose(fit.predict(table[forced])[["p_-1", "p_1"]].sum(axis=1), 1)
    assert fit.scores().merge(study.truth).pipe(lambda both: both["mean"].corr(both["score"])) > 0.85


@pytest.mark.parametrize(
    ("grades", "seed"),
    [(21, 0), pytest.param(101, 1, marks=pytest.mark.slow), pytest.param(101, 2, marks=pytest.mark.slow)],
)
def test_a_slider_does_as_well_as_the_plain_mean(grades, seed):
    rng = np.random.default_rng(seed)
    truth, item = rng.normal(size=40), np.arange(40).repeat(5)
    rating = ((0.5 + 0.13 * (truth[item] + rng.normal(size=200))) * (grades - 1)).round().clip(0, grades - 1)
    table = pd.DataFrame({"item": item, "annotator": list("abcde") * 40, "rating": rating.astype(int)})
    fit = bg.fit(bg.read_labels(table, scale=f"0..{grades - 1}"), config={"draws": 150})
    found, plain = fit.scores().set_index("item").sort_index(), table.groupby("item")["rating"].mean()
    assert np.corrcoef(found["mean"], truth)[0, 1] > np.corrcoef(plain, truth)[0, 1] - 0.02
    assert (found["grade"] - plain).abs().mean() < 0.04 * grades
    assert set(fit.annotators()["verdict"]) == {"ok"}
