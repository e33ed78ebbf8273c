"""Annotators who see the same item differently, again and again."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import bayesgait as bg
from bayesgait.scores.model._likelihood import log_likelihood
from bayesgait.scores.results._questions import _lone_tastes
from bayesgait.simulate import simulate_comparisons, simulate_ratings

QUICK = {"draws": 200, "chains": {"max_sweeps": 0}}
PANEL = {"items": 20, "new_items": 0, "pairs": 190, "annotators": ["careful"] * 6}


def standard_errors(fit, study):
    """Each score's error in its own sds, after the line from the truth to the means."""
    found = fit.scores().merge(study.truth)
    return (found["mean"] - np.polyval(np.polyfit(found["score"], found["mean"], 1), found["score"])) / found[
        "sd"
    ]


def taste_ratio(fit):
    return (fit.posterior.terms["taste_scale"] / fit.posterior.score_draws.std(1)).median()


@pytest.fixture(scope="module")
def tasteful():
    study = simulate_comparisons(**PANEL, taste=0.6)
    held = np.arange(len(study.labels)) % 7 == 0
    return study, bg.fit(study.labels[~held], config={"draws": 200}), study.labels[held]


def test_intervals_hold_where_a_model_without_tastes_is_far_too_sure(tasteful):
    study, fit, held = tasteful
    plain = bg.fit(fit.labels, config=QUICK | {"scores": {"taste": False}})
    assert 0.6 < standard_errors(fit, study).std() < 1.4
    assert standard_errors(plain, study).std() > 2
    assert taste_ratio(fit) == pytest.approx(0.6, abs=0.2)
    assert bg.evaluate(fit, held)["log_loss"] < bg.evaluate(plain, held)["log_loss"] - 0.2
    assert "taste" not in plain.annotators()
    assert plain.tastes().empty


def test_a_known_annotator_is_predicted_with_their_tastes_and_a_new_one_without(tasteful, tmp_path):
    _, fit, held = tasteful
    fit.save(tmp_path / "run")
    own, stranger = (
        bg.evaluate(tmp_path / "run", rows)["log_loss"] for rows in (held, held.assign(annotator="new"))
    )
    assert own < stranger - 0.2
    tastes = fit.tastes().sort_values("mean")
    low, high = tastes.iloc[0], tastes.iloc[-1]
    assert low["upper"] < 0 < high["lower"]
    asked = pd.DataFrame(
        {"first": high["item"], "second": tastes["item"].mode()[0], "annotator": [high["annotator"], "new"]}
    )
    means = fit.predict(asked).filter(like="p_") @ np.arange(-3, 4)
    assert means[0] > means[1]


def test_tastes_fade_where_there_are_none():
    fit = bg.fit(simulate_comparisons(**PANEL).labels, config=QUICK)
    assert taste_ratio(fit) < 0.12


@pytest.mark.parametrize("annotators", [["careful"] * 4, ["careful"]])
def test_nothing_changes_where_tastes_cannot_be_learned(annotators):
    """Nobody rates an item twice, or nobody else rates it at all."""
    labels = simulate_ratings(items=12, annotators=annotators, repeats=1 if annotators[1:] else 3).labels
    one, other = (
        bg.fit(labels, config=QUICK | {"scores": {"taste": taste}}).scores() for taste in (True, False)
    )
    pd.testing.assert_frame_equal(one, other)


def test_only_cells_that_recur_take_memory():
    labels = simulate_comparisons(items=500, pairs=3000, annotators=["careful"] * 300, answers=1).labels
    times = labels.melt("annotator", ["first", "second"]).value_counts(["annotator", "value"])
    assert (
        bg.models.ScoreModel().prepare(bg.read_labels(labels)).tables[0].load("taste")[0].size
        == (times > 1).sum()
        < 1000
    )


def test_a_lone_tastes_mean_is_that_of_its_exact_posterior():
    rows = [("a", "b", "x", 1), ("c", "a", "x", 1), ("a", "b", "y", -1), ("b", "d", "y", 0)]
    labels = bg.read_labels(pd.DataFrame(rows, columns=["first", "second", "annotator", "label"]))
    data = bg.models.ScoreModel().prepare(labels).tables[0]
    terms = {"score": torch.tensor([[[0.5], [0.0], [-1.0], [0.3]]]), "ambiguity": torch.ones(1, 4, 1)}
    terms |= {"boundaries": torch.tensor([[[-0.5, 0.5]]]), "taste": torch.tensor([[0.2, -0.1]])}
    terms |= {"acuity": torch.ones(1, 2), "width": torch.ones(1, 2), "offset": torch.zeros(1, 2)}
    terms |= {"taste_scale": torch.tensor([[0.8]]), "taste_size": torch.ones(1, 2)}
    # x saw c once, above a, whom they see 0.2 higher than its score.
    taste = np.linspace(-6, 6, 2001)
    joint = stats.norm(0, 0.8).pdf(taste) * stats.norm(-1 + taste - 0.7, 2**0.5).sf(0.5)
    assert log_likelihood(terms, data)[0, 1].exp() == pytest.approx(np.trapezoid(joint, taste), abs=1e-4)
    assert _lone_tastes(terms, data, data)[0, 1] == pytest.approx(np.average(taste, weights=joint), abs=2e-3)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_someone_who_sees_things_otherwise_is_told_from_someone_who_guesses(seed):
    labels = simulate_comparisons(**PANEL | {"annotators": ["careful"] * 5 + ["random"]}, seed=seed).labels
    rng = np.random.default_rng(seed)
    own = pd.Series(rng.normal(size=20), labels["first"].unique())
    rows = labels["annotator"] == "a05"
    seen = labels["first"].map(own) - labels["second"].map(own) + rng.normal(0, 0.5, len(labels))
    labels.loc[rows, "label"] = (seen / 0.7).round().clip(-3, 3).astype(int)[rows]
    found = bg.fit(labels, config={"draws": 200}).annotators()
    assert found["verdict"].tolist() == ["ok"] * 4 + ["differs", "random"]
    assert found["consistency"][4] > 0.7 > 0.3 > found["consistency"][5]


def test_a_guide_must_sample_every_site():
    labels = simulate_comparisons(items=6, annotators=["careful"] * 2).labels
    model = bg.models.ScoreModel(
        **dict.fromkeys(["transitions", "ambiguity", "acuity", "width", "offset"], False)
    )

    class Point(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.score = torch.nn.Parameter(torch.zeros(6, 1))

        def forward(self, data):
            for name, value in {
                "score_scale": torch.ones(1),
                "gap": torch.ones(1, 3),
                "score": self.score,
            }.items():
                pyro.sample(name, dist.Delta(value, event_dim=value.dim()))

    with pytest.raises(bg.InputError, match="does not sample the model's site 'taste"):
        bg.fit(labels, model=model, guide=Point(), config={"draws": 10})
    model.settings = model.settings.model_copy(update={"taste": False})
    assert bg.fit(labels, model=model, guide=Point(), config={"draws": 10}).scores()["mean"].std() > 0.3
